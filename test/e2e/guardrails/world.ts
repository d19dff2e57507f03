import { waitFor } from '../../../dist/src/sandbox/wait.js';
import { startCluster } from '../../support/cluster.js';
import { dryRunner } from '../../support/dry-run.js';
import { manifests, nodeFor } from '../../support/install.js';

export const MASTER = 'node-role.kubernetes.io/master';
export const CONTROL_PLANE = 'node-role.kubernetes.io/control-plane';
export const ROLE = 'machine.openshift.io/cluster-api-machine-role';

/** Stand-ins for OpenShift's kinds. They take any content, and a status is written like any other field. */
const STAND_INS = {
  Cluster: ['aro.openshift.io/v1alpha1', 'Cluster'],
  ClusterVersion: ['config.openshift.io/v1', 'Cluster'],
  Machine: ['machine.openshift.io/v1beta1', 'Namespaced'],
  MachineConfig: ['machineconfiguration.openshift.io/v1', 'Cluster'],
  DeploymentConfig: ['apps.openshift.io/v1', 'Namespaced'],
};

export async function addStandIns(cluster, kinds = Object.keys(STAND_INS)) {
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const crds = kinds.map((kind) => {
    const [apiVersion, scope] = STAND_INS[kind];
    const [group, name] = apiVersion.split('/');
    const plural = `${kind.toLowerCase()}s`;
    return {
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: `${plural}.${group}` },
      spec: { group, scope, names: { kind, plural }, versions: [{ name, served: true, storage: true, schema }] },
    };
  });
  await cluster.kubectl('create -f -', listOf(crds));
  await cluster.untilCrdsAreServed();
}

export const listOf = (items) => ({ apiVersion: 'v1', kind: 'List', items });

/** `key` is `name` or `namespace/name`. */
export function objectOf(kind, key, { labels, apiVersion = STAND_INS[kind]?.[0] ?? 'v1', ...rest } = {}) {
  const [name, namespace] = key.split('/').reverse();
  return { apiVersion, kind, metadata: { name, namespace, labels }, ...rest };
}

export const podSpec = (tolerations) => ({ containers: [{ name: 'app', image: 'app' }], tolerations });
export const pod = (key, tolerations) => objectOf('Pod', key, { spec: podSpec(tolerations) });

export function workload(kind, key, tolerations) {
  const labels = { app: 'web' };
  const template = { metadata: { labels }, spec: podSpec(tolerations) };
  const job = { template: { spec: { ...template.spec, restartPolicy: 'Never' } } };
  const shapes = {
    Job: { apiVersion: 'batch/v1', spec: job },
    CronJob: { apiVersion: 'batch/v1', spec: { schedule: '@daily', jobTemplate: { spec: job } } },
    ReplicationController: { spec: { template } },
    DeploymentConfig: { spec: { template } },
  };
  const usual = { apiVersion: 'apps/v1', spec: { selector: { matchLabels: labels }, template } };
  return objectOf(kind, key, shapes[kind] ?? usual);
}

export const clusterVersion = (version, spec = { channel: 'stable-4.18' }) =>
  objectOf('ClusterVersion', 'version', {
    spec,
    status: { desired: { version }, history: [{ state: 'Completed', version }] },
  });

function collectionOf({ apiVersion, kind, metadata: { namespace } }) {
  const api = apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`;
  return `${api}${namespace ? `/namespaces/${namespace}` : ''}/${kind.toLowerCase()}s`;
}
export const pathOf = (object) => `${collectionOf(object)}/${object.metadata.name}`;

export const create = (body) => ({ method: 'POST', path: collectionOf(body), body });
export const remove = (object) => ({ method: 'DELETE', path: pathOf(object) });
export const patch = (object, body, subresource = '') => ({
  method: 'PATCH',
  path: pathOf(object) + subresource,
  body,
});

/** A control plane on which RBAC stops no user, so that every refusal is a guardrail's. */
export async function openCluster(options) {
  const cluster = await startCluster(options);
  await cluster.kubectl('create clusterrolebinding users --clusterrole=cluster-admin --group=users');
  const dryRun = await dryRunner(cluster);
  const send = ({ method, path, body, user = 'alice', groups = [] }) =>
    dryRun(method, path, body, { user, groups: [...groups, 'users'] });

  /** `deny by vap`, `warn by webhook`, `allow` and so on. Any other refusal comes as its message. */
  async function verdict(write) {
    const { allowed, status, warnings } = await send(write);
    const text = allowed ? warnings.join() : status.message;
    const by = [
      ...(text.includes('guardrails: ') ? ['webhook'] : []),
      ...(/ValidatingAdmissionPolicy '(aro|usher)-/.test(text) ? ['vap'] : []),
    ];
    if (by.length === 0) return allowed ? 'allow' : text;
    return `${allowed ? 'warn' : 'deny'} by ${by.join(' and ')}`;
  }

  const list = async (resource) =>
    (await cluster.client.request({ path: `/apis/admissionregistration.k8s.io/v1/${resource}` })).items;
  const namesOf = async (resource) => (await list(resource)).map(({ metadata }) => metadata.name).sort();
  return {
    ...cluster,
    send,
    verdict,
    policies: () => namesOf('validatingadmissionpolicies'),
    bindings: () => namesOf('validatingadmissionpolicybindings'),
    /** The guardrails' webhook entries, by the names of their conditions, without the twins for an uninstall. */
    async entries() {
      const [{ webhooks = [] }] = await list('validatingwebhookconfigurations');
      const own = webhooks.filter(({ name, matchConditions }) => matchConditions && !name.includes('-uninstall'));
      return Object.fromEntries(own.map((entry) => [entry.matchConditions[0].name, entry]));
    },
    /** Replaces the flags of the ARO Cluster resource. */
    setFlags: (operatorflags) =>
      cluster.kubectl('apply --server-side -f -', objectOf('Cluster', 'cluster', { spec: { operatorflags } })),
  };
}

/** Applies what `usher manifests` prints for this entry of the handler, and runs its Pods. */
export async function installUsher(cluster, entry, { replicas = 1, ...config } = {}) {
  const files = { 'usher.yaml': { version: 1, handlers: { guardrails: entry }, ...config } };
  await cluster.kubectl('apply -f -', await manifests(files));
  cluster.node ??= await nodeFor(cluster);
  const pods = await Promise.all(Array.from({ length: replicas }, () => cluster.node.startPod()));
  const annotations = async () => (await cluster.get('validatingwebhookconfiguration usher')).metadata.annotations;
  await waitFor('the API server to reach usher', async () => 'kube-usher/reached' in (await annotations()));
  return pods;
}

export const isResting = ({ matchConditions }) => matchConditions[0].expression === 'false';
