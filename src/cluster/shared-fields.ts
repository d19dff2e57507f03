// Objects in clusters still have fields that were applied as `usher`, a manager that all controllers shared. This file
// decides which controller those fields belong to, so that its next apply can remove them.

import { isRecord, own, recordOf } from '../base/json.js';
import { parseJson } from '../base/json-text.js';
import { sameJson } from '../base/patch.js';
import type { KubeObject } from '../kube/objects.js';
import { USHER_FIELD_MANAGER } from './field-managers.js';

type ManagedFieldsEntry = NonNullable<NonNullable<KubeObject['metadata']>['managedFields']>[number];

/** The `fieldsV1` of an entry: a tree whose keys are `f:<field>`, `k:<keys of an item>`, `v:<item>` or `.`. */
interface FieldSet {
  [step: string]: FieldSet;
}

const IDENTITY = ['name', 'namespace', 'uid', 'resourceVersion'];

/** Whether any field of the object was applied as `usher`. */
export function hasSharedFields({ metadata }: KubeObject): boolean {
  const entries = metadata?.managedFields ?? [];
  return entries.some(({ manager, operation }) => manager === USHER_FIELD_MANAGER && operation === 'Apply');
}

/** One controller's claim on the fields that were applied as `usher`. */
export class SharedFields {
  /** The UIDs of objects to which this controller has applied fields other than the shared ones. */
  readonly #disowned = new Set<string | undefined>();

  constructor(private readonly manager: string) {}

  /**
   * The `managedFields` that give the shared fields to this controller, if it is the one that wrote them.
   * `others` are the managers of all other controllers that may apply this resource, where those are known.
   */
  claim(
    stored: KubeObject,
    applied: KubeObject,
    subresource?: string,
    others?: string[],
  ): ManagedFieldsEntry[] | undefined {
    const { managedFields: entries = [], uid } = stored.metadata ?? {};
    const entryOf = (manager: string): ManagedFieldsEntry | undefined =>
      entries.find((one) => one.manager === manager && one.operation === 'Apply' && one.subresource === subresource);
    const shared = entryOf(USHER_FIELD_MANAGER);
    if (!shared) return undefined;
    const mine = entryOf(this.manager);

    // The shared fields have one author, since each apply as `usher` replaced them all. It is taken to be this
    // controller if it sets one of them again, if its first apply is empty, or if all others have their own entry.
    const setsOneAgain = overlaps(shared.fieldsV1 as FieldSet, applied);
    const onlyRemoves = setsNothing(applied) && !mine && !this.#disowned.has(uid);
    const isLastCandidate = !mine && others?.every((other) => entryOf(other) !== undefined);
    if (!setsOneAgain && !onlyRemoves && !isLastCandidate) {
      this.#disowned.add(uid);
      return undefined;
    }
    const fieldsV1 = union(shared.fieldsV1 as FieldSet, mine?.fieldsV1 as FieldSet | undefined);
    return [...entries.filter((one) => one !== shared && one !== mine), { ...shared, manager: this.manager, fieldsV1 }];
  }
}

/** Whether `value` has one of the fields. */
function overlaps(fields: FieldSet, value: unknown): boolean {
  if (value === undefined) return false;
  const steps = Object.entries(fields);
  if (steps.length === 0) return true;
  return steps.some(([step, below]) => step !== '.' && overlaps(below, childAt(step, value)));
}

function childAt(step: string, value: unknown): unknown {
  const text = step.slice(2);
  if (step.startsWith('f:')) return isRecord(value) ? own(value, text) : undefined;
  if (!Array.isArray(value)) return undefined;
  const wanted = parseJson(text);
  if (!step.startsWith('k:')) return value.find((item) => sameJson(item, wanted));
  // An item may leave out a key that has a default, such as a port's protocol.
  const keys = Object.entries(wanted as object);
  return value.find((item) => isRecord(item) && keys.every(([key, part]) => sameJson(item[key] ?? part, part)));
}

function setsNothing({ metadata = {}, ...body }: KubeObject): boolean {
  const rest = Object.entries(metadata).filter(([field]) => !IDENTITY.includes(field));
  return isEmpty({ ...body, apiVersion: undefined, kind: undefined, metadata: recordOf(rest) });
}

function isEmpty(value: unknown): boolean {
  if (value == null) return true;
  return typeof value === 'object' && Object.values(value).every(isEmpty);
}

function union(first: FieldSet = {}, second: FieldSet = {}): FieldSet {
  const steps = Object.keys({ ...first, ...second });
  return recordOf(steps.map((step) => [step, union(first[step], second[step])]));
}
