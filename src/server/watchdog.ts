// Stops a rule that keeps the thread to itself. docs/design/architecture.md explains the mechanism.
import { executionAsyncId } from 'node:async_hooks';
import { randomUUID } from 'node:crypto';
import { Worker } from 'node:worker_threads';
import type { Registry } from '../admission/registry.js';
import { messageOf } from '../base/errors.js';
import type { Log } from '../contract/context.js';
import { exitProcess } from './process-guards.js';
import { runningCall, type SupervisedCall, type Thread } from './review-supervisor.js';
import { currentFrames, suspectIn } from './suspects.js';
import { ORDERS, SLOTS, watch, type WatchdogData } from './watchdog-thread.js';

const HEARTBEAT_MILLISECONDS = 100;
const TICK_MILLISECONDS = 50;
const QUIET_TICKS = 3;

/**
 * The most that one interruption adds to a suspect's time. The thread cannot be interrupted during a garbage
 * collection or a native call, so however long one of those takes, it counts for no more than this.
 */
const MAX_CHARGE_MILLISECONDS = 60;

// How long code may compute once the quiet ticks are over, which take 150 to 200 ms.
const STOP_AFTER_MILLISECONDS = 400;
/**
 * The same limit while the code is inside Node's own library. It is longer, so that the code can leave that first and
 * no state of Node's is left half changed.
 */
const STOP_IN_NODE_AFTER_MILLISECONDS = 550;
const END_AFTER_MILLISECONDS = 600;
/** The limit for a handler's code that no review waits for, such as a controller. It may be slow for a good reason. */
const END_OUTSIDE_RULES_AFTER_MILLISECONDS = 10_000;

/** `EX_SOFTWARE` of sysexits.h. */
const EXIT_CODE = 70;

export interface WatchdogOptions {
  thread: Thread;
  currentRegistry: () => Registry;
  onStop: (handler: string) => void;
  log: Log;
}

/** Code that the interruptions have found running, with no heartbeat and no new turn in between. */
interface Stall {
  heartbeat: number;
  turnCount: number;
  culprit: SupervisedCall | string;
  milliseconds: number;
}

export class Watchdog {
  readonly #options: WatchdogOptions;
  readonly #shared = new Int32Array(new SharedArrayBuffer(2 * Int32Array.BYTES_PER_ELEMENT));
  /** The global through which the other thread calls `#onInterrupt`. */
  readonly #globalName = `usher-watchdog-${randomUUID()}`;
  #running: { worker: Worker; heartbeat: NodeJS.Timeout } | undefined;
  #isClosed = false;
  #stall: Stall | undefined;
  #lastSample = { cpu: 0, clock: 0 };

  constructor(options: WatchdogOptions) {
    this.#options = options;
  }

