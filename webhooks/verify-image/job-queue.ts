// Runs the work for which reviews wait: each job once, however many reviews want it, and only so many at a time.

/** How many jobs may run at once. Neither one tenant nor one slow registry can take all the places. */
const MAX_RUNNING = { inAll: 32, forNamespace: 8, forRegistry: 20 };
/** How many more may wait for one namespace. */
const MAX_QUEUED = 256;
/** How long a job may run. It is well past a review's deadline, so that a retry finds the result. */
export const JOB_SECONDS = 60;

export interface Job<Result> {
  /** Jobs with one key give the same result, so they are shared. */
  key: string;
  registry: string;
  /** Does the work, and never rejects. `signal` aborts once the job is over. `namespace` is whose place it takes. */
  run(signal: AbortSignal, namespace: string): Promise<Result>;
  /** The result if it runs out of time. */
  overdue(): Result;
  /** Gets the result. `isLate` says that a review stopped waiting for it. */
  finish(result: Result, isLate: boolean): void;
}

/** A review that waits for jobs. */
export interface Waiter {
  namespace: string;
  /** Resolves when it stops waiting. */
  leaving: Promise<void>;
}

/** Why a review got no result: its job had not finished or not started, or its namespace's queue was full. */
export type NoResult = 'running' | 'queued' | 'refused';

interface Entry<Result> {
  job: Job<Result>;
  /** The namespace whose place it takes. */
  namespace: string;
  waiters: number;
  isLate: boolean;
  result: Promise<Result>;
  resolve: (result: Result) => void;
}

export class JobQueue<Result extends object> {
  readonly #queued = new Map<string, Entry<Result>>();
  readonly #running = new Map<string, Entry<Result>>();
  readonly #queuedForNamespace = new Tally();
  readonly #runningForNamespace = new Tally();
  readonly #runningForRegistry = new Tally();

  /** Waits for a job's result. A job that has started goes on if the waiter leaves; one that nobody wants is dropped. */
  async resultOf(job: Job<Result>, { namespace, leaving }: Waiter): Promise<Result | NoResult> {
    const entry = this.#running.get(job.key) ?? this.#queued.get(job.key) ?? this.#enqueue(job, namespace);
    if (!entry) return 'refused';
    // This may use the place of another namespace than queued the job, or a busy tenant could hold up the others.
    if (this.#queued.has(job.key)) this.#startIfRoom(entry, namespace);

    entry.waiters++;
    const result = await Promise.race([entry.result, leaving]);
    entry.waiters--;
    if (result) return result;

    entry.isLate = true;
    if (this.#queued.get(job.key) !== entry) return 'running';
    if (entry.waiters === 0) this.#dequeue(entry);
    return 'queued';
  }

  #enqueue(job: Job<Result>, namespace: string): Entry<Result> | undefined {
    if (this.#queuedForNamespace.of(namespace) >= MAX_QUEUED) return undefined;
    let resolve!: Entry<Result>['resolve'];
    const result = new Promise<Result>((settle) => (resolve = settle));
    const entry = { job, namespace, waiters: 0, isLate: false, result, resolve };
    this.#queued.set(job.key, entry);
    this.#queuedForNamespace.add(namespace, 1);
    return entry;
  }

  #dequeue({ job, namespace }: Entry<Result>): void {
    this.#queued.delete(job.key);
    this.#queuedForNamespace.add(namespace, -1);
  }

  #startIfRoom(entry: Entry<Result>, namespace: string): void {
    const hasRoom =
      this.#running.size < MAX_RUNNING.inAll &&
      this.#runningForNamespace.of(namespace) < MAX_RUNNING.forNamespace &&
      this.#runningForRegistry.of(entry.job.registry) < MAX_RUNNING.forRegistry;
    if (!hasRoom) return;
    this.#dequeue(entry);
    entry.namespace = namespace;
    void this.#run(entry);
  }

  async #run(entry: Entry<Result>): Promise<void> {
    const { job, namespace } = entry;
    this.#running.set(job.key, entry);
    this.#runningForNamespace.add(namespace, 1);
    this.#runningForRegistry.add(job.registry, 1);

    const ending = new AbortController();
    let timer: NodeJS.Timeout | undefined;
    const overdue = new Promise<Result>((resolve) => {
      timer = setTimeout(() => resolve(job.overdue()), JOB_SECONDS * 1000).unref();
    });
    const result = await Promise.race([job.run(ending.signal, namespace), overdue]);
    clearTimeout(timer);
    ending.abort();

    this.#running.delete(job.key);
    this.#runningForNamespace.add(namespace, -1);
    this.#runningForRegistry.add(job.registry, -1);
    job.finish(result, entry.isLate);
    entry.resolve(result);
    this.#startNext();
  }

  /** Fills the free places. Namespaces that have nothing running go first, so that none waits behind a long queue. */
  #startNext(): void {
    for (const entry of this.#queued.values()) {
      if (this.#runningForNamespace.of(entry.namespace) === 0) this.#startIfRoom(entry, entry.namespace);
    }
    for (const entry of this.#queued.values()) this.#startIfRoom(entry, entry.namespace);
  }
}

/** Counts by name, and forgets a name at zero. */
class Tally {
  readonly #counts = new Map<string, number>();

  of(name: string): number {
    return this.#counts.get(name) ?? 0;
  }

  add(name: string, amount: number): void {
    const count = this.of(name) + amount;
    if (count === 0) this.#counts.delete(name);
    else this.#counts.set(name, count);
  }
}
