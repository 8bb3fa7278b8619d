import pRetry from 'p-retry';
import type { Clock } from '../../core/clock.ts';
import type { FirnError } from '../../core/error.ts';
import { DESCRIBE_CONFIGS, FIND_COORDINATOR, LIST_OFFSETS, METADATA } from './api-versions.ts';
import { addressOf, BrokerConnection } from './broker-connection.ts';
import { brokerError, errorNameOf, isRetriable } from './broker-errors.ts';
import { kafkaError } from './errors.ts';
import type { BrokerAddress, KafkaSettings, TopicPattern } from './settings.ts';

export const READ_COMMITTED = 1;
export const RETRY_MS = 250;
const TOPIC_RESOURCE = 2;

export interface Topic {
  readonly name: string;
  /** A topic that is deleted and created again gets a new id. */
  readonly id: string;
  readonly partitionCount: number;
}

export interface Partition {
  readonly topic: Topic;
  readonly index: number;
  /** `topic:index`, as in positions and messages. */
  readonly name: string;
}

export const partitionsOf = (topics: readonly Topic[]): Partition[] =>
  topics.flatMap((topic) =>
    Array.from({ length: topic.partitionCount }, (_, index) => ({ topic, index, name: `${topic.name}:${index}` })),
  );

/** A text that changes whenever the set of partitions to read changes. */
export const signatureOf = (topics: readonly Topic[]) =>
  topics.map(({ name, id, partitionCount }) => `${name} ${id} ${partitionCount}`).join();

export function isSelected({ topics, excludeTopics }: KafkaSettings, name: string): boolean {
  const matches = ({ text, regex }: TopicPattern) =>
    regex ? regex.test(name) && !name.startsWith('__') : text === name;
  return topics.some(matches) && !excludeTopics.some(matches);
}

/** The cluster's metadata: topics, partition leaders, offsets, and a group's coordinator. */
export class Cluster {
  readonly #kafka: KafkaSettings;
  readonly #clock: Clock;
  readonly #connections = new Map<string, BrokerConnection>();
  readonly #closing = new AbortController();
  #brokers = new Map<number, BrokerAddress>();
  #leaders = new Map<string, number>();
  /** The broker that answered last. */
  #lastBroker: BrokerConnection | undefined;

  constructor(kafka: KafkaSettings, clock: Clock) {
    this.#kafka = kafka;
    this.#clock = clock;
  }

  get brokerCount(): number {
    return this.#brokers.size;
  }

