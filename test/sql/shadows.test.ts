import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { SERVERS, type Server } from '../proof/servers.ts';
import { Replica } from '../sources/database/replica.ts';
import type { FaultRule } from '../standin/faults.ts';
import { type Standin, startStandin } from '../standin/index.ts';
import { copied, event, INT, ROLL, TEXT } from '../support/events.ts';
import { firn } from '../support/firn.ts';
import { IS_LONG_RUN } from '../support/long.ts';
import { Rig, snowflakeProperties } from '../support/rig.ts';

const ROWS = 300;
const INTO_SHADOW = /^COPY INTO \S*_COPY_/;
const CLONE_INTO_PLACE = /CLONE .* COPY GRANTS$/;

let server: Server;
beforeAll(async () => {
  server = await SERVERS.PostgreSQL();
}, 600_000);
afterAll(() => server?.[Symbol.asyncDispose]());

function replicaOn(standin: Standin | undefined, properties = {}): Promise<Replica> {
  return Replica.on(server, { 'firn.postgres.sliceRows': 100, 'firn.retries': 0, ...properties }, standin);
}

async function createTables({ sql }: Replica, ...names: string[]): Promise<void> {
  for (const name of names) {
    await sql.run(
      `CREATE TABLE ${name} (id int PRIMARY KEY, v text)`,
      `INSERT INTO ${name} SELECT id, 'v' || id FROM generate_series(1, ${ROWS}) id`,
      `ANALYZE ${name}`,
    );
  }
}

async function shadowsIn(standin: Standin): Promise<unknown[]> {
  return (await standin.query("SHOW TABLES LIKE '%_COPY_%' IN SCHEMA DB._FIRN")).map(({ name }) => name);
}

/** The tables whose copied rows went through a statement other than the COPY that loaded them. */
function rewritten({ statements }: Standin): string[] {
  return statements.flatMap(({ sql }) => /^INSERT INTO \S*"(\w+)" .* FROM \S*_COPY_/s.exec(sql)?.[1] ?? []).sort();
}

