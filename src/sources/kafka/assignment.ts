import { Reader, Writer } from '@platformatic/kafka';
import { byTopic, type Partition, partitionsOf, type Topic } from './cluster.ts';

// Subscriptions and assignments are in the consumer protocol's first version, so that Kafka's tools can show them.

export function subscriptionOf(topics: readonly Topic[], userData: string): Buffer {
  const writer = Writer.create().appendInt16(0).appendInt32(topics.length);
  for (const { name } of topics) writer.appendString(name, false);
  return writer.appendBytes(Buffer.from(userData), false).buffer;
}

export function topicsIn(subscription: Buffer): string[] {
  const reader = Reader.from(subscription).skip(2);
  return reader.readArray(() => reader.readString(false), false, false);
}

/**
 * Gives each partition to the subscriber of its topic that has the fewest so far. Returns each member's encoded
 * assignment.
 */
export function assignPartitions(
  members: ReadonlyMap<string, readonly string[]>,
  topics: readonly Topic[],
): Map<string, Buffer> {
  const shares = [...members].map(([id, subscribed]) => ({
    id,
    subscribed: new Set(subscribed),
    assigned: [] as Partition[],
  }));
  for (const partition of partitionsOf(topics)) {
    const subscribers = shares.filter(({ subscribed }) => subscribed.has(partition.topic.name));
    subscribers
      .reduce((least, each) => (each.assigned.length < least.assigned.length ? each : least))
      .assigned.push(partition);
  }
  return new Map(shares.map(({ id, assigned }) => [id, assignmentOf(assigned)]));
}

function assignmentOf(assigned: readonly Partition[]): Buffer {
  const topics = byTopic(assigned, ({ index }) => index);
  const writer = Writer.create().appendInt16(0).appendInt32(topics.length);
  for (const { name, partitions } of topics) {
    writer.appendString(name, false).appendInt32(partitions.length);
    for (const index of partitions) writer.appendInt32(index);
  }
  return writer.appendInt32(-1).buffer;
}

/** The partitions of an encoded assignment, each as `topic:partition`. */
export function partitionsIn(assignment: Buffer): string[] {
  if (assignment.length === 0) return [];
  const reader = Reader.from(assignment).skip(2);
  const topic = () => {
    const name = reader.readString(false);
    return reader.readArray(() => `${name}:${reader.readInt32()}`, false, false);
  };
  return reader.readArray(topic, false, false).flat();
}
