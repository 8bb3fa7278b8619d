import { crc32c } from '@platformatic/kafka';
import { afterEach, expect, test, vi } from 'vitest';
import { loadSettings } from '../../../src/config/settings.ts';
import { systemClock } from '../../../src/core/clock.ts';
import { silentLog } from '../../../src/core/log.ts';
import type { Start } from '../../../src/core/source.ts';
import { Cluster } from '../../../src/sources/kafka/cluster.ts';
import { ConsumerGroup } from '../../../src/sources/kafka/consumer-group.ts';
import { Fetcher } from '../../../src/sources/kafka/fetcher.ts';
import { defaultPartitionOf } from '../../../src/sources/kafka/partitioner.ts';
import { parsePosition } from '../../../src/sources/kafka/position.ts';
import type { KafkaSettings } from '../../../src/sources/kafka/settings.ts';
import { KafkaSource } from '../../../src/sources/kafka/source.ts';
import { Folder } from '../../support/folder.ts';
import type { Message } from '../../support/kafka.ts';
import { longTest } from '../../support/long.ts';
import { change, item, upTo } from './shop.ts';

// The broker's answers are made here, for states that a real one is slow to reach.

const topic = { name: 't', id: 'A'.repeat(22), partitionCount: 100 };
const OFFSET_OUT_OF_RANGE = 1;

afterEach(() => void vi.restoreAllMocks());

function varint(value: number): number[] {
  const bytes = [];
  let rest = value * 2;
  for (; rest >= 0x80; rest >>= 7) bytes.push((rest & 0x7f) | 0x80);
  return [...bytes, rest];
}

function batchOf(first: number, messages: readonly Message[]): Buffer {
  const counted = (bytes: Buffer) => Buffer.concat([Buffer.from(varint(bytes.length)), bytes]);
  const records = messages.map(({ key, value }, delta) => {
    const fields = [key, value].map((each) => counted(Buffer.from(JSON.stringify(each))));
    return counted(Buffer.concat([Buffer.from([0, 0, ...varint(delta)]), ...fields, Buffer.from([0])]));
  });
  const batch = Buffer.concat([Buffer.alloc(61), ...records]);
  batch.writeBigInt64BE(BigInt(first));
  batch.writeUInt32BE(batch.length - 12, 8);
  batch[16] = 2;
  batch.writeInt32BE(messages.length - 1, 23);
  batch.writeInt32BE(messages.length, 57);
  batch.writeUInt32BE(crc32c(batch.subarray(21)), 17);
  return batch;
}

/** The first partition holds `log`, and the others nothing. */
function serve(log: readonly Message[]): void {
  const endOf = (index: number) => (index === 0 ? log.length : 0);
  vi.spyOn(Cluster.prototype, 'topics').mockResolvedValue([topic]);
  vi.spyOn(Cluster.prototype, 'offsets').mockImplementation(
    async (partitions, at) => new Map(partitions.map(({ name, index }) => [name, at === 'latest' ? endOf(index) : 0])),
  );
  vi.spyOn(Fetcher.prototype, 'next').mockImplementation(async (all) =>
    all.map((request) => {
      const { offset, partition } = request;
      const end = endOf(partition.index);
      const result = {
        topic: topic.id,
        index: partition.index,
        errorCode: offset > end ? OFFSET_OUT_OF_RANGE : 0,
        stableOffset: end,
        firstOffset: 0,
        aborted: [],
        divergesAt: undefined,
        bytes: offset < end ? batchOf(offset, log.slice(offset)) : Buffer.alloc(0),
      };
      return { request, result, at: offset < end ? 0 : 60_000 };
    }),
  );
  vi.spyOn(ConsumerGroup.prototype, 'commit').mockResolvedValue(true);
}

function open(shared: boolean, changes: Partial<KafkaSettings> = {}): KafkaSource {
  using folder = new Folder();
  const file = folder.write('shop.properties', 'firn.source=kafka\nfirn.source.url=127.0.0.1:1\nfirn.kafka.topics=t');
  const kafka = { ...(loadSettings(file).settings.kafka as KafkaSettings), ...changes };
  const selection = { table: () => true, column: () => true };
  return new KafkaSource({ kafka, pipeline: 'shop', shared, selection, log: silentLog, clock: systemClock });
}

/** The offsets of the changes that `--once` yields, and where it ends. */
async function readOnce(source: KafkaSource, position: string | null, start: Start = { kind: 'default' }) {
  const request = { position, start, state: new Map(), once: true, dryRun: false } as const;
  const read = { offsets: [] as (number | null)[], position };
  for await (const events of source.read({ ...request, signal: new AbortController().signal })) {
    for (const event of events) {
      if (event.kind === 'commit') read.position = event.position;
      else if ('after' in event) read.offsets.push(event.offset);
    }
  }
  return read;
}

const positionAt = (offset: number) => JSON.stringify({ 't:0': `${offset} ${topic.id} 0 ${topic.partitionCount} 0` });

test('--once sees that the log was cut back to before the checkpoint', async () => {
  serve([item(1), item(2)]);
  await expect(readOnce(open(false), positionAt(5))).rejects.toMatchObject({ code: 'KAFKA_GAP' });
  const { position } = await readOnce(open(false, { allowGaps: true }), positionAt(5));
  expect(parsePosition(position).get('t:0')?.offset).toBe(2);
});

test('--once ends when it reads again from a checkpoint that has passed its goal', async () => {
  const log = [item(1)];
  serve(log);
  const source = open(false);
  await readOnce(source, null);
  log.push(item(2));
  expect((await readOnce(source, positionAt(2))).offsets).toEqual([]);
  log.push(item(3));
  expect((await readOnce(source, positionAt(2))).offsets).toEqual([]);
});

test('a restart amid repeats applies the rest of them, if their originals are from before the start', async () => {
  const [older, newer] = [change('u', { id: 0, name: 'older' }), change('u', { id: 0, name: 'newer' })];
  const log = [older, newer, item(1), older];
  serve(log);
  const { offsets, position } = await readOnce(open(false), null, { kind: 'position', text: 't:0:3' });
  log.push(newer);
  expect([offsets, (await readOnce(open(false), position)).offsets]).toEqual([[3], [4]]);
});

longTest(
  'a member that takes over amid old repeats applies the rest of them, though it has fewer partitions',
  async () => {
    // A key in another partition than its own would make one member read them all.
    const isAtHome = (id: number) =>
      defaultPartitionOf(Buffer.from(JSON.stringify({ id })), topic.partitionCount) === 0;
    const [id = 0, ...others] = upTo(250_000).filter(isAtHome);
    const [older, newer] = [change('u', { id, name: 'older' }), change('u', { id, name: 'newer' })];
    const log = [older, newer, ...others.slice(0, 2001).map((id) => item(id, 'x', { txId: 1 })), older];
    serve(log);
    const { offsets, position } = await readOnce(open(false), null);
    expect(offsets.at(-1)).toBe(log.length - 1);

    log.push(newer);
    vi.spyOn(ConsumerGroup.prototype, 'hasAssignmentFor').mockImplementation(function (this: ConsumerGroup) {
      [this.assigned, this.mustRejoin] = [new Set(['t:0']), false];
      return true;
    });
    expect((await readOnce(open(true), position)).offsets).toEqual([log.length - 1]);
  },
);
