import type { Connection as DriverConnection, RowStatement } from 'snowflake-sdk';
import type { Connection, OnPage, SqlResult } from '../../core/connection.ts';
import { FirnError } from '../../core/error.ts';
import type { Log } from '../../core/log.ts';
import { loadDriver } from './driver.ts';
import { snowflakeError } from './errors.ts';
import { loginFailure, statementFailure } from './failure.ts';
import { driverOptions, sessionSetup } from './login.ts';
import { resultOf } from './result.ts';
import type { SnowflakeOptions } from './settings.ts';

/** How long a cancellation or a logout may hold firn up. */
const GRACE = 2000;
const LATE = Symbol('late');

/** Logs in once and sets the session up. AUTOCOMMIT is off: nothing lasts without a COMMIT. */
export async function connectSnowflake(options: SnowflakeOptions, log: Log): Promise<Connection> {
  const session = new SnowflakeConnection(await logIn(options, log), options.statementTimeout, log);
  try {
    await session.run(sessionSetup(options), undefined, Math.min(options.loginTimeout, options.statementTimeout));
    return session;
  } catch (error) {
    await session.close();
    if (!(error instanceof FirnError) || error.code !== 'SNOWFLAKE_SQL_FAILED') throw error;
    throw snowflakeError('SNOWFLAKE_URL_REFUSED', `Snowflake refused a session parameter: ${error.message}`, {
      place: error.place,
      fix: 'Correct or remove that parameter of the connection URL.',
    });
  }
}

async function logIn(options: SnowflakeOptions, log: Log): Promise<DriverConnection> {
  const settings = await driverOptions(options);
  const driver = await loadDriver(log);
  const login = new Promise<DriverConnection>((resolve, reject) => {
    driver.createConnection(settings).connect((error, connection) => (error ? reject(error) : resolve(connection)));
  }).catch((error) => Promise.reject(loginFailure(error, options.accessUrl)));
  const connection = await within(options.loginTimeout, login);
  if (connection !== LATE) return connection;
  // If it succeeds after all, its heartbeats would keep a session alive that nobody uses.
  login.then(logOut, () => {});
  throw snowflakeError('SNOWFLAKE_TIMEOUT', `Snowflake did not answer the login in ${options.loginTimeout / 1000} s`, {
    place: options.accessUrl,
    fix: 'Check the network and any proxy, or raise loginTimeout in the connection URL.',
  });
}

class SnowflakeConnection implements Connection {
  readonly #connection: DriverConnection;
  readonly #timeout: number;
  readonly #log: Log;
  /** Each statement in flight, with the way to fail its caller. */
  readonly #running = new Map<RowStatement, (error: FirnError) => void>();
  readonly #umask = process.umask();
  #closing: Promise<void> | undefined;

  constructor(connection: DriverConnection, timeout: number, log: Log) {
    this.#connection = connection;
    this.#timeout = timeout;
    this.#log = log;
  }

  async run(sql: string, onPage?: OnPage, timeout = this.#timeout): Promise<SqlResult> {
    if (this.#closing) throw closed();
    const isTransfer = /^\s*(PUT|GET)\s/i.test(sql);
    const started = Date.now();
    let statement: RowStatement | undefined;
    const done = new Promise<SqlResult>((resolve, reject) => {
      statement = this.#connection.execute({
        sqlText: sql,
        // Otherwise the driver converts every value, and sends a failed statement again in order to read its rows.
        streamResult: true,
        rowMode: 'array',
        complete: (error, finished) => (error ? reject(error) : resolve(resultOf(finished, onPage))),
      });
      this.#running.set(statement, reject);
    });
    try {
      const result = await within(timeout, done);
      if (result !== LATE) return result;
      const queryId = statement?.getQueryId();
      await this.close();
      throw snowflakeError('SNOWFLAKE_TIMEOUT', `Snowflake did not finish a statement in ${timeout / 1000} s`, {
        place: queryId ? `query ${queryId}` : `request ${statement?.getRequestId()}`,
      });
    } catch (error) {
      throw error instanceof FirnError ? error : statementFailure(error, statement?.getQueryId(), isTransfer);
    } finally {
      if (statement) this.#running.delete(statement);
      // For a stage on the local disk the driver clears the umask, which would leave later files open to everyone.
      if (isTransfer) process.umask(this.#umask);
      const verb = /\w+/.exec(sql)?.[0];
      this.#log.debug({ verb, queryId: statement?.getQueryId(), ms: Date.now() - started }, 'Snowflake statement');
    }
  }

  close(): Promise<void> {
    this.#closing ??= this.#end();
    return this.#closing;
  }

  async #end(): Promise<void> {
    const cancellations = [...this.#running].map(([statement, fail]) => {
      fail(closed());
      return new Promise((resolve) => statement.cancel(resolve));
    });
    await within(GRACE, Promise.allSettled(cancellations));
    await within(GRACE, logOut(this.#connection));
  }
}

function closed(): FirnError {
  return snowflakeError('SNOWFLAKE_SESSION_LOST', 'The Snowflake session has been closed');
}

function logOut(connection: DriverConnection): Promise<unknown> {
  return new Promise((resolve) => connection.destroy(resolve)).catch(() => {});
}

async function within<T>(ms: number, work: Promise<T>): Promise<T | typeof LATE> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<typeof LATE>((resolve) => {
    timer = setTimeout(resolve, Math.min(ms, 2 ** 31 - 1), LATE);
  });
  try {
    return await Promise.race([work, late]);
  } finally {
    clearTimeout(timer);
  }
}
