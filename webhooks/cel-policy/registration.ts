// Decides what to register with the API server for all policies together.
import { idleMatchesOf, kinds, type Behaviour, type KubeObject } from '../../src/sdk.js';
import type { Match, Rule, Watch } from '../../src/sdk.js';
import { mapAt } from './fields.js';
import type { Library } from './library.js';
import type { Policy, PolicyMatch } from './policy.js';
import { ruleOf } from './rule.js';
import { selectorsToRegister } from './selectors.js';

/** The names of the cluster's custom kinds. */
const DEFINITIONS: Watch = {
  ...(kinds.CustomResourceDefinition as Watch),
  trim({ metadata, spec }) {
    const { group, names } = mapAt(spec);
    return { metadata: { name: metadata?.name, labels: metadata?.labels }, spec: { group, names } };
  },
};

/** The rules for the policies. If a policy names a custom kind, they follow the cluster's definitions. */
export async function registrationOf(all: Policy[], library: Library): Promise<Pick<Behaviour, 'rules' | 'liveRules'>> {
  const policies = all.filter(({ selection }) => selection.matches.length > 0);
  const selectors = selectorsToRegister(policies);
  const unmatched = policies.map((policy, index) => ({ ...ruleOf(policy), ...selectors[index] }));
  const rulesWith = (definitions: KubeObject[]): Rule[] =>
    policies.map((policy, index) => ({ ...unmatched[index], match: matchesOf(policy, definitions) }));

  const guesses = policies.flatMap(({ selection }) => selection.matches.filter(({ isGuess }) => isGuess));
  if (guesses.length === 0) return { rules: rulesWith([]) };
  // A static install never registers again, so it needs the definitions in the files. Only those that correct a guess
  // are taken, since they are shipped and can be large.
  const corrects = (object: KubeObject): boolean =>
    object.kind === DEFINITIONS.kind &&
    guesses.some((guess) => resolve(guess, [object]).some(({ resource }) => resource !== guess.resource));
  const inFiles = (await library.find('CustomResourceDefinition', corrects)).map(({ object }) => object);
  return {
    rules: rulesWith(inFiles),
    liveRules: { watch: DEFINITIONS, rules: (inCluster) => rulesWith([...inFiles, ...inCluster]) },
  };
}

function matchesOf({ selection, workloads = [] }: Policy, definitions: KubeObject[]): Match[] {
  const matches = [
    ...selection.matches.flatMap((match) => resolve(match, definitions)),
    ...workloads.map(({ kind: { group, version, resource } }) => ({ group, version, resource })),
  ];
  return [...new Map(matches.map((match) => [JSON.stringify(match), match])).values()];
}

/** Replaces a guess with the resources that the definitions give its kind. The guess stays while none does. */
function resolve({ isGuess, ...match }: PolicyMatch, definitions: KubeObject[]): Match[] {
  if (!isGuess) return [match];
  const defined = definitions.flatMap((definition) => {
    const { group } = mapAt(definition, 'spec');
    const { kind, plural } = mapAt(definition, 'spec', 'names');
    const isMeant = kind === match.kind && (match.group === '*' || match.group === group);
    return isMeant ? [{ ...match, group: String(group), resource: String(plural) }] : [];
  });
  return defined.length > 0 ? defined : [match];
}

/**
 * Leaves out the matches that no request can meet, such as a kind that Kubernetes has removed. Published policies list
 * some, and Kyverno and Gatekeeper accept that. In Kubernetes' own formats such a match is taken for a mistake.
 */
export function withoutIdleMatches(policy: Policy): Policy {
  const { selection, sources } = policy;
  const idle = idleMatchesOf({ match: selection.matches, operations: selection.operations });
  if (idle.length === 0) return policy;
  const [source] = sources;
  for (const { message } of idle) {
    if (source.group === 'admissionregistration.k8s.io') source.complain(['spec', 'matchConstraints'], message);
    else source.warn(['spec'], `a part of it matches nothing: ${message}`);
  }
  const isIdle = (match: Match): boolean => idle.some(({ matches }) => matches.includes(match));
  return { ...policy, selection: { ...selection, matches: selection.matches.filter((match) => !isIdle(match)) } };
}
