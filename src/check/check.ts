// `usher check`: turns each input into the request that a cluster would send, and has it admitted.
import { mutationsOf } from '../admission/mutations.js';
import { offlineCluster } from '../admission/offline.js';
import type { Override } from '../admission/override.js';
import { withOverrides, type Registry } from '../admission/registry.js';
import { crdsOf } from '../admission/shipped.js';
import { levelOf, type Report } from '../admission/report.js';
import { RuleIndex } from '../admission/rule-index.js';
import type { Path } from '../base/yaml.js';
import { withLiveRules } from '../config/live-rules.js';
import type { Lookups } from '../contract/cluster.js';
import { kinds } from '../kube/kinds.js';
import { apiSchema } from '../kube/api-schema.js';
import type { CustomSchema } from '../kube/defaults/custom-resources.js';
import type { Unstructured } from '../kube/objects.js';
import { nameOf, namespaceOf, subjectOf, type AdmissionRequest } from '../kube/request.js';
import type { Operation, UserInfo } from '../kube/request.js';
import { apiVersionOf, resourceName, type Kind } from '../kube/resource.js';
import { podRequestOf } from '../kube/workloads.js';
import { admit, isCheckedOnPods, notesOf, type Admission } from '../simulate/admit.js';
import { explain, type Explanation } from '../simulate/explain.js';
import { manifestsIn, type Input } from '../simulate/inputs.js';
import { KindTable } from '../simulate/kind-table.js';
import { ObjectStore, UnreadError } from '../simulate/object-store.js';
import { asReceived, requestFor } from '../simulate/request.js';
import { carryOver } from './carry-over.js';
import { editsBetween } from './edits.js';
import { OpenQuestions, type Reach } from './questions.js';
import type { CheckedObject, Note } from './results.js';

export interface CheckOptions extends Reach {
  /** What the cluster already holds. */
  stored: Unstructured[];
  /** Whether the cluster holds nothing but `stored`. */
  assumeAbsent: boolean;
  namespace: string;
  /** By default CREATE, or with a cluster UPDATE for what it holds. */
  operation?: Operation;
  userInfo: UserInfo;
  explain: boolean;
  /** The overrides that are in force in the cluster. */
  overrides?: Override[];
}

/** A request, and what had to be assumed or stayed unknown while making it. */
interface Prepared {
  request: AdmissionRequest;
  schema?: CustomSchema;
  notes: Note[];
  doubts: Report[];
  /** Set for an UPDATE of an object whose stored version was not supplied. */
  lacksOldObject?: boolean;
}

const NEEDS_OLD_OBJECT =
  'an UPDATE needs the stored object; supply it with --objects or --kubeconfig, or pass --assume-absent if it is new';
const LACKS_DEFINITION =
  'its CustomResourceDefinition could not be read, so it lacks its defaults; supply that with --objects';

/** Judges each input as a cluster would, in order. */
export async function checkAll(configured: Registry, inputs: Input[], options: CheckOptions): Promise<CheckedObject[]> {
  const { namespace, assumeAbsent: complete, cluster } = options;
  const manifests = manifestsIn(inputs);
  // A cluster that runs these handlers also holds their CRDs.
  const stored = [...crdsOf(configured), ...options.stored];
  const described = [...(cluster?.definitions ?? []), ...stored, ...manifests];
  const tableFor = (registry: Registry): KindTable => new KindTable(registry, described, cluster?.served);
  const store = new ObjectStore(tableFor(configured), { stored, inputs: manifests, namespace, complete, cluster });
  const current = await withLiveRules(configured, offlineCluster(store.lookups()));
  const registry = withOverrides(current, options.overrides ?? []);

  const checker = new Checker(registry, tableFor(registry), store, options);
  const results: CheckedObject[] = [];
  for (const input of inputs) results.push(await checker.check(input));
  return results;
}

