import type { InvalidValue, State } from '../../core/event.ts';
import type { Selection } from '../../core/source.ts';
import type { Table } from '../../core/table.ts';
import type { CatalogSnapshot, Leaf, LiveColumn, LiveTable, TableName } from './catalog.ts';
import type { RowLayout } from './pgoutput.ts';
import { type Format, valueTypeOf } from './types.ts';
import { codecOf, guarded, type LabelWatch } from './values.ts';

/** A column that the stream carries. */
export interface DefinedColumn {
  readonly num: number;
  readonly name: string;
  readonly type: number;
  readonly modifier: number;
  readonly format: Format;
  /** Otherwise it is left unread. */
  readonly wanted: boolean;
  /** See `Types.spellings`. */
  readonly spellings: readonly string[];
  /** It was dropped before firn could learn its default, so older rows may lack that. */
  readonly unfilled?: true;
}

/** What the catalog showed when firn last found no drift in the table. See `driftOf`. */
export interface Marks {
  readonly member: string;
  /** By leaf. */
  readonly storage: Readonly<Record<number, string>>;
  /** By column number, from 1. */
  readonly versions: readonly number[];
}

/** A table as it stands at the stream's position. */
export interface PostgresDefinition extends TableName {
  readonly columns: readonly DefinedColumn[];
  /** The highest column number so far, dropped columns included. */
  readonly width: number;
  /** Column numbers. */
  readonly key: readonly number[];
  readonly primaryKey: number;
  readonly partitioned: boolean;
  /** Old rows come whole. */
  readonly full: boolean;
  readonly marks: Marks;
  /** The LSN of its copy. Earlier commits are in that already. */
  readonly since: string;
  /** Why it needs a new copy, though it still follows the stream. The catalog may not show the cause for long. */
  readonly doubt?: string;
  /** The `Selection.fingerprint` under which its rows were written. */
  readonly mapping?: string;
}

/** The value of a table's state entry. */
export interface StoredDefinition extends PostgresDefinition {
  /** Why the table does not follow the stream, and needs a new copy. */
  readonly stale?: string;
}

export const STATE_PREFIX = 'postgres:table:';

/** The ids of the tables that have a state entry. */
export function storedTableIds(state: State): number[] {
  return [...state.keys()].flatMap((key) =>
    key.startsWith(STATE_PREFIX) ? Number(key.slice(STATE_PREFIX.length)) : [],
  );
}

/** The columns that the stream carries. Without a publication, those that firn's own would carry. */
export function publishedColumns(table: LiveTable, catalogSnapshot: CatalogSnapshot): LiveColumn[] {
  const listed = table.member?.columns;
  const stored = catalogSnapshot.publication?.generated ?? catalogSnapshot.version >= 180000;
  return table.columns.filter(({ num, dropped, generated }) =>
    listed ? listed.includes(num) : !dropped && (generated === '' || (generated === 's' && stored)),
  );
}

/** Each partition logs old rows by its own replica identity, whatever its root's is. */
export function identityOf(
  table: LiveTable,
  catalogSnapshot: CatalogSnapshot,
): Pick<PostgresDefinition, 'key' | 'full'> {
  const published = publishedColumns(table, catalogSnapshot).map(({ num }) => num);
  return {
    key: table.key?.every((num) => published.includes(num)) ? table.key : [],
    full: table.leaves.every((leaf) => leaf.full) && (table.leaves.length > 0 || !table.key),
  };
}

export function storageOf(leaf: Leaf): string {
  return leaf.link ? `${leaf.file}/${leaf.link}${leaf.full ? 'full' : ''}` : String(leaf.file);
}

/** Whether a table has the same name, columns and files in two catalog snapshots. */
export function isSameStorage(one: LiveTable, other: LiveTable): boolean {
  const outline = ({ schema, name, columns, leaves }: LiveTable) =>
    JSON.stringify([schema, name, columns.map((column) => [column.name, column.type]), leaves.map(storageOf)]);
  return outline(one) === outline(other);
}

export function marksOf(table: LiveTable, catalogSnapshot: CatalogSnapshot): Marks {
  return {
    member: `${catalogSnapshot.publication?.version}/${table.member?.id}${table.member?.move ? `@${table.member.move}` : ''}`,
    storage: Object.fromEntries(table.leaves.map((leaf) => [leaf.id, storageOf(leaf)])),
    versions: table.columns.map(({ version }) => version),
  };
}

export function define(
  table: LiveTable,
  catalogSnapshot: CatalogSnapshot,
  selection: Selection,
  since: string,
): PostgresDefinition {
  const { id, schema, name, partitioned, primaryKey } = table;
  const identity = identityOf(table, catalogSnapshot);
  const columns = publishedColumns(table, catalogSnapshot).map(({ num, name, type, modifier }) => ({
    num,
    name,
    type,
    modifier,
    format: catalogSnapshot.types.format(type, modifier),
    wanted: selection.column(table, name) || identity.key.includes(num),
    spellings: catalogSnapshot.types.spellings(type),
  }));
  const [width, marks] = [table.columns.length, marksOf(table, catalogSnapshot)];
  return { id, schema, name, columns, width, ...identity, primaryKey, partitioned, marks, since };
}

export function tableOf({ id, schema, name, columns, key, doubt }: PostgresDefinition): Table {
  const wanted = columns.filter((column) => column.wanted);
  const unread = columns.filter((column) => !column.wanted).map(({ num, name }) => ({ id: String(num), name }));
  return {
    id: String(id),
    schema,
    name,
    columns: wanted.map(({ num, name, format }) => ({ id: String(num), name, type: valueTypeOf(format) })),
    key: wanted.flatMap(({ num }, index) => (key.includes(num) ? [index] : [])),
    keyEnforced: true,
    shape: 'declared',
    ...(unread.length > 0 && { unread }),
    ...(doubt !== undefined && { doubted: true }),
  };
}

export function rowLayoutOf(
  { columns, key, full }: PostgresDefinition,
  table: Table,
  anyBytes: boolean,
  watch?: (column: DefinedColumn) => LabelWatch,
): RowLayout {
  const invalidValues: InvalidValue[] = [];
  let index = 0;
  const codecs = columns.map((column) => {
    if (!column.wanted) return null;
    const codec = codecOf(column.format, watch?.(column));
    return anyBytes ? guarded(codec, index++, invalidValues) : codec;
  });
  return { table, codecs, invalidValues, inOldRow: columns.map(({ num }) => full || key.includes(num)) };
}
