// Timestamps and durations. Both count nanoseconds, as in Kubernetes, which a Date cannot hold.
import { fail, INTL_STEPS, spend } from '../budget.js';
import { cannotConvert } from './numbers.js';
import { Opaque, toInt, type Functions } from '../values.js';

/** A number of nanoseconds. A timestamp counts them from 1970, and keeps its zone's offset in minutes. */
export type Time = Opaque<bigint, number>;

export const MILLISECOND = 1_000_000n;
const SECOND = 1000n * MILLISECOND;
const UNITS = {
  ns: 1n,
  us: 1000n,
  µs: 1000n,
  μs: 1000n,
  ms: MILLISECOND,
  s: SECOND,
  m: 60n * SECOND,
  h: 3600n * SECOND,
};
/** A timestamp lies in the years 1 to 9999. */
export const FIRST_TIME = -62_135_596_800n * SECOND;
const END_OF_TIME = 253_402_300_800n * SECOND;

export const duration = (nanoseconds: bigint): Time => new Opaque('duration', toInt(nanoseconds), 0);
export const timestamp = (nanoseconds: bigint, offset: number): Time =>
  nanoseconds >= FIRST_TIME && nanoseconds < END_OF_TIME
    ? new Opaque('timestamp', nanoseconds, offset)
    : fail('timestamp overflow');

const floorDivide = (a: bigint, b: bigint): bigint => a / b - (a % b < 0 ? 1n : 0n);
const minutesOf = (sign: string = '+', hours: string = '0', minutes: string = '0'): number =>
  (sign === '-' ? -1 : 1) * (Number(hours) * 60 + Number(minutes));

function parseDuration(text: string): Time {
  const body = text.replace(/^[+-]/, '');
  let [total, length] = [0n, 0];
  // The two signs for micro are escaped, since a bundle that is all ASCII loads faster.
  for (const [part, whole = '', fraction = '', unit] of body.matchAll(
    /(\d{0,30})(?:\.(\d{0,30}))?([nu\u00b5\u03bcm]?s|m|h)/gy,
  )) {
    if (whole + fraction === '') break;
    spend(1);
    total += (BigInt(whole + fraction) * UNITS[unit as keyof typeof UNITS]) / 10n ** BigInt(fraction.length);
    length += part.length;
  }
  const isValid = body === '0' || (length > 0 && length === body.length && total < 2n ** 63n);
  return isValid
    ? duration(text.startsWith('-') ? -total : total)
    : cannotConvert('string', 'google.protobuf.Duration');
}

const RFC_3339 = /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:[.,](\d+))?(?:Z|([+-])([01]\d|2[0-4]):([0-5]\d|60))$/;

function parseTimestamp(text: string): Time {
  const [, local = '', fraction = '', ...zone] = RFC_3339.exec(text) ?? [];
  const date = new Date(`${local}Z`);
  // Date takes 30 February for 2 March, so see whether it gives the same day back.
  if (!local || !date.toJSON()?.startsWith(local)) cannotConvert('string', 'google.protobuf.Timestamp');
  const offset = minutesOf(...zone);
  const milliseconds = BigInt(date.getTime() - offset * 60_000);
  return timestamp(milliseconds * MILLISECOND + BigInt(fraction.slice(0, 9).padEnd(9, '0')), offset);
}

/** A Date whose UTC fields show the time at that offset. */
export const clockOf = ({ identity }: Time, offset: number): Date =>
  new Date(Number(floorDivide(identity, MILLISECOND)) + offset * 60_000);

export function formatTime(time: Time): string {
  const { type, identity, detail: offset } = time;
  if (type === 'duration') {
    spend(INTL_STEPS);
    const seconds = Number(identity / SECOND) + Number(identity % SECOND) / 1e9;
    return `${seconds.toLocaleString('en', { useGrouping: false, maximumFractionDigits: 20 })}s`;
  }
  const nanoseconds = String(identity - floorDivide(identity, SECOND) * SECOND).padStart(9, '0');
  const zone = `${offset < 0 ? '-' : '+'}${new Date(Math.abs(offset) * 60_000).toISOString().slice(11, 16)}`;
  const clock = clockOf(time, offset).toISOString().slice(0, 19);
  return `${clock}${`.${nanoseconds}`.replace(/\.?0*$/, '')}${offset === 0 ? 'Z' : zone}`;
}

