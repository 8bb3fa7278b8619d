import type { Connection } from '../../../core/connection.ts';
import type { FirnError } from '../../../core/error.ts';
import type { Finding } from '../../../core/finding.ts';
import type { Lane } from './lane.ts';

/** Lines of JSON, and the numbers of the first and the last. */
export interface Chunk {
  readonly first: number;
  readonly last: number;
  readonly lines: Buffer;
}

/** One table's channel or pipe, open for writing. */
export interface Writer {
  /** Its last committed row: null if it has none, undefined if it does not keep count. */
  readonly token: number | null | undefined;
  /** Why nothing more may be added to what it holds. */
  readonly invalidValue?: FirnError;
  send(chunk: Chunk): Promise<void>;
  /** Resolves when the table has every row that was sent. */
  settle(): Promise<void>;
}

export type Address = Pick<Lane, 'table' | 'channel'>;

/** A service that adds rows to tables with no warehouse: Snowpipe Streaming or Snowpipe. */
export interface Outlet {
  /** Part of the names of firn's own objects. */
  readonly name: 'STREAMING' | 'SNOWPIPE';
  readonly chunkBytes: number;
  /** How many tables may be sending at once. */
  readonly lanes: number;
  /** Run by the pipeline's one writer after each claim. */
  prepare(session: Connection): Promise<void>;
  /** Where the service can, this shuts out any earlier writer and discards what it had not committed. */
  open(session: Connection, address: Address): Promise<Writer>;
  /** Drops a channel or pipe, if it is still there, and returns its name. */
  release(session: Connection, address: Address): Promise<string>;
  explain(address: Address, rows: number): string[];
  check(lanes: readonly Lane[], session: Connection): Promise<Finding[]>;
  teardown(session: Connection): Promise<string[]>;
  close(): Promise<void>;
}
