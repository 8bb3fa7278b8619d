import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { loadSettings } from '../../../src/config/settings.ts';
import type { Inspector } from '../../../src/core/inspector.ts';
import { silentLog } from '../../../src/core/log.ts';
import type { SqlTable } from '../../../src/core/sql-table.ts';
import { openInspector, openMapping } from '../../../src/operations/open.ts';
import { mysql, SERVERS, type Server } from '../../proof/servers.ts';
import { eventually } from '../../support/firn.ts';
import { IS_LONG_RUN } from '../../support/long.ts';
import { Replica } from './replica.ts';

const ROWS = 1200;
/** Rows per second. Each table's read then lasts long enough for the application to meet its lock. */
const RATE = 200;
/** Only a long run holds firn to its two seconds, since a busy machine can take longer over anything. */
const PATIENCE_SECONDS = IS_LONG_RUN ? 2 : 60;

describe.for(Object.entries(SERVERS))('%s', ([source, start]) => {
  const isMysql = source === 'MySQL';
  const kind = isMysql ? 'mysql' : 'postgres';
  let server: Server;
  beforeAll(async () => {
    server = await start();
  }, 600_000);
  afterAll(() => server?.[Symbol.asyncDispose]());

  /** Takes the lock that DDL takes. The server refuses it once the application's patience has run out. */
  const lockAsApplication = isMysql
    ? [
        `SET lock_wait_timeout = ${PATIENCE_SECONDS}`,
        'LOCK TABLES t WRITE',
        'DELETE FROM t WHERE id = 1',
        'UNLOCK TABLES',
      ]
    : [`SET lock_timeout = '${PATIENCE_SECONDS}s'`, 'BEGIN', 'LOCK TABLE t', 'DELETE FROM t WHERE id = 1', 'COMMIT'];

  test.concurrent.for([
    { how: 'from one snapshot', sliceRows: 2 * ROWS, next: 'begin again' },
    { how: 'in slices', sliceRows: ROWS - 50, next: 'go on later' },
  ])('a copy $how keeps to its rate, gives way to the application, and finishes', async ({ sliceRows, next }) => {
    const properties = { [`firn.${kind}.sliceRows`]: sliceRows, [`firn.${kind}.copyRate`]: RATE, 'firn.retries': 0 };
    await using replica = await Replica.on(server, properties);
    await replica.sql.run(
      'CREATE TABLE t (id int PRIMARY KEY, v int)',
      `INSERT INTO t VALUES ${Array.from({ length: ROWS }, (_, n) => `(${n}, ${n})`)}`,
      isMysql ? 'ANALYZE TABLE t' : 'ANALYZE t',
    );
    const began = Date.now();
    await using run = replica.start({ once: true });
    const source = await run.source();
    await eventually(() => expect(source.status?.().copies?.[0]?.rows).toBeGreaterThan(0));
    await replica.sql.run(...lockAsApplication);

    expect(await run.ended).toBeUndefined();
    expect(run.messages).toContainEqual(expect.stringContaining(`gave way to another session, and will ${next}`));
    expect(Date.now() - began).toBeGreaterThan((1000 * ROWS) / RATE);
    await replica.sync();
    await replica.expectEqual('t');
    expect(await replica.states()).toEqual({ t: 'following' });
  });

  /** A table of rows too large for the sockets' buffers, and an inspector as `firn verify` opens one. */
  async function inspect(replica: Replica) {
    await replica.sql.run(
      'CREATE TABLE t (id int PRIMARY KEY, v text)',
      `INSERT INTO t VALUES ${Array.from({ length: ROWS }, (_, n) => `(${n}, repeat('v', 50000))`)}`,
    );
    const { settings } = loadSettings(replica.config);
    const inspector = (await openInspector(settings, (await openMapping(settings, silentLog)).selection)) as Inspector;
    const table = await inspector.describe({ schema: replica.database.schema, name: 't' });
    return { inspector, table, [Symbol.asyncDispose]: () => inspector.close() };
  }

  const gaveWay = { code: 'VERIFY_INCOMPLETE', message: expect.stringContaining('gave way') };

  test.concurrent("verify's read of rows gives way to the application", async () => {
    await using replica = await Replica.on(server);
    await using opened = await inspect(replica);
    const chunks = opened.inspector.scan(opened.table, {})[Symbol.asyncIterator]();
    await chunks.next();
    await replica.sql.run(...lockAsApplication);
    const readOn = async () => {
      while (!(await chunks.next()).done);
    };
    await expect(readOn()).rejects.toMatchObject(gaveWay);
  });

  test.concurrent('so does a checksum that the source is still adding up, and the next one works', async () => {
    await using replica = await Replica.on(server);
    await using opened = await inspect(replica);
    const sql = (await opened.inspector.sqlTable?.(opened.table, false)) as SqlTable;
    const slowly = isMysql ? 'SLEEP(id * 0 + 1) = 0' : "pg_sleep(id * 0 + 1)::text = ''";
    const failure = sql.query(`SELECT COUNT(*) AS endless ${sql.from([slowly])}`).catch((error) => error);
    const running = isMysql ? 'information_schema.PROCESSLIST WHERE info' : 'pg_stat_activity WHERE query';
    await eventually(async () =>
      expect(await replica.sql.run(`SELECT 1 FROM ${running} LIKE 'SELECT COUNT(*) AS endless%'`)).toHaveLength(1),
    );
    await replica.sql.run(...lockAsApplication);
    expect(await failure).toMatchObject(gaveWay);
    expect(await sql.query(`SELECT COUNT(*) ${sql.from([])}`)).toEqual([[String(ROWS - 1)]]);
  });
});

