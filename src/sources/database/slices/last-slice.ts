import type { Change, Position, SourceEvent } from '../../../core/event.ts';
import type { EventSpool } from '../event-spool.ts';
import type { SliceSnapshot } from './driver.ts';

/** A table's changes from the start of its last slice. Those that the slice's snapshot lacks follow the publish. */
export class LastSliceChanges {
  readonly #spool: EventSpool;
  /** How many changes had come by each commit, and the first of those since the commit before. */
  readonly #commits: { readonly position: Position; readonly count: number; readonly first: Change }[] = [];
  /** The first change since the last of those commits. */
  #first: Change | undefined;
  #committedCount = 0;

  constructor(spool: EventSpool) {
    this.#spool = spool;
  }

  /** How many commits it holds in memory. */
  get commits(): number {
    return this.#commits.length;
  }

  add(change: Change): void {
    this.#spool.push(change);
    this.#first ??= { ...change, before: null, after: null };
  }

  commit(position: Position | null): void {
    this.#committedCount = this.#spool.count;
    if (position === null || !this.#first) return;
    this.#commits.push({ position, count: this.#committedCount, first: this.#first });
    this.#first = undefined;
  }

  abort(): void {
    this.#spool.withdraw(this.#committedCount);
  }

  /** Once the stream has reached the snapshot: whether it is certain which of the changes that holds. */
  canSplitAt(snapshot: SliceSnapshot<unknown>): boolean {
    const next = this.#commits.find(({ position }) => !snapshot.holds(position))?.first ?? this.#first;
    return !next || (snapshot.precedes?.(next) ?? true);
  }

  /**
   * The changes that the snapshot lacks. If they `areRepeats`, the target has their versions already. They then join
   * the transaction of the publish, so that a history gains only their result.
   */
  async *after(snapshot: SliceSnapshot<unknown>, areRepeats: boolean): AsyncGenerator<readonly SourceEvent[]> {
    const { transaction } = snapshot;
    const held = this.#commits.findLast(({ position }) => snapshot.holds(position))?.count ?? 0;
    for await (const changes of this.#spool.drain(held))
      yield areRepeats ? changes.map((change) => ({ ...change, transaction })) : changes;
  }

  discard(): void {
    this.#spool.discard();
  }
}
