import type { CopiedChunk } from '../../core/copy-block.ts';
import type { ErrorKind } from '../../core/error.ts';
import type { Position, SourceEvent, State, Transaction } from '../../core/event.ts';
import type { Finding } from '../../core/finding.ts';
import type { ReadRequest, SourceStatus } from '../../core/source.ts';
import type { SourceName, Table } from '../../core/table.ts';
import type { OwnObject } from '../../core/teardown.ts';
import type { ReadContext } from './context.ts';
import type { LockWatch } from './lock-watch.ts';
import type { SliceDriver, Slicing } from './slices/driver.ts';
import type { TableRegistry } from './table-registry.ts';
import type { ChangeSpool, TableKey, TrackedTable } from './table-state.ts';

/** All that a database has to implement. `Pos` is a point in its log, as an immutable value. */
export interface DatabaseDriver<Pos> {
  /** Milliseconds between polls of the catalog. */
  readonly pollInterval: number;
  /** The most rows per second that copies read. By default there is no limit. */
  readonly copyRate?: number;
  /** A folder that is this pipeline's alone. The kernel empties it at the start of each read. */
  readonly spoolRoot: string;
  /** The error for a name that is not a selected table. */
  readonly noSuchTable: ErrorKind;
  /**
   * Connects, restores the tables from `request.state`, and opens the log at the checkpoint or at the requested start.
   * It may yield whole transactions on the way. What it opens must close when `context.signal` aborts, except what
   * `LogStream.close` closes.
   */
  open(request: ReadRequest, context: ReadContext): AsyncGenerator<SourceEvent[], OpenDatabase<Pos>>;
  /** Whether `at` is at or past `mark`. */
  reached(at: Pos, mark: Pos): boolean;
  /** The selected tables, read on a connection of its own. */
  listTables(): Promise<(SourceName & { readonly key: TableKey })[]>;
  /** See `Source.describe`. */
  describe(position: Position): string;
  /** See `Source.check`. */
  check(position: Position | null, state: State): Promise<Finding[]>;
  /** What firn has made on the server, if it makes anything there. See `DatabaseSource.teardown`. */
  ownObjects?(state: State | undefined): Promise<OwnObject[]>;
}

/** The driver's side of one read. */
export interface OpenDatabase<Pos> {
  readonly tables: TableRegistry;
  readonly stream: LogStream<Pos>;
  readonly catalog: CatalogDriver<Pos>;
  readonly snapshots: SnapshotDriver<Pos>;
  /** Without it, every table is copied from one snapshot. */
  readonly slices?: SliceDriver<Pos>;
}

/** Decodes the log, and routes each change by its table's state: on to the target, to the spool, or nowhere. */
export interface LogStream<Pos> {
  /** Every transaction before this point has been yielded. */
  readonly at: Pos;
  /** The same point, as a checkpoint stores it. */
  readonly position: Position;
  /** The kernel may put transactions of its own here. */
  readonly isBetweenTransactions: boolean;
  /**
   * False while a first start withholds its position. The kernel calls `markResumable` once a table is published, or
   * there is none to copy.
   */
  readonly isResumable: boolean;
  markResumable?(): void;
  /** Yields a bounded amount of what has arrived. Returns false once it must wait for `context.notifier`. */
  read(): AsyncGenerator<readonly SourceEvent[], boolean>;
  /**
   * Whether the position should be stored though no row has changed, because of how the server retains its log. After
   * a true answer the kernel commits it urgently.
   */
  takeCheckpointDue(): boolean;
  /** The target has committed up to here. */
  stored(position: Position): void;
  /** Lets the server release its log, if it takes acknowledgements. It may be called after the read has ended. */
  acknowledge?(position: Position): void;
  status(): Omit<SourceStatus, 'copies'>;
  /** The error to throw for any failure of the read, where the driver can say more about it. */
  explain?(error: unknown): unknown;
  /** It may be called more than once. */
  close(): Promise<void>;
}

export interface CatalogDriver<Pos> {
  /** Reads the catalog. Unless the poll `isRequested`, it may return undefined to say that nothing has changed. */
  poll(isRequested: boolean): Promise<CatalogPoll<Pos> | undefined>;
  /** Called in place of a poll that falls due while the stream has yet to reach the last one. */
  refresh?(): Promise<void>;
  /**
   * Runs in the background before a table in doubt is compared. It waits until every change that the stream has dropped
   * is visible to queries, which a commit need not be while it waits for a replica. False: try again later.
   */
  prepareComparison(tracked: TrackedTable): Promise<boolean>;
}

/** The catalog at one moment, which may be far ahead of the stream. */
export interface CatalogPoll<Pos> {
  /** A point after every commit that the poll saw. */
  readonly at: Pos;
  /** Called once the stream has reached `at`. Compares the tables with the catalog, and queues their snapshots. */
  apply(events: SourceEvent[]): void | Promise<void>;
}

export interface SnapshotDriver<Pos> {
  /**
   * Called between transactions, with the queued tables and why each is queued. The driver takes each off the queue,
   * and calls its `beginCopy` no later than when the stream reaches its snapshot. The copies are read one at a time,
   * in the background. Two calls may be under way at once, with different tables.
   */
  copy(due: ReadonlyMap<TableKey, string>): AsyncIterable<TableCopy<Pos>>;
  /** Called between transactions, before any copied rows are passed on. */
  streamReached?(at: Pos): void;
}

/** One table, ready to be read from a snapshot. */
export interface TableCopy<Pos> {
  readonly tracked: TrackedTable;
  /** The one given to `beginCopy`. Once the table has another or none, this copy has been abandoned. */
  readonly spool: ChangeSpool;
  /** As the snapshot shows it. */
  readonly table: Table;
  /** Where the snapshot stands in the log. */
  readonly at: Pos;
  readonly transaction: Transaction;
  /** Why the table is copied again. Undefined for its first copy. */
  readonly recopyReason: string | undefined;
  /** A resync request was open when the snapshot was taken. See `TableEvent.requested`. */
  readonly requested: boolean;
  /** Rows. */
  readonly estimate: number | null;
  /** Present if the table is large, or should be sliced for another reason. */
  readonly slicing?: Slicing;
  /** The tables whose rows should reach the target before its own. The driver queues those ahead of it. */
  readonly comesAfter?: readonly TableKey[];
  /** Called in place of the readers, if the table is not to be read from this snapshot. It releases what they would have. */
  release?(): Promise<void>;
  /** If it has given way by the time the readers end, the copy is abandoned, and made again later. */
  readonly lockWatch?: LockWatch;
  /** They run side by side, and together yield each row once, in chunks of bounded size. */
  readonly readers: readonly AsyncIterable<CopiedChunk>[];
  /** Yields the spooled changes between the snapshot and `streamAt`, with no commits. The table is following by then. */
  replay(streamAt: Pos): AsyncIterable<readonly SourceEvent[]>;
}
