import type { Clock } from '../../core/clock.ts';

/** Published tables and new table states share a batch for this long. So little work is lost if the next table fails it. */
const DELAY_MS = 5000;
/** A pipeline that takes this long over one chunk of events is waiting for its target. */
const STALL_MS = 1000;

/**
 * Says when published tables and new table states have waited long enough for a batch. Copies stand still while the
 * target holds the pipeline up, so the wait begins again after that. Otherwise a slow target would get a batch for each table.
 */
export class FlushTimer {
  readonly #clock: Clock;
  #resumedAt = Number.NEGATIVE_INFINITY;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** The pipeline has just taken the events that were offered to it at this time. */
  eventsTaken(offeredAt: number): void {
    const now = this.#clock.now();
    if (now - offeredAt >= STALL_MS) this.#resumedAt = now;
  }

  isDue(unflushedSince: number): boolean {
    return this.#clock.now() - Math.max(unflushedSince, this.#resumedAt) >= DELAY_MS;
  }
}
