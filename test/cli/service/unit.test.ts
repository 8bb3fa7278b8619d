import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { SHUTDOWN_MS } from '../../../src/operations/run/shutdown.ts';
import { installed } from '../../support/debian.ts';
import { Folder } from '../../support/folder.ts';
import { Shop } from './daemon.ts';

const UNIT = 'config/firn@.service';
const text = readFileSync(UNIT, 'utf8');
const setting = (name: string) => new RegExp(`^${name}=(.*)`, 'm').exec(text)?.[1] ?? '';

function analyze(...args: string[]): [status: number | null, output: string] {
  const { status, stdout, stderr } = spawnSync(installed('systemd-analyze', 'systemd'), args, { encoding: 'utf8' });
  return [status, stdout + stderr];
}

test('systemd-analyze has nothing to say about the unit, and would about a mistake in it', () => {
  expect(analyze('verify', UNIT)).toEqual([0, '']);
  using folder = new Folder();
  expect(analyze('verify', folder.write('firn@.service', text.replace('ProtectHome', 'ProtectHom')))[1]).toContain(
    'ProtectHom',
  );
});

test("the unit's exposure is at most 2 of 10", () => {
  expect(analyze('security', '--offline=true', '--threshold=20', UNIT)[0]).toBe(0);
});

test("the unit's command ends with a status that prevents a restart on bad configuration and on bad data", () => {
  using shop = new Shop();
  const command = setting('ExecStart')
    .replace('/usr/bin/env firn', `"${process.execPath}" "${process.env.FIRN_TEST_BINARY}"`)
    .replace('/etc/firn/%i', shop.folder.path('shop'));
  const exitOf = () =>
    String(spawnSync('sh', ['-c', command], { env: { ...process.env, FIRN_OPTIONS: '--once' } }).status);
  shop.folder.write('dirdat/changes1.json', '{"table": not JSON}\n');
  const onBadData = exitOf();
  shop.configure('firn.nonsense=1');
  expect([exitOf(), onBadData]).toEqual(setting('RestartPreventExitStatus').split(' '));
});

test('firn gives up on a shutdown before systemd or Docker would kill it', () => {
  const grace = parse(readFileSync('docker/compose.yaml', 'utf8')).services.firn.stop_grace_period;
  for (const seconds of [setting('TimeoutStopSec'), grace])
    expect(Number.parseInt(seconds, 10) * 1000).toBeGreaterThan(SHUTDOWN_MS);
});
