import { concerning } from '../../core/error.ts';
import type { Selection } from '../../core/source.ts';
import type { Table } from '../../core/table.ts';
import { type KeySyntax, sliceClause } from '../database/slices/clause.ts';
import type { SliceDriver, SliceSnapshot, Slicing, SlicingSurvey } from '../database/slices/driver.ts';
import { definitionDigest } from '../database/slices/sliced-copy.ts';
import type { TrackedTable } from '../database/table-state.ts';
import { awaitNamingBlockers } from './blockers.ts';
import { type LiveTable, rowsOfTable } from './catalog.ts';
import type { Charset } from './charset.ts';
import type { PostgresContext } from './context.ts';
import {
  type DefinedColumn,
  define,
  isSameStorage,
  type PostgresDefinition,
  rowLayoutOf,
  tableOf,
} from './definition.ts';
import { untouchedLeaves } from './drift.ts';
import { type Lsn, parsePosition, sees } from './position.ts';
import { ignoreStates } from './publication.ts';
import type { SchemaTracker } from './schema-tracker.ts';
import { type PostgresSession, quoteName, quoteText } from './session.ts';
import { PostgresSnapshot } from './snapshot.ts';
import type { PostgresTable } from './table.ts';
import { holdsReferences, OID } from './types.ts';

/** char(n), name, text and varchar. */
const TEXT_TYPES: readonly number[] = [1042, 19, OID.text, OID.varchar];
const [UUID, INET, CIDR, MACADDR] = [2950, 869, 650, 829];
/** The server reads these back from firn's text of them, and compares them with operators of `pg_catalog`. */
const OTHER_KEY_TYPES: readonly number[] = [
  ...[OID.int2, OID.int4, OID.int8, OID.oid, OID.numeric, OID.bool, OID.bytea, UUID, INET, CIDR, MACADDR],
  ...[OID.date, OID.time, OID.timestamp, OID.timestamptz],
];
const HAS_CHILDREN = 'no one index orders it and its inheritance children';

export function slicingOf({ key, columns, children }: PostgresDefinition, charset: Charset): Slicing {
  const keyColumns = key.flatMap((num) => columns.filter((each) => each.num === num));
  const unfit = keyColumns.find((column) => !canSliceBy(column, charset));
  // The names of the objects that rows refer to are noted from one snapshot.
  const reference = columns.find(({ format, wanted }) => wanted && holdsReferences(format));
  if (key.length === 0) return { obstacle: 'it has no key' };
  if (children) return { obstacle: HAS_CHILDREN };
  if (unfit) return { obstacle: `firn cannot read it in the order of its column ${unfit.name}` };
  if (reference) return { obstacle: `its column ${reference.name} names database objects` };
  return { key: keyColumns.map(({ name }) => name) };
}

function canSliceBy({ type, format }: DefinedColumn, charset: Charset): boolean {
  // A domain over an enum has no operators.
  if (format.enum) return charset.isUtf8 && type === format.type;
  return TEXT_TYPES.includes(format.type) ? charset.isUtf8 : OTHER_KEY_TYPES.includes(format.type);
}

