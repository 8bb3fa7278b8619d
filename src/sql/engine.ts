import type { Batch, DdlStep, Segment, TableWork } from '../core/batch.ts';
import type { Connection } from '../core/connection.ts';
import type { Finding } from '../core/finding.ts';
import type { StepTimes } from '../core/target.ts';
import type { ColumnType, ExistingTable, TableName, TargetRules } from '../core/target-table.ts';
import type { OwnObject } from '../core/teardown.ts';
import type { CompareSql } from './compare.ts';
import type { PlanContext } from './plan/context.ts';
import type { StagedRows, TableSql } from './plan/table-sql.ts';
import type { Script } from './script.ts';
import type { Replacer } from './shadows/replacer.ts';

export const quote = (name: string): string => `"${name.replaceAll('"', '""')}"`;

export type Retype = Extract<DdlStep, { kind: 'retypeColumn' }>;

/** The SQL that differs from one engine to another. */
export interface Dialect {
  readonly rules: TargetRules;
  table(name: TableName): string;
  /** A table that lasts as long as the session. */
  temporary(name: string): string;
  literal(text: string): string;
  /** Converts an expression of canonical text to the type. */
  cast(text: string, type: ColumnType): string;
  /** A number, date or time in its canonical text: no zeros end its fraction, and a zoned time is in UTC. */
  canonicalText(value: string, type: ColumnType): string;
  /** Text as a JSON string. */
  toJson(text: string): string;
  /** A text that differs in every row. */
  readonly randomId: string;
  /** Microseconds since 1970. */
  toMicros(timestamp: string): string;
  /** What follows CREATE for a table whose rows can be had again, so that the engine keeps no backup of them. */
  readonly transientTable: string;
  /** Follows the column list of CREATE TABLE. */
  readonly tableOptions: string;
  begin(name: string): string[];
  /** Autocommit is off, so a write begins a transaction by itself. `abortTransactions` finds such a one by its lock. */
  readonly beginsAtFirstWrite?: boolean;
  /** Ends the transaction that a statement opens by itself where autocommit is off. */
  readonly endImplicitTransaction: string[];
  renameTable(from: TableName, to: TableName): string[];
  /** `columns` is what the table has now, if that is known: an interrupted retype goes on from there. */
  retype(step: Retype, columns: readonly string[] | undefined): string[];
  /** Changes a step's statements, for a kind of table that has DDL of its own. */
  rewriteDdl?(step: DdlStep, statements: string[]): string[];
  /** Whether `ColumnType.collated` can be trusted. Without that, text keys get no bounds. */
  readonly tellsCollation: boolean;
  /** A text that compares by its bytes, whatever collation its column has. */
  uncollated(text: string): string;
  readonly compare: CompareSql;
}

export interface LoadOptions {
  /** Names the batch's folder on the stage. */
  readonly number: number;
  /** Use no other connection, as others are loading too. */
  readonly alone?: boolean;
  /** An earlier writer has uploaded the files. */
  readonly staged?: boolean;
  /** No later writer will need the files, so they may go as soon as they are read. */
  readonly purges?: boolean;
  /** Segments that are only uploaded, since `loadInto` will read them. */
  readonly direct?: ReadonlySet<Segment>;
}

/** The table that `Loader.loadInto` adds rows to. All of it is SQL. */
export interface LoadDestination {
  readonly table: string;
  readonly columns: readonly string[];
  /** A value for each column, given the expressions for a staged field and for the time of the load. */
  values(field: (name: string) => string, now: string): string[];
}

/** Brings a batch's segments to where SQL can read them. */
export interface Loader {
  /** Run by the pipeline's one writer after each claim, with the number of the last batch committed. */
  prepare(session: Connection, committed: number): Promise<void>;
  /** The part that must run outside a transaction. */
  load(session: Connection, batch: Batch, times: StepTimes, how: LoadOptions): Promise<void>;
  /** The rest, which writes to a table. Unless that is committed at once, it must come after the fence's lock. */
  copy?(batch: Batch, how: LoadOptions): Script;
  /** What `load` would run. */
  explain(batch: Batch, how: LoadOptions): string[];
  /** A relation with the segment's fields as text columns. */
  relation(segment: Segment): string;
  /**
   * Cheaper statements than those that read `relation`, where the loader has such. They delete the segment's keys and
   * insert its rows, which must be whole and need nothing but casts.
   */
  plainStatements?(table: TableSql, segment: Segment): string[] | undefined;
  /** In the transaction: adds segments to a table straight from the stage. Absent where `relation` reads the files. */
  loadInto?(batch: Batch, how: LoadOptions, segments: readonly Segment[], destination: LoadDestination): Script;
  /** After the commit. */
  clean(session: Connection, batch: Batch, how: LoadOptions): Promise<void>;
}

