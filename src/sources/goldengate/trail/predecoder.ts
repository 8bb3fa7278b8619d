import { isUtf8 } from 'node:buffer';
import { isDeepStrictEqual } from 'node:util';
import { ImageWriter } from '../../../core/image.ts';
import { asBuffer, type Job } from '../../../core/workers.ts';
import { CommitTimes } from '../../formats/commit-time.ts';
import { digest } from '../../formats/digest.ts';
import { BOUNDARIES, digestOfRecord, keysOf, lookUp, OPERATIONS, posOf } from '../../formats/goldengate-members.ts';
import type { SettledTable } from '../../formats/inferred-columns.ts';
import { JsonIndex, type JsonToken, NULL, OBJECT, ROOT } from '../../formats/json-index.ts';
import { ByteCache, MemberNames, Members } from '../../formats/members.ts';
import { ENVELOPE, ENVELOPE_NAMES } from '../../formats/record.ts';
import { type RowTokens, RowWriter, rowTokensOf } from '../../formats/row.ts';
import { SettledColumns } from '../../formats/settled-columns.ts';
import { isSameName, parseTableName } from '../../formats/table-name.ts';
import { forEachLine } from './lines.ts';
import { BOUNDARY_LIST, FIELD, FIELD_COUNT, KINDS, type PackedChanges } from './predecoded.ts';
import { TAIL_BYTES } from './read-buffer.ts';

interface PredecodeInput {
  /** Any part of a file. It may begin and end in the middle of a record. */
  readonly bytes: Uint8Array;
  readonly tables: readonly SettledTable[];
  readonly timeZone: string | undefined;
}

export const predecodeJob: Job<PredecodeInput, PackedChanges> = {
  name: 'trail.predecode',
  run: (input) => new Predecoder(input).decodeLines(),
};

/**
 * Decodes the lines of a chunk whose meaning does not depend on the records around them: valid GoldenGate changes that
 * stay within what is known of their table. It leaves out every other line, for `JsonDecoder` to decode or refuse.
 */
class Predecoder {
  readonly #bytes: Buffer;
  readonly #times: CommitTimes;
  readonly #tables: ByteCache<SettledTableColumns | undefined>;
  readonly #json = new JsonIndex();
  readonly #record = new Members(new MemberNames(ENVELOPE_NAMES));
  /** Has the images of all the lines, one after another. */
  readonly #images: ImageWriter;
  readonly #writer: RowWriter;
  readonly #kinds = new ByteCache(64, kindIndexOf);
  readonly #boundaries = new ByteCache(64, boundaryIndexOf);
  readonly #labels: (string | undefined)[] = [undefined];
  #fields = new Float64Array(FIELD_COUNT * 2048);
  #used = 0;

