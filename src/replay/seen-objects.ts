// The last state of each object that the log has shown.
import { isRecord, valueAt } from '../base/json.js';
import { freeze, parseJson, stringifyJson } from '../base/json-text.js';
import type { Lookups } from '../contract/cluster.js';
import type { Unstructured } from '../kube/objects.js';
import { namespaceOf, type AdmissionRequest } from '../kube/request.js';
import { apiVersionOf } from '../kube/resource.js';
import { isCustomGroup, replicasOf } from '../kube/subresources.js';
import type { AuditEvent } from './events.js';
import { deletedItemsOf, wholeObject } from './logged-request.js';
import { RecentTexts } from './recent.js';

/** How many bytes of JSON are kept. Text takes far less memory than parsed objects. */
const CAPACITY = 64 * 1024 * 1024;

type ResourceVersion = AdmissionRequest['resource'];

interface Entry {
  /** When the request that showed it began. */
  since?: string;
  object: Unstructured;
}

function keyOf({ group, resource }: ResourceVersion, namespace: string = '', name: string = ''): string {
  return JSON.stringify([group, resource, namespace, name]);
}

export class SeenObjects {
  readonly #texts = new RecentTexts(CAPACITY);

  /** The object that a request found stored, if the log has shown it. */
  before(request: AdmissionRequest, event: AuditEvent): Unstructured | undefined {
    return this.#get(request.resource, namespaceOf(request), request.name, event);
  }

  /** Lookups that get an object as the log last showed it before `event`, and ask `others` for all else. */
  lookups(event: AuditEvent, others: Lookups): Lookups {
    return {
      get: (resource, name, namespace) => {
        // A handler could quote a Secret that it looks up, in a finding about something else.
        const seen = resource.resource === 'secrets' ? undefined : this.#get(resource, namespace, name, event);
        return seen ? Promise.resolve(seen as never) : others.get(resource, name, namespace);
      },
      list: (...question) => others.list(...question),
    };
  }

  /** Notes what a request that succeeded, and was no dry run, shows of its object. */
  learn(request: AdmissionRequest, event: AuditEvent): void {
    const { resource } = request;
    if (event.verb === 'deletecollection') {
      for (const { metadata } of deletedItemsOf(event) ?? []) {
        this.#texts.delete(keyOf(resource, metadata?.namespace, metadata?.name));
      }
      return;
    }
    const object = this.#stateAfter(request, event);
    const key = keyOf(resource, namespaceOf(request), request.name ?? object?.metadata?.name);
    // An object with finalizers or a grace period outlasts its delete.
    const isGone = event.verb === 'delete' && !object?.metadata?.deletionTimestamp;
    if (isGone) this.#texts.delete(key);
    else if (object) this.#texts.set(key, stringifyJson({ since: event.requestReceivedTimestamp, object }));
  }

  /** The whole object in a request's response. A client may ask for the metadata alone, as the garbage collector does. */
  responseOf(request: AdmissionRequest, event: AuditEvent): Unstructured | undefined {
    const { verb, requestObject: patch, responseObject: response } = event;
    if (!isRecord(response) || response.kind !== 'PartialObjectMetadata') return wholeObject(response);
    const patchesOnlyMetadata = verb === 'patch' && isRecord(patch) && Object.keys(patch).join() === 'metadata';
    const before = patchesOnlyMetadata ? this.before(request, event) : undefined;
    return before && wholeObject({ ...before, metadata: response.metadata });
  }

  #stateAfter(request: AdmissionRequest, event: AuditEvent): Unstructured | undefined {
    const { resource, subResource } = request;
    const response = this.responseOf(request, event);
    const sent = event.verb === 'create' || event.verb === 'update' ? wholeObject(event.requestObject) : undefined;
    const changed = (spec: object): Unstructured | undefined => {
      const before = this.before(request, event);
      return isRecord(before?.spec) ? { ...before, spec: { ...before.spec, ...spec } } : undefined;
    };
    switch (subResource) {
      case undefined:
        return response ?? sent;
      case 'scale': {
        const scale = response ?? sent;
        // Only its definition says where a custom resource keeps its count.
        return scale && !isCustomGroup(resource.group) ? changed({ replicas: replicasOf(scale) }) : undefined;
      }
      case 'binding':
        return sent && changed({ nodeName: valueAt(sent, 'target.name') });
      default:
        // Most subresources answer with their parent. The others, such as a token, have a kind of another group.
        return response?.apiVersion === apiVersionOf(resource) ? response : undefined;
    }
  }

  #get(
    resource: ResourceVersion,
    namespace: string | undefined,
    name: string | undefined,
    { stageTimestamp = '' }: AuditEvent,
  ): Unstructured | undefined {
    const text = name && this.#texts.get(keyOf(resource, namespace, name));
    if (!text) return undefined;
    const { since = '', object } = parseJson(text) as Entry;
    // Logs may be given out of order, and a later state is no old object.
    const isLater = Date.parse(since) > Date.parse(stageTimestamp);
    return isLater || object.apiVersion !== apiVersionOf(resource) ? undefined : freeze(object);
  }
}
