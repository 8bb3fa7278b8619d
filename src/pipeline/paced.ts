import type { Clock } from '../core/clock.ts';

/**
 * Passes on a source's chunks, and an empty one whenever `dueAt` passes while the source is quiet. It ends when the
 * source does, or at once when a signal aborts; it never closes the source, which must stay open to be acknowledged.
 */
export async function* paced<T>(
  chunks: AsyncIterator<readonly T[]>,
  dueAt: () => number,
  clock: Clock,
  signals: readonly AbortSignal[],
): AsyncGenerator<readonly T[]> {
  let resume = () => {};
  const wake = () => resume();
  const alarm = new Alarm(clock, wake);
  const aborted = () => signals.some((signal) => signal.aborted);
  let arrived = false;
  const arrive = () => {
    arrived = true;
    wake();
  };
  for (const signal of signals) signal.addEventListener('abort', wake);
  try {
    while (!aborted()) {
      arrived = false;
      const next = chunks.next();
      next.then(arrive, arrive);
      while (!arrived) {
        alarm.set(dueAt());
        if (!aborted()) {
          await new Promise<void>((resolve) => {
            resume = resolve;
          });
        }
        if (!arrived && !aborted()) yield [];
        if (aborted()) return;
      }
      const { done, value } = await next;
      if (done) return;
      yield value;
    }
  } finally {
    alarm.clear();
    for (const signal of signals) signal.removeEventListener('abort', wake);
  }
}

/** One timer that lasts through many chunks: making and aborting one for each costs more than a small chunk does. */
class Alarm {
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
