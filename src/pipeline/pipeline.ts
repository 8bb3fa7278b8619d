import { readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Chunk } from '../core/event.ts';
import type { ReadRequest } from '../core/source.ts';
import type { PipelineStatus } from '../core/status.ts';
import { type Checkpoint, NEVER_RUN } from '../core/target.ts';
import { type Acknowledger, immediateAcknowledger } from './acknowledger.ts';
import { Batcher, type RolledBatch } from './batcher.ts';
import { CommandQueue } from './commands/command-queue.ts';
import { interleave } from './interleave.ts';
import type { PipelineOptions } from './options.ts';
import { readAhead } from './read-ahead.ts';
import { type Decision, locateRefusal, RetryPolicy } from './retry-policy.ts';
import { SchemaGate } from './schema-gate.ts';
import { startPointOf } from './start.ts';
import { StatusTracker } from './status/tracker.ts';
import { TableBlocker } from './table-blocker.ts';
import { transformsOf } from './transforms.ts';

/** The loop that takes changes from the source to the target. `#replicate` shows the whole path. */
export class Pipeline {
  readonly #options: PipelineOptions;
  readonly #commands: CommandQueue;
  readonly #acknowledger: Acknowledger;
  readonly #tracker: StatusTracker;
  readonly #schemaGate: SchemaGate;
  readonly #retryPolicy: RetryPolicy;
  readonly #blocker: TableBlocker;

  constructor(options: PipelineOptions) {
    this.#options = options;
    this.#commands = options.commands ?? new CommandQueue(options.clock);
    this.#acknowledger = options.acknowledger ?? immediateAcknowledger(options.source);
    this.#tracker = new StatusTracker(options);
    this.#schemaGate = new SchemaGate(options);
    this.#retryPolicy = new RetryPolicy(options);
    this.#blocker = new TableBlocker(options);
  }

  status(): PipelineStatus {
    return this.#tracker.status();
  }

  /**
   * Replicates until `stop` aborts, or with `once` until the source ends. The whole transactions in hand are applied
   * first. After a failure it starts again from the checkpoint: without the table at fault if there is one, and
   * otherwise for as long as the retry policy allows.
   */
  async run(stop: AbortSignal): Promise<void> {
    const { clock, log } = this.#options;
    do {
      this.#tracker.beginAttempt(stop);
      try {
        await this.#replicate(stop);
        if (stop.aborted || !this.#commands.catchUps.end()) break;
      } catch (thrown) {
        const decision = await this.#decide(thrown, stop);
        if (decision.kind === 'giveUp') throw decision.error;
        if (decision.kind === 'resume')
          log.info({ code: decision.error.code }, `${decision.error.message}; going on from the checkpoint`);
        if (decision.kind === 'retry') {
          this.#tracker.failed(decision.error, decision.failures, decision.waitMs);
          await clock.sleep(decision.waitMs, stop);
        }
      }
    } while (!stop.aborted);
    this.#tracker.stopped();
  }

  /** In place of `run`, when nothing comes after the checkpoint: `status` then shows it, and its tables' states. */
  endIdle(checkpoint: Checkpoint): void {
    this.#tracker.claimed(checkpoint, []);
    this.#tracker.stopped();
  }

  /** A fault of one table blocks that table. Any other failure, also one met while blocking, is for the retry policy. */
  async #decide(thrown: unknown, stop: AbortSignal): Promise<Decision> {
    const retry = (error: unknown) => this.#retryPolicy.after(error, this.#tracker.attempt(), stop.aborted);
    return this.#blocker.block(thrown).then((isBlocked) => (isBlocked ? { kind: 'reread' } : retry(thrown)), retry);
  }

  /** One attempt: claim the checkpoint, read from it, and commit one batch after another. */
  async #replicate(stop: AbortSignal): Promise<void> {
    const options = this.#options;
    const { clock, dryRun, force, surveyTakeover } = options;
    const once = this.#commands.catchUps.begin() || options.once || !!dryRun;
    const checkpoint = await this.#tracker.awaitTarget(dryRun ? this.#peek() : this.#claim());
    const start = startPointOf(checkpoint, options.start, force);
    this.#tracker.startsAt(start);

