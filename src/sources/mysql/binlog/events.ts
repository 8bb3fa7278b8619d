import type { RowWriter } from './row-writer.ts';

export type Flavour = 'mysql' | 'mariadb';

/** A column as `information_schema.COLUMNS` gives it: all that decides how its values are written. */
export interface ColumnDefinition {
  readonly name: string;
  /** `COLUMN_TYPE`, such as `int unsigned`, `decimal(12,2)` or `enum('a','b')`. MariaDB's JSON may be `json`. */
  readonly type: string;
  /** `CHARACTER_SET_NAME`. */
  readonly charset: string | null;
}

export interface EventHeader {
  /** Whole seconds since 1970, at which the statement began. */
  readonly seconds: number;
  readonly serverId: number;
  readonly file: string;
  /** Where it starts and ends in `file`. The events of a compressed transaction all have the extent of the whole. */
  readonly offset: number;
  readonly end: number;
}

/** Opens a transaction. MySQL follows it with `BEGIN`, `XA START` or one DDL statement; MariaDB writes no `BEGIN`. */
export interface GtidEvent extends EventHeader {
  readonly kind: 'gtid';
  /** `uuid[:tag]:number` or `domain-server-number`. Null where MySQL has GTIDs off. */
  readonly gtid: string | null;
  /** When it committed on the server where it began, in microseconds. MariaDB does not say. */
  readonly committed: number | null;
  /** MariaDB: one statement follows, and no commit. */
  readonly standalone: boolean;
  /** MariaDB: the group prepares this XA transaction, or commits it or rolls it back. */
  readonly xa?: { readonly phase: 'prepare' | 'complete'; readonly xid: string };
  /** MariaDB with `binlog_alter_two_phase`: the phase of the ALTER that follows. Only `commit` changes the table. */
  readonly alter?: 'start' | 'commit' | 'rollback';
}

/** A statement: DDL, `BEGIN`, `COMMIT`, `ROLLBACK`, `SAVEPOINT`, `XA`, or a change in statement format. */
export interface QueryEvent extends EventHeader {
  readonly kind: 'query';
  /** The session's default database, or empty. */
  readonly database: string;
  /** `bytes` read as UTF-8, which is right if they are ASCII. `Charsets.statement` is always right. */
  readonly sql: string;
  readonly bytes: Buffer;
  /** The ids of the collations of the session's client and server, where the event has them. */
  readonly clientCollation?: number;
  readonly serverCollation?: number;
  /** Whether `sql_mode` had `ANSI_QUOTES`, `NO_BACKSLASH_ESCAPES` and `REAL_AS_FLOAT`. */
  readonly ansiQuotes: boolean;
  readonly noBackslashEscapes: boolean;
  readonly realAsFloat: boolean;
  /** Whether it had `STRICT_TRANS_TABLES` or `STRICT_ALL_TABLES`, and MariaDB's `ORACLE`. */
  readonly strict: boolean;
  readonly oracle: boolean;
  /** Whether it had MariaDB's `EMPTY_STRING_IS_NULL`. MySQL gives that bit another meaning. */
  readonly emptyStringIsNull: boolean;
  /** The error with which it ended on the server, or 0. */
  readonly errorCode: number;
  readonly threadId: number;
  /** It used something that only its session has, such as a temporary table. */
  readonly threadSpecific: boolean;
}

/** A column as a table map has it. The optional parts depend on `binlog_row_metadata`. */
export interface TableMapColumn {
  /** A value of `TYPE`. */
  readonly type: number;
  /** By type: the most bytes, the bytes of the length or of the value, the bits, the precision or the fraction. */
  readonly size: number;
  readonly scale: number;
  readonly nullable: boolean;
  readonly unsigned?: boolean;
  readonly collation?: number;
  readonly name?: string;
  /** Of an ENUM or SET, in the column's character set. */
  readonly labels?: readonly Buffer[];
  readonly geometry?: number;
  readonly invisible?: boolean;
}

/** The same object is handed out for as long as the server describes the table with the same bytes. */
export interface TableMap {
  readonly schema: string;
  readonly name: string;
  readonly columns: readonly TableMapColumn[];
  /** The primary key, or the unique key that stands for it. Undefined unless the metadata is full. */
  readonly key: readonly number[] | undefined;
  /** Builds the images of its rows. All tables of one stream share it, so a thousand do not hold a buffer each. */
  readonly writer: RowWriter;
}

/** Some rows of one statement, still undecoded. `RowReader` reads them. */
export interface RowsEvent extends EventHeader {
  readonly kind: 'rows';
  readonly change: 'insert' | 'update' | 'delete';
  readonly map: TableMap;
  /** JSON values after the update may be differences. */
  readonly partial: boolean;
  /** Every image has every column. */
  readonly whole: boolean;
  /** Its session had `foreign_key_checks` on, so InnoDB carried out cascades. */
  readonly checksForeignKeys: boolean;
  /** `data[from, to)` holds the bitmaps of the columns present, and then the rows. */
  readonly data: Buffer;
  readonly from: number;
  readonly to: number;
}

export type BinlogEvent =
  | GtidEvent
  | QueryEvent
  | RowsEvent
  /** The commit of a transaction. One on tables with no transactions ends with the statement `COMMIT` instead. */
  | (EventHeader & { readonly kind: 'commit' })
  /** Ends the group of an XA transaction. `xid` is written as in the log's statements: `X'61',X'',1`. */
  | (EventHeader & { readonly kind: 'xaPrepare'; readonly xid: string; readonly onePhase: boolean })
  /** The log goes on at `file` and `end`. Every stream begins with one. */
  | (EventHeader & { readonly kind: 'rotate' })
  /** Opens a file, and `seconds` is when. A stream that starts within the file gets it too, with no extent. */
  | (EventHeader & { readonly kind: 'format' })
  /** Changes nothing by itself. */
  | (EventHeader & { readonly kind: 'other' })
  /** The server has nothing to send before `file` and `end`. */
  | (EventHeader & { readonly kind: 'heartbeat' })
  /** What had been logged before this file, as `GtidSet.parse` reads it. */
  | (EventHeader & { readonly kind: 'previousGtids'; readonly gtids: string })
  /** The server reports that changes are missing from the log here. */
  | (EventHeader & { readonly kind: 'incident'; readonly message: string });

export type DumpStart = { readonly gtids: string } | { readonly file: string; readonly offset: number };