describe.for(['mysql', 'mariadb'] as const)('%s, where a table has no snapshots or is in a cascade', (kind) => {
  let server: Server;
  beforeAll(async () => {
    server = await mysql(kind);
  }, 600_000);
  afterAll(() => server?.[Symbol.asyncDispose]());

  const slowly = { 'firn.mysql.copyRate': RATE, 'firn.retries': 0 };
  const create = (replica: Replica, definition: string, rows: number) =>
    replica.sql.run(
      `CREATE TABLE t ${definition}`,
      `INSERT INTO t VALUES ${Array.from({ length: rows }, (_, n) => `(${n}, ${n})`)}`,
      'ANALYZE TABLE t',
      `SET lock_wait_timeout = ${PATIENCE_SECONDS}`,
    );

  test.concurrent('a MyISAM table lets every write through, and is copied although they never stop', async () => {
    await using replica = await Replica.on(server, slowly);
    await create(replica, '(id int PRIMARY KEY, v int) ENGINE = MyISAM', 500);
    {
      await using run = replica.start();
      for (let n = 0; !run.messages.some((message) => message.endsWith('t is copied')); n++) {
        await replica.sql.run(
          `UPDATE t SET v = v + 1 WHERE id = ${(n * 37) % 500}`,
          `DELETE FROM t WHERE id = ${n * 11}`,
        );
        expect(await Promise.race([run.ended, sleep(100)])).toBeUndefined();
      }
      expect(run.messages).toContainEqual(expect.stringContaining('gave way to another session, and will go on later'));
    }
    await replica.sync();
    await replica.expectEqual('t');
  });

  test.concurrent('one with no key gives way too, and is copied once its writers pause', async () => {
    await using replica = await Replica.on(server, slowly);
    await create(replica, '(id int, v int) ENGINE = MyISAM', ROWS);
    await using run = replica.start({ once: true });
    const source = await run.source();
    await eventually(() => expect(source.status?.().copies?.[0]?.rows).toBeGreaterThan(0));
    await replica.sql.run('INSERT INTO t VALUES (1, 1)');
    expect(await run.ended).toBeUndefined();
    expect(run.messages).toContainEqual(expect.stringContaining('gave way to another session, and will begin again'));
    await replica.sync();
    await replica.expectEqual('t');
  });

  test.concurrent('it does not give way to readers, nor with blockWrites to writers', async () => {
    await using replica = await Replica.on(server, slowly);
    await using blocking = await Replica.on(server, { ...slowly, 'firn.mysql.blockWrites': true });
    for (const each of [replica, blocking]) await create(each, '(id int, v int) ENGINE = MyISAM', ROWS / 2);
    await using run = replica.start({ once: true });
    await using blockingRun = blocking.start({ once: true });
    const source = await blockingRun.source();
    await eventually(() => expect(source.status?.().copies?.[0]?.rows).toBeGreaterThan(0));
    const write = blocking.sql.run('SET lock_wait_timeout = 60', 'UPDATE t SET v = 0');
    while (!run.messages.some((message) => message.endsWith('t is copied'))) {
      await replica.sql.run('SELECT SLEEP(0.05) FROM t LIMIT 1');
      expect(await Promise.race([run.ended, sleep(200)])).toBeUndefined();
    }
    await write;
    expect([await run.ended, await blockingRun.ended]).toEqual([undefined, undefined]);
    expect([...run.messages, ...blockingRun.messages].join()).not.toContain('gave way');
    await blocking.sync();
    for (const each of [replica, blocking]) await each.expectEqual('t');
  });

  // The newest MySQL logs its cascades, so there the tables are independent.
  test.runIf(kind === 'mariadb').concurrent('a large parent holds up its own children, and no others', async () => {
    await using replica = await Replica.on(server, { ...slowly, 'firn.mysql.sliceRows': 100 });
    await create(replica, '(id int PRIMARY KEY, v int)', ROWS);
    await replica.createTables('child', 'grandchild', 'u', 'u_child');
    for (const [child, parent] of Object.entries({ child: 't', grandchild: 'child', u_child: 'u' }))
      await replica.sql.run(`ALTER TABLE ${child} ADD FOREIGN KEY (v) REFERENCES ${parent} (id) ON DELETE CASCADE`);
    await using run = replica.start({ once: true });
    await run.logs(/u_child is copied/);
    await replica.sql.run('DELETE FROM t WHERE id = 1', 'DELETE FROM u WHERE id = 2');
    expect(await run.ended).toBeUndefined();
    const copied = run.messages.flatMap((message) => /^\w+\.(\w+) is copied/.exec(message)?.[1] ?? []);
    expect(copied).toEqual(['u', 'u_child', 't', 'child', 'grandchild']);
    await replica.sync();
    await replica.expectEqual('t', 'child', 'grandchild', 'u', 'u_child');
  });
});
