import type { SourceName } from './table.ts';

/** A part of a table that the source and the target can both pick out. */
export interface Slice {
  readonly table: SourceName;
  /** A row is in the slice if it meets them all. None: the whole table. */
  readonly where: readonly Condition[];
}

/** Columns go by the source's names, and values are canonical text. It is plain JSON, so it can be stored. */
export type Condition = InRange | AmongValues | InBuckets | Outside;

/** From `from` up to but not including `to`. A range with no `from` also holds the rows where the column is NULL. */
export interface InRange {
  readonly kind: 'range';
  readonly column: string;
  readonly from?: string;
  readonly to?: string;
  /** The column is a text that the source sorts by its bytes in UTF-8. No other range of text can be evaluated. */
  readonly bytewise?: true;
}

/** The columns hold one of these rows of values, as with a list of foreign keys. */
export interface AmongValues {
  readonly kind: 'values';
  readonly columns: readonly string[];
  readonly values: readonly (readonly string[])[];
}

/**
 * A number made from the columns leaves one of these remainders when divided by `modulus`. That splits any table
 * evenly, whatever its keys and their order, but no index serves it.
 */
export interface InBuckets {
  readonly kind: 'buckets';
  readonly columns: readonly string[];
  readonly modulus: number;
  readonly remainders: readonly number[];
}

/** The row fails one of these conditions, or has NULL in a column that one of them tests. */
interface Outside {
  readonly kind: 'outside';
  readonly part: readonly Condition[];
}

/** What came of comparing a slice and replacing the rows that differ. */
export type MendOutcome =
  /** The target has the source's rows. `busy` rows did not match, and changed each time that they were looked at. */
  | { readonly kind: 'mended'; readonly repaired: number; readonly busy: number }
  /** A repair cannot make it right, or would take longer than a copy. */
  | { readonly kind: 'needsCopy'; readonly reason: string };

/** Says that a slice is what upkeep of a partition has left in doubt, so much of it may differ while the rest is right. */
export interface Upkeep {
  /** Await it for the rows that are copied. It keeps them to the source's limit on the rate of copies. */
  admit(rows: number): Promise<void>;
}

/**
 * Compares a slice of a table that is following, and replaces the rows that differ. Its repairs travel with the stream,
 * so the read that asks must go on yielding while it waits. Rejects if the table or the read changes under it.
 */
export type Mend = (slice: Slice, upkeep?: Upkeep) => Promise<MendOutcome>;
