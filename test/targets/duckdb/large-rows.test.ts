import { describe, expect, test } from 'vitest';
import type { Table } from '../../../src/core/table.ts';
import { Pipeline, sharedServer, succeeded } from '../../sources/postgres/pipeline.ts';
import { copied, event, INT, insert, ROLL, TEXT, truncate, update } from '../../support/events.ts';
import { firn } from '../../support/firn.ts';
import { longTest } from '../../support/long.ts';
import { Rig } from '../../support/rig.ts';

const server = sharedServer(15);

/** `digests` is the length of each body, in pieces of 32 bytes. */
const insertLarge = (from: number, to: number, digests = 32_768) =>
  `INSERT INTO t SELECT id, 0, repeat(md5(id::text), ${digests}) FROM generate_series(${from}, ${to}) id`;

/** How a table of large rows is made and replicated. */
interface Kind {
  readonly key: boolean;
  readonly mode: 'merge' | 'softDelete' | 'history';
  /** Run in the target after the first copy. */
  readonly ddl?: readonly string[];
}

const KINDS: Record<string, Kind> = {
  'a table in history mode': { key: true, mode: 'history' },
  'a table with no key': { key: false, mode: 'merge' },
  'a table in softDelete mode': { key: true, mode: 'softDelete' },
  'a table with indexes': {
    key: true,
    mode: 'merge',
    ddl: ['ALTER TABLE public.t ADD PRIMARY KEY (id)', 'CREATE INDEX by_n ON public.t (n)'],
  },
};

async function withLargeRows(rows: number): Promise<Pipeline> {
  const pipeline = await Pipeline.on(server());
  pipeline.set({ 'gg.handler.snowflake.fileRollInterval': '3m', 'firn.retries': 0 });
  await pipeline.sync('CREATE TABLE t (id int PRIMARY KEY, n int, body text)', insertLarge(1, rows));
  return pipeline;
}

async function expectRows(pipeline: Pipeline, rows: number, n: number): Promise<void> {
  succeeded(await pipeline.firn('verify'));
  const [found] = await pipeline.target('SELECT count(*) AS rows, sum(n) AS n FROM public.t');
  expect([Number(found?.rows), Number(found?.n)]).toEqual([rows, n]);
}

/** Copies a table, updates a few rows and then all, copies it again, and verifies it. No step may fail or block it. */
async function copyUpdateAndVerify({ key, mode, ddl = [] }: Kind, rows: number, digests: number, memory: string) {
  await using pipeline = await Pipeline.on(server());
  pipeline.set({
    'gg.handler.snowflake.fileRollInterval': '3m',
    'firn.retries': 0,
    'firn.duckdb.memory': memory,
    'firn.table.public.t.mode': mode,
  });
  const run = async (...args: string[]) => {
    const outcome = await firn([...args, '-c', pipeline.config]);
    expect(outcome.exit, outcome.stderr + outcome.stdout).toBe(0);
    expect(outcome.stderr).not.toMatch(/memory/i);
  };
  const sync = async (...statements: string[]) => {
    await pipeline.sql.run(...statements);
    await run('run', '--once');
  };
  await sync(
    `CREATE TABLE t (id int ${key ? 'PRIMARY KEY' : ''}, n int, body text)`,
    `ALTER TABLE t REPLICA IDENTITY ${key ? 'DEFAULT' : 'FULL'}`,
    insertLarge(1, rows, digests),
  );
  for (const statement of ddl) await run('sql', statement);
  await sync('UPDATE t SET n = 1 WHERE id % 25 = 0', 'DELETE FROM t WHERE id = 1');
  await sync('UPDATE t SET n = n + 1');
  await run('verify');
  await run('resync', 'public.t');
  await sync();
  await run('verify');

  const updated = Math.floor(rows / 25);
  const stored = { merge: rows - 1, softDelete: rows, history: 3 * rows - 2 + updated }[mode];
  const whole = `SELECT count(*) AS rows FROM public.t WHERE body = repeat(md5(id::text), ${digests})`;
  expect(await pipeline.target(whole)).toEqual([{ rows: String(stored) }]);
  const indexes = await pipeline.target("SELECT index_count FROM duckdb_tables() WHERE table_name = 't'");
  expect(indexes).toEqual([{ index_count: String(ddl.length) }]);
}

describe.for(Object.entries(KINDS))('%s', ([, kind]) => {
  test('may have more large values than DuckDB has memory', () => copyUpdateAndVerify(kind, 270, 8192, '64m'));

  longTest('may have 600 rows of 1 MB', () => copyUpdateAndVerify(kind, 600, 32_768, '512m'), 900_000);
});

