import type { Connection } from '../../../core/connection.ts';
import type { FirnError } from '../../../core/error.ts';
import type { Finding } from '../../../core/finding.ts';
import type { OwnObject } from '../../../core/teardown.ts';
import type { ChannelOffset } from './offset.ts';

/** Lines of JSON, and the numbers of the first and the last. */
export interface RowChunk {
  readonly first: number;
  readonly last: number;
  readonly lines: Buffer;
}

/** One table's channel or pipe, open for writing. */
export interface ChannelWriter {
  /** The number of its last committed row: null if it has none, undefined if it does not keep count. */
  readonly token: number | null | undefined;
  /** Why no more rows may be added through it, such as rows that the service has dropped. */
  readonly fault?: FirnError;
  send(chunk: RowChunk): Promise<void>;
  /** Resolves when the table has every row that was sent. */
  settle(): Promise<void>;
}

export type ChannelAddress = Pick<ChannelOffset, 'table' | 'channel'>;

/** A service that adds rows to tables with no warehouse: Snowpipe Streaming or Snowpipe. */
export interface IngestClient {
  /** Part of the names of firn's own objects. */
  readonly name: 'STREAMING' | 'SNOWPIPE';
  readonly chunkBytes: number;
  /** How many tables may be sending at once. */
  readonly concurrency: number;
  /** Run by the pipeline's one writer after each claim. */
  prepare(session: Connection): Promise<void>;
  /** Where the service can, this shuts out any earlier writer and discards what it had not committed. */
  open(session: Connection, address: ChannelAddress): Promise<ChannelWriter>;
  /** Drops a channel or pipe, if it is still there. */
  release(session: Connection, address: ChannelAddress): Promise<void>;
  /** Names a channel or pipe for people. */
  describe(address: ChannelAddress): string;
  explain(address: ChannelAddress, rows: number): string[];
  check(offsets: readonly ChannelOffset[], session: Connection): Promise<Finding[]>;
  /** What it has made for the pipeline, for a teardown. */
  ownObjects(session: Connection): OwnObject[];
  close(): Promise<void>;
}
