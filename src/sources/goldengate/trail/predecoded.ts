import type { Image } from '../../../core/image.ts';
import { tokensOf, transactionOf } from '../../formats/goldengate-members.ts';
import type { SettledTable } from '../../formats/inferred-columns.ts';
import { JsonIndex, ROOT } from '../../formats/json-index.ts';
import { DecodedRecord, type RecordContext } from '../../formats/record.ts';

export const KINDS = ['insert', 'update', 'delete'] as const;
export const BOUNDARY_LIST = [undefined, 'first', 'middle', 'last', 'only'] as const;

/** The numbers that describe one record. Offsets count from the start of the chunk, or of `images`. */
export const FIELD = {
  start: 0,
  end: 1,
  tailDigest: 2,
  /** Indexes: into the settled tables, `KINDS`, `BOUNDARY_LIST`, and the last two into `labels`. */
  table: 3,
  kind: 4,
  boundary: 5,
  xid: 6,
  csn: 7,
  /** NaN if the record states none. */
  time: 8,
  pos: 9,
  digest: 10,
  /** Where its object of tokens begins, or 0. */
  tokens: 11,
  /** An image that the change does not have is empty. */
  beforeStart: 12,
  afterStart: 13,
  afterEnd: 14,
} as const;
export const FIELD_COUNT = 15;

/** Changes in a form that is cheap to copy between threads. */
export interface PackedChanges {
  readonly fields: Float64Array;
  readonly images: Uint8Array;
  /** Transaction ids and CSNs. The first is undefined. */
  readonly labels: readonly (string | undefined)[];
}

/** The changes that a worker found in one chunk of a file, to be taken in order. */
export interface Predecoded {
  /** Moves to the record that begins at `start`. False if it was not decoded, or its table has changed since. */
  seek(start: number): boolean;
  readonly length: number;
  /** As `ReadBuffer` gives it at the record's end. */
  readonly tailDigest: number;
  record(context: RecordContext): DecodedRecord;
}

export class PredecodedGoldenGate implements Predecoded {
  readonly #bytes: Buffer;
  readonly #tables: readonly SettledTable[];
  readonly #fields: Float64Array;
  readonly #labels: PackedChanges['labels'];
  readonly #memory: ArrayBufferLike;
  readonly #memoryOffset: number;
  #json: JsonIndex | undefined;
  /** Where the current record's fields begin. */
  #at = 0;

  constructor(bytes: Buffer, tables: readonly SettledTable[], { fields, images, labels }: PackedChanges) {
    this.#bytes = bytes;
    this.#tables = tables;
    this.#fields = fields;
    this.#labels = labels;
    this.#memory = images.buffer;
    this.#memoryOffset = images.byteOffset;
  }

  seek(start: number): boolean {
    const { length } = this.#fields;
    while (this.#at < length && this.#get(FIELD.start) < start) this.#at += FIELD_COUNT;
    return this.#at < length && this.#get(FIELD.start) === start && this.#table().isCurrent;
  }

  get length(): number {
    return this.#get(FIELD.end) - this.#get(FIELD.start);
  }

  get tailDigest(): number {
    return this.#get(FIELD.tailDigest);
  }

  record({ file, offset }: RecordContext): DecodedRecord {
    const { name, table } = this.#table();
    const kind = KINDS[this.#get(FIELD.kind)] as (typeof KINDS)[number];
    const xid = this.#labels[this.#get(FIELD.xid)];
    const csn = this.#labels[this.#get(FIELD.csn)];
    const time = this.#get(FIELD.time);
    const tokens = this.#tokens();
    const transaction = transactionOf(Number.isNaN(time) ? null : time, xid, csn, tokens);
    const record = new DecodedRecord();
    record.table = name;
    record.operation = kind;
    record.transaction = transaction;
    record.group = xid ?? csn;
    record.boundary = BOUNDARY_LIST[this.#get(FIELD.boundary)];
    record.pos = this.#get(FIELD.pos);
    record.digest = this.#get(FIELD.digest);
    record.event = {
      kind,
      table,
      before: this.#image(this.#get(FIELD.beforeStart), this.#get(FIELD.afterStart)),
      after: this.#image(this.#get(FIELD.afterStart), this.#get(FIELD.afterEnd)),
      transaction,
      file,
      offset,
      invalidValues: undefined,
      invalidBefore: undefined,
      tokens,
    };
    return record;
  }

  #get(field: number): number {
    return this.#fields[this.#at + field] as number;
  }

  #table(): SettledTable {
    return this.#tables[this.#get(FIELD.table)] as SettledTable;
  }

  #image(start: number, end: number): Image | null {
    return end > start ? Buffer.from(this.#memory, this.#memoryOffset + start, end - start) : null;
  }

  #tokens(): Map<string, string> | undefined {
    const start = this.#get(FIELD.tokens);
    if (start === 0) return undefined;
    this.#json ??= new JsonIndex();
    this.#json.parse(this.#bytes, start, this.#bytes.length);
    return tokensOf(this.#json, ROOT);
  }
}
