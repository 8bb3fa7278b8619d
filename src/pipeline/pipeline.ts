import { readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { asFirnError, PartialBatchError } from '../core/error.ts';
import type { Checkpoint } from '../core/target.ts';
import { Applier } from './applier.ts';
import { Batcher } from './batcher.ts';
import type { PipelineOptions } from './options.ts';
import { paced } from './paced.ts';
import { Progress } from './progress.ts';
import { SchemaGate } from './schema-gate.ts';
import { originOf } from './start.ts';
import type { PipelineStatus } from './status.ts';

const NEVER_RUN: Checkpoint = {
  position: null,
  sourceTime: null,
  committedAt: null,
  batches: 0,
  epoch: 0,
  state: new Map(),
};
/** A read that lasted this long with nothing to apply counts as a success. */
const HEALTHY_MS = 60_000;
/** A source need not group its transactions the same way twice, so the search for the sound ones is bounded. */
const MAX_REWINDS = 64;

/** The loop: claim, read, fold, roll, apply, acknowledge. After any failure it starts again from the checkpoint. */
export class Pipeline {
  readonly #options: PipelineOptions;
  readonly #progress: Progress;
  readonly #gate: SchemaGate;

  constructor(options: PipelineOptions) {
    this.#options = options;
    this.#progress = new Progress(options);
    this.#gate = new SchemaGate(options);
  }

  status(): PipelineStatus {
    return this.#progress.status();
  }

  /** Ends when `stop` aborts, having applied the whole transactions in hand; or with `once`, when the source does. */
  async run(stop: AbortSignal): Promise<void> {
    const { clock, log, target, retries, retryInterval, dryRun } = this.#options;
    const progress = this.#progress;
    let [failures, rewinds, limit] = [0, 0, Number.POSITIVE_INFINITY];
    do {
      const [applier, commits, began] = [new Applier(this.#options, progress), progress.commits, clock.now()];
      try {
        await this.#replicate(applier, stop, limit);
        break;
      } catch (thrown) {
        const error = asFirnError(thrown);
        if (thrown instanceof PartialBatchError && thrown.sound > 0 && !dryRun && rewinds++ < MAX_REWINDS) {
          limit = thrown.sound;
          continue;
        }
        // In a group, what looks like a fault may come of working from notes that another member has since changed.
        if (error.kind.routine || (!error.retry && (await target.isOutdated?.().catch(() => false)))) {
          log.info({ code: error.code }, `${error.message}; going on from the checkpoint`);
          continue;
        }
        const connected = progress.state !== 'starting' && progress.state !== 'retrying';
        if (progress.commits > commits || (connected && !applier.used && clock.now() - began > HEALTHY_MS))
          failures = 0;
        // A failover takes as long as its operators do, so a read-only database uses up no retries.
        const readOnly = error.code === 'SNOWFLAKE_READ_ONLY';
        if (readOnly) failures = 0;
        if (!error.retry || stop.aborted || (!readOnly && ++failures > retries)) throw error;
        // A session that was working is replaced at once; only a failure that repeats is waited out.
        const wait = connected && failures <= 1 ? 0 : Math.max(retryInterval, readOnly ? 1000 : 0);
        progress.failed(error, failures, wait);
        await clock.sleep(wait, stop);
      }
    } while (!stop.aborted);
    progress.state = 'stopped';
  }

  async #replicate(applier: Applier, stop: AbortSignal, limit: number): Promise<void> {
    const options = this.#options;
    const { source, clock, dryRun } = options;
    const checkpoint = await this.#progress.during('target', this.#claim());
    const origin = originOf(checkpoint, options.start, options.force);
    if (options.force && origin.position !== null && this.#progress.commits === 0) {
      options.log.warn({}, '--force has no effect, as the start option is the one this pipeline began with');
    }
    const scratch = join(options.scratch, clock.uniqueId());
    const ship = applier.ship.bind(applier);
    const intake = new Batcher(options, {
      origin,
      sourceTime: checkpoint.sourceTime,
      scratch,
      gate: this.#gate,
      limit,
      ship,
    });
    this.#progress.pendingChanges = () => intake.changes;

    const reading = new AbortController();
    const request = { ...origin, once: options.once || !!dryRun, dryRun: !!dryRun, signal: reading.signal };
    const chunks = source.read(request)[Symbol.asyncIterator]();
    try {
      try {
        for await (const events of paced(chunks, () => intake.dueAt, clock, [stop, applier.halted])) {
          await this.#progress.during('fold', intake.take(events));
          if (clock.now() >= intake.dueAt) await this.#progress.during('fold', intake.roll());
        }
      } finally {
        // Whatever ended the read, what came whole before it is committed. A failure to do that is the greater one.
        if (stop.aborted) this.#progress.state = 'stopping';
        await intake.flush();
        await applier.settled();
      }
    } finally {
      await applier.settled().catch(() => {});
      reading.abort();
      await chunks.return?.().catch(() => {});
      await rm(scratch, { recursive: true, force: true });
    }
  }

  async #claim(): Promise<Checkpoint> {
    const { target, scratch, dryRun } = this.#options;
    if (dryRun) return (await target.peek())?.checkpoint ?? NEVER_RUN;
    const checkpoint = await target.claim();
    this.#progress.claimed(checkpoint, (await target.peek())?.tables ?? []);
    for (const leftover of await readdir(scratch).catch(() => []))
      await rm(join(scratch, leftover), { recursive: true, force: true });
    return checkpoint;
  }
}
