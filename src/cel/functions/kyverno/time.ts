// Kyverno's `time` library.
import { clockOf, FIRST_TIME, MILLISECOND, timestamp, type Time } from '../time.js';
import type { Functions } from '../../values.js';

/** Rounds down to a multiple of `step`. Like Go, it counts from the year 1. */
function truncate(time: Time, { identity: step }: Time): Time {
  return step > 0 ? timestamp(time.identity - ((time.identity - FIRST_TIME) % step), time.detail) : time;
}

function toCron(time: Time): string {
  const clock = clockOf(time, time.detail);
  const fields = [clock.getUTCMinutes(), clock.getUTCHours(), clock.getUTCDate(), clock.getUTCMonth() + 1];
  return [...fields, clock.getUTCDay()].join(' ');
}

export const CLOCK: Functions = {
  'time::now(): dyn': () => timestamp(BigInt(Date.now()) * MILLISECOND, 0),
  'time::truncate(timestamp, duration): dyn': truncate,
  'time::toCron(timestamp): string': toCron,
};
