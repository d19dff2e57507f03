// Sorts rules into the entries of the webhook configurations, and names those.
import { createHash } from 'node:crypto';
import type { Binding, GroupSettings, Phase, Placement } from './binding.js';
import { overlap, type Scope } from './match.js';

/** One entry of a webhook configuration. */
export interface Webhook {
  name: string;
  phase: Phase;
  settings: GroupSettings;
  /** Set if one of its rules has side effects outside dry runs. */
  sideEffects?: boolean;
  /** What the API server is to send it. */
  bindings: Scope[];
}

/** Rules with equal settings. They share one webhook entry, and so one call. */
export interface Group extends Webhook {
  bindings: Binding[];
  /** Set if its mutators must run once, and another entry may or may not run them for the same write. */
  isTentative?: boolean;
}

/** Adds a binding to the first group that it fits, or to a new one. Groups are named once they are complete. */
export function place(groups: Group[], { phase, binding, settings }: Placement): void {
  const key = JSON.stringify(settings);
  const group = groups.find(
    (candidate) =>
      candidate.phase === phase &&
      JSON.stringify(candidate.settings) === key &&
      candidate.bindings.every((member) => agreeOnVersions(member, binding)),
  );
  if (group) group.bindings.push(binding);
  else groups.push({ name: '', phase, settings, bindings: [binding] });
}

/** Whether two rules can share a call. It carries one version of an object, and a rule for another would never run. */
function agreeOnVersions(a: Binding, b: Binding): boolean {
  return a.matches.every((one) => b.matches.every((other) => one.version === other.version || !overlap(one, other)));
}

const HASH_LENGTH = 8;

/** Marks the name of an entry that is called only once for a write. A hash of its settings alone comes next. */
const ONCE = '-once-';

function hashOf(value: unknown): string {
  return createHash('sha256').update(JSON.stringify(value)).digest('hex').slice(0, HASH_LENGTH);
}

/**
 * A name such as `required-1a2b3c4d`. Its first word tells whoever reads a denial whether the entry fails closed. Its
 * hash changes with the settings and the members, so that in a rollout one name never means two sets of rules.
 */
export function nameOfWebhook(phase: Phase, settings: GroupSettings, members: unknown[]): string {
  const once = settings.once ? `${ONCE}${hashOf(settings)}` : '';
  return `${settings.failurePolicy === 'Fail' ? 'required' : 'optional'}${once}-${hashOf([phase, settings, members])}`;
}

/**
 * Names the complete groups. If there are `once` groups, each mutating name ends in a hash of their names. That tells a
 * replica of another configuration whether its own `once` mutators all have their entries here too.
 */
export function nameGroups(groups: Group[]): void {
  for (const group of groups) group.name = nameOfWebhook(group.phase, group.settings, group.bindings.map(identityOf));
  const onceNames = groups.filter(({ settings }) => settings.once).map(({ name }) => name);
  if (onceNames.length === 0) return;
  const onceHash = hashOf(onceNames.sort());
  for (const group of groups) if (group.phase === 'mutate') group.name += onceHash;
}

/** What tells a group's member from others. The `check` tells two policies of one handler apart. */
function identityOf({ handler, rule, matches, operations }: Binding): unknown[] {
  return [rule.check ? `${handler}/${rule.check}` : handler, matches, operations];
}

/**
 * The `candidates` as they run for an entry of another configuration, as in a rollout. A group that must run once is
 * left to the entries that are called once, and to those with its settings if there are any. Elsewhere it is tentative,
 * unless the other configuration has the same `once` groups, whose entries are then sure to run it.
 */
export function standInsFor(called: string, candidates: Group[], all: Group[]): Group[] {
  const start = called.slice(0, called.lastIndexOf('-'));
  const hasItsSettings = ({ name }: Group): boolean => name.startsWith(start);
  const isItsTurn = (group: Group): boolean =>
    called.includes(ONCE) && (hasItsSettings(group) || !all.some(hasItsSettings));
  return candidates.flatMap((group) => {
    if (!group.settings.once || isItsTurn(group)) return group;
    const hasSameOnceGroups = called.endsWith(group.name.slice(-HASH_LENGTH));
    return hasSameOnceGroups ? [] : { ...group, isTentative: true };
  });
}
