import type { Cell } from './image.ts';
import type { Table } from './table.ts';

/**
 * How the source compares the values of a column.
 *
 * - `exact`: as their canonical text.
 * - `padded`: as text, but perhaps with no regard for trailing spaces.
 * - `caseless`: printable ASCII with no regard for letter case, and other text by rules that only the source knows.
 */
export type Comparison = 'exact' | 'padded' | 'caseless';

export interface ColumnFilter {
  readonly column: number;
  readonly comparison: Comparison;
  /** Each is a result of `comparableText`. */
  readonly values: readonly string[];
}

/** The current rows of one source table, as the target has committed them. */
export interface StoredRows {
  /** An update that leaves columns out keeps their values, and can set others to NULL. */
  readonly takesPartialUpdates: boolean;
  /**
   * In one statement, at least the rows that pass every filter or have a value there with no `comparableText`. A row is
   * indexed as the source table's columns are. Undefined if there are more than `limit`, or their values are not known.
   */
  find(filters: readonly ColumnFilter[], limit: number): Promise<Cell[][] | undefined>;
}

/** Lets a source read back what it has replicated, to work out changes that its log leaves out. */
export interface TargetLookup {
  /** Milliseconds between two batches. */
  readonly batchInterval: number;
  /** Undefined unless the target holds all the table's rows, with the source's own values in `columns`. */
  open(table: Table, columns: readonly number[]): Promise<StoredRows | undefined>;
}

/** A text that is the same for two values exactly if the source takes them as equal. Undefined if there is none. */
export function comparableText(value: string, comparison: Comparison): string | undefined {
  if (comparison === 'exact') return value;
  if (value.endsWith(' ')) return undefined;
  if (comparison === 'padded') return value;
  return /^[ -~]*$/.test(value) ? value.toLowerCase() : undefined;
}
