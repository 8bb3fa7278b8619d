import { apiVersionsV3, createAPI, findCoordinatorV4, listOffsetsV8, metadataV12 } from '@platformatic/kafka';
import type { Clock } from '../../core/clock.ts';
import type { FirnError } from '../../core/error.ts';
import { kafkaError } from './errors.ts';
import { addressOf, Link } from './link.ts';
import { isOutage, nameOfCode, refusalOf } from './refusal.ts';
import type { BrokerAddress, KafkaSettings, TopicPattern } from './settings.ts';

export const READ_COMMITTED = 1;
export const RETRY_MS = 250;
/** By API key, the versions that firn speaks and that came last: Fetch, Metadata, FindCoordinator and JoinGroup. */
const NEEDED = { 1: 13, 3: 12, 10: 4, 11: 9 };
/** Version 6 has the layout of version 8, and older brokers know it. */
const listOffsets: typeof listOffsetsV8.api = createAPI(2, 6, listOffsetsV8.createRequest, listOffsetsV8.parseResponse);

export interface Topic {
  readonly name: string;
  /** A topic that is made anew gets another. */
  readonly id: string;
  readonly width: number;
}

export interface Partition {
  readonly topic: Topic;
  readonly index: number;
  /** `topic:index`, as in positions and messages. */
  readonly name: string;
}

export const partitionsOf = (topics: readonly Topic[]): Partition[] =>
  topics.flatMap((topic) =>
    Array.from({ length: topic.width }, (_, index) => ({ topic, index, name: `${topic.name}:${index}` })),
  );

/** Differs whenever the partitions to read do. */
export const layoutOf = (topics: readonly Topic[]) =>
  topics.map(({ name, id, width }) => `${name} ${id} ${width}`).join();

export function isSelected({ topics, excludeTopics }: KafkaSettings, name: string): boolean {
  const fits = ({ text, regex }: TopicPattern) => (regex ? regex.test(name) && !name.startsWith('__') : text === name);
  return topics.some(fits) && !excludeTopics.some(fits);
}

/** What a cluster says of itself: its topics, their leaders and ends, and a group's coordinator. */
export class Cluster {
  readonly #kafka: KafkaSettings;
  readonly #clock: Clock;
  readonly #links = new Map<string, Link>();
  readonly #closing = new AbortController();
  #brokers = new Map<number, BrokerAddress>();
  #leaders = new Map<string, number>();
  /** The broker that answered last. */
  #contact: Link | undefined;

  constructor(kafka: KafkaSettings, clock: Clock) {
    this.#kafka = kafka;
    this.#clock = clock;
  }

  get size(): number {
    return this.#brokers.size;
  }

