import type { ConventionsName, KeyRange, TableMode, ValueType } from './table.ts';

export interface TableName {
  /** Absent: the target's own database. */
  readonly database?: string;
  readonly schema: string;
  readonly name: string;
}

/** What a target column can hold. `sql` is the type as that target spells it. */
export type ColumnType = { readonly sql: string } & (
  | { readonly kind: 'boolean' | 'date' }
  /** A machine integer also has a `range`, as decimal text, inside what its precision allows. */
  | {
      readonly kind: 'decimal';
      readonly precision: number;
      readonly scale: number;
      readonly range?: readonly [string, string];
    }
  | { readonly kind: 'float'; readonly single?: boolean }
  | { readonly kind: 'text'; readonly maxBytes: number; readonly maxCharacters?: number; readonly collated?: boolean }
  | { readonly kind: 'binary'; readonly maxBytes: number }
  | { readonly kind: 'time' | 'timestamp' | 'timestamptz'; readonly fraction: number }
  /** `parsed`: the target keeps values rather than their text, and so cannot hold every document. */
  | { readonly kind: 'json' | 'array' | 'object'; readonly maxBytes: number; readonly parsed: boolean }
  /** A type firn has no rules for. The target casts the text, and a value it refuses stops firn. */
  | { readonly kind: 'other' }
);

export interface TargetColumn {
  readonly name: string;
  readonly type: ColumnType;
  /** A SQL expression. */
  readonly default?: string;
  /** The target computes it. firn never writes a `virtual` column, and an `identity` only from a source column. */
  readonly generated?: 'virtual' | 'identity';
  /** A masking policy is set on it. */
  readonly masked?: boolean;
}

export interface ExistingTable {
  /** As the target spells it. */
  readonly name: TableName;
  readonly columns: readonly TargetColumn[];
  readonly primaryKey: readonly string[];
}

/** The dates and times that a column holds. Years count 1 BC as 0. */
export interface Calendar {
  readonly firstYear: number;
  readonly lastYear: number;
  /** It holds `infinity`, `-infinity` and the time `24:00:00`. */
  readonly hasEnds: boolean;
}

/** How one kind of target names and types things. */
export interface TargetRules {
  readonly defaultSchema: string;
  /** The schema that the login names, if any. */
  readonly loginSchema?: string;
  /** The database that a name without one is in; null if the target has only one. */
  readonly database: string | null;
  /** Names that differ only in letter case are the same name. */
  readonly ignoresCase: boolean;
  /** The largest row that a staged file may hold. */
  readonly maxRowBytes: number;
  /** Its staged files are Parquet, and not Avro. */
  readonly readsParquet?: boolean;
  /** A copy's rows are cut into files of this size before compression, for a target that loads files side by side. */
  readonly copyFileBytes?: number;
  /** A batch whose rows average `rowBytes` rolls at `batchBytes`, for a target that holds many rows in memory at once. */
  readonly largeRows?: { readonly rowBytes: number; readonly batchBytes: number };
  /** The name in the target's usual letter case. */
  foldName(name: string): string;
  /** Whether the target refuses a column of this name, even quoted. */
  refusesColumn(name: string): boolean;
  typeFor(type: ValueType): ColumnType;
  /** The type for timestamps in nanoseconds, where the usual one has fewer digits and the target has another. */
  readonly nanosecondTimestamp?: ColumnType;
  /** With no answer, the column holds the years 1 to 9999, and nothing else. */
  calendarOf?(type: ColumnType): Calendar | undefined;
}

/**
 * A target column that firn writes. Its index in `TargetTable.mappedColumns` is its ordinal, which never changes and is
 * also its position in staged rows.
 */
export interface MappedColumn extends TargetColumn {
  /** The source column that fills it. Absent on raw columns, and on system columns. */
  readonly source?: { readonly name: string; readonly id?: string; readonly type: ValueType };
  /** firn chose its type, and may widen it. */
  readonly owned: boolean;
  /** The name that it had when firn took it over, if firn has renamed it since. */
  readonly adoptedAs?: string;
  /** It was added after the table's first columns, so older rows may have no value in it. */
  readonly late?: boolean;
  /** Set once the source has dropped the column. `retired`: the target keeps it. `dropped`: the target drops it too. */
  readonly state?: 'retired' | 'dropped';
  /**
   * Set on a raw column: the ordinal of the column that it belongs to. It holds the source's text of each value which
   * that column cannot hold, and is otherwise NULL. It is part of every key that its column is part of.
   */
  readonly rawOf?: number;
  /** firn has made its scale smaller, to make room before the point. Rows staged before that may have more digits. */
  readonly rescaled?: true;
  readonly former?: FormerType;
  /** What becomes of a value's trailing spaces. `ask`: such a value stops firn. Absent: they are kept. */
  readonly spaces?: 'trim' | 'keep' | 'ask';
  /** Someone dropped it from the target while the source still had it. */
  readonly vanished?: true;
  /** In a table with no key, its type before a value first made it wider. Older rows may be rounded to that type. */
  readonly widenedFrom?: ColumnType;
}

