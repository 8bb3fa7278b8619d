import type { Micros, Position } from './event.ts';
import { type ColumnType, displayName, type TableName, type TargetColumn, type TargetTable } from './target-table.ts';

/**
 * The fields that open every staged record. After them come `o0`.. (the origin's key) and `c0`.. (one per column).
 * Every field is a nullable string.
 *
 * - `seg`: the segment's id, so that one scratch table can hold a whole batch.
 * - `op`: see `Op`.
 * - `mask`: a character per column, `1` where its value is missing. Null if none is.
 * - `n`: the record's order among versions, or how many copies to delete from a multiset.
 * - `expect`: `r` if a row must have this key before the segment, `v` (for a key change) or `i` (for an insert) if none may; then the number of whole
 *   transactions that came before the one that says so.
 */
export const HEADER_FIELDS = ['seg', 'op', 'mask', 'n', 'expect'] as const;

/**
 * What a staged record does. Its origin is the key that its row has in the target before the segment is applied.
 *
 * - `n`: a row to add, with no look at the target. `i`: an insert that replaces any row with its key.
 * - `u`: an update from a whole image, inserted if its origin has no row.
 * - `p`: an update from a partial image, rejected if its origin has no row. `q`: the same, but dropped quietly.
 * - `d`: a tombstone.
 */
export type Op = 'n' | 'i' | 'u' | 'p' | 'q' | 'd';

/** The least and greatest value of one key column, in the order of the type it had. */
export interface Bound {
  readonly ordinal: number;
  readonly kind: ColumnType['kind'];
  readonly min: string;
  readonly max: string;
  /** Of a whole number whose values lie in clusters far apart: the least and greatest value of each cluster. */
  readonly ranges?: readonly (readonly [number, number])[];
}

export const TINY_SEGMENT_BYTES = 8 * 1024;

/** One table's share of a batch, or part of it, as a staged file. */
export interface Segment {
  readonly id: number;
  readonly file: string;
  /**
   * `keyed`: one record per key. `versions`: several per key, in the order of `n`. `multiset`: rows to add, and counts
   * of rows to delete. `append`: rows to add.
   */
  readonly form: 'keyed' | 'versions' | 'multiset' | 'append';
  readonly rows: number;
  readonly bytes: number;
  /** The bytes of its records before compression. */
  readonly rawBytes: number;
  /** The cells of all its records, up to `TINY_SEGMENT_BYTES`. That spares a reader the file. */
  readonly cells?: Buffer;
  /** How many `o` and `c` fields it has. */
  readonly origins: number;
  readonly width: number;
  /** The ordinals of the columns that identify a row. */
  readonly key: readonly number[];
  readonly ops: Readonly<Record<Op, number>>;
  /** The ordinals of the columns that are missing from at least one record. */
  readonly holes: readonly number[];
  /** At least one record has an `expect` field. */
  readonly expects: boolean;
  /** No record has an origin other than its own key. */
  readonly keepsKeys?: boolean;
  /** At least one key or origin has a NULL in it. */
  readonly nullKeys: boolean;
  /** The range of the keys that may already have a row in the target. `originBounds` is the range of the origins. */
  readonly keyBounds: readonly Bound[];
  readonly originBounds: readonly Bound[];
}

/** A copy in progress, whose rows wait in a shadow table. */
export interface Shadow {
  readonly id: string;
  /** The id of the target table. */
  readonly targetTable: string;
  readonly width: number;
  /** In `history` mode, the rows that a first copy adds in this batch are valid from this time. */
  readonly began: Micros;
}

/** Adds copied rows to a shadow table. A segment whose form is `keyed` revises its rows, and has an action of its own. */
export interface ShadowRows {
  readonly kind: 'shadow';
  readonly shadow: Shadow;
  /** The table is made anew. */
  readonly first: boolean;
  readonly segments: readonly Segment[];
  /** The width of the shadow before these rows, unless they are its first. */
  readonly formerWidth?: number;
}

export type Action =
  | { readonly kind: 'apply'; readonly segment: Segment }
  /** With `only`, just the rows that meet all those SQL conditions. */
  | { readonly kind: 'truncate'; readonly time: Micros; readonly only?: readonly string[] }
  | { readonly kind: 'fill'; readonly ordinal: number; readonly value: string }
  | Rekey
  | ShadowRows
  | Publish;

/** Checks that the rows already there suit a new key. */
export interface Rekey {
  readonly kind: 'rekey';
  /** The ordinals of the columns that the key gains. Every row must have a value in them. */
  readonly filled: readonly number[];
  /** The ordinals of the whole key, if a soft-deleted row might share it with another row. Otherwise empty. */
  readonly unique: readonly number[];
  /** How many transactions of the batch came before. */
  readonly sound: number;
}

/** Moves a finished copy into its table: the rows in the shadow, if it came to need one, then those of `segments`. */
export interface Publish {
  readonly kind: 'publish';
  readonly shadow: Shadow | null;
  readonly shadowRows: number;
  /** How many of those were revisions. Each may have removed a row, and may have added none. */
  readonly revisions?: number;
  readonly holes: readonly number[];
  readonly segments: readonly Segment[];
  readonly key: readonly number[];
  /** The copy replaces the whole table. If false, other source tables write to it too, and their rows stay. */
  readonly replaces: boolean;
  /** The source does not guarantee that the key is unique. */
  readonly checksKey: boolean;
  readonly time: Micros;
}

export interface Counts {
  inserts: number;
  updates: number;
  deletes: number;
  truncates: number;
  copied: number;
  rejects: number;
}

export interface TableWork {
  /** The table as it stands after the batch's DDL. */
  readonly targetTable: TargetTable;
  readonly actions: readonly Action[];
  readonly counts: Readonly<Counts>;
}

