import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, request } from 'node:https';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { expect, vi } from 'vitest';
import { kinds } from '../../../dist/src/kube/kinds.js';
import { ApiClient, pathOf } from '../../../dist/src/cluster/client.js';
import { connect } from '../../../dist/src/cluster/connection.js';
import { readYaml } from '../../../dist/src/base/yaml.js';
import { createStandaloneCredentials } from '../../../dist/src/registration/certificates.js';
import { afterFile, folderWith } from '../../support/cli.js';
import { kubectlFor, startCluster } from '../../support/cluster.js';
import { binding, configMap, crd, FINALIZER, managed, manifest, MR, MRB } from '../../support/managed.js';

/** An object with one of these labels is kept from that webhook, as it would be while usher is not registered. */
export const UNMUTATED = { 'test/unmutated': '' };
export const UNVALIDATED = { 'test/unvalidated': '' };
export const UNSEEN = { ...UNMUTATED, ...UNVALIDATED };

export const DRY = { dryRun: 'All' };

/** Calls about an object, whose path follows from its apiVersion, kind and metadata. */
function apiOf(client) {
  const call = (method, object, { body, query, subresource, type = 'application/json' } = {}) => {
    const [version, group = ''] = object.apiVersion.split('/').reverse();
    const { resource = `${object.kind.toLowerCase()}s` } = kinds[object.kind] ?? {};
    const { name, namespace } = object.metadata;
    const path = pathOf({ group, version, resource, subresource }, namespace, method === 'POST' ? undefined : name);
    // Without a field manager of its own, the write would pass for one of usher's.
    const headers = { 'content-type': type, 'user-agent': 'someone' };
    return client.request({ method, path, query, body, headers });
  };
  return {
    get: (object) => call('GET', object).catch((error) => (error.status === 404 ? undefined : Promise.reject(error))),
    create: (object, query) => call('POST', object, { body: object, query }),
    patch: (object, body, query) => call('PATCH', object, { body, query, type: 'application/merge-patch+json' }),
    patchStatus: (object, status) =>
      call('PATCH', object, { body: { status }, subresource: 'status', type: 'application/merge-patch+json' }),
    delete: (object, query) => call('DELETE', object, { query }),
  };
}

async function tokenOf({ client }, namespace, name) {
  const path = pathOf({ ...kinds.ServiceAccount, subresource: 'token' }, namespace, name);
  return (await client.request({ method: 'POST', path, body: { spec: {} } })).status.token;
}

