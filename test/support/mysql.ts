import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, cpSync, existsSync, mkdirSync, mkdtempSync, openSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir, userInfo } from 'node:os';
import { dirname, join } from 'node:path';
import mysql from 'mysql2/promise';
import { condaBin } from './conda.ts';
import { eventually } from './firn.ts';
import { freePort, type Row } from './postgres.ts';
import { requireApt, SERVERS } from './tools.ts';

export type Kind = 'mysql' | 'mysql8' | 'mariadb';
type Settings = Record<string, string | number>;

const USER = `--user=${userInfo().username}`;

const SMALL_AND_FAST = {
  performance_schema: 'OFF',
  innodb_buffer_pool_size: '64M',
  innodb_flush_log_at_trx_commit: 0,
  innodb_doublewrite: 0,
  innodb_use_native_aio: 0,
  sync_binlog: 0,
};
const COMMON = {
  ...SMALL_AND_FAST,
  bind_address: '127.0.0.1',
  log_bin: 'binlog',
  binlog_format: 'ROW',
  relay_log: 'relay',
};
const MYSQL = {
  // The default, except in conda-forge's build of MySQL 8.
  character_set_server: 'utf8mb4',
  collation_server: 'utf8mb4_0900_ai_ci',
  mysqlx: 'OFF',
  gtid_mode: 'ON',
  enforce_gtid_consistency: 'ON',
  innodb_redo_log_capacity: '16M',
};
const MARIADB = { log_slave_updates: 'ON', innodb_log_file_size: '16M', character_set_server: 'utf8mb4' };

/** Debian's packages are unpacked, not installed, which would start a server. Only the libraries are installed. */
const UNPACK = `[ -d mariadb ] || {
  export DEBIAN_FRONTEND=noninteractive
  rm -rf mariadb.new && mkdir mariadb.new && cd mariadb.new && apt-get update -qq &&
  apt-get download -qq mariadb-server-core mariadb-server mariadb-client-core &&
  for deb in *.deb; do dpkg -x "$deb" . || exit; done &&
  apt-get -o DPkg::Lock::Timeout=300 satisfy -qq --yes --no-install-recommends \
    "$(dpkg -f mariadb-server-core_*.deb Depends | tr , '\\n' | grep '^ *lib' | paste -sd,)" &&
  rm *.deb && cd .. && mv mariadb.new mariadb
}`;
const INITIALIZE =
  'data="$1"; shift; [ -d "$data" ] || { rm -rf "$data.new" && "$@" --datadir="$data.new" && mv "$data.new" "$data"; }';

const flags = (settings: Settings) => Object.entries(settings).map(([name, value]) => `--${name}=${value}`);

/** Runs a shell script while no other test worker holds the lock. */
function locked(lock: string, script: string, ...args: string[]): void {
  mkdirSync(join(SERVERS, 'debian'), { recursive: true, mode: 0o755 });
  execFileSync('flock', [lock, 'sh', '-c', script, 'sh', ...args], { cwd: SERVERS, stdio: 'pipe' });
}

/** The server's command, and an empty data folder to copy. Both are made on first use, by one test worker. */
function install(kind: Kind): { command: string[]; template: string } {
  const template = join(SERVERS, `${kind}-data`);
  if (kind === 'mariadb') {
    if (!existsSync(join(SERVERS, kind))) {
      requireApt();
      // Every use of apt in the tests takes this lock.
      locked('debian/lock', UNPACK);
    }
    const base = join(SERVERS, 'mariadb/usr');
    const options = ['--no-defaults', `--basedir=${base}`];
    const accounts = ['--auth-root-authentication-method=normal', '--skip-test-db', '--skip-name-resolve'];
    const initialize = [join(base, 'bin/mariadb-install-db'), ...options, ...accounts, '--innodb_log_file_size=16M'];
    locked(`${kind}.lock`, INITIALIZE, template, ...initialize);
    return { command: [join(base, 'sbin/mariadbd'), ...options, USER], template };
  }
  const bin = condaBin(kind === 'mysql' ? 'mysql-server=9' : 'mysql-server=8');
  const command = [join(bin, 'mysqld'), '--no-defaults', `--basedir=${dirname(bin)}`, USER];
  const settings = flags({ ...SMALL_AND_FAST, innodb_redo_log_capacity: '16M', innodb_flush_method: 'nosync' });
  locked(`${kind}.lock`, INITIALIZE, template, ...command, '--initialize-insecure', ...settings);
  return { command, template };
}

/** A session whose values come back as the server's own text. */
export class Sql {
  readonly client: mysql.Connection;

  private constructor(client: mysql.Connection) {
    this.client = client;
  }

  static async open(port: number, database?: string): Promise<Sql> {
    const client = await mysql.createConnection({
      host: '127.0.0.1',
      port,
      user: 'root',
      database,
      charset: 'utf8mb4_general_ci',
      multipleStatements: true,
      connectTimeout: 60_000,
      typeCast: (field) => field.string('utf8'),
    });
    client.on('error', () => {});
    return new Sql(client);
  }

