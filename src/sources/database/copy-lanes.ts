import type { SourceStatus } from '../../core/source.ts';
import { Copier, type CopyStep } from './copier.ts';
import type { TableCopy } from './driver.ts';
import type { Notifier } from './notifier.ts';
import type { TableKey } from './table-state.ts';

type Lane = 'small' | 'large';

/**
 * Reads the queued tables in two lanes side by side, so that no small table waits behind a large one. Only its snapshot
 * shows that a table is large, so every table begins in the small lane.
 */
export class CopyLanes<Pos> {
  /** The tables that are known to need a long read from one snapshot, and those that come after one of them. */
  readonly large = new Set<TableKey>();
  readonly #notifier: Notifier;
  readonly #copiers = new Map<Lane, Copier<Pos>>();

  constructor(notifier: Notifier) {
    this.#notifier = notifier;
  }

  get isEmpty(): boolean {
    return this.#copiers.size === 0;
  }

  get isReadingSmall(): boolean {
    return this.#copiers.has('small');
  }

  get progress(): NonNullable<SourceStatus['copies']> {
    return [...this.#copiers.values()].flatMap(({ progress }) => progress);
  }

  /** Gives each free lane its share of the tables that are due. */
  start(
    due: ReadonlyMap<TableKey, string>,
    copy: (share: ReadonlyMap<TableKey, string>) => AsyncIterable<TableCopy<Pos>>,
  ): void {
    for (const lane of ['small', 'large'] as const) {
      const share = new Map([...due].filter(([key]) => this.large.has(key) === (lane === 'large')));
      if (share.size > 0 && !this.#copiers.has(lane))
        this.#copiers.set(lane, new Copier(copy(share), this.#notifier.notify));
    }
  }

  /** The next step of each lane that has one ready. */
  *take(): Generator<CopyStep<Pos>> {
    for (const [lane, copier] of this.#copiers) {
      const step = copier.take();
      if (copier.isExhausted) this.#copiers.delete(lane);
      if (!step) continue;
      // Another step may be ready, so the loop must not go to sleep.
      this.#notifier.notify();
      yield step;
    }
  }

  stop(): void {
    for (const copier of this.#copiers.values()) copier.stop();
  }
}
