// Parses an AdmissionReview, and checks that the engine can judge it.
import { isRecord, MAX_DEPTH, TooDeepError } from '../base/json.js';
import { parseJsonDeferring } from '../base/json-text.js';
import { OPERATIONS, type AdmissionRequest } from '../kube/request.js';

/** The versions of AdmissionReview that usher reads and answers. */
export const REVIEW_VERSIONS = ['v1', 'v1beta1'];

export interface Review {
  apiVersion: string;
  request: AdmissionRequest;
}

/** A body that is no AdmissionReview. Its message never quotes the body. */
export class UnreadableReviewError extends Error {}

export class TooDeepReviewError extends UnreadableReviewError {}

export function parseReview(text: string): Review {
  let body: unknown;
  try {
    body = parseJsonDeferring(text, MAX_DEPTH);
  } catch (error) {
    if (error instanceof TooDeepError) throw new TooDeepReviewError(`the body is ${error.message}`);
    throw new UnreadableReviewError('the body is not valid JSON');
  }
  return readReview(body);
}

const API_VERSIONS: unknown[] = REVIEW_VERSIONS.map((version) => `admission.k8s.io/${version}`);

const isText = (value: unknown): boolean => typeof value === 'string';
const isTextList = (value: unknown): boolean => Array.isArray(value) && value.every(isText);

function expect(holds: boolean, field: string, expected: string): asserts holds {
  if (!holds) throw new UnreadableReviewError(`${field} must be ${expected}`);
}

/** Checks every field that the engine itself relies on. The objects' contents are the handlers' business. */
export function readReview(body: unknown): Review {
  expect(isRecord(body) && body.kind === 'AdmissionReview', 'the body', 'an AdmissionReview');
  expect(API_VERSIONS.includes(body.apiVersion), 'apiVersion', 'admission.k8s.io/v1 or admission.k8s.io/v1beta1');
  const { request } = body;
  expect(isRecord(request), 'request', 'an object');
  const { uid, operation, kind, resource, userInfo } = request;
  expect(isText(uid) && uid !== '', 'request.uid', 'a string');
  expect(
    (OPERATIONS as readonly unknown[]).includes(operation),
    'request.operation',
    'CREATE, UPDATE, DELETE or CONNECT',
  );
  expect(isRecord(kind) && isText(kind.kind), 'request.kind', 'an object with group, version and kind');
  expect(
    isRecord(resource) && isText(resource.group) && isText(resource.version) && isText(resource.resource),
    'request.resource',
    'an object with group, version and resource',
  );
  expect(
    isRecord(userInfo) && isText(userInfo.username ?? '') && isTextList(userInfo.groups ?? []),
    'request.userInfo',
    'an object with a username and a list of groups',
  );
  for (const field of ['subResource', 'name', 'namespace']) {
    expect(isText(request[field] ?? ''), `request.${field}`, 'a string');
  }
  for (const field of ['object', 'oldObject']) {
    const object = request[field] ?? {};
    expect(isRecord(object), `request.${field}`, 'an object or null');
    expect(isMetadata(object.metadata ?? {}), `request.${field}.metadata`, 'valid object metadata');
  }
  return body as unknown as Review;
}

function isMetadata(metadata: unknown): boolean {
  return (
    isRecord(metadata) &&
    isText(metadata.name ?? '') &&
    isText(metadata.generateName ?? '') &&
    isRecord(metadata.labels ?? {}) &&
    isRecord(metadata.annotations ?? {}) &&
    isTextList(metadata.finalizers ?? [])
  );
}
