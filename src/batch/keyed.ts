import type { Op } from '../core/batch.ts';
import { Cells } from '../core/image.ts';
import type { Arena } from './arena.ts';
import { type Key, keyOf } from './key.ts';
import { KeyMap } from './key-map.ts';
import type { Fold, StagedRecord } from './segment.ts';

export interface KeyedRules {
  readonly key: readonly number[];
  /** What to do with an update that finds no row. See `TargetChoice.onMissingRow`. */
  readonly onMissingRow: 'reject' | 'insert' | 'ignore' | 'stop';
  /** A key change must find its new key vacant. */
  readonly checksCollisions: boolean;
  /** A delete marks its row instead of removing it. */
  readonly softDeletes: boolean;
  /** Earlier versions of a row are staged too: one for each value that `BatchProgress.version` had when it changed. */
  readonly keepsVersions: boolean;
}

/** The position in its batch of the change being folded. */
export interface BatchProgress {
  /** How many whole transactions the batch has before it. */
  readonly transactions: number;
  readonly version: number;
}

/** Why a change could not be folded. */
export type Refusal = 'noRow' | 'collision';

const NOTHING = Buffer.alloc(0);
/** Roughly the memory that an entry takes beside its row, with its key and its place in the map. */
const ENTRY_BYTES = 200;

/** The net change to one key. */
interface Entry extends StagedRecord {
  readonly key: Key;
  /** The key of the row that this one continues, as the target has it before the segment. */
  origin: Key | null;
  /** The source has no row with this key now. */
  gone: boolean;
}

/** V8 learns that the objects of a literal live long, and stops moving them. It does not learn that of a class. */
function newEntry(key: Key): Entry {
  return { op: 'd', slab: NOTHING, start: 0, end: 0, filled: 0, key, origin: null, n: null, expect: null, gone: true };
}

/**
 * Folds the changes to a table with a key into one entry per key. An insert sets every column, an update overlays,
 * and a delete leaves a tombstone. A key change moves the entry with its first origin, so that the columns it still
 * lacks come from the right row through any chain or swap of keys.
 *
 * No key is ever taken to be new. The target may hold a row that the source lost without logging it, or that someone
 * put there by hand, and Snowflake enforces no keys. So an insert replaces, and a delete after it keeps its tombstone.
 */
export class KeyedFold implements Fold {
  readonly form: 'keyed' | 'versions';
  readonly key: readonly number[];
  readonly #rules: KeyedRules;
  readonly #arena: Arena;
  readonly #progress: BatchProgress;
  readonly #entries = new KeyMap<Entry>();
  /** Earlier versions of rows, in `history` mode. */
  readonly #superseded: Entry[] = [];
  readonly #base = new Cells();

  constructor(arena: Arena, rules: KeyedRules, progress: BatchProgress) {
    this.form = rules.keepsVersions ? 'versions' : 'keyed';
    this.key = rules.key;
    this.#rules = rules;
    this.#arena = arena;
    this.#progress = progress;
  }

  get empty(): boolean {
    return this.#entries.items.length === 0;
  }

  /** `expectsVacancy` is as in `Change`. */
  insert(row: Cells, expectsVacancy = false): Refusal | undefined {
    const key = keyOf(row, this.key);
    const known = this.#entries.get(key);
    const checks = expectsVacancy && this.#rules.checksCollisions;
    if (checks && known?.gone === false) return 'collision';
    const entry = this.#beginVersion(known ?? this.#add(key));
    if (checks && !known) entry.expect = `i${this.#progress.transactions}`;
    this.#arena.hold(row, entry);
    this.#setLive(entry, 'i', null);
    return undefined;
  }

  /**
   * `old` holds the key that the row had, and may be `row` itself. `whole`: `row` lacks none of the source's columns.
   */
  update(old: Cells, row: Cells, whole: boolean, onMissingRow = this.#rules.onMissingRow): Refusal | undefined {
    const { checksCollisions } = this.#rules;
    const to = keyOf(row, this.key);
    const from = old === row ? to : keyOf(old, this.key);
    const canInsert = whole || onMissingRow === 'insert';
    let source = this.#entries.get(from);
    if (source?.gone && (!canInsert || onMissingRow === 'stop')) return 'noRow';
    let entry = from === to ? source : this.#entries.get(to);
    if (from !== to && checksCollisions && entry?.gone === false) return 'collision';

    // The first change to this row in the segment. It continues a row of the target.
    if (!source) {
      source = this.#add(from);
      this.#setLive(source, onMissingRow === 'ignore' ? 'q' : 'p', from);
      if (onMissingRow === 'stop') source.expect = `r${this.#progress.transactions}`;
      if (from === to) entry = source;
    }
    if (!entry) {
      entry = this.#add(to);
      if (checksCollisions) entry.expect = `v${this.#progress.transactions}`;
    }
    this.#beginVersion(source);
    if (entry !== source) this.#beginVersion(entry);

    const op = source.gone ? 'i' : canInsert && source.origin !== null ? 'u' : source.op;
    const origin = source.gone ? null : source.origin;
    const replacesAllCells = source.filled >= 0 && row.filled >= source.filled;
    if (source.gone || source.start === source.end || replacesAllCells) this.#arena.hold(row, entry);
    else this.#overlay(source, row, entry);
    this.#setLive(entry, op, origin);
    if (entry !== source) this.#remove(source, old);
    return undefined;
  }

  delete(old: Cells): void {
    const key = keyOf(old, this.key);
    let entry = this.#entries.get(key);
    if (!entry) {
      entry = this.#add(key);
      this.#setLive(entry, 'q', key);
    }
    this.#remove(this.#beginVersion(entry), old);
  }

  records(): Iterable<StagedRecord> {
    return this.#superseded.length ? [...this.#superseded, ...this.#entries.items] : this.#entries.items;
  }

  /** `old` holds the key, and the mark of a soft delete or the end of a version. */
  #remove(entry: Entry, old: Cells): void {
    if (this.#rules.softDeletes && entry.op !== 'd') {
      this.#overlay(entry, old, entry);
      if (entry.op === 'p') entry.op = 'q';
    } else {
      this.#arena.hold(old, entry);
      entry.op = 'd';
      entry.origin = null;
    }
    entry.gone = true;
  }

  /** Marks the entry as a row that the source has. */
  #setLive(entry: Entry, op: Op, origin: Key | null): void {
    entry.op = op;
    entry.origin = origin;
    entry.gone = false;
  }

  #overlay(source: Entry, row: Cells, into: Entry): void {
    const size = source.end - source.start + row.image.length;
    this.#arena.overlay(this.#base.load(source.slab, source.start, source.end), row, size, into);
  }

  #add(key: Key): Entry {
    const entry = newEntry(key);
    this.#entries.add(entry);
    this.#arena.bytes += ENTRY_BYTES + (typeof key === 'string' ? key.length : 0);
    return entry;
  }

  /**
   * In `history` mode, keeps a copy of the version that is about to be replaced. The arena never overwrites its bytes.
   */
  #beginVersion(entry: Entry): Entry {
    if (!this.#rules.keepsVersions) return entry;
    if (entry.n !== null && entry.n !== this.#progress.version) {
      this.#superseded.push(Object.assign(newEntry(entry.key), entry));
      this.#arena.bytes += ENTRY_BYTES;
    }
    entry.n = this.#progress.version;
    return entry;
  }
}
