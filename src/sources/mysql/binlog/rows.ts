import type { InvalidValue } from '../../../core/event.ts';
import type { Image } from '../../../core/image.ts';
import { mysqlError } from '../errors.ts';
import type { Charsets } from './charsets.ts';
import { type Extent, extentOf, loggedCodec } from './codecs.ts';
import { Cursor } from './cursor.ts';
import { mismatchOf } from './definitions.ts';
import { littleEndian } from './digits.ts';
import type { ColumnDefinition, RowsEvent, TableMap } from './events.ts';
import { decodingError, unknownInput } from './failure.ts';
import { addJson, readJson } from './json.ts';
import { patchJson } from './json-diff.ts';
import { type Codec, sink } from './sink.ts';
import { TYPE } from './table-map.ts';

/** `flaws` are those of `after`. */
export type Emit = (before: Image | null, after: Image | null, invalidValues: InvalidValue[] | undefined) => void;

interface Slot extends Extent {
  readonly name: string;
  /** Undefined for a column that is left out. */
  readonly codec: Codec | undefined;
  /** Its place among the table's JSON columns, or -1. */
  readonly json: number;
}

/** Where an image's bitmap of differences is, if it has none. */
const NO_DIFFS = -1;
const PARTIAL_JSON = 1;

const bitAt = (data: Buffer, start: number, bit: number) => (data[start + (bit >> 3)] as number) & (1 << (bit & 7));

/** Turns the rows of one table, as one table map describes it, into images. */
export class RowReader {
  readonly #table: string;
  readonly #slots: readonly Slot[];
  /** The JSON values of the image before a partial update, by their place. */
  readonly #documents: (Cursor | undefined)[];

  private constructor(table: string, slots: readonly Slot[]) {
    this.#table = table;
    this.#slots = slots;
    this.#documents = slots.filter(({ json }) => json >= 0).map(() => undefined);
  }

  /** `columns` has an entry for each column of the map. Null leaves it out of the images. */
  static async open(map: TableMap, columns: readonly (ColumnDefinition | null)[], charsets: Charsets) {
    const table = `${map.schema}.${map.name}`;
    const mismatch = (how: string) => mysqlError('BINLOG_MISMATCH', `in the binary log, ${table} ${how}`);
    if (map.columns.length !== columns.length)
      throw mismatch(`has ${map.columns.length} columns, not ${columns.length}`);
    const slots: Slot[] = [];
    let documents = 0;
    try {
      for (const [index, mapped] of map.columns.entries()) {
        const column = columns[index] ?? null;
        const how = column && (await mismatchOf(column, mapped, charsets));
        if (how) throw mismatch(how);
        const { width, prefix } = extentOf(mapped, column);
        const codec = column ? await loggedCodec(column, mapped, charsets) : undefined;
        slots.push({
          name: column?.name ?? '',
          width,
          prefix,
          codec,
          json: mapped.type === TYPE.json ? documents++ : -1,
        });
      }
    } catch (error) {
      throw error instanceof RangeError ? mysqlError('BINLOG_CORRUPT', error.message, { place: table }) : error;
    }
    return new RowReader(table, slots);
  }

  /** A column that an image leaves out is a missing cell. */
  read(event: RowsEvent, emit: Emit): void {
    const body = new Cursor(event.data, event.from, event.to);
    const { change, partial } = event;
    let isEmitting = false;
    try {
      const width = body.packed();
      if (width !== this.#slots.length) throw new RangeError('its rows have other columns than its table map');
      const first = body.skip((width + 7) >> 3);
      const second = change === 'update' ? body.skip((width + 7) >> 3) : first;
      const [inFirst, inSecond] = [first, second].map((at) => this.#count(event, at)) as [number, number];
      if (inFirst + inSecond === 0) {
        throw mysqlError('BINLOG_MISMATCH', `the binary log has rows of ${this.#table} with no column at all`);
      }
      while (body.left > 0) {
        if (partial) this.#documents.fill(undefined);
        const before = change === 'insert' ? null : this.#image(body, first, inFirst, partial, NO_DIFFS);
        sink.takeInvalidValues();
        const diffs = partial ? this.#diffs(body) : NO_DIFFS;
        const after = change === 'delete' ? null : this.#image(body, second, inSecond, false, diffs);
        isEmitting = true;
        emit(before, after, sink.takeInvalidValues());
        isEmitting = false;
      }
    } catch (error) {
      sink.discard();
      sink.takeInvalidValues();
      throw isEmitting ? error : decodingError(error, event.file, event.offset);
    }
  }

  #count({ whole, data }: RowsEvent, present: number): number {
    return whole ? this.#slots.length : this.#slots.filter((_, index) => bitAt(data, present, index)).length;
  }

  /** Skips what precedes the image after a partial update, and says where its bitmap of differences is. */
  #diffs(body: Cursor): number {
    const options = body.packed();
    if (options > PARTIAL_JSON) throw unknownInput(`rows with the options ${options}`);
    return options === PARTIAL_JSON ? body.skip((this.#documents.length + 7) >> 3) : NO_DIFFS;
  }

  /** `present` is where the bitmap of the image's columns is, and `count` is how many it has. */
  #image(body: Cursor, present: number, count: number, keepsJson: boolean, diffs: number): Image {
    const { data, end: limit } = body;
    const slots = this.#slots;
    const nulls = body.skip((count + 7) >> 3);
    let at = body.at;
    let [seen, cell] = [0, 0];
    for (let index = 0; index < slots.length; index++) {
      const slot = slots[index] as Slot;
      const { codec, prefix } = slot;
      if (codec) sink.column = cell++;
      if (count < slots.length && !bitAt(data, present, index)) {
        if (codec) sink.missing();
      } else if (bitAt(data, nulls, seen++)) {
        if (codec) sink.null();
      } else {
        const start = at + prefix;
        at = start + (prefix === 0 ? slot.width : littleEndian(data, at, start));
        // Written so that the NaN of a length beyond the buffer fails too.
        if (!(at <= limit)) throw new RangeError('a value runs past its end');
        if (!codec) continue;
        if (slot.json >= 0 && keepsJson) this.#documents[slot.json] = new Cursor(data, start, at);
        if (slot.json < 0 || diffs === NO_DIFFS || !bitAt(data, diffs, slot.json)) codec(sink, data, start, at);
        else this.#patch(slot, new Cursor(data, start, at));
      }
    }
    body.at = at;
    return sink.finish();
  }

  #patch({ name, json }: Slot, diffs: Cursor): void {
    const document = this.#documents[json];
    if (document) addJson(sink, patchJson(readJson(document), diffs));
    else if (diffs.left === 0) sink.missing();
    else throw mysqlError('BINLOG_PARTIAL_JSON', `the binary log has only a difference to ${this.#table}.${name}`);
  }
}
