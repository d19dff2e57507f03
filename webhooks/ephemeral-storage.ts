import { defineHandler, OptionError, parseQuantity, type Container, type Finding, type Pod } from '../src/sdk.js';
import {
  amountOf,
  divideUp,
  isWithin,
  larger,
  leastRequest,
  mutateWithinBounds,
  NO_BOUNDS,
  podTotal,
  sizedContainersOf,
  smaller,
  tightest,
  type Bounds,
  type NamespaceBounds,
} from './limit-ranges.js';

interface Options {
  request: string;
  limit: string;
  keepExisting: boolean;
}

/** A request and a limit, in bytes. */
interface Storage {
  request: bigint;
  limit: bigint;
}

interface DiskVolume {
  field: string;
  description: string;
  bytes: bigint | undefined;
}

/** Says what each container is to get. */
type Plan = (container: Container) => Storage;

const RESOURCE = 'ephemeral-storage';
const FIELDS = { request: 'requests', limit: 'limits' } as const;
const BINARY_SUFFIXES = ['', 'Ki', 'Mi', 'Gi', 'Ti', 'Pi', 'Ei'];

/** A warning names no more volumes than this, because the API server cuts long warnings. */
const NAMED_VOLUMES = 3;

export const ephemeralStorage = defineHandler<Options>({
  name: 'ephemeral-storage',
  description: "Sets every container's ephemeral-storage request and limit",
  options: {
    type: 'object',
    additionalProperties: false,
    properties: {
      request: { description: 'The request to set.', type: 'string', default: '200Mi' },
      limit: { description: 'The limit to set.', type: 'string', default: '1Gi' },
      keepExisting: { description: 'Keep the values that a container sets itself.', type: 'boolean', default: false },
    },
  },
  setup(options) {
    const wanted = { request: readSize(options, 'request'), limit: readSize(options, 'limit') };
    if (wanted.request > wanted.limit) {
      throw new OptionError(
        ['request'],
        `${options.request} is above the limit, ${options.limit}; lower it or raise the limit`,
      );
    }
    const spellings = new Map([
      [wanted.request, options.request],
      [wanted.limit, options.limit],
    ]);
    const spell = (bytes: bigint): string => spellings.get(bytes) ?? formatBytes(bytes);

    return mutateWithinBounds(RESOURCE, (pod, bounds) => {
      const plan = choosePlan(pod, bounds, wanted, options.keepExisting);
      if (plan) return applyPlan(pod, plan, spell);
      const message = 'the Pod keeps its own values, because a LimitRange forbids those that it would be given';
      return { severity: 'warning', message };
    });
  },
});

function readSize(options: Options, key: 'request' | 'limit'): bigint {
  const text = options[key];
  // A size in thousandths is a slip: 500m is half a byte, and would have every Pod evicted.
  if ((parseQuantity(text) ?? -1n) < 0n || /[mun]$/.test(text)) {
    throw new OptionError([key], `is "${text}"; use a size such as 200Mi`);
  }
  return bytesOf(text) ?? 0n;
}

const bytesOf = (quantity: unknown): bigint | undefined => amountOf(quantity, RESOURCE);

function ownStorage({ resources }: Container): Partial<Storage> {
  return { request: bytesOf(resources?.requests?.[RESOURCE]), limit: bytesOf(resources?.limits?.[RESOURCE]) };
}

/** The values nearest to those wanted that the bounds allow. `undefined` if only the Pod's own are allowed. */
function choosePlan(pod: Pod, bounds: NamespaceBounds, wanted: Storage, keepExisting: boolean): Plan | undefined {
  const planWithin = (containerBounds: Bounds): Plan => {
    const storage = nearestWithin(containerBounds, wanted);
    return keepExisting ? (container) => fillIn(ownStorage(container), storage) : () => storage;
  };
  const plain = planWithin(bounds.container);
  const isUnbounded = bounds.container === NO_BOUNDS && bounds.pod === NO_BOUNDS;
  if (isUnbounded || isAccepted(pod, bounds, plain)) return plain;

  // Share the bounds of the Pod out among the containers that run at one time.
  const count = podTotal(pod, () => 1n) ?? 1n;
  const { min, max, ratio } = bounds.pod;
  const share = { min: min && divideUp(min, count), max: max && max / count, ratio };
  const shared = planWithin(tightest(bounds.container, share));
  if (isAccepted(pod, bounds, shared)) return shared;

  return isAccepted(pod, bounds, ownStorage) ? undefined : plain;
}

