// What all rules of a capability share: which requests they see, and how they call the module's code.
import type { Context } from '../contract/context.js';
import type { Finding } from '../contract/finding.js';
import type { Rule } from '../contract/rule.js';
import type { KubeObject } from '../kube/objects.js';
import type { Selection } from './binding.js';
import { errorOf } from './calls.js';
import { runIn, type Link, type Scope } from './scope.js';

type Selected = Pick<Selection, 'match' | 'operations'>;

/** What a mutation gives: the edited object, unless it left the object alone, and what it has to say. */
export interface Mutation {
  object?: KubeObject;
  findings?: Finding[];
}

export function ruleFor({ match, operations }: Selected): Rule<KubeObject> {
  // `kubectl debug` adds a container through a subresource, and Pepr shows that to actions on Pod updates.
  const seesDebugging = match.group === '' && match.resource === 'pods' && operations.includes('UPDATE');
  return {
    match: seesDebugging ? [match, { ...match, subresource: 'ephemeralcontainers' }] : match,
    operations,
    finalizerUpdates: true,
    podTemplates: false,
    sideEffects: true,
  };
}

export function mutatingRule(
  selected: Selected,
  mutate: (context: Context<KubeObject>) => Promise<Mutation>,
): Rule<KubeObject> {
  // Pepr runs Mutate on a DELETE too, and drops the edits. usher calls only validators for a DELETE.
  if (selected.operations.includes('DELETE')) {
    return { ...ruleFor(selected), admissionOnly: true, validate: async (context) => (await mutate(context)).findings };
  }
  return {
    ...ruleFor(selected),
    async mutate(context) {
      const { object, findings } = await mutate(context);
      if (object) {
        for (const key of Object.keys(context.object)) Reflect.deleteProperty(context.object, key);
        Object.defineProperties(context.object, Object.getOwnPropertyDescriptors(object));
      }
      return findings;
    },
  };
}

/** Runs a module's code for a review. If it throws what `K8s` threw, that becomes an error with a message. */
export async function inReview<T>(link: Link, review: Context<KubeObject>, work: () => T): Promise<Awaited<T>> {
  const scope: Scope = { link, review, isOver: false };
  try {
    return await runIn(scope, work);
  } catch (thrown) {
    throw errorOf(thrown);
  } finally {
    scope.isOver = true;
  }
}

type Rules = Rule<KubeObject>[] | undefined;

/** Has each rule pass a review on to its twin in another copy of the module, if `twinsFor` gives those. */
export function passedOn(
  rules: Rule<KubeObject>[],
  twinsFor: (review: Context<KubeObject>) => Rules | Promise<Rules>,
): Rule<KubeObject>[] {
  return rules.map((rule, index) => {
    const phase = rule.mutate ? 'mutate' : 'validate';
    function run(review: Context<KubeObject>, twins: Rules): unknown {
      const twin = twins?.length === rules.length ? twins[index] : undefined;
      return (twin?.[phase] ?? rule[phase]!)(review);
    }
    function choose(review: Context<KubeObject>): unknown {
      const twins = twinsFor(review);
      return twins instanceof Promise ? twins.then((ready) => run(review, ready)) : run(review, twins);
    }
    return { ...rule, [phase]: choose };
  });
}