  /** The selected topics, sorted by name. It also refreshes what `leaderOf` returns. */
  async topics(): Promise<Topic[]> {
    const { topics } = this.#kafka;
    const named = topics.flatMap(({ text, regex }) => (regex || !isSelected(this.#kafka, text) ? [] : [text]));
    // Only a request by name tells a topic that is denied from one that is not there.
    const answers = [await this.#metadata(named)];
    if (topics.some(({ regex }) => regex)) answers.push(await this.#metadata(null));
    const found = new Map(answers.flat().map((each) => [each.topic.name, each]));
    const selected = [...found.values()].filter(({ topic }) => isSelected(this.#kafka, topic.name));
    this.#leaders = new Map(selected.flatMap(({ leaders }) => leaders));
    return selected.map(({ topic }) => topic).sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  async describe(names: string[]): Promise<Topic[]> {
    return (await this.#metadata(names)).map(({ topic }) => topic);
  }

  leaderOf(partition: Partition): BrokerAddress | undefined {
    return this.#brokers.get(this.#leaders.get(partition.name) ?? -1);
  }

  /** By partition. `latest` stops short of any open transaction. A time that no record has reached gives -1. */
  async offsets(partitions: readonly Partition[], at: 'earliest' | 'latest' | number): Promise<Map<string, number>> {
    const timestamp = BigInt(at === 'earliest' ? -2 : at === 'latest' ? -1 : at);
    const offsets = new Map<string, number>();
    await this.withRetries(async (isRetry) => {
      if (isRetry) await this.topics();
      const remaining = partitions.filter(({ name }) => !offsets.has(name));
      for (const [connection, led] of this.#byLeader(remaining)) {
        const request = byTopic(led, ({ index }) => ({ partitionIndex: index, currentLeaderEpoch: -1, timestamp }));
        const { topics } = await connection.request(LIST_OFFSETS, -1, READ_COMMITTED, request);
        for (const topic of topics) {
          for (const { partitionIndex, errorCode, offset } of topic.partitions) {
            const name = `${topic.name}:${partitionIndex}`;
            if (errorCode !== 0) throw brokerError(errorCode, name);
            offsets.set(name, Number(offset));
          }
        }
      }
    });
    return offsets;
  }

  /** The topic's `delete.retention.ms`. Undefined if this user may not read it. */
  async tombstoneRetention({ name }: Topic): Promise<number | undefined> {
    const resource = { resourceType: TOPIC_RESOURCE, resourceName: name, configurationKeys: ['delete.retention.ms'] };
    const {
      results: [result],
    } = await this.#requestFromAny((connection) => connection.request(DESCRIBE_CONFIGS, [resource], false, false));
    const error = result && result.errorCode !== 0 ? brokerError(result.errorCode, `topic ${name}`) : undefined;
    if (error?.retry) throw error;
    const value = result?.configs[0]?.value;
    return value ? Number(value) : undefined;
  }

  async coordinator(group: string): Promise<BrokerAddress> {
    const [found] = (await this.#requestFromAny((connection) => connection.request(FIND_COORDINATOR, 0, [group])))
      .coordinators;
    if (found?.errorCode !== 0) throw brokerError(found?.errorCode ?? -1, `group ${group}`);
    return { host: found.host, port: found.port };
  }

  connection(address: BrokerAddress): BrokerConnection {
    const connection = this.#connections.get(addressOf(address)) ?? new BrokerConnection(address, this.#kafka);
    this.#connections.set(addressOf(address), connection);
    if (this.#closing.signal.aborted) connection.close();
    return connection;
  }

  /** Retries through a short outage, such as a leader election. The timeout counts from the first failure. */
  withRetries<T>(attempt: (isRetry: boolean) => Promise<T>): Promise<T> {
    const { signal } = this.#closing;
    let deadline: number | undefined;
    return pRetry((number) => attempt(number > 1), {
      retries: Number.POSITIVE_INFINITY,
      // The wait is below, on the injected clock, where `close` can end it.
      minTimeout: 0,
      shouldRetry: async ({ error }) => {
        deadline ??= this.#clock.now() + this.#kafka.timeoutMs;
        if (!isRetriable(error) || signal.aborted || this.#clock.now() > deadline) return false;
        await this.#clock.sleep(RETRY_MS, signal);
        return true;
      },
    });
  }

  close(): void {
    this.#closing.abort();
    for (const connection of this.#connections.values()) connection.close();
  }

  #byLeader(partitions: readonly Partition[]): Map<BrokerConnection, Partition[]> {
    const byLeader = new Map<BrokerConnection, Partition[]>();
    for (const partition of partitions) {
      const leader = this.leaderOf(partition);
      if (!leader) throw noLeaderError(partition);
      const connection = this.connection(leader);
      byLeader.set(connection, [...(byLeader.get(connection) ?? []), partition]);
    }
    return byLeader;
  }

  async #metadata(names: string[] | null): Promise<{ topic: Topic; leaders: [string, number][] }[]> {
    const { brokers, topics } = await this.#requestFromAny((connection) =>
      connection.request(METADATA, names, false, false),
    );
    this.#brokers = new Map(brokers.map(({ nodeId, host, port }) => [nodeId, { host, port }]));
    return topics.flatMap(({ errorCode, name, topicId, partitions }) => {
      if (errorNameOf(errorCode) === 'UNKNOWN_TOPIC_OR_PARTITION' || !name) return [];
      if (errorCode !== 0 && (names || isSelected(this.#kafka, name))) throw brokerError(errorCode, `topic ${name}`);
      const id = Buffer.from(topicId.replaceAll('-', ''), 'hex').toString('base64url');
      const leaders = partitions.map((each): [string, number] => [`${name}:${each.partitionIndex}`, each.leaderId]);
      return [{ topic: { name, id, partitionCount: partitions.length }, leaders }];
    });
  }

  async #requestFromAny<T>(request: (connection: BrokerConnection) => Promise<T>): Promise<T> {
    const others = [...this.#kafka.brokers, ...this.#brokers.values()].map((address) => this.connection(address));
    let failure: unknown;
    for (const connection of new Set([...(this.#lastBroker ? [this.#lastBroker] : []), ...others])) {
      try {
        const answer = await request(connection);
        this.#lastBroker = connection;
        return answer;
      } catch (error) {
        if (!isRetriable(error)) throw error;
        failure ??= error;
      }
    }
    throw failure;
  }
}

export function noLeaderError({ name }: Partition): FirnError {
  return kafkaError('KAFKA_UNAVAILABLE', 'The partition has no leader', { place: name });
}

/** Groups partitions by topic, the form in which Kafka's requests list them. */
export function byTopic<P extends Partition, T>(
  all: readonly P[],
  entry: (partition: P) => T,
): { name: string; partitions: T[] }[] {
  const topics = new Map<string, T[]>();
  for (const partition of all) {
    const { name } = partition.topic;
    if (!topics.has(name)) topics.set(name, []);
    topics.get(name)?.push(entry(partition));
  }
  return [...topics].map(([name, partitions]) => ({ name, partitions }));
}

/** The topic of a partition name, which is `topic:index`. */
export const nameOfTopic = (partition: string) => partition.slice(0, partition.lastIndexOf(':'));