class Checker {
  readonly #registry: Registry;
  readonly #rules: RuleIndex;
  readonly #podRules: RuleIndex;
  readonly #table: KindTable;
  readonly #store: ObjectStore;
  readonly #options: CheckOptions;
  readonly #questions: OpenQuestions;

  constructor(registry: Registry, table: KindTable, store: ObjectStore, options: CheckOptions) {
    this.#registry = registry;
    this.#rules = new RuleIndex(registry.groups);
    this.#podRules = new RuleIndex(registry.groups, isCheckedOnPods);
    this.#table = table;
    this.#store = store;
    this.#options = options;
    this.#questions = new OpenQuestions(store.lookups(), registry, options);
  }

  async check(input: Input): Promise<CheckedObject> {
    const { request, schema, notes, doubts, lacksOldObject } = await this.#prepare(input);
    const pending = request.operation === 'DELETE' ? undefined : input.manifest;
    const objects = this.#store.lookups(pending);
    const questions = this.#questions;
    questions.begin(objects);
    const admission = await admit(request, {
      services: questions.services,
      rules: this.#rules,
      podRules: this.#podRules,
      registry: this.#registry,
      schema,
      repeatsMutators: true,
      // A mutator that needs a cluster must not hide what the other handlers have to say.
      carriesOnAfter: (denial) => questions.explains(denial),
    });

    if (lacksOldObject && admission.runs.length > 0) doubts.push(unknown(NEEDS_OLD_OBJECT));
    const reports = [...doubts, ...reportsOf(admission, questions)];
    const isRefused = reports.map(levelOf).some((level) => level === 'denied' || level === 'failed');
    return {
      file: input.file,
      lineOf: input.lineOf,
      textOfLine: input.textOfLine,
      apiVersion: apiVersionOf(request.kind),
      kind: request.kind.kind,
      name: nameOf(request) ?? subjectOf(request)?.metadata?.generateName ?? '',
      namespace: namespaceOf(request),
      operation: request.operation,
      reports,
      notes: [...notesOnDuplicates(input.duplicates), ...notes, ...notesOf(admission).map((message) => ({ message }))],
      ...(isRefused
        ? { edits: [], podEdits: [] }
        : editsOf(input.manifest ?? request.object, admission, this.#registry, questions)),
      mutations: isRefused ? [] : mutationsOf(admission.runs),
      podMutations: isRefused ? [] : mutationsOf(admission.pod?.runs ?? []),
      explanations: this.#options.explain ? await this.#explain(admission, objects) : undefined,
    };
  }

  async #prepare({ manifest, request: recorded }: Input): Promise<Prepared> {
    if (recorded) return { request: recorded, notes: [], doubts: [] };

    const { namespace, userInfo, cluster } = this.#options;
    let { operation = cluster ? 'UPDATE' : 'CREATE' } = this.#options;
    let resolved = this.#table.resolve(manifest, operation);
    const { kind } = resolved;
    const schema = this.#table.schemaOf(kind);
    const notes: Note[] = [];
    const object = asReceived(manifest, kind, namespace, schema, (path) =>
      notes.push(noteOnUnknownField(path, schema)),
    );
    const { stored, unread } = operation === 'CREATE' ? {} : await this.#storedVersionOf(object, kind);
    // An object that is known to be new is created, as `kubectl apply` would do.
    if (operation === 'UPDATE' && !stored && this.#store.isComplete(kind)) {
      operation = 'CREATE';
      resolved = this.#table.resolve(manifest, operation);
    }

    const { assumption, doubt } = resolved;
    if (assumption) notes.push({ message: assumption });
    if (!schema && cluster?.undefinedResources.has(resourceName(kind))) notes.push({ message: LACKS_DEFINITION });
    const doubts = doubt ? [unknown(doubt.message, doubt.handler)] : [];
    if (unread && this.#hasRulesFor(object, kind)) doubts.push(unknown(unread));
    return {
      request:
        operation === 'UPDATE'
          ? requestFor(object, kind, { operation, userInfo, oldObject: stored ?? object })
          : requestFor(stored ?? object, kind, { operation, userInfo }),
      schema,
      notes,
      doubts,
      lacksOldObject: operation === 'UPDATE' && !stored,
    };
  }

  /** The object that a manifest would replace, or why the cluster did not tell. */
  async #storedVersionOf({ metadata }: Unstructured, kind: Kind): Promise<{ stored?: Unstructured; unread?: string }> {
    try {
      return { stored: await this.#store.stored(kind, metadata?.name ?? '', metadata?.namespace) };
    } catch (error) {
      if (error instanceof UnreadError) return { unread: error.message };
      throw error;
    }
  }

  /** Whether a rule may see some write of this object. */
  #hasRulesFor(object: Unstructured, kind: Kind): boolean {
    const operations = ['CREATE', 'UPDATE', 'DELETE'] as const;
    return operations.some((operation) => this.#rules.find(requestFor(object, kind, { operation })).length > 0);
  }

  async #explain(admission: Admission, objects: Lookups): Promise<Explanation[]> {
    const { namespace: name } = admission.received;
    // A Namespace that cannot be read is reported by the rules that need it.
    const namespace = name ? await objects.get(kinds.Namespace, name).catch(() => undefined) : undefined;
    const ofPod = admission.pod ? explain(this.#registry, admission.pod, namespace) : [];
    return [...explain(this.#registry, admission, namespace), ...ofPod.map((one) => ({ ...one, pod: true as const }))];
  }
}

function noteOnUnknownField(path: Path, schema?: CustomSchema): Note {
  if (schema && path[0] !== 'metadata') {
    return { path, message: 'is not in its CustomResourceDefinition, so a cluster drops it; check its spelling' };
  }
  const { version } = apiSchema();
  return { path, message: `is not a field in Kubernetes ${version}; check its spelling, unless your cluster is newer` };
}

function notesOnDuplicates(duplicates: Path[] = []): Note[] {
  return duplicates.map((path) => {
    // A second `kind` at the top means that two objects ran together, and the first is lost.
    const fix = path.length === 1 && path[0] === 'kind' ? 'put a --- line between two objects' : 'remove one';
    return { path, message: `is written twice, and kubectl keeps the last; ${fix}` };
  });
}

/** Makes the report "only a cluster could tell". It is in usher's name unless it concerns one handler. */
function unknown(message: string, handler: string = 'usher'): Report {
  return { handler, message, cause: 'unknown', effect: 'deny' };
}

/** The reports on an object and its Pod. Each question that the files could not answer makes one of them unknown. */
function reportsOf(admission: Admission, questions: OpenQuestions): Report[] {
  const all = [...admission.reports, ...(admission.pod?.reports ?? [])];
  return [
    ...all.map((report): Report => (questions.explains(report) ? { ...report, cause: 'unknown' } : report)),
    ...questions.swallowedBy(all).map((question) => unknown(`a handler went on without an answer: ${question}`)),
  ];
}

/** What the mutators do to a manifest as it is written, and to the Pod in its template. */
function editsOf(
  written: unknown,
  admission: Admission,
  { workloadKinds }: Registry,
  questions: OpenQuestions,
): Pick<CheckedObject, 'edits' | 'podEdits'> {
  const edited = withMutations(written, admission);
  const isMutated = admission.mutations.length > 0 || Boolean(admission.pod?.mutations.length);
  const mayBeCopied = isMutated && questions.foundSecret();
  const edits = editsBetween(written, edited, mayBeCopied);
  if (!admission.pod?.mutations.length) return { edits, podEdits: [] };

  const writtenPod = podRequestOf({ ...admission.received, object: edited as Unstructured }, workloadKinds)?.pod;
  return { edits, podEdits: editsBetween(writtenPod, withMutations(writtenPod, admission.pod), mayBeCopied) };
}

function withMutations(written: unknown, { mutations }: Admission): unknown {
  let result = written;
  for (const { before, after } of mutations) result = carryOver(result, before, after);
  return result;
}
