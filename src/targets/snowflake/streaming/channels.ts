import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import type { Clock } from '../../../core/clock.ts';
import type { FirnError } from '../../../core/error.ts';
import type { Finding } from '../../../core/finding.ts';
import { displayName } from '../../../core/target-table.ts';
import { quote } from '../../../sql/engine.ts';
import { snowflakeError } from '../errors.ts';
import type { Lane } from '../ingest/lane.ts';
import { gapOf, inParallel } from '../ingest/lanes.ts';
import type { Address, Chunk, Outlet, Writer } from '../ingest/outlet.ts';
import { type Answer, jsonOf, type Rest, refusal } from '../ingest/rest.ts';
import { StreamingService } from './service.ts';

/** Snowflake's limits: for a request after compression, and for a channel before it. */
const [REQUEST_BYTES, REQUESTS_A_SECOND, BYTES_A_SECOND] = [4_000_000, 10, 20_000_000];
const LONGEST_POLL_MS = 1000;
const HEALTHY = ['SUCCESS', 'ACTIVE'];

interface Status {
  readonly channel_status_code?: string;
  readonly last_committed_offset_token?: string | null;
  readonly rows_error_count?: number;
  readonly rows_errors?: number;
  readonly last_error_message?: string;
  readonly last_error_offset_upper_bound?: string;
}

interface Reply {
  readonly code: string;
  readonly next_continuation_token: string;
  readonly channel_status: Status;
  readonly channel_statuses: Record<string, Status>;
}

export interface StreamingOptions {
  readonly rest: Rest;
  /** The pipeline's name, and the database of tables that name none. */
  readonly name: string;
  readonly database: string;
  /** Milliseconds to wait for a commit. */
  readonly timeout: number;
  readonly clock: Clock;
}

/** Snowpipe Streaming: a named channel on each table's default pipe, whose offset token is the last row's number. */
export class Channels implements Outlet {
  readonly name = 'STREAMING';
  readonly chunkBytes = BYTES_A_SECOND / REQUESTS_A_SECOND;
  readonly lanes = 8;
  readonly #options: StreamingOptions;
  readonly #service: StreamingService;

  constructor(options: StreamingOptions) {
    this.#options = options;
    this.#service = new StreamingService(options.rest, options.clock);
  }

  async prepare(): Promise<void> {
    await this.#service.origin();
  }