/** Stands between usher and the API server, and records each call. `afterWrite` runs before usher hears the answer. */
async function startTap(cluster) {
  const [{ value: admins }] = readYaml(readFileSync(cluster.kubeconfig, 'utf8'), 'kubeconfig');
  const upstream = admins.clusters[0].cluster;
  const ca = Buffer.from(upstream['certificate-authority-data'], 'base64');
  const own = await createStandaloneCredentials(['127.0.0.1'], 1);
  const tap = { calls: [], writes: [], beforeWrite: undefined, afterWrite: undefined };
  let token;

  const server = createServer({ cert: own.cert, key: own.key }, async (incoming, response) => {
    const { method, url } = incoming;
    const call = `${method} ${url}`;
    const isWrite = method !== 'GET' && !/dryRun=All|\/leases|reviews/.test(url);
    tap.calls.push(call);
    if (isWrite) tap.writes.push(call);
    if (isWrite) await tap.beforeWrite?.(call);
    const headers = {
      ...incoming.headers,
      authorization: `Bearer ${await (token ??= tokenOf(cluster, 'usher-system', 'usher'))}`,
    };
    const outgoing = request(upstream.server + url, { method, headers, ca }, async (answer) => {
      if (isWrite && answer.statusCode < 300) await tap.afterWrite?.(call);
      response.writeHead(answer.statusCode, answer.headers).flushHeaders();
      pipeline(answer, response, () => {});
    });
    incoming.pipe(outgoing.on('error', () => response.destroy()));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterFile(() => server.close().closeAllConnections());

  const tapped = { server: `https://127.0.0.1:${server.address().port}`, 'certificate-authority-data': btoa(own.ca) };
  const users = [{ ...admins.users[0], user: { token: 'replaced by the tap' } }];
  const folder = folderWith({
    kubeconfig: { ...admins, users, clusters: [{ ...admins.clusters[0], cluster: tapped }] },
  });
  return Object.assign(tap, { kubeconfig: join(folder, 'kubeconfig') });
}

/** A control plane with usher under its generated RBAC, and a tenant who has nothing but the ready-made role. */
export async function startWorld({ controllers, ...installation }) {
  const cluster = await startCluster({ controllers });
  const admin = apiOf(cluster.client);
  const tap = await startTap(cluster);
  const server = await cluster.install({ ...installation, args: [`--kubeconfig=${tap.kubeconfig}`] });

  async function addTeam(name) {
    await admin.create(manifest('v1', 'Namespace', name));
    const roleRef = { kind: 'ClusterRole', name: 'usher-managed-resource-tenant' };
    const subjects = [{ kind: 'ServiceAccount', name: 'tenant', namespace: 'default' }];
    await admin.create(
      manifest('rbac.authorization.k8s.io/v1', 'RoleBinding', `${name}/tenant`, { roleRef, subjects }),
    );
    await cluster.untilAllowed(`create managedresources.paas.il -n ${name} --as=system:serviceaccount:default:tenant`);
  }
  await admin.create(manifest('v1', 'ServiceAccount', 'default/tenant'));
  for (const name of ['team-a', 'team-b']) await addTeam(name);
  const kubeconfig = await cluster.kubeconfigFor(await tokenOf(cluster, 'default', 'tenant'));
  const tenant = { ...kubectlFor(kubeconfig), ...apiOf(new ApiClient(await connect(kubeconfig))) };

  for (const [kind, labels] of [
    [kinds.MutatingWebhookConfiguration, UNMUTATED],
    [kinds.ValidatingWebhookConfiguration, UNVALIDATED],
  ]) {
    const [configuration] = (await cluster.client.request({ path: pathOf(kind) })).items;
    const objectSelector = { matchExpressions: [{ key: Object.keys(labels)[0], operator: 'DoesNotExist' }] };
    const guardsResources = ({ rules }) => rules.some(({ resources }) => resources.includes(MR.resource));
    const webhooks = configuration.webhooks.map((entry) =>
      guardsResources(entry) ? { ...entry, objectSelector } : entry,
    );
    await admin.patch({ ...configuration, apiVersion: `${kind.group}/v1`, kind: kind.kind }, { webhooks });
  }
  const probe = managed(
    'team-b/probe',
    { source: { object: configMap('default/probe'), yaml: '[' } },
    { labels: UNSEEN },
  );
  await vi.waitFor(() => tenant.create(probe, DRY), { timeout: 60_000 });

  /** Makes this the only binding. Without items there is none. */
  async function bind(items, namespaces) {
    await cluster.client.request({ method: 'DELETE', path: pathOf(MRB) });
    if (items) await admin.create(binding(items, namespaces));
  }

  /** The `Ready` condition, once it is about the current spec. */
  async function conditionOf(resource) {
    const { metadata, status } = await admin.get(resource);
    return status?.conditions?.find(({ observedGeneration }) => observedGeneration === metadata.generation);
  }
  const reaches = (resource, reason) =>
    expect.poll(() => conditionOf(resource), { interval: 50 }).toMatchObject({ reason });
  const gone = (object) => expect.poll(() => admin.get(object), { interval: 50 }).toBeUndefined();

  /** Creates a ManagedResource as the tenant, and gives its object once that is in place. */
  async function manage(resource) {
    const stored = await tenant.create(resource);
    await reaches(resource, 'Synced');
    return admin.get(stored.spec.source.object);
  }

  const objectWrites = () => tap.writes.filter((call) => !call.includes('/managedresources/'));

  /** Nothing but ManagedResources is written while `act` runs. */
  async function writesNoObject(act) {
    const before = objectWrites().length;
    await act();
    expect(objectWrites().slice(before)).toEqual([]);
  }

  /** The webhook denies it, and one that got past the webhook gains nothing from the controller. */
  const refuses = (resource, message, reason = 'PermissionDenied', client = tenant) =>
    writesNoObject(async () => {
      await expect(client.create(resource)).rejects.toThrow(message);
      expect(await admin.get(resource)).toBeUndefined();
      // With the finalizer, so that its deletion too is up to the controller.
      await client.create({ ...resource, metadata: { ...resource.metadata, labels: UNSEEN, finalizers: [FINALIZER] } });
      await reaches(resource, reason);
      await client.delete(resource);
      await gone(resource);
    });

  async function define(name, kind) {
    await admin.create(crd(name, kind));
    await cluster.untilCrdsAreServed();
  }

  /** Waits until the controller has read the object three times more, so that a whole resync has passed. */
  async function resynced({ metadata }) {
    const reads = () => tap.calls.filter((call) => call.startsWith('GET') && call.endsWith(`/${metadata.name}`)).length;
    await expect.poll(reads, { interval: 50 }).toBeGreaterThan(reads() + 2);
  }

  const steps = { resynced, addTeam, bind, define, manage, conditionOf, reaches, gone, refuses, writesNoObject };
  return { cluster, server, tap, admin, tenant, ...steps };
}
