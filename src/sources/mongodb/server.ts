import { type ChangeStreamOptions, type Document, MongoClient } from 'mongodb';
import { FirnError, messageOf } from '../../core/error.ts';
import { type Address, addressOf } from './address.ts';
import type { MongoSettings } from './config.ts';
import { mongoError } from './errors.ts';
import { Code, hasCode, unlessUnauthorized } from './failure.ts';
import { type ClusterTime, type Point, SECOND, timeOf, timeOfToken, timestampOf, timeText } from './position.ts';

/** A replica set or a sharded cluster that firn has logged in to. */
export class MongoServer {
  readonly client: MongoClient;
  readonly address: Address;
  readonly isSharded: boolean;
  /** Major, minor and patch. */
  readonly version: readonly number[];

  private constructor(client: MongoClient, address: Address, isSharded: boolean, version: readonly number[]) {
    this.client = client;
    this.address = address;
    this.isSharded = isSharded;
    this.version = version;
  }

  /** It closes when `signal` aborts. */
  static async connect(settings: MongoSettings, folder: string, signal: AbortSignal): Promise<MongoServer> {
    const { client, address } = clientOf(settings, folder);
    signal.throwIfAborted();
    signal.addEventListener('abort', () => void client.close().catch(() => {}));
    await client.connect();
    const admin = client.db('admin');
    const [hello, { versionArray }] = [await admin.command({ hello: 1 }), await admin.command({ buildInfo: 1 })];
    const server = new MongoServer(client, address, hello.msg === 'isdbgrid', versionArray.slice(0, 3));
    if (versionArray[0] < 6) {
      const message = `the server is MongoDB ${server.version.join('.')}, and firn needs 6.0 or later`;
      throw mongoError('MONGODB_SETUP', message, { fix: 'Upgrade it.' });
    }
    if (!server.isSharded && !hello.setName) {
      throw mongoError('MONGODB_SETUP', 'the server is not part of a replica set, so it has no change stream', {
        fix: 'Start mongod with --replSet rs0, and run rs.initiate(). One member is enough.',
      });
    }
    return server;
  }

  /** The databases that the user may see, and a time at or after every write so far. A router asks each shard for these. */
  async databases(): Promise<{ names: string[]; now: ClusterTime }> {
    const reply = await this.#admin({ listDatabases: 1, nameOnly: true, authorizedDatabases: true });
    const now = timeOf(this.isSharded ? reply.$clusterTime.clusterTime : reply.operationTime);
    return { names: reply.databases.map(({ name }: Document) => name), now };
  }

  async now(): Promise<ClusterTime> {
    return (await this.databases()).now;
  }

  /** Tells this deployment from one that was restored from its backup. Undefined if the user may not read it. */
  async deploymentId(): Promise<string | undefined> {
    const read = this.isSharded
      ? this.client.db('config').collection('version').findOne()
      : this.#admin({ replSetGetConfig: 1 });
    const found = await read.catch(unlessUnauthorized);
    return (found?.clusterId ?? found?.config.settings.replicaSetId)?.toString();
  }

  /** The change stream of one database, or without one of the whole deployment. It begins at `from`, or else now. */
  watch(database: string | undefined, from: Point | undefined, pipeline: Document[], options: ChangeStreamOptions) {
    const start = from?.token
      ? { startAfter: { _data: from.token } }
      : from && { startAtOperationTime: timestampOf(from.at) };
    const watched = database ? this.client.db(database) : this.client;
    return watched.watch(pipeline, { ...start, showExpandedEvents: true, ...options });
  }

  /** Throws unless the user may `watch`, and the oplog reaches back to `from`. */
  async requireWatchable(database: string | undefined, from?: Point): Promise<void> {
    const stream = this.watch(database, from, [{ $project: { _id: 1 } }], { maxAwaitTimeMS: 1, batchSize: 1 });
    await stream.tryNext().finally(() => stream.close());
  }

  /**
   * Throws if the oplog covers that time and has no event at it, as after a restore from older files. A cluster that
   * has given up a shard since then passes, as the event may have been in that shard's oplog.
   */
  async requireEventAt(database: string | undefined, at: ClusterTime | undefined): Promise<void> {
    if (at === undefined) return;
    const stream = this.watch(database, { at }, [{ $project: { _id: 1 } }], { maxAwaitTimeMS: 100, batchSize: 1 });
    try {
      let reached = 0n;
      while (reached <= at) {
        const event = await stream.tryNext();
        // After an event, a router's resume token may already be past it.
        reached = timeOfToken(((event?._id ?? stream.resumeToken) as Document)._data);
        if (event && reached === at) return;
      }
    } catch (error) {
      if (hasCode(error, Code.changeStreamHistoryLost)) return;
      throw error;
    } finally {
      await stream.close();
    }
    if (await this.hasRemovedShardSince(at)) return;
    const message = `the oplog lacks the change at ${timeText(at)} that firn has read, so the server was restored to an earlier time`;
    throw mongoError('MONGODB_OTHER_HISTORY', message);
  }

  /** A shard takes its oplog with it. */
  async hasRemovedShardSince(at: ClusterTime): Promise<boolean> {
    if (!this.isSharded) return false;
    const removal = { what: 'removeShard', time: { $gte: new Date(Number(at / SECOND) * 1000) } };
    const changelog = this.client.db('config').collection('changelog');
    return (await changelog.findOne(removal, { readPreference: 'primary' })) !== null;
  }

  #admin(command: Document): Promise<Document> {
    return this.client.db('admin').command(command);
  }
}

function clientOf(settings: MongoSettings, folder: string): { client: MongoClient; address: Address } {
  const login = settings.login?.() ?? settings;
  const { timeout } = settings;
  try {
    const defaults = { appName: 'firn', socketTimeoutMS: timeout, serverSelectionTimeoutMS: Math.min(timeout, 30_000) };
    const address = addressOf(login, folder, defaults);
    return { client: new MongoClient(login.url, address.options), address };
  } catch (error) {
    if (error instanceof FirnError) throw error;
    throw mongoError('MONGODB_URL', `firn.source.url: ${messageOf(error).replace(login.url, 'the URL')}`);
  }
}
