import type { CopiedChunk } from '../../../core/copy-block.ts';
import type { Change, Position, Transaction } from '../../../core/event.ts';
import type { Selection } from '../../../core/source.ts';
import type { Table } from '../../../core/table.ts';
import type { LockWatch } from '../lock-watch.ts';
import type { TrackedTable } from '../table-state.ts';
import type { RowKey } from './keys.ts';

/** Whether a large table can be read in slices. */
export type Slicing =
  /** The names of its key's columns, in the order of their index. */
  | { readonly key: readonly string[] }
  /** Why it cannot, in words that can follow a colon. */
  | { readonly obstacle: string };

export interface SlicingSurvey {
  readonly slicing: Slicing;
  /** Rows. */
  readonly estimate: number | null;
}

/** Some rows of a table, by the key's `columns`. Only the source knows the order of its keys. */
export type SliceQuery = RowsAfter | RowsAmong;

/** The rows after `key`, or from the first, in the order of their keys. */
interface RowsAfter {
  readonly kind: 'after';
  readonly columns: readonly string[];
  readonly key?: RowKey;
  readonly limit?: number;
}

/** The rows that have one of `keys` and do not come after `upTo`, in any order. */
interface RowsAmong {
  readonly kind: 'among';
  readonly columns: readonly string[];
  readonly keys: readonly RowKey[];
  readonly upTo?: RowKey;
}

/** What a database implements so that its large tables are copied in slices. */
export interface SliceDriver<Pos> {
  /** The rows in a table's first slice. */
  readonly sliceRows: number;
  readonly selection: Selection;
  /** For a table that follows the stream, without a snapshot or a lock. Undefined if it is gone. */
  survey?(tracked: TrackedTable): Promise<SlicingSurvey | undefined>;
  /** Like `Slicing.obstacle`, for one that can arise during the copy. */
  obstacle?(tracked: TrackedTable): string | undefined;
  /**
   * Takes a snapshot that holds every transaction which the stream has yielded. With `mustHold` it need hold only the
   * transactions with these ids, and its place in the log is not used. `changed`: the table is no longer as `table` has
   * it. `busy`: try again later.
   */
  snapshot(
    tracked: TrackedTable,
    table: Table,
    mustHold?: readonly string[],
  ): Promise<SliceSnapshot<Pos> | 'changed' | 'busy'>;
}

/** One table at one point in the log. */
export interface SliceSnapshot<Pos> {
  readonly at: Pos;
  readonly transaction: Transaction;
  /** Once it has given way, no more rows can be read. Those that came before are good. */
  readonly lockWatch?: LockWatch;
  /** Whether it holds the transaction whose commit has this position. */
  holds(commit: Position): boolean;
  /** For a stream that may pass on several transactions as one: whether the change was logged after the snapshot. */
  precedes?(change: Change): boolean;
  /** In chunks of bounded size. */
  rows(query: SliceQuery): AsyncIterable<CopiedChunk>;
  close(): void;
}
