import type { Clock } from '../../core/clock.ts';
import { FirnError } from '../../core/error.ts';
import type { SourceEvent } from '../../core/event.ts';
import { batchesOf } from './batches.ts';
import { layoutOf, RETRY_MS, type Topic } from './cluster.ts';
import { kafkaError } from './errors.ts';
import type { Fetched } from './fetch.ts';
import { Fetcher, type Outcome } from './fetcher.ts';
import type { Group } from './group.ts';
import type { Messages } from './messages.ts';
import type { Outbox } from './outbox.ts';
import type { PartitionReader } from './partition.ts';
import { isOutage, nameOfCode, refusalOf } from './refusal.ts';
import { meetGap, outOfRange, type StartContext } from './start.ts';

/** How much of one partition's open transaction may wait, and how much of all. */
const [WAITING_BYTES, ALL_WAITING_BYTES] = [4 << 20, 16 << 20];

export interface ReaderContext extends StartContext {
  readonly clock: Clock;
  readonly signal: AbortSignal;
  readonly once: boolean;
  readonly topics: readonly Topic[];
  readonly group: Group | undefined;
  readonly messages: Messages;
  readonly outbox: Outbox;
  onHeard(): void;
}

/** One read of a fixed set of partitions. When the set should change it ends, and the loop begins another. */
export class Reader {
  readonly #context: ReaderContext;
  /** By name. One that has been served goes to the end, as a broker serves them in order until its answer is full. */
  readonly #partitions: Map<string, PartitionReader>;
  #spilled: PartitionReader | undefined;
  #refreshAt: number;
  #hasNewLayout = false;

  constructor(partitions: readonly PartitionReader[], context: ReaderContext) {
    this.#context = context;
    this.#partitions = new Map(partitions.map((each) => [each.partition.name, each]));
    this.#refreshAt = context.clock.now() + context.kafka.refreshMs;
  }

  async *events(): AsyncGenerator<readonly SourceEvent[]> {
    const { cluster, kafka, clock, signal, once, group } = this.#context;
    const fetcher = new Fetcher(cluster, kafka, clock);
    try {
      while (!signal.aborted) {
        if (clock.now() >= this.#refreshAt) await this.#refresh();
        const active = this.#spilled ? [this.#spilled] : [...this.#partitions.values()].filter(({ isDone }) => !isDone);
        // A spilled transaction is finished first, or one that takes long might never be.
        if (!this.#spilled && group?.isStale) throw kafkaError('KAFKA_REBALANCED', 'The group is being rebalanced');
        if (!this.#spilled && this.#hasNewLayout)
          throw kafkaError('KAFKA_REBALANCED', 'The topics or their partitions have changed');
        if (once && active.length === 0) return;
        for (const outcome of await fetcher.next(active.map(({ wanted }) => wanted))) yield* this.#take(outcome);
        this.#limitWaiting();
        yield* this.#drain();
      }
    } catch (error) {
      yield* this.#drain();
      throw error;
    } finally {
      fetcher.close();
    }
  }

  async *#take({ wanted, result, at }: Outcome): AsyncGenerator<readonly SourceEvent[]> {
    const { kafka, messages, signal } = this.#context;
    const { name } = wanted.partition;
    const reader = this.#partitions.get(name) as PartitionReader;
    // An answer that is passed over is asked for again later.
    if ((this.#spilled ?? reader) !== reader || reader.wanted.offset !== wanted.offset) return;
    if (result instanceof FirnError || result.errorCode !== 0 || result.divergesAt !== undefined)
      await this.#recover(reader, result);
    else {
      this.#context.onHeard();
      reader.failingSince = undefined;
      for (const batch of batchesOf(result, wanted.offset, name)) {
        await messages.prepare(batch.messages);
        reader.heardAt = at;
        const goesOn = reader.take(batch, result.firstOffset);
        if (reader.isSpilled || reader.bytes > WAITING_BYTES) reader.spill();
        this.#spilled = reader.isSpilled ? reader : undefined;
        yield* this.#drain();
        if (!goesOn || signal.aborted) break;
      }
      if (reader.heardAt === at && this.#partitions.delete(name)) this.#partitions.set(name, reader);
      const isQuiet = reader.wanted.offset >= result.stableOffset && at - reader.heardAt >= kafka.quietMs;
      if (isQuiet) reader.settle();
      else reader.flush();
    }
    this.#spilled = reader.isSpilled ? reader : undefined;
  }

  *#drain(): Generator<readonly SourceEvent[]> {
    const events = this.#context.outbox.take(!this.#spilled);
    if (events.length > 0) yield events;
  }

  #limitWaiting(): void {
    const all = [...this.#partitions.values()];
    if (this.#spilled || all.reduce((sum, { bytes }) => sum + bytes, 0) <= ALL_WAITING_BYTES) return;
    this.#spilled = all.reduce((largest, each) => (each.bytes > largest.bytes ? each : largest));
    this.#spilled.spill();
  }

  async #recover(reader: PartitionReader, result: Fetched | FirnError): Promise<void> {
    const { cluster, kafka, clock } = this.#context;
    const { partition, offset } = reader;
    if (!(result instanceof FirnError) && result.divergesAt !== undefined) {
      meetGap(
        this.#context,
        partition,
        `The log was rewritten from offset ${result.divergesAt}, and the checkpoint is at ${offset}`,
      );
      return reader.seek(Math.min(result.divergesAt, offset));
    }
    if (!(result instanceof FirnError) && nameOfCode(result.errorCode) === 'OFFSET_OUT_OF_RANGE') {
      const first = (await cluster.offsets([partition], 'earliest')).get(partition.name) as number;
      // Only records that were being recalled have gone.
      if (reader.wanted.offset < first && first <= offset) return reader.seek(first);
      const end = (await cluster.offsets([partition], 'latest')).get(partition.name) as number;
      meetGap(this.#context, partition, outOfRange(offset, first, end));
      return reader.seek(Math.max(first, Math.min(offset, end)));
    }
    // A leader that moves or restarts is no reason to give up what the other partitions have brought.
    const error = result instanceof FirnError ? result : refusalOf(result.errorCode, partition.name);
    reader.failingSince ??= clock.now();
    if (!error.retry || clock.now() - reader.failingSince > kafka.timeoutMs) throw error;
    this.#refreshAt = 0;
  }

  async #refresh(): Promise<void> {
    const { cluster, kafka, clock, signal, once, topics } = this.#context;
    const isRecovering = this.#refreshAt === 0;
    if (isRecovering) await clock.sleep(RETRY_MS, signal);
    try {
      const layout = layoutOf(await cluster.topics());
      this.#context.onHeard();
      if (layout !== layoutOf(topics) && (!once || isRecovering)) this.#hasNewLayout = true;
    } catch (error) {
      // The partitions' own failures tell of an outage, and how long it has lasted.
      if (!isOutage(error) || this.#partitions.size === 0) throw error;
    }
    this.#refreshAt = clock.now() + kafka.refreshMs;
  }
}
