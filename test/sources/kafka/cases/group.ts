import { expect, test } from 'vitest';
import { startStandin } from '../../../standin/index.ts';
import { eventually, FirnProcess, firn } from '../../../support/firn.ts';
import type { KafkaCluster } from '../../../support/kafka.ts';
import { longTest } from '../../../support/long.ts';
import { snowflakeProperties } from '../../../support/rig.ts';
import { change, item, JOINING, Shop, upTo } from '../shop.ts';

export const SHORT_SESSION = 'firn.kafka.sessionTimeout=4s';

/** Waits until the group's members hold these numbers of partitions, as Kafka's own client sees it. */
export function membersHold(shop: Shop, ...counts: number[]): Promise<void> {
  return eventually(async () => {
    const members = await shop.kafka.ask<string[][]>('members', `firn-${shop.name}`);
    expect(members.map((held) => held.length).sort()).toEqual(counts);
  }, 100_000);
}

export const committedBy = (member: FirnProcess) => member.logs.filter(({ msg }) => msg === 'batch committed').length;

export function groupCases(kafka: () => KafkaCluster): void {
  test('a member that stalls with a batch in hand commits none of it twice', async () => {
    await using shop = await Shop.open(kafka(), 2, `${SHORT_SESSION}\ngg.handler.snowflake.fileRollInterval=1h`);
    const visits = (from: number) =>
      upTo(10).map((n) => change('c', { n: from + n }, { table: 'visits', partition: n % 2 }));
    const counted = () => shop.rows('SELECT count(*), count(DISTINCT n) FROM app.visits');
    await shop.send(visits(0));
    await shop.run();
    await using stalled = new FirnProcess(['run', '-c', shop.config]);
    await membersHold(shop, 2);
    await shop.send(visits(10));
    await eventually(async () =>
      expect((await firn(['status', '-c', shop.config, '--json'])).stdout).toMatch(/"pendingChanges": ?10/),
    );
    // It must not hold the file when it stalls.
    await shop.rows('CHECKPOINT');
    stalled.child.kill('SIGSTOP');

    await shop.run(JOINING);
    expect(await counted()).toEqual(['20|20']);
    stalled.child.kill('SIGCONT');
    await shop.send(visits(20));
    await membersHold(shop, 2);
    await eventually(async () =>
      expect((await firn(['status', '-c', shop.config, '--json'])).stdout).toMatch(/"pendingChanges": ?10/),
    );
    expect(await stalled.stop()).toMatchObject({ exit: 0 });
    expect(await counted()).toEqual(['30|30']);
    expect(await shop.groupOffsets()).toEqual({ [`${shop.topic}-0`]: 15, [`${shop.topic}-1`]: 15 });
    await membersHold(shop);
  });

  longTest('a pipeline with another target cannot take a share of the group', async () => {
    await using shop = await Shop.open(kafka(), 2, 'firn.kafka.sessionTimeout=20s');
    const same = `firn.name=${shop.name}\nfirn.kafka.topics=${shop.topic}\nfirn.kafka.sessionTimeout=1s\nfirn.kafka.timeout=6s`;
    await using other = await Shop.open(kafka(), 0, same);
    await using daemon = shop.follow();
    await membersHold(shop, 2);
    await expect(other.run(JOINING)).rejects.toMatchObject({ code: 'KAFKA_GROUP', exit: 2 });
    await shop.send(upTo(8).map((id) => item(id)));
    await eventually(() => expect(daemon.changes).toBe(8));
  });

  longTest('a member that a slow target pauses keeps its partitions', async () => {
    await using shop = await Shop.open(kafka(), 1, 'firn.kafka.sessionTimeout=3s');
    await shop.send([item(1)]);
    await using source = await shop.source(true);
    const reading = new AbortController();
    const request = {
      position: null,
      start: { kind: 'default' },
      state: new Map(),
      once: false,
      dryRun: false,
    } as const;
    const read = () => source.read({ ...request, signal: reading.signal })[Symbol.asyncIterator]();
    await expect(read().next()).rejects.toMatchObject({ code: 'KAFKA_REBALANCED' });
    const chunks = read();
    await chunks.next();
    await new Promise((resolve) => setTimeout(resolve, 8000));
    await shop.send([item(2)]);
    expect((await chunks.next()).value).toContainEqual(expect.objectContaining({ kind: 'insert', offset: 1 }));
    reading.abort();
    await chunks.return?.();
  });

  longTest('three processes that start at once with --once fill Snowflake between them', async () => {
    await using standin = await startStandin();
    await using shop = await Shop.open(kafka(), 6, snowflakeProperties(standin.jdbcUrl));
    await shop.send(upTo(600).map((n) => change('c', { n }, { table: `t${n % 2}`, partition: (n >> 1) % 6 })));
    const outcomes = await Promise.all(upTo(3).map(() => firn(['run', '-c', shop.config, '--once'])));
    expect(outcomes.map(({ exit, stderr }) => exit && stderr)).toEqual([0, 0, 0]);
    const both = 'SELECT N FROM APP.T0 UNION ALL SELECT N FROM APP.T1';
    expect(await shop.rows(`SELECT COUNT(*) AS A, COUNT(DISTINCT N) AS B FROM (${both})`)).toEqual(['600|600']);
  });
}
