// What the two mutators of resources share: the bounds that LimitRanges set, as Kubernetes' LimitRanger applies them.
import {
  containersOf,
  defineRule,
  kinds,
  parseQuantity,
  type Behaviour,
  type Container,
  type Findings,
  type Pod,
  type Watch,
} from '../src/sdk.js';

type Resource = 'cpu' | 'ephemeral-storage';

type LimitRange = NonNullable<typeof kinds.LimitRange.objectType>;
type LimitRangeItem = NonNullable<LimitRange['spec']>['limits'][number];

/** Amounts are whole millicores or bytes. */
const BILLIONTHS_PER_UNIT: Record<Resource, bigint> = { cpu: 1_000_000n, 'ephemeral-storage': 1_000_000_000n };

/** The tightest of the LimitRanges' bounds on one resource. */
export interface Bounds {
  min?: bigint;
  max?: bigint;
  /** How many times its request a limit may be, in thousandths. */
  ratio?: bigint;
}

export const NO_BOUNDS: Bounds = Object.freeze({});

export interface NamespaceBounds {
  container: Bounds;
  /** These apply to the total of a Pod's containers. */
  pod: Bounds;
}

const LIMIT_RANGES: Watch<LimitRange> = {
  ...kinds.LimitRange,
  optional: true,
  trim: ({ metadata, spec }) => ({ metadata: { name: metadata?.name, namespace: metadata?.namespace }, spec }),
};

/** A mutator of new Pods that is told the bounds of their namespace. */
export function mutateWithinBounds(
  resource: Resource,
  mutate: (pod: Pod, bounds: NamespaceBounds, isUpdate: boolean) => Findings,
): Behaviour {
  const rule = defineRule({
    match: kinds.Pod,
    async mutate({ object, oldObject, namespace, cluster }) {
      const limitRanges = await cluster.list(LIMIT_RANGES, { namespace });
      const items = limitRanges.flatMap(({ spec }) => spec?.limits ?? []);
      const container = boundsOf(items, 'Container', resource);
      return mutate(object, { container, pod: boundsOf(items, 'Pod', resource) }, oldObject !== undefined);
    },
  });
  return { rules: [rule], checks: {}, watches: [LIMIT_RANGES] };
}

function boundsOf(items: LimitRangeItem[], type: 'Container' | 'Pod', resource: Resource): Bounds {
  let bounds = NO_BOUNDS;
  for (const item of items) {
    if (item?.type !== type) continue;
    const ratio = parseQuantity(item.maxLimitRequestRatio?.[resource]);
    bounds = tightest(bounds, {
      min: amountOf(item.min?.[resource], resource),
      max: amountOf(item.max?.[resource], resource),
      ratio: ratio ? divideUp(ratio, 1_000_000n) : undefined,
    });
  }
  return bounds;
}

export function tightest(a: Bounds, b: Bounds): Bounds {
  return { min: larger(a.min, b.min), max: smaller(a.max, b.max), ratio: smaller(a.ratio, b.ratio) };
}

/** A quantity in millicores or bytes, rounded up. `undefined` if it is absent or no quantity. */
export function amountOf(quantity: unknown, resource: Resource): bigint | undefined {
  const billionths = parseQuantity(quantity);
  return billionths === undefined ? undefined : divideUp(billionths, BILLIONTHS_PER_UNIT[resource]);
}

/** The smallest request that the bounds allow beside this limit. */
export function leastRequest({ min = 0n, ratio }: Bounds, limit: bigint | undefined): bigint {
  if (ratio === undefined || !limit) return min;
  const exact = divideUp(limit * 1000n, ratio);
  // LimitRanger divides in floating point, so it can refuse a request that meets the ratio exactly.
  const isRefused = (Number(limit) / Number(exact)) * 1000 > Number(ratio);
  return larger(isRefused ? exact + 1n : exact, min);
}

/** Whether LimitRanger accepts this request and limit. */
export function isWithin(bounds: Bounds, request: bigint | undefined, limit: bigint | undefined): boolean {
  const { min, max, ratio } = bounds;
  if (min !== undefined && (request === undefined || smaller(request, limit) < min)) return false;
  if (max !== undefined && (limit === undefined || larger(limit, request) > max)) return false;
  if (ratio === undefined) return true;
  return !!request && !!limit && request >= leastRequest(bounds, limit);
}

/** The containers that can have resources, which debug containers cannot. */
export function sizedContainersOf(pod: Pod): ReturnType<typeof containersOf> {
  return containersOf(pod).filter(({ list }) => list !== 'ephemeralContainers');
}

/**
 * The most that a Pod needs at one time: its containers and sidecars together, or an init container with the sidecars
 * that started before it. `undefined` if no container has an amount.
 */
export function podTotal(pod: Pod, amountFor: (container: Container) => bigint | undefined): bigint | undefined {
  let running = 0n;
  let peak: bigint | undefined;
  // Init containers come first, in the order in which they start.
  for (const { container, list } of sizedContainersOf(pod)) {
    const amount = amountFor(container);
    if (amount === undefined) continue;
    peak = larger(running + amount, peak);
    if (list === 'containers' || container.restartPolicy === 'Always') running += amount;
  }
  return peak;
}

export function divideUp(amount: bigint, divisor: bigint): bigint {
  return (amount + divisor - 1n) / divisor;
}

/** The larger of two amounts. One that is absent does not count. */
export function larger<T extends bigint | undefined>(a: T, b: bigint | undefined): T | bigint {
  return b !== undefined && (a === undefined || b > a) ? b : a;
}

/** The smaller of two amounts. One that is absent does not count. */
export function smaller<T extends bigint | undefined>(a: T, b: bigint | undefined): T | bigint {
  return b !== undefined && (a === undefined || b < a) ? b : a;
}
