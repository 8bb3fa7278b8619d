import type { Log } from '../../core/log.ts';
import type { Start } from '../../core/source.ts';
import type { Cluster, Partition } from './cluster.ts';
import { kafkaError } from './errors.ts';
import type { PartitionPosition } from './position.ts';
import type { KafkaSettings } from './settings.ts';

export interface StartContext {
  readonly cluster: Cluster;
  readonly kafka: KafkaSettings;
  readonly log: Log;
}

function positionAt({ topic }: Partition, offset: number): PartitionPosition {
  return { offset, topicId: topic.id, epoch: -1, partitionCount: topic.partitionCount, time: 0 };
}

/** Called when records are missing from a partition. It throws, unless the user has allowed gaps. */
export function handleGap({ kafka, log }: Omit<StartContext, 'cluster'>, { name }: Partition, message: string): void {
  if (!kafka.allowGaps) throw kafkaError('KAFKA_GAP', message, { place: name });
  log.warn({ code: 'KAFKA_GAP', place: name }, `${message}; going on, as firn.kafka.allowGaps is true`);
}

export function describeOutOfRange(offset: number, first: number, end: number): string {
  return offset < first
    ? `The records from offset ${offset} to ${first - 1} were removed before firn read them`
    : `The checkpoint is at offset ${offset}, but the log that had it has been cut back to ${end}`;
}

/**
 * The offsets that a start option gives the current partitions. They are stored at once, so a restart begins at the
 * same ones.
 */
export async function startPositions(
  { cluster, log }: StartContext,
  partitions: readonly Partition[],
  start: Start,
  now: number,
): Promise<Map<string, PartitionPosition>> {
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
        log.warn(
          { place: name },
          'The oldest record is later than the time to begin at, and earlier ones have been removed',
        );
      }
    }
  }
  return new Map(partitions.map((each) => [each.name, positionAt(each, offsets.get(each.name) as number)]));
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
  const { cluster, log } = context;
  const positions = new Map<string, PartitionPosition>();
  const grown = new Set<string>();
  for (const partition of partitions) {
    const [progress, { topic }] = [stored.get(partition.name), partition];
    if (progress?.topicId === topic.id)
      positions.set(partition.name, { ...progress, partitionCount: topic.partitionCount });
    else if (progress) handleGap(context, partition, 'The topic was deleted and made anew since the checkpoint');
    if (progress?.topicId === topic.id && progress.partitionCount < topic.partitionCount) grown.add(topic.name);
  }
  for (const place of grown) {
    const fix = 'If firn was behind when they were added, have the connector take a snapshot of the table.';
    log.warn({ place, fix }, 'The topic has gained partitions, so the changes to one key may be spread over two');
  }
  const fresh = partitions.filter(({ name }) => !positions.has(name));
  const firsts = await cluster.offsets(fresh, 'earliest');
  for (const partition of fresh) {
    const first = firsts.get(partition.name) as number;
    if (first > 0)
      log.warn({ place: partition.name }, `Beginning at offset ${first}, as earlier records have been removed`);
    positions.set(partition.name, positionAt(partition, first));
  }
  return positions;
}
