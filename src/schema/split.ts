import { FirnError } from '../core/error.ts';
import type { Table } from '../core/table.ts';
import { displayName, type TargetTable } from '../core/target-table.ts';
import type { Placed } from './placement.ts';
import { sameType } from './widen.ts';

const BY_HAND =
  "Wait until every shard has stopped here, make the change to the target's table by hand, and start them.";
const LOAD_AGAIN = 'Run firn teardown on every shard, drop the table and load it again.';

/**
 * Each shard of a split table meets a schema change in its own time, and nothing fences one shard's DDL against another's
 * rows. So they may only add tables and columns. `planned` is the layout that `table` calls for, with its key.
 */
export function requireFitToSplit(table: Table, placed: Placed, planned: TargetTable): void {
  const [range, stored] = [table.target?.range, placed.targetTable];
  const name = displayName(planned.name);
  const unfit = (message: string, fix?: string) => new FirnError('SHARD_UNFIT', message, { fix });
  if (stored.mappedColumns.length > 0 && JSON.stringify(range) !== JSON.stringify(stored.range)) {
    const fix =
      'Put the splitAt values back. To change them, run firn teardown on every shard, empty the table and load it again.';
    throw unfit(`${name} was filled with another key range`, fix);
  }
  if (!range) return;
  const lead = planned.mappedColumns[planned.key[0] ?? -1];
  const { type } = lead ?? {};
  if (range.numeric ? type?.kind !== 'decimal' : type?.kind !== 'text' || type.collated)
    throw unfit(`${name} cannot be split, as its column ${lead?.name} would order the keys in another way`);
  const former = stored.mappedColumns[stored.key[0] ?? -1];
  if (former && former.state !== 'dropped' && planned.key[0] !== stored.key[0])
    throw unfit(`${name} is split by ${former.name}, and its key now begins with ${lead?.name}`);
  if (placed.renamedFrom || placed.displaces)
    throw unfit(`${name} is split among shards, and its source was renamed or replaced`);
  for (const [index, mappedColumn] of stored.mappedColumns.entries()) {
    if (mappedColumn.state === 'dropped') continue;
    const { name: column, type: wanted, source } = planned.mappedColumns[index] ?? mappedColumn;
    // Columns are found by name, so after such a change by hand a shard could not tell which is which.
    const holder = [...stored.mappedColumns.filter(({ state }) => state !== 'dropped'), ...stored.extras].find(
      ({ name }) =>
        name !== mappedColumn.name && (name === column || name.toUpperCase() === source?.name.toUpperCase()),
    );
    if (holder && column !== mappedColumn.name)
      throw unfit(
        `${name} is split among shards, and its column ${mappedColumn.name} needs the name of ${holder.name}`,
        LOAD_AGAIN,
      );
    if (column !== mappedColumn.name || !sameType(wanted, mappedColumn.type))
      throw unfit(
        `${name} is split among shards, and its column ${mappedColumn.name} must become ${column} ${wanted.sql}`,
        BY_HAND,
      );
  }
}
