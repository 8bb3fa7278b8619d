import { spawnSync } from 'node:child_process';
import { symlinkSync } from 'node:fs';
import { resolve } from 'node:path';
import { expect, test } from 'vitest';
import { Folder } from './folder.ts';

const support = (name: string) => JSON.stringify(resolve('test/support', name));
const IMPORTS = `import { execFileSync } from 'node:child_process';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { requirePrograms } from ${support('tools.ts')};`;

const LACKING_A_TOOL = {
  'import.test.ts': `requirePrograms('mvn'); test('a', () => {});`,
  'hook.test.ts': `describe('with a server', () => {
      let server;
      beforeAll(() => requirePrograms('micromamba'));
      afterAll(() => server.stop());
      test('a', () => {});
    });
    test('without one', () => {});`,
  'body.test.ts': `test('a', () => execFileSync('openssl'));`,
};

/** Runs these test files with the runner and the reporter, on an empty PATH. */
function runWithNoTools(files: Record<string, string>, env: Record<string, string> = {}) {
  using folder = new Folder();
  for (const [name, source] of Object.entries(files)) folder.write(name, `${IMPORTS}\n${source}`);
  const options = `runner: ${support('runner.ts')}, reporters: [${support('reporter.ts')}], isolate: false, maxWorkers: 1`;
  folder.write('vitest.config.mjs', `export default { test: { ${options} } };`);
  symlinkSync(resolve('node_modules'), folder.path('node_modules'));
  const { status, stdout } = spawnSync(process.execPath, ['node_modules/vitest/vitest.mjs', 'run', '--no-cache'], {
    cwd: folder.root,
    env: { PATH: '', ...env },
    encoding: 'utf8',
  });
  return { status, stdout, totals: stdout.trimEnd().split('\n').at(-1) };
}

test('what lacks a tool is skipped, and listed with the way to get the tool', () => {
  const { status, stdout, totals } = runWithNoTools(LACKING_A_TOOL);
  expect([status, totals]).toEqual([0, '1 passed, 0 failed, 2 skipped']);
  expect(stdout).toMatch(/lack of mvn\. Install .*\n {2}import\.test\.ts/);
  expect(stdout).toMatch(/lack of micromamba\. Install .*\n {2}hook\.test\.ts/);
  expect(stdout).toMatch(/lack of openssl\. Install .*\n {2}body\.test\.ts/);
});

test('under CI each of those is a failure', () => {
  const { status, totals } = runWithNoTools(LACKING_A_TOOL, { CI: 'true' });
  expect([status, totals]).toEqual([1, '1 passed, 3 failed, 1 skipped']);
});

test('a missing tool hides no earlier failure, and an unknown program is no tool', () => {
  const { status, totals } = runWithNoTools({
    'faults.test.ts': `test('a', () => { expect.soft(1).toBe(2); requirePrograms('git'); });
      test('b', () => execFileSync('misspelt'));`,
  });
  expect([status, totals]).toEqual([1, '0 passed, 2 failed, 0 skipped']);
});
