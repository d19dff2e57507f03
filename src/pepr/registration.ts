// Applies a module's settings to the webhook entries of its rules. What `usher.yaml` sets replaces them.
import type { Registration, Rule } from '../contract/rule.js';
import type { KubeObject } from '../kube/objects.js';
import { NAMESPACE_NAME_LABEL, type LabelSelector } from '../kube/selectors.js';
import type { Part } from './part.js';
import { ignoredNamespaces } from './settings.js';

/** Whether the module goes on after an action has thrown, and `usher.yaml` does not say otherwise. */
export function toleratesErrors({ module, site }: Part): boolean {
  const { onError = 'reject' } = module?.config ?? {};
  return onError !== 'reject' && site.entry.failurePolicy === undefined;
}

/** The rule with the module's settings. It is repeated for each namespace that has a failure policy of its own. */
export function registered(rule: Rule<KubeObject>, { module, site }: Part): Rule<KubeObject>[] {
  if (!module) return [rule];
  const { onError = 'reject', webhookTimeout, additionalWebhooks = [] } = module.config;
  const { includeNamespaces = [], namespaceSelector } = site.entry;
  // The entry's selector replaces that of each repeat, which would then all run on one request.
  const apart = namespaceSelector ? [] : additionalWebhooks;
  const ignored = ignoredNamespaces(module.config, 'admission').filter((name) => !includeNamespaces.includes(name));

  const main: Registration = {
    failurePolicy: onError === 'reject' ? 'Fail' : 'Ignore',
    namespaceSelector: selecting('NotIn', [...ignored, ...apart.map(({ namespace }) => namespace)]),
  };
  const others = apart
    .filter(({ namespace }) => !ignored.includes(namespace))
    .map(({ namespace, failurePolicy }) => ({
      failurePolicy: failurePolicy as Registration['failurePolicy'],
      namespaceSelector: selecting('In', [namespace]),
      // Pepr calls such a webhook for kube-system too. usher's own namespace stays out, or its Pods could not start.
      includeNamespaces: namespace === 'kube-system' ? [namespace] : [],
    }));
  // Pepr never has its webhook called twice for one write, and a module's Mutate may rely on that.
  const common = { ...rule, timeoutSeconds: webhookTimeout, ...(rule.mutate && { once: true }) };
  return [main, ...others].map((settings) => ({ ...common, ...settings }));
}

function selecting(operator: 'In' | 'NotIn', values: string[]): LabelSelector | undefined {
  return values.length > 0 ? { matchExpressions: [{ key: NAMESPACE_NAME_LABEL, operator, values }] } : undefined;
}
