import { asFirnError, FirnError, PartialBatchError } from '../core/error.ts';
import type { RolledBatch } from './batcher.ts';
import { RereadRequest } from './commands/skip.ts';
import type { PipelineOptions } from './options.ts';

/** An attempt that lasted this long with nothing to apply counts as a success. */
const HEALTHY_MS = 60_000;
/** A source need not group its transactions the same way twice, so the search for the one at fault is bounded. */
const MAX_NARROWINGS = 64;
/** Keeps a wait that has no end from spinning when the retry interval is 0. */
const LEAST_ENDLESS_WAIT_MS = 1000;

/** What one attempt came to before it failed. */
export interface Attempt {
  /** It claimed the checkpoint. */
  readonly connected: boolean;
  /** It gave the target a batch. */
  readonly applied: boolean;
  readonly committed: boolean;
  /** It gave the target rows of a copy, or a copy to publish. */
  readonly copied: boolean;
  /** It committed the publish of a copy. */
  readonly published: boolean;
  /** It committed rows of a copy that the next attempt will not send again, and has tried no publish since. */
  readonly advancedCopy: boolean;
  readonly lastedMs: number;
}

export type Decision =
  | { readonly kind: 'giveUp'; readonly error: FirnError }
  /** Read again from the checkpoint at once, to treat a transaction otherwise. There is nothing to report yet. */
  | { readonly kind: 'reread' }
  /** Part of normal running: go on from the checkpoint at once, and use up no retry. */
  | { readonly kind: 'resume'; readonly error: FirnError }
  /** An outage. `failures` counts those in a row. */
  | { readonly kind: 'retry'; readonly error: FirnError; readonly failures: number; readonly waitMs: number };

/** Decides what follows a failed attempt. Every new attempt begins at the checkpoint, so none can lose a change. */
export class RetryPolicy {
  /** How many transactions the next attempt's first batch may hold, so that those before a faulty one commit. */
  firstBatchLimit = Number.POSITIVE_INFINITY;
  readonly #options: PipelineOptions;
  #failures = 0;
  #narrowings = 0;

  constructor(options: PipelineOptions) {
    this.#options = options;
  }

  async after(thrown: unknown, attempt: Attempt, isStopping: boolean): Promise<Decision> {
    if (thrown instanceof RereadRequest || this.#narrows(thrown)) return { kind: 'reread' };
    const error = asFirnError(thrown);
    if (error.kind.routine || (!error.retry && (await this.#isOutdated()))) return { kind: 'resume', error };
    if (!error.retry || isStopping) return { kind: 'giveUp', error };

    if (wasHealthy(attempt)) this.#failures = 0;
    this.#failures = error.kind.retriesForever ? 0 : this.#failures + 1;
    if (this.#failures > this.#options.retries) return { kind: 'giveUp', error };
    return { kind: 'retry', error, failures: this.#failures, waitMs: this.#waitAfter(error, attempt) };
  }

  /** Whether to try again with only the transactions that came before the fault. */
  #narrows(thrown: unknown): boolean {
    if (!(thrown instanceof PartialBatchError) || thrown.committable === 0 || this.#options.dryRun) return false;
    if (this.#narrowings++ >= MAX_NARROWINGS) return false;
    this.firstBatchLimit = thrown.committable;
    return true;
  }

  /** In a group, what looks like a fault may come of working from state that another member has since changed. */
  async #isOutdated(): Promise<boolean> {
    return (await this.#options.target.isOutdated?.().catch(() => false)) ?? false;
  }

  /** A session that was working is replaced at once. Only a failure that repeats is waited out. */
  #waitAfter(error: FirnError, attempt: Attempt): number {
    if (attempt.connected && this.#failures <= 1) return 0;
    return Math.max(this.#options.retryInterval, error.kind.retriesForever ? LEAST_ENDLESS_WAIT_MS : 0);
  }
}

/** A copy that fails each time commits batches each time too, so during one only its own progress counts. */
function wasHealthy({ committed, connected, applied, copied, published, advancedCopy, lastedMs }: Attempt): boolean {
  if (copied) return published || advancedCopy;
  return committed || (connected && !applied && lastedMs > HEALTHY_MS);
}

/**
 * A statement that the target refuses names no transaction. So the batch is halved until one is left, and the error
 * then gives that one's place, which is what `firn skip` takes. Any other error is returned as it is.
 */
export function locateRefusal(error: unknown, { batch, transactions }: RolledBatch): unknown {
  if (!(error instanceof FirnError && error.kind.refusesRows)) return error;
  if (transactions > 1) return new PartialBatchError(error, Math.floor(transactions / 2));
  if (batch.place === null) return error;
  const message = error.place ? `${error.message} (${error.place})` : error.message;
  return new FirnError(error.kind, message, { place: batch.place, fix: error.fix, table: error.table, cause: error });
}
