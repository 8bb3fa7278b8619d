import type { Socket } from 'node:net';
import pg from 'pg';
import { FirnError } from '../../core/error.ts';
import { routesTo } from './address.ts';
import { failureOf } from './failure.ts';
import type { PostgresSettings } from './settings.ts';

export const { escapeIdentifier: quoteName, escapeLiteral: quoteText } = pg;

/** What it takes to open a session. */
export interface PostgresServer extends PostgresSettings {
  /** Where relative paths in the URL start. */
  readonly folder: string;
}

/** The copy and the stream spell values by these, so they must not depend on the server, the database or the role. */
const PINNED = {
  DateStyle: 'ISO, YMD',
  IntervalStyle: 'postgres',
  TimeZone: 'UTC',
  extra_float_digits: '3',
  bytea_output: 'hex',
  search_path: 'pg_catalog',
  quote_all_identifiers: 'off',
  standard_conforming_strings: 'on',
  // A policy then fails the copy, where it would otherwise hide rows.
  row_security: 'off',
  synchronous_commit: 'local',
  default_transaction_read_only: 'off',
  default_transaction_isolation: 'read committed',
  jit: 'off',
  statement_timeout: '0',
  lock_timeout: '0',
  transaction_timeout: '0',
  idle_session_timeout: '0',
  idle_in_transaction_session_timeout: '0',
};

// SQL_ASCII holds any bytes, and the server would fail for ever on the first that are not UTF-8. firn checks them.
const PIN = `
  SELECT pg_catalog.set_config(name, wanted.value, false)
  FROM pg_catalog.json_each_text(${quoteText(JSON.stringify(PINNED))}) wanted
  JOIN pg_catalog.pg_settings ON name = wanted.key;
  SELECT set_config('client_encoding', CASE getdatabaseencoding() WHEN 'SQL_ASCII' THEN 'SQL_ASCII' ELSE 'UTF8' END, false)`;

export function applicationName(server: PostgresServer): string {
  return server.slot.startsWith('firn') ? server.slot : `firn ${server.slot}`.slice(0, 63);
}

/** One connection. Every failure is a `FirnError`, and aborting the signal ends it at once. */
export class PostgresSession {
  readonly #client: pg.Client;
  readonly #timeout: number;
  readonly #signal: AbortSignal | undefined;
  #turn: Promise<unknown> = Promise.resolve();
  #failure: FirnError | undefined;

  private constructor(config: pg.ClientConfig, timeout: number, signal?: AbortSignal) {
    this.#client = new pg.Client(config);
    this.#timeout = timeout;
    this.#signal = signal;
    this.#client.on('error', (error) => {
      this.#failure ??= failureOf(error);
    });
    signal?.addEventListener('abort', this.close);
  }

  static async open(
    server: PostgresServer,
    signal?: AbortSignal,
    kind: 'sql' | 'replication' = 'sql',
  ): Promise<PostgresSession> {
    const failures: FirnError[] = [];
    for (const route of routesTo(server.url, server.folder)) {
      if (signal?.aborted) throw failureOf('the read was abandoned');
      const config = {
        ...route,
        application_name: applicationName(server),
        keepAlive: true,
        keepAliveInitialDelayMillis: 30_000,
        enableChannelBinding: true,
        ...(kind === 'replication' ? { replication: 'database' } : {}),
      };
      const session = new PostgresSession(config, server.timeout, signal);
      try {
        await session.#client.connect();
        await session.query(PIN);
        return session;
      } catch (error) {
        session.close();
        const failure = failureOf(error);
        if (failure.retry) throw failure;
        failures.push(failure);
      }
    }
    throw failures.find(({ code }) => code !== 'POSTGRES_TLS') ?? failures[0];
  }

  get socket(): Socket {
    return this.#client.connection.stream as Socket;
  }

  /** The rows of the last statement. Calls take turns. A `patient` one may wait for a lock for any length of time. */
  query<Row = Record<string, string>>(sql: string, wait: 'bounded' | 'patient' = 'bounded'): Promise<Row[]> {
    const result = this.#turn.then(async () => {
      if (this.#failure) throw this.#failure;
      const timer = wait === 'bounded' ? setTimeout(() => this.#timeOut(), this.#timeout) : undefined;
      try {
        const results: pg.QueryResult | pg.QueryResult[] = await this.#client.query(sql);
        return [results].flat().at(-1)?.rows as Row[];
      } catch (error) {
        throw failureOf(error);
      } finally {
        clearTimeout(timer);
      }
    });
    this.#turn = result.catch(() => {});
    return result;
  }

  async row<Row = Record<string, string>>(sql: string, wait?: 'bounded' | 'patient'): Promise<Row> {
    const [row] = await this.query<Row>(sql, wait);
    if (!row) throw new FirnError('INTERNAL', `no row came from ${sql}`);
    return row;
  }

  /** From now on only `close` ends the session. */
  ignoreSignal(): void {
    this.#signal?.removeEventListener('abort', this.close);
  }

  /** Sends Terminate, but waits for nothing: the server may be gone. */
  readonly close = (): void => {
    this.ignoreSignal();
    if (this.socket.writable && !this.socket.connecting) this.socket.write(TERMINATE);
    this.socket.destroy();
  };

  #timeOut(): void {
    this.socket.destroy(new Error(`no answer for ${this.#timeout / 1000} s`));
  }
}

export const TERMINATE = Buffer.from([0x58, 0, 0, 0, 4]);
