import type { SourceAccess } from '../../core/login.ts';
export interface MysqlSettings extends SourceAccess {
  /** The id under which firn asks for the log. By default each connection draws one. */
  readonly serverId: number | undefined;
  /** Connections that read one table side by side. */
  readonly copyConnections: number;
  /** The most rows per second that copies read. */
  readonly copyRate?: number;
  /** A table with more rows than this is copied in slices, and its first slice has this many. */
  readonly sliceRows: number;
  /** Milliseconds for which a copy may wait for its table's lock, and so hold up the table's writers. */
  readonly lockTimeout: number;
  /** A table with no snapshots stays locked until it has been read, whoever waits for it. */
  readonly blockWrites: boolean;
  /** Milliseconds between comparisons of the source's catalog. */
  readonly schemaInterval: number;
  /** Milliseconds of silence after which a connection counts as lost. */
  readonly timeout: number;
  /** Milliseconds for which an idle pipeline's checkpoint may stay in a binlog file that the server has closed. */
  readonly idleCheckpointInterval: number;
}
