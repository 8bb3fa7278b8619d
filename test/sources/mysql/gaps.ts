import { expect, test } from 'vitest';
import { storedTableStates } from '../../../src/core/table-state.ts';
import { longTest } from '../../support/long.ts';
import type { Kind, MysqlServer } from '../../support/mysql.ts';
import { onAnyServer, Pipeline, withUnloggedCascades } from './pipeline.ts';

const T = 'CREATE TABLE t (id int PRIMARY KEY)';

/** Runs `body` while a global variable has another value. */
async function withGlobal(server: MysqlServer, name: string, value: string, body: () => Promise<void>): Promise<void> {
  await server.run(`SET GLOBAL ${name} = ${value}`);
  await body().finally(() => server.run(`SET GLOBAL ${name} = DEFAULT`));
}

/** Makes the pipeline read as a user who has only the grants that the docs ask for, on `tables`. */
async function readAsPlainUser(pipeline: Pipeline, server: MysqlServer, tables = '*'): Promise<string> {
  const { database } = pipeline;
  const user = `${database}@'127.0.0.1'`;
  await pipeline.sql.run(
    `CREATE USER ${user} IDENTIFIED BY 'pw'; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO ${user}`,
    `GRANT SELECT ON ${database}.${tables} TO ${user}; GRANT LOCK TABLES ON ${database}.* TO ${user}`,
  );
  pipeline.set({ 'firn.source.url': server.url(database, `${database}:pw`) });
  return user;
}

async function stateOf(pipeline: Pipeline, table: string) {
  return storedTableStates(await pipeline.storedState()).get(`${pipeline.database}.${table}`);
}

