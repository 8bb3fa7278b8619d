import type { Clock } from '../core/clock.ts';
import { asFirnError } from '../core/error.ts';
import type { SourceEvent } from '../core/event.ts';
import type { ReadRequest, Source } from '../core/source.ts';
import { snowflakeError } from '../targets/snowflake/errors.ts';
import { overlay } from './overlay.ts';

export interface PrimaryWatch {
  /** Names the account that is primary now, without waking a warehouse. */
  primary(): Promise<string | undefined>;
  /** Milliseconds. */
  readonly interval: number;
  readonly clock: Clock;
}

/**
 * Ends a read when another account has become the primary. Otherwise only the next batch would find that out, and with
 * a quiet source the new primary would lack its last changes for as long as the quiet lasts.
 */
export function watchPrimary(source: Source, watch: PrimaryWatch): Source {
  async function* read(request: ReadRequest): AsyncGenerator<readonly SourceEvent[]> {
    if (request.once) return yield* source.read(request);
    let failure: unknown;
    let interrupt: (error: unknown) => void = () => {};
    untilChanged(watch, await primaryOf(watch), request.signal).catch((error) => {
      failure = error;
      interrupt(error);
    });
    const chunks = source.read(request)[Symbol.asyncIterator]();
    try {
      while (!failure) {
        // A race with one lasting promise would keep every chunk alive.
        const next = await new Promise<IteratorResult<readonly SourceEvent[]>>((resolve, reject) => {
          interrupt = reject;
          chunks.next().then(resolve, reject);
        });
        if (next.done) return;
        yield next.value;
      }
      throw failure;
    } finally {
      const ended = chunks.return?.().catch(() => {});
      // An interrupted source is still waiting for a change, and ends only when the loop aborts the read.
      if (!failure) await ended;
    }
  }
  return overlay(source, { read });
}

async function untilChanged(watch: PrimaryWatch, first: string | undefined, signal: AbortSignal): Promise<void> {
  for (;;) {
    await watch.clock.sleep(watch.interval, signal);
    if (signal.aborted) return;
    const now = await primaryOf(watch);
    if (now !== first) throw snowflakeError('FAILED_OVER', `the primary is now ${now}, and was ${first}`);
  }
}

/** An outage may be the start of a failover. Any other failure is for `firn check` to report. */
function primaryOf(watch: PrimaryWatch): Promise<string | undefined> {
  return watch.primary().catch((error) => (asFirnError(error).retry ? Promise.reject(error) : undefined));
}
