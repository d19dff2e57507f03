// Completes what the fixtures of published policies leave out, and no cluster would.
import { randomUUID } from 'node:crypto';
import { isRecord } from '../base/json.js';
import type { Unstructured } from '../kube/objects.js';
import { KindTable } from './kind-table.js';
import { problemOf } from './manifest-problems.js';
import { asReceived, callerOf, requestFor } from './request.js';

/**
 * Completes an AdmissionReview that has little more than an operation and an object, as those in Gatekeeper's tests
 * do. One that names its resource gets only a uid and a caller, if it lacks them.
 */
export function withImpliedFields(review: Record<string, unknown>): Record<string, unknown> {
  const { request } = review;
  if (!isRecord(request)) return review;
  if (request.resource !== undefined) {
    return { ...review, request: { uid: randomUUID(), userInfo: callerOf(), ...request } };
  }
  const manifest = withImpliedContainers(request.object ?? request.oldObject) as Unstructured;
  if (problemOf(manifest)) return review;

  const { kind } = new KindTable(undefined).resolve(manifest);
  const object = asReceived(manifest, kind, typeof request.namespace === 'string' ? request.namespace : 'default');
  return { ...review, request: { ...requestFor(object, kind), object: null, ...request } };
}

/** Gives an empty list of containers to a Pod that shows only its ephemeral ones. Any other value stays as it is. */
export function withImpliedContainers(value: unknown): unknown {
  if (!isRecord(value) || value.kind !== 'Pod' || !isRecord(value.spec)) return value;
  const { spec } = value;
  return spec.ephemeralContainers && !spec.containers ? { ...value, spec: { ...spec, containers: [] } } : value;
}
