import { expect, test } from 'vitest';
import type { MysqlServer } from '../../support/mysql.ts';
import { statesOf } from '../database/replica.ts';
import { numbers, Pipeline } from './pipeline.ts';

const T = 'CREATE TABLE t (id int PRIMARY KEY, v varchar(200))';

/** Transactions and row images. */
export function streamCases(server: () => MysqlServer): void {
  test('inserts, updates, key changes, deletes and truncates arrive, with a key and without', async () => {
    await using pipeline = await Pipeline.on(server());
    await pipeline.sync(T, 'CREATE TABLE bag (a int, b text)', 'CREATE TABLE old (id int PRIMARY KEY) ENGINE = MyISAM');
    const run = await pipeline.sync(
      "INSERT INTO t VALUES (9, 'gone'); TRUNCATE t; INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, NULL)",
      "UPDATE t SET id = 5 WHERE id = 1; UPDATE t SET v = 'c' WHERE id = 3; DELETE FROM t WHERE id = 2",
      "INSERT INTO bag VALUES (1, NULL), (1, NULL), (1, NULL), (2, 'x'); DELETE FROM bag WHERE a = 1 LIMIT 1",
      'INSERT INTO old VALUES (1), (2); FLUSH BINARY LOGS; DELETE FROM old WHERE id = 1',
    );
    for (const table of ['t', 'bag', 'old']) await pipeline.expectEqual(table);
    expect(run.recopies).toEqual([]);
  });

  test('a partial image keeps what an update leaves out, and gives an insert the defaults of its time', async () => {
    await using pipeline = await Pipeline.on(server());
    await pipeline.sync(
      `CREATE TABLE t (id int PRIMARY KEY, n int DEFAULT -7, s varchar(9) NOT NULL DEFAULT 'it''s', big text,
        e enum('a', 'b') NOT NULL DEFAULT 'b', d decimal(6, 2) DEFAULT 1.5)`,
      `CREATE TABLE g (id int PRIMARY KEY, n int, echo int, twice int AS (n * 2) VIRTUAL, next int AS (echo + 1) STORED);
        CREATE TRIGGER echo BEFORE UPDATE ON g FOR EACH ROW SET NEW.echo = OLD.n; INSERT INTO g (id, n) VALUES (1, 1), (2, 2)`,
      "INSERT INTO t (id, big) VALUES (1, REPEAT('x', 9000)), (2, 'kept')",
    );
    const run = await pipeline.sync(
      'UPDATE g SET n = 5 WHERE id = 2; INSERT INTO g (id, n) VALUES (3, 3)',
      'SET binlog_row_image = MINIMAL',
      'UPDATE g SET n = 7 WHERE id = 1',
      'UPDATE t SET id = 3, n = 1 WHERE id = 1; INSERT INTO t (id) VALUES (4)',
      'ALTER TABLE t ALTER n SET DEFAULT 8; INSERT INTO t (id) VALUES (5); DELETE FROM t WHERE id = 5',
      'INSERT INTO t (id) VALUES (6)',
      'SET binlog_row_image = NOBLOB',
      "UPDATE t SET s = 'new' WHERE id = 2; INSERT INTO t (id) VALUES (7)",
    );
    await pipeline.expectEqual('t');
    await pipeline.expectEqual('g');
    const lost = 'g again: an update was logged without its virtual column twice';
    expect(run.recopies).toEqual(server().flavour === 'mariadb' ? [lost] : []);
  });

  test('what a savepoint or XA rolls back leaves nothing, even in a log of changes', async () => {
    await using pipeline = await Pipeline.on(server(), { 'firn.mode': 'append' });
    await pipeline.sync(T, 'CREATE TABLE old (id int) ENGINE = MyISAM');
    // Only after something that it cannot undo does MariaDB log the rows that it rolls back. MySQL cuts them out.
    const lasting = (id: number) =>
      server().flavour === 'mysql' ? `INSERT INTO scratch VALUES (${id})` : `INSERT INTO old VALUES (${id})`;
    const run = await pipeline.sync(
      'CREATE TEMPORARY TABLE scratch (id int) ENGINE = MyISAM',
      "BEGIN; INSERT INTO old VALUES (0); INSERT INTO t VALUES (1, 'kept'); SAVEPOINT `a b`; INSERT INTO t VALUES (2, 'undone')",
      `SAVEPOINT inside; INSERT INTO t SELECT 100 + n, REPEAT('undone', 30) FROM ${numbers(1000)}`,
      lasting(1),
      "ROLLBACK TO inside; ROLLBACK TO `A B`; INSERT INTO t VALUES (3, 'kept'); COMMIT",
      "BEGIN; SAVEPOINT early; INSERT INTO t VALUES (4, 'undone')",
      lasting(2),
      'ROLLBACK TO early; COMMIT',
      "BEGIN; INSERT INTO t VALUES (8, 'undone')",
      lasting(3),
      'ROLLBACK',
      "XA START 'a'; INSERT INTO t VALUES (5, 'undone'); XA END 'a'; XA PREPARE 'a'; XA ROLLBACK 'a'",
      "XA START 'a', 'b', 7; INSERT INTO t VALUES (6, 'kept'); XA END 'a', 'b', 7; XA PREPARE 'a', 'b', 7; XA COMMIT 'a', 'b', 7",
      "XA START 'c'; INSERT INTO t VALUES (7, 'kept'); XA END 'c'; XA COMMIT 'c' ONE PHASE",
    );
    const file = (await pipeline.sql.run('SHOW BINARY LOGS')).at(-1)?.Log_name;
    const logged = await pipeline.sql.run(`SHOW BINLOG EVENTS IN '${file}'`);
    const proof = server().flavour === 'mariadb' ? 'ROLLBACK TO `inside`' : 'SAVEPOINT `a b`';
    expect(logged.map(({ Info }) => Info)).toContain(proof);
    await pipeline.expectEqual('t');
    await pipeline.expectEqual('old');
    expect(run.recopies).toEqual([]);
  });

  test('an XA transaction that stays prepared across restarts is applied once, when it commits', async () => {
    await using pipeline = await Pipeline.on(server(), { 'firn.mode': 'append' });
    await using first = await server().session(pipeline.database);
    await using second = await server().session(pipeline.database);
    await pipeline.sync(T);
    await first.run("XA START 'x'; INSERT INTO t VALUES (1, 'late'); XA END 'x'; XA PREPARE 'x'");
    await second.run("XA START 'y'; INSERT INTO t VALUES (2, 'undone'); XA END 'y'; XA PREPARE 'y'");
    await pipeline.sync("INSERT INTO t VALUES (3, 'between'); FLUSH BINARY LOGS; INSERT INTO t VALUES (4, 'between')");
    await pipeline.expectEqual('t');
    await second.run("XA ROLLBACK 'y'");
    await pipeline.sync("INSERT INTO t VALUES (5, 'between')");
    await first.run("XA COMMIT 'x'");
    expect((await pipeline.once()).recopies).toEqual([]);
    expect((await pipeline.target('SELECT id FROM @.t ORDER BY _FIRN_SEQ')).map(({ id }) => id)).toEqual([...'3451']);
  });

  test('an XA transaction that was prepared before the start is not lost', async () => {
    await using pipeline = await Pipeline.on(server());
    await pipeline.sql.run(T, "XA START 'z'; INSERT INTO t VALUES (1, 'late'); XA END 'z'; XA PREPARE 'z'");
    await pipeline.once({ start: { kind: 'now' } });
    expect((await pipeline.sync("XA COMMIT 'z'")).recopies).toEqual([expect.stringContaining('XA transaction')]);
    await pipeline.expectEqual('t');
  });

  test('a key that a cascade deleted unseen is not doubled when it comes back', async () => {
    await using pipeline = await Pipeline.on(server());
    const cascade = 'FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE';
    const fill = (v: number) =>
      `DELETE FROM t; INSERT INTO t VALUES (1, ''); INSERT INTO early VALUES (1, ${v}); INSERT INTO late VALUES (1, ${v})`;
    await pipeline.sync(
      T,
      `CREATE TABLE early (id int PRIMARY KEY, v int, ${cascade}); CREATE TABLE late (id int PRIMARY KEY, v int)`,
      fill(1),
    );
    expect((await pipeline.sync(`ALTER TABLE late ADD ${cascade}`, fill(2))).recopies).toEqual([]);
    for (const table of ['early', 'late']) await pipeline.expectEqual(table);
  });

  test('a change in statement format blocks its table, or stops firn if it can reach any table', async () => {
    await using pipeline = await Pipeline.on(server(), { 'firn.source.excludeTables': '*.side*' });
    await pipeline.sync(T, 'CREATE TABLE side (id int)');
    await pipeline.sync(
      "INSERT INTO t VALUES (1, 'a')",
      'SET binlog_format = STATEMENT',
      'INSERT INTO side SELECT id FROM t',
    );
    await pipeline.sync("/* why */ UPDATE t SET v = 'secret'");
    expect((await statesOf(pipeline.config)).t).toMatchObject({
      state: 'blocked',
      code: 'MYSQL_STATEMENT',
      reason: expect.not.stringContaining('secret'),
    });
    await pipeline.once({}, ['t']);
    await pipeline.expectEqual('t');
    const throughTrigger = pipeline.sync(
      "CREATE TRIGGER echo AFTER INSERT ON side FOR EACH ROW INSERT INTO t VALUES (NEW.id, 'echo')",
      'INSERT INTO side VALUES (2)',
    );
    await expect(throughTrigger).rejects.toThrow(/may have reached any table through \w+\.side/);
  });

  test('what a session switches on for itself is decoded, or else the table is copied again', async (context) => {
    if (server().flavour === 'mariadb') context.skip();
    await using pipeline = await Pipeline.on(server());
    const n = (id: number) =>
      pipeline.target(`SELECT j->>'n' AS n, length(j->>'pad') AS pad FROM @.t WHERE id = ${id}`);
    await pipeline.sync('CREATE TABLE t (id int PRIMARY KEY, j json)');
    const decoded = await pipeline.sync(
      "SET binlog_transaction_compression = ON, binlog_row_value_options = 'PARTIAL_JSON'",
      `INSERT INTO t SELECT n, JSON_OBJECT('n', 1, 'pad', REPEAT('x', 500)) FROM ${numbers(100)}`,
      "UPDATE t SET j = JSON_SET(j, '$.n', 2) WHERE id = 1",
    );
    expect([decoded.recopies, await n(1), await n(100)]).toEqual([
      [],
      [{ n: '2', pad: '500' }],
      [{ n: '1', pad: '500' }],
    ]);
    const blind = await pipeline.sync(
      'SET binlog_row_image = MINIMAL',
      "UPDATE t SET j = JSON_SET(j, '$.n', 3) WHERE id = 1",
    );
    expect([blind.recopies.length, await n(1)]).toEqual([1, [{ n: '3', pad: '500' }]]);
  });

  test('the values that other replicators got wrong are the same by copy and by stream', async () => {
    await using pipeline = await Pipeline.on(server());
    const insert = (id: number) =>
      `INSERT INTO t VALUES (${id}, '0000-00-00 00:00:00', '2023-00-15', '2023-05-00', 15506708318740857342, 'é€', '汉字', 'ソ表', 'b', '[1]')`;
    await pipeline.sync(
      "SET sql_mode = ''",
      `CREATE TABLE t (id int PRIMARY KEY, zero datetime NOT NULL, month date, day date, big bigint unsigned,
        western enum('x', 'é€') CHARSET latin1, chinese varchar(9) CHARSET gbk, japanese text CHARSET sjis,
        label enum('a', 'b'), j json)`,
      insert(1),
    );
    await pipeline.sync(insert(2));
    const originals = ['0000-00-00 00:00:00', '2023-00-15', '2023-05-00'];
    const row = [null, null, null, '15506708318740857342', 'é€', '汉字', 'ソ表', 'b', '[1]', ...originals, 'JSON'];
    const rows = await pipeline.target('SELECT * EXCLUDE (id), typeof(j) AS kind FROM @.t');
    expect(rows.map(Object.values)).toEqual([row, row]);
    const rejects = await pipeline.target(
      `SELECT ORIGINAL AS v FROM _FIRN.${pipeline.database}_replica_REJECTS ORDER BY 1`,
    );
    expect(rejects).toEqual([]);
  });
}
