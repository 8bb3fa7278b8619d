import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { apiVersionsV3, Connection } from '@platformatic/kafka';
import { expect, test, vi } from 'vitest';
import { eventually } from '../../../support/firn.ts';
import { KafkaCluster } from '../../../support/kafka.ts';
import { longTest } from '../../../support/long.ts';
import { change, item, Shop, upTo } from '../shop.ts';

const COMPACTED = { 'cleanup.policy': 'compact', 'segment.ms': 100, 'min.cleanable.dirty.ratio': 0 };

export function logCases(kafka: () => KafkaCluster): void {
  test("batches of many blocks are read in each of the producer's compressions", async () => {
    await using shop = await Shop.open(kafka());
    const names = upTo(1500).map((id) => `é${id}${randomBytes(100).toString('hex')}`);
    for (const [index, codec] of ['none', 'gzip', 'snappy', 'lz4', 'zstd'].entries()) {
      const rows = upTo(300).map((id) => item(index * 300 + id, names[index * 300 + id - 1]));
      await shop.send(rows, { 'compression.type': codec, 'batch.size': 1 << 20, 'linger.ms': 60_000 });
    }
    await shop.run();
    expect(await shop.rows('SELECT name FROM app.items ORDER BY id')).toEqual(names);
  });

  test('aborted transactions are left out, and an open one holds back what follows it', async () => {
    await using shop = await Shop.open(kafka());
    const [a, b] = [`${shop.name}-a`, `${shop.name}-b`];
    const write = (producer: string, ...ids: number[]) =>
      shop.send(
        ids.map((id) => item(id)),
        { 'transactional.id': producer },
      );
    await write(a, 101, 102);
    await write(b, 1, 2);
    await shop.send([item(3)]);
    await kafka().ask('commit', b);
    await kafka().ask('abort', a);
    await write(a, 4);
    await write(b, 103);
    await kafka().ask('abort', b);
    await kafka().ask('commit', a);
    await write(a, 5);
    await write(b, 104);
    await shop.send([item(6)]);
    await shop.run();
    expect(await shop.ids()).toEqual(upTo(4));

    // The next run begins inside the transaction that is aborted.
    await kafka().ask('commit', a);
    await eventually(async () =>
      expect((await shop.check(await shop.position()))[0]?.message).toMatch(/ 1 offset to read/),
    );
    await shop.run();
    await kafka().ask('abort', b);
    await eventually(async () =>
      expect((await shop.check(await shop.position()))[0]?.message).toMatch(/ 4 offsets to read/),
    );
    await shop.run();
    expect(await shop.ids()).toEqual(upTo(6));
    expect(await shop.groupOffsets()).toEqual({ [`${shop.topic}-0`]: 16 });
  });

  test('a delete that compaction has reduced to its tombstone still deletes', async () => {
    await using shop = await Shop.open(kafka(), 1, 'firn.schema.dropColumns=true', COMPACTED);
    await shop.send(upTo(3).map((id) => item(id)));
    await shop.run();
    const update = (name: string) => change('u', { id: 3, name });
    await shop.send([change('d', { id: 1 }), { key: { id: 1 } }, update('old'), update('new')]);
    await eventually(async () => {
      await shop.send([item(4)]);
      const log = readFileSync(kafka().folder.path('data-1', `${shop.topic}-0`, `${'0'.repeat(20)}.log`), 'utf8');
      expect([log.includes('"new"'), log.includes('"op":"d"')]).toEqual([true, false]);
    });
    await shop.run();
    expect(await shop.rows()).toEqual(['2|x', '3|new', '4|x']);

    await using late = await Shop.open(kafka(), 0, `firn.kafka.topics=${shop.topic}`);
    await late.run();
    expect(await late.rows()).toEqual(['2|x', '3|new', '4|x']);
  });

  /** Sends other rows until compaction has taken `text` out of the topic. */
  const compactedAway = (shop: Shop, text: string) =>
    eventually(async () => {
      await shop.send([change('u', { id: 9, name: 'x' })]);
      const log = readFileSync(kafka().folder.path('data-1', `${shop.topic}-0`, `${'0'.repeat(20)}.log`), 'utf8');
      expect([log.includes('"id":9'), log.includes(text)]).toEqual([true, false]);
    });

  test('a delete whose tombstone has expired unread is a gap', async () => {
    await using shop = await Shop.open(kafka(), 1, '', { ...COMPACTED, 'delete.retention.ms': 1 });
    await shop.send([item(1), item(2)]);
    await shop.run();
    await shop.send([change('d', { id: 1 }), { key: { id: 1 } }, change('u', { id: 9, name: 'x' })]);
    await compactedAway(shop, '"id":1}');
    await expect(shop.run()).rejects.toMatchObject({
      code: 'KAFKA_GAP',
      message: expect.stringMatching(/delete may be lost/),
    });
  });

  test('an update that leaves out a value is a gap if compaction may have removed that value', async () => {
    await using shop = await Shop.open(kafka(), 1, '', COMPACTED);
    await shop.send([item(1, 'first')]);
    await shop.run();
    await shop.send(['second', '__debezium_unavailable_value'].map((name) => change('u', { id: 1, name })));
    await compactedAway(shop, 'second');
    await expect(shop.run()).rejects.toMatchObject({
      code: 'KAFKA_GAP',
      message: expect.stringMatching(/leaves out a value/),
    });
  });

  test('a broker that accepts only older versions of the requests is read through a group', async () => {
    const newest = new Map([
      [1, 12],
      [2, 6],
      [3, 10],
      [10, 3],
      [11, 6],
      [13, 4],
      [14, 4],
    ]);
    const ask = apiVersionsV3.api.async;
    using _ = vi.spyOn(apiVersionsV3.api, 'async').mockImplementation(async (...args) => {
      const answer = await ask(...args);
      return {
        ...answer,
        apiKeys: answer.apiKeys.map((each) => ({ ...each, maxVersion: newest.get(each.apiKey) ?? each.maxVersion })),
      };
    });
    using sent = vi.spyOn(Connection.prototype, 'send');
    await using shop = await Shop.open(kafka(), 2);
    await shop.send([item(1, 'x', { partition: 0 }), item(2, 'x', { partition: 1 })]);
    await shop.run();
    expect(await shop.ids()).toEqual([1, 2]);
    expect(new Map(sent.mock.calls.filter(([key]) => newest.has(key)).map(([key, version]) => [key, version]))).toEqual(
      newest,
    );
    expect(await kafka().ask('members', `firn-${shop.name}`)).toEqual([]);

    newest.set(3, 9);
    await expect(shop.run()).rejects.toMatchObject({
      code: 'KAFKA_REFUSED',
      message: expect.stringContaining('API key 3'),
    });
  });

  test('a batch that fails its checksum stops firn after the batches before it', async () => {
    await using shop = await Shop.open(kafka());
    for (const each of [change('r', { id: 1, name: 'x' }), item(2, 'sound')]) await shop.send([each]);
    const file = kafka().folder.path('data-1', `${shop.topic}-0`, `${'0'.repeat(20)}.log`);
    writeFileSync(file, readFileSync(file, 'latin1').replace('sound', 'round'), { encoding: 'latin1', flag: 'r+' });
    await expect(shop.run()).rejects.toMatchObject({ code: 'KAFKA_PROTOCOL', place: `${shop.topic}:0, offset 1` });
    expect(await shop.ids()).toEqual([1]);
  });

  test('transactions too large to wait, and a record larger than a fetch, commit whole in each partition', async () => {
    await using shop = await Shop.open(kafka(), 2);
    const name = 'x'.repeat(100_000);
    const rows = upTo(120).map((id) => item(id, name, { partition: id % 2, txId: 7 }));
    await shop.send([...rows, item(121, 'y'.repeat(3 << 20), { partition: 1, txId: 8 })], {
      'max.request.size': 8 << 20,
    });
    await using source = await shop.source();
    const request = { position: null, start: { kind: 'default' }, state: new Map(), once: true, dryRun: true } as const;
    const transactions: string[][] = [[]];
    let largestChunk = 0;
    for await (const events of source.read({ ...request, signal: new AbortController().signal })) {
      largestChunk = Math.max(largestChunk, events.length);
      for (const event of events) {
        if (event.kind === 'insert') transactions.at(-1)?.push(event.file.slice(-1));
        if (event.kind === 'commit') transactions.push([]);
      }
    }
    expect(
      transactions
        .map((each) => each.join(''))
        .filter(Boolean)
        .sort(),
    ).toEqual(['0'.repeat(60), '1', '1'.repeat(60)]);
    expect(largestChunk).toBeLessThan(50);
  });

  longTest('reading goes on when a broker stops and its partitions move to another', async () => {
    await using cluster = await KafkaCluster.start();
    const second = await cluster.addBroker(2);
    await using shop = await Shop.open(cluster, 0, 'firn.mode=append');
    await eventually(() => cluster.ask('createTopic', shop.topic, { number: 4, replicas: 2 }));
    {
      await using daemon = shop.follow();
      for (const [round, verb] of ['stopBroker', 'startBroker', undefined].entries()) {
        await shop.send(upTo(40).map((id) => item(round * 40 + id)));
        await eventually(() => expect(daemon.changes).toBe(round * 40 + 40));
        if (verb) await cluster.ask(verb, second);
        await sleep(500);
      }
    }
    expect(await shop.ids()).toEqual(upTo(120));
    // The leaders' epochs have changed, which is no gap.
    await shop.send([item(121)]);
    await shop.run();
    expect(await shop.ids()).toEqual(upTo(121));
    expect(shop.warnings).toEqual([]);

    // A checkpoint whose last record is of an epoch that ended earlier is one of a log that was rewritten.
    const position = await shop.position();
    expect(position).toMatch(/ 1 4 /);
    const findings = await shop.check(position.replaceAll(' 1 4 ', ' 0 4 '));
    expect(findings).toContainEqual(
      expect.objectContaining({ level: 'error', message: expect.stringMatching(/rewritten/) }),
    );
  });
}
