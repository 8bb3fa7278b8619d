import { rmSync } from 'node:fs';
import { type Measured, measureFirn, printRatio, race, whole } from './measure.ts';
import { Site } from './support/backlog.ts';
import { discardCopy, initialSync } from './support/peers.ts';
import { measureStaging } from './support/staging.ts';
import { createOrders, Workload } from './workload.ts';

const ROWS = Number(process.env.FIRN_BENCH_ROWS ?? 3_000_000);
/** How many rows are generated. The rest repeat them under other keys, too far apart to compress better. */
const GENERATED_ROWS = 50_000;
const CHECK = 'SELECT COUNT(*) AS n, SUM(id * amount) AS total, SUM(length(note)) AS notes FROM public.orders';

/** The first copy of a table, into DuckDB and as far as staged files, beside PostgreSQL's own ways to copy it. */
export default async function (): Promise<void> {
  await using site = await Site.open();
  const workload = new Workload();
  await site.server.run(
    createOrders('postgres', 'drawn'),
    ...Array.from({ length: GENERATED_ROWS / 50 }, () => workload.sql('postgres', 'drawn')),
    `CREATE TABLE orders (LIKE drawn);
    INSERT INTO orders SELECT lap * ${2 * GENERATED_ROWS} + id, customer_id, status, quantity, amount, placed_at, email, city, gift, note
    FROM generate_series(0, ${Math.ceil(ROWS / GENERATED_ROWS)}) lap, LATERAL (SELECT *, lap AS each FROM drawn OFFSET 0) drawn LIMIT ${ROWS};
    ALTER TABLE orders ADD PRIMARY KEY (id); DROP TABLE drawn`,
    'VACUUM ANALYZE orders',
  );
  console.log(`  ${whole(ROWS)} rows`);
  const checked = (run: () => Promise<Measured>) => async () => {
    await site.dropSlot();
    rmSync(site.target, { force: true });
    const measured = await run();
    await site.compare(CHECK);
    return measured;
  };
  const results = await race({
    'firn into DuckDB': checked(() => measureFirn(site.once)),
    // firn waits for the disk at each commit, as a server does unless it is told not to.
    'a native subscription': () => initialSync(site, CHECK, 'on'),
    'the same with fsync=off': () => initialSync(site, CHECK, 'off'),
    'firn to staged files': checked(() => measureStaging(site)),
    'the same with deflate': checked(() => measureStaging(site, 'deflate')),
    'COPY TO STDOUT': () => discardCopy(site.url, 'orders', ROWS),
  });
  printRatio(results, 'firn into DuckDB', 'a native subscription');
  printRatio(results, 'firn into DuckDB', 'the same with fsync=off');
  printRatio(results, 'firn to staged files', 'COPY TO STDOUT');
  printRatio(results, 'the same with deflate', 'COPY TO STDOUT');
}
