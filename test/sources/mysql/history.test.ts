import { describe, expect, test } from 'vitest';
import { eventually } from '../../support/firn.ts';
import { longTest } from '../../support/long.ts';
import { MysqlServer } from '../../support/mysql.ts';
import { succeeded } from '../postgres/pipeline.ts';
import { KINDS, Pipeline } from './pipeline.ts';
import { findings, purge } from './setup.ts';

/** With no key, a row that came twice would show. */
const BAG = 'CREATE TABLE bag (v int)';
const OTHER_HISTORY = { code: 'MYSQL_OTHER_HISTORY', exit: 3 };

const reset = (server: MysqlServer) =>
  server.run('RESET BINARY LOGS AND GTIDS').catch(() => server.run('RESET MASTER'));

describe.each(KINDS)('%s', (kind) => {
  test('firn goes on from a replica once that has caught up, and refuses a log that was reset', async () => {
    await using primary = await MysqlServer.start(kind);
    await using replica = await primary.replica();
    await using pipeline = await Pipeline.on(primary);
    const holds = (count: number) =>
      eventually(async () => expect(await replica.run(`SELECT v FROM ${pipeline.database}.bag`)).toHaveLength(count));
    await pipeline.sync(BAG, 'INSERT INTO bag VALUES (1)');
    await holds(1);
    // Its files and offsets are its own.
    await replica.run('STOP REPLICA', 'FLUSH BINARY LOGS');
    await using prepared = await primary.session(pipeline.database);
    await prepared.run("XA START 'x'; INSERT INTO bag VALUES (2); XA END 'x'; XA PREPARE 'x'");
    await pipeline.sync('INSERT INTO bag VALUES (3)');
    await prepared.run("XA COMMIT 'x'; INSERT INTO bag VALUES (4)");

    await pipeline.moveTo(replica);
    await expect(pipeline.once()).rejects.toMatchObject(OTHER_HISTORY);
    await replica.run('START REPLICA');
    await holds(4);
    await replica.run('STOP REPLICA');
    expect((await pipeline.sync('INSERT INTO bag VALUES (5)')).recopies).toEqual([]);
    await pipeline.sync('INSERT INTO bag VALUES (6)');
    await pipeline.expectEqual('bag');

    await reset(replica);
    await expect(pipeline.once()).rejects.toMatchObject(OTHER_HISTORY);
  });

  longTest('a running pipeline rides out a crash of the server', async () => {
    await using server = await MysqlServer.start(kind, { sync_binlog: 1, innodb_flush_log_at_trx_commit: 1 });
    await using pipeline = await Pipeline.on(server);
    await pipeline.sync(BAG, 'INSERT INTO bag VALUES (1)');
    await using run = pipeline.start();
    await pipeline.sql.run('INSERT INTO bag VALUES (2)');
    await server.stop('immediate');
    await server.start();
    await pipeline.moveTo(server);
    await pipeline.sql.run('INSERT INTO bag VALUES (3)');
    await pipeline.becomesEqual('bag');
    expect(run.recopies).toEqual([]);
  });
});

test('with no GTIDs, a checkpoint holds only in the very file of the very server', async () => {
  await using server = await MysqlServer.start('mysql', { gtid_mode: 'OFF' });
  await using pipeline = await Pipeline.on(server);
  const again = () => pipeline.once({ start: { kind: 'earliest' } });
  await pipeline.sync(BAG, 'INSERT INTO bag VALUES (1)');
  await pipeline.sync('FLUSH BINARY LOGS; INSERT INTO bag VALUES (2)');
  await pipeline.expectEqual('bag');
  expect(await findings(pipeline, 'warning')).toMatchObject([{ message: expect.stringContaining('no GTIDs') }]);

  const checkpoint = `_FIRN.${pipeline.database}_replica_CHECKPOINT`;
  const uuid = await pipeline.sql.value('SELECT @@server_uuid');
  await pipeline.target(`UPDATE ${checkpoint} SET SOURCE_POSITION = replace(SOURCE_POSITION, '${uuid}', 'another')`);
  await expect(pipeline.once()).rejects.toMatchObject(OTHER_HISTORY);
  await pipeline.target(`UPDATE ${checkpoint} SET SOURCE_POSITION = replace(SOURCE_POSITION, 'another', '${uuid}')`);

  // The new log grows a file of the same name, and past the same offset.
  await pipeline.sql.run('DO SLEEP(1)');
  await reset(server);
  await pipeline.sql.run('FLUSH BINARY LOGS; INSERT INTO bag VALUES (3); INSERT INTO bag VALUES (4)');
  await expect(pipeline.once()).rejects.toMatchObject(OTHER_HISTORY);
  succeeded(await pipeline.firn('teardown'));
  await again();
  await pipeline.expectEqual('bag');

  await purge(server);
  await expect(again()).rejects.toMatchObject({ code: 'BINLOG_GAP', exit: 3 });
});
