import type { SourceEvent } from '../../core/event.ts';
import type { ReadRequest, SourceStatus } from '../../core/source.ts';
import { CatalogPoller } from './catalog-poller.ts';
import { ComparisonCoordinator } from './comparison-coordinator.ts';
import { commitAndWait, type ReadContext } from './context.ts';
import type { DatabaseDriver, OpenDatabase } from './driver.ts';
import { FlushTimer } from './flush-timer.ts';
import { SnapshotCoordinator } from './snapshot-coordinator.ts';

/** The longest that an idle loop sleeps before it looks at its timers again. */
const IDLE_WAIT_MS = 500;

/** Passes on the log's transactions, and between them the copies and what the catalog polls find. */
export class StreamLoop<Pos> {
  readonly comparisons: ComparisonCoordinator<Pos>;
  readonly #context: ReadContext;
  readonly #driver: DatabaseDriver<Pos>;
  readonly #database: OpenDatabase<Pos>;
  readonly #snapshots: SnapshotCoordinator<Pos>;
  readonly #poller: CatalogPoller<Pos>;
  readonly #flushTimer: FlushTimer;
  readonly #endsWhenCaughtUp: boolean;
  /** The last point whose position went out between transactions. */
  #reported: Pos;

  /** With `once`, the loop ends when it has passed on what the source holds now. */
  constructor(context: ReadContext, driver: DatabaseDriver<Pos>, database: OpenDatabase<Pos>, request: ReadRequest) {
    const { once } = request;
    this.#context = context;
    this.#driver = driver;
    this.#database = database;
    this.#flushTimer = new FlushTimer(context.clock);
    this.#snapshots = new SnapshotCoordinator(context, driver, database, request, this.#flushTimer);
    this.comparisons = new ComparisonCoordinator(context, database, this.#snapshots);
    this.#poller = new CatalogPoller(context, driver, database, once ? Number.POSITIVE_INFINITY : driver.pollInterval);
    this.#endsWhenCaughtUp = once || context.dryRun;
    this.#reported = database.stream.at;
  }

  async *run(): AsyncGenerator<readonly SourceEvent[]> {
    for await (const events of this.#run()) {
      const offeredAt = this.#context.clock.now();
      yield this.#snapshots.divert(events);
      this.#flushTimer.eventsTaken(offeredAt);
    }
  }

  async *#run(): AsyncGenerator<readonly SourceEvent[]> {
    const { signal, notifier } = this.#context;
    const { stream } = this.#database;
    const events: SourceEvent[] = [];
    this.#snapshots.restore(events);
    // A table that the driver queued as it opened is copied ahead of its backlog.
    await this.#startSnapshots(events);
    if (events.length > 0) yield [...events, { kind: 'commit', position: null, time: null }];

    while (!signal.aborted && !this.#isDone()) {
      const hasMore = yield* stream.read();
      if (stream.isBetweenTransactions) yield* this.#betweenTransactions();
      if (!hasMore && !this.#isDone()) await notifier.wait(Math.min(this.#driver.pollInterval, IDLE_WAIT_MS));
    }
    if (!signal.aborted) yield* commitAndWait(this.#context, [], stream.position);
  }

  status(): SourceStatus {
    return { ...this.#database.stream.status(), copies: this.#snapshots.progress };
  }

  /** Stops the copies and removes their spools. */
  close(): void {
    this.#snapshots.close();
  }

  async *#betweenTransactions(): AsyncGenerator<readonly SourceEvent[]> {
    const { stream } = this.#database;
    yield* this.#snapshots.advance();

    const events: SourceEvent[] = [];
    this.#retryBlockedTables();
    await this.#poller.advance(events);
    const onStored = this.#poller.isIdle ? await this.comparisons.advance(events) : undefined;
    await this.#startSnapshots(events);
    if (this.#isIdle()) stream.markResumable?.();

    // The position goes out even after a change, as the mapping may have dropped that, and then no batch is due.
    const { at, isResumable } = stream;
    const hasMoved = isResumable && !this.#driver.reached(this.#reported, at);
    const urgent = (isResumable && stream.takeCheckpointDue()) || this.#areStatesDue() || onStored !== undefined;
    if (urgent) this.#database.tables.markFlushed();
    if (hasMoved) this.#reported = at;
    if (events.length === 0 && !hasMoved && !urgent) return;
    yield [...events, { kind: 'commit', position: isResumable ? stream.position : null, time: null, urgent, onStored }];
  }

  /** A retry that fails ends the read, so none begins while that would waste a copy. With `once` there is none. */
  #retryBlockedTables(): void {
    if (this.#endsWhenCaughtUp || this.#snapshots.hasWorkToLose) return;
    if (this.#context.faults.releaseDue()) this.#database.tables.requestPoll();
  }

  /** Whether new table states should be stored now. Those of one poll and its copies share a batch if they can. */
  #areStatesDue(): boolean {
    const since = this.#database.tables.statesUnflushedSince;
    if (since === undefined || this.#context.dryRun) return false;
    return this.#flushTimer.isDue(since) || (this.#isIdle() && !this.#endsWhenCaughtUp);
  }

  /** Starts the queued copies, and adds the entries of all tables that have changed. */
  async #startSnapshots(events: SourceEvent[]): Promise<void> {
    await this.#snapshots.startResyncs(events);
    this.#snapshots.startQueued();
    this.#database.tables.save(events);
  }

  #isIdle(): boolean {
    return this.#snapshots.isIdle && this.#poller.isIdle;
  }

  #isDone(): boolean {
    const { isBetweenTransactions } = this.#database.stream;
    return this.#endsWhenCaughtUp && isBetweenTransactions && this.#isIdle() && this.comparisons.isIdle;
  }
}
