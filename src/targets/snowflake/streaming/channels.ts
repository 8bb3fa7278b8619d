import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import type { Clock } from '../../../core/clock.ts';
import { mapConcurrent } from '../../../core/concurrency.ts';
import type { FirnError } from '../../../core/error.ts';
import type { Finding } from '../../../core/finding.ts';
import { displayName } from '../../../core/target-table.ts';
import type { OwnObject } from '../../../core/teardown.ts';
import { quote } from '../../../sql/engine.ts';
import { snowflakeError } from '../errors.ts';
import { offsetGap } from '../ingest/channel-offsets.ts';
import type { ChannelAddress, ChannelWriter, IngestClient, RowChunk } from '../ingest/client.ts';
import type { ChannelOffset } from '../ingest/offset.ts';
import { jsonOf, type RestResponse, responseError, type SnowflakeRestClient } from '../ingest/rest-client.ts';
import { StreamingService } from './service.ts';

/** Snowflake's limits: for a request after compression, and for a channel before it. */
const REQUEST_BYTES = 4_000_000;
const REQUESTS_A_SECOND = 10;
const BYTES_A_SECOND = 20_000_000;
const LONGEST_POLL_MS = 1000;
const HEALTHY = ['SUCCESS', 'ACTIVE'];

interface ChannelStatus {
  readonly channel_status_code?: string;
  readonly last_committed_offset_token?: string | null;
  readonly rows_error_count?: number;
  readonly rows_errors?: number;
  readonly last_error_message?: string;
  readonly last_error_offset_upper_bound?: string;
}

interface StreamingBody {
  readonly code: string;
  readonly next_continuation_token: string;
  readonly channel_status: ChannelStatus;
  readonly channel_statuses: Record<string, ChannelStatus>;
}

export interface StreamingOptions {
  readonly rest: SnowflakeRestClient;
  /** The pipeline's name, and the database of tables that name none. */
  readonly name: string;
  readonly database: string;
  /** Milliseconds to wait for a commit. */
  readonly timeout: number;
  readonly clock: Clock;
}

/** Snowpipe Streaming: a named channel on each table's default pipe, whose offset token is the last row's number. */
export class Channels implements IngestClient {
  readonly name = 'STREAMING';
  readonly chunkBytes = BYTES_A_SECOND / REQUESTS_A_SECOND;
  readonly concurrency = 8;
  readonly #options: StreamingOptions;
  readonly #service: StreamingService;

  constructor(options: StreamingOptions) {
    this.#options = options;
    this.#service = new StreamingService(options.rest, options.clock);
  }

  async prepare(): Promise<void> {
    await this.#service.origin();
  }

