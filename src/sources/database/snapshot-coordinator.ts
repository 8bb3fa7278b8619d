import { rmSync } from 'node:fs';
import type { Commit, SourceEvent, TableEvent } from '../../core/event.ts';
import type { ReadRequest, SourceStatus } from '../../core/source.ts';
import { qualifiedName, type Table } from '../../core/table.ts';
import { type ReadContext, syntheticTransaction } from './context.ts';
import type { CopyStep } from './copier.ts';
import { CopyLanes } from './copy-lanes.ts';
import { CopyPlanner, isAbandoned, reasonFor } from './copy-planner.ts';
import type { DatabaseDriver, OpenDatabase, TableCopy } from './driver.ts';
import type { FlushTimer } from './flush-timer.ts';
import { GIVING_WAY_FIX } from './lock-watch.ts';
import { type FinishedSlices, SlicedCopies } from './slices/sliced-copies.ts';
import { SNAPSHOT_REASONS, type TrackedTable } from './table-state.ts';

const COMMIT: Commit = { kind: 'commit', position: null, time: null };

/**
 * Copies the queued tables while the others go on replicating. A table's rows go to the target as small transactions
 * between those of the log, and its changes meanwhile wait in a spool. Once the rows are in and the stream has reached
 * the snapshot, one transaction publishes them and replays the spool, so the table joins the others at the stream's
 * position. A large table is instead handed over to `SlicedCopies` at that point, with none of its rows read.
 */
export class SnapshotCoordinator<Pos> {
  readonly #context: ReadContext;
  readonly #driver: DatabaseDriver<Pos>;
  readonly #database: OpenDatabase<Pos>;
  readonly #sliced: SlicedCopies<Pos> | undefined;
  readonly #lanes: CopyLanes<Pos>;
  readonly #planner: CopyPlanner<Pos>;
  readonly #flushTimer: FlushTimer;
  /** Copies whose rows have all been passed on. */
  #unpublished: TableCopy<Pos>[] = [];
  /** When the oldest copy began that is published, and that no urgent commit has followed yet. */
  #unflushedSince: number | undefined;
  /** `ResyncRequests.serial` when `startResyncs` last tried each table. */
  readonly #surveyedAt = new WeakMap<TrackedTable, number>();

  /** Removes whatever spools an earlier read left behind. */
  constructor(
    context: ReadContext,
    driver: DatabaseDriver<Pos>,
    database: OpenDatabase<Pos>,
    request: ReadRequest,
    flushTimer: FlushTimer,
  ) {
    this.#flushTimer = flushTimer;
    this.#context = context;
    this.#driver = driver;
    this.#database = database;
    this.#lanes = new CopyLanes(context.notifier);
    this.#sliced = database.slices && new SlicedCopies(context, database, database.slices, request);
    this.#planner = new CopyPlanner(context, database, this.#lanes, this.#sliced);
    if (!context.dryRun) rmSync(driver.spoolRoot, { recursive: true, force: true });
  }

  /** Whether a copy is under way that would begin again if the read ended. */
  get hasWorkToLose(): boolean {
    return !this.#lanes.isEmpty || this.#unpublished.length > 0;
  }

  get isIdle(): boolean {
    const isCopying = this.hasWorkToLose || this.#sliced?.isEmpty === false;
    return !isCopying && this.#unflushedSince === undefined && this.#database.tables.snapshotQueue.isEmpty;
  }

