import type { SourceAccess } from '../../core/login.ts';
export interface PostgresSettings extends SourceAccess {
  readonly slot: string;
  /** The user chose the slot's name. */
  readonly namesSlot?: boolean;
  readonly publication: string;
  /** Connections that read one table side by side. */
  readonly copyConnections: number;
  /** The most rows per second that copies read. */
  readonly copyRate?: number;
  /** A table with more rows than this is copied in slices, and its first slice has this many. */
  readonly sliceRows: number;
  /** Milliseconds between comparisons of the source's catalog. */
  readonly schemaInterval: number;
  /** Milliseconds of silence after which a connection counts as lost. */
  readonly timeout: number;
  /** Bytes of log that the slot may hold for an idle pipeline before a checkpoint is committed to release them. */
  readonly idleLogLimit: number;
}
