import type { Clock } from '../../core/clock.ts';
import type { Start } from '../../core/source.ts';
import { type Cluster, type Partition, partitionsOf, type Topic } from './cluster.ts';
import { kafkaError } from './errors.ts';
import { describeOutOfRange, type GapContext, handleGap } from './gaps.ts';
import type { PartitionPosition } from './position.ts';

export const FIRST_START_FIX =
  'Say where to begin with --begin. With --begin earliest the tables lack the removed rows until the connector takes a snapshot.';

export interface StartContext extends GapContext {
  readonly cluster: Cluster;
  readonly clock: Clock;
}

function positionAt({ topic }: Partition, offset: number, writtenAt: number): PartitionPosition {
  const { id: topicId, partitionCount } = topic;
  // The record before the start tells whether a tombstone at the start follows its delete.
  const historyStart = Math.max(0, offset - 1);
  return { offset, topicId, epoch: -1, partitionCount, time: 0, historyStart, writtenAt, compactedUntil: 0 };
}

/**
 * The offsets that a start option gives the current partitions. They are stored at once, so a restart begins at the
 * same ones.
 */
export async function startPositions(
  context: StartContext,
  partitions: readonly Partition[],
  start: Start,
): Promise<Map<string, PartitionPosition>> {
  const { cluster, clock } = context;
  const now = clock.now();
  if (start.kind === 'atCsn' || start.kind === 'afterCsn')
    throw kafkaError('KAFKA_START', 'Kafka cannot be asked for a CSN');
  if (start.kind === 'time' && start.time > now * 1000)
    throw kafkaError('KAFKA_START', 'The time to begin at has not come yet');
  // Ask for the ends first, so that a record that arrives between the requests is after its partition's start.
  const ends = await cluster.offsets(partitions, 'latest');
  const firsts = await cluster.offsets(partitions, 'earliest');
  let offsets = start.kind === 'now' ? ends : firsts;
  if (start.kind === 'position') offsets = new Map([...firsts, ...namedOffsets(start.text, firsts, ends)]);
  if (start.kind === 'time') {
    offsets = await cluster.offsets(partitions, Math.max(0, Math.floor(start.time / 1000)));
    for (const [name, offset] of offsets) {
      if (offset < 0) offsets.set(name, ends.get(name) as number);
      else if (offset > 0 && offset === firsts.get(name)) {
        const message = 'The oldest record is later than the time to begin at, and earlier ones have been removed';
        handleGap(
          context,
          { name },
          message,
          'Load the tables as of a later time, or accept the loss with --begin earliest.',
        );
      }
    }
  }
  // How old the records at a named offset are is not known until some have been read.
  const writtenAt =
    start.kind === 'position' ? 0 : start.kind === 'time' ? Math.max(0, Math.floor(start.time / 1000)) : now;
  return new Map(partitions.map((each) => [each.name, positionAt(each, offsets.get(each.name) as number, writtenAt)]));
}

function namedOffsets(text: string, firsts: Map<string, number>, ends: Map<string, number>): [string, number][] {
  return text.split(',').map((item) => {
    const [, name = '', digits] = /^([\w.-]+:\d+):(\d{1,15})$/.exec(item.trim()) ?? [];
    const [offset, first, end] = [Number(digits), firsts.get(name), ends.get(name)];
    if (digits === undefined) throw kafkaError('KAFKA_START', `${item.slice(0, 300)} is not topic:partition:offset`);
    if (first === undefined || end === undefined)
      throw kafkaError('KAFKA_START', `${name} is not among the partitions to read`);
    if (offset < first || offset > end)
      throw kafkaError('KAFKA_START', `${name} can begin from offset ${first} to ${end}, not at ${offset}`);
    return [name, offset];
  });
}

/**
 * Where to resume these partitions. One that the checkpoint lacks is new to the pipeline, and is read from its
 * beginning.
 */
export async function resumePositions(
  context: StartContext,
  partitions: readonly Partition[],
  stored: ReadonlyMap<string, PartitionPosition>,
): Promise<Map<string, PartitionPosition>> {
  const { cluster, clock } = context;
  const positions = new Map<string, PartitionPosition>();
  const fresh: Partition[] = [];
  for (const partition of partitions) {
    const [progress, { topic }] = [stored.get(partition.name), partition];
    if (progress?.topicId === topic.id) {
      positions.set(partition.name, { ...progress, partitionCount: topic.partitionCount });
      continue;
    }
    if (progress) handleGap(context, partition, 'The topic was deleted and made anew since the checkpoint');
    fresh.push(partition);
  }
  const firsts = await cluster.offsets(fresh, 'earliest');
  for (const partition of fresh) {
    const first = firsts.get(partition.name) as number;
    if (first > 0) {
      const fix = stored.size === 0 ? FIRST_START_FIX : undefined;
      handleGap(context, partition, describeOutOfRange(0, first, first), fix);
    }
    positions.set(partition.name, positionAt(partition, first, clock.now()));
  }
  return positions;
}

/**
 * Checks the topics that have gained partitions since the checkpoint, and returns whether there are any. Keys then move
 * between partitions, so the order of a key's changes is lost unless firn had read those from before the move.
 */
export async function checkAddedPartitions(
  context: StartContext,
  topics: readonly Topic[],
  stored: ReadonlyMap<string, PartitionPosition>,
): Promise<boolean> {
  const grown = topics.filter((topic) => hasGrown(topic, stored));
  for (const topic of grown) {
    const partitions = partitionsOf([topic]);
    const ends = await context.cluster.offsets(partitions, 'latest');
    const unread = partitions.filter(({ name }) => (stored.get(name)?.offset ?? 0) < (ends.get(name) as number));
    const isOldOneBehind = unread.some(({ name }) => stored.has(name));
    if (!isOldOneBehind || unread.length === 1) continue;
    const message = 'The topic gained partitions while firn was behind, so the order of the changes to one key is lost';
    const fix = 'Go on once with firn.kafka.allowGaps=true, and then reload the table as after a gap.';
    handleGap(context, topic, message, fix);
  }
  return grown.length > 0;
}

/** One process of a group may store the new count before the others do. */
function hasGrown(topic: Topic, stored: ReadonlyMap<string, PartitionPosition>): boolean {
  const known = partitionsOf([topic])
    .flatMap(({ name }) => stored.get(name) ?? [])
    .filter(({ topicId }) => topicId === topic.id);
  return known.length > 0 && known.every(({ partitionCount }) => partitionCount < topic.partitionCount);
}
