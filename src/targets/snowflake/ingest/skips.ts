import { readBlocks } from '../../../batch/avro/reader.ts';
import { type Batch, fieldsOf, REJECT_FIELDS, segmentsOf } from '../../../core/batch.ts';
import { Cells } from '../../../core/image.ts';
import { displayName } from '../../../core/target-table.ts';
import { snowflakeError } from '../errors.ts';
import { REJECTS } from './append-plan.ts';
import type { ChannelOffset } from './offset.ts';

/**
 * A skipped transaction ends its batch. If a table has rows from beyond that point, they may be the skipped ones, and
 * the rows that took their numbers would be passed over as sent.
 */
export async function refuseLateSkip(batch: Batch, offsets: Readonly<Record<string, ChannelOffset>>): Promise<void> {
  if (batch.rejects.length === 0) return;
  const ahead = Object.entries(offsets).find(([id, offset]) => {
    const tables = batch.tables.filter(({ targetTable }) => targetTable.id === id);
    const rows = segmentsOf({ tables, rejects: [] }).reduce((sum, segment) => sum + segment.rows, 0);
    return id !== REJECTS && offset.rows + rows < offset.reach;
  });
  if (!ahead || !(await hasSkip(batch))) return;
  const message = `${displayName(ahead[1].table)} may already have rows of the transaction to skip, or of later ones`;
  throw snowflakeError('CHANNEL_GAP', message);
}

async function hasSkip({ rejects }: Batch): Promise<boolean> {
  const cells = new Cells();
  for (const segment of rejects) {
    const perRecord = fieldsOf(segment).length;
    for await (const block of readBlocks(segment.file)) {
      cells.load(block.cells);
      for (let at = perRecord - segment.width + REJECT_FIELDS.indexOf('KIND'); at < cells.count; at += perRecord)
        if (cells.cell(at) === 'skip') return true;
    }
  }
  return false;
}
