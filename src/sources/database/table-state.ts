import type { SourceEvent } from '../../core/event.ts';
import type { SourceName, Table } from '../../core/table.ts';

/** Identifies a table among those of one source: PostgreSQL's oid, or MySQL's quoted name. */
export type TableKey = string | number;

/** A selected table, which need not be tracked. */
export type TableRef = SourceName & { readonly key: TableKey };

/** Where a table's changes wait while it is copied. The driver chooses whether they wait raw or decoded. */
export interface ChangeSpool {
  discard(): void;
}

/** Where a table's changes go. The state that users see adds why: `StateReporter` works it out. */
export type TablePhase<Spool extends ChangeSpool> =
  /** Its changes go to the target. */
  | { readonly kind: 'following' }
  /** Its changes are dropped, because only a new copy can make the target right. */
  | { readonly kind: 'needsSnapshot'; readonly reason: string }
  /** It is being copied, and its changes go to `spool`. After a restart it needs a snapshot, for `reason`. */
  | { readonly kind: 'copying'; readonly reason: string; readonly spool: Spool }
  /** It is being copied in slices. The driver treats it as following, and `SlicedCopies` takes its changes. */
  | { readonly kind: 'slicing'; readonly reason: string };

/** What a table keeps in the checkpoint's state. */
export interface TableEntry {
  readonly key: string;
  readonly value: string;
}

/** Why a table needs a snapshot, where the cause is the same in every database. */
export const SNAPSHOT_REASONS = {
  new: 'it is new',
  resync: 'a resync was asked for',
  deselected: 'it was left out for a while',
  blocked: 'it was blocked',
  remapped: 'its mapping changed',
} as const;

/** The stored reason of a table that is being copied in slices. A restart knows such a table by it, so it must not change. */
export const SLICING_REASON = 'its rows are being copied in slices';

export interface TableListener {
  /** The table's state or definition has changed. */
  tableChanged(table: TrackedTable): void;
}

/**
 * One replicated table. Its state changes only through the transitions here. Each driver extends it with the table's
 * definition at the stream's position.
 */
export abstract class TrackedTable<Spool extends ChangeSpool = ChangeSpool> {
  readonly #listener: TableListener;
  #state: TablePhase<Spool> = { kind: 'following' };
  #lastResyncServed = 0;
  #savedValue: string | undefined;

  /** It begins as `following`, unless there is a `snapshotReason`. */
  constructor(listener: TableListener, snapshotReason: string | undefined) {
    this.#listener = listener;
    if (snapshotReason === SLICING_REASON) this.#state = { kind: 'slicing', reason: snapshotReason };
    else if (snapshotReason) this.#state = { kind: 'needsSnapshot', reason: snapshotReason };
  }

  abstract get key(): TableKey;

  /** Its definition at the stream's position, if it has one yet. */
  abstract readonly table: Table | undefined;

  /** What a restart must know of the table. Undefined while the target knows nothing of it. */
  abstract entry(): TableEntry | undefined;

  get state(): TablePhase<Spool> {
    return this.#state;
  }

  /** Whether the driver decodes its changes and passes them on. */
  get isFollowing(): boolean {
    return this.#state.kind === 'following' || this.isSlicing;
  }

  get isSlicing(): boolean {
    return this.#state.kind === 'slicing';
  }

  get needsSnapshot(): boolean {
    return this.#state.kind === 'needsSnapshot';
  }

  /** Present exactly while it is being copied. */
  get spool(): Spool | undefined {
    return this.#state.kind === 'copying' ? this.#state.spool : undefined;
  }

  /** Why it would need a snapshot after a restart. Undefined while it is following. */
  get reason(): string | undefined {
    return this.#state.kind === 'following' ? undefined : this.#state.reason;
  }

  /** The serial of the last resync request that its latest copy serves. See `ResyncRequests.serial`. */
  get lastResyncServed(): number {
    return this.#lastResyncServed;
  }

  /** To `needsSnapshot`, abandoning any copy under way. A table that needs one already keeps its first reason. */
  requireSnapshot(reason: string): void {
    const state = this.#state;
    if (state.kind === 'copying') state.spool.discard();
    if (state.kind === 'copying' || state.kind === 'slicing') this.#lastResyncServed = 0;
    this.#enter(state.kind === 'needsSnapshot' ? state : { kind: 'needsSnapshot', reason });
  }

  /** To `copying`. `resyncSerial` is `ResyncRequests.serial` from before the snapshot was taken. */
  beginCopy(spool: Spool, reason: string, resyncSerial: number): void {
    this.#lastResyncServed = resyncSerial;
    this.#enter({ kind: 'copying', reason, spool });
  }

  /** From `copying` to `slicing`. */
  beginSlices(): void {
    this.#enter({ kind: 'slicing', reason: SLICING_REASON });
  }

  /** To `following`: its copy is published, or a first start takes the target's rows as they are. */
  startFollowing(): void {
    this.#enter({ kind: 'following' });
  }

  /** Adds its entry to `events`, if that has changed. */
  save(events: SourceEvent[]): void {
    const entry = this.entry();
    if (entry && entry.value !== this.#savedValue) events.push({ kind: 'state', ...entry });
    this.#savedValue = entry?.value;
  }

  /** For a table that was just restored: the target has its entry already. */
  protected markSaved(): void {
    this.#savedValue = this.entry()?.value;
  }

  /** A driver calls it whenever it gives the table another definition. */
  protected definitionChanged(): void {
    this.#listener.tableChanged(this);
  }

  #enter(state: TablePhase<Spool>): void {
    this.#state = state;
    this.#listener.tableChanged(this);
  }
}

/** For `InspectedTable.behind`, from whether a table has a state entry and the reason stored there. */
export function whyBehind(hasEntry: boolean, reason: string | undefined): string | undefined {
  if (!hasEntry) return 'it has not been copied yet';
  return reason && `it awaits a new copy: ${reason}`;
}
