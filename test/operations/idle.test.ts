import { describe, expect, test } from 'vitest';
import { loadSettings } from '../../src/config/settings.ts';
import { silentLog } from '../../src/core/log.ts';
import { Memo } from '../../src/monitor/memo.ts';
import { openTarget } from '../../src/operations/open.ts';
import type { RunChoices } from '../../src/operations/run/choices.ts';
import { openPipeline } from '../../src/operations/run/pipeline.ts';
import { Hook } from '../monitor/hook.ts';
import { Site } from '../sources/goldengate/trail/site.ts';
import * as mongodb from '../sources/mongodb/pipeline.ts';
import * as mysql from '../sources/mysql/pipeline.ts';
import * as postgres from '../sources/postgres/pipeline.ts';
import { eventually } from '../support/firn.ts';
import { login, sharedStandin } from '../targets/snowflake/ingest/rig.ts';

const standin = sharedStandin();

/** Runs as `firn run --once` does, and returns whether any of its statements needed a warehouse. */
async function wakes(config: string, choices: RunChoices = {}): Promise<boolean> {
  const before = standin().statements.length;
  const once = { start: { kind: 'default' }, once: true, ...choices } as const;
  await (await openPipeline(loadSettings(config).settings, silentLog, once)).run(new AbortController().signal);
  const sent = standin().statements.slice(before);
  return sent.some((statement) => statement.wakes);
}

const column = async (sql: string) => (await standin().query(sql)).flatMap(Object.values).join(' ');

describe('a run from a trail', () => {
  const properties = (name: string) =>
    Object.entries({ ...login(standin(), true), 'firn.name': name, 'firn.source.tables': `${name}.t` })
      .map((property) => `${property.join('=')}\n`)
      .join('');
  const record = (table: string, id: number) => ({ table, op_type: 'I', op_ts: '2026-01-01 00:00:00', after: { id } });

  test('wakes the warehouse only for a change of its tables, or of its settings', async () => {
    using site = new Site(properties('quiet')).append(record('quiet.t', 1));
    const { file } = site.settings;
    expect([await wakes(file), await wakes(file)]).toEqual([true, false]);
    site.append(record('quiet.other', 1));
    expect(await wakes(file)).toBe(false);
    site.append(record('quiet.t', 2));
    expect([await wakes(file), await wakes(file)]).toEqual([true, false]);
    expect(await column('SELECT id FROM quiet.t ORDER BY id')).toBe('1 2');
    site.configure(`${properties('quiet')}firn.live=true`);
    expect([await wakes(file), await wakes(file)]).toEqual([true, false]);
    expect(await column('SELECT id FROM quiet.t_live ORDER BY id')).toBe('1 2');
  });

  test('goes by the checkpoint itself once another process has claimed it', async () => {
    using site = new Site(properties('moved')).append(record('moved.t', 1));
    const { file } = site.settings;
    await wakes(file);
    // This one takes the pipeline back to its beginning, and leaves no copy.
    const other = await openTarget(site.settings, silentLog);
    await other.claim();
    await other.query('DELETE FROM moved.t');
    await other.query('UPDATE _FIRN.moved_CHECKPOINT SET SOURCE_POSITION = NULL');
    const successor = await openTarget(site.settings, silentLog);
    await successor.claim().finally(() => successor.close());
    await expect(other.checkpointCopies?.leave('')).rejects.toMatchObject({ code: 'CHECKPOINT_MOVED' });
    expect(await other.checkpointCopies?.find()).toBeNull();
    expect(await wakes(file)).toBe(true);
    expect(await column('SELECT id FROM moved.t')).toBe('1');
    expect(await other.teardown().finally(() => other.close())).toContain('_FIRN.MOVED_IDLE');
  });
});

