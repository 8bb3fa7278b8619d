import type { Change, SourceEvent } from '../../../core/event.ts';
import { keptShadows, progressKey, sourceIdIn } from '../../../core/kept-shadow.ts';
import type { ReadRequest, SourceStatus } from '../../../core/source.ts';
import { qualifiedName, type Table } from '../../../core/table.ts';
import { type ReadContext, syntheticTransaction } from '../context.ts';
import type { OpenDatabase, TableCopy } from '../driver.ts';
import { GIVING_WAY_FIX } from '../lock-watch.ts';
import type { TableKey, TrackedTable } from '../table-state.ts';
import { isChangedKeysEntry } from './changed-keys.ts';
import type { SliceDriver, SliceSnapshot } from './driver.ts';
import type { LastSliceChanges } from './last-slice.ts';
import { SliceRead } from './slice-read.ts';
import { definitionDigest, type Progress, SlicedCopy } from './sliced-copy.ts';

/** After this many copies in slices have come to nothing, the next is made from one snapshot, so that it finishes. */
const MOST_FAILURES = 2;
/** A last slice that has waited for this many commits of its table begins again, which bounds its memory. */
const MOST_COMMITS = 500_000;
const ALTERED = 'it changed as a whole during its copy';
const UNFINISHED = 'its copy has not been finished';
const COMMIT = { kind: 'commit', position: null, time: null } as const;
const STORE_NOW = { ...COMMIT, urgent: true } as const;

type Subject = Pick<TableCopy<unknown>, 'tracked' | 'table'>;

/** A copy whose shadow table has exactly the rows of a snapshot that the stream has reached. */
export interface FinishedSlices<Pos> {
  readonly copy: SlicedCopy;
  readonly snapshot: SliceSnapshot<Pos>;
  readonly changes: LastSliceChanges;
}

/**
 * Copies large tables in the order of their keys, one slice at a time, each from a snapshot of its own. Meanwhile the
 * driver decodes such a table's changes, and `divert` notes their keys. Now and then, and in the last slice, the
 * rows of those keys are read again, and revise the shadow table. The rows, the last key copied and the changed keys
 * all commit with the checkpoint, so a new read goes on where the last one stopped.
 */
export class SlicedCopies<Pos> {
  readonly #context: ReadContext;
  readonly #database: OpenDatabase<Pos>;
  readonly #driver: SliceDriver<Pos>;
  readonly #request: ReadRequest;
  /** By the table's id, in the order in which they get their next slices. */
  readonly #copies = new Map<string, SlicedCopy>();
  /** Why each copy of a table was abandoned, since one was last published. */
  readonly #failures = new Map<TableKey, string[]>();
  /** At most one last slice, which may have to wait for its snapshot, and one other. */
  readonly #reads = new Map<SlicedCopy, SliceRead<Pos>>();

  constructor(context: ReadContext, database: OpenDatabase<Pos>, driver: SliceDriver<Pos>, request: ReadRequest) {
    this.#context = context;
    this.#database = database;
    this.#driver = driver;
    this.#request = request;
  }

  get isEmpty(): boolean {
    return this.#copies.size === 0;
  }

