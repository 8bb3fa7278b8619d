import { expect, test } from 'vitest';
import type { Kind, MysqlServer } from '../../support/mysql.ts';
import { onAnyServer, Pipeline } from './pipeline.ts';

/** Tables that each go through one history, in one backlog. `#` stands for the table, which has two rows at first. */
const FOLLOWED: Record<string, string> = {
  added: `ALTER TABLE # ADD s varchar(9) NOT NULL DEFAULT 'UN''K\\\\N' AFTER id, ADD COLUMN (z int NOT NULL, n text),
    ADD d decimal(6,2) DEFAULT -1.5 FIRST, ADD e enum('x','y') NOT NULL, ADD day date DEFAULT '2020-02-03';
    INSERT INTO # (id, s, z) VALUES (3, 'new', 1)`,
  dropped: `INSERT INTO # VALUES (3, 3, 'c'); ALTER TABLE # DROP a; INSERT INTO # VALUES (4, 'd');
    ALTER TABLE # ADD a int DEFAULT 5; INSERT INTO # VALUES (5, 'e', 6)`,
  swapped: `ALTER TABLE # ADD c int; UPDATE # SET c = a + 10; ALTER TABLE # CHANGE a c int, CHANGE c a int;
    INSERT INTO # VALUES (3, 3, 'c', 13); ALTER TABLE # MODIFY a int FIRST; INSERT INTO # VALUES (14, 4, 4, 'd')`,
  widened: `ALTER TABLE # MODIFY a BIGINT NOT NULL, MODIFY b varchar(300); INSERT INTO # VALUES (3, 1e12, REPEAT('x', 300));
    ALTER TABLE # MODIFY COLUMN b MEDIUMTEXT COMMENT 'a, b'; UPDATE # SET b = 'long' WHERE id = 1`,
  labelled: `ALTER TABLE # ADD e enum('é','b') CHARACTER SET latin1; INSERT INTO # VALUES (3, 3, 'c', 'é');
    ALTER TABLE # MODIFY e enum('é','b','c') CHARSET latin1; UPDATE # SET e = 'c' WHERE id = 1`,
  recoded: `ALTER TABLE # ADD l varchar(5), DEFAULT CHARSET = latin1; INSERT INTO # VALUES (3, 3, 'c', 'é€')`,
  indexed: `CREATE INDEX i ON # (a); ALTER TABLE # ADD UNIQUE KEY u (b), ENGINE = InnoDB COMMENT = 'x', ALGORITHM = COPY;
    DROP INDEX i ON #; OPTIMIZE TABLE #; INSERT INTO # VALUES (3, 3, 'c')`,
  quoted: `SET sql_mode = 'ANSI_QUOTES'; /* x */ ALTER TABLE "#" /*!50100 ADD "q" int DEFAULT 3 */ /*!999999 , ADD r int */;
    SET sql_mode = DEFAULT; INSERT INTO # VALUES (3, 3, 'c', 4)`,
};

const COPIED: Record<string, string> = {
  retyped: `INSERT INTO # VALUES (3, 3, '1.26'); UPDATE # SET b = '0.55' WHERE id < 3; ALTER TABLE # MODIFY b decimal(3,1)`,
  counted: 'ALTER TABLE # ADD serial int AUTO_INCREMENT UNIQUE',
  computed: 'ALTER TABLE # ADD twice int AS (a * 2) STORED',
  rekeyed: "ALTER TABLE # DROP PRIMARY KEY, ADD PRIMARY KEY (a); INSERT INTO # VALUES (1, 3, 'c')",
  zeroed: "UPDATE # SET a = NULL; SET sql_mode = ''; ALTER TABLE # MODIFY a int NOT NULL; SET sql_mode = DEFAULT",
  parted: `ALTER TABLE # PARTITION BY RANGE (id) (PARTITION p VALUES LESS THAN (2), PARTITION q VALUES LESS THAN (9));
    ALTER TABLE # DROP PARTITION p`,
  unlogged:
    "SET sql_log_bin = 0; ALTER TABLE # ADD c int DEFAULT 1; SET sql_log_bin = 1; INSERT INTO # VALUES (3, 3, 'c', 3)",
  silent: 'SET sql_log_bin = 0; ALTER TABLE # ADD c int DEFAULT 1; SET sql_log_bin = 1',
};

const create = (table: string) =>
  `CREATE TABLE ${table} (id int PRIMARY KEY, a int, b varchar(20)); INSERT INTO ${table} VALUES (1, 1, 'a'), (2, 2, 'b')`;