test.for([
  ['in place', 0, '512m'],
  ['by a rewrite of the table', 50, '48m'],
] as const)('changes made %s keep the large values that they leave out', async ([, addedRows, memory]) => {
  await using pipeline = await Pipeline.on(server());
  pipeline.set({
    'firn.table.public.soft.mode': 'softDelete',
    'firn.table.public.history.mode': 'history',
    'firn.duckdb.memory': memory,
    'firn.retries': 0,
  });
  const tables = ['history', 'keyless', 'partial', 'soft', 'whole'];
  const onEach = (...statements: string[]) =>
    tables.flatMap((table) => statements.map((statement) => statement.replace('@', table)));
  const large = (seed: string) => `repeat(md5(${seed}), 3000)`;
  await pipeline.sync(
    ...onEach(
      'CREATE TABLE @ (id int PRIMARY KEY, n int, note text, body text, data bytea)',
      'ALTER TABLE @ ALTER body SET STORAGE EXTERNAL, ALTER data SET STORAGE EXTERNAL',
      `INSERT INTO @ SELECT id, 0, 'a', CASE WHEN id < 10 THEN ${large('id::text')} ELSE 'small' END, ${large("'d'")}::bytea FROM generate_series(1, 12) id`,
    ),
    'ALTER TABLE whole REPLICA IDENTITY FULL',
    'ALTER TABLE keyless DROP CONSTRAINT keyless_pkey, REPLICA IDENTITY FULL',
    'INSERT INTO keyless SELECT * FROM keyless',
  );
  await pipeline.sync(
    'BEGIN',
    'DELETE FROM keyless WHERE ctid = (SELECT min(ctid) FROM keyless WHERE id = 9)',
    ...onEach(
      "UPDATE @ SET n = id, note = CASE WHEN id > 1 THEN 'b' END",
      `UPDATE @ SET body = ${large("'new'")} WHERE id IN (2, 10)`,
      'UPDATE @ SET body = NULL WHERE id = 3',
      'UPDATE @ SET id = 20 WHERE id = 4',
      'UPDATE @ SET id = 4 WHERE id = 5',
      'DELETE FROM @ WHERE id = 6',
      `UPDATE @ SET note = ${large("'note'")} WHERE id = 7`,
      "UPDATE @ SET body = body || '' WHERE id = 8",
      "UPDATE @ SET body = 'other' WHERE id = 11",
      "INSERT INTO @ VALUES (13, 13, 'c', 'new', NULL)",
      `INSERT INTO @ (id, body) SELECT 100 + id, repeat(md5(id::text), 9000) FROM generate_series(1, ${addedRows}) id`,
    ),
    'COMMIT',
  );
  const rows = 'SELECT id, n, md5(note) AS note, md5(body) AS body, md5(data) AS data FROM public.@';
  for (const table of tables) {
    const current = { soft: ' WHERE NOT _FIRN_DELETED', history: ' WHERE _FIRN_VALID_TO IS NULL' }[table] ?? '';
    const expected = await pipeline.sql.run(`${rows.replace('@', table)} ORDER BY id`);
    expect(await pipeline.target(`${rows.replace('@', table)}${current} ORDER BY id`), table).toEqual(expected);
  }
  const deleted = await pipeline.target(
    'SELECT id, strlen(body) AS size FROM public.soft WHERE _FIRN_DELETED ORDER BY id',
  );
  expect(deleted).toEqual([5, 6].map((id) => ({ id: String(id), size: '96000' })));
});