  constructor({ bytes, tables, timeZone }: PredecodeInput) {
    this.#bytes = asBuffer(bytes);
    this.#images = new ImageWriter(bytes.length);
    this.#writer = new RowWriter(this.#images);
    this.#times = new CommitTimes(timeZone);
    this.#tables = new ByteCache(4096, (json, token) => {
      const name = parseTableName(json.text(token));
      const index = tables.findIndex((each) => isSameName(each.name, name));
      return index < 0 ? undefined : new SettledTableColumns(tables[index] as SettledTable, index);
    });
  }

  decodeLines(): PackedChanges {
    forEachLine(this.#bytes, (start, end) => this.#decodeLine(start, end));
    // All the memory under an array is sent to the main thread, so these are copied to memory of their own size.
    const images = new Uint8Array(this.#images.finish());
    return { fields: this.#fields.slice(0, this.#used), images, labels: this.#labels };
  }

  #decodeLine(start: number, lineEnd: number): void {
    const json = this.#json;
    const end = json.parse(this.#bytes, start, lineEnd);
    if (json.wide && !isUtf8(this.#bytes.subarray(start, end))) return;
    const record = this.#record.load(json, ROOT);
    if (!record.get(ENVELOPE.op_type) || !json.isString(record.get(ENVELOPE.table))) return;
    const columns = this.#tables.get(json, record.get(ENVELOPE.table));
    const kindIndex = this.#kinds.get(json, record.get(ENVELOPE.op_type));
    if (!columns || kindIndex < 0 || !columns.hasKeys(json, record.get(ENVELOPE.primary_keys))) return;
    const kind = KINDS[kindIndex] as RowTokens['kind'];
    const rows = rowTokensOf(json, kind, record.get(ENVELOPE.before), record.get(ENVELOPE.after), undefined);
    if (!columns.load(json, rows)) return;
    this.#set(FIELD.beforeStart, this.#images.length);
    this.#writer.addBefore(json, columns.binding, rows);
    this.#set(FIELD.afterStart, this.#images.length);
    this.#writer.addAfter(json, columns.binding, rows);
    this.#set(FIELD.afterEnd, this.#images.length);
    if (this.#writer.invalidBefore || this.#writer.invalidValues || !this.#setHeader(record)) return;

    this.#set(FIELD.start, start);
    this.#set(FIELD.end, end);
    this.#set(FIELD.tailDigest, digest(json.view, end - TAIL_BYTES, end));
    this.#set(FIELD.table, columns.index);
    this.#set(FIELD.kind, kindIndex);
    this.#endRecord();
  }

  /** False if `op_ts` is not a time, which calls for a warning. */
  #setHeader(record: Members): boolean {
    const json = this.#json;
    const hasTime = json.kind(record.get(ENVELOPE.op_ts)) > NULL;
    const time = hasTime ? this.#times.read(json, record.get(ENVELOPE.op_ts)) : null;
    if (hasTime && time === null) return false;
    const boundary = record.get(ENVELOPE.txind) || record.get(ENVELOPE.transInd);
    const tokens = record.get(ENVELOPE.tokens);
    const pos = posOf(json, record.get(ENVELOPE.pos));
    this.#set(FIELD.time, time ?? Number.NaN);
    this.#set(FIELD.boundary, json.kind(boundary) > NULL ? this.#boundaries.get(json, boundary) : 0);
    this.#set(FIELD.xid, this.#labelIndexOf(record.get(ENVELOPE.xid)));
    this.#set(FIELD.csn, this.#labelIndexOf(record.get(ENVELOPE.csn)));
    this.#set(FIELD.tokens, json.kind(tokens) === OBJECT ? json.start(tokens) : 0);
    this.#set(FIELD.pos, pos);
    this.#set(FIELD.digest, pos > 0 ? digestOfRecord(json, record, time) : 0);
    return true;
  }

  #labelIndexOf(token: JsonToken): number {
    const label = this.#json.optional(token);
    if (!label) return 0;
    // The records of one transaction repeat its id and its CSN.
    const known = this.#labels.indexOf(label, -2);
    return known < 0 ? this.#labels.push(label) - 1 : known;
  }

  #set(field: number, value: number): void {
    this.#fields[this.#used + field] = value;
  }

  #endRecord(): void {
    this.#used += FIELD_COUNT;
    if (this.#used < this.#fields.length) return;
    const fields = new Float64Array(this.#used * 2);
    fields.set(this.#fields);
    this.#fields = fields;
  }
}

class SettledTableColumns extends SettledColumns {
  /** Its place among the input's tables. */
  readonly index: number;
  readonly #keyLists: ByteCache<boolean>;

  constructor(settled: SettledTable, index: number) {
    super(settled, false);
    this.index = index;
    this.#keyLists = new ByteCache(64, (json, token) => isDeepStrictEqual(keysOf(json, token), settled.keys));
  }

  hasKeys(json: JsonIndex, list: JsonToken): boolean {
    return json.kind(list) <= NULL || this.#keyLists.get(json, list);
  }
}

/** -1 for a truncate and for DDL. */
function kindIndexOf(json: JsonIndex, token: JsonToken): number {
  return (KINDS as readonly string[]).indexOf(lookUp(OPERATIONS, 'op_type', json.text(token)));
}

function boundaryIndexOf(json: JsonIndex, token: JsonToken): number {
  return BOUNDARY_LIST.indexOf(lookUp(BOUNDARIES, 'txind', json.text(token)));
}
