import { FirnError } from '../core/error.ts';
import type { KeyRange, Table } from '../core/table.ts';
import { displayName, type MappedColumn, type TargetTable } from '../core/target-table.ts';
import type { Placed } from './placement.ts';
import { sameType } from './widen.ts';

const BY_HAND =
  "Wait until every shard has stopped here, make the change to the target's table by hand, and start them.";
const LOAD_AGAIN = 'Run firn teardown on every shard, drop the table and load it again.';
const RESTORE_RANGE =
  'Put the splitAt values back. To change them, run firn teardown on every shard, empty the table and load it again.';

const unsplittable = (message: string, fix?: string) => new FirnError('SHARD_UNFIT', message, { fix });

/**
 * Throws unless a table that is split among shards can take its planned definition. Each shard reaches a schema change
 * at a different time, and nothing fences one shard's DDL against another's rows, so shards may only add tables and
 * columns. `planned` is the definition that `table` calls for, with its key.
 */
export function requireSplittable(table: Table, placed: Placed, planned: TargetTable): void {
  const range = table.target?.range;
  const stored = placed.targetTable;
  const name = displayName(planned.name);
  if (stored.mappedColumns.length > 0 && JSON.stringify(range) !== JSON.stringify(stored.range))
    throw unsplittable(`${name} was filled with another key range`, RESTORE_RANGE);
  if (!range) return;
  requireSameSplitColumn(stored, planned, range);
  if (placed.renamedFrom || placed.displaces)
    throw unsplittable(`${name} is split among shards, and its source was renamed or replaced`);
  for (const [ordinal, column] of stored.mappedColumns.entries()) {
    if (column.state !== 'dropped') requireUnchanged(name, stored, column, planned.mappedColumns[ordinal] ?? column);
  }
}

/** The key's first column must stay the same, and must sort in the target as the range does. */
function requireSameSplitColumn(stored: TargetTable, planned: TargetTable, range: KeyRange): void {
  const name = displayName(planned.name);
  const first = planned.mappedColumns[planned.key[0] ?? -1];
  const type = first?.type;
  const sortsAlike = range.numeric ? type?.kind === 'decimal' : type?.kind === 'text' && !type.collated;
  if (!sortsAlike)
    throw unsplittable(`${name} cannot be split, as its column ${first?.name} would order the keys in another way`);
  const former = stored.mappedColumns[stored.key[0] ?? -1];
  if (former && former.state !== 'dropped' && planned.key[0] !== stored.key[0])
    throw unsplittable(`${name} is split by ${former.name}, and its key now begins with ${first?.name}`);
}

function requireUnchanged(table: string, stored: TargetTable, column: MappedColumn, planned: MappedColumn): void {
  const intro = `${table} is split among shards, and its column ${column.name}`;
  const isRenamed = planned.name !== column.name;
  // Columns are found by name. If the new name is another column's, a shard could not tell the two apart after a
  // change by hand, so the table has to be loaded again.
  const existing = [...stored.mappedColumns.filter(({ state }) => state !== 'dropped'), ...stored.extras];
  const holder = existing.find(
    ({ name }) =>
      name !== column.name && (name === planned.name || name.toUpperCase() === planned.source?.name.toUpperCase()),
  );
  if (isRenamed && holder) throw unsplittable(`${intro} needs the name of ${holder.name}`, LOAD_AGAIN);
  if (isRenamed || !sameType(planned.type, column.type))
    throw unsplittable(`${intro} must become ${planned.name} ${planned.type.sql}`, BY_HAND);
}
