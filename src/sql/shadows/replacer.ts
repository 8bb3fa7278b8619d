import type { Connection } from '../../core/connection.ts';
import type { TableName } from '../../core/target-table.ts';

/** Commits with the checkpoint, and so fails if another writer has claimed the pipeline. */
export type PassFence = () => Promise<void>;

/** An engine's way to put a shadow table in the place of its table, at a cost that does not depend on its rows. */
export type Replacer = Renamer | Cloner;

/** For an engine whose DDL is part of a transaction. A table keeps its schema, so a shadow is made beside its table. */
export interface Renamer {
  readonly kind: 'rename';
  /** The tables of every schema. */
  allTables(session: Connection): Promise<TableName[]>;
  /** Null if the table has something that the shadow would lack. */
  statements(session: Connection, table: TableName, shadow: TableName): Promise<string[] | null>;
}

/** For an engine whose DDL commits by itself. The table is replaced after the batch has committed, as a step of DDL. */
export interface Cloner {
  readonly kind: 'clone';
  /** What follows CREATE for a new shadow of the table. */
  shadowKind(session: Connection, table: TableName): Promise<string>;
  /** Whether the table is empty, and would lose nothing by `clone`. */
  canClone(session: Connection, table: TableName, shadow: TableName): Promise<boolean>;
  /**
   * It can be repeated. Returns false, and changes nothing, if the table would lose something or the engine refuses.
   * Once it has returned, no call by an earlier writer can replace the table.
   */
  clone(session: Connection, table: TableName, shadow: TableName, passFence: PassFence): Promise<boolean>;
}