export function evolutionCases(server: () => MysqlServer, kind: Kind): void {
  test('rows are read by the columns of their time, and only a change that the log cannot explain costs a comparison or a copy', async () => {
    await using pipeline = await Pipeline.on(server());
    const histories = Object.entries({ ...FOLLOWED, ...COPIED });
    await pipeline.sync(...histories.map(([table]) => create(table)));
    const run = await pipeline.sync(...histories.map(([table, sql]) => sql.replaceAll('#', table)));
    expect(run.recopies.map((line) => line.split(' ')[0]).sort(), run.recopies.join('\n')).toEqual(
      Object.keys(COPIED).sort(),
    );
    for (const [table] of histories) await pipeline.expectEqual(table);
  });

  test("a server's hidden columns and its own ways to log an ALTER cost no copy", async () => {
    await using pipeline = await Pipeline.on(server());
    const isMysql = server().flavour === 'mysql';
    await pipeline.sync(
      isMysql ? 'SET sql_generate_invisible_primary_key = ON' : 'SET binlog_alter_two_phase = ON',
      `CREATE TABLE t (a int, b text, c int INVISIBLE, ${isMysql ? 'INDEX ((a + 1))' : 'UNIQUE (b)'})`,
    );
    await pipeline.sql.run("INSERT INTO t (a, b, c) VALUES (1, 'x', 2), (1, 'y', 3)");
    await expect(pipeline.sql.run('ALTER TABLE t ADD never int, ADD UNIQUE (a)')).rejects.toThrow(/Duplicate/);
    const run = await pipeline.sync('ALTER TABLE t ADD d int DEFAULT 4', 'UPDATE t SET d = 5 WHERE c = 2');
    expect(run.recopies).toEqual([]);
    await pipeline.expectEqual('t');
  });

  onAnyServer(kind)('tables are followed through renames, an exchange of names, and a drop', async () => {
    await using pipeline = await Pipeline.on(server(), { 'firn.schema.dropTables': 'true' });
    await pipeline.sync(...['a', 'b', 'c', 'd', 'e'].map(create), "UPDATE b SET b = 'of b'");
    const run = await pipeline.sync(
      "RENAME TABLE a TO t, b TO a, t TO b; INSERT INTO a VALUES (3, 3, 'after')",
      "ALTER TABLE c ADD n int DEFAULT 1, RENAME TO f; INSERT INTO f VALUES (3, 3, 'c', 2); CREATE TABLE c AS SELECT 1 AS x",
      'DROP TABLE d, e; CREATE TABLE d (b int, id int PRIMARY KEY); INSERT INTO d VALUES (7, 8)',
    );
    expect(run.recopies).toEqual([]);
    for (const table of 'abcdf') await pipeline.expectEqual(table);
    const tables = await pipeline.target(
      `SELECT table_name AS t FROM information_schema.tables WHERE table_schema = '${pipeline.database}' ORDER BY 1`,
    );
    expect(tables.map(({ t }) => t)).toEqual([...'abcdf']);
  });

  onAnyServer(kind)(
    'the swap that ends an online schema change lands in the same table, and its working tables nowhere',
    async () => {
      await using pipeline = await Pipeline.on(server());
      const swaps = {
        ghost: ['_ghost_gho', 'RENAME /* gh-ost */ TABLE ghost TO _ghost_del, _ghost_gho TO ghost'],
        percona: [
          '_percona_new',
          'RENAME TABLE percona TO _percona_old, _percona_new TO percona; DROP TABLE _percona_old',
        ],
        stepped: ['_stepped_gho', 'ALTER TABLE stepped RENAME _stepped_del; ALTER TABLE _stepped_gho RENAME stepped'],
      };
      await pipeline.sync(...Object.keys(swaps).map(create));
      await pipeline.sync(
        ...Object.entries(swaps).map(
          ([
            table,
            [shadow],
          ]) => `CREATE TABLE ${shadow} LIKE ${table}; ALTER TABLE ${shadow} ADD c int DEFAULT 4 AFTER id;
          INSERT INTO ${shadow} (id, a, b) SELECT * FROM ${table}`,
        ),
      );
      await pipeline.sync(
        ...Object.entries(swaps).map(([table, [, swap]]) => `${swap}; INSERT INTO ${table} VALUES (3, 5, 3, 'c')`),
      );
      for (const table of Object.keys(swaps)) await pipeline.expectEqual(table);
      const tables = await pipeline.target(
        `SELECT table_name AS t FROM information_schema.tables WHERE table_schema = '${pipeline.database}' ORDER BY 1`,
      );
      expect(tables.map(({ t }) => t)).toEqual(Object.keys(swaps));
    },
  );

  onAnyServer(kind)('firn.schema=stop stops at the ALTER, with all that came before it applied', async () => {
    await using pipeline = await Pipeline.on(server(), { 'firn.schema': 'stop' });
    await pipeline.sync(create('t'));
    const stopped = pipeline.sync('DELETE FROM t WHERE id = 1; ALTER TABLE t ADD c int DEFAULT 1; DELETE FROM t');
    await expect(stopped).rejects.toMatchObject({ code: 'SCHEMA_CHANGED' });
    expect(await pipeline.target('SELECT * FROM @.t')).toEqual([{ id: '2', a: '2', b: 'b' }]);
    await pipeline.once({ acceptSchemaChange: true });
    await pipeline.expectEqual('t');
  });
}
