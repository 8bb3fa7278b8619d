import { appendFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { loadSettings } from '../../src/config/settings.ts';
import { silentLog } from '../../src/core/log.ts';
import { openPipeline } from '../../src/operations/run/pipeline.ts';
import { ending, Pipeline, sharedServer, succeeded } from '../sources/postgres/pipeline.ts';
import { startStandin } from '../standin/index.ts';
import { eventually, firn, type Outcome, rowsOf } from '../support/firn.ts';
import { Folder } from '../support/folder.ts';
import { inLongRun } from '../support/long.ts';
import { tamper, verify } from './verify/reports.ts';

const placeIn = ({ logs }: Outcome) => String(logs.findLast(({ level }) => level === 'error')?.place);

async function rejectsOf(config: string, ...args: string[]): Promise<Record<string, string>[]> {
  const { stdout } = succeeded(await firn(['rejects', 'list', '-c', config, '--json', ...args]));
  return stdout.split('\n').flatMap((line) => (line ? [JSON.parse(line)] : []));
}

describe('PostgreSQL', () => {
  const server = sharedServer(15);

  test('skip gets past the transaction that stopped firn, records it without secrets, and duplicates nothing', async () => {
    await using pipeline = await Pipeline.on(server());
    pipeline.set({
      'firn.onBadValue': 'stop',
      'firn.source.excludeColumns': 'public.t.secret',
      'firn.hash.columns': 'public.t.email',
      'firn.hash.key': 'a-key-of-at-least-thirty-two-characters',
    });
    await pipeline.sync(
      'CREATE TABLE t (id int PRIMARY KEY, n numeric, secret text, email text); INSERT INTO t VALUES (1, 1)',
    );
    await pipeline.sql.run(
      'INSERT INTO t VALUES (2, 2)',
      "DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (3, 'NaN', 'hunter2', 'ann@example.org')",
      'INSERT INTO t VALUES (1, 10)',
    );
    const stopped = await pipeline.firn('run', '--once');
    expect(ending(stopped)).toEqual([3, 'BAD_VALUE']);
    expect(succeeded(await pipeline.firn('skip', placeIn(stopped))).stdout).toContain('2 records of public.t');
    await pipeline.sync();
    expect(await pipeline.target('SELECT id, n::int AS n FROM public.t ORDER BY id')).toEqual([
      { id: '1', n: '10' },
      { id: '2', n: '2' },
    ]);
    const originals = (await rejectsOf(pipeline.config, '--kind', 'skip')).map(({ original }) => original).sort();
    expect(originals.map((original) => JSON.parse(original ?? '').operation)).toEqual(['delete', 'insert']);
    expect(originals[1]).toMatch(/"after":\{"id":"3","n":"NaN","email":"[0-9a-f]{64}"\}/);
    expect(ending(await pipeline.firn('skip', placeIn(stopped)))).toEqual([2, 'SKIP_NOT_FOUND']);
  }, 300_000);

  test('a paused table stays as it is, through a restart, while others go on, until its resync', async () => {
    await using pipeline = await Pipeline.on(server());
    await pipeline.sync(
      'CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY); INSERT INTO a VALUES (1)',
    );
    await using first = pipeline.start();
    await eventually(() => expect(first.stderr).toContain('resuming'));
    succeeded(await pipeline.firn('pause', 'a'));
    await pipeline.sql.run('INSERT INTO a VALUES (2); INSERT INTO b VALUES (2)');
    await pipeline.becomesEqual('b');
    succeeded(await first.stop());
    await pipeline.sync('DELETE FROM a WHERE id = 1; INSERT INTO b VALUES (3)');
    await pipeline.expectEqual('b');
    expect(await pipeline.target('SELECT id FROM public.a')).toEqual([{ id: '1' }]);
    expect(await pipeline.rejects()).toMatchObject([{ KIND: 'pause', TABLE_NAME: 'public.a' }]);
    const paused = await verify(pipeline.config);
    expect([paused.exit, paused.tables.map(({ status }) => status)]).toEqual([1, ['unchecked', 'equal']]);

    succeeded(await pipeline.firn('resync', 'a'));
    await pipeline.sync('INSERT INTO a VALUES (4)');
    await pipeline.expectEqual('a');
  }, 300_000);

  test.each(['DuckDB', ...inLongRun('Snowflake')])(
    'on %s, replay through the daemon fills a widened column, keeps a newer value, and keeps what does not fit',
    async (kind) => {
      await using pipeline = await Pipeline.on(server());
      await using standin = kind === 'Snowflake' ? await startStandin() : undefined;
      if (standin) pipeline.writeTo(standin);
      pipeline.set({ 'firn.onBadValue': 'record' });
      const alter = (statement: string) => (standin ? standin.query(statement) : tamper(pipeline.config, statement));
      await alter('CREATE SCHEMA IF NOT EXISTS public');
      await alter('CREATE TABLE public.t (id INT, n DECIMAL(3,0))');
      await pipeline.sql.run(
        'CREATE TABLE t (id int PRIMARY KEY, n bigint); INSERT INTO t VALUES (1, 5000), (2, 6000), (3, 1e12)',
      );
      await using _daemon = pipeline.start();
      const rejected = `SELECT KIND FROM _FIRN.${pipeline.database}_REJECTS`;
      await eventually(async () => expect(await pipeline.target(rejected)).toHaveLength(3));
      await pipeline.sql.run('UPDATE t SET n = 7 WHERE id = 2');
      await eventually(async () =>
        expect(await pipeline.target('SELECT id FROM public.t WHERE n = 7')).toHaveLength(1),
      );
      await alter('ALTER TABLE public.t ALTER COLUMN n SET DATA TYPE DECIMAL(9,0)');

      const replay = await firn(['rejects', 'replay', '-c', pipeline.config, '--json']);
      expect(ending(replay)).toEqual([3, 'REPLAY_INCOMPLETE']);
      expect(JSON.parse(replay.stdout)).toMatchObject({ replayed: 2 });
      const rows = await pipeline.target('SELECT n FROM public.t ORDER BY id');
      expect(rows.map(({ n }) => n)).toEqual(['5000', '7', null]);
      expect(await rejectsOf(pipeline.config, 't')).toMatchObject([{ kind: 'value', original: '1000000000000' }]);
    },
    300_000,
  );
});

describe('a trail', () => {
  let pos = 0;
  const record = (table: string, op: string, xid: string, after: object) =>
    JSON.stringify({
      table: `S.${table}`,
      op_type: op,
      op_ts: '2026-01-01 00:00:00.000000',
      pos: String(++pos).padStart(20, '0'),
      xid,
      primary_keys: ['ID'],
      after,
    });
  function trail(folder: Folder, lines: string[]) {
    folder.write('trail/a.json', `${lines.join('\n')}\n`);
    const config = folder.write(
      'firn.properties',
      'firn.source=trail\nfirn.source.path=trail\nfirn.onBadValue=record\n',
    );
    const ids = async (table: string) =>
      (await rowsOf(config, `SELECT ID FROM S.${table} ORDER BY ID`)).map(({ ID }) => ID);
    return { config, ids, run: (...args: string[]) => firn([...args, '-c', config]) };
  }

  test('skip takes a whole transaction by the place of a bad record in its middle, or by the checkpoint', async () => {
    using folder = new Folder();
    const { config, ids, run } = trail(folder, [
      record('T', 'I', 'a', { ID: 1 }),
      record('T', 'I', 'b', { ID: 2 }),
      record('T', 'X', 'b', { ID: 3 }),
      record('T', 'I', 'b', { ID: 4 }),
      record('T', 'I', 'c', { ID: 5 }),
      record('T', 'U', 'd', { V: 'no key' }),
      record('T', 'I', 'e', { ID: 6 }),
    ]);
    const stopped = await run('run', '--once');
    expect(stopped.exit).toBe(3);
    expect(succeeded(await run('skip', placeIn(stopped))).stdout).toContain('3 records');
    expect((await run('run', '--once')).exit).toBe(3);
    const { position } = JSON.parse((await run('status', '--json')).stdout);
    expect(succeeded(await run('skip', position)).stdout).toContain('1 record ');
    succeeded(await run('run', '--once'));
    expect(await ids('T')).toEqual(['1', '5', '6']);
    expect((await rejectsOf(config)).map(({ kind }) => kind)).toEqual(Array(4).fill('skip'));
    expect(ending(await run('verify'))).toEqual([2, 'NOT_QUERYABLE']);
  }, 300_000);

  test('a refused statement names its own transaction, and a running pipeline skips one that is yet to come', async () => {
    using folder = new Folder();
    const lines = [1, 2, 3, -4, 5, 6].map((id) => record('T', 'I', `x${id}`, { ID: id }));
    const { settings } = loadSettings(trail(folder, lines).config);
    const offsetOf = (line: number) => lines.slice(0, line).reduce((bytes, text) => bytes + text.length + 1, 0);
    const first = await openPipeline(settings, silentLog, { once: true });
    await first.target.query('CREATE SCHEMA S; CREATE TABLE S.T (ID INT CHECK (ID > 0))');
    const place = `${folder.path('trail/a.json')}, offset ${offsetOf(3)}`;
    await expect(first.run(new AbortController().signal)).rejects.toMatchObject({ code: 'DUCKDB_STATEMENT', place });

    const { commands, target, run } = await openPipeline(settings, silentLog, {});
    const stop = new AbortController();
    const [skipped, running] = [commands.skip(place, 100_000), run(stop.signal)];
    const ids = async () => (await target.query('SELECT ID FROM S.T ORDER BY ID')).rows.join();
    try {
      await skipped;
      await commands.commit({}, 100_000);
      await expect(commands.skip(place, 10)).rejects.toMatchObject({ code: 'SKIP_NOT_FOUND' });
      lines.push(record('T', 'I', 'y', { ID: 7 }), record('T', 'I', 'y', { ID: 8 }), record('T', 'I', 'z', { ID: 9 }));
      const coming = commands.skip(`a.json:${offsetOf(7)}`, 100_000);
      appendFileSync(folder.path('trail/a.json'), `${lines.slice(6).join('\n')}\n`);
      expect(await coming).toMatchObject({ records: 2, tables: ['S.T'] });
      await eventually(() => commands.commit({}, 100_000).then(async () => expect(await ids()).toBe('1,2,3,5,6,9')));
    } finally {
      stop.abort();
      await running;
    }
  }, 300_000);

  test('pause gets past a table that stops firn, and --resume ends it', async () => {
    using folder = new Folder();
    const lines = [
      record('A', 'I', 'a', { ID: 1 }),
      record('A', 'X', 'b', { ID: 2 }),
      record('B', 'I', 'b', { ID: 2 }),
    ];
    const { ids, run } = trail(folder, lines);
    expect((await run('run', '--once')).exit).toBe(3);
    expect(ending(await run('pause', 'S.TYPO'))).toEqual([2, 'NO_SUCH_TABLE']);
    succeeded(await run('pause', 's.a'));
    succeeded(await run('run', '--once'));
    succeeded(await run('pause', '--resume', 's.a'));
    trail(folder, [...lines, record('A', 'I', 'c', { ID: 3 })]);
    succeeded(await run('run', '--once'));
    expect([await ids('A'), await ids('B')]).toEqual([['1', '3'], ['2']]);
  }, 300_000);

  test('replay refuses what it cannot prove safe; by force it fills values and orphans, but not over a newer value', async () => {
    using folder = new Folder();
    const { config, run } = trail(folder, [
      record('T', 'I', 'a', { ID: 1, N: 5000, V: 'a' }),
      record('T', 'I', 'b', { ID: 2, N: 6000, V: 'b' }),
      record('T', 'U', 'c', { ID: 2, N: 7 }),
      record('T', 'U', 'd', { ID: 3, V: "it's new" }),
      record('T', 'U', 'e', { ID: 4, V: 'no row yet' }),
    ]);
    await tamper(config, 'CREATE SCHEMA S; CREATE TABLE S.T (ID INT, N DECIMAL(3,0), V VARCHAR)');
    succeeded(await run('run', '--once'));
    await tamper(config, "ALTER TABLE S.T ALTER N TYPE INT; INSERT INTO S.T VALUES (3, 3, 'old')");
    const refused = await run('rejects', 'replay');
    expect([refused.exit, refused.stdout]).toEqual([3, expect.stringMatching(/0 replayed\n {2}4 kept: .*--force/)]);
    const forced = await run('rejects', 'replay', '--force');
    expect([forced.exit, forced.stdout]).toEqual([3, expect.stringMatching(/3 replayed\n {2}1 kept: .*no row/)]);
    expect((await rowsOf(config, 'SELECT * FROM S.T ORDER BY ID')).map(Object.values)).toEqual([
      ['1', '5000', 'a'],
      ['2', '7', 'b'],
      ['3', '3', "it's new"],
    ]);
    expect((await run('rejects', 'list')).stdout).toMatch(/no row yet[\s\S]*\n1 reject\n$/);
  }, 300_000);
});
