// An override softens one handler for a time. It changes how a replica judges and never what is registered, so it
// needs no leader to begin, and ends on time even if usher is down by then.
import { kinds } from '../kube/kinds.js';
import type { AdmissionRequest } from '../kube/request.js';
import { MODES, type Binding, type Mode } from './binding.js';
import { coversResource, type Scope } from './match.js';
import type { MatchCondition } from './upkeep.js';

export const OVERRIDE_MODES = ['warn', 'off'] as const;

export interface Override {
  handler: string;
  mode: (typeof OVERRIDE_MODES)[number];
  /** Who made it, as the API server names them. */
  user: string;
  reason: string;
  /** When it was made and when it ends, in RFC 3339. */
  since: string;
  until: string;
}

/** The ConfigMap in usher's namespace that holds the overrides. The names of their Events start with it too. */
export const OVERRIDES_NAME = 'usher-overrides';

export function isSofter(mode: Mode, other: Mode): boolean {
  return MODES.indexOf(mode) > MODES.indexOf(other);
}

/** A mode under an override, which can only soften it. */
export function modeUnder(override: Override | undefined, mode: Mode): Mode {
  return override && isSofter(override.mode, mode) ? override.mode : mode;
}

/** The bindings of one group under these overrides. */
export function bindingsUnder(overrides: Override[], bindings: Binding[]): Binding[] {
  const untouched: Binding[] = [];
  const softened: Binding[] = [];
  for (const binding of bindings) {
    const override = overrides.find(({ handler }) => handler === binding.handler);
    const mode = modeUnder(override, binding.mode);
    if (mode === binding.mode) untouched.push(binding);
    // Drop a softened binding that only restores stored values, since its edits would not be applied.
    else if (mode !== 'off' && binding.implied !== 'restore') softened.push({ ...binding, mode });
  }
  // The softened ones go last, so that a mutator that hangs cannot use up the time of those that still enforce.
  return [...untouched, ...softened];
}

// No rule may stand in the way of an override, not even one that asks to see usher's own namespace.

const OVERRIDE_RESOURCES = [kinds.ConfigMap.resource, 'events'];

export function mayCoverOverrides({ matches }: Pick<Scope, 'matches'>): boolean {
  return matches.some((match) => OVERRIDE_RESOURCES.some((resource) => coversResource(match, '', resource, '')));
}

/** Whether a request writes the overrides or one of their Events. `home` is usher's namespace. */
export function isAboutOverrides({ resource, namespace, name }: AdmissionRequest, home: string): boolean {
  return (
    namespace === home &&
    resource.group === '' &&
    OVERRIDE_RESOURCES.includes(resource.resource) &&
    (name ?? '').startsWith(OVERRIDES_NAME)
  );
}

/** Keeps the API server from sending those requests, so that they pass while usher is down too. */
export function notAboutOverrides(home: string): MatchCondition {
  const isAbout = [
    `has(request.namespace) && request.namespace == "${home}"`,
    `request.resource.group == "" && request.resource.resource in ${JSON.stringify(OVERRIDE_RESOURCES)}`,
    `has(request.name) && request.name.startsWith("${OVERRIDES_NAME}")`,
  ];
  return { name: 'usher/not-an-override', expression: `!(${isAbout.join(' && ')})` };
}
