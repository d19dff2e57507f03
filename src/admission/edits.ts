import { diff, type PatchOperation } from '../base/patch.js';
import type { Unstructured } from '../kube/objects.js';
import type { AdmissionRequest } from '../kube/request.js';
import type { Binding } from './binding.js';
import { outcomeOf, type Run } from './decision.js';
import { withAllowedEdits } from './restore.js';

/** Consecutive mutators on an update that may change the same fields. Their edits are checked together. */
interface Stretch {
  binding: Binding;
  /** The object before the first of them. */
  sent: Unstructured;
  runs: Run[];
}

/**
 * The object as the mutators of one call edit it in turn. On an update, the edits that may not stand are taken back only
 * after the last mutator, because it can take several to arrive at the stored value.
 */
export class Edits {
  readonly runs: Run[] = [];
  readonly #request: AdmissionRequest;
  #object: Unstructured | undefined;
  #stretch: Stretch | undefined;

  constructor(request: AdmissionRequest, object: Unstructured | undefined) {
    this.#request = request;
    this.#object = object;
  }

  /** The object to give the next mutator. */
  objectFor({ implied, rule }: Binding): Unstructured | undefined {
    const last = this.#stretch?.binding;
    const isLimitedAlike = !last || (last.implied === implied && last.rule.exact === rule.exact);
    return isLimitedAlike ? this.#object : this.finish();
  }

  add(binding: Binding, run: Run): void {
    this.runs.push(run);
    if (!run.change) return;
    if (this.#request.operation === 'UPDATE' && this.#object) {
      this.#stretch ??= { binding, sent: this.#object, runs: [] };
      this.#stretch.runs.push(run);
    }
    this.#object = run.change.object;
  }

  /**
   * Takes back the edits that this update does not allow, and gives the object. Each run keeps only its remaining
   * edits.
   */
  finish(): Unstructured | undefined {
    if (!this.#stretch || !this.#object) return this.#object;
    const { binding, sent, runs } = this.#stretch;
    this.#stretch = undefined;
    const object = withAllowedEdits(binding, this.#request, sent, this.#object);
    const patch = diff(sent, object);
    this.#object = patch.length > 0 ? object : sent;

    const shares = sharesOf(patch, runs);
    for (const run of runs) {
      const share = shares.get(run);
      run.change = run.change && share && { ...run.change, object, patch: share };
      run.outcome = outcomeOf(run.reports, share !== undefined);
    }
    return this.#object;
  }
}

/**
 * Divides a patch among the mutators' runs, by the paths that each changed. If only one run matches, it gets the whole
 * patch. If none does, as when the items of a list moved, every run gets the whole patch.
 */
function sharesOf(patch: PatchOperation[], runs: Run[]): Map<Run, PatchOperation[]> {
  const shares = new Map<Run, PatchOperation[]>();
  if (patch.length === 0) return shares;
  if (runs.length > 1) {
    const stands = overlapsWith(patch);
    for (const run of runs) {
      const share = run.change?.patch.filter(stands) ?? [];
      if (share.length > 0) shares.set(run, share);
    }
  }
  if (shares.size > 1) return shares;
  const authors = shares.size === 1 ? [...shares.keys()] : runs;
  return new Map(authors.map((run) => [run, patch]));
}

/** Gives a test of whether an operation is at, above or below a path of `patch`. */
function overlapsWith(patch: PatchOperation[]): (operation: PatchOperation) => boolean {
  const paths = new Set(patch.map(({ path }) => path));
  const above = new Set(patch.flatMap(({ path }) => ancestorsOf(path)));
  return ({ path }) => paths.has(path) || above.has(path) || ancestorsOf(path).some((one) => paths.has(one));
}

function ancestorsOf(path: string): string[] {
  return [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index));
}