  /** Runs each statement in turn, and returns the rows of the last. */
  async run(...statements: string[]): Promise<Row[]> {
    let rows: unknown = [];
    for (const statement of statements) [rows] = await this.client.query(statement);
    return Array.isArray(rows) ? rows : [];
  }

  async value(query: string): Promise<string | null | undefined> {
    return Object.values((await this.run(query))[0] ?? {})[0];
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.client.end().catch(() => this.client.destroy());
  }
}

let servers = 0;

/** A real server on loopback, in a temporary folder. It logs rows, with GTIDs. */
export class MysqlServer {
  readonly kind: Kind;
  readonly flavour: 'mysql' | 'mariadb';
  readonly port: number;
  readonly folder: string;
  readonly data: string;
  readonly socket: string;
  readonly #command: string[];
  #settings: Settings;
  #exited: Promise<unknown> | undefined;
  #kill: (signal: NodeJS.Signals) => void = () => {};
  #databases = 0;

  private constructor(kind: Kind, port: number, settings: Settings) {
    const { command, template } = install(kind);
    this.folder = mkdtempSync(join(tmpdir(), 'firn-mysql-'));
    this.data = join(this.folder, 'data');
    this.socket = join(this.folder, 'socket');
    this.kind = kind;
    this.flavour = kind === 'mariadb' ? kind : 'mysql';
    this.port = port;
    this.#command = command;
    this.#settings = { ...COMMON, ...(kind === 'mariadb' ? MARIADB : MYSQL), server_id: ++servers, ...settings };
    // Without auto.cnf the server generates a new UUID.
    cpSync(template, this.data, { recursive: true, filter: (path) => !path.endsWith('auto.cnf') });
  }

  static async start(kind: Kind, settings: Settings = {}): Promise<MysqlServer> {
    const server = new MysqlServer(kind, await freePort(), settings);
    await server.start();
    return server;
  }

  /** A running replica of this server, which reads its log from the start and logs what it applies. */
  async replica(settings: Settings = {}): Promise<MysqlServer> {
    const { server_id: _, ...inherited } = this.#settings;
    const replica = await MysqlServer.start(this.kind, { ...inherited, ...settings });
    const source = `SOURCE_HOST='127.0.0.1', SOURCE_PORT=${this.port}, SOURCE_USER='root'`;
    await replica.run(
      this.flavour === 'mysql'
        ? `CHANGE REPLICATION SOURCE TO ${source}, SOURCE_AUTO_POSITION=${inherited.gtid_mode === 'ON' ? 1 : 0}`
        : `CHANGE MASTER TO ${source.replaceAll('SOURCE', 'MASTER')}, MASTER_USE_GTID=slave_pos`,
      'START REPLICA',
    );
    return replica;
  }

  /** `user` may be `name:password`. */
  url(database = '', user = 'root'): string {
    return `mysql://${user}@127.0.0.1:${this.port}/${database}`;
  }

  get log(): string {
    return readFileSync(join(this.folder, 'log'), 'utf8');
  }

  /** Takes effect at the next start. */
  configure(settings: Settings): void {
    this.#settings = { ...this.#settings, ...settings };
  }

  async start(): Promise<void> {
    const log = openSync(join(this.folder, 'log'), 'a');
    const [program, ...options] = this.#command as [string, ...string[]];
    const place = { datadir: this.data, port: this.port, socket: this.socket, tmpdir: this.folder };
    const child = spawn(program, [...options, ...flags({ ...place, ...this.#settings })], {
      stdio: ['ignore', log, log],
    });
    closeSync(log);
    const kill = () => child.kill('SIGKILL');
    process.once('exit', kill);
    this.#kill = (signal) => child.kill(signal);
    this.#exited = once(child, 'exit').finally(() => process.off('exit', kill));
    const failed = () => child.exitCode !== null || child.signalCode !== null;
    await eventually(async () => failed() || (await this.run('SELECT 1')), 120_000).catch(kill);
    if (failed() || child.killed || !existsSync(this.socket)) throw new Error(this.log);
  }

  /** `fast` is a planned shutdown, and `immediate` a crash. */
  async stop(mode: 'fast' | 'immediate' = 'fast'): Promise<void> {
    this.#kill(mode === 'fast' ? 'SIGTERM' : 'SIGKILL');
    await this.#exited;
  }

  session(database?: string): Promise<Sql> {
    return Sql.open(this.port, database);
  }

  async run(...statements: string[]): Promise<Row[]> {
    await using sql = await this.session();
    return await sql.run(...statements);
  }

  async createDatabase(options = ''): Promise<string> {
    const name = `db${++this.#databases}`;
    await this.run(`CREATE DATABASE ${name} ${options}`);
    return name;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.stop('immediate');
    rmSync(this.folder, { recursive: true, force: true });
  }
}
