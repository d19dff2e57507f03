import type { Run } from '../admission/decision.js';
import { isFor, matchesNamespaceSelector, matchesObjectSelector, whyScopeSkips } from '../admission/match.js';
import type { Binding } from '../admission/binding.js';
import type { Group } from '../admission/groups.js';
import type { ConfiguredHandler, Registry } from '../admission/registry.js';
import type { Report } from '../admission/report.js';
import type { KubeObject } from '../kube/objects.js';
import { UNREVIEWED_GROUP } from '../kube/request.js';
import { meetsAll } from '../kube/selectors.js';
import { workloadRequestOf } from '../kube/workloads.js';
import type { Admission } from './admit.js';
import { describeSelectors, whyNamespaceIsNotSelected, whyObjectIsNotSelected } from './explain-selectors.js';

/** Why a handler ran or did not. */
export interface Explanation {
  handler: string;
  ran: boolean;
  message: string;
  /** Set if it is about the Pod that a workload would create. */
  pod?: true;
}

/** One admission, and what it takes to explain it. */
interface Case {
  registry: Registry;
  admission: Admission;
  namespace?: KubeObject;
}

/**
 * Says for each handler what it did in an admission, or why none of its rules ran. With the request's `namespace`, it
 * names the label that a selector missed.
 */
export function explain(registry: Registry, admission: Admission, namespace?: KubeObject): Explanation[] {
  const given = { registry, admission, namespace };
  return registry.handlers.map((configured) => {
    const handler = configured.handler.name;
    const runs = admission.runs.filter((run) => run.handler === handler);
    if (runs.length === 0) return { handler, ran: false, message: whyHandlerSkips(configured, given) };
    return { handler, ran: true, message: describeRuns(configured, runs, given) };
  });
}

/** `in warn mode (usher.yaml:4); selected by namespaceSelector env=prod; validate: warned` */
function describeRuns(configured: ConfiguredHandler, runs: Run[], given: Case): string {
  const { handler, mutatorMode, modeSource } = configured;
  const mode = runs.every(({ phase }) => phase === 'mutate') ? mutatorMode : configured.mode;
  const selectors = new Set(selectorsOf(handler.name, given));
  const excused = runs.flatMap(({ reports }) => reports).filter(({ effect }) => effect === 'excuse');
  return [
    mode === 'enforce' ? 'in enforce mode' : `in ${mode} mode (${modeSource})`,
    ...(selectors.size > 0 ? [`selected by ${[...selectors].join(' and ')}`] : []),
    [...new Set(runs.map(({ phase, outcome }) => `${phase}: ${outcome}`))].join(', '),
    ...new Set(excused.map(describeExcuse)),
  ].join('; ');
}

/** The selectors of those of a handler's rules that the request met. */
function selectorsOf(handler: string, { registry, admission, namespace }: Case): string[] {
  return registry.groups.flatMap(({ name, settings, bindings }) => {
    const request = admission.offered.get(name);
    if (!request || !bindings.some((one) => one.handler === handler && !whyScopeSkips(one, request))) return [];
    const { objectSelector, namespaceSelector } = settings;
    const isNamespaceSelected =
      matchesNamespaceSelector(namespaceSelector, request) ??
      (namespace && meetsAll(namespaceSelector, namespace.metadata?.labels));
    const isSelected = isNamespaceSelected && matchesObjectSelector(objectSelector, request);
    return isSelected ? describeSelectors(settings, request, registry) : [];
  });
}

function describeExcuse({ exception }: Report): string {
  if (!exception) return 'excused by allowExisting, since the stored object has the same finding';
  const { reason, location, expires } = exception;
  return [`excused by the exception "${reason}"`, location && `(${location})`, expires && `until ${expires}`]
    .filter(Boolean)
    .join(' ');
}

function whyHandlerSkips(configured: ConfiguredHandler, given: Case): string {
  if (configured.mode === 'off') return `it is off (${configured.modeSource})`;
  const { registry, admission } = given;
  if (admission.received.resource.group === UNREVIEWED_GROUP) return 'the API server shows this kind to no webhook';
  const reasons = new Set<string>();
  for (const group of registry.groups) {
    for (const binding of group.bindings) {
      if (binding.handler !== configured.handler.name) continue;
      // A binding that usher added explains only the requests that it is for.
      if (binding.implied && !isFor(binding, admission.received)) continue;
      reasons.add(whyRuleSkips(binding, group, given));
    }
  }
  if (reasons.size > 0) return [...reasons].join('; ');
  return configured.behaviour.controllers?.length ? 'it has no rules, and check runs no controller' : 'it has no rules';
}

/**
 * For a rule that is known not to have run. It goes through the engine's tests in turn, so the last needs no lookup.
 */
function whyRuleSkips(binding: Binding, group: Group, { registry, admission, namespace }: Case): string {
  const offered = admission.offered.get(group.name);
  const outOfScope = whyScopeSkips(binding, offered ?? admission.received);
  if (outOfScope) return outOfScope;
  if (binding.workloads === 'ignore' && workloadRequestOf(admission.received)) return 'it has workloads: ignore';
  if (!offered) return 'a mutator refused the object first';
  const { objectSelector, namespaceSelector } = group.settings;
  if (!matchesObjectSelector(objectSelector, offered)) return whyObjectIsNotSelected(objectSelector, offered);
  const unmet = admission.conditions.unmet.get(group.name);
  if (unmet) return `its match condition ${unmet} is false`;
  if (binding.parentSelector?.length)
    return 'its objectSelector does not match the parent, or its namespace is skipped';
  return whyNamespaceIsNotSelected(namespaceSelector, offered, registry, namespace);
}
