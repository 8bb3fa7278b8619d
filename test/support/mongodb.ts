import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type Document, MongoClient } from 'mongodb';
import { condaBin } from './conda.ts';
import { eventually } from './firn.ts';
import { Folder } from './folder.ts';
import { freePort } from './postgres.ts';

type Version = '8.0' | '6';

export interface MongoOptions {
  readonly version?: Version;
  /** Of a replica set. By default it has one. */
  readonly members?: number;
  /** Makes it a sharded cluster. */
  readonly shards?: number;
  /** Users must log in. `url` then has the administrator's login. */
  readonly auth?: boolean;
  readonly cacheGb?: number;
  /** More flags for each mongod that holds data. */
  readonly flags?: readonly string[];
}

const ADMINISTRATOR = 'root:root';
const parameter = (setting: string) => ['--setParameter', setting];
const QUIET = [
  '--bind_ip=127.0.0.1',
  '--nounixsocket',
  '--quiet',
  ...parameter('diagnosticDataCollectionEnabled=false'),
];
/** An idle shard holds the change stream up until its next empty write. */
const PROMPT = parameter('periodicNoopIntervalSecs=1');

/** One mongod or mongos. */
class MongoProcess {
  readonly host: string;
  readonly folder: string;
  readonly #command: readonly string[];
  readonly #log: string;
  #child: ChildProcess | undefined;
  #exited: Promise<unknown> | undefined;

  constructor(command: readonly string[], port: number, folder: string) {
    this.host = `127.0.0.1:${port}`;
    this.folder = folder;
    this.#log = join(folder, 'log');
    this.#command = [...command, ...QUIET, `--port=${port}`, `--logpath=${this.#log}`, '--logappend'];
  }

