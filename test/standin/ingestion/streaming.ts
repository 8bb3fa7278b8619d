import { randomUUID } from 'node:crypto';
import type { Account } from '../account.ts';
import type { Credentials } from '../authentication.ts';
import type { Table } from '../catalog.ts';
import type { Reply, Request, Route } from '../server.ts';
import { bearerOf, hasAccessToken, hasValidJwt, refuse } from './gate.ts';
import { loadLines } from './rows.ts';

const PIPE = '/databases/([^/]+)/schemas/([^/]+)/pipes/([^/:]+)';
const [MAX_REQUEST_BYTES, MAX_REQUESTS_A_SECOND, COMMIT_MS] = [4 * 2 ** 20, 10, 20];

export interface Channel {
  readonly table: Table;
  readonly pipe: string;
  readonly name: string;
  code: string;
  /** The last committed offset token. */
  token: string | null;
  continuation: string;
  /** Accepted, and not committed. */
  buffered: { lines: string[]; token: string | null }[];
  inserted: number;
  errors: number;
  lastError?: { message: string; token: string | null };
  appendedAt: number[];
}

/** Snowpipe Streaming's REST API: named channels on each table's default pipe. */
export class Streaming {
  /** Remove one to let it expire. */
  readonly channels = new Set<Channel>();
  /** The scoped tokens that are valid. Clear it to let them expire. */
  readonly tokens = new Set<string>();
  /** While it gives true for a channel, that channel commits nothing. */
  holds: (channel: Channel) => boolean = () => false;
  /** Answers with the host and the token as bare text, as the tutorial shows, and not as JSON. */
  plainText = false;
  /** How many requests broke a limit of size or rate. */
  overLimit = 0;
  readonly routes: Route[];
  readonly #account: Account;
  readonly #credentials: Credentials;
  readonly #timer = setInterval(() => this.#commit(), COMMIT_MS).unref();
  #committing = false;