/** To meet a ratio, the request is raised: lowering the limit could have the Pod evicted. */
function nearestWithin(bounds: Bounds, wanted: Storage): Storage {
  const limit = smaller(larger(wanted.limit, bounds.min), bounds.max);
  const request = smaller(larger(wanted.request, leastRequest(bounds, limit)), limit);
  return { request, limit };
}

/** A value that is filled in yields to the one that is kept, because a request above its limit is invalid. */
function fillIn(own: Partial<Storage>, wanted: Storage): Storage {
  const request = own.request ?? smaller(wanted.request, own.limit);
  return { request, limit: own.limit ?? larger(wanted.limit, request) };
}

function isAccepted(pod: Pod, bounds: NamespaceBounds, storageOf: (container: Container) => Partial<Storage>): boolean {
  for (const { container } of sizedContainersOf(pod)) {
    const { request, limit } = storageOf(container);
    if (!isWithin(bounds.container, request, limit)) return false;
  }
  const request = podTotal(pod, (container) => storageOf(container).request);
  const limit = podTotal(pod, (container) => storageOf(container).limit);
  return isWithin(bounds.pod, request, limit);
}

/** Writes the values, and warns wherever the Pod gets less than it asked for. */
function applyPlan(pod: Pod, plan: Plan, spell: (bytes: bigint) => string): Finding[] {
  const warnings: Finding[] = [];
  const volumes = diskVolumesOf(pod);
  const named = volumes.slice(0, NAMED_VOLUMES).map(({ description }) => description);
  const counted = volumes.length > 0 ? `, counting ${named.join(', ')}` : '';
  let isLimitAdded = false;

  for (const { container, field } of sizedContainersOf(pod)) {
    const own = ownStorage(container);
    const planned = plan(container);
    isLimitAdded ||= own.limit === undefined;
    for (const key of ['request', 'limit'] as const) {
      // Sizes are compared as numbers, because the API server respells them: 1024Mi becomes 1Gi.
      const before = own[key];
      if (before === planned[key]) continue;
      container.resources ??= {};
      const quantities = (container.resources[FIELDS[key]] ??= {});
      const size = spell(planned[key]);
      if (before !== undefined && planned[key] < before) {
        const consequence = key === 'limit' ? `; the Pod is evicted if it writes more${counted}` : '';
        warnings.push({
          severity: 'warning',
          field: `${field}.resources.${FIELDS[key]}.${RESOURCE}`,
          container: container.name,
          message: `lowers ${quantities[RESOURCE]} to ${size}${consequence}`,
        });
      }
      quantities[RESOURCE] = size;
    }
  }

  // A limit that the Pod did not have can undercut the size of a volume just as well.
  if (!isLimitAdded) return warnings;
  const podLimit = podTotal(pod, (container) => plan(container).limit) ?? 0n;
  for (const { field, description, bytes = 0n } of volumes) {
    if (bytes <= podLimit) continue;
    const message = `limits the Pod to ${spell(podLimit)}; it is evicted before it fills ${description}`;
    warnings.push({ severity: 'warning', field, message });
  }
  return warnings;
}

/** The emptyDir volumes on the node's disk. The kubelet counts them against the total of the containers' limits. */
function diskVolumesOf(pod: Pod): DiskVolume[] {
  const volumes: DiskVolume[] = [];
  pod.spec?.volumes?.forEach((volume, index) => {
    if (!volume?.emptyDir || volume.emptyDir.medium) return;
    const { sizeLimit } = volume.emptyDir;
    volumes.push({
      field: `spec.volumes[${index}].emptyDir.sizeLimit`,
      description: `emptyDir ${volume.name}${sizeLimit ? ` (${sizeLimit})` : ''}`,
      bytes: bytesOf(sizeLimit),
    });
  });
  return volumes;
}

function formatBytes(bytes: bigint): string {
  let amount = bytes;
  let power = 0;
  while (amount > 0n && amount % 1024n === 0n && power < BINARY_SUFFIXES.length - 1) {
    amount /= 1024n;
    power++;
  }
  return `${amount}${BINARY_SUFFIXES[power]}`;
}
