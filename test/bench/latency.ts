import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually, FirnProcess, rowsOf } from '../support/firn.ts';
import { Sql } from '../support/postgres.ts';
import { measureFirn, whole } from './measure.ts';
import { Site } from './support/backlog.ts';
import { createOrders, Workload } from './workload.ts';

const SECONDS = Number(process.env.FIRN_BENCH_SECONDS ?? 30);
/** Each transaction has 100 changes. */
const TRANSACTIONS_A_SECOND = 50;

/** From just before each source transaction is sent, to DuckDB's commit of the batch that holds it. */
export default async function (): Promise<void> {
  await using site = await Site.open('gg.handler.snowflake.fileRollInterval=1s\n');
  await using sql = await Sql.open(site.url);
  await sql.run(createOrders('postgres'));
  await measureFirn(site.once);
  await using daemon = new FirnProcess(['run', '-c', site.config]);
  await eventually(() => assert.match(daemon.stderr, /resuming from the checkpoint/));

  const workload = new Workload();
  const sent: number[] = [];
  const started = Date.now();
  while (sent.length < SECONDS * TRANSACTIONS_A_SECOND) {
    const transaction = workload.sql('postgres');
    await sleep(Math.max(0, started + (sent.length * 1000) / TRANSACTIONS_A_SECOND - Date.now()));
    sent.push(Date.now());
    await sql.run(transaction);
  }
  const rate = (sent.length * 100_000) / (Date.now() - started);
  const lags = await eventually(() => {
    let changes = 0;
    const commits = daemon.logs.flatMap((log) => {
      if (log.msg !== 'batch committed') return [];
      changes += Number(log.changes);
      return [{ at: Date.parse(String(log.time)), upTo: changes }];
    });
    assert.equal(changes, sent.length * 100);
    return sent.map((at, index) => (commits.find(({ upTo }) => upTo > index * 100)?.at as number) - at);
  });
  assert.equal((await daemon.stop()).exit, 0);
  const { sql: check, expected } = workload.check('public.orders');
  assert.deepEqual(await rowsOf(site.config, check), [expected]);

  lags.sort((a, b) => a - b);
  const within = (share: number) => ((lags[Math.ceil(lags.length * share) - 1] as number) / 1000).toFixed(2);
  console.log(`  ${whole(rate)} changes a second for ${SECONDS} s, with a roll every second`);
  console.log(`  half within ${within(0.5)} s, 99% within ${within(0.99)} s, all within ${within(1)} s`);
}