  get progress(): SourceStatus['copies'] {
    const copies = [...this.#lanes.progress, ...(this.#sliced?.progress ?? [])];
    return !this.#lanes.isEmpty || copies.length > 0 ? copies : undefined;
  }

  /** See `SlicedCopies.restore`. */
  restore(events: SourceEvent[]): void {
    this.#sliced?.restore(events);
  }

  /** See `SlicedCopies.divert`. */
  divert(events: readonly SourceEvent[]): readonly SourceEvent[] {
    return this.#sliced?.divert(events) ?? events;
  }

  /** Begins each requested resync that `copyWhileFollowing` can make. Call it between transactions. */
  async startResyncs(events: SourceEvent[]): Promise<void> {
    const { resyncs } = this.#context;
    for (const tracked of resyncs.keys.flatMap((key) => this.#database.tables.get(key) ?? [])) {
      if (!resyncs.hasNewer(tracked.key, this.#surveyedAt.get(tracked) ?? tracked.lastResyncServed)) continue;
      this.#surveyedAt.set(tracked, resyncs.serial);
      await this.copyWhileFollowing(tracked, SNAPSHOT_REASONS.resync, events);
    }
  }

  /**
   * Begins a copy in slices of a table that follows, and whose target keeps old rows. It needs no snapshot to begin, so
   * the target misses none of the table's changes. Returns false if the table has to be queued as any other.
   */
  async copyWhileFollowing(tracked: TrackedTable, reason: string, events: SourceEvent[]): Promise<boolean> {
    const { clock, dryRun, resyncs } = this.#context;
    const { tables, slices } = this.#database;
    const known = tracked.state.kind === 'following' && tracked.table;
    if (dryRun || !known || !slices?.selection.keepsOldRows?.(known)) return false;
    const { slicing, estimate = null } = (await slices.survey?.(tracked)) ?? {};
    if (!slicing || 'obstacle' in slicing || this.#sliced?.obstacleTo({ tracked, table: known }, false)) return false;

    tables.snapshotQueue.delete(tracked.key);
    tracked.beginSlices(resyncs.serial);
    const table = tracked.table as Table;
    this.#sliced?.begin({ tracked, table }, slicing.key, estimate);
    this.#planner.logStart(table, reason);
    const requested = resyncs.has(tracked.key);
    events.push({ kind: 'copyStart', table, transaction: syntheticTransaction(clock), requested, slices: 'begin' });
    return true;
  }

  /** Begins on the queued tables, and on a slice once no small table is being read. Call it between transactions. */
  startQueued(): void {
    const { tables, snapshots } = this.#database;
    if (!tables.snapshotQueue.isEmpty)
      this.#lanes.start(tables.snapshotQueue.due(), (share) => this.#planner.plan(snapshots.copy(share)));
    if (!this.#lanes.isReadingSmall) this.#sliced?.startSlice();
  }

  /** Yields whole transactions: some copied rows, and each publish that is due. Call it between transactions. */
  async *advance(): AsyncGenerator<readonly SourceEvent[]> {
    const { stream, snapshots } = this.#database;
    const { at } = stream;
    snapshots.streamReached?.(at);

    const finished = this.#sliced && (yield* this.#sliced.advance((mark) => this.#driver.reached(at, mark)));
    if (finished) yield* this.#publishSlices(finished);

    for (const step of this.#lanes.take()) yield* this.#passOn(step);

    const due = this.#unpublished.filter((copy) => this.#driver.reached(at, copy.at));
    this.#unpublished = this.#unpublished.filter((copy) => !due.includes(copy));
    for (const copy of due) {
      if (isAbandoned(copy)) continue;
      const plan = this.#planner.planOf(copy);
      if (plan.kind === 'inSlices') yield* this.#handOver(copy, plan.key, at);
      else if (plan.kind === 'whole') yield* this.#publish(copy, plan.startedAt, at);
    }

    if (this.#isFlushDue()) {
      this.#unflushedSince = undefined;
      this.#database.tables.markFlushed();
      yield [{ ...COMMIT, urgent: !this.#context.dryRun }];
    }
  }

  close(): void {
    this.#lanes.stop();
    this.#sliced?.close();
    rmSync(this.#context.spoolFolder, { recursive: true, force: true });
  }

  *#passOn(step: CopyStep<Pos>): Generator<SourceEvent[]> {
    const { copy } = step;
    if (isAbandoned(copy)) return;
    // The next catalog poll queues the table again, for its new lane.
    if (this.#planner.planOf(copy).kind === 'inLargeLane') copy.tracked.requireSnapshot(reasonFor(copy));
    else if (step.kind === 'finished') this.#unpublished.push(copy);
    else if (step.kind === 'gaveWay') this.#postpone(copy);
    else if (step.kind === 'rows') yield [...step.rows, COMMIT];
    else {
      yield* this.#sliced?.abandonOutdated() ?? [];
      yield [this.#startOf(copy), COMMIT];
    }
  }

  /** The next catalog poll queues the table again. Each time in quick succession doubles the wait. */
  #postpone(copy: TableCopy<Pos>): void {
    const { tables } = this.#database;
    const { tracked, table } = copy;
    const name = qualifiedName(table);
    tracked.requireSnapshot(reasonFor(copy));
    tables.snapshotQueue.backOff(tracked.key, 0);
    tables.wait(
      { ...table, key: tracked.key },
      'its copy gave way to another session, and will begin again',
      GIVING_WAY_FIX,
    );
    this.#context.log.warn(
      { table: name, fix: GIVING_WAY_FIX },
      `the copy of ${name} gave way to another session, and will begin again`,
    );
  }

  #startOf(copy: TableCopy<Pos>): SourceEvent {
    const isSliced = this.#planner.planOf(copy).kind === 'inSlices';
    return { ...eventOf('copyStart', copy), ...(isSliced && { slices: 'begin' }) };
  }

  /** The spool is replayed only so that the driver's definition reaches the stream's position. */
  async *#handOver(
    copy: TableCopy<Pos>,
    key: readonly string[],
    streamAt: Pos,
  ): AsyncGenerator<readonly SourceEvent[]> {
    const { tables, stream } = this.#database;
    copy.tracked.beginSlices();
    this.#sliced?.begin(copy, key, copy.estimate);
    yield* copy.replay(streamAt);
    copy.spool.discard();
    const events: SourceEvent[] = [];
    tables.save(events);
    stream.markResumable?.();
    yield [...events, { kind: 'commit', position: stream.position, time: null }];
  }

  async *#publishSlices({ copy, snapshot, changes }: FinishedSlices<Pos>): AsyncGenerator<readonly SourceEvent[]> {
    const { tracked, table } = copy;
    const events: SourceEvent[] = [{ kind: 'publish', table, transaction: snapshot.transaction }];
    copy.unsave(events);
    yield events;
    yield* changes.after(snapshot, copy.progress.follows === true);
    this.#context.faults.clear(table);
    tracked.endSlices();
    yield this.#endPublish(tracked, table, this.#context.clock.now());
  }

  async *#publish(copy: TableCopy<Pos>, startedAt: number, streamAt: Pos): AsyncGenerator<readonly SourceEvent[]> {
    const { faults } = this.#context;
    const { tracked, table } = copy;
    yield [eventOf('publish', copy)];
    faults.clear(table);
    faults.clear(tracked.table ?? table);
    tracked.startFollowing();
    yield* copy.replay(streamAt);
    copy.spool.discard();
    yield this.#endPublish(tracked, table, startedAt);
  }

  /** The end of the transaction that publishes a copy. */
  #endPublish(tracked: TrackedTable, table: Table, startedAt: number): SourceEvent[] {
    const { log, resyncs } = this.#context;
    const { tables, stream } = this.#database;
    const { key, lastResyncServed } = tracked;
    this.#lanes.large.delete(key);
    this.#sliced?.forgetFailures(key);
    if (resyncs.hasNewer(key, lastResyncServed)) tables.requestPoll();
    const onStored = () => {
      log.info({ table: qualifiedName(table) }, `${qualifiedName(table)} is copied`);
      resyncs.fulfil(key, lastResyncServed);
    };
    const events: SourceEvent[] = [];
    tables.save(events);
    stream.markResumable?.();
    this.#unflushedSince ??= startedAt;
    return [...events, { kind: 'commit', position: stream.position, time: null, onStored }];
  }

  #isFlushDue(): boolean {
    if (this.#unflushedSince === undefined) return false;
    return !this.#lanes.isReadingSmall || this.#flushTimer.isDue(this.#unflushedSince);
  }
}

function eventOf<Pos>(kind: 'copyStart' | 'publish', { table, transaction, requested }: TableCopy<Pos>): TableEvent {
  return { kind, table, transaction, requested };
}
