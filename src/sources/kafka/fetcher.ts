import type { Clock } from '../../core/clock.ts';
import { asFirnError, type FirnError } from '../../core/error.ts';
import { type Cluster, leaderless, RETRY_MS } from './cluster.ts';
import { type Fetched, fetchApi, type Wanted } from './fetch.ts';
import { addressOf, Link } from './link.ts';
import { refusalOf } from './refusal.ts';
import type { BrokerAddress, KafkaSettings } from './settings.ts';

/** How long a broker holds a fetch that finds nothing. It sets the pace of everything that waits for quiet. */
const WAIT_MS = 500;

/** What came of asking for one partition. */
export interface Outcome {
  readonly wanted: Wanted;
  readonly result: Fetched | FirnError;
  readonly at: number;
}

/** Keeps one fetch under way at each leader. Nothing is asked for until the last answer has been taken. */
export class Fetcher {
  readonly #cluster: Cluster;
  readonly #kafka: KafkaSettings;
  readonly #clock: Clock;
  readonly #waitMs: number;
  readonly #links = new Map<string, Link>();
  /** The links and the partitions whose answers have not been taken. */
  readonly #busy = new Set<Link | string>();
  readonly #answers: { readonly link: Link; readonly asked: Wanted[]; readonly outcomes: Outcome[] }[] = [];
  #alarm = new AbortController();

  constructor(cluster: Cluster, kafka: KafkaSettings, clock: Clock) {
    this.#cluster = cluster;
    this.#kafka = kafka;
    this.#clock = clock;
    this.#waitMs = Math.min(WAIT_MS, kafka.quietMs);
  }

  /** The next broker's answer, or nothing after a short while. */
  async next(all: readonly Wanted[]): Promise<Outcome[]> {
    const byLink = new Map<Link, Wanted[]>();
    const lost: Outcome[] = [];
    for (const wanted of all.filter(({ partition }) => !this.#busy.has(partition.name))) {
      const leader = this.#cluster.leaderOf(wanted.partition);
      const link = leader && this.#link(leader);
      if (!link) lost.push({ wanted, result: leaderless(wanted.partition), at: this.#clock.now() });
      else if (byLink.has(link)) byLink.get(link)?.push(wanted);
      else if (!this.#busy.has(link)) byLink.set(link, [wanted]);
    }
    for (const [link, asked] of byLink) void this.#fetch(link, asked);
    if (this.#answers.length === 0) {
      this.#alarm = new AbortController();
      await this.#clock.sleep(RETRY_MS, this.#alarm.signal);
    }
    const answer = this.#answers.shift();
    if (!answer) return lost;
    this.#busy.delete(answer.link);
    for (const { partition } of answer.asked) this.#busy.delete(partition.name);
    return [...answer.outcomes, ...lost];
  }

  close(): void {
    for (const link of this.#links.values()) link.close();
    this.#alarm.abort();
  }

  /** A broker serves a connection's requests one by one, so a fetch that waits has a connection to itself. */
  #link(address: BrokerAddress): Link {
    const key = addressOf(address);
    const link = this.#links.get(key) ?? new Link(address, this.#kafka, this.#kafka.timeoutMs + this.#waitMs);
    this.#links.set(key, link);
    return link;
  }

  async #fetch(link: Link, asked: Wanted[]): Promise<void> {
    this.#busy.add(link);
    for (const { partition } of asked) this.#busy.add(partition.name);
    let outcomes: Outcome[];
    try {
      const { errorCode, partitions } = await link.ask(fetchApi, this.#waitMs, asked);
      if (errorCode !== 0) throw refusalOf(errorCode, addressOf(link.address));
      const byId = new Map(asked.map((each) => [`${each.partition.topic.id}:${each.partition.index}`, each]));
      const at = this.#clock.now();
      outcomes = partitions.flatMap((result) => {
        const wanted = byId.get(`${result.topicId}:${result.index}`);
        return wanted ? [{ wanted, result, at }] : [];
      });
    } catch (error) {
      outcomes = asked.map((wanted) => ({ wanted, result: asFirnError(error), at: this.#clock.now() }));
    }
    this.#answers.push({ link, asked, outcomes });
    this.#alarm.abort();
  }
}
