// The defaults of a Pod and its parts. They follow Kubernetes' pkg/apis/core/v1.
import { own } from '../../base/json.js';
import { quantityLike } from '../canonical-quantity.js';
import { parseQuantity } from '../quantity.js';
import { at, each, fill, fillMap, type Defaulter, type Fields } from './fields.js';

const defaultFileMode: Defaulter = (source) => fill(source, { defaultMode: 0o644 });

export const POD_DEFAULTS: Record<string, Defaulter> = {
  'core.v1.Pod': defaultPod,
  'core.v1.PodSpec'(spec) {
    fill(spec, {
      dnsPolicy: 'ClusterFirst',
      restartPolicy: 'Always',
      schedulerName: 'default-scheduler',
      securityContext: {},
      terminationGracePeriodSeconds: 30,
    });
    setAccount(spec, spec.serviceAccountName ?? spec.serviceAccount);
  },
  'core.v1.PodStatus'(status) {
    // `podIP` must equal the first of `podIPs`. Where the two disagree, `podIP` wins.
    const first = each(status.podIPs)[0]?.ip;
    if (status.podIP && status.podIP !== first) status.podIPs = [{ ip: status.podIP }];
    else if (first) status.podIP = first;
  },
  'core.v1.Container': defaultContainer,
  'core.v1.EphemeralContainer': defaultContainer,
  'core.v1.Probe': (probe) =>
    fill(probe, { timeoutSeconds: 1, periodSeconds: 10, successThreshold: 1, failureThreshold: 3 }),
  'core.v1.HTTPGetAction': (action) => fill(action, { path: '/', scheme: 'HTTP' }),
  'core.v1.ObjectFieldSelector': (selector) => fill(selector, { apiVersion: 'v1' }),
  'core.v1.Volume'(volume) {
    if (Object.keys(volume).every((key) => key === 'name')) volume.emptyDir = {};
  },
  'core.v1.ConfigMapVolumeSource': defaultFileMode,
  'core.v1.DownwardAPIVolumeSource': defaultFileMode,
  'core.v1.ProjectedVolumeSource': defaultFileMode,
  'core.v1.SecretVolumeSource': defaultFileMode,
  'core.v1.HostPathVolumeSource': (source) => fill(source, { type: '' }),
  'core.v1.ServiceAccountTokenProjection': (token) => fill(token, { expirationSeconds: 3600 }),
};

/** Sets a Pod's ServiceAccount, both in `serviceAccountName` and in the deprecated `serviceAccount`. */
function setAccount(spec: Fields, account: unknown): void {
  if (account === undefined) return;
  spec.serviceAccountName = account;
  spec.serviceAccount = account;
}

function defaultContainer(container: Fields): void {
  fill(container, {
    imagePullPolicy: isLatest(container.image) ? 'Always' : 'IfNotPresent',
    terminationMessagePath: '/dev/termination-log',
    terminationMessagePolicy: 'File',
  });
}

/** Whether an image has the tag `latest`, or neither tag nor digest. */
function isLatest(image: unknown): boolean {
  if (typeof image !== 'string') return false;
  const digestAt = image.indexOf('@');
  const name = digestAt === -1 ? image : image.slice(0, digestAt);
  // A colon before the last slash is that of a port.
  const hasTag = name.includes(':', name.lastIndexOf('/') + 1);
  return hasTag ? name.endsWith(':latest') : digestAt === -1;
}

export const containersIn = (spec: Fields): Fields[] => [...each(spec.initContainers), ...each(spec.containers)];

/** A Pod gets more defaults than a template does, such as requests from its limits. */
function defaultPod(pod: Fields): void {
  const spec = at(pod, 'spec');
  if (!spec) return;
  fill(spec, { enableServiceLinks: true });
  // The default account comes from the ServiceAccount admission plugin, which every cluster runs.
  setAccount(spec, spec.serviceAccountName ?? 'default');
  for (const container of containersIn(spec)) {
    const resources = at(container, 'resources');
    if (resources) fillMap(resources, 'requests', resources.limits);
    if (spec.hostNetwork !== true) continue;
    for (const port of each(container.ports)) fill(port, { hostPort: port.containerPort || undefined });
  }
  defaultPodResources(spec);
}

const isHugePages = (resource: string): boolean => resource.startsWith('hugepages-');
const isCpuOrMemory = (resource: string): boolean => resource === 'cpu' || resource === 'memory';

/** Completes the resources of the whole Pod, if it states any, from those of its containers. */
function defaultPodResources(spec: Fields): void {
  const resources = at(spec, 'resources');
  if (!resources?.limits && !resources?.requests) return;
  const isUnrequested = (name: string): boolean => own(at(resources, 'requests'), name) === undefined;
  fillMap(
    resources,
    'limits',
    only(totalOf(spec, 'limits'), (name) => isHugePages(name) && isUnrequested(name)),
  );

  const limits = at(resources, 'limits');
  if (!limits) return;
  fillMap(resources, 'requests', only(totalOf(spec, 'requests'), isCpuOrMemory));
  fillMap(
    resources,
    'requests',
    only(Object.entries(limits), (name) => isCpuOrMemory(name) || isHugePages(name)),
  );
}

function only(quantities: Iterable<[string, unknown]>, isWanted: (resource: string) => boolean): Fields {
  return Object.fromEntries([...quantities].filter(([name]) => isWanted(name)));
}

/** The most of each resource that a Pod's containers ask for at one time. */
function totalOf(spec: Fields, side: 'requests' | 'limits'): Map<string, unknown> {
  const quantitiesOf = (container: Fields): [string, unknown][] =>
    Object.entries(at(container, `resources.${side}`) ?? {});
  const running = new Map<string, unknown>();
  const sidecars = new Map<string, unknown>();
  const starting = new Map<string, unknown>();
  for (const [name, quantity] of each(spec.containers).flatMap(quantitiesOf)) {
    running.set(name, sum(running.get(name), quantity));
  }
  for (const container of each(spec.initContainers)) {
    for (const [name, quantity] of quantitiesOf(container)) {
      if (container.restartPolicy === 'Always') {
        running.set(name, sum(running.get(name), quantity));
        sidecars.set(name, sum(sidecars.get(name), quantity));
      } else {
        // An init container runs beside the sidecars that were started before it.
        starting.set(name, larger(starting.get(name), sum(quantity, sidecars.get(name))));
      }
    }
  }
  for (const [name, quantity] of starting) running.set(name, larger(running.get(name), quantity));
  return running;
}

const amountOf = (quantity: unknown): bigint => parseQuantity(quantity) ?? 0n;

/** The sum of two quantities, written in the manner of the first that is not zero. */
function sum(a: unknown, b: unknown): unknown {
  if (a === undefined || b === undefined) return a ?? b;
  const example = amountOf(a) === 0n ? b : a;
  return typeof example === 'string' ? quantityLike(amountOf(a) + amountOf(b), example) : example;
}

function larger(a: unknown, b: unknown): unknown {
  return a === undefined || amountOf(b) > amountOf(a) ? b : a;
}
