import type { Change, SourceEvent } from '../../core/event.ts';
import type { SourceStatus } from '../../core/source.ts';
import { qualifiedName, type Table } from '../../core/table.ts';

/** One table, ready to be read from a snapshot. */
export interface CopyJob {
  readonly table: Table;
  /** The event that begins the copy. */
  readonly start: SourceEvent;
  readonly estimate: number | null;
  /** They run side by side, and together yield each row once, in chunks of bounded size. */
  readonly readers: readonly AsyncIterable<readonly Change[]>[];
}

/** Chunks that may wait for the consumer, beyond the one that each reader holds. */
const WAITING = 2;
const COMMIT: SourceEvent = { kind: 'commit', position: null, time: null };

/**
 * Reads tables in the background, one after another, no faster than their rows are taken. It hands them over as small
 * transactions, which a source puts between those of its log.
 */
export class Copier<Job extends CopyJob> {
  readonly #wake: () => void;
  readonly #queue: (readonly SourceEvent[] | { readonly finished: Job })[] = [];
  readonly #progress = new Map<Job, number>();
  #blocked: (() => void)[] = [];
  #failure: { readonly error: unknown } | undefined;
  #running = true;
  #stopped = false;

  /** `wake` is called whenever `take` may have something new. */
  constructor(jobs: AsyncIterable<Job>, wake: () => void) {
    this.#wake = wake;
    this.#run(jobs)
      .catch((error) => {
        this.#failure = { error };
      })
      .finally(() => {
        this.#running = false;
        wake();
      });
  }

  /** No job is left, and everything has been taken. */
  get exhausted(): boolean {
    return !this.#running && !this.#failure && this.#queue.length === 0;
  }

  get progress(): NonNullable<SourceStatus['copies']> {
    return [...this.#progress].map(([{ table, estimate }, rows]) => ({ table: qualifiedName(table), rows, estimate }));
  }

  /** A whole transaction; or a job whose rows have all been taken; or nothing, for now. */
  take(): readonly SourceEvent[] | { readonly finished: Job } | undefined {
    const next = this.#queue.shift();
    if (!next && this.#failure) throw this.#failure.error;
    if (next && 'finished' in next) this.#progress.delete(next.finished);
    this.#unblock();
    return next;
  }

  stop(): void {
    this.#stopped = true;
    this.#unblock();
  }

  async #run(jobs: AsyncIterable<Job>): Promise<void> {
    for await (const job of jobs) {
      this.#progress.set(job, 0);
      await this.#put([job.start, COMMIT]);
      await Promise.all(job.readers.map((reader) => this.#read(job, reader)));
      await this.#put({ finished: job });
    }
  }

  async #read(job: Job, reader: AsyncIterable<readonly Change[]>): Promise<void> {
    for await (const rows of reader) {
      this.#progress.set(job, (this.#progress.get(job) ?? 0) + rows.length);
      await this.#put([...rows, COMMIT]);
    }
  }

  async #put(item: readonly SourceEvent[] | { readonly finished: Job }): Promise<void> {
    while (this.#queue.length >= WAITING && !this.#stopped) await new Promise<void>((go) => this.#blocked.push(go));
    if (this.#stopped) throw new Error('the copy was stopped');
    this.#queue.push(item);
    this.#wake();
  }

  #unblock(): void {
    for (const go of this.#blocked.splice(0)) go();
  }
}
