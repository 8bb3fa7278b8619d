import type { Clock } from '../../core/clock.ts';
import type { Change } from '../../core/event.ts';
import { Cells } from '../../core/image.ts';
import { qualifiedName } from '../../core/table.ts';
import type { Cluster, Partition } from './cluster.ts';
import { type GapContext, handleGap } from './gaps.ts';
import type { PartitionPosition } from './position.ts';
import type { RecordBatch } from './record-batches.ts';

export interface CompactionContext extends GapContext {
  readonly cluster: Cluster;
  readonly clock: Clock;
}

/**
 * Decides whether the records that log compaction has removed from one partition matter. Compaction keeps the last
 * record of each key, which is enough except in two cases: that record was a tombstone and has expired too, or it is an
 * update that leaves out a value which only a removed record had.
 */
export class CompactionCheck {
  /** Both as in `PartitionPosition`. */
  writtenAt: number;
  compactedUntil: number;
  readonly #partition: Partition;
  readonly #context: CompactionContext;
  readonly #cells = new Cells();
  #tombstoneRetention: Promise<number | undefined> | undefined;
  #hasAllowedGap = false;

  constructor(partition: Partition, from: PartitionPosition, context: CompactionContext) {
    this.#partition = partition;
    this.#context = context;
    this.writtenAt = from.writtenAt;
    this.compactedUntil = from.compactedUntil;
  }

  /** Call it before taking a batch that `followsRemoved`. `logEnd` is where the partition ends now. */
  async checkRemoved(offset: number, logEnd: number): Promise<void> {
    const { cluster, clock } = this.#context;
    this.compactedUntil = Math.max(this.compactedUntil, logEnd);
    this.#tombstoneRetention ??= cluster.tombstoneRetention(this.#partition.topic);
    const retentionMs = await this.#tombstoneRetention;
    const removed = `Compaction removed records from offset ${offset} on before firn read them`;
    if (retentionMs === undefined) {
      const fix = 'Grant DESCRIBE_CONFIGS on the topic.';
      this.#gap(`${removed}, and firn may not read delete.retention.ms to rule out that a delete was among them`, fix);
    } else if (clock.now() - this.writtenAt > retentionMs) {
      this.#gap(`${removed}, and firn is more than delete.retention.ms behind, so a delete may be lost`);
    }
  }

  /** Call it after taking a whole batch. */
  passed({ writtenAt }: RecordBatch): void {
    this.writtenAt = Math.max(this.writtenAt, writtenAt);
  }

  /** Whether an earlier record with the key of the one at `offset` may have been removed unread. */
  mayLackEarlier(offset: number): boolean {
    return offset < this.compactedUntil;
  }

  checkChange({ kind, table, after }: Change, offset: number): void {
    if (kind !== 'update' || !after || !this.mayLackEarlier(offset)) return;
    if (this.#cells.load(after).filled >= table.columns.length) return;
    this.#gap(
      `The update of ${qualifiedName(table)} at offset ${offset} leaves out a value, and compaction may have removed the record that had it`,
    );
  }

  #gap(message: string, fix?: string): void {
    if (!this.#hasAllowedGap) handleGap(this.#context, this.#partition, message, fix);
    this.#hasAllowedGap = true;
  }
}
