import type { SourceEvent } from '../../core/event.ts';
import type { SourceName, Table } from '../../core/table.ts';
import type { Part } from './partitions.ts';

/** Identifies a table among those of one source: PostgreSQL's oid, or MySQL's quoted name. */
export type TableKey = string | number;

/** A selected table, which need not be tracked. */
export type TableRef = SourceName & { readonly key: TableKey };

/** Where a table's changes wait while it is copied. The driver chooses whether they wait raw or decoded. */
export interface ChangeSpool {
  discard(): void;
}

/** Why some rows of a table that follows may be wrong in the target. Each cause is an object of its own. */
export interface Doubt {
  readonly reason: string;
  /** After upkeep of partitions: the rows in doubt are all in these. Without them, any row may be wrong. */
  readonly parts?: readonly Part[];
}

/** Past this many parts, one comparison of the whole table is made. */
const MOST_PARTS = 50;

/** What a table's state entry says of its rows in the target, while they are not known to be right. */
export interface StoredDoubt {
  /** It does not follow, but once did. */
  readonly hasFollowed?: true;
  /** It does not follow, and a comparison may do in place of the copy. */
  readonly mayCompare?: true;
  /** It follows, and this is why it must be compared. */
  readonly unconfirmed?: string;
  /** See `Doubt.parts`. */
  readonly unconfirmedParts?: readonly Part[];
}

/** Where a table's changes go. The state that users see adds why: `StateReporter` works it out. */
export type TablePhase<Spool extends ChangeSpool> =
  /** Its changes go to the target. With a `doubt`, it has yet to be compared with the source. */
  | { readonly kind: 'following'; readonly doubt?: Doubt }
  /** Its changes are dropped, until a new copy. With `mayCompare`, the next poll may have it follow in doubt instead. */
  | { readonly kind: 'needsSnapshot'; readonly reason: string; readonly mayCompare?: true }
  /** It is being copied, and its changes go to `spool`. After a restart it needs a snapshot, for `reason`. */
  | { readonly kind: 'copying'; readonly reason: string; readonly spool: Spool }
  /**
   * It is being copied in slices. The driver treats it as following, and `SlicedCopies` takes its changes.
   * It will follow with `doubt`.
   */
  | { readonly kind: 'slicing'; readonly reason: string; readonly doubt?: Doubt };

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
  #hasFollowed = false;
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

  /** Makes `table` anew, as its `doubted` depends on `doubt`. */
  protected abstract doubtChanged(): void;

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

  get doubt(): Doubt | undefined {
    return this.#state.kind === 'following' ? this.#state.doubt : undefined;
  }

  get mayCompare(): boolean {
    return this.#state.kind === 'needsSnapshot' && this.#state.mayCompare === true;
  }

  /** Whether it had been replicated before it came to need the present copy. */
  get hasFollowed(): boolean {
    return this.#hasFollowed;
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
    this.#enter(state.kind === 'needsSnapshot' && !state.mayCompare ? state : { kind: 'needsSnapshot', reason });
  }

  /** Like `requireSnapshot`, where a comparison may do. It does not replace a copy that is due or under way. */
  requireComparison(reason: string): void {
    if (this.#state.kind === 'following') this.#enter({ kind: 'needsSnapshot', reason, mayCompare: true });
    else if (!this.mayCompare) this.requireSnapshot(reason);
  }

  /** To `following`, with rows that a comparison has yet to confirm. */
  followInDoubt(reason: string): void {
    this.#enter({ kind: 'following', doubt: { reason } });
  }

  /** Like `requireComparison`, where only these rows are in doubt. The table misses no change, so the rest stay right. */
  doubtPart(reason: string, part: Part): void {
    const state = this.#state;
    if (state.kind !== 'following' && state.kind !== 'slicing') {
      this.requireComparison(reason);
      return;
    }
    const earlier = state.doubt ? state.doubt.parts : [];
    const parts = earlier && [...earlier, part];
    const isWhole = parts && (parts.length > MOST_PARTS || parts.some((each) => each.length === 0));
    this.#enter({ ...state, doubt: { reason, parts: isWhole ? [[]] : parts } });
  }

  /** To `copying`. `resyncSerial` is `ResyncRequests.serial` from before the snapshot was taken. */
  beginCopy(spool: Spool, reason: string, resyncSerial: number): void {
    this.#lastResyncServed = resyncSerial;
    this.#enter({ kind: 'copying', reason, spool });
  }

  /** To `slicing`: from `copying`, or with a `resyncSerial` as in `beginCopy` from `following`. */
  beginSlices(resyncSerial = this.#lastResyncServed): void {
    this.#lastResyncServed = resyncSerial;
    this.#enter({ kind: 'slicing', reason: SLICING_REASON });
  }

  /** From `slicing` to `following`. */
  endSlices(): void {
    this.#enter({ kind: 'following', doubt: this.#heldDoubt });
  }

  /** To `following`: its copy is published, its rows are confirmed, or a first start takes them as they are. */
  startFollowing(): void {
    this.#enter({ kind: 'following' });
  }

  /** Adds its entry to `events`, if that has changed. */
  save(events: SourceEvent[]): void {
    const entry = this.entry();
    if (entry && entry.value !== this.#savedValue) events.push({ kind: 'state', ...entry });
    this.#savedValue = entry?.value;
  }

  protected get storedDoubt(): StoredDoubt {
    const doubt = this.#heldDoubt;
    const hasFollowed = (this.#hasFollowed && this.#state.kind !== 'following') || undefined;
    return {
      hasFollowed,
      mayCompare: this.mayCompare || undefined,
      unconfirmed: doubt?.reason,
      unconfirmedParts: doubt?.parts,
    };
  }

  protected restoreDoubt({ hasFollowed, mayCompare, unconfirmed, unconfirmedParts }: StoredDoubt): void {
    this.#hasFollowed = hasFollowed === true;
    const state = this.#state;
    if (state.kind === 'needsSnapshot') this.#state = { ...state, mayCompare };
    else if (unconfirmed && state.kind !== 'copying')
      this.#enter({ ...state, doubt: { reason: unconfirmed, parts: unconfirmedParts } });
  }

  /** For a table that was just restored: the target has its entry already. */
  protected markSaved(): void {
    this.#savedValue = this.entry()?.value;
  }

  /** A driver calls it whenever it gives the table another definition. */
  protected definitionChanged(): void {
    this.#listener.tableChanged(this);
  }

  /** Also the doubt that waits for the end of a copy in slices. */
  get #heldDoubt(): Doubt | undefined {
    return 'doubt' in this.#state ? this.#state.doubt : undefined;
  }

  #enter(state: TablePhase<Spool>): void {
    const { doubt } = this;
    // A driver may make a new table as `following`, and begin its first copy at once.
    this.#hasFollowed ||= this.#state.kind === 'following' && this.#savedValue !== undefined;
    this.#state = state;
    if (this.doubt !== doubt) this.doubtChanged();
    this.#listener.tableChanged(this);
  }
}

export const beingCompared = (reason: string): string => `it is being compared with the source: ${reason}`;

/** For `InspectedTable.behind`, from a table's state entry and the reason for a copy that is stored there. */
export function whyBehind(stored: StoredDoubt | undefined, reason: string | undefined): string | undefined {
  if (!stored) return 'it has not been copied yet';
  if (!reason && stored.unconfirmed) return beingCompared(stored.unconfirmed);
  return reason && `it awaits a new copy: ${reason}`;
}
