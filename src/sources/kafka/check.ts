import { FirnError } from '../../core/error.ts';
import type { Position } from '../../core/event.ts';
import type { Findings } from '../../core/finding.ts';
import { brokerError, isRetriable } from './broker-errors.ts';
import { isSelected, nameOfTopic, type Partition, partitionsOf, type Topic } from './cluster.ts';
import type { FetchRequest } from './fetch-api.ts';
import { Fetcher } from './fetcher.ts';
import { describeOutOfRange, handleGap } from './gaps.ts';
import type { MessageDecoder } from './message-decoder.ts';
import { type PartitionPosition, parsePosition } from './position.ts';
import { batchesOf, type RecordBatch } from './record-batches.ts';
import { checkAddedPartitions, FIRST_START_FIX, resumePositions, type StartContext, startPositions } from './start.ts';

export interface CheckContext extends StartContext {
  readonly decoder: MessageDecoder;
}

/**
 * A message for each selected topic that does not exist. Debezium creates a topic at its table's first change, so a
 * run waits for it.
 */
export function describeMissingTopics({ kafka }: StartContext, topics: readonly Topic[]): string[] {
  const unmatched = kafka.topics.filter(
    ({ text, regex }) => !topics.some(({ name }) => regex?.test(name) ?? name === text),
  );
  return unmatched.map(({ text, regex }) => (regex ? `No topic matches ${text}` : `The topic ${text} does not exist`));
}

/** A topic that firn has read from, and that is now gone, may have had more records. */
export function checkDeletedTopics(
  context: StartContext,
  topics: readonly Topic[],
  stored: ReadonlyMap<string, PartitionPosition>,
): void {
  const existing = new Set(topics.map(({ name }) => name));
  for (const name of new Set([...stored.keys()].map(nameOfTopic))) {
    if (existing.has(name) || !isSelected(context.kafka, name)) continue;
    const fix = 'If its table is no longer wanted, name the topic in firn.kafka.excludeTopics.';
    handleGap(context, { name }, 'The topic has been deleted, with any records that firn had not read', fix);
  }
}

/** Checks that each partition still has the checkpoint's offset, and that its next batch can be decoded. */
export async function checkTopics(context: CheckContext, position: Position | null, findings: Findings): Promise<void> {
  const { cluster, kafka, decoder } = context;
  const [topics, stored] = [await cluster.topics(), parsePosition(position)];
  const fix = 'Check firn.kafka.topics, and that this user may describe the topics.';
  for (const absence of describeMissingTopics(context, topics))
    findings.add(topics.length > 0 ? 'warning' : 'error', absence, fix);
  const partitions = partitionsOf(topics);
  checkDeletedTopics(context, topics, stored);
  await checkAddedPartitions(context, topics, stored);
  // Before the first run, a start option may yet be given.
  const positions =
    position === null
      ? await startPositions(context, partitions, { kind: 'earliest' })
      : await resumePositions(context, partitions, stored);
  const [firsts, ends] = [await cluster.offsets(partitions, 'earliest'), await cluster.offsets(partitions, 'latest')];
  const inRange: FetchRequest[] = [];
  let behind = 0;
  for (const partition of partitions) {
    const { offset, epoch } = positions.get(partition.name) as PartitionPosition;
    const [first = 0, end = 0] = [firsts.get(partition.name), ends.get(partition.name)];
    if (position === null && first > 0) {
      findings.add(
        'warning',
        `${partition.name} begins at offset ${first}, as earlier records have been removed`,
        FIRST_START_FIX,
      );
    }
    behind += Math.max(0, end - Math.max(offset, first));
    if (first <= offset && offset <= end) inRange.push({ partition, offset, epoch });
    else reportGap(context, partition, describeOutOfRange(offset, first, end), findings);
  }
  await sample(context, inRange, findings);
  const count = (number: number, noun: string) => `${number} ${noun}${number === 1 ? '' : 's'}`;
  const facts = [
    count(cluster.brokerCount, 'broker'),
    count(topics.length, 'topic'),
    count(partitions.length, 'partition'),
    `${count(behind, 'offset')} to read`,
  ];
  findings.add('ok', `Kafka: ${[...facts, ...decoder.formats].join(', ')}`);
  // A new cluster has no coordinator until a group first asks for one.
  await cluster.coordinator(kafka.group).catch((error) => isRetriable(error) || findings.report(error));
}

/** Fetches the next batch of each partition, and reports the first fault of each topic. */
async function sample(context: CheckContext, all: readonly FetchRequest[], findings: Findings): Promise<void> {
  const { cluster, kafka, clock, decoder } = context;
  const fetcher = new Fetcher(cluster, kafka, clock);
  const left = new Set(all);
  const faulty = new Set<Topic>();
  try {
    while (left.size > 0) {
      for (const { request, result } of await fetcher.next([...left])) {
        const { partition, offset } = request;
        if (result instanceof FirnError) throw result;
        const { errorCode, divergesAt, stableOffset } = result;
        const [batch] = errorCode === 0 ? batchesOf(result, offset, partition.name) : [];
        // The answer may have been full before the broker came to this partition. It always serves the first.
        const gotNothing = errorCode === 0 && !batch && divergesAt === undefined;
        if (gotNothing && offset < stableOffset && request !== [...left][0]) continue;
        left.delete(request);
        if (divergesAt !== undefined)
          reportGap(context, partition, `The log was rewritten from offset ${divergesAt}`, findings);
        const error =
          errorCode === 0
            ? await firstDecodingError(decoder, partition, batch)
            : brokerError(errorCode, partition.name);
        if (error && !faulty.has(partition.topic)) findings.report(error);
        if (error) faulty.add(partition.topic);
      }
    }
  } finally {
    fetcher.close();
  }
}

async function firstDecodingError(decoder: MessageDecoder, partition: Partition, batch: RecordBatch | undefined) {
  const changes = batch?.messages.filter(({ value }) => value?.length) ?? [];
  await decoder.prepare(changes);
  const events = changes.map((each) => decoder.decode(partition, each).event);
  return events.find((event) => event?.kind === 'badRecord')?.error;
}

function reportGap(context: CheckContext, partition: Partition, message: string, findings: Findings): void {
  try {
    handleGap(context, partition, message);
  } catch (error) {
    findings.report(error);
  }
}
