import type { Writes } from '../contract/cluster.js';
import type { ReconcileContext } from '../contract/controller.js';
import { Counter, Gauge } from '../contract/metric.js';
import { annotationOf } from '../kube/objects.js';
import type { Phase } from '../admission/binding.js';
import type { Registry } from '../admission/registry.js';
import type { ApiClient } from '../cluster/client.js';
import { ANNOTATIONS, NAME, SERVICE_PORT, serviceHost } from '../config/names.js';
import { describeOtherOwner } from './ownership.js';
import { INSTALLED, probeEntry, tryToReach, type ProbeOutcome } from './probe.js';
import { retireStandIn } from './stand-in.js';
import { withUninstallEntries } from './uninstall.js';
import { RepairPace } from './repairs.js';
import {
  CONFIGURATION_KINDS,
  webhookConfiguration,
  type WebhookEndpoint,
  type WebhookConfiguration,
} from './webhook-configurations.js';

/** The authority that the API server is to trust, and the token that it is to send. */
type Trust = Omit<WebhookEndpoint, 'address'>;

/**
 * The timeout of each entry until usher has been reached. It is short because, behind a firewall that drops packets,
 * every write waits this long for every entry, and the API server gives up on a write after 34 s.
 */
const UNREACHED_TIMEOUT_SECONDS = 2;

/** A webhook configuration for usher's Service, with the probe and each rule's own failure policy. */
export function completeConfiguration(registry: Registry, phase: Phase, trust: Trust): WebhookConfiguration {
  const { namespace } = registry;
  const endpoint = { ...trust, address: { service: { namespace, name: NAME, port: SERVICE_PORT } } };
  const { metadata, webhooks = [], ...rest } = webhookConfiguration(registry, phase, endpoint);
  return {
    ...rest,
    metadata: { ...metadata, annotations: { ...metadata?.annotations, [ANNOTATIONS.reached]: serviceHost(namespace) } },
    webhooks: [...withUninstallEntries(webhooks, registry, phase), probeEntry(phase, endpoint, namespace, INSTALLED)],
  };
}

/**
 * Writes a webhook configuration with a merge patch. That cannot bring back a deleted one, and it replaces the whole
 * list of entries, so any entry or selector that someone slipped in goes.
 */
export function writeConfiguration(writes: Writes, phase: Phase, patch: object): Promise<WebhookConfiguration> {
  return writes.patch(CONFIGURATION_KINDS[phase], { name: NAME }, patch);
}

