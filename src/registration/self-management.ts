import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { hasStatus, type Watch, type WritableCluster } from '../contract/cluster.js';
import type { Log } from '../contract/context.js';
import type { Controller, ReconcileContext, Reconciled } from '../contract/controller.js';
import type { Permission } from '../contract/install.js';
import { kinds } from '../kube/kinds.js';
import type { KubeObject } from '../kube/objects.js';
import { LEASE_NAME, permissionsOf } from '../admission/permissions.js';
import { PHASES } from '../admission/binding.js';
import type { Registry } from '../admission/registry.js';
import type { ApiClient } from '../cluster/client.js';
import { isDenial } from '../cluster/lease.js';
import { liveLookups, type ClusterSource } from '../cluster/lookups.js';
import { writesTo } from '../cluster/writes.js';
import { InputError, messageOf } from '../base/errors.js';
import type { CredentialSource } from '../server/credentials.js';
import { whyClusterIsTooOld } from './cluster-version.js';
import {
  decodeKeyring,
  encodeKeyring,
  registeredBy,
  servedBy,
  servesHost,
  type Keyring,
  type SecretData,
} from './keyring.js';
import { ANNOTATIONS, NAME, serviceHost, STAND_IN_NAME } from '../config/names.js';
import { claimConfigurations } from './ownership.js';
import { probePermission } from './probe.js';
import { completeConfiguration, Registrar, writeConfiguration } from './registrar.js';
import { nextStep, ownIssuer, secretIssuer, type Issuer } from './rotation.js';
import { CONFIGURATION_KINDS } from './webhook-configurations.js';

export interface SelfManagementSettings {
  client: ApiClient;
  /** The name of a Secret to take certificates from, in place of making them. */
  certSecret: string | undefined;
  /** The time between the steps of a rotation. */
  rotationSeconds: number | undefined;
}

/**
 * The default time between the steps of a rotation. By then every replica has seen the last step, even if its watch
 * stalled.
 */
const ROTATION_SECONDS = 120;

const RETRY_SECONDS = 2;

/** How long to wait for the API server or cert-manager at start. That is less than the startup probe allows. */
const START_SECONDS = 120;
const READ_SECONDS = 10;

/** How long after the Lease's last renewal a running replica may still take it over. */
const TAKEOVER_SECONDS = 20;

function watchesOf(namespace: string, certSecret: string | undefined): Watch<KubeObject>[] {
  return [
    ...[NAME, certSecret].flatMap((name) => (name ? [{ ...kinds.Secret, namespace, name }] : [])),
    ...PHASES.map((phase) => ({ ...CONFIGURATION_KINDS[phase], name: NAME })),
  ];
}

/** The rights that this needs. Each names its object, and none can create the Secret or a webhook configuration. */
export function selfManagementPermissions(namespace: string, certSecret: string | undefined): Permission[] {
  const triggers = watchesOf(namespace, certSecret).map((watch) => ({ watch }));
  const configurations = PHASES.map((phase) => CONFIGURATION_KINDS[phase]);
  return [
    ...permissionsOf({ controllers: [{ name: NAME, triggers, reconcile() {} }] }, namespace),
    { apiGroups: [''], resources: ['secrets'], resourceNames: [NAME], verbs: ['update'], namespace },
    probePermission(namespace),
    ...configurations.flatMap(({ group, resource }) => [
      { apiGroups: [group], resources: [resource], resourceNames: [NAME], verbs: ['patch'] },
      { apiGroups: [group], resources: [resource], resourceNames: [STAND_IN_NAME], verbs: ['get', 'delete'] },
    ]),
  ];
}

/** Fills usher's Secret, renews what is in it, and keeps the webhook configurations in step. */
export class SelfManagement {
  readonly controller: Controller;
  /** The watch of usher's Secret, which every replica holds, leader or not. */
  readonly watch: Watch<KubeObject>;
  readonly #settings: SelfManagementSettings;
  readonly #namespace: string;
  readonly #currentRegistry: () => Registry;
  readonly #issuer: Issuer;
  readonly #registrar: Registrar;
  /** What this replica last saw in the Secret. */
  #known: { data: SecretData | undefined; keyring: Keyring } | undefined;
  /** The keyring that the API server was last given, and since when by this replica's own clock. */
  #registered: { data: SecretData; since: number } | undefined;

