import type { ConventionsName, NamePart, TableMode, ValueType } from '../core/table.ts';

/** Matches a table's name, or a column's: by dotted parts that may hold `*` and `?`, or by a regular expression. */
export type NamePattern =
  | { readonly text: string; readonly parts: readonly NamePart[]; readonly regex?: undefined }
  | { readonly text: string; readonly regex: RegExp; readonly parts?: undefined };

/** What can be set for all tables, and again for one. */
export interface TableOptions {
  readonly mode?: TableMode;
  /** Absent: firn's own. It is the same for all tables. */
  readonly conventions?: ConventionsName;
  /** Templates with `{catalog}`, `{schema}` and `{table}`. */
  readonly targetSchema?: NamePart;
  readonly targetTable?: NamePart;
  /** Names of columns to add. */
  readonly commitTimeColumn?: NamePart;
  readonly operationColumn?: NamePart;
}

/** One `firn.table.<schema>.<table>.*` property. */
export interface TableRule extends TableOptions {
  readonly property: string;
  readonly table: NamePattern;
  readonly keys?: readonly NamePart[];
  /** The first key of each shard but the first. */
  readonly splitAt?: readonly string[];
  readonly types?: readonly { readonly column: NamePart; readonly type: ValueType }[];
}

/** `{}` replicates every table as it is. */
export interface MappingSettings extends TableOptions {
  /** Absent or empty: all. */
  readonly tables?: readonly NamePattern[];
  readonly excludeTables?: readonly NamePattern[];
  readonly excludeColumns?: readonly NamePattern[];
  readonly hashColumns?: readonly NamePattern[];
  /** A secret. */
  readonly hashKey?: string;
  readonly listedKeys?: 'check' | 'real';
  readonly tableRules?: readonly TableRule[];
  /** Counts from 1. */
  readonly shard?: { readonly index: number; readonly count: number };
  /** Begins even a table's first copy with a `t` row, for a delivery that cannot take back an unfinished one. */
  readonly marksEveryCopy?: boolean;
  /** The path of a Replicat parameter file. */
  readonly params?: string;
  /** `rejects`: the file's exceptions maps are passed over. */
  readonly exceptions?: 'refuse' | 'rejects';
  /** Lets the first transaction that a `DDL ... EVENTACTIONS (STOP)` rule would stop at go through. */
  readonly acceptSchemaChange?: boolean;
}
