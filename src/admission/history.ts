// Lets a finding say which mutator added the thing that it is about.
import { isRecord, own, recordOf } from '../base/json.js';
import { printable, shorten } from '../base/text.js';
import { containersOf, type Pod } from '../kube/containers.js';
import type { Unstructured } from '../kube/objects.js';
import type { AdmissionRequest } from '../kube/request.js';
import { additionsOf, followSteps, stepTo, type Addition, type Step } from './additions.js';
import type { Run } from './decision.js';
import { stepsOfField } from './field-path.js';
import { mutatorOf, mutatorsNamedOn } from './mutations.js';
import type { Report } from './report.js';
import { restates } from './restore.js';

// These bound the history to a few MiB, whatever is sent.
const MAX_WRITES = 200;
const MAX_ADDITIONS = 40;
const MAX_CHARACTERS = 700;
/** How long after its last mutation a write may still be validated. It usually takes a few milliseconds. */
const LIFETIME_MILLISECONDS = 10_000;

/** Anyone can write the annotation that names mutators, so only this much of it is quoted. */
const MAX_NAMES_LENGTH = 200;

interface Remembered extends Omit<Addition, 'value'> {
  mutator: string;
  /** The value, or an item's plain fields. It tells the mutator's work from what a later write has in that place. */
  sample: unknown;
}

interface Write {
  /** Oldest first. Of two in one place, the later counts. */
  additions: Remembered[];
  expires: number;
  wasValidated: boolean;
}

/**
 * What the mutators added to the latest writes. The API server validates a write in a call of its own and does not say
 * which write that is, so it is recognised by its user, its name and the values themselves.
 */
export class MutationHistory {
  readonly #writes = new Map<string, Write>();
  /** The time until which the history may hold a validated write. While it is unset, `begin` can skip its lookup. */
  #validatedUntil: number | undefined;

