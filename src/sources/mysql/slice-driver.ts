import { groupBy } from '../../core/group-by.ts';
import type { Selection } from '../../core/source.ts';
import { qualifiedName, type Table } from '../../core/table.ts';
import { type KeySyntax, sliceClause } from '../database/slices/clause.ts';
import type { SliceDriver, SliceSnapshot, Slicing, SlicingSurvey } from '../database/slices/driver.ts';
import type { TrackedTable } from '../database/table-state.ts';
import type { Family } from './binlog/columns.ts';
import { type Connection, quoteName, quoteText } from './binlog/connection.ts';
import { literalOf } from './binlog/literals.ts';
import { isOf, type LiveColumn, type LiveTable } from './catalog.ts';
import type { MysqlContext } from './context.ts';
import { driftOf } from './definition.ts';
import { NO_PAUSE } from './lock-free.ts';
import { isAtOrPast, type Place, parsePosition } from './position.ts';
import { estimateRows, type MysqlSnapshot, SnapshotReader } from './snapshot.ts';
import type { MysqlTables } from './tables.ts';
import { partsOf } from './types.ts';

/** These compare with a constant in the order of their index, which an ENUM, for one, does not. */
const KEY_FAMILIES: readonly Family[] = [
  ...(['integer', 'decimal', 'binary', 'uuid', 'inet4', 'inet6'] as const),
  ...(['year', 'date', 'time', 'datetime', 'timestamp'] as const),
];
/** Text in these comes back from UTF-8 as the same bytes. */
const KEY_CHARSETS = ['utf8mb4', 'utf8mb3', 'latin1', 'ascii'];

/** A row for each column of the table's key, in the order of its index. Undefined if it has no key. */
async function keyIndexOf(connection: Connection, live: LiveTable) {
  const parts = await connection.query(`SELECT INDEX_NAME AS i, COLUMN_NAME AS name,
      SUB_PART IS NULL AND COLLATION = 'A' AS ordered
    FROM information_schema.STATISTICS WHERE ${isOf(live)} AND NON_UNIQUE = 0
    ORDER BY INDEX_NAME <> 'PRIMARY', SEQ_IN_INDEX`);
  const key = live.columns.filter((column) => column.key);
  // With no primary key, the server uses a unique index as one.
  return [...groupBy(parts, ({ i }) => i).values()].find(
    (each) => each.length === key.length && key.every(({ name }) => each.some((part) => part.name === name)),
  );
}

export async function slicingOf(connection: Connection, live: LiveTable): Promise<Slicing> {
  const index = await keyIndexOf(connection, live);
  if (!index) return { obstacle: 'it has no key' };
  const isOrdered = (column: LiveColumn) => index.some(({ name, ordered }) => name === column.name && ordered === '1');
  const unfit = live.columns.find((column) => column.key && !(isOrdered(column) && canSliceBy(column)));
  if (unfit) return { obstacle: `firn cannot read it in the order of its column ${unfit.name}` };
  return { key: index.map(({ name }) => String(name)) };
}

/** Only InnoDB keeps its rows in the order of the key. With any other engine the server would sort the whole table. */
async function indexToForce(connection: Connection, live: LiveTable): Promise<string | undefined> {
  if (live.transactional) return undefined;
  return (await keyIndexOf(connection, live))?.[0]?.i ?? undefined;
}

function canSliceBy(column: LiveColumn): boolean {
  const family = partsOf(column)?.family;
  return family === 'text' ? KEY_CHARSETS.includes(column.charset ?? '') : !!family && KEY_FAMILIES.includes(family);
}

function keySyntax({ columns }: LiveTable): KeySyntax {
  const named = (name: string) => columns.find((column) => column.name === name) as LiveColumn;
  return { quoteName, constant: (column, text) => literalOf(named(column), text) ?? quoteText(text) };
}

export class MysqlSliceDriver implements SliceDriver<Place> {
  readonly sliceRows: number;
  readonly selection: Selection;
  readonly #context: MysqlContext;
  readonly #tables: MysqlTables;

  constructor(context: MysqlContext, tables: MysqlTables) {
    this.sliceRows = context.server.sliceRows;
    this.selection = context.catalog.selection;
    this.#context = context;
    this.#tables = tables;
  }

  async survey({ key }: TrackedTable): Promise<SlicingSurvey | undefined> {
    const { connection } = this.#context.catalog;
    const known = this.#tables.get(key)?.definition;
    return known && { slicing: await slicingOf(connection, known), estimate: await estimateRows(connection, known) };
  }

  /** The log leaves out what a cascading key does, and firn works that out from the rows in the target. */
  obstacle({ key }: TrackedTable): string | undefined {
    const { cascadeGraph, cascadeParents } = this.#tables;
    const isInCascade = cascadeGraph.named(String(key)) || cascadeParents.has(String(key));
    return isInCascade ? 'it is at one end of a cascading foreign key' : undefined;
  }

  async snapshot({ key }: TrackedTable, table: Table): Promise<SliceSnapshot<Place> | 'changed' | 'busy'> {
    const { server, catalog, charsets, signal, clock } = this.#context;
    const known = this.#tables.get(key)?.definition;
    const listed = known && (await catalog.find(known));
    if (!known || !listed) return 'changed';
    const index = await indexToForce(catalog.connection, known);
    const reader = new SnapshotReader({ ...server, copyConnections: 1 }, catalog, charsets, signal, clock);
    const snapshot = await reader.take(listed, true).catch((error) => {
      reader.close();
      throw error;
    });
    if (!snapshot && reader.lacksLockPrivilege) {
      const name = qualifiedName(table);
      this.#context.log.warn({ table: name, fix: NO_PAUSE.fix }, `${name} waits: ${NO_PAUSE.reason}`);
    }
    const names = ({ columns }: MysqlSnapshot['live']) => JSON.stringify(columns.map(({ name }) => name));
    if (!snapshot || driftOf(known, snapshot.live) || names(known) !== names(snapshot.live)) {
      reader.close();
      return snapshot ? 'changed' : 'busy';
    }
    return {
      at: snapshot.place,
      transaction: snapshot.transaction,
      lockWatch: reader.watchLocks(snapshot),
      holds: (commit) => isAtOrPast(snapshot.place, parsePosition(commit)),
      precedes: ({ file, offset }) => isAtOrPast({ file, offset: offset ?? 0 }, snapshot.place),
      rows: (query) => reader.rows(snapshot, table, sliceClause(query, keySyntax(snapshot.live)), index),
      close: reader.close,
    };
  }
}
