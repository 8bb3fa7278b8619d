import { fillsUnpublishedShadow, type Segment, type TableWork } from '../../core/batch.ts';
import type { Connection } from '../../core/connection.ts';
import { concerning, messageOf } from '../../core/error.ts';
import { displayName, OWN_SCHEMA, type TableName } from '../../core/target-table.ts';
import type { Engine, LargeRowSupport } from '../../sql/engine.ts';
import type { PlanContext } from '../../sql/plan/context.ts';
import type { StagedRows, TableSql } from '../../sql/plan/table-sql.ts';
import type { Script } from '../../sql/script.ts';
import { type DuckDbFile, threadsFor } from './connection.ts';
import { LARGE_ROWS } from './dialect.ts';
import { duckdbError } from './errors.ts';
import { applyAroundLargeValues, RESET_OPTIMIZERS } from './large-values.ts';
import { comparedBytes, heavyBytes, isHeavy, StoredWrites } from './large-writes.ts';
import { RowGroups } from './row-groups.ts';
import { TableRewrite } from './table-rewrite.ts';

/** Its presence says that the file has a table of large rows. */
const MARKER = { schema: OWN_SCHEMA, name: 'LARGE_ROWS' };
/** What one thread may need to read a row group of large rows, with the copies that its expressions make. */
const THREAD_BYTES = 8 * LARGE_ROWS.batchBytes;
const BATCHES_PER_COMPACTION = 50;

/**
 * Keeps large rows within DuckDB's memory. DuckDB reads 2,048 rows of a row group at a time whatever their size, so
 * large rows must stay in row groups of few rows. A checkpoint ends a row group, but would also merge the small ones.
 * So in a file that has large rows, firn turns that merging off, and compacts the other tables itself.
 *
 * What one transaction adds to a table is one row group. A batch that would add too much goes through `TableRewrite`.
 */
export class LargeRows implements LargeRowSupport {
  /** The size of a batch of large rows, and so of their row groups. */
  readonly batchBytes: number;
  readonly #engine: Engine;
  readonly #file: DuckDbFile;
  readonly #memory: number;
  /** The most bytes of large values that one transaction may add to a table. */
  readonly #transactionBytes: number;
  readonly #largeColumns = new WeakMap<Segment, readonly number[]>();
  /** For the batch in hand: the tables that its transaction adds large values to, and how many bytes. */
  #added: { work: TableWork; table: TableName; bytes: number }[] = [];
  #fileHasThem = false;
  /** The last batch ran out of memory, although it did not seem too large. */
  #hasMisjudged = false;
  #batches = 0;

  constructor(engine: Engine, file: DuckDbFile, memory: number) {
    this.batchBytes = Math.min(LARGE_ROWS.batchBytes, Math.floor(memory / 16));
    this.#engine = engine;
    this.#file = file;
    this.#memory = memory;
    this.#transactionBytes = memory / 4;
  }

  /** A connection with the settings that the file needs. */
  async connect(access: 'read' | 'write'): Promise<Connection> {
    const session = await this.#engine.connect(access);
    try {
      // A batch that failed may have left it set.
      await session.run(RESET_OPTIMIZERS);
      await this.#configure(session, access);
      return session;
    } catch (error) {
      await session.close();
      throw error;
    }
  }

