import { resolve } from 'node:path';
import { defineConfig } from 'vitest/config';
import { IS_LONG_RUN } from './test/support/long.ts';
import { SlowFirst } from './test/support/sequence.ts';

const LONG_ONLY = IS_LONG_RUN ? [] : ['test/interop/fakesnow.test.ts'];

const shared = {
  isolate: false,
  runner: 'test/support/runner.ts',
  setupFiles: ['test/support/reset.ts', 'test/support/seed.ts'],
  execArgv: ['--import', resolve('test/support/typescript-in-threads.mjs')],
  testTimeout: 120_000,
  hookTimeout: 600_000,
  // The default of one second would make `expect.poll` depend on the machine's load.
  expect: { poll: { timeout: 60_000 } },
  // Without these, importing the Snowflake driver or a cloud SDK contacts cloud metadata addresses.
  env: {
    SNOWFLAKE_DISABLE_PLATFORM_DETECTION: 'true',
    AWS_EC2_METADATA_DISABLED: 'true',
    METADATA_SERVER_DETECTION: 'none',
  },
};

export default defineConfig({
  test: {
    reporters: ['default', './test/support/reporter.ts'],
    globalSetup: ['test/support/build.ts'],
    // Many tests wait on timers and servers, so a third worker keeps two cores busy.
    maxWorkers: 3,
    sequence: { sequencer: SlowFirst },
    projects: [
      {
        test: {
          ...shared,
          name: 'main',
          include: ['test/**/*.test.ts'],
          exclude: ['test/interop/**', 'test/live/**'],
        },
      },
      { test: { ...shared, name: 'interop', include: ['test/interop/**/*.test.ts'], exclude: LONG_ONLY } },
      { test: { ...shared, name: 'live', include: ['test/live/**/*.test.ts'] } },
    ],
  },
});
