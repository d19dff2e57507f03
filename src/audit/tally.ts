import type { Exception } from '../admission/exceptions.js';
import { withFields } from '../base/json.js';
import { getOrCreate } from '../base/maps.js';
import type { Unstructured } from '../kube/objects.js';
import { apiVersionOf, type Kind } from '../kube/resource.js';
import type { Judgement } from './judge.js';
import type { OwnerFinder, Ownership } from './owners.js';
import type { AuditedHandler, AuditedObject, AuditResults } from './results.js';

/** How many reasons for not judging are kept for a handler. A selector can give another one for each namespace. */
const MAX_REASONS = 5;
const OTHER_REASONS = 'other reasons like these';

/** Adds up the judgements. It keeps names and reports, never objects. An object listed in two versions counts once. */
export class Tally {
  readonly used = new Set<Exception>();
  readonly notes = new Set<string>();
  readonly #wasJudged = new Map<string, boolean>();
  readonly #results = new Map<string, AuditedObject & { ownership?: Ownership }>();
  readonly #passes = new Map<string, number>();
  readonly #judgedByHandler = new Map<string, number>();
  readonly #reasonsByHandler = new Map<string, Map<string, number>>();

  get objects(): number {
    return this.#wasJudged.size;
  }

  add({ metadata }: Unstructured, kind: Kind, judgement: Judgement): void {
    const { ran, passedOver, reports, used, notes, ownership, template } = judgement;
    for (const note of notes) this.notes.add(note);
    for (const exception of used) this.used.add(exception);
    for (const handler of ran) increase(this.#judgedByHandler, handler);
    for (const [handler, reason] of passedOver) {
      const reasons = getOrCreate(this.#reasonsByHandler, handler, () => new Map<string, number>());
      increase(reasons, reasons.has(reason) || reasons.size < MAX_REASONS ? reason : OTHER_REASONS);
    }

    const { namespace, name = '', uid } = metadata ?? {};
    // Sorting these keys orders the results by namespace, kind and name.
    const key = [namespace, kind.kind, kind.group, name].join('\0');
    this.#wasJudged.set(key, ran.size > 0 || this.#wasJudged.get(key) === true);
    if (ran.size === 0) return;
    // A pass is a handler that ran and had nothing to say.
    increase(this.#passes, namespace ?? '', ran.size - new Set(reports.map(({ handler }) => handler)).size);
    if (reports.length === 0) return;
    const earlier = this.#results.get(key)?.reports ?? [];
    const identity = { apiVersion: apiVersionOf(kind), kind: kind.kind, namespace, name, uid };
    this.#results.set(key, withFields(identity, { ownership, template, reports: earlier.concat(reports) }));
  }

  coverageOf(handler: string): Pick<AuditedHandler, 'judged' | 'passedOver'> {
    const reasons = [...(this.#reasonsByHandler.get(handler) ?? [])];
    return {
      judged: this.#judgedByHandler.get(handler) ?? 0,
      passedOver: reasons.map(([reason, objects]) => ({ reason, objects })),
    };
  }

  async totals(owners: OwnerFinder): Promise<Pick<AuditResults, 'objects' | 'judged' | 'passes' | 'results'>> {
    const results: AuditedObject[] = [];
    for (const key of [...this.#results.keys()].sort()) {
      const { ownership, ...object } = this.#results.get(key)!;
      const owner = ownership && (await owners.topOwner(ownership, object.namespace));
      results.push(withFields(object, { owner }));
    }
    const judged = [...this.#wasJudged.values()].filter(Boolean).length;
    return { objects: this.objects, judged, passes: this.#passes, results };
  }
}

function increase(counts: Map<string, number>, key: string, by: number = 1): void {
  counts.set(key, (counts.get(key) ?? 0) + by);
}
