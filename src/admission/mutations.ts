// Which mutator changed what, for the log, the audit annotations, `check --diff` and `annotateMutations`.
import { followPointer, pointerOf } from '../base/pointer.js';
import { annotationOf, type Unstructured } from '../kube/objects.js';
import type { AdmissionRequest } from '../kube/request.js';
import { withheldKey } from '../kube/secrets.js';
import type { MutatorChange, Run } from './decision.js';
import { describePaths } from './report.js';

/** What one handler changed in an object. It holds no values, since they may be a Secret's. */
export interface Mutation {
  handler: string;
  /** The rule's `check`, such as the name of a policy. */
  check?: string;
  /** JSON Pointers into the object as that handler left it. A `*` stands for a key that may be a Secret's data. */
  paths: string[];
}

/** The handlers whose edits stood in these runs, in the order in which they ran. */
export function mutationsOf(runs: Run[]): Mutation[] {
  const mutations: Mutation[] = [];
  for (const { handler, change } of runs) {
    if (!change?.patch.length) continue;
    const { check } = change.binding.rule;
    const paths = shownPathsOf(change);
    const earlier = mutations.find((mutation) => mutation.handler === handler && mutation.check === check);
    if (earlier) earlier.paths = [...new Set([...earlier.paths, ...paths])];
    else mutations.push(check ? { handler, check, paths } : { handler, paths });
  }
  return mutations;
}

/** The paths of a change, as any output may show them. */
export function shownPathsOf({
  patch,
  before,
  maySeeSecret,
}: Pick<MutatorChange, 'patch' | 'before' | 'maySeeSecret'>): string[] {
  const paths = patch.map(({ path }) => path);
  if (!maySeeSecret) return paths;
  return [...new Set(paths.map((path) => pointerOf(followPointer(before, path).path.map(withheldKey))))];
}

/** Names the paths of a change. Its values are left out, since they may be a Secret's. */
export function describeChange(change: MutatorChange): string {
  return `would change ${describePaths(shownPathsOf(change))}`;
}

/** A mutator as users are told of it: `sidecar`, or with its rule's check `cel-policy/add-sidecar`. */
export function nameOfMutator(handler: string, check: string | undefined): string {
  return check ? `${handler}/${check}` : handler;
}

export function mutatorOf({ handler, change }: Run): string {
  return nameOfMutator(handler, change?.binding.rule.check);
}

/** The annotation of `annotateMutations`: names of handlers, separated by commas. */
const MUTATED_BY = 'kube-usher/mutated-by';

export function mutatorsNamedOn(object: Unstructured | null | undefined): string[] {
  const value: unknown = annotationOf(object ?? undefined, MUTATED_BY);
  return typeof value === 'string' && value !== '' ? value.split(',') : [];
}

/**
 * The object with these handlers added to its annotation. Names that it already has stay, because each webhook entry is
 * a call of its own. So do those of the stored object, or applying a manifest again would count as a change.
 */
export function withMutatorsNamed(object: Unstructured, handlers: string[], request: AdmissionRequest): Unstructured {
  const names = new Set([...mutatorsNamedOn(request.oldObject), ...mutatorsNamedOn(object), ...handlers]);
  const annotations = { ...object.metadata?.annotations, [MUTATED_BY]: [...names].join(',') };
  return { ...object, metadata: { ...object.metadata, annotations } };
}