describe('on Snowflake', () => {
  /** Leaves the target's tables created and empty, and their copies unfinished. */
  async function interrupt(replica: Replica, standin: Standin, loads: number): Promise<void> {
    await failEachTime(replica, standin, { action: 'kill-session', match: INTO_SHADOW, skip: loads });
  }

  /** Runs firn until its retries end. Returns how often it met the fault. */
  async function failEachTime(replica: Replica, standin: Standin, rule: FaultRule): Promise<number> {
    const fault = standin.faults.add({ ...rule, times: Number.POSITIVE_INFINITY });
    expect((await replica.start({ once: true }).ended)?.retry).toBe(true);
    fault.remove();
    return fault.hits;
  }

  test('a first copy is loaded once and cloned into place, and its table keeps all that was set on it', async () => {
    await using standin = await startStandin();
    await using replica = await replicaOn(standin);
    const tables = ['governed', 'plain', 'required', 'streamed'];
    await createTables(replica, ...tables);
    await interrupt(replica, standin, tables.length);
    const allowed = `(v VARCHAR) RETURNS VARCHAR -> CASE WHEN CURRENT_ROLE() IN ('PUBLIC') THEN v END`;
    for (const sql of [
      `CREATE MASKING POLICY DB.PUBLIC.MASK AS ${allowed}`,
      `CREATE ROW ACCESS POLICY DB.PUBLIC.OWN_ROWS AS ${allowed}`,
      'CREATE TAG DB.PUBLIC.PII',
      'GRANT APPLY MASKING POLICY ON ACCOUNT TO ROLE PUBLIC',
      'GRANT SELECT ON TABLE DB.PUBLIC.GOVERNED TO ROLE ANALYST',
      'ALTER TABLE DB.PUBLIC.GOVERNED ALTER COLUMN V SET MASKING POLICY DB.PUBLIC.MASK',
      "ALTER TABLE DB.PUBLIC.GOVERNED ALTER COLUMN ID SET TAG DB.PUBLIC.PII = 'id'",
      "ALTER TABLE DB.PUBLIC.GOVERNED ALTER COLUMN V COMMENT 'a value'",
      'ALTER TABLE DB.PUBLIC.GOVERNED ADD ROW ACCESS POLICY DB.PUBLIC.OWN_ROWS ON (V)',
      "ALTER TABLE DB.PUBLIC.GOVERNED SET TAG DB.PUBLIC.PII = 'all'",
      "ALTER TABLE DB.PUBLIC.GOVERNED SET COMMENT = 'it''s ours'",
      'ALTER TABLE DB.PUBLIC.GOVERNED SET DATA_RETENTION_TIME_IN_DAYS = 30',
      'ALTER TABLE DB.PUBLIC.REQUIRED ALTER COLUMN V SET NOT NULL',
      'CREATE OR REPLACE STREAM DB.PUBLIC.NEWS ON TABLE DB.PUBLIC.STREAMED APPEND_ONLY = TRUE',
    ])
      await standin.query(sql);
    const properties = async () => [
      await standin.query("SELECT GET_DDL('TABLE', 'DB.PUBLIC.GOVERNED')"),
      await standin.query("SELECT GET_DDL('TABLE', 'DB.PUBLIC.REQUIRED')"),
      await standin.query('SHOW GRANTS ON TABLE DB.PUBLIC.GOVERNED'),
      await standin.query('SHOW PARAMETERS IN TABLE DB.PUBLIC.GOVERNED'),
    ];
    const before = await properties();

    const changes = tables.map((table) => `UPDATE ${table} SET id = -id WHERE id IN (1, ${ROWS})`);
    expect(await replica.sync(...changes)).toBeUndefined();
    await replica.expectEqual(...tables);
    expect(await properties()).toEqual(before);
    expect(JSON.stringify(before)).toMatch(/MASK.*OWN_ROWS.*ours.*NOT NULL.*ANALYST.*30/);
    expect(Number((await standin.query('SELECT COUNT(*) AS N FROM DB.PUBLIC.NEWS'))[0]?.N)).toBeGreaterThanOrEqual(
      ROWS,
    );
    expect(rewritten(standin)).toEqual(['REQUIRED', 'STREAMED']);
    // Only the rows that changed during a copy are written by statements: one revision of each shadow table.
    const writes = standin.statements.flatMap(({ sql }) => /^(INSERT|DELETE) \w+ \S*_COPY_/.exec(sql)?.[1] ?? []);
    expect(writes).toEqual(tables.flatMap(() => ['DELETE', 'INSERT']));
    expect(await standin.query("SHOW TABLES LIKE 'PLAIN' IN SCHEMA DB.PUBLIC")).toEqual([
      expect.objectContaining({ kind: 'TABLE' }),
    ]);
    expect(await shadowsIn(standin)).toEqual([]);
  });

  test('a publish that is cut short is finished once, with the changes made during the copy', async () => {
    await using standin = await startStandin();
    await using replica = await replicaOn(standin, { 'firn.retries': 1 });
    await createTables(replica, 't');
    await interrupt(replica, standin, 1);
    await replica.sql.run('DELETE FROM t WHERE id = 1', "UPDATE t SET v = 'new' WHERE id = 2");

    expect(await failEachTime(replica, standin, { action: 'kill-session', match: CLONE_INTO_PLACE })).toBe(2);
    expect(await replica.target('SELECT id FROM @.t')).toEqual([]);
    expect((await firn(['verify', '-c', replica.config])).stderr).toContain('BATCH_PENDING');
    await failEachTime(replica, standin, { action: 'kill-session', match: CLONE_INTO_PLACE, when: 'after' });
    await replica.expectEqual('t');

    // What no clone can keep has come since the commit, so the rows are inserted after all.
    await standin.query('ALTER TABLE DB.PUBLIC.T ALTER COLUMN V SET NOT NULL');
    expect(await replica.sync("INSERT INTO t VALUES (1, 'again')")).toBeUndefined();
    await replica.expectEqual('t');
    expect(rewritten(standin)).toEqual(['T']);
    expect(await shadowsIn(standin)).toEqual([]);
  });

  test('a first copy of many small tables takes at most three statements a table', async () => {
    const count = IS_LONG_RUN ? 500 : 100;
    await using standin = await startStandin();
    await using replica = await replicaOn(standin, { 'gg.handler.snowflake.fileRollInterval': '3m' });
    const tables = Array.from({ length: count }, (_, n) => `small_${n}`);
    await replica.createTables(...tables);
    expect(await replica.sync()).toBeUndefined();
    expect(standin.statements.length).toBeLessThanOrEqual(3 * count);
    await replica.expectEqual('small_0', `small_${count - 1}`);
  }, 600_000);
});

test('a copy for Snowflake is cut into files, which one statement loads', async () => {
  await using standin = await startStandin();
  await using rig = new Rig(snowflakeProperties(standin.jdbcUrl));
  const t = rig.table('t', { id: INT, v: TEXT });
  const rows = ['1', '2', '3'].map((id) => copied(t, id, 'v'.repeat(9 * 2 ** 20)));
  await rig.run([[event('copyStart', t), ...rows, ROLL], [event('publish', t)]]);
  const loads = standin.statements.filter(({ sql }) => sql.startsWith('COPY INTO'));
  expect(loads.map(({ sql }) => [INTO_SHADOW.test(sql), sql.match(/\.avro/g)?.length])).toEqual([[true, 2]]);
  expect(await rig.sql('SELECT COUNT(*) FROM @.t')).toEqual([['3']]);
});

