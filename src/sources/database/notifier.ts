import { type Clock, systemClock } from '../../core/clock.ts';

/** Lets one loop sleep until any of several things has happened. A notification while nobody waits is remembered. */
export class Notifier {
  readonly #clock: Clock;
  #isNotified = false;
  #sleep: AbortController | undefined;

  constructor(clock: Clock = systemClock) {
    this.#clock = clock;
  }

  readonly notify = (): void => {
    this.#isNotified = true;
    // Without a reason, abort() would build an exception and its stack trace each time.
    this.#sleep?.abort('notified');
    this.#sleep = undefined;
  };

  /** Resolves once there has been a notification since the last wait, or after `ms`. */
  async wait(ms: number): Promise<void> {
    if (!this.#isNotified) {
      this.#sleep = new AbortController();
      await this.#clock.sleep(ms, this.#sleep.signal);
      this.#sleep = undefined;
    }
    this.#isNotified = false;
  }
}
