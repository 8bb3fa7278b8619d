import { concerning } from '../../core/error.ts';
import type { Table } from '../../core/table.ts';
import type { SliceDriver, SliceSnapshot } from '../database/slices/driver.ts';
import type { TrackedTable } from '../database/table-state.ts';
import { awaitNamingBlockers } from './blockers.ts';
import { type LiveTable, rowsOfTable } from './catalog.ts';
import type { PostgresContext } from './context.ts';
import { define, isSameStorage, type PostgresDefinition, rowLayoutOf } from './definition.ts';
import { type Lsn, parsePosition } from './position.ts';
import { ignoreStates } from './publication.ts';
import type { SchemaTracker } from './schema-tracker.ts';
import { type PostgresSession, quoteName } from './session.ts';
import { PostgresSnapshot } from './snapshot.ts';
import type { PostgresTable } from './table.ts';
import { holdsReferences } from './types.ts';

/** bigint, smallint and integer. */
const INTEGER_TYPES = [20, 21, 23];

/**
 * See `TableCopy.sliceKey`. No one index orders an inheritance tree, and the names of objects that rows refer to are
 * noted from one snapshot.
 */
export function sliceKeyOf({ key, columns, children }: PostgresDefinition): string[] | undefined {
  const integers = key.flatMap((num) =>
    columns.filter((each) => each.num === num && INTEGER_TYPES.includes(each.type)),
  );
  if (key.length === 0 || integers.length < key.length || children) return undefined;
  return columns.some(({ format }) => holdsReferences(format)) ? undefined : integers.map(({ name }) => name);
}

/** A table that has not been analyzed has no estimate, so its rows are counted as far as the limit. */
export async function hasMoreRows(
  session: PostgresSession,
  table: LiveTable,
  estimate: number | null,
  limit: number,
): Promise<boolean> {
  if (estimate !== null && estimate > 0) return estimate > limit;
  return (await session.query(`SELECT 1 FROM ${rowsOfTable(table)} OFFSET ${limit} LIMIT 1`)).length > 0;
}

export class PostgresSliceDriver implements SliceDriver<Lsn> {
  readonly sliceRows: number;
  readonly quoteName = quoteName;
  readonly #context: PostgresContext;
  readonly #schema: SchemaTracker;

  constructor(context: PostgresContext, schema: SchemaTracker) {
    this.sliceRows = context.server.sliceRows;
    this.#context = context;
    this.#schema = schema;
  }

  allows(tracked: TrackedTable, table: Table): boolean {
    const hasChildren = this.#schema.tables.get(tracked.key)?.children.length !== 0;
    return !hasChildren && (this.#context.catalog.selection.mirrorsRows?.(table) ?? false);
  }

  async snapshot({ key }: TrackedTable, table: Table): Promise<SliceSnapshot<Lsn> | 'changed' | 'busy'> {
    const { server, signal } = this.#context;
    const snapshot = await this.#awaitStep(table, key, PostgresSnapshot.take(server, signal));
    const tracked = this.#schema.tables.get(key);
    const lockWatch = snapshot.watchLocks();
    const opened = await (tracked &&
      lockWatch.unlessGivenWay(this.#open(snapshot, tracked, table)).catch((error) => {
        snapshot.close();
        throw concerning(error, table);
      }));
    if (opened) return { ...opened, lockWatch };
    snapshot.close();
    return lockWatch.gaveWay ? 'busy' : 'changed';
  }

  /** Undefined if the table has been altered or rewritten, before the snapshot or since. */
  async #open(
    snapshot: PostgresSnapshot,
    tracked: PostgresTable,
    table: Table,
  ): Promise<SliceSnapshot<Lsn> | undefined> {
    const { catalog } = this.#context;
    const { selection } = catalog;
    const atSnapshot = await catalog.read([tracked.id], snapshot.holder);
    const live = atSnapshot.tables.get(tracked.id);
    if (!live || live.children.length > 0) return undefined;
    const session = await this.#awaitStep(table, tracked.id, snapshot.lock(live)).catch(ignoreStates('42P01', '3F000'));
    const catalogSnapshot = await catalog.read([tracked.id]);
    const now = catalogSnapshot.tables.get(tracked.id);
    const known = tracked.definition;
    if (!session || !now || !known || !isSameStorage(now, live)) return undefined;
    const definition = define(live, atSnapshot, selection, known.since);
    if (tracked.tableFor(definition) !== table) return undefined;
    if (await this.#schema.findDrift(known, { table: now, catalogSnapshot, selection })) return undefined;
    const layout = rowLayoutOf(definition, table, atSnapshot.charset);
    return {
      at: snapshot.lsn,
      transaction: snapshot.transaction,
      holds: (commit) => parsePosition(commit).lsn <= snapshot.lsn,
      rows: (clause) => snapshot.rows(session, live, definition, layout, clause),
      close: () => snapshot.close(),
    };
  }

  async #awaitStep<T>(table: Table, key: TrackedTable['key'], step: Promise<T>): Promise<T> {
    for await (const _ of awaitNamingBlockers(this.#context, this.#schema.tables, [{ ...table, key }], step));
    return step;
  }
}