  async start(): Promise<void> {
    const [program = '', ...flags] = this.#command;
    const child = spawn(program, flags, { stdio: 'ignore' });
    const kill = () => child.kill('SIGKILL');
    process.once('exit', kill);
    this.#child = child;
    this.#exited = once(child, 'exit').finally(() => process.off('exit', kill));
    await eventually(async () => child.exitCode !== null || (await this.command({ ping: 1 })), 120_000);
    if (child.exitCode !== null) throw new Error(readFileSync(this.#log, 'utf8').slice(-4000));
  }

  async command(command: Document): Promise<Document> {
    const client = new MongoClient(`mongodb://${this.host}/?directConnection=true&serverSelectionTimeoutMS=300`);
    return client
      .db('admin')
      .command(command)
      .finally(() => client.close());
  }

  async kill(): Promise<void> {
    this.#child?.kill('SIGKILL');
    await this.#exited;
  }
}

/** A real replica set or sharded cluster, on loopback. */
export class MongoServer implements AsyncDisposable {
  /** The administrator's. */
  client!: MongoClient;
  readonly #options: MongoOptions;
  readonly #bin: string;
  readonly #folder = new Folder();
  readonly #processes: MongoProcess[] = [];
  /** Those that a client connects to. */
  #seeds: MongoProcess[] = [];
  #databases = 0;

  private constructor(options: MongoOptions) {
    this.#options = options;
    this.#bin = condaBin(`mongodb=${options.version ?? '8.0'}`);
  }

  static async start(options: MongoOptions = {}): Promise<MongoServer> {
    const server = new MongoServer(options);
    try {
      await (options.shards ? server.#startCluster(options.shards) : server.#startAlone());
      server.client = await new MongoClient(server.url(), { writeConcern: { w: 'majority' } }).connect();
      return server;
    } catch (error) {
      await server[Symbol.asyncDispose]();
      throw error;
    }
  }

  url(database = '', login = this.#options.auth ? ADMINISTRATOR : ''): string {
    const hosts = this.#seeds.map(({ host }) => host);
    return login ? `mongodb://${login}@${hosts}/${database}?authSource=admin` : `mongodb://${hosts}/${database}`;
  }

  admin(command: Document): Promise<Document> {
    return this.client.db('admin').command(command);
  }

  /** The name of a database that does not exist yet. */
  newDatabase(): string {
    return `db${++this.#databases}`;
  }

  /** Ends the primary without warning. Returns a function that starts it again. */
  async killPrimary(): Promise<() => Promise<void>> {
    const { primary } = await this.admin({ hello: 1 });
    const killed = this.#processes.find(({ host }) => host === primary) as MongoProcess;
    await killed.kill();
    return () => killed.start();
  }

  /** Copies the files of every mongod. Returns a function that puts the deployment back to that state. */
  async backUp(): Promise<() => Promise<void>> {
    const members = this.#processes.filter((each) => !(this.#options.shards && this.#seeds.includes(each)));
    for (const member of members) {
      await member.command({ fsync: 1, lock: true });
      cpSync(member.folder, `${member.folder}.backup`, { recursive: true });
      await member.command({ fsyncUnlock: 1 });
    }
    return async () => {
      await Promise.all(this.#processes.map((each) => each.kill()));
      for (const { folder } of members) {
        rmSync(folder, { recursive: true });
        cpSync(`${folder}.backup`, folder, { recursive: true });
      }
      await Promise.all(this.#processes.map((each) => each.start()));
    };
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.client?.close();
    await Promise.all(this.#processes.map((each) => each.kill()));
    this.#folder[Symbol.dispose]();
  }

  async #startAlone(): Promise<void> {
    const { auth, members = 1, flags = [] } = this.#options;
    const keyFile = this.#folder.path('key');
    writeFileSync(keyFile, 'notasecret', { mode: 0o600 });
    this.#seeds = await this.#startSet('set', members, auth ? [...flags, `--keyFile=${keyFile}`] : flags);
    const [user, pwd] = ADMINISTRATOR.split(':');
    if (auth) await this.#seeds[0]?.command({ createUser: user, pwd, roles: ['root'] });
  }

  async #startCluster(count: number): Promise<void> {
    const names = Array.from({ length: count }, (_, index) => `shard${index}`);
    const [[config], ...shards] = await Promise.all([
      this.#startSet('config', 1, ['--configsvr']),
      ...names.map((name) => this.#startSet(name, 1, ['--shardsvr', ...(this.#options.flags ?? [])])),
    ]);
    const router = await this.#launch('mongos', () => [`--configdb=config/${config?.host}`]);
    this.#seeds = [router];
    for (const [index, name] of names.entries())
      await router.command({ addShard: `${name}/${shards[index]?.[0]?.host}`, name });
  }

  async #startSet(name: string, size: number, flags: readonly string[]): Promise<MongoProcess[]> {
    const cache = `--wiredTigerCacheSizeGB=${this.#options.cacheGb ?? 0.25}`;
    const launch = () =>
      this.#launch('mongod', (data) => [`--dbpath=${data}`, `--replSet=${name}`, cache, ...PROMPT, ...flags]);
    const started = await Promise.all(Array.from({ length: size }, launch));
    const members = started.map(({ host }, _id) => ({ _id, host }));
    const settings = { electionTimeoutMillis: 3000, heartbeatIntervalMillis: 500 };
    await started[0]?.command({ replSetInitiate: { _id: name, members, settings } });
    await eventually(async () => {
      const hellos = await Promise.all(started.map((each) => each.command({ hello: 1 })));
      if (!hellos.some((hello) => hello.isWritablePrimary)) throw new Error(`${name} has no primary`);
    });
    return started;
  }

  async #launch(program: string, flags: (folder: string) => string[]): Promise<MongoProcess> {
    const port = await freePort();
    const folder = this.#folder.path(String(port));
    mkdirSync(folder);
    const launched = new MongoProcess([join(this.#bin, program), ...flags(folder)], port, folder);
    this.#processes.push(launched);
    await launched.start();
    return launched;
  }
}
