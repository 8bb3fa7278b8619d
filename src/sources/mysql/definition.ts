import type { State } from '../../core/event.ts';
import type { Selection } from '../../core/source.ts';
import type { Table } from '../../core/table.ts';
import type { StoredDoubt } from '../database/table-state.ts';
import { isKnownType, valueTypeOf } from './binlog/columns.ts';
import type { LiveColumn, LiveTable } from './catalog.ts';
import type { Name } from './names.ts';
import { asCatalogShows, partsOf } from './types.ts';

export interface DefinedColumn extends LiveColumn {
  /** The server gives a column no lasting number, so firn does. */
  readonly id: number;
}

/** A table as it stands at the stream's position. */
export interface MysqlDefinition extends LiveTable {
  /** The name under which firn first met it. */
  readonly id: string;
  readonly columns: readonly DefinedColumn[];
  /** The highest column id so far. */
  readonly width: number;
}

/** The value of a table's state entry. */
export interface StoredDefinition extends MysqlDefinition, StoredDoubt {
  /** Why the table does not follow the stream, and needs a new copy. */
  readonly stale?: string;
  /** The `Selection.fingerprint` under which its rows were written, and the columns that they lack. */
  readonly mapping?: string;
  readonly unread: readonly string[];
  /** In format 1: it has a cascading key, whose changes its rows lack. */
  readonly cascades?: true;
}

export const STATE_PREFIX = 'mysql:table:';

export function storedDefinitions(state: State): StoredDefinition[] {
  return [...state].flatMap(([key, value]) => (key.startsWith(STATE_PREFIX) ? [JSON.parse(value)] : []));
}

/** Columns keep the ids that they have in `known`, by name. */
export function define(live: LiveTable, id: string, known?: MysqlDefinition): MysqlDefinition {
  let width = known?.width ?? 0;
  const ids = new Map(known?.columns.map((column) => [column.name.toLowerCase(), column.id]));
  const columns = live.columns.map((column) => ({ ...column, id: ids.get(column.name.toLowerCase()) ?? ++width }));
  return { ...live, id, columns, width };
}

export function isWanted({ schema, name }: Name, column: LiveColumn, selection: Selection): boolean {
  return column.key || selection.column({ schema, name }, column.name);
}

export function tableOf(definition: MysqlDefinition, selection: Selection): Table {
  const { id, schema, name, columns } = definition;
  const wanted = columns.filter((column) => isWanted(definition, column, selection));
  const unread = columns.filter((column) => !wanted.includes(column)).map(({ id, name }) => ({ id: String(id), name }));
  return {
    id,
    schema,
    name,
    columns: wanted.map((column) => {
      // A table with such a column is never read, but its definition is still followed.
      const type = isKnownType(column) ? valueTypeOf(column) : ({ kind: 'unknown' } as const);
      return { id: String(column.id), name: column.name, type };
    }),
    key: wanted.flatMap(({ key }, index) => (key ? [index] : [])),
    keyEnforced: true,
    shape: 'declared',
    ...(unread.length > 0 && { unread }),
    // After a cascade that firn cannot work out, some changes may still reach the target before the table's new copy.
    ...(definition.foreignKeys?.length && { doubted: true }),
  };
}

/** How the catalog differs from what firn has made of the log. */
export function driftOf(known: LiveTable, live: LiveTable): string | undefined {
  if (known.columns.length !== live.columns.length || known.transactional !== live.transactional) {
    return 'the catalog shows a change that the log did not';
  }
  const outline = (column: LiveColumn) =>
    asCatalogShows(
      JSON.stringify([column.name.toLowerCase(), partsOf(column), column.charset, column.nullable, column.key]),
    );
  const odd = known.columns.find((column, index) => {
    const other = live.columns[index] as LiveColumn;
    const defaults = new Set([column.default, other.default]);
    return outline(column) !== outline(other) || (defaults.size > 1 && !defaults.has(undefined));
  });
  return odd && `its column ${odd.name} is not in the catalog as the log left it`;
}
