import type { SourceEvent } from '../../../../src/core/event.ts';
import type { Table, ValueType } from '../../../../src/core/table.ts';
import type { CloudBucket } from '../../../standin/external-stage.ts';
import { INT, insert, ROLL, TEXT } from '../../../support/events.ts';
import type { Rig } from '../../../support/rig.ts';

/** The stand-in writes no Parquet, so a volume's bucket need only exist. */
export const LAKE: CloudBucket = { url: 's3://lake/', keys: async () => [], read: async () => Buffer.alloc(0) };
export const VOLUME = `CREATE EXTERNAL VOLUME lake STORAGE_LOCATIONS = ((NAME = 'a' STORAGE_PROVIDER = 'S3' STORAGE_BASE_URL = 's3://lake/'))`;
export const ICEBERG = ['tableType=iceberg', 'icebergExternalVolume=lake', 'icebergBaseLocation=/cdc/shop/']
  .map((line) => `gg.eventhandler.snowflake.${line}\n`)
  .join('');

/** Widens, renames, retypes, drops and adds a column, and renames the table. */
export function evolvingScript(rig: Rig): SourceEvent[][] {
  const version = (name: string, columns: [id: number, name: string, type: ValueType][]): Table =>
    rig.table(
      name,
      {},
      { id: '1', columns: columns.map(([id, column, type]) => ({ id: String(id), name: column, type })) },
    );
  const before = version('t', [
    [1, 'id', { kind: 'integer', bits: 32 }],
    [2, 'a', TEXT],
    [3, 'b', INT],
    [4, 'c', TEXT],
  ]);
  const after = version('renamed', [
    [1, 'id', INT],
    [2, 'name', TEXT],
    [3, 'b', TEXT],
    [5, 'd', { kind: 'float' }],
  ]);
  return [[insert(before, '1', 'one', '7', 'gone'), ROLL], [insert(after, '3000000000', 'two', 'text', '1.5')]];
}
