import { join } from 'node:path';
import { type CopiedChunk, countRows } from '../../../core/copy-block.ts';
import { concerning } from '../../../core/error.ts';
import type { Change } from '../../../core/event.ts';
import type { ReadContext } from '../context.ts';
import { EventSpool } from '../event-spool.ts';
import type { SliceDriver, SliceSnapshot } from './driver.ts';
import { LastSliceChanges } from './last-slice.ts';
import { revisionOf } from './revision.ts';
import { LONG_SLICE_MS, type SlicedCopy, type SliceKind } from './sliced-copy.ts';

export type SliceStep<Pos> =
  /** The next rows in the order of the key. */
  | { readonly kind: 'rows'; readonly rows: CopiedChunk }
  /** Changes to rows in the shadow table. */
  | { readonly kind: 'revision'; readonly rows: readonly Change[] }
  /** The revisions for this page of changed keys have all come. */
  | { readonly kind: 'revised'; readonly page: number }
  /** The last slice goes on once the stream has reached its snapshot, and so has shown every changed key. */
  | { readonly kind: 'awaitsStream'; readonly snapshot: SliceSnapshot<Pos> }
  /** After the last slice, the shadow table has exactly the rows of `snapshot`. */
  | { readonly kind: 'complete'; readonly snapshot: SliceSnapshot<Pos>; readonly changes: LastSliceChanges }
  | { readonly kind: 'rowsEnded'; readonly rows: number; readonly tookMs: number }
  | { readonly kind: 'revisionEnded' | 'changed' | 'busy' };

/** Reads a copy's next slice in the background, from a snapshot of its own, no faster than its steps are taken. */
export class SliceRead<Pos> {
  readonly copy: SlicedCopy;
  readonly kind: SliceKind;
  /** Present in the last slice. */
  readonly changes: LastSliceChanges | undefined;
  readonly #context: ReadContext;
  readonly #steps: AsyncGenerator<SliceStep<Pos>, void>;
  #snapshot: SliceSnapshot<Pos> | undefined;
  #ready: { readonly step: SliceStep<Pos> | undefined } | { readonly error: unknown } | undefined;
  #isClosed = false;

  /** Call it between transactions. */
  constructor(context: ReadContext, driver: SliceDriver<Pos>, copy: SlicedCopy) {
    const { spoolFolder, clock } = context;
    this.copy = copy;
    this.kind = copy.nextSlice;
    copy.beginSlice(this.kind);
    this.#context = context;
    if (this.kind === 'last') this.changes = new LastSliceChanges(new EventSpool(join(spoolFolder, clock.uniqueId())));
    this.#steps = this.#read(driver);
    this.proceed();
  }

  get hasSnapshot(): boolean {
    return this.#snapshot !== undefined;
  }

  get gaveWay(): boolean {
    return this.#snapshot?.lockWatch?.gaveWay ?? false;
  }

  /** The next step, if it is ready. It stays the same until `proceed`. */
  get step(): SliceStep<Pos> | undefined {
    if (this.gaveWay) return { kind: 'busy' };
    const ready = this.#ready;
    if (ready && 'error' in ready) throw concerning(ready.error, this.copy.table);
    return ready?.step;
  }

  proceed(): void {
    this.#ready = undefined;
    this.#steps
      .next()
      .then(
        (next) => ({ step: next.done ? undefined : next.value }),
        (error: unknown) => ({ error }),
      )
      .then((ready) => {
        this.#ready = ready;
        this.#context.notifier.notify();
      });
  }

  close(): void {
    this.#isClosed = true;
    this.#snapshot?.close();
    this.changes?.discard();
  }

  async *#read(driver: SliceDriver<Pos>): AsyncGenerator<SliceStep<Pos>, void> {
    const { copy, changes } = this;
    const { clock } = this.#context;
    const pages = this.kind === 'revision' ? copy.changedKeys.closePages() : [];
    const mustHold = copy.mustHoldFor(this.kind);
    const snapshot = await driver.snapshot(copy.tracked, copy.table, mustHold);
    if (typeof snapshot === 'string') return yield { kind: snapshot };
    this.#snapshot = snapshot;
    if (this.#isClosed) return snapshot.close();
    copy.confirmHeld(mustHold);
    const began = clock.now();

    if (this.kind === 'revision') {
      for (const page of pages) {
        if (clock.now() - began > LONG_SLICE_MS) break;
        yield* this.#revise(snapshot, page);
        yield { kind: 'revised', page };
      }
      return yield { kind: 'revisionEnded' };
    }
    const rows = yield* this.#readRows(snapshot);
    if (!changes) return yield { kind: 'rowsEnded', rows, tookMs: clock.now() - began };
    yield { kind: 'awaitsStream', snapshot };
    // These pages stay until the publish, as they also have keys that changed after the snapshot.
    for (const page of copy.changedKeys.closePages()) yield* this.#revise(snapshot, page);
    // No lock is held while the target publishes.
    snapshot.close();
    yield { kind: 'complete', snapshot, changes };
  }

  /** Returns how many there were. The last slice has no limit. */
  async *#readRows(snapshot: SliceSnapshot<Pos>): AsyncGenerator<SliceStep<Pos>, number> {
    const { progress, sliceRows } = this.copy;
    const limit = this.kind === 'last' ? undefined : sliceRows;
    const chunks = snapshot.rows({ kind: 'after', columns: progress.key, key: progress.last, limit });
    let count = 0;
    for await (const rows of this.#context.copyRate.pace(chunks)) {
      count += countRows(rows);
      yield { kind: 'rows', rows };
    }
    return count;
  }

  async *#revise(snapshot: SliceSnapshot<Pos>, page: number): AsyncGenerator<SliceStep<Pos>> {
    const { copy } = this;
    for await (const rows of revisionOf(copy, snapshot, copy.changedKeys.keysIn(page)))
      if (rows.length > 0) yield { kind: 'revision', rows };
  }
}
