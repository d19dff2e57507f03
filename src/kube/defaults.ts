// What the API server does to an object before a webhook sees it. test/e2e/received.test.ts holds this to the real one.
import { copyJson } from '../base/json-copy.js';
import { apiSchema } from './api-schema.js';
import { applyDefinition, prune, type CustomSchema } from './defaults/custom-resources.js';
import { decode, type UnknownFieldListener } from './defaults/decode.js';
import type { Unstructured } from './objects.js';
import { apiVersionOf, type Kind } from './resource.js';

/**
 * A copy of `object` as a mutating webhook would get it. `schema` is that of a custom resource. A field that a built-in
 * type lacks is kept, since the cluster may be newer, and one that `schema` lacks is dropped. `onUnknownField` is told
 * of both.
 */
export function withDefaults(
  object: Unstructured,
  kind: Pick<Kind, 'group' | 'version' | 'kind'>,
  schema?: CustomSchema,
  onUnknownField?: UnknownFieldListener,
): Unstructured {
  const type = apiSchema().kinds[`${apiVersionOf(kind)} ${kind.kind}`];
  if (type) return decode(object, type, [], onUnknownField) as Unstructured;

  const copy = copyJson(object);
  prune(copy, schema?.openAPIV3Schema, onUnknownField);
  applyDefinition(copy, schema?.openAPIV3Schema);
  if (copy.metadata)
    copy.metadata = decode(copy.metadata, 'meta.v1.ObjectMeta', ['metadata'], onUnknownField) as object;
  return copy;
}