/** The type that a column had when its stored values got their spelling. New values get the same canonical spelling. */
interface FormerType {
  readonly type: ColumnType;
  /** Rows are known by values in the raw column, so what `type` could not hold goes on being kept there. */
  readonly keepsRaw: boolean;
  /** Someone made the column text by hand, and firn has not yet brought the stored values to the canonical spelling. */
  readonly needsRespelling?: true;
}

/** A source table whose rows go to a target table. */
export interface SourceRef {
  readonly name: string;
  readonly catalog?: string;
  readonly id?: string;
  readonly route?: string;
}

/**
 * A target table, and how source tables map to it. It is stored with the checkpoint, so that names and the ownership of
 * columns stay the same across restarts.
 */
export interface TargetTable {
  readonly id: string;
  readonly name: TableName;
  /** The name that was asked for, before case folding or any substitute. */
  readonly wanted: string;
  /** Another table has since taken the wanted name. */
  readonly displaced?: boolean;
  readonly sources: readonly SourceRef[];
  /** Several rules map one source table to it, each perhaps with other columns. */
  readonly mixed?: boolean;
  readonly mode: TableMode;
  /** Absent: firn's own. */
  readonly conventions?: ConventionsName;
  readonly mappedColumns: readonly MappedColumn[];
  /** Columns that only the target has. */
  readonly extras: readonly TargetColumn[];
  /** The source's columns are all known, from its own definition or from an insert. */
  readonly complete: boolean;
  /** The ordinals of the columns last used as the key, followed by those of their raw columns. */
  readonly key: readonly number[];
  /** The rows that are this shard's. It leaves all others alone. */
  readonly range?: KeyRange;
  /** Of a change log: the ordinals of the logged table's key. Empty if it has none, absent if that is not known. */
  readonly logKey?: readonly number[];
  /** Of a change log: some rows since its last `t` were logged under another key, so it has no current state. */
  readonly mixesKeys?: true;
  /** The columns of the table's own primary key, if it declares one. */
  readonly primaryKey: readonly string[];
  /** It existed before a parameter file mapped to it, so its own key and columns decide, as they did for a Replicat. */
  readonly takenOver?: true;
  /** It existed with `extras` and no rows, so those columns hold nothing that another tool has replicated. */
  readonly beganEmpty?: true;
  /** An initial load filled it with no key, so its rows must be checked against the first key that it gets. */
  readonly loadedWithoutKey?: true;
}

/** Where firn keeps its own tables. */
export const OWN_SCHEMA = '_FIRN';
/** The columns that a change log has beside its source table's. `partial` is added once a change lacks a column. */
export const LOG_COLUMNS = {
  operation: '_FIRN_OP',
  sequence: '_FIRN_SEQ',
  committedAt: '_FIRN_COMMITTED_AT',
  partial: '_FIRN_PARTIAL',
} as const;

export const RAW_SUFFIX = '_FIRN_RAW';

type Columns = Pick<TargetTable, 'mappedColumns'>;

/** The ordinal of a column's raw column, if it has one. */
export function rawOrdinalOf({ mappedColumns }: Columns, ordinal: number): number | undefined {
  const found = mappedColumns.findIndex(({ rawOf, state }) => rawOf === ordinal && state !== 'dropped');
  return found < 0 ? undefined : found;
}

/** The source column that fills a column, or a raw column's column. */
export function sourceOf({ mappedColumns }: Columns, ordinal: number): MappedColumn['source'] {
  return mappedColumns[mappedColumns[ordinal]?.rawOf ?? ordinal]?.source;
}

export function isLogColumn({ mode }: Pick<TargetTable, 'mode'>, { source }: MappedColumn): boolean {
  return mode === 'append' && Object.values(LOG_COLUMNS).some((name) => name === source?.name);
}

export function withoutRaw({ mappedColumns }: Columns, ordinals: readonly number[]): number[] {
  return ordinals.filter((ordinal) => mappedColumns[ordinal]?.rawOf === undefined);
}

/** Some columns, followed by their raw columns. */
export function withRaw(table: Columns, ordinals: readonly number[]): number[] {
  const own = withoutRaw(table, ordinals);
  return [...own, ...own.flatMap((ordinal) => rawOrdinalOf(table, ordinal) ?? [])];
}

/** Whether rows are found by this column: it is in the key, or the table has none. */
export function identifiesRows({ key, logKey, mode }: TargetTable, ordinal: number): boolean {
  const identity = mode === 'append' && key.length === 0 ? logKey : key;
  return identity !== undefined && (identity.length === 0 || identity.includes(ordinal));
}

export function displayName(table: TableName): string {
  return [table.database, table.schema, table.name].filter((part) => part !== undefined).join('.');
}

/** Whether the two differ only in length or precision, which is all that Snowflake can alter in a column. */
export function widensInPlace(from: ColumnType, to: ColumnType): boolean {
  if (from.kind === 'decimal' && to.kind === 'decimal') return from.scale === to.scale;
  return from.kind === 'text' && to.kind === 'text';
}