  constructor(account: Account, credentials: Credentials) {
    this.#account = account;
    this.#credentials = credentials;
    const signed = (field: string, value: (request: Request) => string | undefined) => (request: Request) => {
      const isExempt = field === 'hostname' && hasAccessToken(request, credentials);
      if (!isExempt && !hasValidJwt(request, credentials, account.name))
        return refuse(401, '390144', 'JWT token is invalid.');
      const text = value(request);
      if (text === undefined) return refuse(400, 'invalid_grant');
      return this.plainText ? { text } : { json: { [field]: text } };
    };
    this.routes = [
      [/^\/v2\/streaming\/hostname$/, signed('hostname', ({ headers }) => headers.host)],
      [/^\/oauth\/token$/, signed('token', (request) => this.#exchange(request))],
      this.#route(`/data${PIPE}/channels/([^/]+)/rows`, (request, found) => this.#append(request, found)),
      this.#route(`${PIPE}/channels/([^/]+)`, (request, found, fresh) =>
        request.method === 'DELETE' ? this.#drop(found) : this.#open(found ?? fresh),
      ),
      this.#route(`${PIPE}:bulk-channel-status`, ({ body }, _, { table, pipe }) => {
        const names: string[] = JSON.parse(body.toString()).channel_names;
        const asked = [...this.channels].filter(
          (each) => each.table === table && each.pipe === pipe && names.includes(each.name),
        );
        return {
          json: {
            channel_statuses: Object.fromEntries(asked.map((each) => [each.name, statusOf(each, 'rows_errors')])),
          },
        };
      }),
    ];
  }

  close(): void {
    clearInterval(this.#timer);
    this.channels.clear();
  }

  #exchange({ body, headers }: Request): string | undefined {
    const form = new URLSearchParams(body.toString());
    if (form.get('grant_type') !== 'urn:ietf:params:oauth:grant-type:jwt-bearer' || form.get('scope') !== headers.host)
      return;
    const token = randomUUID();
    this.tokens.add(token);
    return token;
  }

  #route(
    path: string,
    handle: (request: Request, found: Channel | undefined, fresh: Channel) => Reply | Promise<Reply>,
  ): Route {
    const shape = new RegExp(`^/v2/streaming${path}$`);
    const answer = (request: Request) => {
      if (!this.tokens.has(bearerOf(request)) && !hasAccessToken(request, this.#credentials))
        return refuse(401, '390303', 'Invalid OAuth access token.');
      const [database = '', schema = '', pipe = '', name = ''] = (shape.exec(request.url.pathname) ?? [])
        .slice(1)
        .map(folded);
      const tables = this.#account.catalog.databases.get(database)?.get(schema);
      const table = pipe.endsWith('-STREAMING') ? tables?.table(pipe.slice(0, -'-STREAMING'.length)) : undefined;
      if (!table) return refuse(404, 'ERR_PIPE_DOES_NOT_EXIST_OR_NOT_AUTHORIZED');
      const found = [...this.channels].find((each) => each.table === table && each.pipe === pipe && each.name === name);
      const blank = { code: '', token: null, continuation: '', buffered: [], inserted: 0, errors: 0, appendedAt: [] };
      return handle(request, found, { table, pipe, name, ...blank });
    };
    return [shape, answer];
  }

  /** Waits for a commit in progress, so that the token it reports is final. */
  #open(channel: Channel): Promise<Reply> {
    return this.#account.alone(async () => {
      this.channels.add(Object.assign(channel, { code: 'SUCCESS', continuation: randomUUID(), buffered: [] }));
      const channel_status = statusOf(channel, 'rows_error_count');
      return { json: { next_continuation_token: channel.continuation, channel_status } };
    });
  }

  #drop(channel: Channel | undefined): Reply {
    return channel && this.channels.delete(channel)
      ? { json: {} }
      : refuse(404, 'ERR_CHANNEL_DOES_NOT_EXIST_OR_IS_NOT_AUTHORIZED');
  }

  #append({ url, headers, body }: Request, channel: Channel | undefined): Reply {
    if (!channel) return refuse(404, 'ERR_CHANNEL_DOES_NOT_EXIST_OR_IS_NOT_AUTHORIZED');
    if (channel.code !== 'SUCCESS') return refuse(409, channel.code);
    if (url.searchParams.get('continuationToken') !== channel.continuation)
      return refuse(400, 'STALE_CONTINUATION_TOKEN_SEQUENCER');
    channel.appendedAt = [...channel.appendedAt.filter((time) => time > Date.now() - 1000), Date.now()];
    const isLarge = Number(headers['content-length']) > MAX_REQUEST_BYTES;
    if (isLarge || channel.appendedAt.length > MAX_REQUESTS_A_SECOND) {
      this.overLimit++;
      return isLarge ? refuse(413, 'PAYLOAD_TOO_LARGE') : refuse(429, 'TOO_MANY_REQUESTS');
    }
    const lines = body.toString().split('\n');
    if (lines.pop() !== '' || headers['content-type'] !== 'application/x-ndjson') return refuse(400, 'INVALID_NDJSON');
    channel.buffered.push({ lines, token: url.searchParams.get('endOffsetToken') });
    channel.continuation = randomUUID();
    return { json: { next_continuation_token: channel.continuation } };
  }

  /** One request of each channel at a time, so that a batch can be caught half committed. */
  async #commit(): Promise<void> {
    if (this.#committing) return;
    this.#committing = true;
    for (const channel of [...this.channels].filter(({ buffered }) => buffered.length > 0)) {
      await this.#account.alone(async () => {
        const isLive = this.channels.has(channel) && channel.table.schema.tables.has(channel.table);
        const next = isLive && channel.code === 'SUCCESS' && !this.holds(channel) && channel.buffered.shift();
        if (!next) return;
        const how = { ignoresCase: true, binary: 'BASE64', skipsFile: false } as const;
        const { rows, errors } = await loadLines(this.#account, channel.table, next.lines, how);
        channel.token = next.token ?? channel.token;
        channel.inserted += rows;
        channel.errors += errors.length;
        for (const message of errors) channel.lastError = { message, token: next.token };
      });
    }
    this.#committing = false;
  }
}

function folded(part: string): string {
  const name = decodeURIComponent(part);
  return /^".*"$/s.test(name) ? name.slice(1, -1).replaceAll('""', '"') : name.toUpperCase();
}

function statusOf(channel: Channel, errorField: string) {
  return {
    channel_name: channel.name,
    channel_status_code: channel.code,
    last_committed_offset_token: channel.token,
    rows_inserted: channel.inserted,
    rows_parsed: channel.inserted + channel.errors,
    [errorField]: channel.errors,
    last_error_message: channel.lastError?.message ?? null,
    last_error_offset_upper_bound: channel.lastError?.token ?? null,
  };
}
