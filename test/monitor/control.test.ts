import { chmodSync, existsSync, linkSync, mkdirSync, renameSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { expect, test } from 'vitest';
import { askDaemon, controlPath, serveControl } from '../../src/monitor/control.ts';
import { trailError } from '../../src/sources/goldengate/trail/errors.ts';
import { Folder } from '../support/folder.ts';

const answering = (who: string) => ({ who: async () => who });

test('a request gets its answer or its error, until the daemon leaves', async () => {
  using folder = new Folder();
  const path = controlPath({ dir: folder.root, name: 'shop' });
  expect(await askDaemon(path, 'echo')).toBeNull();
  const control = await serveControl(path, {
    echo: async (args) => args,
    fail: () => Promise.reject(trailError('TRAIL_GAP', 'gone', { place: 'tr1', fix: 'Restore it.' })),
    hang: () => new Promise(() => {}),
  });
  const big = { text: 'é\n'.repeat(100_000) };
  expect(statSync(dirname(path)).mode & 0o777).toBe(0o700);
  expect(await askDaemon(path, 'echo', big)).toEqual(big);
  await expect(askDaemon(path, 'fail')).rejects.toMatchObject({ code: 'TRAIL_GAP', place: 'tr1', fix: 'Restore it.' });
  await expect(askDaemon(path, 'toString')).rejects.toMatchObject({ code: 'USAGE' });
  await expect(askDaemon(path, 'hang', null, 50)).rejects.toMatchObject({ code: 'DAEMON_SILENT' });
  await control.close();
  expect(existsSync(path)).toBe(false);
});

test('a socket that a dead daemon left means no daemon, and the next one takes its place', async () => {
  using folder = new Folder();
  const path = controlPath({ dir: folder.root, name: 'shop' });
  const dead = await serveControl(path, answering('dead'));
  linkSync(path, `${path}.kept`);
  await dead.close();
  renameSync(`${path}.kept`, path);
  expect(await askDaemon(path, 'who')).toBeNull();
  const next = await serveControl(path, answering('next'));
  expect(await askDaemon(path, 'who')).toBe('next');
  await next.close();
});

test("a replaced daemon leaves its successor's socket alone", async () => {
  using folder = new Folder();
  const path = controlPath({ dir: folder.root, name: 'shop' });
  const [old, next] = [await serveControl(path, answering('old')), await serveControl(path, answering('next'))];
  await old.close();
  expect(await askDaemon(path, 'who')).toBe('next');
  await next.close();
});

test('pipelines in a folder too deep for a socket path stay apart', async () => {
  using folder = new Folder();
  const names = ['a', 'b'];
  const pathOf = (name: string) => controlPath({ dir: folder.path('深'.repeat(40)), name });
  const controls = await Promise.all(names.map((name) => serveControl(pathOf(name), answering(name))));
  expect(await Promise.all(names.map((name) => askDaemon(pathOf(name), 'who')))).toEqual(names);
  for (const control of controls) await control.close();
});

test('a folder that others can enter is refused', async () => {
  using folder = new Folder();
  const path = controlPath({ dir: folder.root, name: 'shop' });
  mkdirSync(dirname(path));
  chmodSync(dirname(path), 0o755);
  await expect(serveControl(path, {})).rejects.toMatchObject({ code: 'CONTROL_UNAVAILABLE' });
});
