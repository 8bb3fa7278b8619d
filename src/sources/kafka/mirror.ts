import type { Clock } from '../../core/clock.ts';
import { asFirnError } from '../../core/error.ts';
import type { Position } from '../../core/event.ts';
import type { Log } from '../../core/log.ts';
import { type Partition, RETRY_MS } from './cluster.ts';
import type { Group } from './group.ts';
import { marksOf } from './position.ts';
import { isOutage } from './refusal.ts';

/** The first commit to a cluster makes the topic that holds offsets, and fails until that is there. */
const ATTEMPTS = 12;

/** Copies stored offsets to the consumer group, for lag tools. firn never reads them, so no failure here stops it. */
export class Mirror {
  /** Those that this process reads. What a position says of the others may be out of date. */
  partitions: readonly Partition[] = [];
  readonly #group: Group;
  readonly #isMember: boolean;
  readonly #clock: Clock;
  readonly #log: Log;
  #next: Map<Partition, number> | undefined;
  #sending: Promise<void> | undefined;
  #lastFailure: string | undefined;

  constructor(group: Group, isMember: boolean, clock: Clock, log: Log) {
    this.#group = group;
    this.#isMember = isMember;
    this.#clock = clock;
    this.#log = log;
  }

  /** It does not wait, so that a slow coordinator holds up no batch. */
  show(position: Position | null): void {
    const marks = marksOf(position);
    const offsets = this.partitions.flatMap((partition): [Partition, number][] => {
      const mark = marks.get(partition.name);
      return mark?.topicId === partition.topic.id ? [[partition, mark.offset]] : [];
    });
    if (offsets.length === 0) return;
    this.#next = new Map(offsets);
    this.#sending ??= this.#sendAll();
  }

  async settled(): Promise<void> {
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

  async #send(offsets: Map<Partition, number>): Promise<string | undefined> {
    for (let attempt = 1; ; attempt++) {
      try {
        return (await this.#group.commit(offsets)) || this.#isMember
          ? undefined
          : 'other consumers are using the group';
      } catch (error) {
        if (!isOutage(error) || error.cause || attempt === ATTEMPTS) return asFirnError(error).message;
        await this.#clock.sleep(RETRY_MS);
      }
    }
  }
}