test.for([
  ['through a shadow', [ROLL]],
  ['in one batch', []],
] as const)('on Snowflake, the rows of a first copy %s are written once, in every mode', async ([, roll]) => {
  await using standin = await startStandin();
  await using rig = new Rig(snowflakeProperties(standin.jdbcUrl));
  const tables = (['firn', 'fivetran'] as const).flatMap((conventions) => [
    ...(['merge', 'softDelete', 'history'] as const).map((mode) =>
      rig.table(`${conventions}_${mode.toLowerCase()}`, { id: INT, v: TEXT }, { target: { conventions, mode } }),
    ),
    rig.table(`${conventions}_keyless`, { id: INT, v: TEXT }, { key: [], target: { conventions, mode: 'merge' } }),
  ]);
  // Each row then fills a file.
  const target = await rig.open();
  Object.assign(target.rules, { copyFileBytes: 1 });
  const rows = tables.flatMap((t) => [event('copyStart', t), copied(t, '1', 'a'), copied(t, '2', 'b')]);
  await rig.run([[...rows, ...roll], tables.map((t) => event('publish', t))], { target });

  const inserts = standin.statements.filter(({ sql }) =>
    /^(INSERT|MERGE) INTO \S*"(FIRN|FIVETRAN)_|^INSERT INTO \S*_COPY_/.test(sql),
  );
  expect(inserts.map(({ sql }) => sql)).toEqual([]);
  for (const { name } of tables)
    expect(await rig.sql(`SELECT id, v FROM @.${name} ORDER BY id`), name).toEqual([
      ['1', 'a'],
      ['2', 'b'],
    ]);
  const current = "_FIVETRAN_ACTIVE AND _FIVETRAN_START < _FIVETRAN_SYNCED AND _FIVETRAN_END > '9999-01-01'";
  expect(await rig.sql(`SELECT COUNT(*) FROM @.fivetran_history WHERE ${current}`)).toEqual([['2']]);
  expect(await rig.sql('SELECT COUNT(DISTINCT _FIVETRAN_ID) FROM @.fivetran_keyless')).toEqual([['2']]);
});

describe.for(['DuckDB', 'Snowflake'])('on %s', (target) => {
  test('values that outgrow their columns late in a copy are kept, as are the rows before them', async () => {
    await using standin = await startStandin();
    await using replica = await replicaOn(target === 'Snowflake' ? standin : undefined);
    await replica.sql.run(
      'CREATE TABLE t (id int PRIMARY KEY, n numeric, big numeric, d numeric(5, 2))',
      `INSERT INTO t SELECT id, id + 0.123456789012345678, id + 0.5, 1 FROM generate_series(1, ${ROWS}) id`,
      `INSERT INTO t VALUES (${ROWS + 1}, 1e30, 1e60, 'NaN')`,
      'ANALYZE t',
    );
    expect(await replica.sync()).toBeUndefined();
    expect(await firn(['verify', '-c', replica.config])).toMatchObject({ exit: 0 });
    expect(await replica.target('SELECT big AS "big" FROM @.t WHERE id = 1')).toEqual([{ big: '1.5' }]);
    expect(rewritten(standin)).toEqual([]);
  });
});

describe('on DuckDB', () => {
  const shadowTables = "SELECT table_name FROM duckdb_tables() WHERE table_name LIKE '%_COPY_%'";

  test('a copy is renamed into place with its comments and views, unless the table has an index', async () => {
    await using rig = new Rig('');
    const tables = ['plain', 'indexed'].map((name) => rig.table(name, { id: INT }));
    const copyOf = (id: string) => [
      [...tables.flatMap((t) => [event('copyStart', t), copied(t, id)]), ROLL],
      [...tables.flatMap((t) => [copied(t, '9'), event('publish', t)]), ROLL],
    ];
    await rig.run(copyOf('1'));
    await rig.sql("COMMENT ON TABLE @.plain IS 'ours'");
    await rig.sql('CREATE VIEW @.v AS FROM @.plain');
    await rig.sql('CREATE INDEX by_id ON @.indexed (id)');
    await rig.run([...copyOf('1'), ...copyOf('2')]);
    for (const name of ['v', 'indexed']) expect(await rig.sql(`FROM @.${name} ORDER BY id`)).toEqual([['2'], ['9']]);
    const kept = "SELECT comment, index_count FROM duckdb_tables() WHERE table_name IN ('plain', 'indexed') ORDER BY 2";
    expect(await rig.sql(kept)).toEqual([
      ['ours', '0'],
      [null, '1'],
    ]);
    expect(await rig.sql(shadowTables)).toEqual([]);
  });

  test('a copy that the first release left unfinished begins again, and its shadow table is dropped', async () => {
    await using rig = new Rig('');
    const t = rig.table('t', { id: INT });
    await rig.run([[event('copyStart', t), ROLL]]);
    await rig.sql(`CREATE TABLE _FIRN.${rig.name}_COPY_0123456789AB AS SELECT NULL::VARCHAR AS mask, '7' AS c0`);
    await rig.run([[], [event('copyStart', t), copied(t, '1'), ROLL], [event('publish', t)]]);
    expect(await rig.sql('FROM @.t')).toEqual([['1']]);
    expect(await rig.sql(shadowTables)).toEqual([]);
  });
});