/** A quoted constant takes its column's type and collation. */
function keySyntax({ columns }: PostgresDefinition): KeySyntax {
  const binary = columns.filter(({ format }) => format.type === OID.bytea).map(({ name }) => name);
  return { quoteName, constant: (column, text) => quoteText(binary.includes(column) ? `\\x${text}` : text) };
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
  readonly selection: Selection;
  readonly #context: PostgresContext;
  readonly #schema: SchemaTracker;

  constructor(context: PostgresContext, schema: SchemaTracker) {
    this.sliceRows = context.server.sliceRows;
    this.selection = context.catalog.selection;
    this.#context = context;
    this.#schema = schema;
  }

  async survey({ key }: TrackedTable): Promise<SlicingSurvey | undefined> {
    const { tables, latest } = this.#schema;
    const definition = tables.get(key)?.definition;
    const live = definition && latest.tables.get(definition.id);
    if (!live) return undefined;
    const { estimate } = await this.#context.catalog.session.row<{ estimate: number | null }>(`
      SELECT sum(reltuples::float8) AS estimate FROM pg_class
      WHERE reltuples > 0 AND oid = ANY('{${live.leaves.map(({ id }) => id)}}')`);
    return { slicing: slicingOf(definition, latest.charset), estimate };
  }

  obstacle({ key }: TrackedTable): string | undefined {
    return this.#schema.tables.get(key)?.children.length ? HAS_CHILDREN : undefined;
  }

  /** Only a slot's snapshot has an exact place in the log. It waits for every open write transaction, so it is rare. */
  async snapshot(
    { key }: TrackedTable,
    table: Table,
    mustHold?: readonly string[],
  ): Promise<SliceSnapshot<Lsn> | 'changed' | 'busy'> {
    const { server, signal, catalog } = this.#context;
    if (mustHold?.length) {
      // A commit that waits for a synchronous standby is in the stream already, and in no snapshot yet.
      const { now } = await catalog.session.row<{ now: string }>('SELECT pg_current_snapshot()::text AS now');
      if (!mustHold.every((xid) => sees(now, Number(xid)))) return 'busy';
    }
    const taken = mustHold ? PostgresSnapshot.hold(server, signal) : PostgresSnapshot.take(server, signal);
    const snapshot = await this.#awaitStep(table, key, taken);
    const tracked = this.#schema.tables.get(key);
    const lockWatch = snapshot.watchLocks();
    const opened = await (tracked &&
      lockWatch.unlessGivenWay(this.#open(snapshot, tracked, table)).catch((error) => {
        snapshot.close();
        throw concerning(error, table);
      }));
    if (typeof opened === 'object') return { ...opened, lockWatch };
    snapshot.close();
    return lockWatch.gaveWay ? 'busy' : (opened ?? 'changed');
  }

  /** `busy` if the table's storage has changed since the snapshot. The next one shows whether that matters. */
  async #open(
    snapshot: PostgresSnapshot,
    tracked: PostgresTable,
    table: Table,
  ): Promise<SliceSnapshot<Lsn> | 'changed' | 'busy'> {
    const { catalog } = this.#context;
    const { selection } = catalog;
    const atSnapshot = await catalog.read([tracked.id], snapshot.holder);
    const live = atSnapshot.tables.get(tracked.id);
    if (!live || live.children.length > 0) return 'changed';
    const session = await this.#awaitStep(table, tracked.id, snapshot.lock(live)).catch(ignoreStates('42P01', '3F000'));
    const catalogSnapshot = await catalog.read([tracked.id]);
    const now = catalogSnapshot.tables.get(tracked.id);
    const known = tracked.definition;
    if (!session || !now || !known) return 'changed';
    if (!isSameStorage(now, live)) return 'busy';
    const definition = define(live, atSnapshot, selection, known.since);
    if (definitionDigest(tableOf(definition)) !== definitionDigest(table)) return 'changed';
    // A poll finds the same upkeep of partitions, and has their rows compared after the copy.
    const view = { table: now, catalogSnapshot, selection };
    if (!untouchedLeaves(known, view) && (await this.#schema.findDrift(known, view))) return 'changed';
    const layout = rowLayoutOf(definition, table, atSnapshot.charset);
    return {
      at: snapshot.lsn,
      transaction: snapshot.transaction,
      holds: (commit) => parsePosition(commit).lsn <= snapshot.lsn,
      rows: (query) => snapshot.rows(session, live, definition, layout, sliceClause(query, keySyntax(definition))),
      close: () => snapshot.close(),
    };
  }

  async #awaitStep<T>(table: Table, key: TrackedTable['key'], step: Promise<T>): Promise<T> {
    for await (const _ of awaitNamingBlockers(this.#context, this.#schema.tables, [{ ...table, key }], step));
    return step;
  }
}
