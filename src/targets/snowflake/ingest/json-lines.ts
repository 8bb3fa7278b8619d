import { parse, stringify } from 'lossless-json';
import { readBlocks } from '../../../batch/avro/reader.ts';
import { fieldsOf, HEADER_FIELDS, type Segment } from '../../../core/batch.ts';
import { FirnError } from '../../../core/error.ts';
import { Cells } from '../../../core/image.ts';
import { type ColumnType, displayName, type TargetTable } from '../../../core/target-table.ts';
import { scanJson } from '../../../schema/coerce/json.ts';
import { digitsOf, plainNumber } from '../../../schema/coerce/number.ts';
import { logColumnsOf } from '../../../sql/log-columns.ts';
import { snowflakeError } from '../errors.ts';
import type { RowChunk } from './client.ts';

const MASK = HEADER_FIELDS.indexOf('mask');
const HAS_ZONE = /(Z|[+-]\d\d(:?\d\d)?)$/;

/** The JSON of a cell's text, in the row of that number. */
type JsonEncoder = (text: string, number: number) => string;

/** Numbers travel as strings, so that no parser on the way makes a double of them. */
function encoderFor({ kind }: ColumnType): JsonEncoder {
  switch (kind) {
    case 'boolean':
      return (text) => text;
    case 'binary':
      return (text) => `"${Buffer.from(text, 'hex').toString('base64')}"`;
    case 'float':
      return (text) => JSON.stringify(text.replace('Infinity', 'inf'));
    // A pipe has no session of firn's, and would read a bare time in the account's zone.
    case 'timestamptz':
      return (text) => JSON.stringify(withZone(text));
    case 'json':
    case 'array':
    case 'object':
      return nested;
    default:
      return (text) => JSON.stringify(text);
  }
}

/** A line break can stand only between a document's tokens. Of two equal keys the last counts, as in PostgreSQL. */
function nested(json: string): string {
  const { members } = scanJson(json);
  if (members > 1) {
    // The parser reports a repeated key only if the values differ, so the members are counted.
    const once = stringify(parse(json, null, { onDuplicateKey: ({ newValue }) => newValue })) as string;
    if (scanJson(once).members < members) return once;
  }
  return json.replace(/[\r\n]/g, ' ');
}

/** A key change is a `d` row and then a `c` row that names it as its origin. Sending renumbers both, so the origin must follow. */
function renumbered(partial: string, number: number): string {
  const content = JSON.parse(partial);
  return content.origin === undefined ? partial : JSON.stringify({ ...content, origin: number - 1 });
}

interface Field {
  readonly ordinal: number;
  readonly label: string;
  readonly encode: JsonEncoder;
  readonly hasDefault: boolean;
  /** Of a raw column: its value in a row that has none staged. The row's `width` cells begin at `values`. */
  readonly roundedAway?: (cells: Cells, values: number, width: number) => string | undefined;
}

/** Finds a number that was staged before its column got the smaller scale that now rounds it. */
function digitsRoundedAway({ mappedColumns }: TargetTable, ordinal: number): Field['roundedAway'] {
  const { rescaled, type } = mappedColumns[ordinal] ?? {};
  if (!rescaled || type?.kind !== 'decimal') return undefined;
  return (cells, values, width) => {
    const text = ordinal < width ? cells.cell(values + ordinal) : undefined;
    return text && (digitsOf(text)?.fraction ?? 0) > type.scale ? text : undefined;
  };
}

/** Turns one table's segments into lines of JSON that a pipe matches to its columns by name. */
export class JsonLines {
  readonly #fields: readonly Field[];
  readonly #constants: string;

  /** `constants` are the values of further columns, the same in every row. */
  constructor(targetTable: TargetTable, constants: Readonly<Record<string, string>> = {}) {
    const log = logColumnsOf(targetTable);
    const written = [...targetTable.mappedColumns.entries()].filter(
      ([, each]) => each.state !== 'dropped' && each.generated !== 'virtual',
    );
    const names = written.map(([, { name }]) => name.toUpperCase());
    const twice = names.find((name, index) => names.indexOf(name) !== index);
    if (twice) {
      const message = `${displayName(targetTable.name)} has two columns that a pipe would both take for ${twice}`;
      throw snowflakeError('DELIVERY_UNFIT', message, { fix: 'Exclude one of them, or rename it with COLMAP.' });
    }
    this.#constants = JSON.stringify(constants).slice(1, -1);
    this.#fields = written.map(([ordinal, { name, type, default: fallback, former, rawOf }]) => {
      let encode = encoderFor(type);
      // Rows that were staged before a number column became text may have zeros that its other rows have lost.
      if (former?.type.kind === 'decimal') encode = (text) => JSON.stringify(plainNumber(text) ?? text);
      if (ordinal === log?.sequence) encode = (_, number) => `"${number}"`;
      if (ordinal === log?.partial) encode = renumbered;
      return {
        ordinal,
        label: `${JSON.stringify(name)}:`,
        encode,
        hasDefault: fallback !== undefined,
        roundedAway: rawOf === undefined ? undefined : digitsRoundedAway(targetTable, rawOf),
      };
    });
  }

  /** The rows follow the number `after`, and those up to `held` are left out. A chunk passes `limit` only as one row. */
  async *chunks(segment: Segment, after: number, held: number, limit: number): AsyncGenerator<RowChunk> {
    if (after + segment.rows <= held) return;
    const perRecord = fieldsOf(segment).length;
    const cells = new Cells();
    let lines: string[] = [];
    let bytes = 0;
    let number = after;
    const take = (last: number): RowChunk => {
      const chunk = { first: last - lines.length + 1, last, lines: Buffer.from(lines.join('')) };
      lines = [];
      bytes = 0;
      return chunk;
    };
    for await (const block of readBlocks(segment.file)) {
      cells.load(block.cells);
      for (let at = 0; at < cells.count; at += perRecord) {
        if (++number <= held) continue;
        const line = this.#line(cells, at, at + perRecord - segment.width, segment.width, number);
        const size = Buffer.byteLength(line);
        if (bytes > 0 && bytes + size > limit) yield take(number - 1);
        lines.push(line);
        bytes += size;
      }
    }
    if (number !== after + segment.rows)
      throw new FirnError('SCRATCH_FAILED', 'a staged file has lost rows', { place: segment.file });
    yield take(number);
  }

  /** A NULL is left out where that means the same, since `null` in a VARIANT column may be stored as a JSON null. */
  #line(cells: Cells, record: number, values: number, width: number, number: number): string {
    const mask = cells.cell(record + MASK);
    let line = this.#constants;
    for (const { ordinal, label, encode, hasDefault, roundedAway } of this.#fields) {
      const text = (ordinal < width ? cells.cell(values + ordinal) : undefined) ?? roundedAway?.(cells, values, width);
      if (text === undefined && ordinal >= width) continue;
      if (typeof text !== 'string' && (!hasDefault || mask?.[ordinal] === '1')) continue;
      line += `${line && ','}${label}${typeof text === 'string' ? encode(text, number) : 'null'}`;
    }
    return `{${line}}\n`;
  }
}

/** A timestamp's text with its zone spelled out. One that has none is in UTC. */
export function withZone(text: string): string {
  return HAS_ZONE.test(text.slice(11)) ? text : `${text}+00:00`;
}