  /** The selected topics, by name. It learns their leaders too. */
  async topics(): Promise<Topic[]> {
    const { topics } = this.#kafka;
    const named = topics.flatMap(({ text, regex }) => (regex || !isSelected(this.#kafka, text) ? [] : [text]));
    // Only a request by name tells a topic that is denied from one that is not there.
    const answers = [await this.#metadata(named)];
    if (topics.some(({ regex }) => regex)) answers.push(await this.#metadata(null));
    const found = new Map(answers.flat().map((each) => [each.topic.name, each]));
    const wanted = [...found.values()].filter(({ topic }) => isSelected(this.#kafka, topic.name));
    this.#leaders = new Map(wanted.flatMap(({ leaders }) => leaders));
    return wanted.map(({ topic }) => topic).sort((a, b) => (a.name < b.name ? -1 : 1));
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
    await this.persist(async (isRetry) => {
      if (isRetry) await this.topics();
      const byLeader = new Map<Link, Partition[]>();
      for (const partition of partitions.filter(({ name }) => !offsets.has(name))) {
        const leader = this.leaderOf(partition);
        if (!leader) throw leaderless(partition);
        const link = this.link(leader);
        byLeader.set(link, [...(byLeader.get(link) ?? []), partition]);
      }
      for (const [link, led] of byLeader) {
        const wanted = byTopic(led, ({ index }) => ({ partitionIndex: index, currentLeaderEpoch: -1, timestamp }));
        for (const { name, partitions } of (await link.ask(listOffsets, -1, READ_COMMITTED, wanted)).topics) {
          for (const { partitionIndex, errorCode, offset } of partitions) {
            if (errorCode !== 0) throw refusalOf(errorCode, `${name}:${partitionIndex}`);
            offsets.set(`${name}:${partitionIndex}`, Number(offset));
          }
        }
      }
    });
    return offsets;
  }

  async coordinator(group: string): Promise<BrokerAddress> {
    const [found] = (await this.#askAny((link) => link.ask(findCoordinatorV4.api, 0, [group]))).coordinators;
    if (found?.errorCode !== 0) throw refusalOf(found?.errorCode ?? -1, `group ${group}`);
    return { host: found.host, port: found.port };
  }

  link(address: BrokerAddress): Link {
    const link = this.#links.get(addressOf(address)) ?? new Link(address, this.#kafka);
    this.#links.set(addressOf(address), link);
    if (this.#closing.signal.aborted) link.close();
    return link;
  }

  /** Tries again through an outage as short as the election of a leader. */
  async persist<T>(attempt: (isRetry: boolean) => Promise<T>): Promise<T> {
    for (let deadline: number | undefined; ; await this.#clock.sleep(RETRY_MS, this.#closing.signal)) {
      try {
        return await attempt(deadline !== undefined);
      } catch (error) {
        deadline ??= this.#clock.now() + this.#kafka.timeoutMs;
        if (!isOutage(error) || this.#closing.signal.aborted || this.#clock.now() > deadline) throw error;
      }
    }
  }

  close(): void {
    this.#closing.abort();
    for (const link of this.#links.values()) link.close();
  }

  async #metadata(names: string[] | null): Promise<{ topic: Topic; leaders: [string, number][] }[]> {
    const { brokers, topics } = await this.#askAny((link) => link.ask(metadataV12.api, names, false, false));
    this.#brokers = new Map(brokers.map(({ nodeId, host, port }) => [nodeId, { host, port }]));
    return topics.flatMap(({ errorCode, name, topicId, partitions }) => {
      if (nameOfCode(errorCode) === 'UNKNOWN_TOPIC_OR_PARTITION' || !name) return [];
      if (errorCode !== 0 && (names || isSelected(this.#kafka, name))) throw refusalOf(errorCode, `topic ${name}`);
      const id = Buffer.from(topicId.replaceAll('-', ''), 'hex').toString('base64url');
      const leaders = partitions.map((each): [string, number] => [`${name}:${each.partitionIndex}`, each.leaderId]);
      return [{ topic: { name, id, width: partitions.length }, leaders }];
    });
  }

  async #askAny<T>(ask: (link: Link) => Promise<T>): Promise<T> {
    const others = [...this.#kafka.brokers, ...this.#brokers.values()].map((address) => this.link(address));
    let failure: unknown;
    for (const link of new Set([...(this.#contact ? [this.#contact] : []), ...others])) {
      try {
        if (!this.#contact) await checkVersions(link);
        const answer = await ask(link);
        this.#contact = link;
        return answer;
      } catch (error) {
        if (!isOutage(error)) throw error;
        failure ??= error;
      }
    }
    throw failure;
  }
}

export function leaderless({ name }: Partition): FirnError {
  return kafkaError('KAFKA_UNAVAILABLE', 'The partition has no leader', { place: name });
}

/** As requests list partitions. */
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

/** A broker that is sent a version it lacks only hangs up. */
async function checkVersions(link: Link): Promise<void> {
  const { apiKeys } = await link.ask(apiVersionsV3.api, 'firn', '1');
  const knows = ([key, version]: [string, number]) =>
    apiKeys.some(
      ({ apiKey, minVersion, maxVersion }) => apiKey === Number(key) && minVersion <= version && version <= maxVersion,
    );
  if (Object.entries(NEEDED).every(knows)) return;
  const details = { place: addressOf(link.address), fix: 'Use the port of a broker of Kafka 3.2 or later.' };
  throw kafkaError('KAFKA_REFUSED', 'The server lacks requests that firn needs', details);
}

/** Takes `topic:index`. */
export const nameOfTopic = (partition: string) => partition.slice(0, partition.lastIndexOf(':'));
