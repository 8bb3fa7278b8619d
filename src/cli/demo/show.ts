import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { loadSettings, type Settings } from '../../config/settings.ts';
import { systemClock } from '../../core/clock.ts';
import { FirnError } from '../../core/error.ts';
import type { Log } from '../../core/log.ts';
import type { BatchReport } from '../../core/status.ts';
import type { Target } from '../../core/target.ts';
import { createLog } from '../../monitor/log.ts';
import { Shop } from '../../operations/demo/shop.ts';
import { TrailWriter } from '../../operations/demo/trail.ts';
import { openTarget } from '../../operations/open.ts';
import { openPipeline } from '../../operations/run/pipeline.ts';
import { grid } from '../grid.ts';
import { print } from '../shell.ts';

const BURSTS = 30;
const TRANSACTIONS_PER_BURST = 800;
const BURST_INTERVAL = 100;
const CATCH_UP_LIMIT = 60_000;

const PROPERTIES = `\
firn.source=trail
firn.source.path=shop.json
firn.batch.interval=700ms
`;

const BEST_SELLERS = `\
SELECT p.name, p.stock, count(*) AS orders, CAST(sum(o.total_cents) * 0.01 AS DECIMAL(12, 2)) AS revenue
FROM shop.orders o JOIN shop.products p ON p.id = o.product_id GROUP BY ALL ORDER BY revenue DESC LIMIT 5`;

const LATEST_ORDERS = `\
SELECT o.id, c.name, c.city, o.quantity, o.status
FROM shop.orders o JOIN shop.customers c ON c.id = o.customer_id ORDER BY o.id DESC LIMIT 5`;

export async function runDemo(keep: boolean): Promise<void> {
  const folder = mkdtempSync(join(tmpdir(), 'firn-demo-'));
  // On exit, since a closed pipe or a signal ends the process without unwinding.
  if (!keep) process.once('exit', () => rmSync(folder, { recursive: true, force: true }));
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(0));
  const file = join(folder, 'demo.properties');
  writeFileSync(file, PROPERTIES);
  const { settings } = loadSettings(file);
  const log = createLog('warn');
  const shop = new Shop();

  await print('A shop writes a GoldenGate JSON trail, and firn follows it into DuckDB.\n');
  const reports = await replicateLive(shop, new TrailWriter(join(folder, 'shop.json')), settings, log);
  const [changes, rows] = [total(reports, 'changes'), total(reports, 'rows')];
  await print(
    `\n${n(changes)} changes became ${n(rows)} staged rows: a fold ratio of ${(changes / rows).toFixed(1)} to 1.`,
  );

  const target = await openTarget(settings, log);
  try {
    for (const sql of [BEST_SELLERS, LATEST_ORDERS]) await print(`\n${sql}\n${grid(await target.query(sql))}`);
    await print(`\nEvery value equals the shop's own: ${await compare(shop, target)}.`);
  } finally {
    await target.close();
  }
  await print(
    keep ? `Try: firn sql -c ${file} "SELECT * FROM shop.products"` : 'Next: firn init, for a pipeline of your own.',
  );
}

async function replicateLive(shop: Shop, trail: TrailWriter, settings: Settings, log: Log): Promise<BatchReport[]> {
  const reports: BatchReport[] = [];
  const onBatch = (report: BatchReport) => {
    reports.push(report);
    const lag = ((report.lagMs ?? 0) / 1000).toFixed(1);
    void print(
      `batch ${report.batch}: ${n(report.changes).padStart(6)} changes in, ${n(report.rows).padStart(5)} rows out, lag ${lag} s`,
    );
  };
  trail.append([shop.trade()]);
  const pipeline = await openPipeline(settings, log, { onBatch });
  const stop = new AbortController();
  const trade = async () => {
    for (let burst = 0; burst < BURSTS && !stop.signal.aborted; burst++) {
      trail.append(Array.from({ length: TRANSACTIONS_PER_BURST }, () => shop.trade()));
      await systemClock.sleep(BURST_INTERVAL);
    }
    const deadline = Date.now() + CATCH_UP_LIMIT;
    while (total(reports, 'changes') < trail.changes && Date.now() < deadline && !stop.signal.aborted) {
      await systemClock.sleep(20);
    }
  };
  await Promise.all([pipeline.run(stop.signal), trade()].map((work) => work.finally(() => stop.abort())));
  return reports;
}

/** Throws unless every table is equal, and otherwise says how many rows each has. */
async function compare(shop: Shop, target: Target): Promise<string> {
  const counts: string[] = [];
  for (const [table, rows] of Object.entries(shop.tables)) {
    const held = [...rows.values()];
    const found = await target.query(`SELECT ${Object.keys(held[0] ?? {})} FROM shop.${table} ORDER BY id`);
    const expected = held.map((row) => Object.values(row).map((value) => (value === null ? null : String(value))));
    if (!isDeepStrictEqual(found.rows, expected)) {
      throw new FirnError('INTERNAL', `shop.${table} in DuckDB differs from the shop's own table`);
    }
    counts.push(`${n(held.length)} ${table}`);
  }
  return counts.join(', ');
}

function total(reports: readonly BatchReport[], field: 'changes' | 'rows'): number {
  return reports.reduce((sum, report) => sum + report[field], 0);
}

function n(count: number): string {
  return count.toLocaleString('en-US');
}
