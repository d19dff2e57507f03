// Kubernetes' `authorizer`. Each method adds a part to a question, and `check` asks it.
import type { ResourceAction } from '../../kube/actions.js';
import type { AdmissionRequest, UserInfo } from '../../kube/request.js';
import { fail, spend } from '../budget.js';
import { lookUp } from '../lookups.js';
import { isDnsLabel, isDnsSubdomain } from './names.js';
import { Opaque, Struct, type CelMap, type Functions, type Value } from '../values.js';

/** What Kubernetes charges for a check, so that an expression can make two. */
const CHECK_STEPS = 350_000;

/** A `Struct`, so that `authorizer.requestResource` is an ordinary field. */
class Authorizer extends Struct {
  constructor(readonly user: UserInfo) {
    super('Authorizer');
  }
}

type Question<Action> = Opaque<string, { user: UserInfo; action: Action }>;
type Decision = Opaque<string, CelMap>;

function question<Action>(type: string, user: UserInfo, action: Action): Question<Action> {
  return new Opaque(type, '', { user, action });
}

/** The value of the global `authorizer`. */
export function authorizerValue(request: AdmissionRequest): Value {
  const { userInfo: user = {}, namespace, name } = request;
  const { group, resource } = request.requestResource ?? request.resource;
  const subresource = request.requestSubResource ?? request.subResource;
  const action: ResourceAction = { group, resource, subresource, namespace, name };
  return new Authorizer(user).set('requestResource', question('ResourceCheck', user, action));
}

function serviceAccount(_caller: Authorizer, namespace: string, name: string): Authorizer {
  if (!isDnsSubdomain(name)) fail('Invalid service account name');
  if (!isDnsLabel(namespace)) fail('Invalid service account namespace');
  return new Authorizer({
    username: `system:serviceaccount:${namespace}:${name}`,
    groups: ['system:serviceaccounts', `system:serviceaccounts:${namespace}`],
  });
}

function required(what: string, text: string): string {
  return text.trim() === '' ? fail(`${what} must not be empty`) : text;
}

function setter(field: keyof ResourceAction): (check: Question<ResourceAction>, text: string) => Value {
  return ({ detail: { user, action } }, text) => question('ResourceCheck', user, { ...action, [field]: text });
}

function check({ detail: { user, action } }: Question<ResourceAction | { path: string }>, verb: string): Decision {
  spend(CHECK_STEPS);
  return new Opaque('Decision', '', lookUp({ type: 'access', user, action: { ...action, verb } }) as CelMap);
}

export const AUTHORIZER: Functions = {
  'Authorizer.serviceAccount(string, string): Authorizer': serviceAccount,
  'Authorizer.path(string): PathCheck': ({ user }: Authorizer, path: string) =>
    question('PathCheck', user, { path: required('path', path) }),
  'Authorizer.group(string): GroupCheck': ({ user }: Authorizer, group: string) => question('GroupCheck', user, group),
  'GroupCheck.resource(string): ResourceCheck': (
    { detail: { user, action: group } }: Question<string>,
    resource: string,
  ) => question('ResourceCheck', user, { group, resource: required('resource', resource) }),
  'ResourceCheck.subresource(string): ResourceCheck': setter('subresource'),
  'ResourceCheck.namespace(string): ResourceCheck': setter('namespace'),
  'ResourceCheck.name(string): ResourceCheck': setter('name'),
  'ResourceCheck.fieldSelector(string): ResourceCheck': setter('fieldSelector'),
  'ResourceCheck.labelSelector(string): ResourceCheck': setter('labelSelector'),
  'ResourceCheck.check(string): Decision': check,
  'PathCheck.check(string): Decision': check,
  'Decision.allowed(): bool': ({ detail }: Decision) => detail.get('allowed')!,
  'Decision.reason(): string': ({ detail }: Decision) => detail.get('reason')!,
  'Decision.errored(): bool': ({ detail }: Decision) => detail.get('error') !== '',
  'Decision.error(): string': ({ detail }: Decision) => detail.get('error')!,
};
