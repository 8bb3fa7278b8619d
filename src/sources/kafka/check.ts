import type { Clock } from '../../core/clock.ts';
import { FirnError } from '../../core/error.ts';
import type { Position } from '../../core/event.ts';
import type { Findings } from '../../core/finding.ts';
import { batchesOf } from './batches.ts';
import { isSelected, nameOfTopic, type Partition, partitionsOf, type Topic } from './cluster.ts';
import type { Wanted } from './fetch.ts';
import { Fetcher } from './fetcher.ts';
import type { Messages } from './messages.ts';
import { type Mark, marksOf } from './position.ts';
import { isOutage, nameOfCode, refusalOf } from './refusal.ts';
import { meetGap, outOfRange, resumedMarks, type StartContext } from './start.ts';

export interface CheckContext extends StartContext {
  readonly clock: Clock;
  readonly messages: Messages;
}

/** What is selected and not there: Debezium makes a topic at its table's first change, so a run waits for it. */
export function absences(
  { kafka }: StartContext,
  topics: readonly Topic[],
  stored: ReadonlyMap<string, Mark>,
): string[] {
  const names = new Set(topics.map(({ name }) => name));
  const gone = new Set(
    [...stored.keys()].map(nameOfTopic).filter((name) => !names.has(name) && isSelected(kafka, name)),
  );
  const idle = kafka.topics.filter(({ text, regex }) =>
    regex ? !topics.some(({ name }) => regex.test(name)) : !names.has(text) && !gone.has(text),
  );
  return [
    ...[...gone].map((name) => `The topic ${name} has been deleted, with any records that firn had not read`),
    ...idle.map(({ text, regex }) => (regex ? `No topic matches ${text}` : `The topic ${text} does not exist`)),
  ];
}

/** Holds the checkpoint against each partition, and decodes the next batch of each. */
export async function checkTopics(context: CheckContext, position: Position | null, findings: Findings): Promise<void> {
  const { cluster, kafka, messages } = context;
  const [topics, stored] = [await cluster.topics(), marksOf(position)];
  const fix = 'Check firn.kafka.topics, and that this user may describe the topics.';
  for (const absence of absences(context, topics, stored))
    findings.add(topics.length > 0 ? 'warning' : 'error', absence, fix);
  const partitions = partitionsOf(topics);
  const marks = await resumedMarks(context, partitions, stored);
  const [firsts, ends] = [await cluster.offsets(partitions, 'earliest'), await cluster.offsets(partitions, 'latest')];
  const sound: Wanted[] = [];
  let behind = 0;
  for (const partition of partitions) {
    const { offset, epoch } = marks.get(partition.name) as Mark;
    const [first = 0, end = 0] = [firsts.get(partition.name), ends.get(partition.name)];
    behind += Math.max(0, end - Math.max(offset, first));
    if (first <= offset && offset <= end) sound.push({ partition, offset, epoch });
    else reportGap(context, partition, outOfRange(offset, first, end), findings);
  }
  await sample(context, sound, findings);
  const count = (number: number, noun: string) => `${number} ${noun}${number === 1 ? '' : 's'}`;
  const facts = [
    count(cluster.size, 'broker'),
    count(topics.length, 'topic'),
    count(partitions.length, 'partition'),
    `${count(behind, 'offset')} to read`,
  ];
  findings.add('ok', `Kafka: ${[...facts, ...messages.formats].join(', ')}`);
  // A new cluster has no coordinator until a group first asks for one.
  await cluster.coordinator(kafka.group).catch((error) => isOutage(error) || findings.report(error));
}

async function sample(context: CheckContext, all: readonly Wanted[], findings: Findings): Promise<void> {
  const { cluster, kafka, clock, messages } = context;
  const fetcher = new Fetcher(cluster, kafka, clock);
  const left = new Set(all);
  const faulty = new Set<Topic>();
  try {
    while (left.size > 0) {
      for (const { wanted, result } of await fetcher.next([...left])) {
        const { partition, offset } = wanted;
        if (result instanceof FirnError) throw result;
        const failed = nameOfCode(result.errorCode) !== 'NONE';
        const [batch] = failed ? [] : batchesOf(result, offset, partition.name);
        // An answer that was full before it came to this partition has nothing of it.
        if (
          !failed &&
          !batch &&
          result.divergesAt === undefined &&
          offset < result.stableOffset &&
          wanted !== [...left][0]
        )
          continue;
        left.delete(wanted);
        if (result.divergesAt !== undefined)
          reportGap(context, partition, `The log was rewritten from offset ${result.divergesAt}`, findings);
        const changes = batch?.messages.filter(({ value }) => value?.length) ?? [];
        await messages.prepare(changes);
        const bad = changes
          .map((each) => messages.decode(partition, each).event)
          .find((event) => event?.kind === 'badRecord');
        const error = failed ? refusalOf(result.errorCode, partition.name) : bad?.error;
        if (error && !faulty.has(partition.topic)) findings.report(error);
        if (error) faulty.add(partition.topic);
      }
    }
  } finally {
    fetcher.close();
  }
}

function reportGap(context: CheckContext, partition: Partition, message: string, findings: Findings): void {
  try {
    meetGap(context, partition, message);
  } catch (error) {
    findings.report(error);
  }
}
