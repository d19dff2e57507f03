import { kinds, OptionError, plural, sameJson, type Behaviour, type CheckInfo, type Site } from '../../src/sdk.js';
import { FORMATS } from './formats/index.js';
import { complainIfUnsupported, isStatusStub, originalOf } from './formats/others.js';
import { Library } from './library.js';
import { withMutatorsArranged } from './mutation/order.js';
import type { Policy } from './policy.js';
import { registrationOf, withoutIdleMatches } from './registration.js';
import { complainIfUnreachable } from './selectors.js';
import type { Source } from './source.js';

export interface Options {
  paths: string[];
  skipUnsupported: boolean;
}

/** Loads the files, and makes one rule for each policy. All that cannot run is reported together. */
export async function loadPolicies({ paths, skipUnsupported }: Options, site: Site): Promise<Behaviour> {
  const { log } = site;
  const library = new Library(paths, site, skipUnsupported);
  const sources = (await library.policyFiles()).filter((source) => !isStatusStub(source));
  const all = (await readPolicies(sources, library)).map(withoutIdleMatches);
  for (const policy of all) {
    policy.program.checkPermissions(site.entry.permissions ?? []);
    complainIfUnreachable(policy, site);
  }

  const refused = sources.filter(({ complaints }) => complaints.length > 0);
  const policies = all.filter((policy) => policy.sources.every((source) => !refused.includes(source)));
  const registration = await registrationOf(withMutatorsArranged(policies), library);
  const mistakes = [...library.errors, ...(skipUnsupported ? [] : describeRefused(refused))];
  if (mistakes.length > 0) throw new OptionError(['paths'], mistakes.join('\n'));

  for (const { complaints } of refused) log.warn({}, `skipped ${[...new Set(complaints)].join('; also ')}`);
  for (const source of sources.filter((one) => !refused.includes(one))) {
    for (const warning of new Set(source.warnings)) log.warn({}, warning);
  }
  if (policies.length === 0) {
    const hint =
      'a ValidatingAdmissionPolicy needs a binding, a template a constraint; a policy does nothing without one';
    throw new OptionError(['paths'], `no file holds a policy that can run (${hint})`);
  }
  warnOfSecrets([...sources.map(({ manifest }) => manifest), ...library.found], site);

  const readsNamespaces = policies.some(({ program }) => program.needsNamespace);
  const watches = policies.flatMap(({ selection, paramsWatch }) => [
    ...selection.watches,
    ...(paramsWatch ? [paramsWatch] : []),
  ]);
  return {
    ...registration,
    checks: checksOf(policies),
    usedManifests: [...policies.flatMap((policy) => policy.sources.map(({ manifest }) => manifest)), ...library.found],
    permissions: policies.flatMap(({ program }) => program.lookups.permissions),
    watches: [...new Set(readsNamespaces ? [kinds.Namespace, ...watches] : watches)],
  };
}

/** The policies of all formats, in the order of the files. */
async function readPolicies(sources: Source[], library: Library): Promise<Policy[]> {
  const policies: Policy[] = [];
  for (const format of FORMATS) {
    const taken = sources.filter((source) => format.takes(source));
    policies.push(...(await format.read(withoutCopies(withoutPatches(taken)), library)));
  }
  for (const source of sources) {
    if (!FORMATS.some((format) => format.takes(source))) complainIfUnsupported(source);
  }
  return policies.sort((a, b) => sources.indexOf(a.sources[0]) - sources.indexOf(b.sources[0]));
}

/** Leaves out the patches of a kustomization. Alone, one would be refused, or be a constraint on every kind. */
function withoutPatches(sources: Source[]): Source[] {
  return sources.filter((source) => {
    const original = originalOf(source, sources);
    const remedy = 'to apply it, give usher the output of "kustomize build"';
    if (original) source.warn(['spec'], `is left out, since it looks like a patch of ${original.place}; ${remedy}`);
    return !original;
  });
}

/**
 * Leaves out each object that repeats an earlier one, as the samples of a library do. If only their names are the same,
 * both run: to choose one would drop a rule. Kubernetes' own formats refuse such twins instead, and so do Gatekeeper's templates.
 */
function withoutCopies(sources: Source[]): Source[] {
  const byIdentity = new Map<string, Source[]>();
  return sources.filter((source) => {
    if (source.group === 'admissionregistration.k8s.io') return true;
    const identity = JSON.stringify([source.kind, source.object.metadata?.namespace, source.name]);
    const twins = byIdentity.get(identity) ?? [];
    if (twins.some((twin) => sameJson(twin.object, source.object))) return false;
    if (twins[0] && source.kind !== 'ConstraintTemplate')
      source.warn(['metadata', 'name'], `is also defined at ${twins[0].place}; both run, so remove one`);
    byIdentity.set(identity, [...twins, source]);
    return true;
  });
}

function describeRefused(refused: Source[]): string[] {
  if (refused.length === 0) return [];
  const advice = `${plural(refused.length, 'object')} cannot run; to run the rest, set the option skipUnsupported`;
  return [...new Set(refused.flatMap(({ complaints }) => complaints)), advice];
}

function warnOfSecrets(manifests: Source['manifest'][], { log }: Site): void {
  const secrets = manifests.filter(({ object }) => object.apiVersion === 'v1' && object.kind === 'Secret');
  for (const secret of new Set(secrets.map(({ object }) => object.metadata?.name))) {
    log.warn({ secret }, '"usher manifests" ships no Secret; keep real secrets out of the files of cel-policy');
  }
}

/** Policies of one name share a check. The first of them describes it. */
function checksOf(policies: Policy[]): Record<string, CheckInfo> {
  const checks = new Map<string, CheckInfo>();
  for (const { name, info } of policies) {
    if (!checks.has(name)) checks.set(name, { ...info, title: info?.title ?? `The policy ${name}` });
  }
  return Object.fromEntries(checks);
}