  async open(_: unknown, { table, channel }: Address): Promise<Writer> {
    const { rest, clock, timeout } = this.#options;
    const address = { table, channel };
    const [name, path] = [displayName(table), this.#path(address)];
    const opened = await this.#service.call(path, { method: 'PUT', body: {} });
    let { next_continuation_token: next, channel_status: status } = jsonOf<Reply>(opened);
    if (!next || !status) throw failure(`open the channel of ${name}`, opened);
    let [awaited, notBefore] = [0, 0];

    const send = async ({ first, last, lines }: Chunk) => {
      const body = await promisify(gzip)(lines, { level: lines.length > REQUEST_BYTES ? 9 : 1 });
      if (body.length > REQUEST_BYTES)
        throw snowflakeError('ROW_TOO_LARGE', `row ${first} of ${name} takes ${body.length} bytes when compressed`);
      if (notBefore > clock.now()) await clock.sleep(notBefore - clock.now());
      // Sending it twice is safe: a continuation token is good for one append.
      const answer = await this.#service.call(`data/${path}/rows`, {
        method: 'POST',
        query: { continuationToken: next, startOffsetToken: String(first), endOffsetToken: String(last) },
        headers: { 'Content-Type': 'application/x-ndjson', 'Content-Encoding': 'gzip' },
        body,
      });
      notBefore = clock.now() + 1000 * Math.max(1 / REQUESTS_A_SECOND, lines.length / BYTES_A_SECOND);
      next = jsonOf<Reply>(answer).next_continuation_token;
      if (!next) throw failure(`append to ${name}`, answer);
      awaited = last;
    };
    const isCommitted = async () => {
      const now = await this.#status(address);
      const dropped = now && droppedOf(name, now);
      if (dropped) throw dropped;
      if (!HEALTHY.includes(now?.channel_status_code ?? ''))
        throw snowflakeError('CHANNEL_INVALID', `the channel of ${name} is ${now?.channel_status_code ?? 'gone'}`);
      return (tokenOf(name, now) ?? 0) >= awaited;
    };
    const settle = async () => {
      if (awaited > 0) await rest.poll(`commit the rows of ${name}`, timeout, LONGEST_POLL_MS, isCommitted);
      awaited = 0;
    };
    return { token: tokenOf(name, status), invalidValue: droppedOf(name, status), send, settle };
  }

  /** One that is left over expires by itself, so a refusal is no reason to stop. */
  async release(_: unknown, address: Address): Promise<string> {
    await this.#service.call(this.#path(address), { method: 'DELETE' });
    return `the channel of ${displayName(address.table)}`;
  }

  explain({ table }: Address, rows: number): string[] {
    return rows ? [`-- ${rows} row(s) go to ${displayName(table)} through Snowpipe Streaming`] : [];
  }

  async check(lanes: readonly Lane[]): Promise<Finding[]> {
    const message = `Snowpipe Streaming accepts the key pair at ${await this.#service.origin()}`;
    const findings: Finding[] = [{ level: 'ok', subject: 'target', message }];
    await inParallel(lanes, this.lanes, async (lane) => {
      const [name, status] = [displayName(lane.table), await this.#status(lane)];
      const invalidValue =
        (status && droppedOf(name, status)) ?? gapOf(lane, tokenOf(name, status), this.#options.clock.now());
      if (invalidValue)
        findings.push({ level: 'error', subject: 'target', message: invalidValue.message, fix: invalidValue.fix });
    });
    return findings;
  }

  async teardown(): Promise<string[]> {
    return [];
  }

  async close(): Promise<void> {
    this.#options.rest.close();
  }

  async #status(address: Address): Promise<Status | undefined> {
    const channel = this.#channel(address);
    const answer = await this.#service.call(`${this.#pipe(address)}:bulk-channel-status`, {
      method: 'POST',
      body: { channel_names: [channel] },
    });
    const statuses = jsonOf<Reply>(answer).channel_statuses;
    if (!statuses && answer.status !== 404)
      throw failure(`ask about the channel of ${displayName(address.table)}`, answer);
    return statuses?.[channel];
  }

  /** In upper case, since a status is looked up by its exact name and a URL's name is folded. */
  #channel({ channel }: Address): string {
    return `FIRN_${this.#options.name.replace(/\W/g, '_')}_${channel}`.toUpperCase();
  }

  #pipe({ table }: Address): string {
    const part = (name: string) =>
      encodeURIComponent(/^[A-Z_][A-Z\d_$]*(-STREAMING)?$/.test(name) ? name : quote(name));
    const database = table.database ?? this.#options.database;
    return `databases/${part(database)}/schemas/${part(table.schema)}/pipes/${part(`${table.name}-STREAMING`)}`;
  }

  #path(address: Address): string {
    return `${this.#pipe(address)}/channels/${this.#channel(address)}`;
  }
}

function failure(what: string, answer: Answer): FirnError {
  const error = refusal(what, answer);
  const isInvalid = answer.status === 409 || /^(ERR_CHANNEL_|STALE_)/.test(jsonOf<Reply>(answer).code ?? '');
  return isInvalid ? snowflakeError('CHANNEL_INVALID', error.message) : error;
}

function tokenOf(table: string, status: Status | undefined): number | null {
  const token = status?.last_committed_offset_token;
  if (!token) return null;
  if (/^\d{1,16}$/.test(token)) return Number(token);
  throw snowflakeError('CHANNEL_GAP', `the channel of ${table} has an offset token that firn did not write`);
}

/** The count lasts as long as the channel, so a restart cannot pass over it. */
function droppedOf(table: string, status: Status): FirnError | undefined {
  const count = Number(status.rows_errors ?? status.rows_error_count ?? 0);
  if (count === 0) return undefined;
  return snowflakeError('ROWS_DROPPED', `Snowflake dropped ${count} row(s) of ${table}: ${status.last_error_message}`, {
    place: `at or before its row ${status.last_error_offset_upper_bound}`,
  });
}
