import type { Leaf, LiveColumn, LiveTable } from './catalog.ts';
import { childDrift } from './children.ts';
import {
  computedColumns,
  identityOf,
  marksOf,
  type PostgresDefinition,
  publishedColumns,
  storageOf,
} from './definition.ts';
import type { CatalogView } from './evolution.ts';
import type { Relation } from './pgoutput.ts';
import { precedes, sees } from './position.ts';
import { contains, type Format, REFERENCE_TYPES } from './types.ts';

/** Partitions and children that came since the definition was made, and may have brought rows with them. */
export function attachedPartitions(known: PostgresDefinition, table: LiveTable): Leaf[] {
  return table.leaves.filter((leaf) => !(leaf.id in known.marks.storage) && !(leaf.born && leaf.file === leaf.id));
}

/**
 * What may have changed a table's rows without passing through the stream, at any time between the
 * definition and the catalog snapshot. The catalog keeps no history, so a change that it cannot rule out counts too.
 * See also `attachedPartitions`.
 */
export function driftOf(known: PostgresDefinition, view: CatalogView): string | undefined {
  const { table, catalogSnapshot } = view;
  if (marksOf(table, catalogSnapshot).member !== known.marks.member) return 'its place in the publication changed';

  const storage = new Map(table.leaves.map((leaf) => [String(leaf.id), storageOf(leaf)]));
  if (Object.entries(known.marks.storage).some(([id, mark]) => storage.get(id) !== mark)) {
    if (table.partitioned) return 'a partition was detached, dropped, truncated, rewritten or altered';
    if (known.children) return 'a table of its inheritance tree left it, or was truncated, rewritten or altered';
    // Only a table that the publication lists by name is barred from becoming unlogged for a while.
    if (!table.member?.listed) return 'its storage was replaced, and it may have been unlogged meanwhile';
    // TRUNCATE, VACUUM FULL and CLUSTER replace the storage too, but they leave the columns alone.
    if (alteredColumns(known, table).length > 0) return 'it was rewritten while its columns changed';
  }
  return columnDrift(known, view) ?? childDrift(known, view);
}

/**
 * If only upkeep of partitions has made the table drift: the partitions that it has left alone.
 */
export function untouchedLeaves(known: PostgresDefinition, view: CatalogView): Set<number> | undefined {
  const { table, catalogSnapshot } = view;
  const { marks, key, doubt, doubtedLeaves } = known;
  const keepsKey = String(identityOf(table, catalogSnapshot).key) === String(key);
  if (!table.partitioned || !keepsKey || table.primaryKey !== known.primaryKey || (doubt && !doubtedLeaves))
    return undefined;
  const otherDrift = driftOf({ ...known, marks: { ...marks, storage: {} } }, view);
  if (otherDrift || alteredColumns(known, table).length > 0) return undefined;
  const isUntouched = (leaf: Leaf) => marks.storage[leaf.id] === storageOf(leaf) && !doubtedLeaves?.includes(leaf.id);
  return new Set(table.leaves.filter(isUntouched).map(({ id }) => id));
}

function columnDrift(
  known: PostgresDefinition,
  { table, catalogSnapshot, selection }: CatalogView,
): string | undefined {
  const { types } = catalogSnapshot;
  const computed = computedColumns(table, catalogSnapshot);
  for (const live of [...publishedColumns(table, catalogSnapshot), ...computed]) {
    const { num, name, type, modifier } = live;
    const column = known.columns.find((each) => each.num === num);
    if (computed.includes(live)) {
      if (!selection.column(table, name)) continue;
      if (!column) return `it lacks its generated column ${name}`;
      if (column.generation?.digest !== live.generation?.digest) return `its generated column ${name} changed`;
    } else if (column ? column.generation : num <= known.width) {
      return `the stream has begun to carry its column ${name}`;
    }
    const spellings = new Set(types.spellings(type));
    if (column?.type === type && column.spellings.some((each) => !spellings.has(each))) {
      return `an enum label, a composite type or the scale of money in its column ${name} changed`;
    }
    if (column?.wanted && !known.names && contains(types.format(type, modifier), hidesRenames)) {
      return `a label or an object that its column ${name} names may have been renamed`;
    }
  }
  return undefined;
}

/** Whether only a definition that has `names` shows every rename in such a value. */
function hidesRenames({ type, fields, bounds }: Format): boolean {
  return REFERENCE_TYPES.has(type) || fields !== undefined || bounds !== undefined;
}

/** The same for the partition, if any, that transaction `xid` wrote to. */
export function leafDrift(
  known: PostgresDefinition,
  { table, catalogSnapshot }: CatalogView,
  sent: Relation | undefined,
  xid: number,
): string | undefined {
  if (!sent) return undefined;
  const leaf = table.leaves.find((each) => each.id === sent.id);
  if (!leaf) return 'a partition was written to, and then detached or dropped';
  // Its old rows hold stand-in NULLs, whatever its identity has become since.
  if (known.full && !sent.full) return `the partition ${leaf.name} was written to without REPLICA IDENTITY FULL`;
  // The transaction that makes a partition truncates it in place, which neither the stream nor the catalog shows.
  // A subtransaction has a later id than its parent.
  const joined = Number(leaf.link.split('.').at(-2));
  if (precedes(joined, xid) || !sees(catalogSnapshot.snapshot, joined)) return undefined;
  return `the partition ${leaf.name} was filled by the transaction that added it, which may have truncated it too`;
}

/**
 * Whether the changes that transaction `xid` made to a table that has drifted, in partition `sent` if any, still mean
 * what the definition says. The Relation message must look unchanged too.
 */
export function isStillReadable(
  known: PostgresDefinition,
  view: CatalogView,
  sent: Relation | undefined,
  xid: number,
): boolean {
  const { table, catalogSnapshot } = view;
  const altered = alteredColumns(known, table);
  if (altered.some(({ version }) => !precedes(xid, version))) return false;
  if (known.partitioned || known.full) {
    // Here the message does not tell the key.
    const { key, full } = identityOf(table, catalogSnapshot);
    if (String(key) !== String(known.key) || table.primaryKey !== known.primaryKey) return false;
    if (known.partitioned && known.full && (!full || sent?.full === false)) return false;
  }
  // With no key, an old row is found by all of its values, so each partition must be known to have logged them.
  if (known.key.length > 0 || !sent || sent.full) return true;
  const leaf = table.leaves.find((each) => each.id === sent.id);
  return sent.id in known.marks.storage || (leaf !== undefined && !attachedPartitions(known, table).includes(leaf));
}

function alteredColumns(known: PostgresDefinition, table: LiveTable): LiveColumn[] {
  return table.columns.filter(({ num, version }) => num > known.width || version !== known.marks.versions[num - 1]);
}
