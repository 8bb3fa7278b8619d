/** The share of one source connection's time that checks may take. */
const SHARE = 0.02;
/** A round begins once this many milliseconds have been saved up, which after a start takes 20 seconds. */
const LEAST_MS = 400;
/** No more is saved up, so that a long quiet time is not followed by a burst. */
const MOST_MS = 10_000;
/** A step costs at least this share of its whole time, so that a slow target is not kept busy either. */
const OVERALL_SHARE = 0.1;

/** The time that background checks may spend. It grows as time passes, and a slow slice leaves a debt. */
export class Budget {
  #ms = 0;
  #countedTo: number;

  constructor(now: number) {
    this.#countedTo = now;
  }

  allowsRound(now: number): boolean {
    this.#ms = Math.min(this.#ms + (now - this.#countedTo) * SHARE, MOST_MS);
    this.#countedTo = now;
    return this.#ms >= LEAST_MS;
  }

  get isSpent(): boolean {
    return this.#ms <= 0;
  }

  spend(sourceMs: number, overallMs: number): void {
    this.#ms -= Math.max(sourceMs, overallMs * OVERALL_SHARE);
  }
}
