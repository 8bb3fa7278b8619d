import type { Segment } from '../core/batch.ts';
import type { EncodedBlock } from '../core/copy-block.ts';
import { type Cell, Cells } from '../core/image.ts';
import type { Arena, StoredRow } from './arena.ts';
import { type Key, keyOf } from './key.ts';
import type { BatchProgress } from './keyed.ts';
import { type Fold, type SegmentFile, SegmentWriter, type StagedRecord } from './segment.ts';

const NOTHING = Buffer.alloc(0);
/** Roughly the memory that a `Map` entry takes beside its row. */
const ENTRY_BYTES = 80;
/** Roughly the memory that an appended row takes beside its cells. */
const RECORD_BYTES = 32;

const blank = (): StagedRecord => ({
  op: 'n',
  slab: NOTHING,
  start: 0,
  end: 0,
  filled: 0,
  key: null,
  origin: null,
  n: null,
  expect: null,
});

/**
 * A copy's rows. Their width is known from the start, so they are encoded as they come, and written while more are
 * read.
 */
export class CopiedRows {
  empty = true;
  /** Of its segment. */
  readonly id: number;
  readonly width: number;
  readonly #arena: Arena;
  readonly #writer: SegmentWriter;
  readonly #record = blank();
  #room: number;

  constructor(arena: Arena, to: SegmentFile, width: number, maxBytes: number) {
    this.#room = maxBytes;
    this.id = to.id;
    this.width = width;
    this.#arena = arena;
    this.#writer = new SegmentWriter(to, { form: 'append', key: [], origins: 0, width }, []);
  }

  get isFull(): boolean {
    return this.#room <= 0;
  }

  insert({ image, filled }: Cells): void {
    const record = this.#record;
    record.slab = image;
    record.end = image.length;
    record.filled = filled;
    this.#writer.add(record);
    this.#arena.bytes += image.length + RECORD_BYTES;
    this.#room -= image.length;
    this.empty = false;
  }

  /** The cells that each record of an encoded block must have before its columns. */
  get header(): Cell[] {
    return this.#writer.headerOfNewRow;
  }

  insertBlock(block: EncodedBlock): void {
    this.#writer.addBlock(block);
    this.#arena.bytes += block.rawBytes;
    this.#room -= block.rawBytes;
    this.empty = false;
  }

  save(): Promise<Segment> {
    return this.#writer.save([]);
  }
}

/** Rows that are only ever added: a change log, the rejects. */
export class AppendFold implements Fold {
  readonly form = 'append';
  readonly key = [];
  readonly #arena: Arena;
  readonly #held: StoredRow = blank();
  readonly #slabs: Buffer[] = [];
  /** Four numbers a row: its slab, start, end and filled cells. */
  readonly #rows: number[] = [];

  constructor(arena: Arena) {
    this.#arena = arena;
  }

  get empty(): boolean {
    return this.#rows.length === 0;
  }

  insert(row: Cells): void {
    const held = this.#held;
    this.#arena.hold(row, held);
    this.#arena.bytes += RECORD_BYTES;
    if (this.#slabs.at(-1) !== held.slab) this.#slabs.push(held.slab);
    this.#rows.push(this.#slabs.length - 1, held.start, held.end, held.filled);
  }

  *records(): Iterable<StagedRecord> {
    const [record, rows] = [blank(), this.#rows];
    for (let at = 0; at < rows.length; at += 4) {
      record.slab = this.#slabs[rows[at] as number] as Buffer;
      record.start = rows[at + 1] as number;
      record.end = rows[at + 2] as number;
      record.filled = rows[at + 3] as number;
      yield record;
    }
  }
}

/** A table with no key, folded to a net count for each distinct row. `key` is every column that the source fills. */
export class MultisetFold implements Fold {
  readonly form = 'multiset';
  readonly key: readonly number[];
  readonly #arena: Arena;
  readonly #counts = new Map<string, number>();
  readonly #progress: BatchProgress | undefined;
  /** For each row that must be found in the target, how many transactions came before its last delete. */
  readonly #deletedAfter = new Map<string, number>();
  /** For each deleted row that the target may hold with other values, those values. */
  readonly #origins = new Map<string, Key>();

  /** With `progress`, a delete that finds no row stops firn. Without it, the delete goes to the rejects. */
  constructor(arena: Arena, ordinals: readonly number[], progress?: BatchProgress) {
    this.#progress = progress;
    this.#arena = arena;
    this.key = ordinals;
  }

  get empty(): boolean {
    return this.#counts.size === 0;
  }

  get hasOrigins(): boolean {
    return this.#origins.size > 0;
  }

  /** A delete takes a row equal to `origin` if the target has none left that is equal to `row`. */
  add(row: Cells, copies: 1 | -1, origin?: Cells): void {
    const bytes = row.image.toString('latin1');
    if (origin && !this.#origins.has(bytes)) {
      this.#origins.set(bytes, keyOf(origin, this.key));
      this.#arena.bytes += origin.image.length + ENTRY_BYTES;
    }
    const before = this.#counts.get(bytes);
    if (before === undefined) this.#arena.bytes += bytes.length + ENTRY_BYTES;
    if (copies < 0 && this.#progress) this.#deletedAfter.set(bytes, this.#progress.transactions);
    if (before === -copies) this.#counts.delete(bytes);
    else this.#counts.set(bytes, (before ?? 0) + copies);
  }

  *records(): Iterable<StagedRecord> {
    const [record, cells] = [blank(), new Cells()];
    for (const [bytes, count] of this.#counts) {
      record.slab = Buffer.from(bytes, 'latin1');
      record.end = record.slab.length;
      record.filled = cells.load(record.slab).filled;
      record.op = count > 0 ? 'n' : 'd';
      record.n = count > 0 ? null : -count;
      record.origin = count < 0 && this.hasOrigins ? (this.#origins.get(bytes) ?? keyOf(cells, this.key)) : null;
      record.expect = count < 0 && this.#progress ? `r${this.#deletedAfter.get(bytes)}` : null;
      for (let copy = 0; copy < Math.max(count, 1); copy++) yield record;
    }
  }
}
