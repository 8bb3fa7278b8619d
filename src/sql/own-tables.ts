import { digestOf } from '../core/digest.ts';
import { type Micros, timestampOf } from '../core/event.ts';
import type { ValueType } from '../core/table.ts';
import { OWN_SCHEMA, type TableName, type TargetColumn } from '../core/target-table.ts';
import type { Dialect } from './engine.ts';

const COUNT: ValueType = { kind: 'integer', bits: 64 };
const TEXT: ValueType = { kind: 'text' };
const LOB: ValueType = { kind: 'text', lob: true };
const TIME: ValueType = { kind: 'timestamptz' };

/** The checkpoint comes last: once it exists, so do the others. */
const DEFINITIONS = {
  STATE: { NAME: TEXT, CONTENT: LOB },
  REJECTS: {
    BATCH: COUNT,
    REJECTED_AT: TIME,
    KIND: TEXT,
    TABLE_NAME: TEXT,
    ROW_KEY: TEXT,
    COLUMN_NAME: TEXT,
    REASON: TEXT,
    ORIGINAL: LOB,
    PLACE: TEXT,
  },
  BATCHES: {
    BATCH: COUNT,
    COMMITTED_AT: TIME,
    SOURCE_TIME: TIME,
    SOURCE_POSITION: TEXT,
    CHANGES: COUNT,
    STAGED_ROWS: COUNT,
    STAGED_BYTES: COUNT,
    REJECTS: COUNT,
    STATEMENTS: COUNT,
    BUSY_MS: COUNT,
    DDL_MS: COUNT,
    UPLOAD_MS: COUNT,
    LOAD_MS: COUNT,
    MERGE_MS: COUNT,
    LAG_MS: COUNT,
  },
  TABLES: {
    TABLE_NAME: TEXT,
    CHANGED_AT: TIME,
    INSERTS: COUNT,
    UPDATES: COUNT,
    DELETES: COUNT,
    TRUNCATES: COUNT,
    COPIED: COUNT,
    REJECTS: COUNT,
  },
  CHECKPOINT: {
    FORMAT_VERSION: COUNT,
    EPOCH: COUNT,
    OWNER_ID: TEXT,
    BATCHES: COUNT,
    REVISION: COUNT,
    SOURCE_POSITION: TEXT,
    SOURCE_TIME: TIME,
    COMMITTED_AT: TIME,
  },
} as const;

/** Follows a shadow's name in that of a draft: a table that lasts only until it takes another's place. An id may follow. */
export const DRAFT_SUFFIX = '_DRAFT';
const SHADOW_NAME = new RegExp(`^COPY_[0-9A-F]{12}(${DRAFT_SUFFIX}(_[0-9A-F]+)?)?$`);

export type OwnTable = keyof typeof DEFINITIONS;

/** The journal and the view of its edge are there only with live views. */
type Suffix = OwnTable | 'JOURNAL' | 'EDGE' | `COPY_${string}` | `LANE_${number}`;

/** The tables that firn keeps for one pipeline. Each pipeline has its own, since an engine may lock whole tables. */
export class OwnTables {
  readonly dialect: Dialect;
  readonly #prefix: string;

  constructor(dialect: Dialect, pipeline: string) {
    this.dialect = dialect;
    this.#prefix = `${dialect.rules.foldName(pipeline)}_`;
  }

  name(suffix: Suffix): TableName {
    return { schema: OWN_SCHEMA, name: this.#prefix + suffix };
  }

  sql(suffix: Suffix): string {
    return this.dialect.table(this.name(suffix));
  }

  definitions(): { table: TableName; columns: TargetColumn[] }[] {
    return Object.entries(DEFINITIONS).map(([suffix, columns]) => ({
      table: this.name(suffix as OwnTable),
      columns: Object.entries(columns).map(([name, type]) => ({ name, type: this.dialect.rules.typeFor(type) })),
    }));
  }

  /** Begins the name of each of the pipeline's transactions, so that a new writer can find those of an old one. */
  get transactionName(): string {
    return `FIRN_${digestOf(this.sql('CHECKPOINT'), 24).toUpperCase()}`;
  }

  isLane(name: string): boolean {
    return name.startsWith(this.#prefix) && /^LANE_\d+$/.test(name.slice(this.#prefix.length));
  }

  isShadow(name: string): boolean {
    return name.startsWith(this.#prefix) && SHADOW_NAME.test(name.slice(this.#prefix.length));
  }

  text(text: string | null): string {
    return text === null ? 'NULL' : this.dialect.literal(text);
  }

  instant(time: Micros | null): string {
    return this.dialect.cast(
      time === null ? 'NULL' : this.dialect.literal(timestampOf(time)),
      this.dialect.rules.typeFor(TIME),
    );
  }
}
