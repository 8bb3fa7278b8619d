import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { loadSettings } from '../../../src/config/settings.ts';
import { silentLog } from '../../../src/core/log.ts';
import { openMapping, openSource } from '../../../src/operations/open.ts';
import { eventually } from '../../support/firn.ts';
import { longTest } from '../../support/long.ts';
import { type Kind, MysqlServer } from '../../support/mysql.ts';
import { statesOf } from '../database/replica.ts';
import { onAnyServer, Pipeline } from './pipeline.ts';

const T = 'CREATE TABLE t (id int PRIMARY KEY)';

export async function findings({ config }: Pipeline, level: string) {
  const { settings } = loadSettings(config);
  const source = await openSource(settings, (await openMapping(settings, silentLog)).selection, silentLog);
  return (await source.check({ position: null, state: new Map() })).filter((finding) => finding.level === level);
}

/** Leaves the server with a new file of its log, and no other. */
export async function purge(server: MysqlServer): Promise<void> {
  await server.run('FLUSH BINARY LOGS');
  // MariaDB keeps a file until its transactions are on disk, and both keep one that a dump still has open.
  await eventually(async () => {
    const files = await server.run('SHOW BINARY LOGS');
    await server.run(`PURGE BINARY LOGS TO '${files.at(-1)?.Log_name}'`);
    expect(await server.run('SHOW BINARY LOGS')).toHaveLength(1);
  });
}

/** Settings, grants and the server's log. They change the whole server, so they come last. */
export function setupCases(server: () => MysqlServer, kind: Kind): void {
  test("check's fixes are all that a user with no rights needs, also to follow a cascade", async () => {
    await using pipeline = await Pipeline.on(server());
    const { database, sql } = pipeline;
    pipeline.set({ 'firn.source.url': server().url(database, 'reader:correct-horse') });
    await sql.run(
      T,
      'CREATE TABLE child (id int PRIMARY KEY, t int, FOREIGN KEY (t) REFERENCES t (id) ON DELETE CASCADE)',
      "CREATE USER reader@'127.0.0.1' IDENTIFIED BY 'correct-horse'",
      `GRANT INSERT ON ${database}.* TO reader@'127.0.0.1'`,
      'INSERT INTO t VALUES (1); INSERT INTO child VALUES (1, 1); SET GLOBAL binlog_format = MIXED',
    );
    try {
      await expect(pipeline.once()).rejects.toMatchObject({ exit: 2 });
      const fixes = (await findings(pipeline, 'error')).map(({ fix = '' }) => fix.split(';')[0] as string);
      expect(fixes.map((fix) => /binlog_format|(?<=GRANT ).*(?= ON)/.exec(fix)?.[0]).sort()).toEqual([
        'REPLICATION CLIENT',
        'REPLICATION SLAVE',
        'SELECT',
        'binlog_format',
      ]);
      await sql.run(...fixes, `REVOKE INSERT ON ${database}.* FROM reader@'127.0.0.1'`);
      expect(await findings(pipeline, 'error')).toEqual([]);
    } finally {
      await sql.run('SET GLOBAL binlog_format = ROW');
    }
    await pipeline.once();
    await pipeline.sync('DELETE FROM t');
    expect(await pipeline.target('SELECT * FROM @.child')).toEqual([]);
    const warnings = await findings(pipeline, 'warning');
    expect(warnings).toMatchObject([{ fix: expect.stringMatching(/^GRANT LOCK TABLES/) }]);
    await sql.run(warnings[0]?.fix as string);
    expect(await findings(pipeline, 'warning')).toEqual([]);
  });

  onAnyServer(kind)('labels that the catalog cannot show block their table, until the log carries them', async () => {
    await using pipeline = await Pipeline.on(server());
    await pipeline.sync("CREATE TABLE t (e enum('a😀', 'b😢')); INSERT INTO t VALUES ('a😀')");
    expect((await statesOf(pipeline.config)).t).toMatchObject({
      state: 'blocked',
      fix: expect.stringContaining('binlog_row_metadata'),
    });
    await pipeline.sync('SET GLOBAL binlog_row_metadata = FULL');
    expect((await pipeline.sync("INSERT INTO t VALUES ('b😢')")).recopies).toEqual([]);
    await pipeline.expectEqual('t');
  });

  longTest("the server's short wait_timeout ends none of firn's sessions", async () => {
    await using pipeline = await Pipeline.on(server());
    await pipeline.sql.run(T, 'INSERT INTO t VALUES (1)', 'SET GLOBAL wait_timeout = 1');
    try {
      await using run = pipeline.start();
      await pipeline.becomesEqual('t');
      await sleep(3000);
      await pipeline.sql.run('CREATE TABLE later AS SELECT 2 AS id');
      await pipeline.becomesEqual('later');
      expect(run.messages.filter((message) => message.includes('trying again'))).toEqual([]);
    } finally {
      await pipeline.sql.run('SET GLOBAL wait_timeout = DEFAULT');
    }
  });

  longTest('check and run refuse a filter on the log, which could hide a TRUNCATE', async () => {
    await using filtered = await MysqlServer.start(kind, { binlog_ignore_db: 'scratch' });
    await using pipeline = await Pipeline.on(filtered);
    const message = expect.stringMatching(/leaves out a TRUNCATE/);
    await expect(pipeline.sync(T)).rejects.toMatchObject({ code: 'MYSQL_SETUP', message });
    expect(await findings(pipeline, 'error')).toMatchObject([{ message }]);
  });

  test('a purged log is a gap only if it held something after the checkpoint', async () => {
    await using pipeline = await Pipeline.on(server());
    await pipeline.sync(T, 'INSERT INTO t VALUES (1)');
    await purge(server());
    await pipeline.sync('INSERT INTO t VALUES (2)');
    await pipeline.expectEqual('t');
    await pipeline.sql.run('INSERT INTO t VALUES (3)');
    await purge(server());
    await expect(pipeline.once()).rejects.toMatchObject({ code: 'BINLOG_GAP', exit: 3 });
    await pipeline.once({ start: { kind: 'earliest' }, force: true });
    await pipeline.expectEqual('t');
  });

  onAnyServer(kind)('an idle pipeline moves its checkpoint out of a file that the server has closed', async () => {
    await using pipeline = await Pipeline.on(server(), { 'firn.mysql.idleCheckpointInterval': '100ms' });
    await pipeline.sync(T);
    await using _ = pipeline.start();
    await pipeline.sql.run('FLUSH BINARY LOGS');
    const file = (await pipeline.sql.run('SHOW BINARY LOGS')).at(-1)?.Log_name;
    const query = `SELECT SOURCE_POSITION AS p FROM _FIRN.${pipeline.database}_replica_CHECKPOINT`;
    await eventually(async () => expect((await pipeline.target(query))[0]?.p).toContain(file));
  });
}
