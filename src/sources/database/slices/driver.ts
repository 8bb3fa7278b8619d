import type { Change, Position, Transaction } from '../../../core/event.ts';
import type { Table } from '../../../core/table.ts';
import type { LockWatch } from '../lock-watch.ts';
import type { TrackedTable } from '../table-state.ts';

/** What a database implements so that its large tables are copied in slices. */
export interface SliceDriver<Pos> {
  /** The rows in a table's first slice. */
  readonly sliceRows: number;
  quoteName(name: string): string;
  /** Whether every change to the table's rows comes down the stream, and nothing needs its rows in the target. */
  allows(tracked: TrackedTable, table: Table): boolean;
  /**
   * Takes a snapshot that holds every transaction which the stream has yielded. `changed`: the table is no longer as
   * `table` has it. `busy`: try again later.
   */
  snapshot(tracked: TrackedTable, table: Table): Promise<SliceSnapshot<Pos> | 'changed' | 'busy'>;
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
  /** The rows that `clause`, which follows WHERE, picks. They come in its order, in chunks of bounded size. */
  rows(clause: string): AsyncIterable<readonly Change[]>;
  close(): void;
}
