import pRetry from 'p-retry';
import { asFirnError } from '../../core/error.ts';
import type { Position } from '../../core/event.ts';
import type { Log } from '../../core/log.ts';
import { isRetriable } from './broker-errors.ts';
import { type Partition, RETRY_MS } from './cluster.ts';
import type { ConsumerGroup } from './consumer-group.ts';
import { parsePosition } from './position.ts';

/** The first commit to a cluster creates its offsets topic, and commits fail until that topic is ready. */
const RETRIES = 11;

/**
 * Commits the checkpoint's offsets to the consumer group, so that tools can show the lag. firn never reads them back,
 * so a failure here is only logged.
 */
export class OffsetCommitter {
  /** The partitions that this process reads. A position may be out of date for the others. */
  partitions: readonly Partition[] = [];
  readonly #group: ConsumerGroup;
  readonly #isMember: boolean;
  readonly #log: Log;
  #next: Map<Partition, number> | undefined;
  #sending: Promise<void> | undefined;
  #lastFailure: string | undefined;

  constructor(group: ConsumerGroup, isMember: boolean, log: Log) {
    this.#group = group;
    this.#isMember = isMember;
    this.#log = log;
  }

  /**
   * Commits in the background, so that a slow coordinator holds up no batch. A newer position replaces an unsent one.
   */
  commit(position: Position | null): void {
    const positions = parsePosition(position);
    const offsets = this.partitions.flatMap((partition): [Partition, number][] => {
      const progress = positions.get(partition.name);
      return progress?.topicId === partition.topic.id ? [[partition, progress.offset]] : [];
    });
    if (offsets.length === 0) return;
    this.#next = new Map(offsets);
    this.#sending ??= this.#sendAll();
  }

  /** Resolves when no commit is in flight. */
  async idle(): Promise<void> {
    await this.#sending;
  }

  async #sendAll(): Promise<void> {
    for (let offsets = this.#next; offsets; offsets = this.#next) {
      this.#next = undefined;
      const failure = await this.#send(offsets);
      if (failure && failure !== this.#lastFailure)
        this.#log.warn({}, `The consumer group's offsets are out of date: ${failure}`);
      this.#lastFailure = failure;
    }
    this.#sending = undefined;
  }

  /** Returns the reason, if the offsets could not be committed. */
  async #send(offsets: Map<Partition, number>): Promise<string | undefined> {
    try {
      const isAccepted = await pRetry(() => this.#group.commit(offsets), {
        retries: RETRIES,
        minTimeout: RETRY_MS,
        factor: 1,
        // Only a broker's own answer is retried. An error with a cause is a failed connection, which took its time.
        shouldRetry: ({ error }) => isRetriable(error) && !error.cause,
      });
      // A member's commit is refused during a rebalance, and it commits again afterwards.
      return isAccepted || this.#isMember ? undefined : 'other consumers are using the group';
    } catch (error) {
      return asFirnError(error).message;
    }
  }
}
