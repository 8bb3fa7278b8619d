import type { Clock } from '../core/clock.ts';
import { asFirnError } from '../core/error.ts';
import type { ReadRequest } from '../core/source.ts';

export interface FailoverWatchOptions {
  /** Names the account that is primary now, without waking a warehouse. */
  primary(): Promise<string | undefined>;
  /** The error that says so, once the primary is another account. */
  failedOver(now: string | undefined, was: string | undefined): Error;
  /** Milliseconds. */
  readonly interval: number;
  readonly clock: Clock;
}

/**
 * Notices that another account has become the primary. Otherwise only the next batch would find that out, and with a
 * quiet source the new primary would lack its last changes for as long as the quiet lasts.
 */
export class FailoverWatch {
  readonly #options: FailoverWatchOptions;

  constructor(options: FailoverWatchOptions) {
    this.#options = options;
  }

  /**
   * Learns which account is primary, and then asks again and again for as long as the read lasts. The signal aborts,
   * with the error as its reason, when the answer changes. A read that ends by itself needs no watch.
   */
  async watch({ once, signal }: ReadRequest): Promise<AbortSignal | undefined> {
    if (once) return undefined;
    const failover = new AbortController();
    this.#untilChanged(await this.#primary(), signal).catch((error) => failover.abort(error));
    return failover.signal;
  }

  async #untilChanged(first: string | undefined, signal: AbortSignal): Promise<void> {
    const { clock, interval, failedOver } = this.#options;
    for (;;) {
      await clock.sleep(interval, signal);
      if (signal.aborted) return;
      const now = await this.#primary();
      if (now !== first) throw failedOver(now, first);
    }
  }

  /** An outage may be the start of a failover, so it ends the read. Any other failure is for `firn check` to report. */
  #primary(): Promise<string | undefined> {
    return this.#options.primary().catch((error) => (asFirnError(error).retry ? Promise.reject(error) : undefined));
  }
}