/** The offset in minutes that a zone, such as `Europe/Paris` or `+02:00`, has at that time. */
function offsetIn(zone: string, time: Time): number {
  let written = zone;
  if (!zone.includes(':')) {
    spend(INTL_STEPS);
    try {
      const format = new Intl.DateTimeFormat('en', { timeZone: zone || 'UTC', timeZoneName: 'longOffset' });
      // Before standard time, an offset could have seconds too.
      written = format.format(clockOf(time, 0)).split('GMT')[1]?.slice(0, 6) || '0:0';
    } catch {
      fail(`unknown time zone: ${zone}`);
    }
  }
  const [, ...parts] = /^([+-])?(\d{1,6}):(\d{1,6})$/.exec(written) ?? fail(`unknown time zone: ${zone}`);
  return minutesOf(...parts);
}

const FIELDS: Record<string, (clock: Date) => number> = {
  getFullYear: (clock) => clock.getUTCFullYear(),
  getMonth: (clock) => clock.getUTCMonth(),
  getDate: (clock) => clock.getUTCDate(),
  getDayOfMonth: (clock) => clock.getUTCDate() - 1,
  getDayOfWeek: (clock) => clock.getUTCDay(),
  getDayOfYear: (clock) => (clock.getTime() - new Date(clock).setUTCMonth(0, 1)) / 86_400_000,
  getHours: (clock) => clock.getUTCHours(),
  getMinutes: (clock) => clock.getUTCMinutes(),
  getSeconds: (clock) => clock.getUTCSeconds(),
  getMilliseconds: (clock) => clock.getUTCMilliseconds(),
};

export const TIME: Functions = {
  'duration(string): dyn': parseDuration,
  'duration(duration): dyn': (time: Time) => time,
  'timestamp(string): dyn': parseTimestamp,
  'timestamp(int): dyn': (seconds: bigint) => timestamp(seconds * SECOND, 0),
  'timestamp(timestamp): dyn': (time: Time) => time,
  'string(duration): string': formatTime,
  'string(timestamp): string': formatTime,
  'int(duration): int': ({ identity }: Time) => identity,
  'int(timestamp): int': ({ identity }: Time) => floorDivide(identity, SECOND),
  '+(duration, duration): dyn': (a: Time, b: Time) => duration(a.identity + b.identity),
  '+(timestamp, duration): dyn': (a: Time, b: Time) => timestamp(a.identity + b.identity, a.detail),
  '+(duration, timestamp): dyn': (a: Time, b: Time) => timestamp(a.identity + b.identity, b.detail),
  '-_(duration): dyn': ({ identity }: Time) => duration(-identity),
  '-(duration, duration): dyn': (a: Time, b: Time) => duration(a.identity - b.identity),
  '-(timestamp, timestamp): dyn': (a: Time, b: Time) => duration(a.identity - b.identity),
  '-(timestamp, duration): dyn': (a: Time, b: Time) => timestamp(a.identity - b.identity, a.detail),
  'duration.getHours(): int': ({ identity }: Time) => identity / UNITS.h,
  'duration.getMinutes(): int': ({ identity }: Time) => identity / UNITS.m,
  'duration.getSeconds(): int': ({ identity }: Time) => identity / SECOND,
  'duration.getMilliseconds(): int': ({ identity }: Time) => identity / MILLISECOND,
  ...Object.fromEntries(
    Object.entries(FIELDS).flatMap(([name, read]) =>
      Object.entries({
        [`timestamp.${name}(): int`]: (time: Time) => BigInt(read(clockOf(time, 0))),
        [`timestamp.${name}(string): int`]: (time: Time, zone: string) =>
          BigInt(read(clockOf(time, offsetIn(zone, time)))),
      }),
    ),
  ),
};
