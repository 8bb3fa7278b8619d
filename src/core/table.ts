/**
 * What a source column holds, and the canonical text of its values.
 *
 * A source spells each value it can in this form, and passes any other through as it found it (a numeric `NaN`, a zero
 * date, `infinity`, a BC date). Whether a value fits the target's column is decided later, in one place.
 */
export type ValueType =
  /** `true` or `false`. */
  | { readonly kind: 'boolean' }
  /** Decimal digits after an optional `-`. */
  | { readonly kind: 'integer'; readonly bits: 16 | 32 | 64 }
  /** Decimal text; an exponent is allowed. */
  | { readonly kind: 'decimal'; readonly precision: number; readonly scale: number }
  /** A decimal with no stated bounds. */
  | { readonly kind: 'number' }
  /** Decimal text, `NaN`, `Infinity` or `-Infinity`. */
  | { readonly kind: 'float' }
  /** UTF-8. `lob` marks a column whose values may pass 16 MB. */
  | { readonly kind: 'text'; readonly lob?: boolean }
  /** Lower-case hexadecimal. */
  | { readonly kind: 'binary' }
  /** `YYYY-MM-DD`. */
  | { readonly kind: 'date' }
  /** `HH:MM:SS[.fraction]`. */
  | { readonly kind: 'time' }
  /** `YYYY-MM-DD HH:MM:SS[.fraction]`. */
  | { readonly kind: 'timestamp' }
  /** A timestamp followed by `+HH:MM`, `+HH` or `Z`. */
  | { readonly kind: 'timestamptz' }
  /** JSON text. `document`: it is the whole row, so rules for columns name its fields too. See `FieldRules`. */
  | { readonly kind: 'json'; readonly document?: true }
  /** The JSON text of an array. */
  | { readonly kind: 'array' }
  /** Only NULLs have been seen so far. */
  | { readonly kind: 'unknown' };

export interface Column {
  readonly name: string;
  readonly type: ValueType;
  /** Stays the same through a rename, where the source can tell. Unique within the table for all time. */
  readonly id?: string;
  /** The type was guessed from values, so the target's column widens to fit but never narrows or changes for it. */
  readonly inferred?: boolean;
  /** Of a trail's CHAR column, whose values are padded with spaces: its length in bytes, or 0 if not stated. */
  readonly charWidth?: number;
  /** Its timestamps count nanoseconds in 64 bits, so a new target column should too. */
  readonly nanoseconds?: true;
  /** The user spelled this name for the target, so its letter case is kept. */
  readonly verbatim?: boolean;
  /**
   * The mapping computes it from the change, not from the row alone, so a query of the source cannot tell its value.
   */
  readonly volatile?: boolean;
  /** The mapping hashes its values. */
  readonly hashed?: boolean;
  /** The names that DDL in a trail has taken from it, oldest first. */
  readonly formerNames?: readonly string[];
  /** With `Table.ddl`: the source converted its values to this type. `unknown`: in a way that may change any of them. */
  readonly convertedTo?: ValueType;
}

export interface SourceName {
  /** Oracle's pluggable database, or the like. It is dropped on the way to the target. */
  readonly catalog?: string;
  readonly schema?: string;
  readonly name: string;
}

/** Enough to find a table again, also after a rename. */
export type TableIdentity = SourceName & Pick<Table, 'id'>;

export type TableMode = 'merge' | 'softDelete' | 'append' | 'history';

export type ConventionsName = 'firn' | 'fivetran';

/**
 * One version of a table's definition. Later stages cache by object identity: a source hands out the same object
 * until the definition changes, and then a new one.
 */
export interface Table extends SourceName {
  /** Stays the same through a rename, where the source can tell. */
  readonly id?: string;
  readonly columns: readonly Column[];
  /**
   * Indexes into `columns`. `undefined`: the source cannot tell, so an existing target table's primary key is used if
   * it has one. Empty: there is no key, and the table is a multiset.
   */
  readonly key: readonly number[] | undefined;
  /** GoldenGate listed every column of its records as the key. It does that for a table with no key, too. */
  readonly keyMayBeWholeRow?: true;
  /**
   * Every column outside the key that GoldenGate listed may be a LOB. For a table with no key it lists all columns but
   * the LOBs, so several rows may have one key.
   */
  readonly keyMayOmitLobs?: true;
  /** The source itself rules out two rows with one key, so a key change needs no check that its new key is vacant. */
  readonly keyEnforced: boolean;
  /**
   * How far `columns` can be trusted to be all of them.
   * `declared`: it is. `inserted`: it was gathered from records, an insert among them. `fragment`: it was gathered
   * from updates and deletes alone, which may leave columns out, so no update counts as a whole row.
   */
  readonly shape: 'declared' | 'inserted' | 'fragment';
  /** Columns that the selection or the mapping leaves out, where the source can follow them through a rename. */
  readonly unread?: readonly { readonly id: string; readonly name: string }[];
  /**
   * Its rows may have changed unseen. Until a copy or a repair mends that, the target's rows say nothing about the
   * source's: an insert may find its key taken, and an update may find no row.
   */
  readonly doubted?: true;
  /**
   * Its versions arrive out of order, as over Kafka's partitions, so a column that one lacks may be newer, not gone.
   */
  readonly interleaved?: true;
  /** The names that DDL in a trail has taken from it, oldest first. */
  readonly formerNames?: readonly SourceName[];
  /** This version is made from a DDL statement, so `columns` has only those that it adds or changes, and no row follows. */
  readonly ddl?: {
    readonly statement: string;
    readonly dropped?: readonly { readonly id: string; readonly name: string }[];
    readonly renamedFrom?: SourceName;
  };
  /** Set by the mapping. */
  readonly target?: TargetChoice;
}

