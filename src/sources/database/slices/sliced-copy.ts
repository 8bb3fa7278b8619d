import { type CopiedChunk, countRows } from '../../../core/copy-block.ts';
import { digestOf } from '../../../core/digest.ts';
import type { Change, SourceEvent, State } from '../../../core/event.ts';
import { progressKey } from '../../../core/kept-shadow.ts';
import type { Table } from '../../../core/table.ts';
import type { TrackedTable } from '../table-state.ts';
import { ChangedKeys } from './changed-keys.ts';
import type { SliceDriver } from './driver.ts';
import { KeyColumns, type RowKey } from './keys.ts';

/** Slices grow or shrink until each takes between these times. */
const SHORT_SLICE_MS = 15_000;
export const LONG_SLICE_MS = 60_000;
const LONGEST_REST_MS = 60_000;
/** After a slice that got somewhere. A table that gives way to every write is then locked for about a fifth of the time. */
const LONGEST_REST_AFTER_PROGRESS_MS = 5000;
/** After this many last slices have given way, firn says what to do about it. */
const FEW_INTERRUPTIONS = 3;
const INEXACT_KEY = 'one of its keys has no exact text';

/**
 * - `rows`: the next rows in the order of the key.
 * - `revision`: the rows whose keys have changed are read again.
 * - `last`: the rest of both, from a snapshot with an exact place in the log.
 */
export type SliceKind = 'rows' | 'revision' | 'last';

/** The value of a copy's progress entry. */
export interface Progress {
  /** The `definitionDigest` of the table. */
  readonly definition: string;
  /** The names of the key's columns, in the order of its index. */
  readonly key: readonly string[];
  /** The last key copied. Every row up to it is in the shadow table, or its key is among the changed ones. */
  readonly last?: RowKey;
  readonly rows: number;
  readonly estimate: number | null;
  /**
   * The table's changes go on to the target during the copy, as well as being noted. That is for a target which keeps
   * deleted rows or old versions, since the copy will bring only the present rows.
   */
  readonly follows?: true;
}

/** A doubt about a partition makes no difference to a copy: that part is compared afterwards. */
export const definitionDigest = (table: Table): string =>
  digestOf(JSON.stringify({ ...table, doubted: undefined }), 16);

/** How far the copy of one table has got. */
export class SlicedCopy {
  readonly tracked: TrackedTable;
  readonly table: Table;
  readonly id: string;
  readonly keys: KeyColumns;
  readonly changedKeys: ChangedKeys;
  /** No slice begins before this time. */
  restsUntil = 0;
  /** Why the copy cannot go on. */
  abandonedFor: string | undefined;
  #progress: Progress;
  #savedProgress: Progress | undefined;
  #sliceRows: number;
  /** This many changed keys are worth a revision. */
  readonly #revisionKeys: number;
  /** How many keys had changed when the last revision began, unless a slice of rows has come since. */
  #keysAtRevision: number | undefined;
  /** The last slice gave way. It keeps none of its revisions, so those are made beforehand, to shorten the next. */
  #needsRevision = false;
  #lastSlicesInterrupted = 0;
  /** A slice has reached the end of the table. */
  #isAtEnd = false;
  /** The ids of the transactions that have changed the table, and that no snapshot is known to hold. */
  readonly #unconfirmed = new Set<string>();
  /** An earlier read noted changed keys, so the ids of their transactions are not known. */
  #hasUnknownTransactions: boolean;
  #restMs = 1000;
  /** The last version of the table that `isOf` has accepted. */
  #accepted: Table | undefined;
  /** For each version of the table, the same with `doubted`. Later stages cache by identity. */
  readonly #doubted = new WeakMap<Table, Table>();

  /** With `state`, it goes on from what an earlier read stored. */
  constructor(driver: SliceDriver<unknown>, tracked: TrackedTable, table: Table, progress: Progress, state?: State) {
    this.tracked = tracked;
    this.table = table;
    this.id = table.id as string;
    this.keys = new KeyColumns(table, progress.key);
    this.changedKeys = new ChangedKeys(this.id, state);
    this.#progress = progress;
    this.#savedProgress = state && progress;
    this.#sliceRows = this.#revisionKeys = driver.sliceRows;
    this.#hasUnknownTransactions = this.changedKeys.size > 0;
  }

  get progress(): Progress {
    return this.#progress;
  }

  get sliceRows(): number {
    return this.#sliceRows;
  }

