// Asks registries about images on behalf of reviews, and remembers what it learns.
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
import type { Keyring } from './registry/pull-secrets.js';
import { RegistryRepository } from './registry/repository.js';
import { Session } from './registry/session.js';
import type { ImageRule } from './rules.js';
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
const MAX_RECENT_OUTCOMES = 2000;
const MAX_MESSAGE_LENGTH = 600;

/** What became of a question about an image. A `message` goes on from the image's name. */
export type Outcome =
  | { type: 'passed'; digest: string }
  | { type: 'denied'; message: string; rule?: ImageRule }
  | { type: 'failed'; message: string; isOffline?: boolean };

/** A review that asks, with the means that a job may use even after that review has ended. */
export interface Asker extends Waiter {
  request: FetchRequest;
  keyring: () => Promise<Keyring>;
}

const WITHOUT_RESULT: Record<NoResult, Outcome> = {
  running: { type: 'failed', message: 'the registry has not answered in time; usher goes on waiting, so try again' },
  queued: { type: 'failed', message: 'usher is still waiting for the registry about other images; try again' },
  // This is a denial, or under `failurePolicy: Ignore` a tenant could get an image in by asking for many others.
  refused: { type: 'denied', message: 'was not looked up, since its namespace asks for too many at once; try again' },
};

const OVERDUE: Outcome = { type: 'failed', message: `the registry took more than ${JOB_SECONDS} s; try again later` };

export class Inspector {
  readonly verifications = new Counter({
    name: 'usher_image_verifications_total',
    help: "Readings of an image's signatures from its registry.",
    labels: ['result'],
  });

  readonly #originOf: (registry: string) => string;
  readonly #jobs = new JobQueue<Outcome>();
  readonly #largePlaces = new LargePlaces();
  /** For each image that passed, the evidence for each of its rules. Denials are kept apart, so none can push it out. */
  readonly #verified = new ExpiringMap<(Evidence | undefined)[]>(VERIFIED_BYTES);
  readonly #recent = new ExpiringMap<Outcome>(MAX_RECENT_OUTCOMES);
  readonly #authorizations = new ExpiringMap<string>(MIB);

  constructor(originOf: (registry: string) => string) {
    this.#originOf = originOf;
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
  isVerified(image: PinnedImage, rules: ImageRule[]): boolean {
    if (!rules.some(({ verifier }) => verifier)) return true;
    const evidence = this.#verified.get(keyOf(image, rules));
    return evidence !== undefined && judge(image, rules, evidence).type === 'passed';
  }

  async verify(image: PinnedImage, rules: ImageRule[], asker: Asker): Promise<Outcome> {
    if (this.isVerified(image, rules)) return { type: 'passed', digest: image.digest };
    const key = keyOf(image, rules);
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

    const { request, keyring } = asker;
    const shared = { origin: this.#originOf(image.host), authorizations: this.#authorizations };
    const run = (signal: AbortSignal, namespace: string): Promise<Outcome> => {
      const session = new Session(image, { ...shared, request, keyring, signal });
      const repository = new RegistryRepository(session, () => this.#largePlaces.take(namespace, signal));
      return work(repository).catch(failureOf);
    };
    const finish = (outcome: Outcome, isLate: boolean): void => {
      onOutcome?.(outcome);
      const seconds = secondsToKeep(outcome, isLate);
      if (seconds > 0) this.#recent.set(key, outcome, seconds);
    };
    const result = await this.#jobs.resultOf({ key, registry: image.host, run, overdue: OVERDUE, finish }, asker);
    return typeof result === 'string' ? WITHOUT_RESULT[result] : result;
  }
}

function keyOf({ host, path, digest }: PinnedImage, rules: ImageRule[]): string {
  return `${host}/${path}@${digest} ${rules.map(({ index }) => index).join()}`;
}

function judge(image: PinnedImage, rules: ImageRule[], evidence: (Evidence | undefined)[]): Outcome {
  for (const [position, rule] of rules.entries()) {
    const shortfall = rule.verifier?.judge(evidence[position]!, image);
    if (shortfall) return { type: 'denied', message: shortfall.message, rule };
  }
  return { type: 'passed', digest: image.digest };
}

function failureOf(error: unknown): Outcome {
  // A registry chooses the URLs that a message quotes, and so its length.
  let message = shorten(messageOf(error), MAX_MESSAGE_LENGTH);
  // The guard's own advice would open the host to every handler.
  if (error instanceof FetchError && error.reason === 'refused') {
    message = `${message.split('; ')[0]}; an administrator can list it in the option allowedHosts or plainHttp`;
  }
  return { type: 'failed', message, isOffline: error instanceof LookupError };
}

function secondsToKeep(outcome: Outcome, isLate: boolean): number {
  // An offline command must see each attempt to fetch, to tell that the verdict is unknown and not a failure.
  if (outcome.type === 'failed') return outcome.isOffline ? 0 : RETRY_SECONDS;
  if (isLate) return LATE_SECONDS;
  return outcome.type === 'denied' ? RETRY_SECONDS : 0;
}
