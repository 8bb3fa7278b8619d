import { rmSync } from 'node:fs';
import type { Commit, SourceEvent } from '../../core/event.ts';
import type { SourceStatus } from '../../core/source.ts';
import { qualifiedName } from '../../core/table.ts';
import type { ReadContext } from './context.ts';
import { Copier, type CopyStep } from './copier.ts';
import type { DatabaseDriver, OpenDatabase, TableCopy } from './driver.ts';
import { SNAPSHOT_REASONS } from './table-state.ts';

/**
 * Published tables share a batch until this long after the first of them began its copy. So little work is lost if
 * the next table fails the batch.
 */
const PUBLISH_DELAY_MS = 5000;
const COMMIT: Commit = { kind: 'commit', position: null, time: null };

/**
 * Copies the queued tables while the others go on replicating. A table's rows go to the target as small transactions
 * between those of the log, and its changes meanwhile wait in a spool. Once the rows are in and the stream has reached
 * the snapshot, one transaction publishes them and replays the spool, so the table joins the others at the stream's
 * position.
 */
export class SnapshotCoordinator<Pos> {
  readonly #context: ReadContext;
  readonly #driver: DatabaseDriver<Pos>;
  readonly #database: OpenDatabase<Pos>;
  #copier: Copier<Pos> | undefined;
  /** Copies whose rows have all been passed on. */
  #unpublished: TableCopy<Pos>[] = [];
  /** When the oldest copy began that is published, and that no urgent commit has followed yet. */
  #unflushedSince: number | undefined;
  readonly #startedAt = new WeakMap<TableCopy<Pos>, number>();

  /** Removes whatever spools an earlier read left behind. */
  constructor(context: ReadContext, driver: DatabaseDriver<Pos>, database: OpenDatabase<Pos>) {
    this.#context = context;
    this.#driver = driver;
    this.#database = database;
    if (!context.dryRun) rmSync(driver.spoolRoot, { recursive: true, force: true });
  }

  get isCopying(): boolean {
    return this.#copier !== undefined || this.#unpublished.length > 0;
  }

  get isIdle(): boolean {
    return !this.isCopying && this.#unflushedSince === undefined && this.#database.tables.snapshotQueue.isEmpty;
  }

  get progress(): SourceStatus['copies'] {
    return this.#copier?.progress;
  }

  /** Begins on the queued tables, unless others are being read. Call it between transactions. */
  startQueued(): void {
    const { tables, snapshots } = this.#database;
    if (this.#copier || tables.snapshotQueue.isEmpty) return;
    const due = tables.snapshotQueue.due();
    if (due.size > 0) this.#copier = new Copier(this.#announce(snapshots.copy(due)), this.#context.notifier.notify);
  }

  /** Yields whole transactions: some copied rows, and each publish that is due. Call it between transactions. */
  async *advance(): AsyncGenerator<readonly SourceEvent[]> {
    const { stream, snapshots } = this.#database;
    const { at } = stream;
    snapshots.streamReached?.(at);

    const step = this.#takeStep();
    if (step?.kind === 'finished') this.#unpublished.push(step.copy);
    else if (step && !isAbandoned(step.copy)) {
      yield step.kind === 'rows' ? [...step.rows, COMMIT] : [eventOf('copyStart', step.copy), COMMIT];
    }
    if (this.#copier?.isExhausted) this.#copier = undefined;

    const due = this.#unpublished.filter((copy) => this.#driver.reached(at, copy.at));
    this.#unpublished = this.#unpublished.filter((copy) => !due.includes(copy));
    for (const copy of due) if (!isAbandoned(copy)) yield* this.#publish(copy, at);

    if (this.#isFlushDue()) {
      this.#unflushedSince = undefined;
      this.#database.tables.markFlushed();
      yield [{ ...COMMIT, urgent: !this.#context.dryRun }];
    }
  }

  close(): void {
    this.#copier?.stop();
    rmSync(this.#context.spoolFolder, { recursive: true, force: true });
  }

  #takeStep(): CopyStep<Pos> | undefined {
    const step = this.#copier?.take();
    // Another step may be ready, so the loop must not go to sleep.
    if (step) this.#context.notifier.notify();
    return step;
  }

  /** Logs and reports the start of each copy. */
  async *#announce(copies: AsyncIterable<TableCopy<Pos>>): AsyncGenerator<TableCopy<Pos>> {
    const { clock, log } = this.#context;
    for await (const copy of copies) {
      const name = qualifiedName(copy.table);
      const reason = copy.recopyReason;
      this.#startedAt.set(copy, clock.now());
      if (!isAbandoned(copy)) this.#database.tables.markCopying(copy.tracked.key, reason ?? SNAPSHOT_REASONS.new);
      if (reason === undefined) log.info({ table: name }, `copying ${name}`);
      else log.warn({ table: name, reason }, `copying ${name} again: ${reason}`);
      yield copy;
    }
  }

  async *#publish(copy: TableCopy<Pos>, streamAt: Pos): AsyncGenerator<readonly SourceEvent[]> {
    const { log, resyncs, faults } = this.#context;
    const { tables, stream } = this.#database;
    const { tracked, table } = copy;
    yield [eventOf('publish', copy)];
    faults.clear(table);
    faults.clear(tracked.table ?? table);
    tracked.startFollowing();
    yield* copy.replay(streamAt);
    copy.spool.discard();

    const { key, lastResyncServed } = tracked;
    if (resyncs.hasNewer(key, lastResyncServed)) tables.requestPoll();
    const onStored = () => {
      log.info({ table: qualifiedName(table) }, `${qualifiedName(table)} is copied`);
      resyncs.fulfil(key, lastResyncServed);
    };
    const events: SourceEvent[] = [];
    tables.save(events);
    stream.markResumable?.();
    this.#unflushedSince ??= this.#startedAt.get(copy);
    yield [...events, { kind: 'commit', position: stream.position, time: null, onStored }];
  }

  #isFlushDue(): boolean {
    if (this.#unflushedSince === undefined) return false;
    return !this.#copier || this.#context.clock.now() - this.#unflushedSince >= PUBLISH_DELAY_MS;
  }
}

function isAbandoned<Pos>({ tracked, spool }: TableCopy<Pos>): boolean {
  return tracked.spool !== spool;
}

function eventOf<Pos>(kind: 'copyStart' | 'publish', { table, transaction, requested }: TableCopy<Pos>): SourceEvent {
  return { kind, table, transaction, requested };
}
