import { isRecord } from '../base/json.js';
import type { Unstructured } from '../kube/objects.js';
import { KindTable } from './kind-table.js';
import { problemOf } from './manifest-problems.js';
import { asReceived, requestFor } from './request.js';

/**
 * Completes an AdmissionReview that has little more than an operation and an object, as those in Gatekeeper's tests
 * do. One that names its resource is a recording, and stays as it is.
 */
export function withImpliedFields(review: Record<string, unknown>): Record<string, unknown> {
  const { request } = review;
  if (!isRecord(request) || request.resource !== undefined) return review;
  const manifest = (request.object ?? request.oldObject) as Unstructured;
  if (problemOf(manifest)) return review;

  const { kind } = new KindTable(undefined).resolve(manifest);
  const object = asReceived(manifest, kind, typeof request.namespace === 'string' ? request.namespace : 'default');
  return { ...review, request: { ...requestFor(object, kind), object: null, ...request } };
}
