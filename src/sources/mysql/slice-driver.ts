import { qualifiedName, type Table } from '../../core/table.ts';
import type { SliceDriver, SliceSnapshot } from '../database/slices/driver.ts';
import type { TrackedTable } from '../database/table-state.ts';
import { valueTypeOf } from './binlog/columns.ts';
import { type Connection, quoteName } from './binlog/connection.ts';
import { isOf } from './catalog.ts';
import type { MysqlContext } from './context.ts';
import { driftOf } from './definition.ts';
import { NO_PAUSE } from './lock-free.ts';
import { isAtOrPast, type Place, parsePosition } from './position.ts';
import { type MysqlSnapshot, SnapshotReader } from './snapshot.ts';
import type { MysqlTables } from './tables.ts';
import { partsOf } from './types.ts';

/** See `TableCopy.sliceKey`. Only InnoDB can be read while its writers go on. */
export async function sliceKeyOf({ live, connections }: MysqlSnapshot): Promise<string[] | undefined> {
  const key = live.columns.filter((column) => column.key);
  const areIntegers = key.every((each) => partsOf(each)?.family === 'integer' && valueTypeOf(each).kind !== 'boolean');
  if (key.length === 0 || !areIntegers || !live.transactional) return undefined;
  const primary = await (connections[0] as Connection).query(`SELECT COLUMN_NAME AS name
    FROM information_schema.STATISTICS WHERE ${isOf(live)} AND INDEX_NAME = 'PRIMARY' ORDER BY SEQ_IN_INDEX`);
  const names = primary.map(({ name }) => String(name));
  return names.length === key.length && key.every(({ name }) => names.includes(name)) ? names : undefined;
}

export class MysqlSliceDriver implements SliceDriver<Place> {
  readonly sliceRows: number;
  readonly quoteName = quoteName;
  readonly #context: MysqlContext;
  readonly #tables: MysqlTables;

  constructor(context: MysqlContext, tables: MysqlTables) {
    this.sliceRows = context.server.sliceRows;
    this.#context = context;
    this.#tables = tables;
  }

  /** The log leaves out what a cascading key does, and firn works that out from the rows in the target. */
  allows({ key }: TrackedTable, table: Table): boolean {
    const { cascadeGraph, cascadeParents } = this.#tables;
    if (cascadeGraph.named(String(key)) || cascadeParents.has(String(key))) return false;
    return this.#context.catalog.selection.mirrorsRows?.(table) ?? false;
  }

  async snapshot({ key }: TrackedTable, table: Table): Promise<SliceSnapshot<Place> | 'changed' | 'busy'> {
    const { server, catalog, charsets, signal, clock } = this.#context;
    const known = this.#tables.get(key)?.definition;
    const listed = known && (await catalog.find(known));
    if (!known || listed?.engine !== 'InnoDB') return 'changed';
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
      rows: (clause) => reader.rows(snapshot, table, clause),
      close: reader.close,
    };
  }
}