/** Keeps the two webhook configurations as the registry says. */
export class Registrar {
  readonly #registered = new Gauge({
    name: 'usher_webhook_registered',
    help: '1 if the webhook configuration is as configured; 0 if it is deleted, refused, contested or has yet to reach usher.',
    labels: ['route'],
  });
  readonly #repairs = new Counter({
    name: 'usher_webhook_repairs_total',
    help: 'Edits to a webhook configuration that were undone.',
    labels: ['route'],
  });
  readonly metrics = [this.#registered, this.#repairs];
  readonly #client: ApiClient;
  /** What was last written for each phase. Having to write the same again means that someone edited it. */
  readonly #written = new Map<Phase, string>();
  /** The uid of each configuration through which usher was reached. It outlasts an edit that drops the annotation. */
  readonly #reached = new Map<Phase, string | undefined>();
  readonly #paces = { mutate: new RepairPace(), validate: new RepairPace() };
  /** The last error logged for each phase, so that it is not repeated. */
  readonly #complaints = new Map<Phase, string>();

  constructor(client: ApiClient) {
    this.#client = client;
  }

  /**
   * Brings one configuration up to date. Call again soon after `unreached`, which says that its entries still fail
   * open, after `upgrading`, which says that it still has a stand-in, and after `contested`, when a repair waits.
   */
  async keep(
    registry: Registry,
    phase: Phase,
    trust: Trust,
    context: ReconcileContext,
  ): Promise<'registered' | 'upgrading' | 'unreached' | 'contested' | 'deleted' | 'taken'> {
    let isRegistered = false;
    this.#repairs.inc({ route: phase }, 0);
    try {
      const state = await this.#reconcile(registry, phase, trust, context);
      isRegistered = state === 'registered' || state === 'upgrading';
      return state;
    } finally {
      this.#registered.set({ route: phase }, Number(isRegistered));
    }
  }

  async #reconcile(
    registry: Registry,
    phase: Phase,
    trust: Trust,
    { cluster, log }: ReconcileContext,
  ): ReturnType<Registrar['keep']> {
    const { namespace } = registry;
    const { kind } = CONFIGURATION_KINDS[phase];
    const complain = (message: string): void => {
      if (this.#complaints.get(phase) !== message) log.error({ kind }, message);
      this.#complaints.set(phase, message);
    };
    const live = await cluster.live.get(CONFIGURATION_KINDS[phase], NAME);
    if (!live) {
      complain('the webhook configuration is deleted, so nothing is enforced; apply the manifests to restore it');
      return 'deleted';
    }

    const owner = annotationOf(live, ANNOTATIONS.owner) ?? namespace;
    if (owner !== namespace) {
      complain(describeOtherOwner(owner));
      return 'taken';
    }

    const { resourceVersion, uid } = live.metadata ?? {};
    // Once usher has been reached, the entries fail closed for good. Opening them in an outage would let writes past.
    const wasReached =
      annotationOf(live, ANNOTATIONS.reached) === serviceHost(namespace) || this.#reached.get(phase) === uid;
    const reach: ProbeOutcome = wasReached ? { isReached: true } : await tryToReach(this.#client, phase, namespace);
    const { isReached } = reach;
    const { metadata, webhooks = [] } = completeConfiguration(registry, phase, trust);
    const open = { failurePolicy: 'Ignore', timeoutSeconds: UNREACHED_TIMEOUT_SECONDS };
    const entries = webhooks.map((entry) => (isReached ? entry : { ...entry, ...open }));
    // In a merge patch, `null` removes the annotation.
    const annotations = {
      ...metadata?.annotations,
      [ANNOTATIONS.owner]: namespace,
      ...(!isReached && { [ANNOTATIONS.reached]: null }),
    };
    const pace = this.#paces[phase];
    const wanted = { metadata: { annotations }, webhooks: entries } as WebhookConfiguration;
    const managers = pace.editorsOf(live);
    if (pace.mustWait(live, wanted)) {
      const who = managers.length > 0 ? `the field manager ${managers.join(' and ')}` : 'another program';
      complain(`${who} keeps editing the webhook configuration, so repairs are slowed; make it leave ${NAME} alone`);
      return 'contested';
    }
    const stored = await writeConfiguration(cluster, phase, {
      metadata: { resourceVersion, annotations },
      webhooks: entries,
    });
    pace.record(live, wanted, stored);

    const written = JSON.stringify([uid, entries]);
    // Ask `metadata.generation` whether the write changed anything, since only the API server knows its own defaults.
    const isChanged = stored.metadata?.generation !== live.metadata?.generation;
    if (isChanged && written === this.#written.get(phase)) {
      this.#repairs.inc({ route: phase });
      log.warn({ kind, managers }, 'repaired an edit to the webhook configuration');
    } else if (isChanged) {
      log.info({ kind, entries: entries.map(({ name }) => name), reached: isReached }, 'registered');
    } else if (!isReached) {
      const denied = reach.denial ? `, and the probe was denied: ${reach.denial}` : '';
      complain(
        `the API server has not reached usher yet, so failures are ignored; if this lasts, see the firewall${denied}`,
      );
    }
    this.#written.set(phase, written);
    if (!isReached) return 'unreached';
    this.#reached.set(phase, uid);
    this.#complaints.delete(phase);
    return (await retireStandIn(cluster, phase, stored)) ? 'registered' : 'upgrading';
  }
}
