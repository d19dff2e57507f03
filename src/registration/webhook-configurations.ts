import type { V1MutatingWebhook, V1MutatingWebhookConfiguration, V1RuleWithOperations } from '@kubernetes/client-node';
import { kinds } from '../kube/kinds.js';
import type { Wire } from '../kube/objects.js';
import type { Phase } from '../admission/binding.js';
import type { Webhook } from '../admission/groups.js';
import { webhooksOf, type Registry } from '../admission/registry.js';
import { OPERATIONS } from '../kube/request.js';
import { apiVersionOf, type Kind } from '../kube/resource.js';
import { REVIEW_VERSIONS } from '../admission/review.js';
import { ANNOTATIONS, LABELS, NAME } from '../config/names.js';

// The mutating types stand for both phases, since they have every field of the validating ones.
export type WebhookConfiguration = Wire<V1MutatingWebhookConfiguration>;
export type WebhookEntry = Wire<V1MutatingWebhook>;

export const CONFIGURATION_KINDS: Record<Phase, Kind<WebhookConfiguration>> = {
  mutate: kinds.MutatingWebhookConfiguration,
  validate: kinds.ValidatingWebhookConfiguration,
};

/** The webhook configurations have a component of their own, so that a selector can spare them. */
const REGISTRATION_LABELS = { ...LABELS, 'app.kubernetes.io/component': 'registration' };

/** How the API server reaches usher. */
export interface WebhookEndpoint {
  address: { url: string } | { service: { namespace: string; name: string; port: number } };
  /** The authority of usher's certificate, as PEM. */
  ca: string;
  token: string;
}

/** A configuration with no `webhooks` key, so that applying it again leaves the entries that usher has filled in. */
export function emptyConfiguration(phase: Phase): WebhookConfiguration {
  const kind = CONFIGURATION_KINDS[phase];
  // This annotation keeps AKS from adding selectors of its own to the entries, which it would do after each repair.
  const annotations = { 'admissions.enforcer/disabled': 'true' };
  return {
    apiVersion: apiVersionOf(kind),
    kind: kind.kind,
    metadata: { name: NAME, labels: REGISTRATION_LABELS, annotations },
  };
}

/** A configuration with one entry for each group. One with no entries is given too: applying it removes old ones. */
export function webhookConfiguration(
  registry: Registry,
  phase: Phase,
  endpoint: WebhookEndpoint,
): WebhookConfiguration {
  const empty = emptyConfiguration(phase);
  const modes = registry.handlers.map(({ handler, mode }) => `${handler.name}=${mode}`).join(',');
  return {
    ...empty,
    metadata: { ...empty.metadata, annotations: { ...empty.metadata?.annotations, [ANNOTATIONS.modes]: modes } },
    webhooks: webhooksOf(registry, phase).map((group) => entryOf(group, endpoint)),
  };
}

/** The fields that every entry has: its name, and how to call usher. */
export function baseEntry(phase: Phase, group: string, { address, ca, token }: WebhookEndpoint): WebhookEntry {
  const path = `/${phase}/${token}/${group}`;
  return {
    name: `${group}.${phase}.${NAME}`,
    admissionReviewVersions: REVIEW_VERSIONS,
    sideEffects: 'None',
    clientConfig: {
      ...('url' in address
        ? { url: address.url.replace(/\/+$/, '') + path }
        : { service: { ...address.service, path } }),
      caBundle: Buffer.from(ca).toString('base64'),
    },
  };
}

function entryOf(group: Webhook, endpoint: WebhookEndpoint): WebhookEntry {
  const { failurePolicy, timeoutSeconds, namespaceSelector, objectSelector } = group.settings;
  const matchConditions = [...group.settings.matchConditions, ...group.settings.ownConditions];
  // Have mutators called again after other webhooks' changes, so that an injected container is mutated too.
  const reinvocationPolicy = group.settings.once ? 'Never' : 'IfNeeded';
  return {
    ...baseEntry(group.phase, group.name, endpoint),
    sideEffects: group.sideEffects ? 'NoneOnDryRun' : 'None',
    failurePolicy,
    timeoutSeconds,
    matchPolicy: 'Equivalent',
    reinvocationPolicy: group.phase === 'mutate' ? reinvocationPolicy : undefined,
    namespaceSelector: namespaceSelector.length > 0 ? { matchExpressions: namespaceSelector } : undefined,
    objectSelector: objectSelector.length > 0 ? { matchExpressions: objectSelector } : undefined,
    matchConditions: matchConditions.length > 0 ? matchConditions : undefined,
    rules: rulesOf(group),
  };
}

/** An entry's rules, one for each resource, since Kubernetes lets no wildcard share a rule with anything else. */
function rulesOf({ bindings }: Webhook): V1RuleWithOperations[] {
  const rules = new Map<string, V1RuleWithOperations>();
  for (const { matches, operations } of bindings) {
    for (const { group, version = '*', resource, subresource, scope = '*' } of matches) {
      const key = [group, version, resource, subresource, scope].join(' ');
      const earlier = rules.get(key)?.operations;
      rules.set(key, {
        apiGroups: [group],
        apiVersions: [version],
        resources: [subresource ? `${resource}/${subresource}` : resource],
        operations: OPERATIONS.filter((operation) => operations.includes(operation) || earlier?.includes(operation)),
        scope,
      });
    }
  }
  return [...rules.values()];
}