  /** `currentRegistry` is asked at each reconcile, since a handler's rules can follow objects in the cluster. */
  constructor(settings: SelfManagementSettings, namespace: string, currentRegistry: () => Registry) {
    const { client, certSecret } = settings;
    this.#settings = settings;
    this.#namespace = namespace;
    this.#currentRegistry = currentRegistry;
    this.#issuer = certSecret ? secretIssuer(namespace, certSecret) : ownIssuer(namespace);
    this.#registrar = new Registrar(client);
    this.watch = { ...kinds.Secret, namespace, name: NAME };
    this.controller = {
      name: 'registration',
      triggers: watchesOf(namespace, certSecret).map((watch) => ({ watch })),
      metrics: this.#registrar.metrics,
      reconcile: (context) => this.#reconcile(context),
    };
  }

  /**
   * Claims the webhook configurations, fills the Secret if it is empty, and checks that the API server would accept
   * these rules. Call it before serving.
   */
  async prepare(registry: Registry, log: Log): Promise<void> {
    const { client } = this.#settings;
    const signal = AbortSignal.timeout(START_SECONDS * 1000);
    const cluster = { ...liveLookups(client)({ signal }), ...writesTo(client, { signal }) };
    const keyring = await this.#fill(cluster, log, signal);
    const tooOld = await whyClusterIsTooOld(client);
    if (tooOld) throw new InputError(tooOld);
    for (const phase of PHASES) {
      const { webhooks } = completeConfiguration(registry, phase, registeredBy(keyring));
      await writeConfiguration(cluster.dryRun, phase, { webhooks }).catch((error: unknown) => {
        if (hasStatus(error, 422)) throw new InputError(`the API server refuses these rules: ${messageOf(error)}`);
      });
    }
  }

  credentials(lookups: ClusterSource): CredentialSource {
    const namespace = this.#namespace;
    return async () => {
      const signal = AbortSignal.timeout(READ_SECONDS * 1000);
      const secret = await lookups({ signal }).get(kinds.Secret, NAME, namespace);
      const keyring = this.#decode(secret?.data);
      if (!keyring) throw new InputError(`Secret ${namespace}/${NAME} is deleted, empty or damaged`);
      return servedBy(keyring);
    };
  }