    // The read stays open after its last change has been taken, since a source is acknowledged through it.
    const [endInput, closeRead] = [new AbortController(), new AbortController()];
    const request = { ...start, once, force, surveyTakeover, dryRun: !!dryRun, signal: closeRead.signal };
    const keepsShadows = !dryRun && options.target.keepsShadows;
    const read = this.#read({ ...request, keepsShadows, mend: options.checks?.mend });
    const batcher = new Batcher(options, {
      start,
      sourceTime: checkpoint.sourceTime,
      scratch: join(options.scratch, clock.uniqueId()),
      transforms: transformsOf(options, this.#commands, start.position),
      schemaGate: this.#schemaGate,
      tracker: this.#tracker,
      firstBatchLimit: this.#retryPolicy.firstBatchLimit,
    });
    const chunks = interleave(read, {
      commands: this.#commands,
      failover: await options.failover?.watch(request),
      rollsAt: () => batcher.dueAt,
      until: [stop, endInput.signal, this.#commands.catchUps.asked],
      clock,
    });
    try {
      for await (const rolled of readAhead(batcher.batches(chunks), endInput)) {
        if (dryRun) this.#explain(rolled, dryRun, endInput);
        else await this.#commit({ ...rolled, batch: options.checks?.withEntries(rolled.batch) ?? rolled.batch });
        options.checks?.afterBatch(rolled.batch);
      }
    } finally {
      closeRead.abort();
      await read.return().catch(() => {});
      await batcher.removeScratch();
    }
  }

  /** Makes this process the pipeline's one writer. */
  async #claim(): Promise<Checkpoint> {
    const { target, initialLoad, privacy, views, live, scratch } = this.#options;
    const claimed = await target.claim();
    let checkpoint = (await initialLoad?.afterClaim(claimed)) ?? claimed;
    if (privacy) checkpoint = await privacy.afterClaim(await privacy.checkRules(checkpoint));
    await views?.restore(checkpoint.state);
    await live?.restore(checkpoint);
    this.#options.checks?.restore(checkpoint.state);
    this.#tracker.claimed(checkpoint, (await target.peek())?.tables ?? []);
    for (const leftover of await readdir(scratch).catch(() => []))
      await rm(join(scratch, leftover), { recursive: true, force: true });
    return checkpoint;
  }

  async *#read(request: ReadRequest): AsyncGenerator<Chunk, void> {
    const { source, initialLoad } = this.#options;
    let ownEntries = await this.#acknowledger.begin(request);
    for await (const events of source.read(request)) {
      yield ownEntries.length > 0 ? [...ownEntries, ...events] : events;
      ownEntries = [];
    }
    if (initialLoad?.finish && !request.signal.aborted) yield* initialLoad.finish(request.signal);
  }

  /** The rows and the checkpoint commit together. Only then may the source forget the changes. */
  async #commit(rolled: RolledBatch): Promise<void> {
    const { target, initialLoad, privacy, views, live } = this.#options;
    const applied = await this.#tracker.awaitApply(rolled, async () => {
      const admitted = (await initialLoad?.admit(rolled.batch)) ?? rolled.batch;
      const guarded = privacy?.withEntries(admitted) ?? admitted;
      const batch = views?.withEntries(guarded) ?? guarded;
      await live?.prepare(batch);
      const result = await target.apply(batch).catch((error) => Promise.reject(locateRefusal(error, rolled)));
      await views?.update(batch);
      await live?.update(batch);
      return result;
    });
    const { position, folder } = rolled.batch;
    this.#tracker.committed(rolled, applied);
    if (position !== null) await this.#acknowledger.committed(position);
    for (const onStored of rolled.onStored) onStored();
    await rm(folder, { recursive: true, force: true });
    await privacy?.afterBatch();
  }

  /** A dry run begins where a real one would, but claims nothing. */
  async #peek(): Promise<Checkpoint> {
    const { target, initialLoad, privacy } = this.#options;
    const stored = (await target.peek())?.checkpoint ?? NEVER_RUN;
    const checkpoint = (await privacy?.checkRules(stored)) ?? stored;
    return (await initialLoad?.previewClaim?.(checkpoint)) ?? checkpoint;
  }

  /** A dry run prints the statements of the first batch that has any, and reads no further. */
  #explain({ batch }: RolledBatch, print: (statements: string[]) => void, endInput: AbortController): void {
    const { target, initialLoad, views } = this.#options;
    if (endInput.signal.aborted || batch.tables.length + batch.schema.before.length === 0) return;
    const admitted = initialLoad?.previewAdmit?.(batch) ?? batch;
    print([...target.explain(admitted), ...(views?.explain(admitted) ?? [])]);
    endInput.abort();
  }
}
