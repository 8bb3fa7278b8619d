import { FirnError } from '../core/error.ts';
import type { Table } from '../core/table.ts';
import { displayName, type Layout } from '../core/target-table.ts';
import type { Placed } from './placement.ts';
import { sameType } from './widen.ts';

const BY_HAND =
  "Wait until every shard has stopped here, make the change to the target's table by hand, and start them.";
const LOAD_AGAIN = 'Run firn teardown on every shard, drop the table and load it again.';

/**
 * Each shard of a split table meets a schema change in its own time, and nothing fences one shard's DDL against another's
 * rows. So they may only add tables and columns. `planned` is the layout that `table` calls for, with its key.
 */
export function requireFitToSplit(table: Table, placed: Placed, planned: Layout): void {
  const [range, stored] = [table.target?.range, placed.layout];
  const name = displayName(planned.name);
  const unfit = (message: string, fix?: string) => new FirnError('SHARD_UNFIT', message, { fix });
  if (stored.slots.length > 0 && JSON.stringify(range) !== JSON.stringify(stored.range)) {
    const fix =
      'Put the splitAt values back. To change them, run firn teardown on every shard, empty the table and load it again.';
    throw unfit(`${name} was filled with another key range`, fix);
  }
  if (!range) return;
  const lead = planned.slots[planned.key[0] ?? -1];
  const { type } = lead ?? {};
  if (range.numeric ? type?.kind !== 'decimal' : type?.kind !== 'text' || type.collated)
    throw unfit(`${name} cannot be split, as its column ${lead?.name} would order the keys in another way`);
  const former = stored.slots[stored.key[0] ?? -1];
  if (former && former.state !== 'dropped' && planned.key[0] !== stored.key[0])
    throw unfit(`${name} is split by ${former.name}, and its key now begins with ${lead?.name}`);
  if (placed.renamedFrom || placed.displaces)
    throw unfit(`${name} is split among shards, and its source was renamed or replaced`);
  for (const [index, slot] of stored.slots.entries()) {
    if (slot.state === 'dropped') continue;
    const { name: column, type: wanted, source } = planned.slots[index] ?? slot;
    // Columns are found by name, so after such a change by hand a shard could not tell which is which.
    const holder = [...stored.slots.filter(({ state }) => state !== 'dropped'), ...stored.extras].find(
      ({ name }) => name !== slot.name && (name === column || name.toUpperCase() === source?.name.toUpperCase()),
    );
    if (holder && column !== slot.name)
      throw unfit(
        `${name} is split among shards, and its column ${slot.name} needs the name of ${holder.name}`,
        LOAD_AGAIN,
      );
    if (column !== slot.name || !sameType(wanted, slot.type))
      throw unfit(
        `${name} is split among shards, and its column ${slot.name} must become ${column} ${wanted.sql}`,
        BY_HAND,
      );
  }
}
