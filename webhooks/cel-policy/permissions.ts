// The RBAC that a policy's lookups need, as far as their literal arguments tell.
import type { Permission, Resource } from '../../src/sdk.js';
import type { Expression } from '../../src/cel/compile.js';
import { isApiVersion, isResourceName } from '../../src/cel/functions/kyverno/resource.js';
import type { ImpureCall } from '../../src/cel/functions/libraries.js';
import { builtInKindOf } from './built-in-kinds.js';

const ACCESS_REVIEWS: Permission = {
  apiGroups: ['authorization.k8s.io'],
  resources: ['subjectaccessreviews'],
  verbs: ['create'],
};

/** `get` or `list` for a call of `resource.Get` or `resource.List`. */
function verbOf({ name }: ImpureCall): string | undefined {
  return /^resource\.(get|list)$/.exec(name.toLowerCase())?.[1];
}

/** The arguments of a call that are literal strings, with `undefined` for the others. */
function textsOf({ literals }: ImpureCall): (string | undefined)[] {
  return literals.map((literal) => (typeof literal === 'string' ? literal : undefined));
}

/**
 * The narrowest permission that covers a call, or else what is wrong with it. It is `undefined` if the call needs none,
 * or computes its resource. `ownNamespace` is that of a namespaced policy.
 */
export function permissionFor(call: ImpureCall, ownNamespace: string | undefined): Permission | string | undefined {
  if (call.name === '.check') return ACCESS_REVIEWS;
  const verb = verbOf(call);
  const [apiVersion, plural, ...rest] = textsOf(call);
  if (!verb || apiVersion === undefined || plural === undefined) return undefined;
  if (!isApiVersion(apiVersion)) return `${call.name} takes an apiVersion such as apps/v1, not "${apiVersion}"`;
  if (!isResourceName(plural)) return `${call.name} takes a plural in lower case, such as configmaps, not "${plural}"`;

  const { group, scope } = resourceOf(apiVersion, plural);
  if (ownNamespace !== undefined && scope === 'Cluster') return outsideNamespace(plural);
  const [namespace, name] = ownNamespace === undefined ? rest : [ownNamespace, ...rest];
  if (verb === 'get' && namespace === '' && scope === 'Namespaced')
    return `${call.name} needs a namespace for ${plural}`;
  return {
    apiGroups: [group],
    resources: [plural],
    verbs: [verb],
    ...(verb === 'get' && name && { resourceNames: [name] }),
    ...(namespace && scope !== 'Cluster' && { namespace }),
  };
}

/** What to declare, if an expression computes the resource of a lookup and no `declared` permission may cover that. */
export function undeclaredIn({ impureCalls }: Expression, declared: Permission[]): string | undefined {
  for (const call of impureCalls) {
    const verb = verbOf(call);
    const [apiVersion, plural] = textsOf(call);
    if (!verb || (apiVersion !== undefined && plural !== undefined)) continue;
    const group = apiVersion === undefined ? undefined : resourceOf(apiVersion, '').group;
    const mayCover = ({ verbs, apiGroups, resources }: Permission): boolean =>
      mayInclude(verbs, verb) && mayInclude(apiGroups, group) && mayInclude(resources, plural);
    if (declared.some(mayCover)) continue;
    const rule = JSON.stringify({ apiGroups: [group ?? 'GROUP'], resources: [plural ?? 'PLURAL'], verbs: [verb] });
    return (
      `${call.name} computes its apiVersion or plural, so usher cannot tell which RBAC it needs; ` +
      `add ${rule} to the handler's permissions in usher.yaml`
    );
  }
  return undefined;
}

function mayInclude(list: string[], item: string | undefined): boolean {
  return item === undefined || list.includes(item) || list.includes('*');
}

/** The resource that a lookup names. It has a kind and a scope if it is built in. */
export function resourceOf(apiVersion: string, resource: string): Resource {
  const [version = '', group = ''] = apiVersion.split('/').reverse();
  const builtIn = builtInKindOf(group, resource);
  return { group, version, resource, kind: builtIn?.kind, scope: builtIn?.scope };
}

export function outsideNamespace(plural: string): string {
  return `a namespaced policy cannot read ${plural}, which are in no namespace; make the policy cluster-wide`;
}