  /** Gives the Secret's keyring, and makes one if there is none. If replicas race, the losers read the winner's. */
  async #fill(cluster: WritableCluster, log: Log, signal: AbortSignal): Promise<Keyring> {
    for (;;) {
      try {
        const secret = await this.#readSecret(cluster);
        await claimConfigurations(cluster, this.#namespace);
        const found = this.#decode(secret.data);
        if (found) {
          await this.#adoptLease(cluster, secret);
          return found;
        }
        if (await this.#isServedByOthers(cluster, secret)) throw new Error('the leader has yet to restore the Secret');
        const data = encodeKeyring({ current: await this.#issuer.issue(cluster.live) });
        await cluster.update(kinds.Secret, { ...secret, data });
        log.info({}, 'made a certificate and a token');
      } catch (error) {
        if (error instanceof InputError) throw error;
        if (hasStatus(error, 409)) continue;
        log.warn({ error: messageOf(error) }, 'waiting for a certificate');
        await sleep(RETRY_SECONDS * 1000);
        if (signal.aborted) throw new InputError(`no certificate: ${messageOf(error)}`);
      }
    }
  }

  /** Makes the Secret the owner of the Lease, which no manifest holds, so that an uninstall does not leave it behind. */
  async #adoptLease(cluster: WritableCluster, secret: KubeObject): Promise<void> {
    const ownerReferences = [{ apiVersion: 'v1', kind: 'Secret', name: NAME, uid: secret.metadata?.uid ?? '' }];
    const metadata = { name: LEASE_NAME, namespace: this.#namespace, ownerReferences };
    await cluster.apply(kinds.Lease, { metadata }).catch((error: unknown) => {
      // A policy against Leases must not keep usher from starting. The election logs it.
      if (!isDenial(error)) throw error;
    });
  }

  /** Whether running replicas still serve what this Secret held. New credentials would fail their calls. */
  async #isServedByOthers(cluster: WritableCluster, secret: KubeObject): Promise<boolean> {
    const { metadata, spec } = (await cluster.live.get(kinds.Lease, LEASE_NAME, this.#namespace)) ?? {};
    const isOfThisSecret = metadata?.ownerReferences?.some(({ uid }) => uid === secret.metadata?.uid) ?? false;
    return isOfThisSecret && Date.now() - Date.parse(spec?.renewTime ?? '') < TAKEOVER_SECONDS * 1000;
  }

  async #readSecret(cluster: WritableCluster): Promise<KubeObject & { data?: SecretData }> {
    const namespace = this.#namespace;
    const advice = 'apply what "usher manifests" prints, or pass --cert-dir';
    const secret = await cluster.live.get(kinds.Secret, NAME, namespace).catch((error: unknown) => {
      throw hasStatus(error, 403) ? new InputError(`no certificate: ${messageOf(error)}; ${advice}`) : error;
    });
    if (!secret) throw new InputError(`no certificate: there is no Secret ${namespace}/${NAME}; ${advice}`);
    return secret;
  }

  #decode(data: SecretData | undefined): Keyring | undefined {
    if (this.#known && isDeepStrictEqual(data, this.#known.data)) return this.#known.keyring;
    const keyring = decodeKeyring(data);
    if (!keyring || !servesHost(keyring.current, serviceHost(this.#namespace))) return undefined;
    this.#known = { data, keyring };
    return keyring;
  }

  async #reconcile(context: ReconcileContext): Promise<Reconciled> {
    // An error of the renewal is thrown only later, so that trouble with the Secret does not hold up a repair.
    const [renewal] = await Promise.allSettled([this.#renew(context)]);
    const keyring = renewal.status === 'fulfilled' ? renewal.value : this.#known!.keyring;
    const states: string[] = [];
    for (const phase of PHASES) {
      states.push(await this.#registrar.keep(this.#currentRegistry(), phase, registeredBy(keyring), context));
    }
    if (renewal.status === 'rejected') throw renewal.reason;
    this.#registered = { data: encodeKeyring(keyring), since: this.#registeredSince(keyring) };
    const isUnfinished = states.some((state) => ['unreached', 'upgrading', 'contested'].includes(state));
    if (isUnfinished) return { requeueAfterSeconds: RETRY_SECONDS };
    if (keyring.next || keyring.previous) return { requeueAfterSeconds: Math.max(this.#secondsToWait(keyring), 0.1) };
  }

  #registeredSince(keyring: Keyring): number {
    const registered = this.#registered;
    return registered && isDeepStrictEqual(encodeKeyring(keyring), registered.data)
      ? registered.since
      : performance.now();
  }

  #secondsToWait(keyring: Keyring): number {
    const { rotationSeconds = ROTATION_SECONDS } = this.#settings;
    return rotationSeconds - (performance.now() - this.#registeredSince(keyring)) / 1000;
  }

  /** Takes at most one step of a rotation, and gives the keyring that the Secret then holds. */
  async #renew({ cluster, log }: ReconcileContext): Promise<Keyring> {
    const secret = await this.#readSecret(cluster);
    const stored = this.#decode(secret.data);
    const { [ANNOTATIONS.rotate]: request, ...annotations } = secret.metadata?.annotations ?? {};
    const state = {
      isSettled: stored !== undefined && this.#secondsToWait(stored) <= 0,
      isRequested: request !== undefined,
    };
    // An emptied Secret gets back what the replicas still serve, since anything else would fail their calls.
    const step = stored
      ? await nextStep(stored, state, this.#issuer, cluster.live, log)
      : { keyring: this.#known!.keyring, logMessage: 'restored the Secret, which was emptied or damaged' };
    if (!step) return stored!;

    // The step that starts a rotation fulfils a request for one, so it removes the request's annotation.
    const metadata = stored && step.keyring.next ? { ...secret.metadata, annotations } : secret.metadata;
    await cluster.update(kinds.Secret, { ...secret, metadata, data: encodeKeyring(step.keyring) });
    log.info({}, step.logMessage);
    return step.keyring;
  }
}
