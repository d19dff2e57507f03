import type { Group } from '../admission/groups.js';
import { containersOf, type Pod } from '../kube/containers.js';
import type { AdmissionRequest } from '../kube/request.js';

/**
 * The order in which the API server calls mutating webhooks for one request. It calls each once, and then once more
 * if something else has changed the object since.
 */
export class Reinvocation {
  readonly #received: AdmissionRequest;
  #current: AdmissionRequest;
  /** The webhooks that have seen the object as it is now. */
  #upToDate: Group[] = [];
  readonly #outdated = new Set<Group>();

  constructor(received: AdmissionRequest) {
    this.#received = received;
    this.#current = received;
  }

  /** Yields the webhooks to call. Tell `called` about each call before asking for the next. */
  *order(groups: Group[]): Generator<Group> {
    yield* groups;
    if (getsTokenMount(this.#received, this.#current)) this.#objectChanged();
    for (const group of groups) {
      if (this.#outdated.has(group) && !group.settings.once) yield group;
    }
  }

  /** Notes that a webhook ran. `result` is the request that it was given, or a new one if it changed the object. */
  called(group: Group, result: AdmissionRequest): void {
    if (result !== this.#current) this.#objectChanged();
    this.#current = result;
    this.#upToDate.push(group);
  }

  #objectChanged(): void {
    for (const group of this.#upToDate) this.#outdated.add(group);
    this.#upToDate = [];
  }
}

const TOKEN_PATH = '/var/run/secrets/kubernetes.io/serviceaccount';

/**
 * Whether the API server itself changes a new Pod between the two rounds. It mounts the ServiceAccount's token into
 * each container that a webhook has added, and so calls even that webhook again.
 */
function getsTokenMount(received: AdmissionRequest, mutated: AdmissionRequest): boolean {
  const { operation, resource, subResource } = received;
  const createsPod = operation === 'CREATE' && resource.group === '' && resource.resource === 'pods' && !subResource;
  const pod = mutated.object as Pod | undefined;
  if (!createsPod || mutated === received || pod?.spec?.automountServiceAccountToken === false) return false;

  const known = new Set(containersOf(received.object as Pod).map(({ container }) => container.name));
  const added = containersOf(pod).filter(({ container }) => !known.has(container.name));
  return added.some(({ container }) => !container.volumeMounts?.some(({ mountPath }) => mountPath === TOKEN_PATH));
}