  async prepare(session: Connection, work: TableWork, context: PlanContext): Promise<Script | undefined> {
    const unpublished = work.actions.filter((action) => fillsUnpublishedShadow(work, action));
    for (const action of unpublished.filter((each) => each.kind === 'shadow'))
      this.#noteAdded(work, context.shadows.tableOf(action.shadow.id), heavyBytes(work, [action]));

    const own = work.actions.filter((action) => !unpublished.includes(action));
    const bytes = heavyBytes(work, own) + (await this.#storedBytesWritten(session, work, context));
    const compared = own.reduce(
      (sum, action) => sum + (action.kind === 'apply' ? comparedBytes(action.segment) : 0),
      0,
    );
    const { name } = work.targetTable;
    const isSuspect =
      this.#hasMisjudged && own.length > 0 && (await this.#groups(session).largeColumns(name)).length > 0;
    const rewrite = new TableRewrite(this.#engine, session, work, context);
    if ((bytes + compared > this.#transactionBytes || isSuspect) && (await rewrite.isPossible())) {
      await this.#mark(session);
      return rewrite.writeDraft(this.batchBytes);
    }
    this.#noteAdded(work, name, bytes);
    return undefined;
  }

  apply(table: TableSql, segment: Segment, rows: StagedRows): Script | undefined {
    const ordinals = this.#largeColumns.get(segment);
    return ordinals?.length ? applyAroundLargeValues(table, segment, rows, ordinals) : undefined;
  }

  async afterBatch(session: Connection): Promise<void> {
    const groups = this.#groups(session);
    this.#hasMisjudged = false;
    for (const { table, bytes } of this.#added.splice(0)) {
      // The batch may also have dropped the table.
      if (!(await this.#engine.describe(session, table))) continue;
      if (!this.#fileHasThem && (await groups.bytesAtEnd(table)) >= this.batchBytes / 2) await this.#mark(session);
      if (this.#fileHasThem) await groups.endWithSmallGroups(table, bytes, this.batchBytes);
    }
    if (this.#fileHasThem && this.#batches++ % BATCHES_PER_COMPACTION === 0) await groups.compactAll(this.batchBytes);
  }

  /** If the table cannot be rewritten, trying again would not help. A table that is blocked instead is copied. */
  explain(error: unknown): unknown {
    const [heaviest] = this.#added.splice(0).sort((a, b) => b.bytes - a.bytes);
    if (!/Out of Memory|failed to (pin|allocate)/i.test(messageOf(error))) return error;
    this.#hasMisjudged = true;
    if (!heaviest || heaviest.bytes <= this.#transactionBytes) return error;
    const { name, sources } = heaviest.work.targetTable;
    const message = `one transaction has more large rows of ${displayName(name)} than DuckDB has memory for`;
    return concerning(duckdbError('DUCKDB_TRANSACTION_TOO_LARGE', message, { cause: error }), sources[0]);
  }

  #noteAdded(work: TableWork, table: TableName, bytes: number): void {
    if (bytes > 0) this.#added.push({ work, table, bytes });
  }

  /** Also finds the large columns that each segment of updates may meet, for `apply`. */
  async #storedBytesWritten(session: Connection, work: TableWork, context: PlanContext): Promise<number> {
    const writes = new StoredWrites(this.#engine, session, context);
    // The updates that follow a publish are of the rows that its shadow has now.
    let stored = work.targetTable.name;
    let bytes = 0;
    for (const action of work.actions) {
      if (action.kind === 'publish') {
        if (this.#fileHasThem) bytes += await writes.ofPublish(action);
        if (action.shadow) stored = context.shadows.tableOf(action.shadow.id);
      } else if (action.kind === 'apply' && this.#mayUpdateLargeValues(action.segment)) {
        const large = (await this.#groups(session).largeColumns(stored)).map(({ name }) => name);
        const { mappedColumns } = work.targetTable;
        const ordinals = mappedColumns.flatMap(({ name }, ordinal) => (large.includes(name) ? ordinal : []));
        this.#largeColumns.set(action.segment, ordinals);
        bytes += await writes.ofUpdates(action.segment, stored, ordinals);
      }
    }
    return bytes;
  }

  #mayUpdateLargeValues(segment: Segment): boolean {
    const { u, p, q } = segment.ops;
    return u + p + q > 0 && (this.#fileHasThem || segment.holes.length > 0 || isHeavy(segment));
  }

  #groups(session: Connection): RowGroups {
    return new RowGroups(this.#engine, session);
  }

  async #configure(session: Connection, access: 'read' | 'write'): Promise<void> {
    this.#fileHasThem = (await this.#engine.describe(session, MARKER)) !== null;
    if (!this.#fileHasThem) return;
    const threads = Math.max(1, Math.min(Math.floor(this.#memory / THREAD_BYTES), threadsFor(access)));
    await session.run(`SET max_vacuum_tasks = 0; SET threads = ${threads}`);
    // A scan by an index gathers rows from many row groups at once.
    await session.run('SET index_scan_max_count = 0; SET index_scan_percentage = 0');
    if (access === 'write') await this.#file.endRowGroupsDespiteIndexes(session);
  }

  async #mark(session: Connection): Promise<void> {
    await session.run(`CREATE TABLE IF NOT EXISTS ${this.#engine.dialect.table(MARKER)} AS SELECT now() AS "SINCE"`);
    await this.#configure(session, 'write');
  }
}