  /** One revision follows another only while that brings the changed keys down, so the copy always gets on. */
  get nextSlice(): SliceKind {
    const { size } = this.changedKeys;
    const isDue = size >= this.#revisionKeys && size < (this.#keysAtRevision ?? Number.POSITIVE_INFINITY);
    if ((isDue || this.#needsRevision) && this.#progress.last) return 'revision';
    return this.#isAtEnd ? 'last' : 'rows';
  }

  /** Whether its last slice keeps giving way. */
  get cannotFinish(): boolean {
    return this.#lastSlicesInterrupted > FEW_INTERRUPTIONS;
  }

  /** The state entries that have been saved. */
  get entryKeys(): string[] {
    return this.#savedProgress ? [progressKey(this.id), ...this.changedKeys.entryKeys] : [];
  }

  /** Whether this version of the table is still the one that is being copied. */
  isOf(table: Table | undefined): boolean {
    if (!table || (table !== this.#accepted && definitionDigest(table) !== this.#progress.definition)) return false;
    this.#accepted = table;
    return true;
  }

  /** These rows, which are the next in the order of the key, go to the shadow table. */
  pass(rows: CopiedChunk): void {
    const row = rows.at(-1);
    if (!row) return;
    if (row.kind === 'copyBlock') throw new Error('a chunk of a slice must end with a decoded row');
    if (!this.keys.areExact(row)) this.abandonedFor ??= INEXACT_KEY;
    this.#progress = { ...this.#progress, last: this.keys.of(row)[1], rows: this.#progress.rows + countRows(rows) };
    this.#shortenRest();
  }

  /** The shadow table has the revisions for this page of changed keys. */
  passRevised(page: number): void {
    this.changedKeys.remove(page);
    this.#shortenRest();
  }

  /** The stream has shown this change, which the shadow table may lack. */
  noteChange(change: Change): void {
    if (!this.keys.areExact(change)) this.abandonedFor ??= INEXACT_KEY;
    for (const key of this.keys.of(change)) this.changedKeys.add(key);
    if (change.transaction.id !== undefined) this.#unconfirmed.add(change.transaction.id);
  }

  /** The change as it goes on to the target, whose rows may be wrong until the publish. */
  inDoubt(change: Change): Change {
    const table = this.#doubted.get(change.table) ?? { ...change.table, doubted: true };
    this.#doubted.set(change.table, table);
    return { ...change, table };
  }

  /**
   * See `SliceDriver.snapshot`. A revision forgets changed keys, so its snapshot must hold every change so far. Other
   * slices confirm what they can on the way, which keeps the list short.
   */
  mustHoldFor(kind: SliceKind): string[] | undefined {
    const isExact = kind === 'last' || (kind === 'revision' && this.#hasUnknownTransactions);
    return isExact ? undefined : [...this.#unconfirmed];
  }

  /** A snapshot has been taken with this result of `mustHoldFor`. */
  confirmHeld(mustHold: readonly string[] | undefined): void {
    if (!mustHold) this.#hasUnknownTransactions = false;
    for (const id of mustHold ?? []) this.#unconfirmed.delete(id);
  }

  beginSlice(kind: SliceKind): void {
    this.#keysAtRevision = kind === 'revision' ? this.changedKeys.size : undefined;
  }

  endRows(rows: number, tookMs: number): void {
    this.#isAtEnd = rows < this.#sliceRows;
    if (tookMs < SHORT_SLICE_MS) this.#sliceRows *= 2;
    else if (tookMs > LONG_SLICE_MS) this.#sliceRows = Math.ceil((this.#sliceRows * SHORT_SLICE_MS * 2) / tookMs);
    this.#restMs = 1000;
  }

  endRevision(): void {
    this.#needsRevision = false;
  }

  /** The last slice gave way to another session. */
  interruptLastSlice(): void {
    this.#needsRevision = true;
    this.#lastSlicesInterrupted++;
  }

  /** A slice ended early. Each time in a row doubles the wait for the next. */
  rest(now: number): void {
    this.restsUntil = now + this.#restMs;
    this.#restMs = Math.min(this.#restMs * 2, LONGEST_REST_MS);
  }

  /** Adds the entries that have changed. */
  save(events: SourceEvent[]): void {
    if (this.#progress !== this.#savedProgress) {
      events.push({ kind: 'state', key: progressKey(this.id), value: JSON.stringify(this.#progress) });
    }
    this.#savedProgress = this.#progress;
    this.changedKeys.save(events);
  }

  /** Removes the entries, and so discards the shadow table unless it has been published. */
  unsave(events: SourceEvent[]): void {
    for (const key of this.entryKeys) events.push({ kind: 'state', key, value: null });
    this.#savedProgress = undefined;
  }

  #shortenRest(): void {
    this.#restMs = Math.min(this.#restMs, LONGEST_REST_AFTER_PROGRESS_MS);
  }
}
