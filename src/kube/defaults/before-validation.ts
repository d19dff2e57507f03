// What the API server does to an object between the mutating and the validating webhooks, as far as the object alone
// decides it. It follows the strategies in Kubernetes' pkg/registry.
import { valueAt } from '../../base/json.js';
import { copyJson } from '../../base/json-copy.js';
import { apiSchema } from '../api-schema.js';
import type { Unstructured } from '../objects.js';
import { parseQuantity } from '../quantity.js';
import type { AdmissionRequest } from '../request.js';
import { apiVersionOf } from '../resource.js';
import type { CustomSchema } from './custom-resources.js';
import { decode } from './decode.js';
import { at, each, fill, fillMap, type Fields } from './fields.js';
import { labelWithName } from './others.js';
import { containersIn } from './pods.js';
import { TEMPLATE_GENERATION } from './workloads.js';

/** The types whose status stays as it is sent on creation. */
const KEEPING_STATUS = /\.(Node|ServiceCIDR|\w+Review)$/;

/** The built-in types that count their generations. Every custom resource does too. */
const COUNTING_GENERATIONS = [
  'apiextensions.v1.CustomResourceDefinition',
  'apps.v1.DaemonSet',
  'apps.v1.Deployment',
  'apps.v1.ReplicaSet',
  'apps.v1.StatefulSet',
  'batch.v1.CronJob',
  'batch.v1.Job',
  'core.v1.Pod',
  'core.v1.PodTemplate',
  'core.v1.ReplicationController',
  'discovery.v1.EndpointSlice',
  'flowcontrol.v1.FlowSchema',
  'flowcontrol.v1.PriorityLevelConfiguration',
  'networking.v1.Ingress',
  'networking.v1.IngressClass',
  'networking.v1.NetworkPolicy',
  'policy.v1.PodDisruptionBudget',
  'resource.v1.DeviceClass',
  'resource.v1.ResourceSlice',
  'scheduling.v1.PriorityClass',
];

/** The object of a request as the validating webhooks get it, given that it is as the mutating ones left it. */
export function beforeValidation(request: AdmissionRequest, schema?: CustomSchema): AdmissionRequest['object'] {
  const { operation, object, oldObject, kind, subResource } = request;
  if (!object || subResource) return object;
  const { kinds, types } = apiSchema();
  const type = kinds[`${apiVersionOf(kind)} ${kind.kind}`];
  const statusType = type && types[type]?.fields.status?.type;
  // Only the subresource `status` can change the status of a stored object.
  if (operation === 'UPDATE' && statusType && oldObject?.status) return { ...object, status: oldObject.status };
  if (operation === 'UPDATE' && schema?.hasStatusSubresource) return copyJson({ ...object, status: oldObject?.status });
  if (operation !== 'CREATE') return object;

  // Only the metadata and the status change in most objects, so the rest is shared.
  const created: Unstructured = { ...object, metadata: { ...object.metadata } };
  if (!type || COUNTING_GENERATIONS.includes(type)) created.metadata!.generation = 1;
  if (statusType && !KEEPING_STATUS.test(type)) created.status = decode({}, statusType, ['status']);
  if (schema?.hasStatusSubresource) delete created.status;
  if (type) ON_CREATE[type]?.(created, request);
  return created;
}

/** Replaces a field with an editable copy, and gives that. */
function editable(object: Fields, key: string): Fields {
  const copy = copyJson(at(object, key) ?? {});
  object[key] = copy;
  return copy;
}

const ON_CREATE: Record<string, (object: Fields, request: AdmissionRequest) => void> = {
  'apiextensions.v1.CustomResourceDefinition'(definition) {
    const stored = each(valueAt(definition, 'spec.versions')).find(({ storage }) => storage);
    if (stored) fill(definition.status, { storedVersions: [stored.name] });
  },
  'apps.v1.DaemonSet'(daemonSet) {
    const annotations = at(editable(daemonSet, 'metadata'), 'annotations');
    if (annotations?.[TEMPLATE_GENERATION] === '0') annotations[TEMPLATE_GENERATION] = '1';
  },
  'batch.v1.Job': selectOwnPods,
  'certificates.v1.CertificateSigningRequest'(signing, { userInfo }) {
    const spec = editable(signing, 'spec');
    for (const key of ['username', 'uid', 'groups', 'extra']) delete spec[key];
    fill(spec, copyJson({ ...userInfo }));
  },
  'core.v1.Namespace'(namespace) {
    const spec = editable(namespace, 'spec');
    const finalizers: unknown[] = Array.isArray(spec.finalizers) ? spec.finalizers : [];
    if (!finalizers.includes('kubernetes')) spec.finalizers = [...finalizers, 'kubernetes'];
    labelWithName(namespace);
  },
  'core.v1.PersistentVolume': ({ status }) => fill(status, { phase: 'Pending' }),
  'core.v1.PersistentVolumeClaim'(claim) {
    const spec = editable(claim, 'spec');
    fill(spec, { dataSource: spec.dataSourceRef, dataSourceRef: spec.dataSource });
  },
  'core.v1.Pod'(pod, { object: sent }) {
    const qosClass = valueAt(sent, 'status.qosClass') ?? qosClassOf(at(pod, 'spec') ?? {});
    fill(pod.status, { phase: 'Pending', qosClass });
  },
  'core.v1.ServiceAccount'(account) {
    if (account.secrets) account.secrets = each(account.secrets).map(({ name }) => (name ? { name } : {}));
  },
};

/** Stands for a uid that the API server would make up. */
export const UNKNOWN_UID = '00000000-0000-0000-0000-000000000000';

/** Gives a Job the selector and the labels by which it knows its Pods. */
function selectOwnPods(job: Fields): void {
  const sharesLabels = at(job, 'metadata.labels') === at(job, 'spec.template.metadata.labels');
  const spec = editable(job, 'spec');
  const template = at(spec, 'template.metadata');
  if (spec.manualSelector || !template) return;
  const metadata = at(job, 'metadata') ?? {};
  const { name, uid = UNKNOWN_UID } = metadata;
  const owner = { 'batch.kubernetes.io/controller-uid': uid };
  fillMap(template, 'labels', {
    ...owner,
    'batch.kubernetes.io/job-name': name,
    'controller-uid': uid,
    'job-name': name,
  });
  spec.selector = at(spec, 'selector') ?? {};
  fillMap(spec.selector as Fields, 'matchLabels', owner);
  if (sharesLabels && metadata.labels) metadata.labels = template.labels;
}

function qosClassOf(spec: Fields): string {
  // Resources of the whole Pod take the place of its containers'.
  const holders = spec.resources ? [spec] : containersIn(spec);
  const amounts: { request: bigint; limit: bigint }[] = [];
  for (const holder of holders) {
    const resources = at(holder, 'resources');
    const [requests, limits] = [at(resources, 'requests'), at(resources, 'limits')];
    for (const resource of ['cpu', 'memory']) {
      amounts.push({
        request: parseQuantity(requests?.[resource]) ?? 0n,
        limit: parseQuantity(limits?.[resource]) ?? 0n,
      });
    }
  }
  if (amounts.every(({ request, limit }) => request === 0n && limit === 0n)) return 'BestEffort';
  return amounts.every(({ request, limit }) => limit > 0n && request === limit) ? 'Guaranteed' : 'Burstable';
}
