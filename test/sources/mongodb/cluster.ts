import { MongoClient } from 'mongodb';
import { expect } from 'vitest';
import { systemClock as clock } from '../../../src/core/clock.ts';
import { Notifier } from '../../../src/sources/database/notifier.ts';
import { ChangeFeed } from '../../../src/sources/mongodb/change-feed.ts';
import type { MongoSettings } from '../../../src/sources/mongodb/config.ts';
import type { MongoContext } from '../../../src/sources/mongodb/context.ts';
import { MongoServer as Deployment } from '../../../src/sources/mongodb/server.ts';
import { eventually } from '../../support/firn.ts';
import { longTest } from '../../support/long.ts';
import { type MongoOptions, MongoServer } from '../../support/mongodb.ts';
import { Bank } from './bank.ts';
import { numbered, Pipeline } from './pipeline.ts';

/** Shards a collection by `branch`, with those from 2 up on the second shard. */
async function shard({ server, db, database }: Pipeline, name: string): Promise<void> {
  const namespace = `${database}.${name}`;
  await db.collection(name).createIndex({ branch: 1 });
  await server.admin({ shardCollection: namespace, key: { branch: 1 } });
  await server.admin({ split: namespace, middle: { branch: 2 } });
  await server.admin({ moveChunk: namespace, find: { branch: 2 }, to: 'shard1' });
}

async function shardedPipeline(server: MongoServer): Promise<Pipeline> {
  const pipeline = new Pipeline(server, { 'firn.mongodb.sliceRows': 150 });
  await server.admin({ enableSharding: pipeline.database, primaryShard: 'shard0' });
  return pipeline;
}

