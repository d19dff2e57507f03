import { defineRule, type Behaviour, type Pod, type Site } from '../../src/sdk.js';
import { POD_IMAGE_MATCHES } from '../pod-images.js';
import { Inspector } from './inspector.js';
import type { Options } from './options.js';
import { hasCoveredTag, pinImages, validateImages } from './pod.js';
import { hostsOf } from './registry/hosts.js';
import { watchOnSecret } from './registry/pull-secrets.js';
import { loadRules, RuleBook } from './rules.js';

export async function setUp(options: Options, site: Site): Promise<Behaviour> {
  const rules = await loadRules(options, site);
  const hosts = hostsOf(options, rules);
  const pullSecrets = options.pullSecrets.map((written) => {
    const [name = '', namespace = site.namespace] = written.split('/').reverse();
    return watchOnSecret(namespace, name);
  });
  const inspector = new Inspector(hosts);
  const policy = { ruleBook: new RuleBook(rules), inspector, pullSecrets, pins: options.pin };
  return {
    checks: {},
    allowedHosts: hosts.allowedHosts,
    plainHttpHosts: hosts.plainHttpHosts,
    watches: pullSecrets,
    metrics: [inspector.verifications],
    rules: [
      defineRule<Pod>({
        match: POD_IMAGE_MATCHES,
        // The mutator is for updates too, since they can change an image.
        operations: ['CREATE', 'UPDATE'],
        // No other subresource changes an image, so a resize or a binding need not wait for this rule.
        exact: true,
        needsMutation: (pod) => hasCoveredTag(pod, policy),
        ...(options.pin && { mutate: (context) => pinImages(context, policy) }),
        validate: (context) => validateImages(context, policy),
      }),
    ],
  };
}
