import type { Micros, SourceEvent } from '../../core/event.ts';
import type { Log } from '../../core/log.ts';
import { type Decoded, placeOfRecord } from '../formats/record.ts';
import type { Batch, Message } from './batches.ts';
import type { Partition } from './cluster.ts';
import type { Wanted } from './fetch.ts';
import type { Messages } from './messages.ts';
import type { Outbox } from './outbox.ts';
import type { Mark } from './position.ts';
import type { Verdict } from './repeats.ts';
import { Seen, sequenceOf } from './seen.ts';

/** What an event takes beside its images, about. */
const EVENT_BYTES = 300;

export interface PartitionContext {
  readonly messages: Messages;
  /** For records that are only read again to be remembered, so that they leave no trace on the tables' definitions. */
  readonly recalled: Messages;
  readonly outbox: Outbox;
  readonly log: Log;
  /** How many changes are remembered. */
  readonly memory: number;
}

/**
 * Follows one partition. Neighbouring changes of one source transaction commit together, and wait here until the next
 * transaction or a quiet spell shows that they are all. Those too large to wait are spilled: they go out as they come,
 * and no other partition may be read until they end.
 */
export class PartitionReader {
  readonly partition: Partition;
  /** Of the waiting events. */
  bytes = 0;
  isSpilled = false;
  /** With `--once`, it has reached its end. */
  isDone: boolean;
  /** When its last record came, and since when its fetches have failed. */
  heardAt = 0;
  failingSince: number | undefined;

  readonly #context: PartitionContext;
  readonly #until: number;
  /** After the last record that has been taken. */
  #offset: number;
  #epoch: number;
  #committed: number;
  #latest: Micros;

  #isOpen = false;
  #waiting: SourceEvent[] = [];
  #group: string | undefined;
  #time: Micros | null = null;
  #heldDelete: Decoded | undefined;

  #seen: Seen;
  /** The key of the record before, if that was a delete. */
  #deletedKey: Buffer | null | undefined;
  /** Until the records before this read have been recalled: the latest commit time among them. */
  #unrecalled: Micros | undefined;
  /** While they are being recalled, the next of them. */
  #recalling: number | undefined;
  #wasRepeat = false;
  #warnedOfTwins = false;

  constructor(partition: Partition, from: Mark, until: number, context: PartitionContext) {
    this.partition = partition;
    this.#context = context;
    this.#until = until;
    this.#offset = this.#committed = from.offset;
    this.#epoch = from.epoch;
    this.#latest = from.time;
    this.#unrecalled = from.offset > 0 ? from.time : undefined;
    this.#seen = new Seen(context.memory);
    // A checkpoint beyond the end may mean that the log was cut back, which only a fetch can tell.
    this.isDone = from.offset === until;
  }

