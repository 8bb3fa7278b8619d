import assert from 'node:assert/strict';
import type { Batch } from '../../src/core/batch.ts';
import type { SourceEvent } from '../../src/core/event.ts';
import { INT, insert, ROLL, TEXT, update } from '../support/events.ts';
import { Rig } from '../support/rig.ts';
import { Lake } from '../targets/iceberg/lake.ts';
import { median, whole } from './measure.ts';

const SIZES = (process.env.FIRN_BENCH_ROWS ?? '1000000,10000000').split(',').map(Number);
const CHANGES = 10_000;
/** More than a table may have loose files, so that each series pays for a compaction. */
const BATCHES = 10;

/** The time that the target takes for a batch, by the table's size, with SeaweedFS on the same machine. */
export default async function (): Promise<void> {
  await using lake = await Lake.start();
  for (const rows of SIZES) {
    await using rig = new Rig(lake.properties());
    const total = { kind: 'decimal', precision: 12, scale: 2 } as const;
    const table = rig.table('orders', { id: INT, customer: INT, total, status: TEXT, note: TEXT });
    await rig.sql(
      'CREATE TABLE @.orders (id BIGINT PRIMARY KEY, customer BIGINT, total DECIMAL(12,2), status VARCHAR, note VARCHAR)',
    );
    await rig.sql(
      `INSERT INTO @.orders SELECT n, n % 9973, n / 100.0, 'open', md5(n::VARCHAR) FROM range(${rows}) AS r (n)`,
    );
    const { summary } = (await lake.metadata(`${rig.name}.orders`)).snapshots.at(-1) ?? {};
    const megabytes = whole(Number(summary?.['total-files-size']) / 2 ** 20);
    console.log(
      `${whole(rows)} rows, ${megabytes} MB in ${summary?.['total-data-files']} files; batches of ${whole(CHANGES)}`,
    );

    const paid = new Set<number>();
    const pay = (id: number) => {
      paid.add(id);
      return update(table, null, [String(id), undefined, undefined, 'paid']);
    };
    const series: Record<string, (n: number) => SourceEvent> = {
      inserts: (n) => insert(table, String(rows + n), '1', '1.00', 'open', 'new'),
      'partial updates of the newest 5%': (n) => pay(rows - 1 - ((n * 7919) % Math.ceil(rows / 20))),
      'partial updates all over the table': (n) => pay((n * 104_729) % rows),
    };
    const script: SourceEvent[][] = [];
    for (const [name, change] of Object.entries(series)) {
      for (let batch = 0; batch < BATCHES; batch++)
        script.push([...Array.from({ length: CHANGES }, (_, n) => change(batch * CHANGES + n)), ROLL]);
      const [target, seconds] = [await rig.open(), [] as number[]];
      const apply = target.apply.bind(target);
      target.apply = async (batch: Batch) => {
        const started = performance.now();
        return apply(batch).finally(() => seconds.push((performance.now() - started) / 1000));
      };
      await rig.run(script, { target, start: { kind: 'earliest' } });
      const [first = 0, ...later] = seconds;
      const figures = `median ${median(later).toFixed(2)} s, slowest ${Math.max(...later).toFixed(2)} s`;
      console.log(`  ${name}: ${figures}; the first, with an empty cache, ${first.toFixed(2)} s`);
    }
    const found = await rig.sql(
      "SELECT COUNT(*), COUNT(DISTINCT id), COUNT(note), COUNT(*) FILTER (status = 'paid') FROM @.orders",
    );
    assert.deepEqual(found[0]?.map(Number), [...Array(3).fill(rows + BATCHES * CHANGES), paid.size]);
  }
}
