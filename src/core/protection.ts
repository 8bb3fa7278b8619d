import type { SourceName } from './table.ts';

export const WITHHELD = '(withheld: it may hold an excluded or hashed value)';

/** What today's rules put into one column of a target table. Nothing is set for a plain copy. It is stored as JSON. */
export interface ColumnRule {
  /**
   * `excluded`: a property or COLSEXCEPT names it. `unlisted`: a MAP lists its columns, and not this one. `computed`:
   * COLMAP gives it an expression, which may be a mask. `redacted`: it holds documents, and rules name fields of them.
   */
  readonly protection?: 'excluded' | 'hashed' | 'unlisted' | 'computed' | 'redacted';
  /** With `redacted`: those fields, one text for each rule. */
  readonly fields?: readonly string[];
  /** The source columns that COLMAP makes it from. */
  readonly inputs?: readonly string[];
  /** A digest of COLMAP's expression. */
  readonly formula?: string;
}

/** A column that the target has. */
export interface StoredColumn {
  readonly table: SourceName;
  /** `TargetTable.wanted` of its table. */
  readonly destination: string;
  /** The name that the mapping gave it. */
  readonly name: string;
  /** Its `ColumnRule.inputs` so far. */
  readonly inputs?: readonly string[];
  /** It gets no values any more, so a MAP that does not list it says nothing about it. */
  readonly isRetired: boolean;
  readonly isDocument: boolean;
  /** A Replicat wrote it under the same MAP, so if COLSEXCEPT names it, its values are not the source's. */
  readonly isReplicats?: boolean;
}

export type Treatment = 'exclude' | 'hash';

/** The rules for the fields of one collection's documents. The source applies them, before it makes a row. */
export interface FieldRules {
  /** Differs between two sets of rules that would leave different documents in the target. */
  readonly digest: string;
  /** `path` has a name for each level of documents. Arrays add none. */
  treatmentOf(path: readonly string[]): Treatment | undefined;
  hash(value: string | Uint8Array): string;
  /** Whether the mapping hashes this column of the table whole. */
  hashesColumn(column: string): boolean;
}

/** A rule that keeps columns out of the target, for checking that it matches any. */
export interface ProtectingRule {
  /** As a message begins, such as `firn.hash.columns names shop.people.email`. */
  readonly description: string;
  /** The key of the state entry which says that it has matched a column. */
  readonly stateKey: string;
  /** The names of the table and the column that it spells, with any wildcards. Absent for a regular expression. */
  readonly spelled?: { readonly table?: string; readonly column: string };
  coversTable(table: SourceName): boolean;
  coversColumn(table: SourceName, column: string): boolean;
  /** For a table of documents: a test of a field's path. Undefined if the rule can name no field of that table. */
  fieldsIn?(table: SourceName): ((path: readonly string[]) => boolean) | undefined;
}

/** What a mapping tells of the columns that it keeps out of the target. */
export interface Protection {
  readonly rules: readonly ProtectingRule[];
  ruleFor(column: StoredColumn): ColumnRule;
  /** The source's columns that another tool may have stored as `column`, of those that a rule names or the table has shown. */
  namesBehind(table: SourceName, column: string): string[];
  /** Whether the table's rows still go to that target table. */
  feeds(table: SourceName, destination: string): boolean;
}
