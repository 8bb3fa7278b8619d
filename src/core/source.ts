import type { Chunk, Micros, Position, State } from './event.ts';
import type { Finding } from './finding.ts';
import type { FieldRules, Protection } from './protection.ts';
import type { Mend } from './slice.ts';
import type { SourceName, Table } from './table.ts';
import type { TrailText } from './trail-text.ts';
import type { Transform } from './transform.ts';

/** Where the user asked a pipeline to begin. */
export type Start =
  | { readonly kind: 'default' | 'earliest' | 'now' }
  | { readonly kind: 'time'; readonly time: Micros }
  | { readonly kind: 'position'; readonly text: string }
  | { readonly kind: 'atCsn' | 'afterCsn'; readonly csn: string };

/**
 * Looks for the target tables of a first start. `isTakeover`: some exist already. `comparable`: those of `tables` whose
 * target tables are meant to equal them.
 */
export type TakeoverSurvey = (
  tables: readonly Table[],
  state: State,
) => Promise<{ readonly isTakeover: boolean; readonly comparable: readonly Table[] }>;

export interface ReadRequest {
  /** The stored checkpoint. With none, begin at `start`. */
  readonly position: Position | null;
  readonly start: Start;
  /** The state entries that were committed with `position`. */
  readonly state: State;
  /** End after what the source holds now. */
  readonly once: boolean;
  /** Create nothing and change nothing at the source. */
  readonly dryRun: boolean;
  /**
   * With `dryRun`: the read decides whether a real one is needed. It may write a mark to the log, so as to miss no
   * commit, and makes a commit urgent if the position has to be stored.
   */
  readonly isProbe?: boolean;
  /** For a source that doubts a table's rows. Absent where nothing is written. */
  readonly mend?: Mend;
  readonly surveyTakeover?: TakeoverSurvey;
  /** The user accepts that `start` skips changes. */
  readonly force?: boolean;
  /** See `Target.keepsShadows`. Without it, no copy can resume. */
  readonly keepsShadows?: boolean;
  /** Once aborted, the iteration must end promptly and release what it holds. */
  readonly signal: AbortSignal;
}

export interface SourceStatus {
  /** When the source last sent anything, in milliseconds since 1970. */
  readonly lastHeardAt?: number;
  /** Bytes written at the source and not yet read. */
  readonly backlogBytes?: number;
  /** Bytes of log that the source keeps for this pipeline. */
  readonly heldBytes?: number;
  /** The oldest trail file that a restart would read. */
  readonly oldestFileNeeded?: string;
  readonly copies?: readonly { readonly table: string; readonly rows: number; readonly estimate: number | null }[];
}

export interface Source {
  /**
   * Yields each change after `position` once, in commit order, in chunks of bounded size. It reads only as fast as it
   * is asked. Before it throws, it yields all that came before the fault. After any failure firn abandons the read and
   * calls again with whatever the target then holds, which may be an earlier position than it acknowledged in memory.
   */
  read(request: ReadRequest): AsyncIterable<Chunk>;
  /**
   * The target has committed up to here. Called before `Commit.onStored`, and before the read's signal aborts. A read
   * that ends by itself gets its last call afterwards, unless it waits for `onStored`.
   */
  acknowledge(position: Position): Promise<void>;
  /** Called in its place while acknowledgements are held back for a failover: the source must still keep its log. */
  stored?(position: Position): void;
  /** A position as people write it, such as `SEQNO:RBA` or an LSN. */
  describe(position: Position): string;
  /** Finds every problem it can without changing anything. */
  check(stored: { readonly position: Position | null; readonly state: State }): Promise<Finding[]>;
  status(): SourceStatus;
  /** Releases whatever outlives a read. Called once, after the last `acknowledge`. */
  close(): Promise<void>;
}

/** Which tables and columns are wanted, so that a source can leave the rest unread. */
export interface Selection {
  table(name: SourceName): boolean;
  /** The user spelled out its name, so it is not selected by a pattern alone. */
  isNamed?(table: SourceName): boolean;
  column(table: SourceName, column: string): boolean;
  /** Its target keeps more than the source's present rows, such as old versions, so a copy cannot make up for changes. */
  keepsChanges?(table: SourceName): boolean;
  /** Its target keeps deleted rows or old versions beside the present rows, as in the modes `softDelete` and `history`. */
  keepsOldRows?(table: Table): boolean;
  /** Stricter than `column`, for a source that lists every column: whether a rule copies or reads this one's values. */
  uses?(table: SourceName, column: string): boolean;
  /** For a table of documents. The rules for its former names still apply. Undefined if no rule can name a field of it. */
  fields?(table: SourceName, formerNames: readonly SourceName[]): FieldRules | undefined;
  readonly text?: TrailText;
  /** The key columns that the user declared, for a source whose records name none. */
  keys?(table: SourceName): readonly string[] | undefined;
  /** The columns by which its rows are found in the target, as `Table.key` has them. */
  targetKey?(table: Table): readonly number[] | undefined;
  /** Whether one target table gets every row and every change, with no value that an expression computes. */
  copiesRows?(table: Table): boolean;
  /** What in the table's mapping keeps a copy of it from being made in slices, in words that can follow a colon. */
  whyNotSliced?(table: Table): string | undefined;
  /** For one and the same table, differs between two runs whose rules would leave different rows in the target. */
  fingerprint?(table: Table): string;
}

/** The columns that tell a table's rows apart in the target: those that the user declared, or else its own key. */
export function keyOf(table: Table, selection: Selection | undefined): readonly number[] {
  return selection?.targetKey?.(table) ?? table.key ?? [];
}

export function usesColumn(selection: Selection, table: SourceName, column: string): boolean {
  return selection.uses?.(table, column) ?? selection.column(table, column);
}

/** Turns a source's events into those the target should see. */
export interface Mapping extends Transform {
  readonly selection: Selection;
  readonly protection: Protection;
}
