import { type Kind, MysqlServer } from '../support/mysql.ts';
import { PostgresServer, type Row, Sql } from '../support/postgres.ts';

export interface Client extends AsyncDisposable {
  /** Runs each statement in turn, and returns the rows of the last, as text. */
  run(...statements: string[]): Promise<Row[]>;
}

/** An empty database of its own. */
export interface Database extends AsyncDisposable {
  readonly kind: 'postgres' | 'mysql';
  readonly name: string;
  /** What its tables' schema is called in the target. */
  readonly schema: string;
  /** The URL for firn. Give `port` to connect through a relay. */
  url(port?: number): string;
  connect(): Promise<Client>;
}

/** What the proofs need of a source server, whether PostgreSQL or MySQL. */
export interface Server extends AsyncDisposable {
  readonly port: number;
  createDatabase(): Promise<Database>;
  /** Ends it without warning, and starts it again. */
  crash(): Promise<void>;
}

function onPort(url: string, port: number | undefined): string {
  return port === undefined ? url : url.replace(/:\d+\//, `:${port}/`);
}

async function postgres(): Promise<Server> {
  const server = await PostgresServer.start(15);
  return {
    port: server.port,
    async createDatabase() {
      const name = await server.createDatabase();
      return {
        kind: 'postgres',
        name,
        schema: 'public',
        url: (port) => onPort(server.url(name), port),
        connect: () => Sql.open(server.url(name)),
        [Symbol.asyncDispose]: async () =>
          void (await server.run(`DROP DATABASE ${name} WITH (FORCE)`).catch(() => {})),
      };
    },
    crash: () => server.stop('immediate').then(() => server.start()),
    [Symbol.asyncDispose]: () => server[Symbol.asyncDispose](),
  };
}

export async function mysql(kind: Kind = 'mysql'): Promise<Server> {
  // With 0, a crash can lose rows from the tables that the binary log still has.
  const server = await MysqlServer.start(kind, { innodb_flush_log_at_trx_commit: 2 });
  return {
    port: server.port,
    async createDatabase() {
      const name = await server.createDatabase();
      return {
        kind: 'mysql',
        name,
        schema: name,
        url: (port) => onPort(server.url(name), port),
        connect: () => server.session(name),
        [Symbol.asyncDispose]: async () => void (await server.run(`DROP DATABASE ${name}`).catch(() => {})),
      };
    },
    crash: () => server.stop('immediate').then(() => server.start()),
    [Symbol.asyncDispose]: () => server[Symbol.asyncDispose](),
  };
}

export const SERVERS = { PostgreSQL: postgres, MySQL: mysql };