  get progress(): NonNullable<SourceStatus['copies']> {
    return [...this.#copies.values()].map(({ table, progress: { rows, estimate } }) => {
      return { table: qualifiedName(table), rows, estimate };
    });
  }

  /** Takes up the copies that an earlier read left unfinished. One that cannot go on has its entries removed. */
  restore(events: SourceEvent[]): void {
    const { state } = this.#request;
    for (const tracked of this.#database.tables.all.filter(({ isSlicing }) => isSlicing)) {
      const copy = this.#restored(tracked);
      if (copy) this.#resume(copy, events);
      else tracked.requireSnapshot(UNFINISHED);
    }
    const inUse = new Set([...this.#copies.values()].flatMap(({ entryKeys }) => entryKeys));
    // Removing a progress entry discards its shadow, even one whose copy never stored that entry.
    for (const key of new Set([...state.keys(), ...keptShadows(state).map(({ source }) => progressKey(source))])) {
      const isOwn = sourceIdIn(key) !== undefined || isChangedKeysEntry(key);
      if (isOwn && !inUse.has(key)) events.push({ kind: 'state', key, value: null });
    }
  }

  /** Why a table that the driver can slice must be copied from one snapshot all the same. */
  obstacleTo({ tracked, table }: Subject, isFirst: boolean): string | undefined {
    const { selection } = this.#driver;
    if (!isFirst && selection.keepsChanges?.(table) && !selection.keepsOldRows?.(table))
      return 'its target keeps every change, and slices would pass over those that come meanwhile';
    const failures = this.#failures.get(tracked.key) ?? [];
    return this.#obstacle(tracked, table) ?? (failures.length < MOST_FAILURES ? undefined : failures.at(-1));
  }

  /** A copy of the table has been published. */
  forgetFailures(key: TableKey): void {
    this.#failures.delete(key);
  }

  /** From here on the changes of a table that `isSlicing` are diverted. `key` is as in `Slicing`. */
  begin({ tracked, table }: Subject, key: readonly string[], estimate: number | null): void {
    const follows = (tracked.hasFollowed && this.#driver.selection.keepsOldRows?.(table)) || undefined;
    const progress = { definition: definitionDigest(table), key, rows: 0, estimate, follows };
    const copy = new SlicedCopy(this.#driver, tracked, table, progress);
    this.#copies.set(copy.id, copy);
  }

  /** Begins a slice of the table whose turn it is. Call it between transactions. */
  startSlice(): void {
    const now = this.#context.clock.now();
    for (const copy of [...this.#copies.values()]) {
      const isLast = copy.nextSlice === 'last';
      const isTaken = [...this.#reads.values()].some((read) => read.copy === copy || (read.kind === 'last') === isLast);
      if (isTaken || !this.#isIntact(copy) || copy.restsUntil > now) continue;
      this.#copies.delete(copy.id);
      this.#copies.set(copy.id, copy);
      this.#reads.set(copy, new SliceRead(this.#context, this.#driver, copy));
    }
  }

  /** Every event of the read passes through here. It takes out these tables' changes, and adds the copies' entries. */
  divert(events: readonly SourceEvent[]): readonly SourceEvent[] {
    if (this.isEmpty) return events;
    const passed: SourceEvent[] = [];
    for (const event of events) {
      if (event.kind === 'commit') {
        for (const { changes } of this.#reads.values()) changes?.commit(event.position);
        this.#save(passed);
      } else if (event.kind === 'abort') for (const { changes } of this.#reads.values()) changes?.abort();
      const remaining = this.#divertOne(event);
      if (remaining) passed.push(remaining);
    }
    return passed;
  }

  /** Yields whole transactions, and returns a copy that is ready to be published. Call it between transactions. */
  async *advance(hasReached: (mark: Pos) => boolean): AsyncGenerator<SourceEvent[], FinishedSlices<Pos> | undefined> {
    yield* this.abandonOutdated();
    for (const read of [...this.#reads.values()]) {
      const finished = this.#isIntact(read.copy) && (yield* this.#takeStep(read, hasReached));
      if (finished) return finished;
    }
    return undefined;
  }

  /** Yields the transactions that discard each copy which cannot go on. They must come before its table's next copy. */
  *abandonOutdated(): Generator<SourceEvent[]> {
    for (const copy of this.#copies.values()) if (!this.#isIntact(copy)) yield* this.#abandon(copy);
  }

  /** Releases the snapshots of the slices in hand. */
  close(): void {
    for (const copy of this.#reads.keys()) this.#endRead(copy);
  }

  *#takeStep(
    read: SliceRead<Pos>,
    hasReached: (mark: Pos) => boolean,
  ): Generator<SourceEvent[], FinishedSlices<Pos> | undefined> {
    const { copy, step, changes } = read;
    switch (step?.kind) {
      case undefined:
        if (!read.hasSnapshot && (changes?.commits ?? 0) > MOST_COMMITS) this.#endRead(copy);
        break;
      case 'rows':
      case 'revision':
        if (step.kind === 'rows') copy.pass(step.rows);
        read.proceed();
        yield [...step.rows, COMMIT];
        break;
      case 'revised':
        copy.passRevised(step.page);
        read.proceed();
        break;
      case 'awaitsStream':
        if (!hasReached(step.snapshot.at)) break;
        if (changes?.canSplitAt(step.snapshot)) read.proceed();
        else this.#rest(read);
        break;
      case 'rowsEnded':
      case 'revisionEnded':
        if (step.kind === 'rowsEnded') copy.endRows(step.rows, step.tookMs);
        else copy.endRevision();
        this.#endRead(copy);
        yield [STORE_NOW];
        break;
      case 'complete':
        // A publish must find the revisions in the shadow table.
        yield [STORE_NOW];
        if (!this.#isIntact(copy)) break;
        this.#reads.delete(copy);
        this.#copies.delete(copy.id);
        return { copy, snapshot: step.snapshot, changes: step.changes };
      case 'changed':
        copy.abandonedFor = ALTERED;
        this.#endRead(copy);
        break;
      case 'busy':
        this.#rest(read);
    }
    return undefined;
  }

  #rest({ copy, kind, gaveWay }: SliceRead<Pos>): void {
    const { clock, log } = this.#context;
    const name = qualifiedName(copy.table);
    const message = `the copy of ${name} gave way to another session, and will go on later`;
    if (gaveWay && kind === 'last') copy.interruptLastSlice();
    if (gaveWay && copy.cannotFinish) log.warn({ table: name, fix: GIVING_WAY_FIX }, message);
    else if (gaveWay) log.info({ table: name }, message);
    this.#endRead(copy);
    copy.rest(clock.now());
  }

  #endRead(copy: SlicedCopy): void {
    this.#reads.get(copy)?.close();
    this.#reads.delete(copy);
    this.#context.notifier.notify();
  }

  #obstacle(tracked: TrackedTable, table: Table): string | undefined {
    if (!this.#request.keepsShadows) return 'the target keeps no unfinished copy';
    return this.#driver.obstacle?.(tracked) ?? this.#driver.selection.whyNotSliced?.(table);
  }

  /** Undefined unless the shadow table is still there, and is of the table as it is now. */
  #restored(tracked: TrackedTable): SlicedCopy | undefined {
    const { state } = this.#request;
    const { table } = tracked;
    const stored = table?.id && state.get(progressKey(table.id));
    if (!table || !stored || this.#obstacle(tracked, table)) return undefined;
    const progress: Progress = JSON.parse(stored);
    const hasShadow = keptShadows(state).some(({ source }) => source === table.id);
    if (!hasShadow || progress.definition !== definitionDigest(table)) return undefined;
    return new SlicedCopy(this.#driver, tracked, table, progress, state);
  }

  #resume(copy: SlicedCopy, events: SourceEvent[]): void {
    const { log, clock } = this.#context;
    const { table, progress } = copy;
    const name = qualifiedName(table);
    this.#copies.set(copy.id, copy);
    log.info({ table: name, rows: progress.rows }, `the copy of ${name} goes on after ${progress.rows} rows`);
    events.push({ kind: 'copyStart', table, transaction: syntheticTransaction(clock), slices: 'resume' });
  }

  /** What goes on to the target of an event, which may be a change to a table that is being copied. */
  #divertOne(event: SourceEvent): SourceEvent | undefined {
    const copy = 'table' in event && event.kind !== 'badRecord' && this.#copies.get(event.table.id ?? '');
    if (!copy) return event;
    switch (event.kind) {
      case 'copyStart':
      case 'copy':
      case 'copyBlock':
      case 'define':
      case 'drop':
        return event;
      case 'insert':
      case 'update':
      case 'delete':
        return event.transaction.revisesCopy ? event : this.#divertChange(copy, event);
      default:
        copy.abandonedFor ??= ALTERED;
        return copy.progress.follows && event;
    }
  }

  #divertChange(copy: SlicedCopy, change: Change): Change | undefined {
    if (!copy.isOf(change.table)) copy.abandonedFor ??= ALTERED;
    if (!copy.abandonedFor) {
      copy.noteChange(change);
      this.#reads.get(copy)?.changes?.add(change);
    }
    return copy.progress.follows && copy.inDoubt(change);
  }

  #save(events: SourceEvent[]): void {
    for (const copy of this.#copies.values()) {
      if (this.#isIntact(copy)) copy.save(events);
      else copy.unsave(events);
    }
  }

  #isIntact(copy: SlicedCopy): boolean {
    const { tracked } = copy;
    const isSame = tracked.isSlicing && copy.isOf(tracked.table);
    copy.abandonedFor ??= isSame ? this.#driver.obstacle?.(tracked) : ALTERED;
    return copy.abandonedFor === undefined;
  }

  *#abandon(copy: SlicedCopy): Generator<SourceEvent[]> {
    const { tracked } = copy;
    this.#endRead(copy);
    this.#copies.delete(copy.id);
    // A resync is no reason to stop slicing. Its copy may have begun already, and then `lastResyncServed` is of that one.
    const isResynced = this.#context.resyncs.hasNewer(tracked.key, tracked.isSlicing ? tracked.lastResyncServed : 0);
    const reason = copy.abandonedFor ?? ALTERED;
    if (!isResynced) this.#failures.set(tracked.key, [...(this.#failures.get(tracked.key) ?? []), reason]);
    if (tracked.isSlicing) tracked.requireSnapshot(reason);
    const events: SourceEvent[] = [];
    copy.unsave(events);
    this.#database.tables.save(events);
    yield [...events, COMMIT];
  }
}
