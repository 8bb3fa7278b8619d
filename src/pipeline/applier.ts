import { rm } from 'node:fs/promises';
import { FirnError, PartialBatchError } from '../core/error.ts';
import type { Rolled } from './batcher.ts';
import type { PipelineOptions } from './options.ts';
import type { Progress } from './progress.ts';

/** Applies one batch at a time, while the next is being read. After a failure it applies no more. */
export class Applier {
  /** It has been given a batch. */
  used = false;
  readonly #options: PipelineOptions;
  readonly #progress: Progress;
  readonly #halt = new AbortController();
  #inFlight: Promise<void> = Promise.resolve();

  constructor(options: PipelineOptions, progress: Progress) {
    this.#options = options;
    this.#progress = progress;
  }

  /** Aborts when there is no point in reading on. */
  get halted(): AbortSignal {
    return this.#halt.signal;
  }

  async ship(rolled: Rolled): Promise<void> {
    await this.#inFlight;
    if (this.halted.aborted) return;
    this.used = true;
    this.#inFlight = this.#apply(rolled);
    this.#inFlight.catch(() => this.#halt.abort());
  }

  /** Resolves when all that was shipped is committed and acknowledged. */
  settled(): Promise<void> {
    return this.#inFlight;
  }

  async #apply(rolled: Rolled): Promise<void> {
    const { batch, sealMs, onStored } = rolled;
    const { source, target, dryRun } = this.#options;
    if (dryRun) {
      if (batch.tables.length + batch.schema.before.length === 0) return;
      dryRun(target.explain(batch));
      return this.#halt.abort();
    }
    const applying = target.apply(batch).catch((error) => Promise.reject(narrowed(error, rolled)));
    this.#progress.committed(batch, await this.#progress.applying(batch, applying), sealMs);
    if (batch.position !== null) await source.acknowledge(batch.position);
    for (const stored of onStored) stored();
    await rm(batch.folder, { recursive: true, force: true });
  }
}

/** A refused statement names no transaction. Halving the batch finds the one, so that `firn skip` can be given it. */
function narrowed(error: unknown, { batch, transactions }: Rolled): unknown {
  if (!(error instanceof FirnError) || !['DUCKDB_STATEMENT', 'SNOWFLAKE_SQL_FAILED'].includes(error.code)) return error;
  if (transactions > 1) return new PartialBatchError(error, Math.floor(transactions / 2));
  if (batch.place === null) return error;
  const message = error.place ? `${error.message} (${error.place})` : error.message;
  return new FirnError(error.kind, message, { place: batch.place, fix: error.fix, cause: error });
}