/** Each starts servers of its own. */
export function clusterCases(version: MongoOptions['version']): void {
  longTest('a transaction stays whole when the stream resumes inside it, on a member that lacks it', async () => {
    await using server = await MongoServer.start({
      version,
      members: 2,
      flags: ['--setParameter=enableTestCommands=1'],
    });
    const { primary } = await server.admin({ hello: 1 });
    const { config } = await server.admin({ replSetGetConfig: 1 });
    const member = config.members.find(({ host }: { host: string }) => host !== primary);
    await using secondary = await new MongoClient(`mongodb://${member.host}/?directConnection=true`).connect();
    const setReplication = (isOn: boolean) =>
      secondary.db('admin').command({ configureFailPoint: 'stopReplProducer', mode: isOn ? 'off' : 'alwaysOn' });
    const collection = await server.client.db('shop').createCollection('t');
    Object.assign(member, { votes: 0, priority: 0 });
    await eventually(() => server.admin({ replSetReconfig: { ...config, version: config.version + 1 } }));
    await setReplication(false);

    const ending = new AbortController();
    using _ = { [Symbol.dispose]: () => ending.abort() };
    const { signal } = ending;
    const settings = { url: `${server.url()}?readPreference=primaryPreferred`, timeout: 120_000 } as MongoSettings;
    const deployment = await Deployment.connect(settings, '.', signal);
    const context = { server: deployment, watched: 'shop', signal, clock, notifier: new Notifier(clock) };
    const feed = new ChangeFeed(context as MongoContext, { at: (await deployment.now()) + 1n }, []);
    await server.client.withSession((session) =>
      session.withTransaction(() => collection.insertMany(numbered(6000), { session })),
    );
    // The primary gives only its first answer, which has a part of the transaction.
    const data = { failCommands: ['getMore'], appName: 'firn', blockConnection: true, blockTimeMS: 600_000 };
    await server.admin({ configureFailPoint: 'failCommand', mode: 'alwaysOn', data });
    await feed.open();
    const answers = async () => (await secondary.db('admin').command({ serverStatus: 1 })).opcounters.getmore;
    const answersBefore = await answers();
    const restart = await server.killPrimary();
    // The member that is behind has by then answered with nothing several times.
    await eventually(async () => expect(await answers()).toBeGreaterThan(answersBefore + 3));
    expect(feed.take()).toHaveLength(0);

    await restart();
    await setReplication(true);
    await eventually(() => expect(feed.take()).toHaveLength(6000));
  });

  longTest('elections lose nothing, and tear no transaction', async () => {
    await using server = await MongoServer.start({ version, members: 3 });
    using pipeline = new Pipeline(server);
    await using bank = await Bank.create(pipeline);
    await pipeline.once();
    await using run = pipeline.start();
    bank.open();
    for (let election = 0; election < 3; election++) {
      const restart = election === 1 ? void (await server.admin({ replSetStepDown: 15 })) : await server.killPrimary();
      const commits = bank.commits + 30;
      await eventually(() => expect(bank.commits).toBeGreaterThan(commits));
      await bank.checkTotal();
      await restart?.();
    }
    await bank.expectEqual();
    expect(run.recopies).toEqual([]);
  });

  longTest('on shards, one _id can be several rows, and documents and chunks can move', async () => {
    await using server = await MongoServer.start({ version, shards: 2 });
    using pipeline = await shardedPipeline(server);
    const names = ['imaged', 'bare', 'late'];
    const accounts = Array.from({ length: 200 }, (_, _id) => ({ _id, branch: 0 }));
    for (const name of names) await pipeline.create(name, accounts, name === 'bare' ? {} : undefined);
    for (const name of ['imaged', 'bare']) {
      await shard(pipeline, name);
      await pipeline.collection(name).insertMany(accounts.map(({ _id }) => ({ _id, branch: 2 })));
    }
    await pipeline.once();
    await pipeline.expectEqual(...names);

    await shard(pipeline, 'late');
    for (const collection of names.map((name) => pipeline.collection(name))) {
      await collection.insertMany([{ _id: 'new', branch: 3 }, { _id: 'new' }, { _id: 'far', branch: 0 }]);
      await collection.updateOne({ _id: 1, branch: 0 }, { $set: { branch: 1 } });
      await collection.updateOne({ _id: 'far', branch: 0 }, { $set: { branch: 3 } });
      await collection.updateOne({ _id: 2, branch: 0 }, { $set: { n: 1 } });
      await collection.updateOne({ _id: 'new', branch: null }, { $set: { n: 1 } });
      await collection.deleteOne({ _id: 3, branch: 0 });
    }
    await pipeline.db.renameCollection('imaged', 'renamed');
    expect((await pipeline.once()).recopies).toEqual([expect.stringMatching(/^late.*shard key/)]);
    await pipeline.expectEqual('renamed', 'bare', 'late');

    await server.admin({ split: `${pipeline.database}.late`, middle: { branch: 1 } });
    await server.admin({ moveChunk: `${pipeline.database}.late`, find: { branch: 1 }, to: 'shard1' });
    await pipeline.collection('late').deleteOne({ _id: 1, branch: 1 });
    expect((await pipeline.once()).recopies).toEqual([]);
    await pipeline.expectEqual('late');
    for (const command of ['verify', 'check']) {
      const { exit, stdout, stderr } = await pipeline.firn(command);
      expect(exit, stdout + stderr).toBe(0);
    }

    await pipeline.db.dropDatabase();
    await pipeline.collection('bare').insertOne({ _id: 1 });
    await pipeline.once();
    await pipeline.expectEqual('bare');
    expect(await pipeline.states()).toEqual({ renamed: 'dropped', bare: 'following', late: 'dropped' });
  });

  longTest('a cluster that is put back from its files stops firn, as does a shard that goes unread', async () => {
    const flags = ['--setParameter=orphanCleanupDelaySecs=0'];
    await using server = await MongoServer.start({ version, shards: 2, flags });
    // With a rule, the checkpoint has no token of an event for the server to miss.
    const properties = { 'firn.source.excludeColumns': '/.*secret/' };
    using pipeline = new Pipeline(server, properties);
    await server.admin({ enableSharding: pipeline.database, primaryShard: 'shard0' });
    const t = await pipeline.create('t', numbered(1));
    await pipeline.once();
    const restore = await server.backUp();
    await t.insertOne({ _id: 2 });
    await pipeline.once();
    await pipeline.once();
    await restore();
    await eventually(() => t.updateOne({ _id: 1 }, { $inc: { n: 1 } }));
    await expect(pipeline.once()).rejects.toMatchObject({ message: expect.stringContaining('lacks the change') });

    using other = new Pipeline(server, properties);
    await server.admin({ enableSharding: other.database, primaryShard: 'shard0' });
    const u = await other.create('u', numbered(1));
    await shard(other, 'u');
    await other.once();
    await u.insertOne({ _id: 2, branch: 2 });
    await other.once();
    await u.insertOne({ _id: 'unread', branch: 2 });
    await server.admin({ moveChunk: `${other.database}.u`, find: { branch: 2 }, to: 'shard0' });
    await eventually(
      async () => expect((await server.admin({ removeShard: 'shard1' })).state).toBe('completed'),
      300_000,
    );
    await u.insertOne({ _id: 3, branch: 2 });
    await expect(other.once()).rejects.toMatchObject({ code: 'MONGODB_GAP' });
  });

  longTest('transactions across shards commit whole, through kills', async () => {
    await using server = await MongoServer.start({ version, shards: 2 });
    using pipeline = await shardedPipeline(server);
    await using bank = await Bank.create(pipeline);
    for (const name of ['checking', 'savings']) await shard(pipeline, name);
    await pipeline.once();
    bank.open();
    for (let kill = 0; kill < 6; kill++) await bank.runAndKill(/batch committed/);
    await using _ = pipeline.start();
    await bank.expectEqual();
  });
}