/** Changes that the log shows only in part, and settings that hide them. */
export function gapCases(server: () => MysqlServer, kind: Kind): void {
  test('a statement is passed over if it only reads a table with a trigger, and a hidden trigger is noticed', async () => {
    await using pipeline = await Pipeline.on(server());
    const { database, sql } = pipeline;
    const tools = await server().createDatabase();
    const user = await readAsPlainUser(pipeline, server());
    await pipeline.sync(
      `${T}; CREATE TABLE ${tools}.sums (id int PRIMARY KEY, n int); CREATE TABLE ${tools}.side (id int)`,
      'CREATE TRIGGER same BEFORE INSERT ON t FOR EACH ROW SET NEW.id = NEW.id',
      `CREATE TRIGGER ${tools}.echo AFTER INSERT ON ${tools}.side FOR EACH ROW INSERT INTO ${database}.t VALUES (NEW.id)`,
      `GRANT TRIGGER ON ${database}.* TO ${user}; GRANT TRIGGER ON ${tools}.sums TO ${user}`,
    );
    await sql.run('SET binlog_format = STATEMENT');
    expect((await pipeline.sync(`REPLACE INTO ${tools}.sums SELECT 1, count(*) FROM t`)).recopies).toEqual([]);
    await pipeline.sync(`INSERT INTO ${tools}.side VALUES (7)`);
    expect(await pipeline.target('SELECT id FROM @.t')).toEqual([{ id: '7' }]);
  });

  test("a new column's default is what the session's modes made of it", async () => {
    await using pipeline = await Pipeline.on(server());
    await pipeline.sync(T, 'INSERT INTO t VALUES (1)');
    await pipeline.sync(
      `SET sql_mode = '${kind === 'mariadb' ? 'EMPTY_STRING_IS_NULL' : ''}'`,
      "ALTER TABLE t ADD notes text DEFAULT '', ADD code varchar(5) DEFAULT ''",
      "ALTER TABLE t MODIFY notes mediumtext, ALTER code SET DEFAULT 'x'",
    );
    expect(await pipeline.sql.value('SELECT notes FROM t')).toBeNull();
    await pipeline.expectEqual('t');
  });

  onAnyServer(kind)("a table that is selected by name is replicated, though it looks like a migration's", async () => {
    await using pipeline = await Pipeline.on(server());
    pipeline.set({ 'firn.source.tables': `${pipeline.database}.t,${pipeline.database}._t_old` });
    await pipeline.sync(T, 'CREATE TABLE _t_old (id int PRIMARY KEY); INSERT INTO _t_old VALUES (1)');
    await pipeline.expectEqual('_t_old');
  });

  withUnloggedCascades(kind)('a child is blocked until the user may see the table that cascades into it', async () => {
    await using pipeline = await Pipeline.on(server());
    await pipeline.sql.run(
      T,
      'CREATE TABLE c (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE)',
    );
    const user = await readAsPlainUser(pipeline, server(), 'c');
    await pipeline.start({ once: true }).ended;
    expect(await stateOf(pipeline, 'c')).toMatchObject({ state: 'blocked', fix: expect.stringContaining('`t`') });
    await pipeline.sync(`GRANT SELECT ON ${pipeline.database}.t TO ${user}`);
    expect(await stateOf(pipeline, 'c')).toMatchObject({ state: 'following' });
  });

  test('a table that only the log shows stays blocked over restarts, until the user may see it', async () => {
    await using pipeline = await Pipeline.on(server());
    const { database, sql } = pipeline;
    await sql.run(T, 'CREATE TABLE hidden (id int PRIMARY KEY)');
    const user = await readAsPlainUser(pipeline, server(), 't');
    await pipeline.once();
    await sql.run('INSERT INTO hidden VALUES (1)');
    for (const _restart of [1, 2]) {
      await pipeline.start({ once: true }).ended;
      expect(await stateOf(pipeline, 'hidden')).toMatchObject({ state: 'blocked' });
    }
    await pipeline.sync(`GRANT SELECT ON ${database}.* TO ${user}`);
    await pipeline.expectEqual('hidden');
    if (kind !== 'mariadb') return;
    await pipeline.sync('CREATE SEQUENCE numbers', 'INSERT INTO t VALUES (NEXTVAL(numbers))');
    expect(await stateOf(pipeline, 'numbers')).toMatchObject({ state: 'skipped' });
  });

  longTest('a value that is too large to carry blocks its table, by stream and by copy', async () => {
    await server().run(`SET GLOBAL max_allowed_packet = ${2 ** 30}`);
    await using pipeline = await Pipeline.on(server());
    await pipeline.sync(T, "CREATE TABLE big (id int PRIMARY KEY, b longblob); INSERT INTO big VALUES (1, 'a')");
    await pipeline.sql.run(`INSERT INTO big VALUES (2, REPEAT('x', ${2 ** 28}))`, 'INSERT INTO t VALUES (1)');
    for (const _restart of [1, 2]) {
      await pipeline.start({ once: true }).ended;
      expect(await stateOf(pipeline, 'big')).toMatchObject({ state: 'blocked', code: 'BAD_VALUE' });
      expect(await pipeline.target('SELECT id FROM @.big')).toEqual([{ id: '1' }]);
    }
    await pipeline.expectEqual('t');
    await pipeline.sync('TRUNCATE big');
    expect(await stateOf(pipeline, 'big')).toMatchObject({ state: 'following' });
  });

  test("the server's defaults for sessions do not reach firn's", async () => {
    await using pipeline = await Pipeline.on(server());
    const [name, value] =
      kind === 'mariadb' ? ['completion_type', '2'] : ['show_gipk_in_create_table_and_information_schema', 'OFF'];
    await withGlobal(server(), name, value, async () => {
      if (kind !== 'mariadb') await pipeline.sql.run('SET sql_generate_invisible_primary_key = ON');
      await pipeline.sync('CREATE TABLE t (v int); INSERT INTO t VALUES (1)');
      expect((await pipeline.sync('INSERT INTO t VALUES (2)')).recopies).toEqual([]);
      await pipeline.expectEqual('t', 'v');
    });
  });

  test('a table whose tablespace is discarded waits alone', async () => {
    await using pipeline = await Pipeline.on(server());
    await pipeline.sync(T, 'CREATE TABLE other (id int PRIMARY KEY); INSERT INTO t VALUES (1)');
    await pipeline.sync('ALTER TABLE t DISCARD TABLESPACE; INSERT INTO other VALUES (1)');
    await pipeline.expectEqual('other');
    expect(await stateOf(pipeline, 't')).toMatchObject({ state: 'waiting', reason: 'its tablespace is discarded' });
    await pipeline.sync('DROP TABLE t', T, 'INSERT INTO t VALUES (2)');
    await pipeline.expectEqual('t');
  });

  if (kind !== 'mariadb') {
    test('GTIDs can be turned on while there is a backlog', async () => {
      const step = (...modes: string[]) => server().run(...modes.map((mode) => `SET GLOBAL gtid_mode = ${mode}`));
      await step('ON_PERMISSIVE', 'OFF_PERMISSIVE', 'OFF');
      await using pipeline = await Pipeline.on(server());
      try {
        await pipeline.sync(T);
        await pipeline.sql.run('INSERT INTO t VALUES (1)');
      } finally {
        await step('OFF_PERMISSIVE', 'ON_PERMISSIVE', 'ON');
      }
      await pipeline.sync('INSERT INTO t VALUES (2)');
      expect((await pipeline.sync('INSERT INTO t VALUES (3)')).recopies).toEqual([]);
      await pipeline.expectEqual('t');
    });
  }
}
