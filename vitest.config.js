import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';

// These limits only end a hung test. No test asserts on time.
const SHORT_LIMITS = { testTimeout: 60_000, hookTimeout: 60_000, expect: { poll: { timeout: 20_000 } } };
const LONG_LIMITS = {
  testTimeout: 180_000,
  hookTimeout: 180_000,
  expect: { poll: { timeout: 60_000, interval: 200 } },
};

// Node imports what is built as it is, which is quicker than passing it through Vite.
const server = { deps: { external: [/\/dist\//] } };

const EACH_FILE = 'test/support/each-file.ts';
const OWN_FOLDERS = ['test/e2e/**', 'test/node/**', 'test/package/**', 'test/release/**'];
const PROCESS_TESTS = 'test/**/*.process.test.ts';

// CONTRIBUTING.md says which suite a test belongs to.
const suites = [
  {
    name: 'unit',
    include: ['test/**/*.test.ts'],
    exclude: [...OWN_FOLDERS, PROCESS_TESTS],
    setupFiles: [EACH_FILE, 'test/support/no-processes.ts'],
    // These files share processes, since loading usher anew takes longer than most of them do.
    isolate: false,
    ...SHORT_LIMITS,
  },
  { name: 'process', include: [PROCESS_TESTS], exclude: OWN_FOLDERS, server, ...SHORT_LIMITS },
  { name: 'e2e', include: ['test/e2e/**/*.test.ts'], server, ...LONG_LIMITS },
  { name: 'release', include: ['test/release/*.test.ts'], server, ...LONG_LIMITS },
  // A cluster holds one install, so these files take turns.
  { name: 'node', include: ['test/node/*.test.ts'], server, fileParallelism: false, ...LONG_LIMITS },
  { name: 'package', include: ['test/package/**/*.test.ts'], testTimeout: 900_000, hookTimeout: 900_000 },
];

// At least three files run at once, even on two cores, since a test often waits for a timer or for another process.
const maxWorkers = Math.max(3, availableParallelism() - 1);

const projects = suites.map((suite) => ({ test: { setupFiles: [EACH_FILE], ...suite } }));

export default defineConfig({ test: { maxWorkers, projects } });
