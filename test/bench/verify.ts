import assert from 'node:assert/strict';
import { keepWriting, tamper, verify } from '../operations/verify/reports.ts';
import { eventually, FirnProcess, firn } from '../support/firn.ts';
import { Folder } from '../support/folder.ts';
import { PostgresServer } from '../support/postgres.ts';

const ROWS = Number(process.env.FIRN_BENCH_ROWS ?? 1_000_000);

/** One changed cell in a table that is being written to, from PostgreSQL to DuckDB. */
export default async function (): Promise<void> {
  await using server = await PostgresServer.start(15);
  using folder = new Folder();
  const url = server.url('postgres');
  const config = folder.write('bench.properties', `firn.source=postgres\nfirn.source.url=${url}\n`);
  await server.run(`
    CREATE TABLE orders (id bigint PRIMARY KEY, customer int, total numeric(12,2), status text, note text, at timestamptz);
    INSERT INTO orders SELECT n, n % 9973, n / 100.0, 'open', md5(n::text), now() - n * interval '1 second'
    FROM generate_series(1, ${ROWS}) n`);
  assert.equal((await firn(['run', '--once', '-c', config])).exit, 0);
  await tamper(config, `UPDATE public.orders SET total = total + 0.01 WHERE id = ${ROWS - 1}`);

  await using daemon = new FirnProcess(['run', '-c', config]);
  await eventually(() => assert.match(daemon.stderr, /resuming from the checkpoint/));
  const write = (n: number) => `
    UPDATE orders SET total = total + 1 WHERE id = ${1 + ((n * 7919) % (ROWS / 2))};
    INSERT INTO orders (id) VALUES (${ROWS + 1 + n}); DELETE FROM orders WHERE id = ${ROWS + 1 + n - 100} AND id > ${ROWS}`;
  await using writer = await keepWriting(url, write, 5);

  const timed = async (label: string, exit: number, found: string[], ...args: string[]) => {
    const [started, written] = [performance.now(), writer.written()];
    const verdict = await verify(config, ...args);
    const seconds = (performance.now() - started) / 1000;
    assert.deepEqual([verdict.exit, verdict.found], [exit, found]);
    const rows = verdict.tables[0]?.sourceRows ?? 0;
    console.log(
      `${label}: ${rows} rows in ${seconds.toFixed(1)} s, ${Math.round(rows / seconds)} rows/s, ` +
        `beside ${writer.written() - written} source transactions`,
    );
  };
  const cell = [`orders differing ${ROWS - 1} total`];
  await timed('verify, one cell found', 4, cell);
  await timed('verify --repair', 0, cell, '--repair');
  await timed('verify, clean', 0, []);
}
