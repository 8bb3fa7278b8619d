import { rm } from 'node:fs/promises';
import type { Batch } from '../core/batch.ts';
import { FirnError, PartialBatchError } from '../core/error.ts';
import type { Abort, Commit, Micros, Position, SourceEvent } from '../core/event.ts';
import { Aggregator, type Content } from './aggregator.ts';
import type { PipelineOptions } from './options.ts';
import type { SchemaGate } from './schema-gate.ts';
import type { Origin } from './start.ts';

/** What an event takes beside its images, about. */
const EVENT_BYTES = 300;
const HURRIED_MS = 5000;

export interface Rolled {
  readonly batch: Batch;
  readonly sealMs: number;
  readonly transactions: number;
  readonly onStored: readonly (() => void)[];
}

export interface BatcherContext {
  readonly origin: Origin;
  readonly sourceTime: Micros | null;
  readonly scratch: string;
  readonly gate: SchemaGate;
  /** Roll the first batch after this many transactions. */
  readonly limit: number;
  /** Resolves once the batch before this one has been applied. */
  ship(rolled: Rolled): Promise<void>;
}

/**
 * Decides where batches end: always on a commit. A transaction waits unfolded until it commits, so that a batch can
 * roll without it at any moment. One too large to wait gets a batch of its own, which cannot roll until it commits.
 */
export class Batcher {
  readonly #options: PipelineOptions;
  readonly #context: BatcherContext;
  readonly #aggregator: Aggregator;
  readonly #map: (event: SourceEvent) => void;

  /** The open transaction: what has not been folded yet, from `#folded` on. */
  #waiting: Content[] = [];
  #folded = 0;
  #waitingBytes = 0;
  #ending: Commit | Abort | null = null;
  /** Part of the open transaction is in the batch. */
  #partial = false;

  #position: Position | null;
  #sourceTime: Micros | null;
  #rolledPosition: Position | null;
  #onStored: (() => void)[] = [];
  #dueAt = Number.POSITIVE_INFINITY;
  #limit: number;
  /** While a fault is being narrowed down, this many batches do not wait out the interval. */
  #hurried: number;

  constructor(options: PipelineOptions, context: BatcherContext) {
    const { origin, scratch, gate } = context;
    this.#options = options;
    this.#context = context;
    this.#aggregator = new Aggregator(options, origin, scratch, gate);
    this.#map = options.mapping.open(origin.state, (event) => this.#queue(event));
    this.#position = this.#rolledPosition = origin.position;
    gate.begin(origin.position);
    this.#sourceTime = context.sourceTime;
    this.#limit = context.limit;
    this.#hurried = Number.isFinite(context.limit) ? 2 : 0;
  }

  /** When the batch should roll. */
  get dueAt(): number {
    return this.#partial ? Number.POSITIVE_INFINITY : this.#dueAt;
  }

  get changes(): number {
    return this.#aggregator.changes;
  }

  async take(events: readonly SourceEvent[]): Promise<void> {
    for (const event of events) {
      this.#map(event);
      const ending = this.#ending;
      if (!ending && this.#waitingBytes < this.#options.memory / 8) continue;
      this.#ending = null;
      if (ending?.kind === 'abort') {
        await this.#abort();
        continue;
      }
      if (!ending && !this.#partial) await this.flush();
      for (let wait = this.#fold(); wait; wait = this.#fold()) await wait;
      if (ending && this.#commit(ending)) await this.roll();
    }
  }

  /** Rolls if there is anything whole to store, even just a position. */
  async flush(): Promise<void> {
    if (!this.#partial && (this.#dueAt < Number.POSITIVE_INFINITY || this.#position !== this.#rolledPosition))
      await this.roll();
  }

  async roll(): Promise<void> {
    const { clock } = this.#options;
    const started = clock.now();
    // If sealing fails, what is left of the batch must not be rolled on the way out.
    this.#partial = true;
    const { transactions } = this.#aggregator.moment;
    const full = this.#aggregator.batch.bytes >= this.#options.maxBatchSize;
    const batch = {
      ...(await this.#aggregator.finish()),
      full,
      position: this.#position,
      sourceTime: this.#sourceTime,
    };
    const rolled = { batch, sealMs: clock.now() - started, transactions, onStored: this.#onStored };
    this.#partial = false;
    this.#rolledPosition = this.#position;
    this.#onStored = [];
    this.#hurried--;
    this.#dueAt = this.#limit = Number.POSITIVE_INFINITY;
    await this.#context.ship(rolled);
  }

  #queue(event: SourceEvent): void {
    if (event.kind === 'commit' || event.kind === 'abort') {
      this.#ending = event;
      return;
    }
    if (event.kind === 'badRecord' && !event.ordered && this.#options.onBadRecord === 'stop') throw event.error;
    this.#waiting.push(event);
    this.#waitingBytes += EVENT_BYTES;
    if ('after' in event) this.#waitingBytes += (event.before?.length ?? 0) + (event.after?.length ?? 0);
    else if ('raw' in event) this.#waitingBytes += event.raw.length;
  }

  /** Folds what waits. If it returns a promise, await that and call again. */
  #fold(): Promise<void> | undefined {
    const aggregator = this.#aggregator;
    try {
      while (this.#folded < this.#waiting.length) {
        this.#partial = true;
        if (aggregator.batch.arena.bytes > this.#options.memory * 0.75) return aggregator.batch.seal();
        const wait = aggregator.take(this.#waiting[this.#folded++] as Content);
        if (wait) return wait.catch((error) => Promise.reject(this.#unsound(error)));
      }
    } catch (error) {
      throw this.#unsound(error);
    }
    this.#forgetWaiting();
    return undefined;
  }

  /** Returns whether the batch should roll now. */
  #commit(commit: Commit): boolean {
    const { clock, rollInterval, maxBatchSize } = this.#options;
    const aggregator = this.#aggregator;
    const { gate } = this.#context;
    try {
      gate.commit();
    } catch (error) {
      throw this.#unsound(error);
    }
    aggregator.commit();
    if (this.#partial && commit.position !== null) aggregator.moment.transactions++;
    if ((this.#partial || commit.onStored) && this.#dueAt === Number.POSITIVE_INFINITY)
      this.#dueAt = clock.now() + (this.#hurried > 0 ? Math.min(rollInterval, HURRIED_MS) : rollInterval);
    this.#partial = false;
    this.#position = commit.position ?? this.#position;
    gate.begin(this.#position);
    this.#sourceTime = commit.time ?? this.#sourceTime;
    if (commit.onStored) this.#onStored.push(commit.onStored);
    return (
      commit.urgent === true || aggregator.batch.bytes >= maxBatchSize || aggregator.moment.transactions >= this.#limit
    );
  }

  async #abort(): Promise<void> {
    this.#forgetWaiting();
    if (!this.#partial) return;
    await rm(this.#aggregator.batch.folder, { recursive: true, force: true });
    this.#aggregator.reset();
    this.#partial = false;
  }

  #forgetWaiting(): void {
    if (this.#waiting.length > 0) this.#waiting = [];
    this.#folded = this.#waitingBytes = 0;
  }

  /** A transaction cannot be taken out of a fold, so those before it have to be read again to be committed. */
  #unsound(error: unknown): unknown {
    // To commit anything would make the next start a resumption, which asks for no start option.
    return error instanceof FirnError && !error.retry && error.code !== 'START_REQUIRED'
      ? new PartialBatchError(error, this.#aggregator.moment.transactions)
      : error;
  }
}