  /** Starts the thread, unless it runs already. Resolves once it is watching, or has failed to start. */
  async start(): Promise<void> {
    if (this.#running || this.#isClosed) return;
    const workerData: WatchdogData = {
      shared: this.#shared,
      slots: SLOTS,
      orders: ORDERS,
      expression: `globalThis['${this.#globalName}']()`,
      tickMilliseconds: TICK_MILLISECONDS,
      quietTicks: QUIET_TICKS,
    };
    const onError = (error: unknown): void =>
      this.#options.log.error(
        { reason: messageOf(error) },
        'the watchdog failed, so a handler that loops is not stopped',
      );
    try {
      // No flags or variables are passed on, since they could load the host's modules into this thread too.
      const options = { eval: true, workerData, execArgv: [], env: {}, stdout: true, stderr: true };
      const worker = new Worker(`(${String(watch)})()`, {
        ...options,
        resourceLimits: { maxYoungGenerationSizeMb: 1 },
      });
      const heartbeat = setInterval(() => Atomics.add(this.#shared, SLOTS.heartbeat, 1), HEARTBEAT_MILLISECONDS);
      this.#running = { worker, heartbeat: heartbeat.unref() };
      Object.defineProperty(globalThis, this.#globalName, { value: this.#onInterrupt, configurable: true });
      await new Promise((resolve) => worker.on('error', onError).once('online', resolve).once('exit', resolve));
      worker.unref();
    } catch (error) {
      this.#isClosed = true;
      onError(error);
    }
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    clearInterval(this.#running?.heartbeat);
    await this.#running?.worker.terminate();
    Reflect.deleteProperty(globalThis, this.#globalName);
  }

  /** Runs on the main thread, in the middle of whatever that was doing. So it changes nothing until it is sure. */
  readonly #onInterrupt = (): void => {
    let order: number = ORDERS.carryOn;
    try {
      if (!this.#isClosed) order = this.#examine();
    } finally {
      this.#give(order);
    }
    if (order === ORDERS.disconnect) exitProcess(EXIT_CODE);
  };

  #examine(): number {
    const { thread, currentRegistry, log } = this.#options;
    const charge = this.#sample();
    // The first frame is the expression that the other thread sent.
    const frames = currentFrames(this.#onInterrupt).slice(1);
    const call = runningCall(thread);

    // Inside an asynchronous scope, such as a timer's, a termination would corrupt Node's own stack of those.
    if (call && executionAsyncId() === 0) {
      const isInNode = frames[0]?.getFileName()?.startsWith('node:');
      const limit = isInNode ? STOP_IN_NODE_AFTER_MILLISECONDS : STOP_AFTER_MILLISECONDS;
      if (this.#charge(call, charge) < limit) return ORDERS.carryOn;
      this.#stop(call);
      return ORDERS.terminate;
    }

    const suspect = suspectIn(frames, currentRegistry(), thread);
    if (!suspect) return ORDERS.carryOn;
    const { handler, isInRule } = suspect;
    const limit = isInRule ? END_AFTER_MILLISECONDS : END_OUTSIDE_RULES_AFTER_MILLISECONDS;
    if (this.#charge(handler, charge) < limit) return ORDERS.carryOn;
    log.error({ handler }, 'a handler is looping where it cannot be stopped; ending the replica');
    return ORDERS.disconnect;
  }

  /** The time since the last interruption that went into computing. A starved or frozen process gets little or none. */
  #sample(): number {
    const { user, system } = process.cpuUsage();
    const last = this.#lastSample;
    const next = { cpu: (user + system) / 1000, clock: performance.now() };
    this.#lastSample = next;
    return Math.min(next.cpu - last.cpu, next.clock - last.clock, MAX_CHARGE_MILLISECONDS);
  }

  /** Adds to the time of the present stall, or begins a new one. Gives its time so far. */
  #charge(culprit: Stall['culprit'], milliseconds: number): number {
    const heartbeat = Atomics.load(this.#shared, SLOTS.heartbeat);
    const turnCount = this.#options.thread.turns.count;
    const stall = this.#stall;
    if (stall?.culprit === culprit && stall.heartbeat === heartbeat && stall.turnCount === turnCount) {
      stall.milliseconds += milliseconds;
      return stall.milliseconds;
    }
    this.#stall = { heartbeat, turnCount, culprit, milliseconds: 0 };
    return 0;
  }

  #stop(call: SupervisedCall): void {
    const { thread, onStop, log } = this.#options;
    this.#stall = undefined;
    Atomics.add(this.#shared, SLOTS.heartbeat, 1);
    thread.turns.abandon(() => {
      log.error({ handler: call.handler }, 'stopped a handler that kept computing');
      onStop(call.handler);
      call.supervisor.recoverFrom(call);
    });
  }

  /** Gives the other thread an order, and waits until one that acts on this thread has been carried out. */
  #give(order: number): void {
    Atomics.store(this.#shared, SLOTS.order, order);
    Atomics.notify(this.#shared, SLOTS.order);
    if (order !== ORDERS.carryOn) Atomics.wait(this.#shared, SLOTS.order, order);
  }
}
