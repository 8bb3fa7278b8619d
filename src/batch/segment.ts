import { fieldsOf, HEADER_FIELDS, type Op, type Segment } from '../core/batch.ts';
import type { EncodedBlock, Encoding } from '../core/copy-block.ts';
import { type Cell, Cells, imageOf, MISSING } from '../core/image.ts';
import type { ColumnType } from '../core/target-table.ts';
import type { StoredRow } from './arena.ts';
import { type Key, KeyBounds } from './key.ts';
import { RecordWriter } from './record-writer.ts';

/** One record of a staged file. See `HEADER_FIELDS`. */
export interface StagedRecord extends StoredRow {
  op: Op;
  key: Key | null;
  origin: Key | null;
  n: number | null;
  expect: string | null;
}

/** The changes to one table, held in memory and reduced to their net effect. */
export interface Fold {
  readonly form: Segment['form'];
  /** The ordinals of the columns that identify a row. */
  readonly key: readonly number[];
  readonly empty: boolean;
  /** Of a multiset: its deletes have origins. */
  readonly hasOrigins?: boolean;
  records(): Iterable<StagedRecord>;
}

export interface SegmentFile {
  readonly id: number;
  readonly file: string;
  readonly encoding: Encoding;
}

/** Writes a fold as a staged file with a field for each of `types`. The result has what the apply plan needs to know. */
export async function writeSegment(fold: Fold, types: readonly ColumnType[], to: SegmentFile): Promise<Segment> {
  const origins = fold.form === 'keyed' || fold.form === 'versions' || fold.hasOrigins ? fold.key.length : 0;
  return new SegmentWriter(to, { form: fold.form, key: fold.key, origins, width: types.length }, types).save(
    fold.records(),
  );
}

type SegmentShape = Pick<Segment, 'form' | 'key' | 'origins' | 'width'>;

const OPS: readonly Op[] = ['n', 'i', 'u', 'p', 'q', 'd'];

/** Encodes records, and gathers the statistics of their segment. */
export class SegmentWriter {
  readonly #to: SegmentFile;
  readonly #shape: SegmentShape;
  readonly #writer: RecordWriter;
  readonly #width: number;
  readonly #origins: number;
  /** By the op's character code: the encoded `seg` and `op` fields, and below, how many records have the op. */
  readonly #prefixes: string[] = Array(128).fill('');
  readonly #counts = new Int32Array(128);
  readonly #keyBounds: KeyBounds;
  readonly #originBounds: KeyBounds;
  readonly #holes = new Set<number>();
  readonly #cells = new Cells();
  #expects = false;
  #keepsKeys = true;

  /** `types` are by ordinal. Only those of the key's columns are read. */
  constructor(to: SegmentFile, shape: SegmentShape, types: readonly ColumnType[]) {
    const { key, origins, width } = shape;
    this.#to = to;
    this.#shape = shape;
    this.#writer = new RecordWriter(to.file, fieldsOf(shape), to.encoding);
    this.#width = width;
    this.#origins = origins;
    for (const op of OPS) this.#prefixes[op.charCodeAt(0)] = imageOf([String(to.id), op]).toString('latin1');
    this.#keyBounds = new KeyBounds(key, types);
    this.#originBounds = new KeyBounds(key, types);
  }

  /** Adds a record before `save`. Full blocks are written meanwhile. */
  add(record: StagedRecord): void {
    this.#add(record);
    if (this.#writer.endRecord()) this.#writer.cut();
  }

  /** The cells before the columns in a record that adds a whole row, and has no origin. */
  get headerOfNewRow(): Cell[] {
    return HEADER_FIELDS.map((field) => (field === 'seg' ? String(this.#to.id) : field === 'op' ? 'n' : null));
  }

  /** Like `add`, for a block of records that each begin with `headerOfNewRow`. */
  addBlock(block: EncodedBlock): void {
    this.#writer.addBlock(block);
    (this.#counts['n'.charCodeAt(0)] as number) += block.records;
  }

  /** Adds `records`, and ends the file. */
  async save(records: Iterable<StagedRecord>): Promise<Segment> {
    const writer = this.#writer;
    const rest = records[Symbol.iterator]();
    while (this.#fillBlock(rest)) await writer.flush();
    const cells = writer.tinyCells();
    await writer.finish();
    const { id, file } = this.#to;
    return { id, file, bytes: writer.bytes, rawBytes: writer.rawBytes, cells, ...this.#shape, ...this.#summary() };
  }

  /** Returns false when the records have run out. */
  #fillBlock(records: Iterator<StagedRecord>): boolean {
    for (let next = records.next(); !next.done; next = records.next()) {
      this.#add(next.value);
      if (this.#writer.endRecord()) return true;
    }
    return false;
  }

  #summary(): Omit<Segment, keyof SegmentShape | 'id' | 'file' | 'bytes' | 'rawBytes'> {
    return {
      rows: this.#counts.reduce((sum, count) => sum + count),
      ops: Object.fromEntries(OPS.map((op) => [op, this.#counts[op.charCodeAt(0)]])) as Segment['ops'],
      holes: [...this.#holes],
      expects: this.#expects,
      keepsKeys: this.#keepsKeys,
      nullKeys: this.#keyBounds.hasNull || this.#originBounds.hasNull,
      keyBounds: this.#keyBounds.bounds(),
      originBounds: this.#originBounds.bounds(),
    };
  }

  #add({ op, key, origin, n, expect, slab, start, end, filled }: StagedRecord): void {
    const writer = this.#writer;
    const dense = filled === this.#width;
    const code = op.charCodeAt(0);
    if (!dense) this.#cells.load(slab, start, end);
    writer.encoded(this.#prefixes[code] as string);
    this.#field(dense || op === 'd' ? null : maskOf(this.#cells, this.#width, this.#holes));
    this.#field(n === null ? null : String(n));
    this.#field(expect);
    if (origin === null) for (let index = 0; index < this.#origins; index++) writer.null();
    else if (typeof origin === 'string') writer.encoded(origin);
    else writer.ascii(String(origin));
    if (dense) writer.cells(slab, start, end);
    else writeSparse(writer, this.#cells, start, this.#width);

    (this.#counts[code] as number)++;
    if (expect !== null) this.#expects = true;
    if (origin !== null && origin !== key) this.#keepsKeys = false;
    if (key !== null) this.#keyBounds.add(key);
    if (origin !== null) this.#originBounds.add(origin);
  }

  #field(text: string | null): void {
    if (text === null) this.#writer.null();
    else this.#writer.ascii(text);
  }
}

function maskOf(cells: Cells, width: number, holes: Set<number>): string {
  let mask = '';
  for (let ordinal = 0; ordinal < width; ordinal++) {
    const missing = cells.tag(ordinal) === MISSING;
    if (missing) holes.add(ordinal);
    mask += missing ? '1' : '0';
  }
  return mask;
}

function writeSparse(writer: RecordWriter, cells: Cells, start: number, width: number): void {
  for (let ordinal = 0; ordinal < width; ordinal++) {
    if (cells.tag(ordinal) === MISSING) writer.null();
    else writer.cells(cells.image, ordinal === 0 ? start : cells.end(ordinal - 1), cells.end(ordinal));
  }
}
