import type { Clock } from '../../core/clock.ts';
import type { Position, SourceEvent, State } from '../../core/event.ts';
import { type Finding, Findings } from '../../core/finding.ts';
import { type Log, silentLog } from '../../core/log.ts';
import type { ReadRequest, Selection, Source, SourceStatus } from '../../core/source.ts';
import { loadZstd } from '../../core/zstd.ts';
import { absences, checkTopics } from './check.ts';
import { Cluster, partitionsOf } from './cluster.ts';
import { kafkaError } from './errors.ts';
import { Group } from './group.ts';
import { Messages } from './messages.ts';
import { Mirror } from './mirror.ts';
import { Outbox } from './outbox.ts';
import { PartitionReader } from './partition.ts';
import { describePosition, type Mark, marksOf, PositionWriter } from './position.ts';
import { Reader } from './reader.ts';
import { Registry } from './registry.ts';
import type { KafkaSettings } from './settings.ts';
import { firstMarks, resumedMarks } from './start.ts';

/** How many changes are remembered to find repeats: of all partitions together, and at least of each. */
const [MEMORY, LEAST_MEMORY] = [100_000, 1000];
/** How long a stop, or a rebalance, waits for the group to hear of it. */
const FAREWELL_MS = 5000;

export interface KafkaOptions {
  readonly kafka: KafkaSettings;
  /** The same for all processes that write to one checkpoint, and for no others. */
  readonly pipeline: string;
  /** Join the group, and read only the partitions that it assigns. */
  readonly shared: boolean;
  readonly selection: Selection;
  readonly log: Log;
  readonly clock: Clock;
}

/** Follows Kafka topics of Debezium's or GoldenGate's change records. */
export class KafkaSource implements Source {
  readonly #options: KafkaOptions;
  readonly #group: Group;
  readonly #mirror: Mirror;
  /** With `--once`, where each partition ended when the run began. A rebalance must not move the goal. */
  #ends: Map<string, number> | undefined;
  #reported = new Set<string>();
  #lastHeardAt: number | undefined;

  constructor(options: KafkaOptions) {
    const { kafka, pipeline, shared, clock, log } = options;
    this.#options = options;
    this.#group = new Group(kafka, pipeline, clock, log);
    this.#mirror = new Mirror(this.#group, shared, clock, log);
  }

  async *read(request: ReadRequest): AsyncGenerator<readonly SourceEvent[]> {
    const { signal } = request;
    const cluster = new Cluster(this.#options.kafka, this.#options.clock);
    const close = () => cluster.close();
    signal.addEventListener('abort', close);
    try {
      if (!signal.aborted) yield* this.#read(request, cluster);
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      signal.removeEventListener('abort', close);
      close();
    }
  }

  async acknowledge(position: Position): Promise<void> {
    this.#mirror.show(position);
  }

  describe(position: Position): string {
    return describePosition(position);
  }

  async check({ position, state }: Parameters<Source['check']>[0]): Promise<Finding[]> {
    const { kafka, clock } = this.#options;
    await loadZstd();
    const findings = new Findings('source');
    const warn: Log['warn'] = ({ place, fix }, text) =>
      findings.add('warning', place ? `${text} (${place})` : text, fix as string | undefined);
    const log = { ...silentLog, warn };
    const cluster = new Cluster(kafka, clock);
    const registry = kafka.registry && new Registry(kafka, kafka.registry.url);
    const messages = this.#messages(state, log, registry);
    await registry?.check().then(
      () => findings.add('ok', `Schema Registry: ${kafka.registry?.url}`),
      (error) => findings.report(error),
    );
    await checkTopics({ cluster, kafka, log, clock, messages }, position, findings).catch((error) =>
      findings.report(error),
    );
    cluster.close();
    return findings.all;
  }

  status(): SourceStatus {
    return { lastHeardAt: this.#lastHeardAt };
  }

  async close(): Promise<void> {
    await this.#briefly(this.#mirror.settled().then(() => this.#group.leave()));
    this.#group.close();
  }

  async *#read(request: ReadRequest, cluster: Cluster): AsyncGenerator<readonly SourceEvent[]> {
    const { position, start, state, once, dryRun, signal } = request;
    const { kafka, log, clock, shared } = this.#options;
    const context = { cluster, kafka, log };
    await loadZstd();
    let stored = marksOf(position);
    const topics = await cluster.topics();
    const all = partitionsOf(topics);
    this.#lastHeardAt = clock.now();
    const absent = absences(context, topics, stored);
    if (once && topics.length === 0) throw kafkaError('KAFKA_NO_TOPIC', absent[0] ?? 'Every topic is excluded');
    for (const text of absent) if (!this.#reported.has(text)) log.warn({}, text);
    this.#reported = new Set(absent);
    if (once) this.#ends ??= await cluster.offsets(all, 'latest');

    const group = shared && !dryRun ? this.#group : undefined;
    if (!group && !dryRun) this.#mirror.partitions = all;
    // With no start option nothing is stored yet: the loop must still be able to refuse tables that have rows.
    if (position === null && start.kind !== 'default') {
      stored = await firstMarks(context, all, start, clock.now());
      yield [{ kind: 'commit', position: new PositionWriter(stored).position, time: null, urgent: true }];
      // Another member may have stored its own start first.
      if (group) throw kafkaError('KAFKA_REBALANCED', 'The start has been chosen');
    }
    if (group && !group.isSettledOn(topics)) {
      await this.#briefly(this.#mirror.settled());
      this.#mirror.partitions = [];
      await group.join(topics, signal);
      // The others committed before they joined, which may have been after this position was read.
      throw kafkaError('KAFKA_REBALANCED', 'The group has dealt out the partitions');
    }

    const mine = all.filter(({ name }) => group?.assigned.has(name) ?? true);
    const marks = await resumedMarks(context, mine, stored);
    if (!dryRun) this.#mirror.partitions = mine;
    this.#mirror.show(position);
    const registry = kafka.registry && new Registry(kafka, kafka.registry.url, signal);
    const messages = this.#messages(state, log, registry, start.kind !== 'default');
    const outbox = new Outbox(new PositionWriter([...stored, ...marks]), messages.unsent, clock);
    // The same for every member: one that recalled more would drop the rest of the repeats that another began to apply.
    const memory = Math.max(LEAST_MEMORY, Math.ceil(MEMORY / all.length));
    const parts = { messages, recalled: this.#messages(state, silentLog, registry), outbox, log, memory };
    const readers = mine.map((each) => {
      const until = once ? (this.#ends?.get(each.name) ?? 0) : Number.POSITIVE_INFINITY;
      return new PartitionReader(each, marks.get(each.name) as Mark, until, parts);
    });
    const onHeard = () => {
      this.#lastHeardAt = clock.now();
    };
    yield* new Reader(readers, { ...context, clock, signal, once, topics, group, messages, outbox, onHeard }).events();
  }

  #messages(state: State, log: Log, registry: Registry | undefined, mayHaveRows = false): Messages {
    const { selection, kafka } = this.#options;
    const { timeZone, placeholder, partitionedBy } = kafka;
    return new Messages({ selection, log, state, timeZone, placeholder, partitionedBy, mayHaveRows }, registry);
  }

  async #briefly(work: Promise<void>): Promise<void> {
    const done = new AbortController();
    void work.then(() => done.abort());
    await this.#options.clock.sleep(FAREWELL_MS, done.signal);
  }
}
