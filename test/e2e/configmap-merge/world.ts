import { join } from 'node:path';
import { silentLog } from '../../../dist/src/contract/context.js';
import { loadRegistry } from '../../../dist/src/cli/registry.js';
import { ApiClient } from '../../../dist/src/cluster/client.js';
import { connect } from '../../../dist/src/cluster/connection.js';
import { liveLookups } from '../../../dist/src/cluster/lookups.js';
import { writesTo } from '../../../dist/src/cluster/writes.js';
import { startCluster } from '../../support/cluster.js';
import {
  apiOf,
  configFor,
  namespace,
  OWN_MANAGER,
  READY,
  scene,
  unguardedApiOf,
  WATCHED_BY,
} from '../../support/merge.js';

async function start(options, args, plane) {
  const cluster = await startCluster(plane);
  const server = await cluster.install({ config: configFor(options), args });
  return { cluster, server, api: apiOf(cluster), unguarded: unguardedApiOf(cluster), eks: apiOf(cluster, 'eks') };
}

/** The guard and the controllers, with no resync within a test's time: whatever happens follows from an event. */
export async function startMerging(options) {
  const world = await start({ targets: ['merge/*', 'doomed/*', 'narrow/only'], resyncSeconds: 3600, ...options });
  const { api } = world;
  await api.create(namespace('other'));

  /** A ConfigMap whose key `list` held `- base` and has been given `- a`. */
  async function merged(keySpec = {}) {
    const s = scene();
    const objects = { result: s.result({ list: '- base\n' }), a: s.part('a', '- a\n') };
    Object.assign(objects, { target: s.target({ list: keySpec }), source: s.source() });
    await api.create(...Object.values(objects));
    await api.expectData(objects.result, { list: '- base\n- a\n' });
    await api.expectCondition(objects.target, READY);
    // The guard finds MergeSources in its cache, which the controller shares.
    await api.expectAnnotation(objects.a, WATCHED_BY, `${s.id}-list`);
    return { ...objects, s };
  }

  return { ...world, merged };
}

/** The server only guards. Its controller runs here, under its RBAC, so that a test can stop it at any write. */
export async function startStepping(options = {}, plane = {}) {
  const world = await start(options, ['--role=admission'], plane);
  const client = new ApiClient(await connect(world.server.kubeconfig));
  const config = join(world.server.cwd, 'usher.yaml');

  /** One life of a fresh controller, which dies at the write after `writes`. Resolves to the number that it made. */
  async function live(s, writes = Infinity) {
    const [{ behaviour }] = (await loadRegistry({ config }, { env: {} })).handlers;
    const signal = AbortSignal.timeout(120_000);
    const death = new Error('killed');
    let made = 0;
    const guard = () => {
      if (made === writes) throw death;
      made++;
    };
    const access = {
      ...liveLookups(client)({ signal }),
      ...writesTo(client, { signal, guard, fieldManager: OWN_MANAGER }),
    };
    const { reconcile } = behaviour.controllers.find(({ name }) => name === 'merge-target');
    await reconcile({ name: s.name, namespace: s.id.split('/')[0], cluster: access, signal, log: silentLog }).catch(
      (error) => {
        if (error !== death) throw error;
      },
    );
    return made;
  }

  return { ...world, live };
}
