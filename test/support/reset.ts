import { aroundAll, vi } from 'vitest';

// A worker runs file after file, so that packages load once and stay compiled. Our own modules start afresh.
const environment = { ...process.env };

// Unlike an `afterAll`, this also runs when one of the file's own hooks has thrown.
aroundAll(async (runFile) => {
  await runFile();
  vi.resetModules();
  vi.useRealTimers();
  vi.restoreAllMocks();
  vi.unstubAllGlobals();
  vi.unstubAllEnvs();
  for (const name of Object.keys(process.env)) delete process.env[name];
  Object.assign(process.env, environment);
});
