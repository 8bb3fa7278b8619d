import { expect, test } from 'vitest';
import { INT, insert } from '../support/events.ts';
import { Rig, snowflakeProperties } from '../support/rig.ts';
import { startS3 } from '../support/seaweedfs.ts';
import { WHOLE_GROUP } from '../targets/snowflake/failover/pair.ts';
import { staged } from '../targets/snowflake/stage/contract.ts';
import { evolvingScript, ICEBERG, VOLUME } from '../targets/snowflake/stage/iceberg.ts';
import { parsesInSqlfluff } from './support/sqlfluff.ts';

const SHAPES = [
  /^CREATE OR REPLACE STAGE .* STORAGE_INTEGRATION/,
  /^CREATE OR REPLACE STAGE .* ENDPOINT/,
  /^ALTER STAGE .* SET DIRECTORY/,
  /^ALTER STAGE .* REFRESH/,
  /^LIST /,
  /^DESCRIBE INTEGRATION/,
  /^CREATE ICEBERG TABLE/,
  ...['ADD COLUMN', 'DROP COLUMN', 'RENAME COLUMN', 'RENAME TO', 'SET DATA TYPE'].map(
    (action) => new RegExp(`^ALTER ICEBERG TABLE .* ${action}`),
  ),
  ...['STAGES', 'ICEBERG TABLES', 'EXTERNAL VOLUMES', 'FAILOVER GROUPS', 'DATABASES IN', 'PIPES'].map(
    (what) => new RegExp(`^SHOW ${what}`),
  ),
  /VERIFY_EXTERNAL_VOLUME/,
];

/** In Snowflake's reference, but not in sqlfluff's grammar. Only the stand-in parses these. */
const UNKNOWN = /^SHOW .*FAILOVER GROUP|^ALTER STAGE .* SET DIRECTORY|URL = 's3compat:/;

/** The grammar lacks these words too, but can judge the rest of their statements. */
const withoutUnknownWords = (sql: string) => sql.replace(/(?<=^ALTER) ICEBERG| CATALOG_SYNC = '\w+'| COLLATE ''$/g, '');

test("the statements of stages, Iceberg tables and failover parse in sqlfluff's grammar", {
  timeout: 600_000,
}, async () => {
  await using s3 = await startS3();
  await using it = await staged(s3);
  const { standin } = it;
  for (const sql of [
    VOLUME,
    `CREATE FAILOVER GROUP dr ${WHOLE_GROUP}`,
    'CREATE CATALOG INTEGRATION polaris ENABLED = TRUE',
  ])
    await standin.query(sql);
  const internal = `${snowflakeProperties(standin.jdbcUrl)}firn.stage.retention=1d\nfirn.failover.stageFiles=true\n`;
  const iceberg = `${it.properties}${ICEBERG}firn.iceberg.catalogSync=polaris\n`;
  for (const properties of [iceberg, internal, it.properties.replace(/.*storageIntegration.*/, '')]) {
    await using rig = new Rig(`${properties}firn.failover.group=dr`);
    const script = properties === iceberg ? evolvingScript(rig) : [[insert(rig.table('t', { id: INT }), '1')]];
    await rig.run(script, { dropsColumns: true });
    const target = await rig.open();
    await target.check().finally(() => target.close());
  }

  const sent = standin.statements.map(({ sql }) => sql);
  expect(SHAPES.filter((shape) => !sent.some((sql) => shape.test(sql)))).toEqual([]);
  const known = sent.filter((sql) => SHAPES.some((shape) => shape.test(sql)) && !UNKNOWN.test(sql));
  expect(await parsesInSqlfluff(known.map(withoutUnknownWords))).toEqual([]);
});