/** One change to the target's schema. Each can be repeated, so long as no later one has run. */
export type DdlStep =
  | { readonly kind: 'createTable'; readonly table: TableName; readonly columns: readonly TargetColumn[] }
  /** `rawOf`: it is the raw column of the column with this name. */
  | { readonly kind: 'addColumn'; readonly table: TableName; readonly column: TargetColumn; readonly rawOf?: string }
  | {
      readonly kind: 'retypeColumn';
      readonly table: TableName;
      readonly column: string;
      readonly from: ColumnType;
      readonly to: ColumnType;
      /** The column holds only NULLs. */
      readonly empty: boolean;
    }
  /** Rewrites a text column, whose values are of the type `via`, in their canonical spelling. */
  | { readonly kind: 'respellColumn'; readonly table: TableName; readonly column: string; readonly via: ColumnType }
  /** Copies into `raw` each number of `column` that the smaller `scale` is about to round. */
  | {
      readonly kind: 'fillRawColumn';
      readonly table: TableName;
      readonly column: string;
      readonly type: ColumnType;
      readonly raw: string;
      readonly scale: number;
    }
  /** Overwrites columns with the constants in `set`. Without `set`, it deletes the rows. */
  | {
      readonly kind: 'erase';
      readonly table: TableName;
      readonly set?: Readonly<Record<string, string | null>>;
      /** Only in the rows where each of these columns has one of its values. */
      readonly only?: Readonly<Record<string, readonly (string | null)[]>>;
      /** Only in this shard's rows. */
      readonly within?: TargetTable;
    }
  | { readonly kind: 'renameColumn'; readonly table: TableName; readonly from: string; readonly to: string }
  | { readonly kind: 'dropColumn'; readonly table: TableName; readonly column: string }
  | { readonly kind: 'renameTable'; readonly table: TableName; readonly to: TableName }
  /** Gives the table the rows of a finished copy's shadow table, in place of any that it has. */
  | { readonly kind: 'replaceTable'; readonly table: TableName; readonly shadow: TableName }
  | { readonly kind: 'dropTable'; readonly table: TableName };

export type StateChanges = ReadonlyMap<string, string | null>;

export interface SchemaWork {
  /** Runs before the rows, once `intent` has been committed. */
  readonly before: readonly DdlStep[];
  readonly intent: StateChanges;
  /** Drops, which run only after the batch has committed, since a replay would need what they remove. */
  readonly after: readonly DdlStep[];
}

/** The columns of the rejects table that a batch stages, in order. */
export const REJECT_FIELDS = ['KIND', 'TABLE_NAME', 'ROW_KEY', 'COLUMN_NAME', 'REASON', 'ORIGINAL', 'PLACE'] as const;

export interface Reject {
  /**
   * `value`: a value that its column cannot hold. `row`: an update that found no row. `record`: a source record that
   * could not be read. `skip`, `pause`: changes that were left out by `firn skip` or `firn pause`.
   */
  readonly kind: 'value' | 'row' | 'record' | 'skip' | 'pause';
  readonly table: string | null;
  /** JSON. */
  readonly key: string | null;
  readonly column: string | null;
  readonly reason: string;
  readonly original: string;
  readonly place: string | null;
}

/** Whole source transactions, ready to commit as one. */
export interface Batch {
  /** Unique for all time; names its folder here and on the stage. */
  readonly id: string;
  readonly folder: string;
  readonly position: Position | null;
  readonly sourceTime: Micros | null;
  readonly changes: number;
  /** It rolled at the size limit, as batches do while firn catches up. */
  readonly full?: boolean;
  /** Where its first change came from. */
  readonly place: string | null;
  readonly schema: SchemaWork;
  readonly tables: readonly TableWork[];
  readonly rejects: readonly Segment[];
  readonly state: StateChanges;
}

export function segmentsOf(batch: Pick<Batch, 'tables' | 'rejects'>): Segment[] {
  const ofAction = (action: Action) => {
    if ('segments' in action) return action.segments;
    return 'segment' in action ? [action.segment] : [];
  };
  return [...batch.tables.flatMap((table) => table.actions.flatMap(ofAction)), ...batch.rejects];
}

/** Whether the action adds rows to a shadow whose copy goes on after the batch, and so leaves the table as it is. */
export function fillsUnpublishedShadow({ actions }: TableWork, action: Action): boolean {
  if (action.kind !== 'shadow') return false;
  return !actions.some((other) => other.kind === 'publish' && other.shadow?.id === action.shadow.id);
}

/** The totals of a batch. `orphans` counts, by table, the changes that found no row. */
export function totalsOf(batch: Pick<Batch, 'tables' | 'rejects'>, orphans: ReadonlyMap<string, number>) {
  const sum = (numbers: readonly number[]) => numbers.reduce((total, number) => total + number, 0);
  const segments = segmentsOf({ tables: batch.tables, rejects: [] });
  return {
    rows: sum(segments.map((segment) => segment.rows)),
    bytes: sum(segments.map((segment) => segment.bytes)),
    rejects: sum([...batch.rejects.map((segment) => segment.rows), ...orphans.values()]),
    tables: batch.tables.map(({ targetTable, counts }): [string, Counts] => {
      const name = displayName(targetTable.name);
      return [name, { ...counts, rejects: counts.rejects + (orphans.get(name) ?? 0) }];
    }),
  };
}

export function fieldsOf(shape: Pick<Segment, 'origins' | 'width'>): string[] {
  const numbered = (prefix: string, length: number) => Array.from({ length }, (_, index) => prefix + index);
  return [...HEADER_FIELDS, ...numbered('o', shape.origins), ...numbered('c', shape.width)];
}
