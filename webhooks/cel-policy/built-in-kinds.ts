import { kinds, type KubeObject, type Resource } from '../../src/sdk.js';

/** The kind of Kubernetes' own that is served as this resource, if there is one. */
export function builtInKindOf(group: string, resource: string): Resource<KubeObject> | undefined {
  return Object.values(kinds).find((kind) => kind.group === group && kind.resource === resource);
}
