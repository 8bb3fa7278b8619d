import { readFileSync } from 'node:fs';
import { afterAll } from 'vitest';
import { Rig } from '../support/rig.ts';
import { targetContract } from '../targets/contract.ts';
import { equivalenceSuite } from '../targets/equivalence.ts';

const file = process.env.FIRN_LIVE_PROPERTIES;
if (!file) {
  throw new Error(
    'Set FIRN_LIVE_PROPERTIES to a file with the gg.eventhandler.snowflake.* lines of a scratch database.',
  );
}
const properties = readFileSync(file, 'utf8');

targetContract(() => properties);
equivalenceSuite(() => properties, 1);

afterAll(async () => {
  await using rig = new Rig(properties);
  for (const name of Rig.names) {
    await rig.sql(`DROP SCHEMA IF EXISTS ${name}`);
    for (const table of ['CHECKPOINT', 'STATE', 'REJECTS', 'BATCHES', 'TABLES'])
      await rig.sql(`DROP TABLE IF EXISTS _FIRN.${name}_${table}`);
    await rig.sql(`DROP STAGE IF EXISTS _FIRN.${name}_STAGE`);
  }
}, 3_600_000);
