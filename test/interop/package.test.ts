import { execFile } from 'node:child_process';
import { cpSync, existsSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { delimiter, resolve } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { condaBin } from '../support/conda.ts';
import { Folder } from '../support/folder.ts';
import { longTest } from '../support/long.ts';

const TIMEOUT = 600_000;
const DEMO_PASSED = "Every value equals the shop's own";
const folder = new Folder();
const checkout = folder.path('checkout');

async function run(cwd: string, command: string, ...args: string[]): Promise<string> {
  // npm passes its project's settings down in the environment, where they would point back at this checkout.
  const inherited = Object.entries(process.env).filter(([name]) => !/^npm_(package|config_local_prefix)/.test(name));
  const env = {
    ...Object.fromEntries(inherited),
    npm_config_audit: 'false',
    npm_config_fund: 'false',
    npm_config_prefer_offline: 'true',
  };
  return (await promisify(execFile)(command, args, { cwd, env, maxBuffer: 1 << 26 })).stdout;
}

async function demoAfterInstalling(project: string, source: string): Promise<string> {
  folder.write(`${project}/package.json`, '{}');
  await run(folder.path(project), 'npm', 'install', source);
  return run(folder.path(project), folder.path(project, 'node_modules/.bin/firn'), 'demo');
}

/** A clone that borrows this checkout's packages, which saves installing them. */
async function cloneWithPackages(name: string): Promise<string> {
  await run(folder.root, 'git', 'clone', checkout, name);
  symlinkSync(resolve('node_modules'), folder.path(name, 'node_modules'));
  return folder.path(name);
}

// A repository of the files as they are now, so that changes are tested before they are committed.
beforeAll(async () => {
  const files = (await run('.', 'git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard')).split('\0');
  for (const file of files.filter(existsSync)) cpSync(file, `${checkout}/${file}`);
  await run(checkout, 'git', 'init');
  await run(checkout, 'git', 'add', '.');
  await run(checkout, 'git', '-c', 'user.name=test', '-c', 'user.email=test@example.com', 'commit', '-m', 'Snapshot');
});
afterAll(() => folder[Symbol.dispose](), TIMEOUT);

test('a clone with the packages installed builds and runs the demo', { timeout: TIMEOUT }, async () => {
  expect(await run(await cloneWithPackages('clone'), 'npm', 'run', 'demo')).toContain(DEMO_PASSED);
});

test("the packed product installs and runs the demo on the container's version of Node", {
  timeout: TIMEOUT,
}, async () => {
  const major = /^FROM node:(\d+)-/m.exec(readFileSync('docker/Dockerfile', 'utf8'))?.[1];
  const node = condaBin(`nodejs=${major}`);
  const tarball = await run(await cloneWithPackages('packed'), 'npm', 'pack', '--silent');

  vi.stubEnv('PATH', `${node}${delimiter}${process.env.PATH}`);
  onTestFinished(() => void vi.unstubAllEnvs());
  expect(await run(folder.root, 'node', '--version')).toMatch(new RegExp(`^v${major}\\.`));
  expect(await demoAfterInstalling('on-lts', folder.path('packed', tarball.trim()))).toContain(DEMO_PASSED);
});

// npm takes the same steps for a git URL: it installs a clone's packages, builds it, packs it and installs that.
longTest('a fresh clone runs the demo, and packs a tarball that runs it elsewhere', async () => {
  await run(checkout, 'npm', 'ci');
  expect(await run(checkout, 'npm', 'run', 'demo')).toContain(DEMO_PASSED);
  await run(checkout, 'npm', 'pack', '--pack-destination', folder.root);
  const tarball = readdirSync(folder.root).find((name) => name.endsWith('.tgz'));
  expect(await demoAfterInstalling('from-tarball', folder.path(`${tarball}`))).toContain(DEMO_PASSED);
});

longTest('an install from a git URL runs the demo', async () => {
  expect(await demoAfterInstalling('from-git', `git+file://${checkout}`)).toContain(DEMO_PASSED);
});
