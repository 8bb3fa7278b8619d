import type { InvalidValue } from '../../../core/event.ts';
import type { Image } from '../../../core/image.ts';
import { mysqlError } from '../errors.ts';
import { ByteReader } from './byte-reader.ts';
import type { Charsets } from './charsets.ts';
import { describeMismatch } from './column-match.ts';
import { loggedConverter, type ValueSize, valueSizeOf } from './converters.ts';
import { littleEndian } from './digit-buffer.ts';
import type { ColumnDefinition, RowsEvent, TableMap } from './events.ts';
import { decodingError, unknownInput } from './failure.ts';
import { addJson, readJson } from './json.ts';
import { patchJson } from './json-diff.ts';
import type { Converter, RowWriter } from './row-writer.ts';
import { TYPE } from './table-map.ts';

/** Receives one row change. `invalidValues` are those of `after`, and `invalidBefore` those of `before`. */
export type RowCallback = (
  before: Image | null,
  after: Image | null,
  invalidValues: InvalidValue[] | undefined,
  invalidBefore: InvalidValue[] | undefined,
) => void;

/** How to read one column of a row. */
interface ColumnPlan extends ValueSize {
  readonly name: string;
  /** Undefined for a column that is left out. */
  readonly converter: Converter | undefined;
  /** The column's index among the table's JSON columns, or -1. */
  readonly json: number;
}

/** In place of the offset of a bitmap of JSON differences, for an image that has none. */
const NO_DIFFS = -1;
const PARTIAL_JSON = 1;

const bitAt = (data: Buffer, start: number, bit: number) => (data[start + (bit >> 3)] as number) & (1 << (bit & 7));

/** Turns the rows of one table, as one table map describes it, into images. */
export class RowReader {
  readonly #table: string;
  readonly #plans: readonly ColumnPlan[];
  readonly #writer: RowWriter;
  /** During a partial update, the JSON values of the old row, by `json` index. */
  readonly #documents: (ByteReader | undefined)[];

  private constructor(table: string, plans: readonly ColumnPlan[], writer: RowWriter) {
    this.#writer = writer;
    this.#table = table;
    this.#plans = plans;
    this.#documents = plans.filter(({ json }) => json >= 0).map(() => undefined);
  }

  /** `columns` has an entry for each column of the map. Null leaves it out of the images. */
  static async open(map: TableMap, columns: readonly (ColumnDefinition | null)[], charsets: Charsets) {
    const table = `${map.schema}.${map.name}`;
    const mismatch = (difference: string) => mysqlError('BINLOG_MISMATCH', `in the binary log, ${table} ${difference}`);
    if (map.columns.length !== columns.length)
      throw mismatch(`has ${map.columns.length} columns, not ${columns.length}`);
    const plans: ColumnPlan[] = [];
    let documents = 0;
    try {
      for (const [index, mapped] of map.columns.entries()) {
        const column = columns[index] ?? null;
        const difference = column && (await describeMismatch(column, mapped, charsets));
        if (difference) throw mismatch(difference);
        const { width, prefix } = valueSizeOf(mapped, column);
        const converter = column ? await loggedConverter(column, mapped, charsets) : undefined;
        plans.push({
          name: column?.name ?? '',
          width,
          prefix,
          converter,
          json: mapped.type === TYPE.json ? documents++ : -1,
        });
      }
    } catch (error) {
      throw error instanceof RangeError ? mysqlError('BINLOG_CORRUPT', error.message, { place: table }) : error;
    }
    return new RowReader(table, plans, map.writer);
  }

  /** Calls `emit` for each row of the event. A column that an image leaves out becomes a missing cell. */
  read(event: RowsEvent, emit: RowCallback): void {
    const body = new ByteReader(event.data, event.from, event.to);
    const { change, partial } = event;
    const row = this.#writer;
    let isEmitting = false;
    try {
      const width = body.lengthEncoded();
      if (width !== this.#plans.length) throw new RangeError('its rows have other columns than its table map');
      const first = body.skip((width + 7) >> 3);
      const second = change === 'update' ? body.skip((width + 7) >> 3) : first;
      const [inFirst, inSecond] = [first, second].map((at) => this.#countPresent(event, at)) as [number, number];
      if (inFirst + inSecond === 0) {
        throw mysqlError('BINLOG_MISMATCH', `the binary log has rows of ${this.#table} with no column at all`);
      }
      while (body.remaining > 0) {
        if (partial) this.#documents.fill(undefined);
        const before = change === 'insert' ? null : this.#readImage(body, first, inFirst, partial, NO_DIFFS);
        const invalidBefore = row.takeInvalidValues();
        const diffs = partial ? this.#readDiffBitmap(body) : NO_DIFFS;
        const after = change === 'delete' ? null : this.#readImage(body, second, inSecond, false, diffs);
        isEmitting = true;
        emit(before, after, row.takeInvalidValues(), invalidBefore);
        isEmitting = false;
      }
    } catch (error) {
      row.discard();
      row.takeInvalidValues();
      throw isEmitting ? error : decodingError(error, event.file, event.offset);
    }
  }

  #countPresent({ whole, data }: RowsEvent, present: number): number {
    return whole ? this.#plans.length : this.#plans.filter((_, index) => bitAt(data, present, index)).length;
  }

  /** Skips what precedes the image after a partial update, and says where its bitmap of differences is. */
  #readDiffBitmap(body: ByteReader): number {
    const options = body.lengthEncoded();
    if (options > PARTIAL_JSON) throw unknownInput(`rows with the options ${options}`);
    return options === PARTIAL_JSON ? body.skip((this.#documents.length + 7) >> 3) : NO_DIFFS;
  }

  /** `present` is where the bitmap of the image's columns is, and `count` is difference many it has. */
  #readImage(body: ByteReader, present: number, count: number, keepsJson: boolean, diffs: number): Image {
    const { data, end: limit } = body;
    const plans = this.#plans;
    const row = this.#writer;
    const nulls = body.skip((count + 7) >> 3);
    let at = body.at;
    let [nullBit, cell] = [0, 0];
    for (let index = 0; index < plans.length; index++) {
      const plan = plans[index] as ColumnPlan;
      const { converter, prefix } = plan;
      if (converter) row.column = cell++;
      if (count < plans.length && !bitAt(data, present, index)) {
        if (converter) row.missing();
      } else if (bitAt(data, nulls, nullBit++)) {
        if (converter) row.null();
      } else {
        const start = at + prefix;
        at = start + (prefix === 0 ? plan.width : littleEndian(data, at, start));
        // Written so that the NaN of a length beyond the buffer fails too.
        if (!(at <= limit)) throw new RangeError('a value runs past its end');
        if (!converter) continue;
        if (plan.json >= 0 && keepsJson) this.#documents[plan.json] = new ByteReader(data, start, at);
        if (plan.json < 0 || diffs === NO_DIFFS || !bitAt(data, diffs, plan.json)) converter(row, data, start, at);
        else this.#patch(plan, new ByteReader(data, start, at));
      }
    }
    body.at = at;
    return row.finish();
  }

  #patch({ name, json }: ColumnPlan, diffs: ByteReader): void {
    const document = this.#documents[json];
    if (document) addJson(this.#writer, patchJson(readJson(document), diffs));
    else if (diffs.remaining === 0) this.#writer.missing();
    else throw mysqlError('BINLOG_PARTIAL_JSON', `the binary log has only a difference to ${this.#table}.${name}`);
  }
}
