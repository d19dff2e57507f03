import { afterEach, expect, test, vi } from 'vitest';
import { createLog } from '../../src/server/log.js';

afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

test('each line has its own time, also across the end of a second and when the clock is set back', () => {
  const times = [
    '2030-12-31T23:59:59.007Z',
    '2030-12-31T23:59:59.999Z',
    '2031-01-01T00:00:00.000Z',
    '2031-01-01T00:00:00.040Z',
    '2030-12-31T23:59:58.040Z',
  ];
  const write = vi.spyOn(process.stdout, 'write').mockReturnValue(true);
  const log = createLog('info');
  for (const time of times) {
    vi.setSystemTime(time);
    log.info({}, 'a line');
  }
  expect(write.mock.calls.map(([line]) => JSON.parse(line).time)).toEqual(times);
});
