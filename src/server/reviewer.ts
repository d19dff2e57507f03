import type { Services } from '../admission/context.js';
import type { Decision } from '../admission/decision.js';
import { mutate, validate, type Call } from '../admission/engine.js';
import { MutationHistory } from '../admission/history.js';
import type { Phase } from '../admission/binding.js';
import { standInsFor, type Group } from '../admission/groups.js';
import { webhooksOf, type Registry } from '../admission/registry.js';
import { RuleIndex } from '../admission/rule-index.js';
import type { AdmissionRequest } from '../kube/request.js';
import { Preview } from './preview.js';

/** One call of the API server: when it must be answered, and which webhook entry it is for. */
export type WebhookCall = Pick<Call, 'deadline' | 'group'>;

/** Decides the reviews that reach a server. It picks the rules of the entry that was called, and runs the engine. */
export class Reviewer {
  readonly #services: Services;
  readonly #groups: Group[];
  readonly #rules: Record<Phase, RuleIndex>;
  readonly #names: Record<Phase, Set<string | undefined>>;
  readonly #preview: Preview | undefined;
  readonly #history = new MutationHistory();

  constructor(registry: Registry, services: Services) {
    const { groups } = registry;
    const rulesOf = (phase: Phase): RuleIndex => new RuleIndex(groups.filter((group) => group.phase === phase));
    const namesOf = (phase: Phase): Set<string> => new Set(webhooksOf(registry, phase).map(({ name }) => name));
    this.#services = services;
    this.#groups = groups;
    this.#rules = { mutate: rulesOf('mutate'), validate: rulesOf('validate') };
    this.#names = { mutate: namesOf('mutate'), validate: namesOf('validate') };
    this.#preview = registry.preview && new Preview(registry, registry.preview);
  }

  mutate(request: AdmissionRequest, { deadline, group }: WebhookCall): Promise<Decision> {
    const call = { services: this.#services, deadline, group, history: this.#history };
    return mutate(this.#groupsFor('mutate', request, group), request, call);
  }

  validate(request: AdmissionRequest, { deadline, group }: WebhookCall): Promise<Decision> {
    const call = { services: this.#services, deadline, group, history: this.#history };
    const deciding = validate(this.#groupsFor('validate', request, group), request, call);
    const preview = this.#preview;
    if (!preview?.isFor(request)) return deciding;
    const isForOtherEntry = group !== preview.webhook.name && this.#names.validate.has(group);
    return isForOtherEntry ? deciding : preview.addTo(deciding, request, call);
  }

  /** The group that was called. If none was, all groups. If its name is unknown here, those that stand in for it. */
  #groupsFor(phase: Phase, request: AdmissionRequest, called: string | undefined): Group[] {
    const candidates = this.#rules[phase].find(request);
    if (this.#names[phase].has(called)) return candidates.filter(({ name }) => name === called);
    return called ? standInsFor(called, candidates, this.#groups) : candidates;
  }
}
