import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { SERVERS, type Server } from '../../proof/servers.ts';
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
});
