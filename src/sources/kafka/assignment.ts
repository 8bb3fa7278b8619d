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

/** Deals the partitions round the members that want them. */
export function deal(members: ReadonlyMap<string, readonly string[]>, topics: readonly Topic[]): Map<string, Buffer> {
  const hands = [...members].map(([id, wanted]) => ({ id, wanted: new Set(wanted), held: [] as Partition[] }));
  for (const partition of partitionsOf(topics)) {
    const willing = hands.filter(({ wanted }) => wanted.has(partition.topic.name));
    willing.reduce((least, each) => (each.held.length < least.held.length ? each : least)).held.push(partition);
  }
  return new Map(hands.map(({ id, held }) => [id, assignmentOf(held)]));
}

function assignmentOf(held: readonly Partition[]): Buffer {
  const topics = byTopic(held, ({ index }) => index);
  const writer = Writer.create().appendInt16(0).appendInt32(topics.length);
  for (const { name, partitions } of topics) {
    writer.appendString(name, false).appendInt32(partitions.length);
    for (const index of partitions) writer.appendInt32(index);
  }
  return writer.appendInt32(-1).buffer;
}

/** As `topic:partition`. */
export function partitionsIn(assignment: Buffer): string[] {
  if (assignment.length === 0) return [];
  const reader = Reader.from(assignment).skip(2);
  const topic = () => {
    const name = reader.readString(false);
    return reader.readArray(() => `${name}:${reader.readInt32()}`, false, false);
  };
  return reader.readArray(topic, false, false).flat();
}
