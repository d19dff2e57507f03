// Makes a controller of a capability's schedules. Each saves its progress as Pepr does, so that either can go on from there.
import { isRecord, own } from '../../base/json.js';
import { getOrCreate } from '../../base/maps.js';
import type { Controller, ReconcileContext } from '../../contract/controller.js';
import type { Part } from '../part.js';
import { runIn } from '../scope.js';
import { callAction } from './actions.js';
import type { PeprStore } from './store/storage.js';

const UNIT_SECONDS = { second: 1, seconds: 1, minute: 60, minutes: 60, hour: 3600, hours: 3600 };
const LEAST_SECONDS = 10;

export interface Schedule {
  /** Its progress is saved under this name. */
  name: string;
  every: number;
  unit: keyof typeof UNIT_SECONDS;
  run: () => unknown;
  /** The first run comes one interval after this. Default: when a replica starts to lead. */
  startTime?: Date;
  /** How many runs to make. Default: no limit. */
  completions?: number;
}

interface Progress {
  /** The term and the mode that it holds for. Runs that were dry do not count once the handler enforces. */
  term: AbortSignal;
  isDryRun: boolean | undefined;
  /** When the present interval began, in epoch milliseconds. */
  since: number;
  runsLeft: number | undefined;
}

/** Throws at load what Pepr would throw only in its watcher. */
export function checkSchedule({ name, every, unit, run, startTime }: Schedule): void {
  const refuse = (problem: string): never => {
    throw new Error(`OnSchedule ${JSON.stringify(name)}: ${problem}`);
  };
  if (typeof name !== 'string') refuse('name: is missing; give it one');
  if (typeof run !== 'function') refuse('run: must be a function');
  const seconds = own(UNIT_SECONDS, unit) ?? refuse('unit: must be seconds, minutes or hours');
  if (!(every > 0)) refuse('every: must be a number above 0');
  if (seconds === 1 && every < LEAST_SECONDS) refuse(`every: must be ${LEAST_SECONDS} seconds or more`);
  if (startTime && Number.isNaN(new Date(startTime).getTime())) refuse('startTime: must be a valid Date');
}

/** `schedules` may grow after the load, as when the Store's `onReady` adds one. */
export function scheduleController(part: Part, schedules: Schedule[], store: PeprStore): Controller {
  const visits = new Map<Schedule, Visit>();
  function visitAll(context: ReconcileContext): number[] {
    return schedules.map((one) => getOrCreate(visits, one, () => visitOf(part, one, store))(context));
  }
  return {
    name: `${part.site.name}-schedules`,
    includeNamespaces: '*',
    reconcile(context) {
      const waits = runIn({ link: part.link, reconcile: context }, () => visitAll(context));
      // Come back within the shortest interval, to find a schedule that has been added meanwhile.
      return { requeueAfterSeconds: Math.min(LEAST_SECONDS, ...waits) };
    },
  };
}

/** Runs a schedule if it is due. Gives the seconds until its next run. */
type Visit = (context: ReconcileContext) => number;

function visitOf(part: Part, schedule: Schedule, store: PeprStore): Visit {
  const { name, every, unit, startTime } = schedule;
  const interval = every * UNIT_SECONDS[unit] * 1000;
  let progress: Progress | undefined;
  let isFinished = false;

  function resume({ signal: term, isDryRun }: ReconcileContext): Progress {
    const saved = readSaved(store.getItem(name));
    const since = Math.max(Date.now(), startTime ? new Date(startTime).getTime() : 0);
    return { term, isDryRun, ...(saved ?? { since, runsLeft: schedule.completions }) };
  }

  return (context) => {
    if (isFinished) return Infinity;
    if (progress?.term !== context.signal || progress.isDryRun !== context.isDryRun) progress = resume(context);
    const wait = progress.since + interval - Date.now();
    if (wait > 0) return wait / 1000;
    if (progress.runsLeft === 0) {
      // As in Pepr, nothing is left of a finished schedule, so it begins afresh in the next process.
      isFinished = !context.isDryRun;
      store.removeItem(name);
      return Infinity;
    }

    const about = { handler: part.site.name, action: 'OnSchedule', schedule: name };
    // As in Pepr, a run is not awaited.
    void callAction({ scope: { link: part.link, reconcile: context }, log: context.log, about }, () => schedule.run());
    progress.since = Date.now();
    if (progress.runsLeft !== undefined) progress.runsLeft--;
    const lastTimestamp = new Date(progress.since);
    store.setItem(name, JSON.stringify({ completions: progress.runsLeft, startTime, lastTimestamp, name }));
    return interval / 1000;
  };
}

/** The progress in a saved entry. One that cannot be read counts as none, so that the schedule still runs. */
function readSaved(text: string | null): Pick<Progress, 'since' | 'runsLeft'> | undefined {
  let saved: unknown;
  try {
    saved = JSON.parse(text ?? '');
  } catch {
    return undefined;
  }
  if (!isRecord(saved)) return undefined;
  const since = Date.parse(String(saved.lastTimestamp));
  const runsLeft = typeof saved.completions === 'number' ? saved.completions : undefined;
  return Number.isNaN(since) ? undefined : { since: Math.min(since, Date.now()), runsLeft };
}