  async open(_: unknown, { table, channel }: ChannelAddress): Promise<ChannelWriter> {
    const { rest, clock, timeout } = this.#options;
    const address = { table, channel };
    const name = displayName(table);
    const path = this.#path(address);
    const opened = await this.#service.call(path, { method: 'PUT', body: {} });
    let { next_continuation_token: next, channel_status: status } = jsonOf<StreamingBody>(opened);
    if (!next || !status) throw failure(`open the channel of ${name}`, opened);
    /** The last row that was sent and is not yet known to be committed, or 0. */
    let awaited = 0;
    /** When the channel's rate limits allow the next request. */
    let notBefore = 0;

    const send = async ({ first, last, lines }: RowChunk) => {
      const body = await promisify(gzip)(lines, { level: lines.length > REQUEST_BYTES ? 9 : 1 });
      if (body.length > REQUEST_BYTES)
        throw snowflakeError('ROW_TOO_LARGE', `row ${first} of ${name} takes ${body.length} bytes when compressed`);
      if (notBefore > clock.now()) await clock.sleep(notBefore - clock.now());
      // Sending it twice is safe: a continuation token is good for one append.
      const response = await this.#service.call(`data/${path}/rows`, {
        method: 'POST',
        query: { continuationToken: next, startOffsetToken: String(first), endOffsetToken: String(last) },
        headers: { 'Content-Type': 'application/x-ndjson', 'Content-Encoding': 'gzip' },
        body,
      });
      notBefore = clock.now() + 1000 * Math.max(1 / REQUESTS_A_SECOND, lines.length / BYTES_A_SECOND);
      next = jsonOf<StreamingBody>(response).next_continuation_token;
      if (!next) throw failure(`append to ${name}`, response);
      awaited = last;
    };
    const isCommitted = async () => (await this.committedToken(address)) >= awaited;
    const settle = async () => {
      if (awaited > 0) await rest.poll(`commit the rows of ${name}`, timeout, LONGEST_POLL_MS, isCommitted);
      awaited = 0;
    };
    return { token: tokenOf(name, status), fault: droppedRowsError(name, status), send, settle };
  }

  /** The channel's last committed token, or 0. Throws if the channel has dropped rows or is no longer valid. */
  async committedToken(address: ChannelAddress): Promise<number> {
    const name = displayName(address.table);
    const status = await this.#status(address);
    const dropped = status && droppedRowsError(name, status);
    if (dropped) throw dropped;
    if (!HEALTHY.includes(status?.channel_status_code ?? ''))
      throw snowflakeError('CHANNEL_INVALID', `the channel of ${name} is ${status?.channel_status_code ?? 'gone'}`);
    return tokenOf(name, status) ?? 0;
  }

  /** One that is left over expires by itself, so a refusal is no reason to stop. */
  async release(_: unknown, address: ChannelAddress): Promise<void> {
    await this.#service.call(this.#path(address), { method: 'DELETE' });
  }

  describe(address: ChannelAddress): string {
    return `the channel of ${displayName(address.table)}`;
  }

  explain({ table }: ChannelAddress, rows: number): string[] {
    return rows ? [`-- ${rows} row(s) go to ${displayName(table)} through Snowpipe Streaming`] : [];
  }

  async check(offsets: readonly ChannelOffset[]): Promise<Finding[]> {
    const message = `Snowpipe Streaming accepts the login at ${await this.#service.origin()}`;
    const findings: Finding[] = [{ level: 'ok', subject: 'target', message }];
    await mapConcurrent(offsets, this.concurrency, async (offset) => {
      const name = displayName(offset.table);
      const status = await this.#status(offset);
      const fault =
        (status && droppedRowsError(name, status)) ??
        offsetGap(offset, tokenOf(name, status), this.#options.clock.now());
      if (fault) findings.push({ level: 'error', subject: 'target', message: fault.message, fix: fault.fix });
    });
    return findings;
  }

  ownObjects(): OwnObject[] {
    return [];
  }

  async close(): Promise<void> {
    this.#options.rest.close();
  }

  async #status(address: ChannelAddress): Promise<ChannelStatus | undefined> {
    const channel = this.#channel(address);
    const response = await this.#service.call(`${this.#pipe(address)}:bulk-channel-status`, {
      method: 'POST',
      body: { channel_names: [channel] },
    });
    const statuses = jsonOf<StreamingBody>(response).channel_statuses;
    if (!statuses && response.status !== 404)
      throw failure(`ask about the channel of ${displayName(address.table)}`, response);
    return statuses?.[channel];
  }

  /** In upper case, since a status is looked up by its exact name and a URL's name is folded. */
  #channel({ channel }: ChannelAddress): string {
    return `FIRN_${this.#options.name.replace(/\W/g, '_')}_${channel}`.toUpperCase();
  }

  #pipe({ table }: ChannelAddress): string {
    const part = (name: string) =>
      encodeURIComponent(/^[A-Z_][A-Z\d_$]*(-STREAMING)?$/.test(name) ? name : quote(name));
    const database = table.database ?? this.#options.database;
    return `databases/${part(database)}/schemas/${part(table.schema)}/pipes/${part(`${table.name}-STREAMING`)}`;
  }

  #path(address: ChannelAddress): string {
    return `${this.#pipe(address)}/channels/${this.#channel(address)}`;
  }
}

function failure(what: string, response: RestResponse): FirnError {
  const error = responseError(what, response);
  const isInvalid =
    response.status === 409 || /^(ERR_CHANNEL_|STALE_)/.test(jsonOf<StreamingBody>(response).code ?? '');
  return isInvalid ? snowflakeError('CHANNEL_INVALID', error.message) : error;
}

function tokenOf(table: string, status: ChannelStatus | undefined): number | null {
  const token = status?.last_committed_offset_token;
  if (!token) return null;
  if (/^\d{1,16}$/.test(token)) return Number(token);
  throw snowflakeError('CHANNEL_GAP', `the channel of ${table} has an offset token that firn did not write`);
}

/** The count lasts as long as the channel, so a restart cannot pass over it. */
function droppedRowsError(table: string, status: ChannelStatus): FirnError | undefined {
  const count = Number(status.rows_errors ?? status.rows_error_count ?? 0);
  if (count === 0) return undefined;
  return snowflakeError('ROWS_DROPPED', `Snowflake dropped ${count} row(s) of ${table}: ${status.last_error_message}`, {
    place: `at or before its row ${status.last_error_offset_upper_bound}`,
  });
}
