import type { Clock } from '../../core/clock.ts';
import { asFirnError, type FirnError } from '../../core/error.ts';
import { addressOf, BrokerConnection } from './broker-connection.ts';
import { brokerError } from './broker-errors.ts';
import { type Cluster, noLeaderError, RETRY_MS } from './cluster.ts';
import { FETCH, type FetchedPartition, type FetchRequest } from './fetch-api.ts';
import type { BrokerAddress, KafkaSettings } from './settings.ts';

/** How long a broker holds a fetch that finds nothing, and so how often firn can notice that a partition is idle. */
const WAIT_MS = 500;

/** The result of fetching one partition, and when it came. */
export interface FetchResult {
  readonly request: FetchRequest;
  readonly result: FetchedPartition | FirnError;
  readonly at: number;
}

/** Keeps one fetch in flight at each leader. A leader gets no new fetch until its last answer has been taken. */
export class Fetcher {
  readonly #cluster: Cluster;
  readonly #kafka: KafkaSettings;
  readonly #clock: Clock;
  readonly #waitMs: number;
  readonly #connections = new Map<string, BrokerConnection>();
  /** The connections and the partitions whose answers have not been taken. */
  readonly #busy = new Set<BrokerConnection | string>();
  readonly #answers: {
    readonly connection: BrokerConnection;
    readonly requests: FetchRequest[];
    readonly outcomes: FetchResult[];
  }[] = [];
  #wakeUp = new AbortController();

  constructor(cluster: Cluster, kafka: KafkaSettings, clock: Clock) {
    this.#cluster = cluster;
    this.#kafka = kafka;
    this.#clock = clock;
    this.#waitMs = Math.min(WAIT_MS, kafka.quietMs);
  }

  /** The next broker's answer, or nothing after a short while. */
  async next(all: readonly FetchRequest[]): Promise<FetchResult[]> {
    const failures = this.#startFetches(all);
    if (this.#answers.length === 0) {
      this.#wakeUp = new AbortController();
      await this.#clock.sleep(RETRY_MS, this.#wakeUp.signal);
    }
    const answer = this.#answers.shift();
    if (!answer) return failures;
    this.#busy.delete(answer.connection);
    for (const { partition } of answer.requests) this.#busy.delete(partition.name);
    return [...answer.outcomes, ...failures];
  }

  close(): void {
    for (const connection of this.#connections.values()) connection.close();
    this.#wakeUp.abort();
  }

  /** Starts a fetch at each idle leader. Returns a failure for each partition that has no leader. */
  #startFetches(all: readonly FetchRequest[]): FetchResult[] {
    const byConnection = new Map<BrokerConnection, FetchRequest[]>();
    const failures: FetchResult[] = [];
    for (const request of all.filter(({ partition }) => !this.#busy.has(partition.name))) {
      const leader = this.#cluster.leaderOf(request.partition);
      const connection = leader && this.#connection(leader);
      if (!connection) failures.push({ request, result: noLeaderError(request.partition), at: this.#clock.now() });
      else if (byConnection.has(connection)) byConnection.get(connection)?.push(request);
      else if (!this.#busy.has(connection)) byConnection.set(connection, [request]);
    }
    for (const [connection, requests] of byConnection) void this.#fetch(connection, requests);
    return failures;
  }

  /** A broker serves a connection's requests one by one, so a fetch that waits has a connection to itself. */
  #connection(address: BrokerAddress): BrokerConnection {
    const key = addressOf(address);
    const connection =
      this.#connections.get(key) ?? new BrokerConnection(address, this.#kafka, this.#kafka.timeoutMs + this.#waitMs);
    this.#connections.set(key, connection);
    return connection;
  }

  async #fetch(connection: BrokerConnection, requests: FetchRequest[]): Promise<void> {
    this.#busy.add(connection);
    for (const { partition } of requests) this.#busy.add(partition.name);
    let outcomes: FetchResult[];
    try {
      const { errorCode, partitions } = await connection.request(FETCH, this.#waitMs, requests);
      if (errorCode !== 0) throw brokerError(errorCode, addressOf(connection.address));
      const byPartition = new Map<string, FetchRequest>();
      for (const request of requests) {
        const { topic, index, name } = request.partition;
        byPartition.set(name, request).set(`${topic.id}:${index}`, request);
      }
      const at = this.#clock.now();
      outcomes = partitions.flatMap((result) => {
        const request = byPartition.get(`${result.topic}:${result.index}`);
        return request ? [{ request, result, at }] : [];
      });
    } catch (error) {
      outcomes = requests.map((request) => ({ request, result: asFirnError(error), at: this.#clock.now() }));
    }
    this.#answers.push({ connection, requests, outcomes });
    this.#wakeUp.abort();
  }
}