describe('a run from PostgreSQL', () => {
  const server = postgres.sharedServer(18, { synchronous_commit: 'off', max_slot_wal_keep_size: '64MB' });

  test('raises and clears alerts with nothing to apply', async () => {
    await using pipeline = await postgres.Pipeline.on(server());
    using hook = await Hook.start();
    const { sql, config } = pipeline;
    pipeline.set(login(standin(), true));
    await sql.run('CREATE TABLE quiet (id int PRIMARY KEY)');
    await wakes(config);
    // An open transaction keeps the slot from letting the log go.
    await sql.run('BEGIN', "SELECT pg_logical_emit_message(true, 'noise', repeat('x', 49 * 1024 * 1024))");
    await wakes(config);
    pipeline.set({ 'firn.alert.webhook': hook.url });
    const earlier = [{ kind: 'stopped' }, { kind: 'drifted', table: 'public.quiet' }].map((each) => ({
      ...each,
      detail: '',
    }));
    await new Memo(loadSettings(config).settings.pipeline, 'alerts', silentLog).write(earlier);
    expect((await pipeline.firn('run', '--once')).stderr).toContain('there is nothing to apply');
    expect(hook.events.sort()).toEqual(['drifted resolved', 'sourceLog firing', 'stopped resolved']);
    await sql.run('ROLLBACK');
  });

  test('wakes it for a row, a column, a table, and a log that the slot must let go', async () => {
    await using pipeline = await postgres.Pipeline.on(server());
    const { sql, config } = pipeline;
    pipeline.set({ ...login(standin(), true), 'firn.postgres.idleLogLimit': '1m' });
    await sql.run('CREATE TABLE t (id int PRIMARY KEY)', 'INSERT INTO t VALUES (1)');
    expect([await wakes(config), await wakes(config), await wakes(config)]).toEqual([true, false, false]);
    for (const change of [
      'INSERT INTO t VALUES (2)',
      'ALTER TABLE t ADD COLUMN n int DEFAULT 7',
      'CREATE TABLE u (id int PRIMARY KEY)',
      "SELECT pg_logical_emit_message(true, 'noise', repeat('x', 1500000))",
    ]) {
      await sql.run(change);
      expect([await wakes(config), await wakes(config)], change).toEqual([true, false]);
    }
    expect(await column('SELECT id, n FROM public.t ORDER BY id')).toBe('1 7 2 7');
  });
});

describe('a run from MySQL', () => {
  const server = mysql.sharedServer('mariadb');

  test('wakes it for a row, and for a binlog file that the server may purge', async () => {
    await using pipeline = await mysql.Pipeline.on(server(), login(standin(), true));
    const { sql, config, database } = pipeline;
    await sql.run('CREATE TABLE t (id int PRIMARY KEY)', 'INSERT INTO t VALUES (1)');
    expect([await wakes(config), await wakes(config)]).toEqual([true, false]);
    for (const change of ['INSERT INTO t VALUES (2)', 'FLUSH BINARY LOGS']) {
      await sql.run(change);
      expect([await wakes(config), await wakes(config)], change).toEqual([true, false]);
    }
    expect(await column(`SELECT id FROM ${database}.t ORDER BY id`)).toBe('1 2');
  });
});

describe('a run from MongoDB', () => {
  const server = mongodb.sharedServer({ version: '8.0' });

  test('wakes it for a document, and for a position that the oplog may leave behind', async () => {
    // Each server numbers its databases from one, and the other sources' pipelines are in the same account.
    const names = { 'firn.name': 'documents', 'firn.source.tables': '@.notes' };
    using pipeline = new mongodb.Pipeline(server(), { ...login(standin(), true), ...names });
    const { config, database } = pipeline;
    const notes = await pipeline.create('notes', [{ _id: 1 }]);
    expect([await wakes(config), await wakes(config)]).toEqual([true, false]);
    await notes.insertOne({ _id: 2 });
    expect([await wakes(config), await wakes(config)]).toEqual([true, false]);
    expect(await column(`SELECT _id FROM ${database}.notes ORDER BY _id`)).toBe('1 2');

    const { at } = await pipeline.position();
    pipeline.set({ 'firn.mongodb.idleCheckpointInterval': '1s' });
    await eventually(async () => {
      await pipeline.db.collection('other').insertOne({});
      expect(await wakes(config)).toBe(true);
    }, 20_000);
    expect((await pipeline.position()).at).toBeGreaterThan(at);
  });
});
