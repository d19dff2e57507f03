// Asks registries about images on behalf of reviews, and remembers what it learns.
import { setTimeout as sleep } from 'node:timers/promises';
import {
  Counter,
  FetchError,
  LookupError,
  messageOf,
  shorten,
  type FetchRequest,
  type ImageName,
} from '../../src/sdk.js';
import { ExpiringMap } from './expiring-map.js';
import { JOB_SECONDS, JobQueue, type NoResult, type Waiter } from './job-queue.js';
import { LargePlaces } from './large-places.js';
import type { Hosts } from './registry/hosts.js';
import { isOutage, StallWatch } from './registry/outages.js';
import type { Keyring } from './registry/pull-secrets.js';
import { RegistryRepository } from './registry/repository.js';
import { Session } from './registry/session.js';
import type { ImageRule, Verification } from './rules.js';
import type { Evidence, PinnedImage } from './signatures/types.js';

const MIB = 1024 * 1024;

/** How long a verified digest is trusted. A signature that is deleted from the registry counts until then. */
const VERIFIED_SECONDS = 3600;
/** The room for verified digests. Each takes `ENTRY_BYTES`, and the statements that its conditions read. */
const VERIFIED_BYTES = 16 * MIB;
const ENTRY_BYTES = 1024;

/** How long a denial or a failure is repeated. A burst costs one try, and a new signature soon counts. */
const RETRY_SECONDS = 5;
/** How long an answer that came too late for its review is kept for the retry. */
const LATE_SECONDS = 60;
/** How long a retry waits for a new answer before it makes do with the late one. */
const RETRY_WAIT_MILLISECONDS = 1000;
/** A registry is stalled if it has kept all requests waiting for half of a review's wait, and at least this long. */
const MIN_STALL_MILLISECONDS = 200;
const MAX_RECENT_OUTCOMES = 2000;
const MAX_MESSAGE_LENGTH = 600;

/** What became of a question about an image. A `message` goes on from the image's name. */
export type Outcome =
  | { type: 'passed'; digest: string }
  | { type: 'denied'; message: string; rule?: ImageRule }
  // `isOutage` says that a registry which the options name is to blame. A tenant could provoke any other failure.
  | { type: 'failed'; message: string; isOutage: boolean; isOffline?: boolean };

/** A review that asks, with the means that a job may use even after that review has ended. */
export interface Asker extends Waiter {
  /** How long it waits in all. */
  waitMilliseconds: number;
  request: FetchRequest;
  keyring: () => Promise<Keyring>;
}

const WAITED_IN_VAIN: Record<Exclude<NoResult, 'refused'>, string> = {
  running: 'the registry has not answered in time; usher goes on waiting, so try again',
  queued: 'usher is still waiting for the registry about other images; try again',
};
const OVERDUE = `the registry took more than ${JOB_SECONDS} s; try again later`;

const REFUSED: Outcome = {
  type: 'denied',
  message: 'was not looked up, since its namespace asks for too many at once; try again',
};

export class Inspector {
  readonly verifications = new Counter({
    name: 'usher_image_verifications_total',
    help: "Readings of an image's signatures from its registry.",
    labels: ['result'],
  });

  readonly #originOf: (registry: string) => string;
  /** One for each registry that the options name. */
  readonly #stallWatches: Map<string, StallWatch>;
  readonly #jobs = new JobQueue<Outcome>();
  readonly #largePlaces = new LargePlaces();
  /** For each image that passed, the evidence for each of its rules. Denials are kept apart, so none can push it out. */
  readonly #verified = new ExpiringMap<(Evidence | undefined)[]>(VERIFIED_BYTES);
  readonly #recent = new ExpiringMap<Outcome>(MAX_RECENT_OUTCOMES);
  readonly #late = new ExpiringMap<Outcome>(MAX_RECENT_OUTCOMES);
  readonly #authorizations = new ExpiringMap<string>(MIB);

  constructor({ originOf, named }: Hosts) {
    this.#originOf = originOf;
    this.#stallWatches = new Map(named.map((registry) => [registry, new StallWatch()]));
  }

