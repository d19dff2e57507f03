// A cluster has one pair of webhook configurations, so it holds one install. The first to start writes its namespace
// on them, and an install in any other namespace leaves them alone.
import { PHASES } from '../admission/binding.js';
import { InputError } from '../base/errors.js';
import { pathOf, type ApiClient } from '../cluster/client.js';
import { ANNOTATIONS, NAME } from '../config/names.js';
import { LookupError, type WritableCluster } from '../contract/cluster.js';
import { annotationOf } from '../kube/objects.js';
import { CONFIGURATION_KINDS, type WebhookConfiguration } from './webhook-configurations.js';

/** The namespace of the install that owns a configuration. A static one has no annotation, but its entries tell. */
function ownerOf(configuration: WebhookConfiguration | undefined): string | undefined {
  const service = configuration?.webhooks?.[0]?.clientConfig.service;
  return annotationOf(configuration, ANNOTATIONS.owner) ?? service?.namespace;
}

/** The namespace of the cluster's install. `undefined` if there is none, or if the caller cannot read its configurations. */
export async function installedNamespace(client: ApiClient): Promise<string | undefined> {
  const read = (path: string): Promise<WebhookConfiguration | undefined> =>
    client.request<WebhookConfiguration>({ path }).catch((error: unknown) => {
      if (error instanceof LookupError) return undefined;
      throw error;
    });
  const found = await Promise.all(PHASES.map((phase) => read(pathOf(CONFIGURATION_KINDS[phase], undefined, NAME))));
  return found.map(ownerOf).find((owner) => owner !== undefined);
}

export function describeOtherOwner(owner: string): string {
  return (
    `the webhook configurations belong to the install in the namespace ${owner}, and a cluster holds only one; ` +
    'remove this one as "A second install" in docs/guides/install.md says'
  );
}

/** Marks both configurations as this install's, or throws if another owns one. Whoever loses a race gets a 409. */
export async function claimConfigurations(cluster: WritableCluster, namespace: string): Promise<void> {
  const found = await Promise.all(
    PHASES.map(async (phase) => {
      const kind = CONFIGURATION_KINDS[phase];
      return { kind, live: await cluster.live.get(kind, NAME) };
    }),
  );
  for (const { live } of found) {
    const owner = ownerOf(live) ?? namespace;
    if (owner !== namespace) throw new InputError(describeOtherOwner(owner));
  }
  for (const { kind, live } of found) {
    if (!live || annotationOf(live, ANNOTATIONS.owner) === namespace) continue;
    const annotations = { [ANNOTATIONS.owner]: namespace };
    await cluster.patch(
      kind,
      { name: NAME },
      { metadata: { resourceVersion: live.metadata?.resourceVersion, annotations } },
    );
  }
}