  get wanted(): Wanted {
    const { partition } = this;
    return this.#recalling === undefined
      ? { partition, offset: this.#offset, epoch: this.#epoch }
      : { partition, offset: this.#recalling, epoch: -1 };
  }

  /** The offset of the first record that has yet to be taken. */
  get offset(): number {
    return this.#offset;
  }

  /** Returns whether the batch after it is wanted too. `firstOffset` is that of the partition's oldest record. */
  take(batch: Batch, firstOffset: number): boolean {
    if (this.#recalling !== undefined) return this.#recall(batch);
    for (const message of batch.messages) {
      if (!this.#accept(message, batch, firstOffset)) return false;
    }
    [this.#offset, this.#epoch] = [batch.end, batch.epoch];
    return true;
  }

  /** Sends on what need not wait: a spilled transaction's events, or an offset that has passed no change. */
  flush(): void {
    if (this.isSpilled) this.spill();
    else if (!this.#isOpen) this.settle();
  }

  spill(): void {
    this.isSpilled = true;
    this.#context.outbox.add(this.#waiting);
    [this.#waiting, this.bytes] = [[], 0];
  }

  /** Ends the open transaction. */
  settle(): void {
    this.isDone ||= this.#offset >= this.#until;
    if (this.#offset === this.#committed && !this.#isOpen) return;
    this.#release();
    const { outbox } = this.#context;
    const { name, topic } = this.partition;
    outbox.add(this.#waiting);
    outbox.commit(
      name,
      { offset: this.#offset, topicId: topic.id, epoch: this.#epoch, width: topic.width, time: this.#latest },
      this.#time,
    );
    this.#waiting.length = this.bytes = 0;
    this.#isOpen = this.isSpilled = false;
    this.#time = null;
    this.#committed = this.#offset;
  }

  /** Goes on from another offset, as the one asked for is not there. */
  seek(offset: number): void {
    if (this.#recalling !== undefined && offset <= this.#offset) {
      this.#recalling = offset < this.#offset ? offset : undefined;
      return;
    }
    [this.#offset, this.#epoch, this.#recalling, this.#deletedKey] = [offset, -1, undefined, undefined];
    // What was missed may be among the changes that are sent again, and what followed it must then be applied again too.
    [this.#seen, this.#unrecalled] = [new Seen(this.#context.memory), undefined];
    this.settle();
  }

  #accept(message: Message, batch: Batch, firstOffset: number): boolean {
    const isTombstone = !message.value?.length;
    // Whether it follows its delete is not known yet.
    if (isTombstone && this.#deletedKey === undefined && this.#beginRecall(firstOffset)) return false;
    const record = this.#isEcho(message)
      ? undefined
      : this.#context.messages.decode(this.partition, message, this.#heldDelete);
    if (record) {
      const time = record.transaction?.time ?? 0;
      const mayRepeat = time <= (this.#unrecalled ?? -1) && record.event && sequenceOf(record) !== undefined;
      if (mayRepeat && this.#beginRecall(firstOffset)) return false;
      if (this.#isOpen && !record.joined && this.#beginsAnother(record)) this.settle();
    }
    if (!this.#isOpen && message.offset >= this.#until) {
      this.settle();
      this.isDone = true;
      return false;
    }
    [this.#offset, this.#epoch] = [message.offset + 1, batch.epoch];
    const verdict = this.#judge(message, record, batch);
    if (record && verdict !== 'repeat') this.#add(record);
    if (record?.event) this.#report(verdict, message);
    return true;
  }

  #add(record: Decoded): void {
    const { boundary, transaction, event, group } = record;
    if (record.joined) this.#heldDelete = undefined;
    else if (event) this.#release();
    if (transaction) {
      this.#group = group;
      this.#time = transaction.time;
      this.#latest = Math.max(this.#latest, transaction.time ?? 0);
    }
    if (record.pairing !== undefined) this.#heldDelete = record;
    else if (event) this.#hold(event);

    // A record too broken to say where it belongs stays with the open transaction.
    const isGrouped = transaction ? group !== undefined : this.#isOpen;
    const goesOn = boundary ? boundary === 'first' || boundary === 'middle' : isGrouped;
    if (event) this.#isOpen = true;
    if (this.#isOpen && !goesOn && !this.#heldDelete) this.settle();
  }

  /** A transaction's first or last record may be in another partition, so its marks alone cannot be waited for. */
  #beginsAnother({ boundary, transaction, group }: Decoded): boolean {
    if (boundary === 'first' || boundary === 'only') return true;
    return transaction !== undefined && (group !== this.#group || (group === undefined && !boundary));
  }

  #hold(event: SourceEvent): void {
    this.#waiting.push(event);
    this.bytes += EVENT_BYTES;
    if ('after' in event) this.bytes += (event.before?.length ?? 0) + (event.after?.length ?? 0);
    else if ('raw' in event) this.bytes += event.raw.length;
  }

  #release(): void {
    if (this.#heldDelete?.event) this.#hold(this.#heldDelete.event);
    this.#heldDelete = undefined;
  }

  /** A tombstone that only says again what the delete before it said. */
  #isEcho({ key, value }: Message): boolean {
    return !value?.length && (!key || this.#deletedKey?.equals(key) === true);
  }

  #judge({ key }: Message, record: Decoded | undefined, { producer }: Batch): Verdict {
    this.#deletedKey = key && record?.operation === 'delete' ? Buffer.from(key) : null;
    return record ? this.#seen.judge(key, record, producer) : 'new';
  }

  #report(verdict: Verdict, { offset }: Message): void {
    const { log } = this.#context;
    const place = () => placeOfRecord({ file: this.partition.name, offset });
    if (verdict === 'repeat' && !this.#wasRepeat)
      log.info({ place: place() }, 'Dropping records that were written twice');
    if (verdict === 'twin' && !this.#warnedOfTwins) {
      this.#warnedOfTwins = true;
      const fix =
        "Set enable.idempotence=true on the connector's producer, so that a repeat can be told from an equal row.";
      log.warn(
        { place: place(), fix },
        'A change to a table with no key is just like the one before, and is applied again',
      );
    }
    this.#wasRepeat = verdict === 'repeat';
  }

  /** Returns whether there is anything to recall. If so, reading goes back, and comes to the present record again. */
  #beginRecall(firstOffset: number): boolean {
    const from = Math.max(firstOffset, this.#offset - this.#context.memory);
    const isNeeded = this.#unrecalled !== undefined && from < this.#offset;
    this.#unrecalled = undefined;
    if (isNeeded) [this.#recalling, this.#seen] = [from, new Seen(this.#context.memory)];
    return isNeeded;
  }

  #recall(batch: Batch): boolean {
    const { recalled } = this.#context;
    for (const message of batch.messages) {
      if (message.offset >= this.#offset) break;
      this.#judge(message, this.#isEcho(message) ? undefined : recalled.decode(this.partition, message), batch);
    }
    this.#recalling = batch.end < this.#offset ? batch.end : undefined;
    return this.#recalling !== undefined;
  }
}
