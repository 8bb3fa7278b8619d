import { heartbeatV4, joinGroupV9, leaveGroupV5, offsetCommitV8, syncGroupV5 } from '@platformatic/kafka';
import type { Clock } from '../../core/clock.ts';
import { digestOf } from '../../core/digest.ts';
import { FirnError } from '../../core/error.ts';
import type { Log } from '../../core/log.ts';
import { deal, partitionsIn, subscriptionOf, topicsIn } from './assignment.ts';
import { byTopic, Cluster, layoutOf, type Partition, RETRY_MS, type Topic } from './cluster.ts';
import { kafkaError } from './errors.ts';
import { Link } from './link.ts';
import { nameOfCode, refusalOf } from './refusal.ts';
import type { KafkaSettings } from './settings.ts';

/** How long the others wait for a member to commit what it has. One that takes longer is fenced by the checkpoint. */
const REBALANCE_MS = 300_000;
const MAX_HEARTBEAT_MS = 3000;
const PROTOCOL_TYPE = 'consumer';
const NO_GENERATION = -1;
/** The answers that tell a member to join again. */
const REJOIN = /^(MEMBER_ID_REQUIRED|REBALANCE_IN_PROGRESS|ILLEGAL_GENERATION|UNKNOWN_MEMBER_ID)$/;

/**
 * The consumer group. It only spreads the work and shows the offsets to lag tools: the checkpoint alone decides what
 * is applied. It outlives reads, and its heartbeats go on while a slow target pauses one.
 */
export class Group {
  /** The assignment no longer holds, or there has been none. */
  isStale = true;
  /** As `topic:partition`. */
  assigned: ReadonlySet<string> = new Set();
  readonly #kafka: KafkaSettings;
  readonly #clock: Clock;
  readonly #log: Log;
  readonly #cluster: Cluster;
  /** A broker admits only members that agree on it, so two pipelines cannot each end up with half of the rows. */
  readonly #protocol: string;
  #coordinator: Link | undefined;
  #member = '';
  #generation = NO_GENERATION;
  #layout: string | undefined;
  #beating = new AbortController();

  constructor(kafka: KafkaSettings, pipeline: string, clock: Clock, log: Log) {
    this.#kafka = kafka;
    this.#clock = clock;
    this.#log = log;
    this.#cluster = new Cluster(kafka, clock);
    this.#protocol = `firn-${digestOf(pipeline, 12)}`;
  }

  isSettledOn(topics: readonly Topic[]): boolean {
    return !this.isStale && this.#layout === layoutOf(topics);
  }

