import { expect, test } from 'vitest';
import type { Kind, MysqlServer } from '../../support/mysql.ts';
import { succeeded } from '../postgres/pipeline.ts';
import { numbers, onAnyServer, Pipeline } from './pipeline.ts';

const T = 'CREATE TABLE t (id int PRIMARY KEY, v int)';

const scattered = (n: string | number) => `CONV(${n} * 2654435761 % 4294967291, 10, 36)`;

/** Copies, starts, resync and verify. */
export function copyCases(server: () => MysqlServer, kind: Kind): void {
  test('tables that are written to throughout their parallel copy, and a resync, end up equal', async () => {
    await using pipeline = await Pipeline.on(server());
    await pipeline.sql.run(
      T,
      `INSERT INTO t SELECT n, 0 FROM ${numbers(25_000)}`,
      'CREATE TABLE named (id varchar(40) PRIMARY KEY, v int) CHARSET latin1',
      `INSERT INTO named SELECT IF(n % 2, ${scattered('n')}, LOWER(${scattered('n')})), n FROM ${numbers(25_000)}`,
      // With no key, a change that came by both copy and stream, or by neither, would show.
      'CREATE TABLE bag (v int); CREATE TABLE old (v int) ENGINE = MyISAM; ANALYZE TABLE t, named',
    );
    await using writer = await server().session(pipeline.database);
    let isWriting = true;
    const writing = (async () => {
      for (let step = 1; isWriting; step++) {
        await writer.run(`BEGIN; UPDATE t SET id = -id, v = v + 1 WHERE id = ${25_001 - step}; INSERT INTO bag VALUES (${step});
          UPDATE named SET v = v + 1 WHERE id = ${scattered(step)}; COMMIT; INSERT INTO old VALUES (${step}); DO SLEEP(0.003)`);
      }
    })();
    const scans = async () => Number((await pipeline.sql.run("SHOW GLOBAL STATUS LIKE 'Select_range'"))[0]?.Value);
    const before = await scans();
    try {
      await using run = pipeline.start();
      await run.logs(/\.t is copied/);
      await (await (await run.source()).resync(['bag'])).copied;
      expect(run.recopies).toEqual(['bag again: a resync was asked for']);
    } finally {
      isWriting = false;
      await writing;
    }
    expect((await scans()) - before).toBeGreaterThan(12);
    expect((await pipeline.once()).recopies).toEqual([]);
    for (const table of ['t', 'named', 'bag', 'old']) await pipeline.expectEqual(table);
  });

  test('a user without LOCK TABLES gets exact copies of tables that are written to throughout', async () => {
    await using pipeline = await Pipeline.on(server(), { 'firn.mysql.sliceRows': '200' });
    const { database, sql } = pipeline;
    const user = `${database}@'127.0.0.1'`;
    await sql.run(
      `${T}; INSERT INTO t SELECT n, 0 FROM ${numbers(1000)}; ANALYZE TABLE t; CREATE TABLE bag (v int)`,
      `CREATE USER ${user} IDENTIFIED BY 'pw'; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO ${user}`,
      `GRANT SELECT ON ${database}.* TO ${user}`,
    );
    pipeline.set({ 'firn.source.url': server().url(database, `${database}:pw`) });
    await using writer = await server().session(database);
    let isWriting = true;
    const writing = (async () => {
      for (let step = 1; isWriting; step++) {
        await writer.run(`BEGIN; UPDATE t SET v = v + 1 WHERE id = ${step % 1000}; INSERT INTO bag VALUES (${step});
          COMMIT; DO SLEEP(${(step % 8) * 0.004})`);
      }
    })();
    try {
      await pipeline.once();
    } finally {
      isWriting = false;
      await writing;
    }
    expect((await pipeline.once()).recopies).toEqual([]);
    for (const table of ['t', 'bag']) await pipeline.expectEqual(table);
  });

  test('a copy waits out an open write without holding up other tables, and then has its rows once', async () => {
    await using pipeline = await Pipeline.on(server(), { 'firn.mysql.lockTimeout': '1s' });
    await using open = await server().session(pipeline.database);
    await pipeline.sql.run('CREATE TABLE bag (v int)', T, 'INSERT INTO t VALUES (1, 1)');
    await open.run('BEGIN; INSERT INTO bag VALUES (1)');
    await using run = pipeline.start();
    await run.logs(/bag could not be locked/);
    await pipeline.sql.run('INSERT INTO bag VALUES (2)');
    await open.run('COMMIT');
    await pipeline.sql.run('CREATE TABLE later AS SELECT 7 AS v');
    for (const table of ['t', 'bag', 'later']) await pipeline.becomesEqual(table);
  });

  onAnyServer(kind)(
    'a table whose rules change is copied again, and a rename does not let in a column that is left out',
    async () => {
      await using pipeline = await Pipeline.on(server(), { 'firn.source.excludeColumns': '*.t.v' });
      await pipeline.sync(T, 'INSERT INTO t VALUES (1, 1)');
      await pipeline.sync('INSERT INTO t VALUES (2, 2)');
      expect(await pipeline.target('SELECT * FROM @.t ORDER BY 1')).toEqual([{ id: '1' }, { id: '2' }]);
      await expect(pipeline.sync('ALTER TABLE t RENAME COLUMN v TO w')).rejects.toMatchObject({
        code: 'MAPPING_MISMATCH',
      });
      pipeline.set({ 'firn.source.excludeColumns': '' });
      expect((await pipeline.once()).recopies).toEqual(['t again: its mapping changed']);
      await pipeline.expectEqual('t');
    },
  );

  test('a start in the past reads from there, and copies a table that has been altered since', async () => {
    await using pipeline = await Pipeline.on(server());
    await pipeline.sql.run(T, 'CREATE TABLE u (id int PRIMARY KEY, a int, b int)', 'INSERT INTO t VALUES (1, 1)');
    const { Log_name: file, File_size: offset } = (await pipeline.sql.run('SHOW BINARY LOGS')).at(-1) ?? {};
    const gtids = await pipeline.sql.value(
      `SELECT @@${server().flavour === 'mysql' ? 'GLOBAL.gtid_executed' : 'gtid_binlog_pos'}`,
    );
    await pipeline.sql.run(
      'INSERT INTO t VALUES (2, 2); INSERT INTO u VALUES (1, 2, 3); ALTER TABLE u MODIFY a int AFTER b',
    );
    const from = (text: string) => pipeline.once({ start: { kind: 'position', text } });
    for (const text of [`${file}:${Number(offset) + 1}`, 'binlog.999999:4', 'soon']) {
      await expect(from(text)).rejects.toMatchObject({ code: 'MYSQL_START' });
    }
    for (const [index, text] of [`${file}:${offset}`, String(gtids)].entries()) {
      pipeline.set({ 'firn.duckdb.path': `${index}.duckdb` });
      expect((await from(text)).recopies).toEqual([expect.stringMatching(/^u again: it has been altered/)]);
      expect(await pipeline.target('SELECT id FROM @.t')).toEqual([{ id: '2' }]);
      await pipeline.expectEqual('u');
    }
  });

  test('verify finds what a change outside the log did, and repairs it', async () => {
    await using pipeline = await Pipeline.on(server());
    await pipeline.sync(
      T,
      'INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)',
      'CREATE TABLE u (k varchar(9) PRIMARY KEY, v int)',
    );
    await pipeline.sync("RENAME TABLE t TO w; ALTER TABLE w RENAME COLUMN v TO x; INSERT INTO u VALUES ('é', 1)");
    await pipeline.sql.run(
      'SET sql_log_bin = 0; UPDATE w SET x = 9 WHERE id = 1; DELETE FROM w WHERE id = 2; UPDATE u SET v = 2',
      'SET sql_log_bin = 1; INSERT INTO w VALUES (4, 4)',
    );
    const found = await pipeline.firn('verify');
    expect(found.exit, found.stderr + found.stdout).toBe(4);
    succeeded(await pipeline.firn('verify', '--repair'));
    for (const table of ['w', 'u']) await pipeline.expectEqual(table);
  });
}
