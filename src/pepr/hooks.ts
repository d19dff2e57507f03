// A module's `beforeHook` and `afterHook`, which Pepr calls around each review. Both may edit what they are given.
import { isRecord, own, setOwn } from '../base/json.js';
import { copyJson } from '../base/json-copy.js';
import { parseJson, stringifyJson } from '../base/json-text.js';
import { getOrCreate, groupBy } from '../base/maps.js';
import { diff, type PatchOperation } from '../base/patch.js';
import { keysOfPointer } from '../base/pointer.js';
import type { Context } from '../contract/context.js';
import type { Finding } from '../contract/finding.js';
import type { Rule } from '../contract/rule.js';
import type { KubeObject } from '../kube/objects.js';
import { subjectOf, type AdmissionRequest, type Operation } from '../kube/request.js';
import { resourceName } from '../kube/resource.js';
import type { Binding } from './binding.js';
import type { ValidateResponse } from './request.js';
import { inReview, mutatingRule, type Mutation } from './rule.js';
import type { Link } from './scope.js';

/** What `afterHook` is given: the answer of all mutators together, or that of one validator. */
export interface HookResponse {
  uid: string;
  allowed: boolean;
  warnings?: string[];
  status?: { code: number; message: string };
  patchType?: 'JSONPatch';
  /** In base64. */
  patch?: string;
}

export interface Hooks {
  beforeHook?: (request: AdmissionRequest) => void;
  afterHook?: (response: HookResponse) => void;
}

interface Hooked {
  module: { hooks: Hooks } | undefined;
  link: Link;
}

/** One review after `beforeHook`. */
class HookedReview {
  readonly #edits: PatchOperation[];

  constructor(
    received: AdmissionRequest,
    /** The request as the hook left it. */
    readonly request: AdmissionRequest,
    /** The object before the module's first action. */
    readonly start: KubeObject,
  ) {
    this.#edits = diff(subjectOf(received), subjectOf(request));
  }

  /** The object as an action is to see it. */
  withEdits(object: KubeObject): KubeObject {
    return this.#edits.length > 0 ? patched(object, this.#edits) : object;
  }

  /**
   * Gives `before` with the action's changes, but without those of `beforeHook`. As in Pepr, an action sees the hook's
   * edits, but they never reach the cluster.
   */
  withoutEdits(before: KubeObject, edited: KubeObject): KubeObject {
    return this.#edits.length > 0 ? patched(before, diff(this.withEdits(before), edited)) : edited;
  }
}

/** The reviews under way, by their request. Each action is a rule of its own, and the hook must run only once. */
const reviews = {
  mutate: new WeakMap<object, Map<Hooks, Promise<HookedReview>>>(),
  validate: new WeakMap<object, Map<Hooks, Promise<HookedReview>>>(),
};

/** Calls `beforeHook`, unless an earlier action of this review has. */
export function hookedReview(
  { module, link }: Hooked,
  context: Context<KubeObject>,
  phase: keyof typeof reviews,
): Promise<HookedReview> {
  const { hooks } = module!;
  const received = context.request as AdmissionRequest;
  const byModule = reviews[phase].get(received) ?? new Map<Hooks, Promise<HookedReview>>();
  reviews[phase].set(received, byModule);
  return getOrCreate(byModule, hooks, async () => {
    const request = copyJson(received);
    // As in Pepr, a promise that the hook returns is not awaited.
    await inReview(link, context, () => void hooks.beforeHook?.(request));
    // A shallow copy will do: actions edit copies of their own, which then replace the draft's fields.
    return new HookedReview(received, request, { ...context.object });
  });
}

export function findingsOf({ allowed, statusMessage, warnings }: ValidateResponse): Finding[] {
  const mild = (warnings ?? []).map((message): Finding => ({ message, severity: 'warning' }));
  return allowed ? mild : [{ message: statusMessage || 'denied, with no reason given' }, ...mild];
}

/** Shows `afterHook` one validator's answer, and gives the findings of what it made of that. */
export function afterValidation(
  part: Hooked,
  context: Context<KubeObject>,
  { allowed, statusCode, statusMessage, warnings }: ValidateResponse,
): Promise<Finding[]> {
  const response: HookResponse = { uid: context.request.uid, allowed };
  if (statusCode || statusMessage) response.status = { code: statusCode || 400, message: statusMessage ?? '' };
  if (warnings?.length) response.warnings = [...warnings];
  return callAfterHook(part, context, response);
}

async function callAfterHook(
  { module, link }: Hooked,
  context: Context<KubeObject>,
  response: HookResponse,
): Promise<Finding[]> {
  await inReview(link, context, () => void module!.hooks.afterHook?.(response));
  return findingsOf({ ...response, statusMessage: response.status?.message });
}

/** The rules that show `afterHook` the answer of these mutators. A request matches at most one of them. */
export function afterMutationRules(part: Hooked, mutators: Binding[]): Rule<KubeObject>[] {
  if (!part.module?.hooks.afterHook) return [];
  const seen = mutators.flatMap(({ type, selection: { match, operations } }) =>
    (type === 'Finalize' ? (['CREATE', 'UPDATE'] as Operation[]) : operations).map((operation) => ({
      match,
      operation,
    })),
  );
  const distinct = groupBy(seen, ({ match, operation }) => `${resourceName(match)} ${match.version} ${operation}`);
  return [...distinct.values()].map(([first]) =>
    mutatingRule({ match: first!.match, operations: [first!.operation] }, (context) => afterMutation(part, context)),
  );
}

async function afterMutation(part: Hooked, context: Context<KubeObject>): Promise<Mutation> {
  const { start } = await hookedReview(part, context, 'mutate');
  const changes = diff(start, context.object);
  const patch = changes.length > 0 ? Buffer.from(stringifyJson(changes)).toString('base64') : undefined;
  // Pepr's answer has an empty list of warnings unless it has a patch, and hooks tell the two phases apart by that.
  const rest = patch ? { patchType: 'JSONPatch' as const, patch } : { warnings: [] };
  const response: HookResponse = { uid: context.request.uid, allowed: true, ...rest };
  const findings = await callAfterHook(part, context, response);
  if (response.patch === patch) return { findings };
  const wanted = response.patch ? parseJson(Buffer.from(response.patch, 'base64').toString()) : [];
  return { object: patched(start, wanted as PatchOperation[]), findings };
}

/** A copy of an object with a JSON Patch applied. A map that a path leads through is made if it is missing. */
function patched(object: KubeObject, patch: PatchOperation[]): KubeObject {
  const result = copyJson(object);
  for (const step of patch) {
    if (!['add', 'replace', 'remove'].includes(step.op)) {
      throw new Error(`afterHook's patch has the operation ${step.op}; use add, replace or remove`);
    }
    const keys = keysOfPointer(step.path);
    const last = keys.pop() ?? '';
    let parent = result as Record<string, unknown>;
    for (const key of keys) {
      const child = own(parent, key);
      if (!isRecord(child) && !Array.isArray(child)) setOwn(parent, key, {});
      parent = parent[key] as Record<string, unknown>;
    }
    const values = step.op === 'remove' ? [] : [copyJson(step.value)];
    if (Array.isArray(parent))
      parent.splice(last === '-' ? parent.length : Number(last), step.op === 'add' ? 0 : 1, ...values);
    else if (step.op === 'remove') delete parent[last];
    else setOwn(parent, last, values[0]);
  }
  return result;
}
