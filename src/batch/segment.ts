import { fieldsOf, type Op, type Segment } from '../core/batch.ts';
import { Cells, imageOf, MISSING } from '../core/image.ts';
import type { ColumnType } from '../core/target-table.ts';
import type { Held } from './arena.ts';
import type { Codec } from './avro/codec.ts';
import { AvroWriter } from './avro/writer.ts';
import { type Key, KeyRange } from './key.ts';

/** What a fold gives up for one staged record. See `HEADER_FIELDS`. */
export interface Staged extends Held {
  op: Op;
  key: Key | null;
  origin: Key | null;
  n: number | null;
  expect: string | null;
}

/** The changes to one table that are held in memory. */
export interface Fold {
  readonly form: Segment['form'];
  /** The slots that identify a row. */
  readonly key: readonly number[];
  readonly empty: boolean;
  records(): Iterable<Staged>;
}

export interface SegmentFile {
  readonly id: number;
  readonly file: string;
  readonly codec: Codec;
}

/** Writes a fold as an Avro file with a field per entry of `types`, and notes what a statement needs to know of it. */
export async function writeSegment(fold: Fold, types: readonly ColumnType[], to: SegmentFile): Promise<Segment> {
  const origins = fold.form === 'keyed' || fold.form === 'versions' ? fold.key.length : 0;
  return new SegmentWriter(to, { form: fold.form, key: fold.key, origins, width: types.length }, types).save(
    fold.records(),
  );
}

type Shape = Pick<Segment, 'form' | 'key' | 'origins' | 'width'>;

const OPS: readonly Op[] = ['n', 'i', 'u', 'p', 'q', 'd'];

/** Spells records, and keeps count of what they hold. */
export class SegmentWriter {
  readonly #to: SegmentFile;
  readonly #shape: Shape;
  readonly #avro: AvroWriter;
  readonly #width: number;
  readonly #origins: number;
  /** The encoded `seg` and `op` fields, and a count, by the op's character code. */
  readonly #openings: string[] = Array(128).fill('');
  readonly #counts = new Int32Array(128);
  readonly #keys: KeyRange;
  readonly #sources: KeyRange;
  readonly #fresh: KeyRange;
  readonly #holes = new Set<number>();
  readonly #cells = new Cells();
  #expects = false;

  /** `types` are by slot, and needed only for the key. */
  constructor(to: SegmentFile, shape: Shape, types: readonly ColumnType[]) {
    const { key, origins, width } = shape;
    this.#to = to;
    this.#shape = shape;
    this.#avro = new AvroWriter(to.file, fieldsOf(shape), to.codec);
    this.#width = width;
    this.#origins = origins;
    for (const op of OPS) this.#openings[op.charCodeAt(0)] = imageOf([String(to.id), op]).toString('latin1');
    this.#keys = new KeyRange(key, types);
    this.#sources = new KeyRange(key, types);
    this.#fresh = new KeyRange(key, types);
  }

  /** The record is held in memory until `save`, and compressed meanwhile. */
  hold(record: Staged): void {
    this.#add(record);
    if (this.#avro.endRecord()) this.#avro.cut();
  }

  /** Writes the file: what is held, and then `records`. */
  async save(records: Iterable<Staged>): Promise<Segment> {
    const avro = this.#avro;
    await avro.open();
    try {
      for (const rest = records[Symbol.iterator](); this.#fillBlock(rest); ) await avro.flush();
      await avro.finish();
    } finally {
      await avro.close();
    }
    const { id, file } = this.#to;
    return { id, file, bytes: avro.bytes, rawBytes: avro.rawBytes, ...this.#shape, ...this.#summary() };
  }

  /** Returns false when the records have run out. */
  #fillBlock(records: Iterator<Staged>): boolean {
    for (let next = records.next(); !next.done; next = records.next()) {
      this.#add(next.value);
      if (this.#avro.endRecord()) return true;
    }
    return false;
  }

  #summary(): Pick<Segment, 'rows' | 'ops' | 'holes' | 'expects' | 'nullKeys' | 'keyBounds' | 'originBounds'> {
    return {
      rows: this.#counts.reduce((sum, count) => sum + count),
      ops: Object.fromEntries(OPS.map((op) => [op, this.#counts[op.charCodeAt(0)]])) as Segment['ops'],
      holes: [...this.#holes],
      expects: this.#expects,
      nullKeys: this.#keys.hasNull || this.#sources.hasNull || this.#fresh.hasNull,
      keyBounds: this.#keys.bounds(),
      originBounds: this.#sources.bounds(),
    };
  }

  #add({ op, key, origin, n, expect, slab, start, end, filled }: Staged): void {
    const avro = this.#avro;
    const dense = filled === this.#width;
    const code = op.charCodeAt(0);
    if (!dense) this.#cells.load(slab, start, end);
    avro.encoded(this.#openings[code] as string);
    this.#field(dense || op === 'd' ? null : maskOf(this.#cells, this.#width, this.#holes));
    this.#field(n === null ? null : String(n));
    this.#field(expect);
    if (origin === null) for (let index = 0; index < this.#origins; index++) avro.null();
    else if (typeof origin === 'string') avro.encoded(origin);
    else avro.ascii(String(origin));
    if (dense) avro.cells(slab, start, end);
    else writeSparse(avro, this.#cells, start, this.#width);

    (this.#counts[code] as number)++;
    if (expect !== null) this.#expects = true;
    if (key !== null) (op === 'n' && expect === null ? this.#fresh : this.#keys).add(key);
    if (origin !== null) this.#sources.add(origin);
  }

  #field(text: string | null): void {
    if (text === null) this.#avro.null();
    else this.#avro.ascii(text);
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

function writeSparse(avro: AvroWriter, cells: Cells, start: number, width: number): void {
  for (let ordinal = 0; ordinal < width; ordinal++) {
    if (cells.tag(ordinal) === MISSING) avro.null();
    else avro.cells(cells.image, ordinal === 0 ? start : cells.end(ordinal - 1), cells.end(ordinal));
  }
}
