import { setTimeout as sleep } from 'node:timers/promises';
import { builtIns, builtInsThatMayLoop } from '../../webhooks/index.js';
import type { Registry } from '../admission/registry.js';
import { own } from '../base/json.js';
import type { ApiClient } from '../cluster/client.js';
import type { ReplicaRole } from '../cluster/roles.js';
import { whyClusterIsTooOld } from '../registration/cluster-version.js';
import type { ReplicaReport } from '../registration/report.js';
import { Rollout, rolloutPermissions } from '../registration/rollout.js';
import type { SelfManagementSettings } from '../registration/self-management.js';
import { withCallerChecks, type CallerCheckFiles } from '../server/credential-files.js';
import type { CredentialSource } from '../server/credentials.js';
import { startServer, type WebhookServer, type WebhookServerOptions } from '../server/server.js';
import { Generation, type GenerationOptions } from './generation.js';
import { SelfCheck } from './self-check.js';

export interface ReplicaOptions extends Omit<WebhookServerOptions, 'credentials' | 'answersReviews' | 'isSuperseded'> {
  /** The connection to the cluster. Without one, lookups fail and no controller runs. */
  client: ApiClient | undefined;
  role: ReplicaRole;
  /** Where the certificate and token come from: a source, or usher's Secret, which usher then fills and renews. */
  credentials: CredentialSource | SelfManagementSettings;
  callerChecks?: CallerCheckFiles;
  /** In a Pod of usher's Deployment: its `pod-template-hash`, by which it knows when a rollout has replaced it. */
  templateHash?: string;
  /** Names the configuration in `usher status` and in a metric. */
  configurationHash?: string;
}

export interface RunningServer {
  port: number;
  metricsPort: number | undefined;
  /** Turns unready, goes on answering for `drainSeconds`, then finishes the calls under way. */
  close(this: void, drainSeconds?: number): Promise<void>;
}

/** What lives as long as the process: the ports, the credentials and the cluster connection. It runs one generation. */
export interface Replica extends RunningServer {
  /** The registry in force. It also changes when a handler's live rules do. */
  readonly registry: Registry;
  /**
   * Puts another loaded configuration in force, with no gap for reviews. If that cannot start, this rejects and the
   * last one goes on. The new one must be for the same namespace. Let a call end before the next, and before `close`.
   */
  replace(registry: Registry): Promise<void>;
}

export async function startReplica(registry: Registry, options: ReplicaOptions): Promise<Replica> {
  const { client, log, role, callerChecks = {}, templateHash } = options;
  const rollout = client && templateHash ? new Rollout(client, registry.namespace, templateHash, log) : undefined;
  const isSuperseded = rollout && ((): boolean => rollout.isSuperseded);
  const generationOptions: GenerationOptions = { client, log, role, isSuperseded };
  let generation: Generation;
  const ownPermissions = rollout ? rolloutPermissions(registry.namespace) : [];

  let credentials = options.credentials;
  if (typeof credentials !== 'function') {
    // Imported only here, so that a server with its own certificate does not load it.
    const { SelfManagement, selfManagementPermissions } = await import('../registration/self-management.js');
    const self = new SelfManagement(credentials, registry.namespace, () => generation.registry);
    await self.prepare(registry, log);
    ownPermissions.push(...selfManagementPermissions(registry.namespace, credentials.certSecret));
    generationOptions.ownControllers = [self.controller];
    generationOptions.ownWatches = [self.watch];
    credentials = self.credentials((caller) => generation.lookups(caller));
  } else if (client && templateHash) {
    // In a static install, only log that the cluster is too old. The webhooks fail closed, so an exit would stop all
    // writes.
    void whyClusterIsTooOld(client).then((reason) => reason && log.error({}, reason));
  }
  const selfCheck = new SelfCheck({
    client,
    log,
    currentRegistry: () => generation.registry,
    onOverrides: (overrides) => generation.override(overrides),
    configurationHash: options.configurationHash,
    ownPermissions,
  });
  generationOptions.ownMetrics = () => selfCheck.metrics();
  const serverOptions = {
    ...options,
    selfReport: async (question: string): Promise<ReplicaReport> => ({
      ...(await selfCheck.report(question)),
      leaseDenial: generation.leaseDenial,
    }),
    credentials: withCallerChecks(credentials, callerChecks),
    answersReviews: role !== 'controllers',
    isSuperseded,
  };

  generation = new Generation(registry, generationOptions);
  let server: WebhookServer;
  try {
    await generation.start();
    await selfCheck.start();
    await generation.startReplicaWork();
    server = await startServer(generation, serverOptions);
  } catch (error) {
    selfCheck.stop();
    await generation.stop();
    await generation.finish();
    throw error;
  }
  if (await mayLoop(registry)) await server.watchForLoops();
  generation.runControllers();
  const closing = new AbortController();
  const following = rollout?.follow(closing.signal);

  return {
    port: server.port,
    metricsPort: server.metricsPort,
    get registry() {
      return generation.registry;
    },
    async replace(nextRegistry) {
      const next = new Generation(nextRegistry, generationOptions);
      try {
        await next.start();
        await next.waitForCaches();
        if (await mayLoop(nextRegistry)) await server.watchForLoops();
        next.override(selfCheck.overrides);
        await next.startReplicaWork();
        server.serve(next);
      } catch (error) {
        await next.stop();
        await next.finish();
        throw error;
      }
      const previous = generation;
      generation = next;
      selfCheck.refresh();
      // The old controllers stop before the new ones start, so that the two never write at the same time.
      await previous.stop();
      await previous.finish();
      next.runControllers();
    },
    async close(drainSeconds = 0) {
      server.drain();
      closing.abort();
      // The generation stops at once, so that another replica can lead while this one drains.
      await Promise.all([generation.stop(), following, sleep(drainSeconds * 1000)]);
      await server.close();
      await generation.finish();
      selfCheck.stop();
    },
  };
}

/** Whether users' own code or expressions run. The other built-ins can be slow only on a large review. */
async function mayLoop({ handlers }: Registry): Promise<boolean> {
  for (const configured of handlers) {
    const handler = configured.instanceOf ?? configured.handler;
    const builtIn = await own(builtIns, handler.name)?.();
    if (handler !== builtIn || builtInsThatMayLoop.includes(handler.name)) return true;
  }
  return false;
}