  /** Call it before the mutators run. It forgets an earlier write with the same key, if that one was validated. */
  begin(request: AdmissionRequest): void {
    if (this.#validatedUntil === undefined) return;
    if (performance.now() > this.#validatedUntil) this.#validatedUntil = undefined;
    const key = keyOf(request);
    if (this.#writes.get(key)?.wasValidated) this.#writes.delete(key);
  }

  /** Notes what these runs added. `result` is the object as the last of them left it. */
  remember(request: AdmissionRequest, runs: Run[], result: Unstructured | undefined): void {
    const key = keyOf(request);
    if (key.length > MAX_CHARACTERS) return;
    const found: Remembered[] = [];
    for (const run of runs) {
      const { change } = run;
      if (!change) continue;
      for (const { steps, isItem, value } of additionsOf(change, MAX_ADDITIONS - found.length)) {
        const sample = sampleOf(change.object === result ? value : followSteps(result, steps));
        if (sample !== undefined && sizeOf(steps) + sizeOf(sample) <= MAX_CHARACTERS) {
          found.push({ mutator: mutatorOf(run), steps, isItem, sample });
        }
      }
    }
    // The calls for one write add up. So do those for a ReplicaSet's Pods, which share a key, so the oldest are dropped.
    const additions = [...(this.#find(key)?.additions ?? []), ...found].slice(-MAX_ADDITIONS);
    // A Map keeps the order of insertion, so the oldest write is the first.
    const now = performance.now();
    this.#writes.delete(key);
    this.#writes.set(key, { additions, expires: now + LIFETIME_MILLISECONDS, wasValidated: false });
    for (const [oldest, { expires }] of this.#writes) {
      if (this.#writes.size <= MAX_WRITES && now < expires) break;
      this.#writes.delete(oldest);
    }
  }

  /**
   * The runs, with a remark on each finding that is about something that another handler added to `object`.
   * `isAnnotated` says that another replica's mutators would have put their names on it.
   */
  attribute(request: AdmissionRequest, runs: Run[], object: Unstructured | undefined, isAnnotated = false): Run[] {
    const write = this.#writes.size > 0 ? this.#find(keyOf(request)) : undefined;
    if (!object) return runs;
    if (!write) return isAnnotated ? withAnnotatedMutators(request, runs) : runs;
    write.wasValidated = true;
    this.#validatedUntil = performance.now() + LIFETIME_MILLISECONDS;
    const byPlace = new Map(write.additions.map((addition) => [JSON.stringify(addition.steps), addition]));
    // Keep only the additions whose values the object still has.
    const standing = [...byPlace].filter(([, { steps, sample }]) => restates(sample, followSteps(object, steps), true));
    if (standing.length === 0) return runs;
    const remarked = remarker(new Map(standing), object);
    return runs.map((run) => ({ ...run, reports: run.reports.map(remarked) }));
  }

  #find(key: string): Write | undefined {
    const write = this.#writes.get(key);
    return write && performance.now() < write.expires ? write : undefined;
  }
}

/**
 * The runs, with a remark on their first denial that names the mutators in the annotation of `annotateMutations`. That
 * is all that is known if another replica mutated the object. On an update, the names may be those of earlier writes.
 */
function withAnnotatedMutators({ operation, object }: AdmissionRequest, runs: Run[]): Run[] {
  const names = operation === 'CREATE' ? mutatorsNamedOn(object) : [];
  if (names.length === 0) return runs;
  const denial = runs.flatMap(({ reports }) => reports).find((one) => one.effect === 'deny' && isFinding(one));
  if (!denial) return runs;
  const who = `${names.length === 1 ? 'mutator' : 'mutators'} ${printable(shorten(names.join(', '), MAX_NAMES_LENGTH))}`;
  const remarked = { ...denial, message: `${denial.message} (the object was changed by the ${who})` };
  return runs.map((run) => ({ ...run, reports: run.reports.map((report) => (report === denial ? remarked : report)) }));
}

function isFinding({ cause }: Report): boolean {
  return cause === 'violation' || cause === 'warning' || cause === 'audit';
}

/** The key that all calls for one write share. It prefers `generateName`, since the name is generated between them. */
function keyOf({ userInfo, operation, resource, subResource, namespace, name, object }: AdmissionRequest): string {
  const given = object?.metadata?.generateName || name;
  return [userInfo.username, operation, resource.group, resource.resource, subResource, namespace, given].join(' ');
}

function sampleOf(value: unknown): unknown {
  return isRecord(value) ? recordOf(Object.entries(value).filter(([, field]) => typeof field !== 'object')) : value;
}

/** About how many characters a value has as JSON. It is counted, since writing it out costs several times as much. */
function sizeOf(value: unknown): number {
  if (typeof value === 'string') return value.length + 3;
  if (typeof value !== 'object' || value === null) return 8;
  let size = 2;
  if (Array.isArray(value)) {
    for (const item of value) size += sizeOf(item);
  } else {
    for (const key in value) size += sizeOf(key) + sizeOf((value as Record<string, unknown>)[key]);
  }
  return size;
}

/** Gives a function that adds to a report's message who added or set its field. */
function remarker(additions: Map<string, Remembered>, object: Unstructured): (report: Report) => Report {
  let containerFields: Map<string, string> | undefined;
  const fieldOf = ({ field, container }: Report): string | undefined => {
    if (field !== undefined || container === undefined) return field;
    containerFields ??= new Map(containersOf(object as Pod).map((one) => [one.container.name, one.field]));
    return containerFields.get(container);
  };

  return (report) => {
    const steps = isFinding(report) ? stepsOf(fieldOf(report) ?? '', object) : [];
    const remarks = steps
      .flatMap((_step, index) => additions.get(JSON.stringify(steps.slice(0, index + 1))) ?? [])
      .filter(({ mutator }) => mutator !== report.handler)
      .map(({ mutator, isItem }) => `${isItem ? 'added' : 'set'} by the mutator ${mutator}`);
    return remarks.length > 0
      ? { ...report, message: `${report.message} (${[...new Set(remarks)].join(', ')})` }
      : report;
  };
}

/** The steps of a finding's field, as far as they lead into the object. */
function stepsOf(field: string, object: Unstructured): Step[] {
  const steps: Step[] = [];
  let value: unknown = object;
  for (const { key, dottedKey } of stepsOfField(field.slice(0, MAX_CHARACTERS))) {
    const next = typeof value === 'object' ? own(value as Record<string, unknown>, key) : undefined;
    if (next === undefined) return [...steps, dottedKey];
    steps.push(Array.isArray(value) ? stepTo(next, Number(key)) : key);
    value = next;
  }
  return steps;
}