  async join(topics: readonly Topic[], signal: AbortSignal): Promise<void> {
    const { sessionMs, timeoutMs, group } = this.#kafka;
    this.isStale = true;
    this.#beating.abort();
    const began = this.#clock.now();
    while (!signal.aborted) {
      const code = await this.#cluster.persist(() =>
        signal.aborted ? Promise.resolve(0) : this.#round(topics, signal),
      );
      const answer = nameOfCode(code);
      if (code === 0) return;
      if (answer === 'UNKNOWN_MEMBER_ID') this.#member = '';
      // The other may be a process that was killed, whose session has yet to end.
      if (answer === 'INCONSISTENT_GROUP_PROTOCOL' && this.#clock.now() - began > sessionMs + timeoutMs / 6) {
        throw kafkaError('KAFKA_GROUP', 'Another application or pipeline is using the group', {
          place: `group ${group}`,
        });
      }
      if (answer !== 'MEMBER_ID_REQUIRED') await this.#clock.sleep(RETRY_MS, signal);
    }
  }

  /** Returns false if the group has moved on without this member. A process that is no member may commit to an empty group. */
  async commit(offsets: ReadonlyMap<Partition, number>): Promise<boolean> {
    const topics = byTopic([...offsets.keys()], (partition) => ({
      partitionIndex: partition.index,
      committedOffset: BigInt(offsets.get(partition) as number),
      committedLeaderEpoch: -1,
      committedMetadata: '',
    }));
    const code = await this.#ask(async (link) => {
      const answer = await link.ask(
        offsetCommitV8.api,
        this.#kafka.group,
        this.#generation,
        this.#member,
        null,
        topics,
      );
      return (
        answer.topics.flatMap(({ partitions }) => partitions).find(({ errorCode }) => errorCode !== 0)?.errorCode ?? 0
      );
    });
    return code === 0;
  }

  async leave(): Promise<void> {
    this.#beating.abort();
    const members = [{ memberId: this.#member, groupInstanceId: null, reason: 'firn is stopping' }];
    // If this fails, the session ends by itself.
    if (this.#member)
      await this.#ask(async (link) => (await link.ask(leaveGroupV5.api, this.#kafka.group, members)).errorCode).catch(
        () => {},
      );
  }

  close(): void {
    this.#beating.abort();
    this.#cluster.close();
  }

  /** One attempt to join. A broker answers when all members have come, so it has a connection of its own. */
  #round(topics: readonly Topic[], signal: AbortSignal): Promise<number> {
    const { group, sessionMs, timeoutMs } = this.#kafka;
    const layout = layoutOf(topics);
    // Only a subscription that differs makes the broker ask the leader for a new assignment.
    const protocols = [{ name: this.#protocol, metadata: subscriptionOf(topics, digestOf(layout, 12)) }];
    return this.#ask(async ({ address }) => {
      const link = new Link(address, this.#kafka, REBALANCE_MS + timeoutMs);
      const close = () => link.close();
      signal.addEventListener('abort', close);
      try {
        signal.throwIfAborted();
        const joined = await link.ask(
          joinGroupV9.api,
          group,
          sessionMs,
          REBALANCE_MS,
          this.#member,
          null,
          PROTOCOL_TYPE,
          protocols,
        );
        this.#member = joined.memberId || this.#member;
        if (joined.errorCode !== 0) return joined.errorCode;
        const hands = await this.#deal(joined.members);
        const synced = await link.ask(
          syncGroupV5.api,
          group,
          joined.generationId,
          this.#member,
          null,
          PROTOCOL_TYPE,
          this.#protocol,
          hands,
        );
        if (synced.errorCode !== 0) return synced.errorCode;
        [this.#generation, this.#layout, this.isStale] = [joined.generationId, layout, false];
        this.assigned = new Set(partitionsIn(synced.assignment));
        this.#log.info({ group, generation: this.#generation, partitions: this.assigned.size }, 'joined the group');
        void this.#beat();
        return 0;
      } finally {
        signal.removeEventListener('abort', close);
        close();
      }
    });
  }

  /** Only the leader is told of the members. */
  async #deal(members: readonly { memberId: string; metadata: Buffer | null }[]) {
    if (members.length === 0) return [];
    const wishes = new Map(members.map(({ memberId, metadata }) => [memberId, metadata ? topicsIn(metadata) : []]));
    const topics = await this.#cluster.describe([...new Set([...wishes.values()].flat())]);
    return [...deal(wishes, topics)].map(([memberId, assignment]) => ({ memberId, assignment }));
  }

  async #beat(): Promise<void> {
    this.#beating = new AbortController();
    const { signal } = this.#beating;
    const { group, sessionMs } = this.#kafka;
    while (!signal.aborted) {
      const code = await this.#ask(
        async (link) => (await link.ask(heartbeatV4.api, group, this.#generation, this.#member, null)).errorCode,
      )
        // An outage passes, or ends the session. Any other failure is met again in joining, and reported there.
        .catch((error) => (error instanceof FirnError && error.retry ? 0 : -1));
      if (code !== 0 && !signal.aborted) this.isStale = true;
      await this.#clock.sleep(Math.min(sessionMs / 10, MAX_HEARTBEAT_MS), signal);
    }
  }

  /** Returns 0, or a code that concerns membership. Any other is thrown, and the coordinator is then looked up again. */
  async #ask(request: (coordinator: Link) => Promise<number>): Promise<number> {
    const { group } = this.#kafka;
    try {
      this.#coordinator ??= this.#cluster.link(await this.#cluster.coordinator(group));
      const code = await request(this.#coordinator);
      const name = nameOfCode(code);
      if (code === 0 || REJOIN.test(name) || name === 'INCONSISTENT_GROUP_PROTOCOL') return code;
      throw refusalOf(code, `group ${group}`);
    } catch (error) {
      this.#coordinator = undefined;
      throw error;
    }
  }
}
