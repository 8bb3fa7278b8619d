import assert from 'node:assert/strict';
import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { keepWriting, tamper, verify } from '../operations/verify/reports.ts';
import { eventually, FirnProcess, firn } from '../support/firn.ts';
import { measuredOf, printRatio, REPORTING, race, whole } from './measure.ts';
import { Site } from './support/backlog.ts';
import { discardCopy } from './support/peers.ts';

const ROWS = Number(process.env.FIRN_BENCH_ROWS ?? 2_000_000);

const COLUMNS = `n::bigint AS id, n % 9973 AS customer, (n / 100.0)::numeric(12,2) AS total, 'open' AS status,
  md5(n::text) AS note, now() - n * interval '1.001 second' AS placed_at, n % 3 = 0 AS gift, md5('u' || n)::uuid AS token`;
const TABLES = {
  orders: { rows: ROWS, columns: COLUMNS },
  tenth: { rows: Math.ceil(ROWS / 10), columns: COLUMNS },
  floats_json: {
    rows: ROWS,
    columns: `${COLUMNS}, n / 7.0::float8 AS weight, jsonb_build_object('n', n, 'tags', ARRAY['a', 'b']) AS doc`,
  },
};

/** One wrong cell in a table, from PostgreSQL to DuckDB, beside one `COPY TO STDOUT` of that table. */
export default async function (): Promise<void> {
  await using site = await Site.open();
  for (const [table, { rows, columns }] of Object.entries(TABLES)) {
    await site.server.run(
      `CREATE TABLE ${table} AS SELECT ${columns} FROM generate_series(1, ${rows}) n`,
      `ALTER TABLE ${table} ADD PRIMARY KEY (id)`,
      `VACUUM ANALYZE ${table}`,
    );
  }
  assert.equal((await firn(site.once)).exit, 0);
  for (const [table, { rows }] of Object.entries(TABLES)) {
    await tamper(site.config, `UPDATE public.${table} SET total = total + 0.01 WHERE id = ${rows - 1}`);
    console.log(`  ${table}, ${whole(rows)} rows`);
    const seconds = await race({
      'firn verify': () => findTheCell(site.config, table, rows),
      'COPY TO STDOUT': () => discardCopy(site.url, table, rows),
    });
    printRatio(seconds, 'firn verify', 'COPY TO STDOUT');
    await printTransfer(site, table, rows);
  }
  await underWrites(site);
}

async function findTheCell(config: string, table: string, rows: number) {
  const started = performance.now();
  const outcome = await new FirnProcess(['verify', '-c', config, '--json', table], REPORTING).exited;
  assert.equal(outcome.exit, 4, outcome.stderr);
  const measured = measuredOf({ ...outcome, exit: 0 }, started);
  const [{ sourceRows, differences }] = JSON.parse(outcome.stdout).tables;
  assert.deepEqual([sourceRows, differences.length, differences[0].key], [rows, 1, { id: String(rows - 1) }]);
  return measured;
}

/** Counts what the source sends, through a relay that would slow the timed runs down. */
async function printTransfer(site: Site, table: string, rows: number): Promise<void> {
  let bytes = 0;
  const relay = createServer((client) => {
    const upstream = connect(site.server.port, '127.0.0.1').on('data', (data) => {
      bytes += data.length;
    });
    client.on('error', () => upstream.destroy()).pipe(upstream.on('error', () => client.destroy()));
    upstream.pipe(client);
  });
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  const url = site.url.replace(`:${site.server.port}/`, `:${(relay.address() as AddressInfo).port}/`);
  const properties = `firn.name=bench\nfirn.source=postgres\nfirn.source.url=${url}\n`;
  await findTheCell(site.folder.write('relayed.properties', properties), table, rows);
  const verified = bytes;
  await discardCopy(url, table, rows);
  relay.close();
  console.log(
    `  sent by the source: ${whole(verified)} bytes, ${((100 * verified) / (bytes - verified)).toFixed(2)}% of the COPY`,
  );
}

async function underWrites(site: Site): Promise<void> {
  await using daemon = new FirnProcess(['run', '-c', site.config]);
  await eventually(() => assert.match(daemon.stderr, /resuming from the checkpoint/));
  const write = (n: number) => `
    UPDATE orders SET total = total + 1 WHERE id = ${1 + ((n * 7919) % Math.floor(ROWS / 2))};
    INSERT INTO orders (id) VALUES (${ROWS + 1 + n}); DELETE FROM orders WHERE id = ${ROWS + 1 + n - 100} AND id > ${ROWS}`;
  await using writer = await keepWriting(site.url, write, 5);

  const timed = async (label: string, exit: number, found: string[], ...args: string[]) => {
    const [started, written] = [performance.now(), writer.written()];
    const verdict = await verify(site.config, 'orders', ...args);
    const seconds = (performance.now() - started) / 1000;
    assert.deepEqual([verdict.exit, verdict.found], [exit, found]);
    console.log(`  ${label}: ${seconds.toFixed(1)} s, beside ${writer.written() - written} source transactions`);
  };
  const cell = [`orders differing ${ROWS - 1} total`];
  await timed('under writes, one cell found', 4, cell);
  await timed('under writes, repaired', 0, cell, '--repair');
  await timed('under writes, clean', 0, []);
}