  /** Finds the digest of an image's tag. It asks the registry each time, since a tag may just have been pushed. */
  resolve(image: ImageName, asker: Asker): Promise<Outcome> {
    const { host, path, tag = '' } = image;
    return this.#ask(`${host}/${path}:${tag}`, image, asker, async (repository) => {
      const digest = await repository.resolve(tag);
      if (digest) return { type: 'passed', digest };
      return { type: 'denied', message: 'has no such tag in its registry; check its spelling, or push it' };
    });
  }

  /** Whether the image is known to meet these rules. The conditions are evaluated anew, since they may read the time. */
  isVerified({ image, rules, key }: Verification): boolean {
    if (!rules.some(({ verifier }) => verifier)) return true;
    const evidence = this.#verified.get(key);
    return evidence !== undefined && judge(image, rules, evidence).type === 'passed';
  }

  async verify(verification: Verification, asker: Asker): Promise<Outcome> {
    const { image, rules, key } = verification;
    if (this.isVerified(verification)) return { type: 'passed', digest: image.digest };
    // If its conditions no longer hold, a late answer from when they did must not stand in either.
    if (this.#verified.get(key) && this.#late.get(key)?.type === 'passed') this.#late.delete(key);
    const examine = async (repository: RegistryRepository): Promise<Outcome> => {
      const evidence: (Evidence | undefined)[] = [];
      for (const { verifier } of rules) evidence.push(await verifier?.examine(repository, image));
      const outcome = judge(image, rules, evidence);
      const bytes = evidence.reduce((sum, one) => sum + (one?.bytes ?? 0), ENTRY_BYTES);
      if (outcome.type === 'passed') this.#verified.set(key, evidence, VERIFIED_SECONDS, bytes);
      return outcome;
    };
    return this.#ask(key, image, asker, examine, ({ type }) => this.verifications.inc({ result: type }));
  }

  /** Gives a recent outcome for `key`, or waits for the job that does `work`. */
  async #ask(
    key: string,
    image: ImageName,
    asker: Asker,
    work: (repository: RegistryRepository) => Promise<Outcome>,
    onOutcome?: (outcome: Outcome) => void,
  ): Promise<Outcome> {
    const recent = this.#recent.get(key);
    if (recent) return recent;

    const stallWatch = this.#stallWatches.get(image.host);
    const request: FetchRequest = (url, options) => {
      const sent = asker.request(url, options);
      return stallWatch?.observe(sent) ?? sent;
    };
    const shared = { origin: this.#originOf(image.host), authorizations: this.#authorizations };
    const run = (signal: AbortSignal, namespace: string): Promise<Outcome> => {
      const session = new Session(image, { ...shared, request, keyring: asker.keyring, signal });
      const repository = new RegistryRepository(session, () => this.#largePlaces.take(namespace, signal));
      return work(repository).catch((error) => failureOf(error, stallWatch !== undefined));
    };
    // While the registry answers, the time went to usher's queues or to an image's attachments, which a tenant can fill.
    const outOfTime = (message: string): Outcome => {
      const milliseconds = Math.max(asker.waitMilliseconds / 2, MIN_STALL_MILLISECONDS);
      return { type: 'failed', message, isOutage: stallWatch?.isStalledFor(milliseconds) ?? false };
    };
    const finish = (outcome: Outcome, isLate: boolean): void => {
      onOutcome?.(outcome);
      this.#remember(key, outcome, isLate);
    };
    const job = { key, registry: image.host, run, overdue: () => outOfTime(OVERDUE), finish };

    // Ask again even if there is a late answer, since the tag may have moved or a signature been added.
    const late = this.#late.get(key);
    const leaving = late ? Promise.race([asker.leaving, sleep(RETRY_WAIT_MILLISECONDS)]) : asker.leaving;
    const result = await this.#jobs.resultOf(job, { namespace: asker.namespace, leaving });
    if (typeof result !== 'string') return result;
    if (result === 'refused') return REFUSED;
    return late ?? outOfTime(WAITED_IN_VAIN[result]);
  }

  #remember(key: string, outcome: Outcome, isLate: boolean): void {
    // An offline command must see each attempt to fetch, to tell that the verdict is unknown and not a failure.
    if (outcome.type === 'failed' && outcome.isOffline) return;
    if (outcome.type !== 'passed') this.#recent.set(key, outcome, RETRY_SECONDS);
    if (isLate && outcome.type !== 'failed') this.#late.set(key, outcome, LATE_SECONDS);
    else this.#late.delete(key);
  }
}

function judge(image: PinnedImage, rules: ImageRule[], evidence: (Evidence | undefined)[]): Outcome {
  for (const [position, rule] of rules.entries()) {
    const shortfall = rule.verifier?.judge(evidence[position]!, image);
    if (shortfall) return { type: 'denied', message: shortfall.message, rule };
  }
  return { type: 'passed', digest: image.digest };
}

function failureOf(error: unknown, isNamed: boolean): Outcome {
  // A registry chooses the URLs that a message quotes, and so its length.
  let message = shorten(messageOf(error), MAX_MESSAGE_LENGTH);
  // The guard's own advice would open the host to every handler.
  if (error instanceof FetchError && error.reason === 'refused') {
    message = `${message.split('; ')[0]}; an administrator can list it in the option allowedHosts or plainHttp`;
  }
  return { type: 'failed', message, isOutage: isNamed && isOutage(error), isOffline: error instanceof LookupError };
}
