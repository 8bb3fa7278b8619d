import { Account, type AccountOptions } from './account.ts';
import type { Credentials } from './authentication.ts';
import { Faults } from './faults.ts';
import { withFaults } from './ingestion/gate.ts';
import { Snowpipe } from './ingestion/snowpipe.ts';
import { Streaming } from './ingestion/streaming.ts';
import { type LoggedLogin, Logins } from './logins.ts';
import { type LoggedStatement, Queries } from './queries.ts';
import { type TextRow, toTextRows } from './results.ts';
import { serve } from './server.ts';
import { runTasks } from './statements/derived.ts';

export type { FaultRule } from './faults.ts';
export type { LoggedLogin, LoggedStatement, TextRow };

export interface StandinOptions extends AccountOptions, Credentials {
  /** By default, any free port. */
  port?: number;
  /** Called as each statement from a driver ends. */
  onStatement?(statement: LoggedStatement): void;
}

export interface Standin extends AsyncDisposable {
  readonly port: number;
  /** For the driver's `accessUrl`. */
  readonly url: string;
  readonly jdbcUrl: string;
  readonly statements: LoggedStatement[];
  readonly logins: LoggedLogin[];
  readonly faults: Faults;
  readonly streaming: Streaming;
  readonly snowpipe: Snowpipe;
  /** Runs each started task whose condition holds, as its schedule would, and returns their names. */
  runTasks(): Promise<string[]>;
  /** Runs a statement in a session of the test's own, in UTC. It is not logged and gets no faults. */
  query(sql: string): Promise<TextRow[]>;
  /** The paths of the files in all stages. */
  stagedFiles(): string[];
  /** The driver renews an expired session token by itself. An expired master token needs a new login. */
  expireTokens(which: 'session' | 'master'): void;
  /** Ends every driver's session, and with it its transaction and temporary tables. */
  killSessions(): Promise<void>;
  close(): Promise<void>;
}

/** Starts a stand-in for Snowflake on loopback. docs/internals/standin.md says what it reproduces. */
export async function startStandin(options: StandinOptions = {}): Promise<Standin> {
  const account = await Account.open(options);
  const faults = new Faults();
  const logins = new Logins(account, options);
  const queries = new Queries(account, logins, faults, options.onStatement);
  const [streaming, snowpipe] = [new Streaming(account, options), new Snowpipe(account, options)];
  const ingestion = [...streaming.routes, ...snowpipe.routes].map((route) => withFaults(faults, route));
  const routes = [...logins.routes, ...queries.routes, ...ingestion];
  const server = await serve(options.port ?? 0, routes, faults).catch(async (error) => {
    await account.close();
    throw error;
  });

  const [database] = account.catalog.databases.keys();
  const [warehouse] = account.warehouses;
  const own = account.openSession({ user: 'STANDIN', role: 'ACCOUNTADMIN', database, warehouse });
  Object.assign(own.parameters, { TIMEZONE: 'UTC', AUTOCOMMIT: true });

  let closing: Promise<void> | undefined;
  const close = () => {
    queries.cancelAll();
    streaming.close();
    closing ??= Promise.all([server.close(), snowpipe.close()]).then(() => account.close());
    return closing;
  };
  return {
    port: server.port,
    url: `http://127.0.0.1:${server.port}`,
    jdbcUrl: `jdbc:snowflake://127.0.0.1:${server.port}/?ssl=off&db=${database}&warehouse=${warehouse}&account=test`,
    statements: queries.log,
    logins: logins.log,
    faults,
    streaming,
    snowpipe,
    runTasks: () => runTasks({ account }),
    query: async (sql) => toTextRows(await account.execute(own, sql)),
    stagedFiles: () =>
      account.catalog.schemas.flatMap(({ stages }) => [...stages.values()].flatMap((stage) => stage.list())),
    expireTokens: (which) => logins.expire(which),
    killSessions: () => logins.killAll(),
    close,
    [Symbol.asyncDispose]: close,
  };
}
