import { readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import type { Account } from '../account.ts';
import type { Credentials } from '../authentication.ts';
import { type Load, type Pipe, pipesOf } from '../derivations.ts';
import type { Reply, Request, Route } from '../server.ts';
import { Cursor, flag, type Options } from '../tokens.ts';
import { hasValidJwt, refuse } from './gate.ts';
import { loadLines } from './rows.ts';

const PATH = /^\/v1\/data\/pipes\/([^/]+)\/(insertFiles|insertReport|loadHistoryScan)$/;
const [MAX_FILES, MAX_PATH_BYTES, LOAD_MS] = [5000, 1024, 100];

/** Snowpipe: its REST API, and the service that loads queued files, newest first since it promises no order. */
export class Snowpipe {
  /** While true, files wait in their queues. */
  paused = false;
  /** How long insertReport remembers a load. */
  reportMs = 600_000;
  readonly routes: Route[];
  readonly #account: Account;
  readonly #queue: { pipe: Pipe; path: string; submitted: boolean }[] = [];
  readonly #timer = setInterval(() => this.#tick(), LOAD_MS).unref();
  #busy: Promise<void> | undefined;

  constructor(account: Account, credentials: Credentials) {
    this.#account = account;
    const answer = (request: Request) =>
      hasValidJwt(request, credentials, account.name)
        ? this.#answer(request)
        : refuse(401, '390144', 'JWT token is invalid.');
    this.routes = [[PATH, answer]];
  }

  get queued(): number {
    return this.#queue.length;
  }

  async close(): Promise<void> {
    clearInterval(this.#timer);
    await this.#busy;
  }

  #answer({ url, body }: Request): Reply {
    const [, name = '', endpoint] = PATH.exec(url.pathname) ?? [];
    const [database = '', schemaName = '', last = ''] = new Cursor(decodeURIComponent(name)).name();
    const schema = this.#account.catalog.databases.get(database)?.get(schemaName);
    const pipe = schema && pipesOf(schema).get(last);
    if (!pipe) return refuse(404, '390404', 'Specified object does not exist or not authorized. Pipe not found');
    if (endpoint === 'insertFiles') {
      const { files }: { files: { path: string }[] } = JSON.parse(body.toString());
      if (files.length > MAX_FILES || files.some(({ path }) => Buffer.byteLength(path) > MAX_PATH_BYTES))
        return refuse(400, '390400', 'A limit is exceeded.');
      this.#queue.push(...files.map(({ path }) => ({ pipe, path, submitted: true })));
      return { json: { requestId: url.searchParams.get('requestId'), status: 'success' } };
    }
    const scanned = Date.parse(url.searchParams.get('startTimeInclusive') ?? '');
    const since = endpoint === 'insertReport' ? Date.now() - this.reportMs : scanned;
    if (Number.isNaN(since)) return refuse(400, '390400', 'startTimeInclusive is required.');
    const files = pipe.loads
      .filter(({ submitted, at }) => submitted && at >= since)
      .map(({ path, status, rows, error }) => ({
        path,
        status,
        rowsInserted: rows,
        complete: true,
        firstError: error ?? undefined,
      }));
    return { json: { pipe: decodeURIComponent(name), completeResult: true, files } };
  }

  #tick(): void {
    this.#busy ??= this.#work().finally(() => {
      this.#busy = undefined;
    });
  }

  /** Loads the queued files. The bucket sends no notifications here, so new files are found by listing it. */
  async #work(): Promise<void> {
    const pipes = this.#account.catalog.schemas.flatMap((schema) => [...pipesOf(schema).values()]);
    for (const pipe of pipes.filter(({ options }) => flag(options, 'AUTO_INGEST', false))) {
      await pipe.stage.fetch(pipe.path).catch(() => {});
      const fresh = pipe.stage.list(pipe.path).filter((path) => !this.#queue.some((each) => each.path === path));
      this.#queue.push(...fresh.map((path) => ({ pipe, path, submitted: false })));
    }
    for (const { pipe, path, submitted } of this.paused ? [] : this.#queue.splice(0).reverse()) {
      if (!pipes.includes(pipe) || pipe.loads.some((load) => load.path === path)) continue;
      const outcome = await this.#load(pipe, path).catch((error) => ({
        status: 'LOAD_FAILED' as const,
        rows: 0,
        error: String(error),
      }));
      pipe.loads.push({ path, submitted, at: Date.now(), ...outcome });
    }
  }

  async #load({ stage, table, copy }: Pipe, path: string): Promise<Pick<Load, 'status' | 'rows' | 'error'>> {
    await stage.fetch(path);
    const content = readFileSync(stage.file(path));
    const lines = (content[0] === 0x1f ? gunzipSync(content) : content).toString().split('\n').filter(Boolean);
    const how = {
      ignoresCase: copy.get('MATCH_BY_COLUMN_NAME') === 'CASE_INSENSITIVE',
      binary: (copy.get('FILE_FORMAT') as Options).get('BINARY_FORMAT') === 'BASE64' ? 'BASE64' : 'HEX',
      skipsFile: copy.get('ON_ERROR') !== 'CONTINUE',
    } as const;
    const { rows, errors } = await this.#account.alone(() => loadLines(this.#account, table, lines, how));
    return {
      status: errors.length === 0 ? 'LOADED' : rows ? 'PARTIALLY_LOADED' : 'LOAD_FAILED',
      rows,
      error: errors[0] ?? null,
    };
  }
}
