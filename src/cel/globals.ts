// What expressions see. A frozen object is converted once, however many policies read it.
import { withFields } from '../base/json.js';
import type { KubeObject } from '../kube/objects.js';
import type { AdmissionRequest } from '../kube/request.js';
import { fromJson, type Value } from './values.js';

/** Enough for the objects of one review: the new and the old, and the Pods that their templates stand for. */
const RECENT_OBJECTS = 4;

/**
 * Keeps the values of the last few inputs. A WeakMap would do, but V8 then keeps every review until a full collection.
 * An input that is not frozen, such as a mutator's draft, can change, and is converted anew each time.
 */
function converter<T extends object>(shape: (input: T) => unknown): (input: T | null | undefined) => Value {
  const recent: { input: T; value: Value; lastUse: number }[] = [];
  let uses = 0;
  return (input) => {
    if (!input) return null;
    for (const entry of recent) {
      if (entry.input !== input) continue;
      entry.lastUse = ++uses;
      return entry.value;
    }
    const value = fromJson(shape(input));
    if (Object.isFrozen(input)) {
      recent.sort((a, b) => b.lastUse - a.lastUse);
      recent[Math.min(recent.length, RECENT_OBJECTS - 1)] = { input, value, lastUse: ++uses };
    }
    return value;
  };
}

export const objectValue = converter<KubeObject>((object) => object);

const convertedParams = new WeakMap<KubeObject, Value>();

/** `params`. They come from files, so they never change and are kept for all reviews. */
export function paramsValue(params: KubeObject | undefined): Value {
  if (!params) return null;
  if (!convertedParams.has(params)) convertedParams.set(params, fromJson(params));
  return convertedParams.get(params) ?? null;
}

/** `request`, with the fields that the API server always sets. A request made from a file lacks some. */
export const requestValue = converter<AdmissionRequest>((request) =>
  withFields(request, {
    requestKind: request.requestKind ?? request.kind,
    requestResource: request.requestResource ?? request.resource,
    requestSubResource: request.requestSubResource ?? request.subResource,
    dryRun: request.dryRun ?? false,
    // Kubernetes leaves these three fields empty for a policy.
    uid: '',
    object: null,
    oldObject: null,
  }),
);

/** `namespaceObject`, without the fields that Kubernetes withholds from a policy. */
export const namespaceValue = converter<KubeObject>((namespace) => ({
  ...namespace,
  apiVersion: undefined,
  kind: undefined,
  metadata: { ...namespace.metadata, managedFields: undefined, ownerReferences: undefined },
}));
