import { deepStrictEqual } from 'node:assert';
import { appendFileSync, rmSync } from 'node:fs';
import { BinaryWriter, type RecordPlan, type TablePlan } from '../../sources/goldengate/trail/binary-writer.ts';
import { rowsOf } from '../../support/firn.ts';
import type { Folder } from '../../support/folder.ts';
import { CHANGES, type Measured, measureFirn } from '../measure.ts';
import { type Step, Workload } from '../workload.ts';

const [INT64, DATE_TIME] = [134, 192];
const TYPES = { I: 5, U: 15, D: 3 };
const ORDERS: TablePlan = {
  index: 1,
  name: 'SHOP.ORDERS',
  columns: [
    { name: 'ID', code: INT64, key: true },
    { name: 'CUSTOMER_ID', code: INT64 },
    { name: 'STATUS' },
    { name: 'QUANTITY', code: INT64 },
    { name: 'AMOUNT', code: INT64, scale: 2 },
    { name: 'PLACED_AT', code: DATE_TIME },
    { name: 'EMAIL' },
    { name: 'CITY' },
    { name: 'GIFT' },
    { name: 'NOTE' },
  ],
};

const writer = new BinaryWriter();
const scratch = Buffer.alloc(1024);
const blanks = new Map<string, Buffer>();

/** The same bytes as `BinaryWriter.image` gives for these values, but many times faster. */
function imageOf(step: Step): Buffer {
  const values =
    step.op === 'D'
      ? [step.id]
      : Object.values({
          ...step.row,
          placed_at: step.row.placed_at.replace(' ', ':'),
          gift: step.row.gift ? 'Y' : 'N',
        });
  let at = 0;
  for (const [index, value] of values.entries()) {
    const isCounted = ORDERS.columns[index]?.code === undefined;
    const length = typeof value === 'number' ? 8 : value.length + (isCounted ? 2 : 0);
    at = scratch.writeUInt16BE(0, scratch.writeUInt16BE(length + 2, scratch.writeUInt16BE(index, at)));
    if (isCounted) at = scratch.writeUInt16BE(length - 2, at);
    at = typeof value === 'number' ? scratch.writeBigInt64BE(BigInt(value), at) : at + scratch.write(value, at);
  }
  return scratch.subarray(0, at);
}

/** Records in the middle of a transaction differ only in their data, which ends just before the trailer. */
function recordOf(step: Step, plan: RecordPlan): Buffer {
  const image = imageOf(step);
  const spell = () => writer.record(TYPES[step.op], ORDERS.index, image, { ...plan, before: step.op === 'D' });
  if (plan.place !== 'middle') return spell();
  const shape = step.op + image.length;
  if (!blanks.has(shape)) blanks.set(shape, spell());
  const record = Buffer.from(blanks.get(shape) as Buffer);
  image.copy(record, record.length - 4 - image.length);
  return record;
}

/** Writes the workload as a GoldenGate binary trail. Returns what measures it into DuckDB, with default settings. */
export function binaryTrail(folder: Folder): () => Promise<Measured> {
  const config = folder.write('bench.properties', 'firn.source=trail\nfirn.source.path=tr\n');
  const file = folder.write(
    'tr000000000',
    Buffer.concat([writer.fileHeader(0), writer.database(), writer.table(ORDERS)]),
  );
  const workload = new Workload();
  for (let written = 0; written < CHANGES; written += 100) {
    const planOf = (index: number): RecordPlan =>
      index === 0 ? { place: 'first', csn: String(written + 1) } : { place: index === 99 ? 'last' : 'middle' };
    appendFileSync(
      file,
      Buffer.concat([...workload.transaction()].map((step, index) => recordOf(step, planOf(index)))),
    );
  }
  return async () => {
    rmSync(folder.path('bench.duckdb'), { force: true });
    const measured = await measureFirn(['run', '-c', config, '--once']);
    const { sql, expected } = workload.check('SHOP.ORDERS');
    deepStrictEqual(await rowsOf(config, sql), [expected]);
    return measured;
  };
}
