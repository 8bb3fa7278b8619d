import { appendFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import type { Standin } from '../../../standin/index.ts';
import { eventually, firn } from '../../../support/firn.ts';
import { PostgresServer } from '../../../support/postgres.ts';
import { batchesOf, Shop } from '../stage/shop.ts';
import { startPair } from './pair.ts';

const WAIT = 300_000;
const LONG = { timeout: 600_000 };

let server: PostgresServer;
beforeAll(async () => {
  server = await PostgresServer.start(15);
});
afterAll(() => server[Symbol.asyncDispose]());

async function checkpointOf(account: Standin): Promise<{ batches: number; lsn: string }> {
  const [row] = await account.query('SELECT BATCHES, SOURCE_POSITION FROM _firn.shop_checkpoint');
  return { batches: Number(row?.BATCHES), lsn: row?.SOURCE_POSITION?.split(' ')[0] ?? '' };
}

const slotOf = (shop: Shop) =>
  shop.sql.value(`SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = '${shop.slot}'`);

/**
 * Makes firn read a new position with no change before it. An idle PostgreSQL does that too, at moments of its own
 * choosing, and firn then has a position that it would like to store.
 */
async function moveLogPosition(shop: Shop): Promise<void> {
  const [noise] = await server.run("SELECT pg_logical_emit_message(true, 'noise', 'x') AS lsn");
  const wasSent = `SELECT sent_lsn >= '${noise?.lsn}' FROM pg_stat_replication
    JOIN pg_replication_slots ON pid = active_pid WHERE slot_name = '${shop.slot}'`;
  await eventually(async () => expect(await shop.sql.value(wasSent)).toBe('t'), WAIT);
}

test('a failover under load that rewinds ten batches loses and repeats nothing', LONG, async () => {
  await using pair = await startPair();
  const { east, west } = pair;
  const holding = `firn.failover.accounts=${east.url},${west.url}\nfirn.failover.pollInterval=1s`;
  await using shop = await Shop.open(
    server,
    `${pair.properties}${holding}\ngg.eventhandler.snowflake.connectionRetries=2`,
  );
  shop.startLoad();
  await using running = shop.start();
  const until = (claim: () => unknown) =>
    eventually(() => (running.child.exitCode === null ? claim() : undefined), WAIT).then(() =>
      expect(running.child.exitCode, running.stderr).toBeNull(),
    );
  await until(() => expect(batchesOf(running)).toBeGreaterThan(1));
  await pair.refresh(west);
  const replicated = await checkpointOf(west);
  await until(async () => expect((await checkpointOf(east)).batches).toBeGreaterThanOrEqual(replicated.batches + 10));
  await until(async () => expect(await slotOf(shop)).toBe(replicated.lsn));

  pair.redirect(west);
  const waits = () => running.logs.filter(({ code }) => code === 'SNOWFLAKE_READ_ONLY').length;
  await until(() => expect(waits()).toBeGreaterThan(3));
  await pair.promote(west);
  await until(async () => expect((await checkpointOf(west)).batches).toBeGreaterThan(replicated.batches));
  await shop.stopLoad();
  await until(() => shop.expectEqual(west));

  // The old primary shows a position from a history that is gone, which releases nothing until it is refreshed.
  // A replayed batch can end at that very position, though.
  expect([replicated.lsn, (await checkpointOf(east)).lsn]).toContain(await slotOf(shop));
  await pair.refresh(east);
  await until(async () => expect(await slotOf(shop)).toBe((await checkpointOf(east)).lsn));
  expect((await running.stop()).exit).toBe(0);
});

test('with a quiet source, firn notices the promotion by itself and replays', LONG, async () => {
  await using pair = await startPair();
  const watching = 'firn.failover.group=dr\nfirn.failover.pollInterval=500ms\nfirn.failover.holdBack=1h';
  await using shop = await Shop.open(server, pair.properties + watching);
  await using running = shop.start();
  await eventually(() => shop.expectEqual(pair.east), WAIT);
  await pair.refresh(pair.west);
  await shop.step();
  await eventually(() => shop.expectEqual(pair.east), WAIT);
  // The rows show before their batch is over, and its last statements must not be what meets the promotion.
  const { batches } = await checkpointOf(pair.east);
  await eventually(() => expect(running.logs).toContainEqual(expect.objectContaining({ batch: batches })), WAIT);
  await moveLogPosition(shop);

  await pair.promote(pair.west);
  const codes = () => running.logs.map(({ code }) => code);
  await eventually(() => expect(codes()).toContain('SNOWFLAKE_READ_ONLY'), WAIT);
  pair.redirect(pair.west);
  await eventually(() => shop.expectEqual(pair.west), WAIT);
  expect(codes()).toContain('FAILED_OVER');
  expect((await running.stop()).exit).toBe(0);
});

test('a hold lasts through exits and restarts, and is released by a later process', LONG, async () => {
  await using pair = await startPair();
  await using shop = await Shop.open(server, `${pair.properties}firn.failover.holdBack=1h\n`);
  await shop.once();
  const held = await slotOf(shop);
  await pair.refresh(pair.west);
  await shop.step();
  await shop.once();
  expect(await slotOf(shop)).toBe(held);

  await pair.promote(pair.west);
  pair.redirect(pair.west);
  await shop.step();
  await shop.once();
  await shop.expectEqual(pair.west);
  expect(await slotOf(shop)).toBe(held);

  const earlier = await checkpointOf(pair.west);
  appendFileSync(shop.config, 'firn.failover.holdBack=1ms\n');
  await shop.step();
  await shop.once();
  expect(await shop.sql.value(`SELECT '${await slotOf(shop)}'::pg_lsn >= '${earlier.lsn}'`)).toBe('t');
});

test('with no hold, a failover past what the slot keeps stops with the remedy', LONG, async () => {
  await using pair = await startPair();
  await using shop = await Shop.open(server, pair.properties);
  await shop.once();
  await pair.refresh(pair.west);
  await shop.step();
  await shop.once();
  await pair.promote(pair.west);
  pair.redirect(pair.west);
  const { exit, logs } = await firn(['run', '--once', '-c', shop.config]);
  expect(exit).toBe(3);
  expect(logs.at(-1)).toMatchObject({ code: 'POSTGRES_GAP', fix: expect.stringContaining('firn teardown') });
  expect(await pair.west.query('SELECT step FROM shop.entries')).toEqual([]);
});
