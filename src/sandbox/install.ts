// Installs usher on the sandbox's control plane: its rights, its handlers' objects and its webhook configurations.
import { randomUUID } from 'node:crypto';
import { discoveryOver } from '../admission/discovery.js';
import { kinds } from '../kube/kinds.js';
import type { Unstructured } from '../kube/objects.js';
import { PHASES } from '../admission/binding.js';
import type { Registry } from '../admission/registry.js';
import { keptObjectsOf, manifestsOf } from '../admission/shipped.js';
import { pathOf } from '../cluster/client.js';
import { servedKinds } from '../cluster/discovery.js';
import { writesTo } from '../cluster/writes.js';
import type { Permission } from '../contract/install.js';
import { NAME } from '../config/names.js';
import { overridePermissions } from '../registration/overrides.js';
import { probe, probeEntry } from '../registration/probe.js';
import { accessFor } from '../manifests/rbac.js';
import {
  CONFIGURATION_KINDS,
  webhookConfiguration,
  type WebhookEndpoint,
} from '../registration/webhook-configurations.js';
import type { ControlPlane } from './control-plane.js';
import { waitFor } from './wait.js';

type CustomResourceDefinition = NonNullable<typeof kinds.CustomResourceDefinition.objectType>;

const TOKEN_SECONDS = 30 * 24 * 60 * 60;

function accessOf({ permissions, namespace }: Registry): Unstructured[] {
  return accessFor([...permissions, ...overridePermissions(namespace)], namespace);
}

/** Does `applyAccess`, and gives the path of a kubeconfig for usher's ServiceAccount. */
export async function grantAccess(plane: ControlPlane, registry: Registry): Promise<string> {
  await applyAccess(plane, registry);
  const { status } = await plane.client.request<{ status: { token: string } }>({
    method: 'POST',
    path: pathOf({ ...kinds.ServiceAccount, subresource: 'token' }, registry.namespace, NAME),
    body: { spec: { expirationSeconds: TOKEN_SECONDS } },
  });
  return plane.kubeconfigFor(status.token);
}

/** Applies the handlers' CRDs and manifests, and usher's ServiceAccount with only the rights that they declare. */
export async function applyAccess({ client }: ControlPlane, registry: Registry): Promise<void> {
  const discovery = discoveryOver(servedKinds(client));
  const objects = [...keptObjectsOf(registry), ...accessOf(registry), ...manifestsOf(registry)];
  const namespaceNames = new Set(objects.flatMap(({ metadata }) => metadata?.namespace ?? []));
  const namespaces = [...namespaceNames].map((name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } }));
  for (const object of [...namespaces, ...objects] as Unstructured[]) {
    await client.apply(await discovery.discover(object.apiVersion ?? '', object.kind ?? ''), object);
    if (object.kind !== 'CustomResourceDefinition') continue;
    const { group, names, versions } = (object as unknown as CustomResourceDefinition).spec;
    for (const { name } of versions.filter(({ served }) => served)) {
      await waitFor(`the CRD of ${names.kind}`, () => discovery.discover(`${group}/${name}`, names.kind));
    }
  }
}

/** Cuts usher's rights down from those that were `granted` to those that the registry declares. */
export async function withdrawAccess(
  { client }: ControlPlane,
  granted: Permission[],
  registry: Registry,
): Promise<void> {
  const discovery = discoveryOver(servedKinds(client));
  const wanted = accessOf(registry);
  for (const object of accessFor(granted, registry.namespace)) {
    const { apiVersion = '', kind = '', metadata = {} } = object;
    const resource = await discovery.discover(apiVersion, kind);
    // There is one object of each kind in a namespace.
    const narrower = wanted.find((other) => other.kind === kind && other.metadata?.namespace === metadata.namespace);
    if (narrower) await client.apply(resource, narrower);
    else await writesTo(client).delete(resource, metadata);
  }
}

/** Throws if the API server would refuse the webhook configurations of this registry. It changes nothing. */
export async function checkRegistration(
  { client }: ControlPlane,
  registry: Registry,
  endpoint: WebhookEndpoint,
): Promise<void> {
  const dryRun = writesTo(client, { dryRun: true });
  for (const phase of PHASES) {
    await dryRun.apply(CONFIGURATION_KINDS[phase], webhookConfiguration(registry, phase, endpoint));
  }
}

/** Applies both webhook configurations, and waits until the API server uses them. */
export async function register({ client }: ControlPlane, registry: Registry, endpoint: WebhookEndpoint): Promise<void> {
  const revision = randomUUID();
  for (const phase of PHASES) {
    const configuration = webhookConfiguration(registry, phase, endpoint);
    const webhooks = [...(configuration.webhooks ?? []), probeEntry(phase, endpoint, registry.namespace, revision)];
    await client.apply(CONFIGURATION_KINDS[phase], { ...configuration, webhooks });
  }
  for (const phase of PHASES) {
    await waitFor('the API server to call usher', () => probe(client, phase, registry.namespace, revision));
  }
}
