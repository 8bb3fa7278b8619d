import { expect, test } from 'vitest';
import { loadSettings } from '../../src/config/settings.ts';
import type { Finding } from '../../src/core/finding.ts';
import { assumptionProbes } from '../../src/targets/snowflake/assumptions/probes.ts';
import type { SnowflakeConfig } from '../../src/targets/snowflake/sections.ts';
import { INT, insert } from '../support/events.ts';
import { firn } from '../support/firn.ts';
import { DeliveryRig, login, sharedStandin } from '../targets/snowflake/ingest/rig.ts';

const standin = sharedStandin();

test('firn check --deep passes what works, fails what does not, and leaves nothing behind', async () => {
  await using rig = new DeliveryRig(standin(), login(standin(), true));
  standin().faults.add({ match: /^CREATE TABLE .*AWKWARD_BOOLEAN/, action: 'fail', code: '001003' });
  const { exit, stdout } = await firn(['check', '--deep', '--json', '-c', rig.config]);
  const findings = stdout
    .trim()
    .split('\n')
    .map((line): Finding => JSON.parse(line));
  const [header, ...verdicts] = findings.filter(({ subject }) => subject === 'deep').map(({ message }) => message);
  expect(header).toMatch(/^firn \d/);
  expect(verdicts.filter((verdict) => !verdict.startsWith('pass: '))).toEqual([
    expect.stringMatching(/^FAIL: awkward boolean values.*SNOWFLAKE_SQL_FAILED/),
  ]);
  expect(verdicts.length).toBeGreaterThan(20);
  expect(verdicts.at(-1)).toMatch(/^pass: a live view/);
  expect(exit).toBe(2);
  const left = await Promise.all(
    ['SCHEMAS', 'OBJECTS', 'STAGES'].map((kind) => standin().query(`SHOW ${kind} IN DATABASE DB`)),
  );
  expect(
    left
      .flat()
      .map(({ name }) => name)
      .sort(),
  ).toEqual(['PUBLIC', '_FIRN']);
}, 180_000);

test('a delivery refuses to start while an assumption that it needs is false', async () => {
  await using streaming = new DeliveryRig(standin(), { 'firn.delivery': 'streaming' });
  await using merging = new DeliveryRig(standin(), login(standin(), true));
  const run = (rig: DeliveryRig) => rig.run([[insert(rig.table('t', { id: INT }), '1')]]);
  const { settings } = loadSettings(streaming.config);
  const probes = assumptionProbes(settings as unknown as SnowflakeConfig, { schema: 'S', pipeline: settings.pipeline });
  const probe = probes.find(({ claim }) => claim.includes('new column'));

  await probe?.record?.(false);
  await expect(run(streaming)).rejects.toMatchObject({ code: 'ASSUMPTION_FALSE', exit: 2 });
  await run(merging);
  await probe?.record?.(true);
  await run(streaming);
  expect([await merging.column('SELECT id FROM @.t'), await streaming.column('SELECT id FROM @.t')]).toEqual([
    '1',
    '1',
  ]);
});

test('live views refuse to start while an assumption that they need is false, and merging alone does not', async () => {
  await using rig = new DeliveryRig(standin(), {
    ...login(standin(), true),
    'firn.mode': 'merge',
    'firn.live': 'true',
  });
  const script = [[insert(rig.table('t', { id: INT }), '1')]];
  await rig.sql('CREATE SCHEMA IF NOT EXISTS DB._FIRN');
  await rig.sql('CREATE TABLE DB._FIRN._FIRN_FALSE_ONE_SNAPSHOT (UNUSED BOOLEAN)');
  await expect(rig.run(script)).rejects.toMatchObject({ code: 'ASSUMPTION_FALSE' });
  rig.set({ 'firn.live': 'false' });
  await rig.run(script);
  expect(await rig.column('SELECT id FROM @.t')).toBe('1');
});