describe('a transaction with more large values than DuckDB has memory', () => {
  const bodyOf = (id: number) => String(id).padStart(2 ** 18, '.');
  const insertsInto = (t: Table) => Array.from({ length: 200 }, (_, id) => insert(t, String(id), bodyOf(id), '[]'));
  const tableIn = (rig: Rig) => rig.table('t', { id: INT, rowid: TEXT, doc: { kind: 'json' } });

  test('is applied whole or not at all, to a table that keeps all that was set on it', async () => {
    await using rig = new Rig('firn.duckdb.memory=48m');
    const t = tableIn(rig);
    const doc = JSON.stringify({ text: bodyOf(0) });
    await rig.sql(`CREATE SCHEMA ${rig.name}; CREATE TABLE @.t (id bigint PRIMARY KEY, rowid text, doc json,
        twice bigint AS (2 * id), note text DEFAULT 'ours', CHECK (id <> 199 OR note <> 'ours'));
      CREATE INDEX by_note ON @.t (note); COMMENT ON INDEX @.by_note IS 'i'; COMMENT ON TABLE @.t IS 't';
      CREATE VIEW @.v AS FROM @.t`);
    const properties =
      "SELECT sql, comment FROM duckdb_tables() WHERE schema_name <> '_FIRN' UNION SELECT sql, comment FROM duckdb_indexes() ORDER BY 1";
    const before = await rig.sql(properties);
    const first = [insert(t, '-1', 'small', doc), ROLL];
    await expect(rig.run([first, insertsInto(t)])).rejects.toThrow(/CHECK constraint/);
    expect(await rig.sql('SELECT id FROM @.v')).toEqual([['-1']]);

    const orphan = update(t, ['-2', undefined, undefined], ['-2', bodyOf(-2), undefined]);
    await rig.run([first, [...insertsInto(t).slice(0, -1), orphan]]);
    const whole = `SELECT COUNT(*) FROM @.v WHERE rowid = lpad(id::text, ${2 ** 18}, '.') AND twice = 2 * id AND note = 'ours'`;
    expect(await rig.sql(whole)).toEqual([['199']]);
    expect(await rig.sql('SELECT doc FROM @.v WHERE id = -1')).toEqual([[doc]]);
    expect(await rig.sql('SELECT ORIGINAL FROM @_REJECTS')).toEqual([
      [JSON.stringify({ id: '-2', rowid: bodyOf(-2) })],
    ]);
    expect(await rig.sql(properties)).toEqual(before);
  });

  test('is tried again by a rewrite, if only an index makes it write them', async () => {
    await using rig = new Rig('firn.duckdb.memory=48m');
    const t = { ...tableIn(rig), target: { mode: 'softDelete' as const } };
    await rig.run([insertsInto(t)]);
    await rig.sql('CREATE INDEX by_deleted ON @.t (_FIRN_DELETED)');
    await expect(rig.run([[], [truncate(t)]])).rejects.toMatchObject({ code: 'DUCKDB_UNAVAILABLE' });
    await rig.run([[], [truncate(t)]], { retries: 1 });
    expect(await rig.sql(`SELECT COUNT(*) FROM @.t WHERE _FIRN_DELETED AND strlen(rowid) = ${2 ** 18}`)).toEqual([
      ['200'],
    ]);
  });

  test('is refused for a table that a foreign key refers to', async () => {
    await using rig = new Rig('firn.duckdb.memory=48m');
    await rig.sql(`CREATE SCHEMA ${rig.name}; CREATE TABLE @.t (id bigint PRIMARY KEY, rowid text, doc json);
      CREATE TABLE @.child (id bigint REFERENCES @.t (id))`);
    await expect(rig.run([insertsInto(tableIn(rig))])).rejects.toMatchObject({ code: 'DUCKDB_TRANSACTION_TOO_LARGE' });
    expect(await rig.sql('SELECT COUNT(*) FROM @.t')).toEqual([['0']]);
  });
});

test('in a file with large rows, firn itself joins the row groups of a table of small rows', async () => {
  await using rig = new Rig();
  const t = rig.table('t', { id: INT });
  const copy = [event('copyStart', t), copied(t, '0'), event('publish', t)];
  await rig.run([copy]);
  await rig.sql(
    'CREATE TABLE _FIRN.LARGE_ROWS (SINCE timestamptz); CREATE TABLE small (id int); SET max_vacuum_tasks = 0',
  );
  await rig.sql(Array.from({ length: 70 }, (_, id) => `INSERT INTO small VALUES (${id}); CHECKPOINT`).join('; '));
  const groups = "SELECT COUNT(DISTINCT row_group_id) FROM pragma_storage_info('small')";
  expect(await rig.sql(groups)).toEqual([['70']]);
  await rig.run([copy, copy]);
  expect(await rig.sql(groups)).toEqual([['1']]);
  expect(await rig.sql('SELECT COUNT(*), SUM(id) FROM small')).toEqual([['70', '2415']]);
});

longTest(
  '600 rows of 1 MB are copied, updated and verified within the default memory',
  async () => {
    await using pipeline = await withLargeRows(600);
    await pipeline.sync('UPDATE t SET n = 1', 'UPDATE t SET id = 0 WHERE id = 300', 'DELETE FROM t WHERE id = 1');
    await expectRows(pipeline, 599, 599);
    // These updates carry the large values, which have not changed.
    await pipeline.sync("UPDATE t SET n = 2, body = body || ''");
    await expectRows(pipeline, 599, 2 * 599);
  },
  600_000,
);

longTest(
  'so are 6,000',
  async () => {
    await using pipeline = await withLargeRows(6000);
    await pipeline.sync('UPDATE t SET n = 1');
    await expectRows(pipeline, 6000, 6000);
  },
  1_800_000,
);

longTest(
  'large rows may come in one transaction, however many',
  async () => {
    await using pipeline = await withLargeRows(0);
    await pipeline.sync(insertLarge(1, 300));
    await pipeline.sync('UPDATE t SET n = 1');
    await expectRows(pipeline, 300, 300);
    await pipeline.sync(insertLarge(301, 900));
    await expectRows(pipeline, 900, 300);
  },
  900_000,
);
