import type { SqlResult } from './connection.ts';
import type { ValueType } from './table.ts';

/**
 * A column as SQL on one side sees it.
 *
 * Every side spells a value in the same way, so that checksums agree: a boolean as 1 or 0, a decimal and a fraction of
 * a second with no trailing zero, an instant in UTC followed by `+00`, binary in lower-case hexadecimal, and a float as
 * `floatText` does. An odd value may come out differently on two sides, which costs only a look at its rows. But no
 * side may give two values one text.
 */
export interface SqlColumn {
  /** Quoted. */
  readonly name: string;
  /** Of the source's column, on both sides. */
  readonly kind: ValueType['kind'];
  /** SQL for the value's text, or NULL. Absent if this side cannot spell it as the others do. */
  readonly text?: string;
  /** Of a text: SQL for its length in UTF-8, where that is cheaper than measuring `text`. */
  readonly bytes?: string;
  /** SQL for the column, such that it equals a constant only if the two are one value on every side. Absent if none does. */
  readonly exact?: string;
  /** Whether this side sorts its values as every other does. */
  readonly isOrdered: boolean;
  /** SQL for a value, from its canonical text. Undefined if the column cannot hold it. */
  constant(text: string): string | undefined;
}

/** The parts of a checksum that each database writes in its own way. */
export interface ChecksumSyntax {
  /** The texts with a comma between each two. NULL counts as empty. */
  join(texts: readonly string[]): string;
  /** An integer as text, where `join` takes nothing else. */
  integer?(value: string): string;
  /** The length of a text in UTF-8. */
  bytes(text: string): string;
  /** The SHA-256 of a text's UTF-8, in lower-case hexadecimal. */
  digest(text: string): string;
  /** The first 60 bits of that digest, as an integer. */
  hash(text: string): string;
}

/** One side's table, for the statements that pick out and sum a slice. */
export interface SqlTable {
  readonly syntax: ChecksumSyntax;
  /** By the source's names. */
  readonly columns: ReadonlyMap<string, SqlColumn>;
  /** The FROM and WHERE clauses that give its rows which meet the conditions. */
  from(conditions: readonly string[]): string;
  query(sql: string): Promise<SqlResult['rows']>;
}