/** A place for one text, which can be read with no compute. */
export interface CopySlot {
  /** Empties the slot. Returns the step that fills it, which has no effect once the slot has been emptied again. */
  reserve(session: Connection): Promise<(text: string) => Promise<void>>;
  read(session: Connection): Promise<string | null>;
  empty(session: Connection): Promise<void>;
  /** What it has made, for a teardown. */
  ownObjects(session: Connection): Promise<OwnObject[]>;
}

/** For a database in which others set policies, tags or comments on firn's tables. */
export interface Governance {
  /** Looks at many tables at once, so that `assertVisible` has nothing to do for those with no policy. */
  screen?(session: Connection, tables: readonly TableName[]): Promise<void>;
  /** Throws if a policy hides some of the table's rows or values from firn. It may go by a recent look. */
  assertVisible?(session: Connection, table: TableName): Promise<void>;
  /** A step's statements, with those that carry over what it would drop. Throws if something cannot be carried over. */
  guard(session: Connection, step: DdlStep, statements: readonly string[]): Promise<readonly string[]>;
}

/** For an engine that has to fit many rows at a time into a limited memory. */
export interface LargeRowSupport {
  /**
   * After the load, and before the transaction. If the work has too many large values for one transaction, it is done
   * on `context.draft`, and the result is what the transaction runs in place of the table's actions.
   */
  prepare(session: Connection, work: TableWork, context: PlanContext): Promise<Script | undefined>;
  /** After `prepare`: the statements for a segment with a key, if it has updates to a table with large values. */
  apply(table: TableSql, segment: Segment, rows: StagedRows): Script | undefined;
  /** After the commit. It changes no table's rows. */
  afterBatch(session: Connection): Promise<void>;
  /** The error to report for a batch that has failed. */
  explain(error: unknown): unknown;
}

/** All that `SqlTarget` needs of a database. */
export interface Engine {
  readonly dialect: Dialect;
  readonly loader: Loader;
  readonly replacer: Replacer;
  readonly largeRows?: LargeRowSupport;
  readonly governance?: Governance;
  /** For a copy of the checkpoint, where reading the checkpoint itself is billed. */
  readonly copySlot?: CopySlot;
  /** An open session locks other processes out, so it is closed whenever there is no work. */
  readonly exclusive: boolean;
  /** Whether to use MERGE for the segment, or else delete and insert. `readsTable`: its rows are completed from the table. */
  suitsMerge(segment: Segment, readsTable: boolean): boolean;
  /** Runs `apply` on the compute that suits the batch, where there is a choice. `stays`: do not switch back afterwards. */
  withCompute?<T>(session: Connection, batch: Batch, apply: () => Promise<T>, stays?: boolean): Promise<T>;
  connect(access: 'read' | 'write'): Promise<Connection>;
  /** Throws if the settings contradict what the pipeline has already made. Run before each claim. */
  assertCompatible?(session: Connection): Promise<void>;
  describe(session: Connection, table: TableName): Promise<ExistingTable | null>;
  /** The tables in a schema, or null if there is no such schema. */
  listTables(session: Connection, schema: Omit<TableName, 'name'>): Promise<string[] | null>;
  /** Ends the open transactions that would keep a new writer waiting: those whose name begins so, or that lock `table`. */
  abortTransactions(session: Connection, name: string, table?: TableName): Promise<void>;
  /** Absent where a statement cannot outlive the process that sent it. */
  readonly sessions?: {
    idOf(session: Connection): Promise<string>;
    /** Stops what another session is running, and what it may yet be sent. It may be long gone. */
    abort(session: Connection, id: string): Promise<void>;
  };
  check(session: Connection): Promise<Finding[]>;
  /** What it has made for the pipeline, for a teardown. */
  ownObjects(session: Connection): OwnObject[];
  close(): Promise<void>;
}
