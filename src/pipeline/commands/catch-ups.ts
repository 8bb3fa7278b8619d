import { FirnError } from '../../core/error.ts';

/**
 * Requests that a running pipeline apply all that its source holds now. Positions cannot be compared outside their
 * source, so the loop ends its read, makes one that stops at the source's end as `--once` does, and then goes on.
 */
export class CatchUps {
  #asked = new AbortController();
  #waiting: Waiter[] = [];
  #beingServed: Waiter[] = [];

  /** Aborts when the open read should give way to one that catches up. */
  get asked(): AbortSignal {
    return this.#asked.signal;
  }

  /** Resolves once all that the source holds now is committed. */
  request(): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#waiting.push({ resolve, reject });
      if (this.#beingServed.length === 0) this.#asked.abort();
    });
  }

  /** A read begins. Returns whether it is one that catches up. */
  begin(): boolean {
    this.#asked = new AbortController();
    this.#beingServed.push(...this.#waiting.splice(0));
    return this.#beingServed.length > 0;
  }

  /** The read has ended with no failure and no stop. Returns whether a request, and not the source, is why. */
  end(): boolean {
    const wasAsked = this.#beingServed.length + this.#waiting.length > 0;
    for (const { resolve } of this.#beingServed.splice(0)) resolve();
    return wasAsked;
  }

  close(): void {
    for (const { reject } of [...this.#beingServed.splice(0), ...this.#waiting.splice(0)])
      reject(new FirnError('REQUEST_INTERRUPTED', 'the running firn stopped before it had caught up'));
  }
}

interface Waiter {
  resolve(): void;
  reject(error: FirnError): void;
}