/** Where and how the mapping wants a table stored. Names it leaves out follow the source's. */
export interface TargetChoice {
  readonly database?: NamePart;
  readonly schema?: NamePart;
  readonly name?: NamePart;
  /** TARGET names no schema, so the table is in the login's, if the login has one. */
  readonly inLoginSchema?: boolean;
  /** Its name comes from a template, and nothing says that other source tables are meant to share it. */
  readonly exclusive?: boolean;
  /** Set where a parameter file maps the table. */
  readonly replicat?: ReplicatRules;
  /** In `append` mode the mapping has already turned every change into an insert, and added the log's columns. */
  readonly mode?: TableMode;
  /** No setting names `mode`, so a table that exists keeps the mode that it has. */
  readonly keepsMode?: boolean;
  /** Absent: firn's own. */
  readonly conventions?: ConventionsName;
  /** The other names that an existing table may have for it under the conventions, less those that are another source table's own. */
  readonly otherSpellings?: readonly string[];
  /** Of a change log: the key of the table that it logs, as `Table.key` has it. */
  readonly logKey?: readonly number[];
  /**
   * An update that finds no row: `insert` applies it even from a partial image, `ignore` drops a partial one without
   * a reject, `stop` stops firn. By default a whole row is inserted and a partial one is rejected.
   */
  readonly onMissingRow?: 'insert' | 'ignore' | 'stop';
  /** A key change onto an occupied key replaces the row there instead of stopping firn. */
  readonly overwriteOnCollision?: boolean;
  /** Tells apart several rules that map one source table, and stays the same when that table is renamed. */
  readonly route?: string;
  /** Rules drop or convert some changes, so the target is not meant to hold the source's rows. */
  readonly diverges?: boolean;
  readonly columnMatch?: ColumnMatch;
  /** Its MAP ignores truncates, so the target may keep rows that the source no longer has. */
  readonly keepsTruncated?: boolean;
  /** A source row may give no row here, or several. */
  readonly filtered?: boolean;
  /** Other shards write the rest of the table. */
  readonly range?: KeyRange;
}

/** What a parameter file says of a target table, for the case that a Replicat has filled it. */
export interface ReplicatRules {
  /** The columns that go to such a table only if it has them. */
  readonly optionalColumns: readonly string[];
  /** KEYCOLS or a property names the key, so the table's primary key is not used. */
  readonly declaresKey: boolean;
  /** The table is firn's own change log, which no Replicat has filled. */
  readonly isLogged: boolean;
  /** TRIMSPACES or NOTRIMSPACES, if either is written. */
  readonly trimsChar: boolean | undefined;
  readonly trimsVarchar: boolean | undefined;
}

/** GoldenGate's COLMATCH, in upper case: how a column finds one of an existing target table that has another name. */
export interface ColumnMatch {
  readonly names: readonly { readonly target: string; readonly source: string }[];
  /** Ignored in the names on both sides. */
  readonly prefixes: readonly string[];
  readonly suffixes: readonly string[];
}

/** Values of the key's first column, from `from` up to but not including `to`. Text is in the order of its bytes. */
export interface KeyRange {
  readonly numeric: boolean;
  /** Absent: the least value, and NULL. */
  readonly from?: string;
  readonly to?: string;
}

export interface NamePart {
  readonly text: string;
  /** Keep the letter case. */
  readonly verbatim?: boolean;
}

export const isDocument = (type: ValueType): boolean => type.kind === 'json' && type.document === true;

export function qualifiedName(table: SourceName): string {
  return [table.catalog, table.schema, table.name].filter((part) => part !== undefined).join('.');
}
