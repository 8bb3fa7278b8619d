import type { Clock } from '../core/clock.ts';

/** One timer that lasts through many chunks: making and aborting one for each costs more than a small chunk does. */
export class Alarm {
  readonly #clock: Clock;
  readonly #ring: () => void;
  #pending: { readonly at: number; readonly timer: AbortController } | undefined;

  constructor(clock: Clock, ring: () => void) {
    this.#clock = clock;
    this.#ring = ring;
  }

  set(at: number): void {
    if (this.#pending?.at === at) return;
    this.clear();
    const timer = new AbortController();
    this.#pending = { at, timer };
    void this.#clock.sleep(Math.max(0, at - this.#clock.now()), timer.signal).then(() => {
      if (timer.signal.aborted) return;
      this.#pending = undefined;
      this.#ring();
    });
  }

  clear(): void {
    this.#pending?.timer.abort('cleared');
    this.#pending = undefined;
  }
}
