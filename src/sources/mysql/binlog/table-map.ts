import { ByteReader } from './byte-reader.ts';
import type { Flavour, TableMap, TableMapColumn } from './events.ts';
import { decodingError, unknownInput } from './failure.ts';
import type { RowWriter } from './row-writer.ts';

/** How the log stores a column. The `old` types are those of tables from before MySQL 5.6. */
export const TYPE = {
  tiny: 1,
  short: 2,
  long: 3,
  float: 4,
  double: 5,
  oldTimestamp: 7,
  longlong: 8,
  int24: 9,
  date: 10,
  oldTime: 11,
  oldDatetime: 12,
  year: 13,
  varchar: 15,
  bit: 16,
  timestamp: 17,
  datetime: 18,
  time: 19,
  compressedBlob: 140,
  compressedVarchar: 141,
  vector: 242,
  json: 245,
  decimal: 246,
  enum: 247,
  set: 248,
  blob: 252,
  char: 254,
  geometry: 255,
} as const;

const setOf = (...types: number[]) => new Set(types);
const INTEGERS = [TYPE.tiny, TYPE.short, TYPE.int24, TYPE.long, TYPE.longlong];
const WITHOUT_SIZE = setOf(...INTEGERS, TYPE.year, TYPE.date, TYPE.oldTime, TYPE.oldDatetime, TYPE.oldTimestamp);
const BLOBS = [TYPE.blob, TYPE.compressedBlob, TYPE.vector];
const WITH_SIZE_BYTE = setOf(
  ...BLOBS,
  TYPE.json,
  TYPE.geometry,
  TYPE.float,
  TYPE.double,
  TYPE.time,
  TYPE.datetime,
  TYPE.timestamp,
);
const SIGNED = setOf(...INTEGERS, TYPE.year, TYPE.decimal, TYPE.float, TYPE.double);
const STRINGS = [...BLOBS, TYPE.char, TYPE.varchar, TYPE.compressedVarchar];
const COLLATED = { mysql: setOf(...STRINGS), mariadb: setOf(...STRINGS, TYPE.geometry) };
const LABELLED = setOf(TYPE.enum, TYPE.set);

const FIELD = {
  signs: 1,
  defaultCollation: 2,
  collations: 3,
  names: 4,
  setLabels: 5,
  enumLabels: 6,
  geometries: 7,
  key: 8,
  prefixedKey: 9,
  defaultLabelCollation: 10,
  labelCollations: 11,
  visibility: 12,
};

type Draft = { -readonly [Key in keyof TableMapColumn]: TableMapColumn[Key] };

/** Reads its columns only when asked, so that a table that is not replicated cannot stop firn with an unknown type. */
export class LazyTableMap implements TableMap {
  readonly schema: string;
  readonly name: string;
  /** The event's body, after the table's number and the flags. */
  readonly bytes: Buffer;
  readonly writer: RowWriter;
  readonly #read: () => Pick<TableMap, 'columns' | 'key'>;
  #parsed: Pick<TableMap, 'columns' | 'key'> | undefined;

  constructor(bytes: Buffer, flavour: Flavour, file: string, offset: number, writer: RowWriter) {
    this.writer = writer;
    // A copy, which does not keep the socket's buffer alive.
    this.bytes = Buffer.from(bytes);
    const body = new ByteReader(this.bytes);
    this.schema = body.text(body.lengthEncoded());
    body.skip(1);
    this.name = body.text(body.lengthEncoded());
    body.skip(1);
    this.#read = () => {
      try {
        return readColumns(new ByteReader(this.bytes, body.at), flavour);
      } catch (error) {
        throw decodingError(error, file, offset);
      }
    };
  }

  get columns(): readonly TableMapColumn[] {
    this.#parsed ??= this.#read();
    return this.#parsed.columns;
  }

  get key(): readonly number[] | undefined {
    this.#parsed ??= this.#read();
    return this.#parsed.key;
  }
}

function readColumns(body: ByteReader, flavour: Flavour): Pick<TableMap, 'columns' | 'key'> {
  const types = body.bytes(body.lengthEncoded());
  const sizes = body.slice(body.lengthEncoded());
  const nulls = body.bytes((types.length + 7) >> 3);
  const columns = Array.from(types, (logged, index): Draft => {
    const [type, size = 0, scale = 0] = storageOf(logged, sizes);
    return { type, size, scale, nullable: ((nulls[index >> 3] as number) & (1 << (index & 7))) !== 0 };
  });
  if (sizes.remaining > 0) throw new RangeError('a table map has more sizes than columns');

  const key: number[] = [];
  while (body.remaining > 0) {
    const code = body.uint(1);
    const field = body.slice(body.lengthEncoded());
    readOptionalField(code, field, columns, key, flavour);
    // Left-over bytes would mean that the server counts other columns than firn does.
    if (field.remaining > 0) throw new RangeError(`field ${code} of a table map is too long`);
  }
  return { columns, key: columns[0]?.name === undefined ? undefined : key };
}

/** Applies one field of the optional metadata to `columns`, or to `key`. */
function readOptionalField(code: number, field: ByteReader, columns: Draft[], key: number[], flavour: Flavour): void {
  const of = (kinds: Set<number>) => columns.filter(({ type }) => kinds.has(type));
  const collated = of(code >= FIELD.defaultLabelCollation ? LABELLED : COLLATED[flavour]);
  switch (code) {
    case FIELD.signs:
      for (const [column, set] of flagged(of(SIGNED), field)) column.unsigned = set;
      break;
    case FIELD.visibility:
      for (const [column, set] of flagged(columns, field)) column.invisible = !set;
      break;
    case FIELD.defaultCollation:
    case FIELD.defaultLabelCollation: {
      const defaultCollation = field.lengthEncoded();
      for (const column of collated) column.collation = defaultCollation;
      while (field.remaining > 0) (collated[indexIn(collated, field)] as Draft).collation = field.lengthEncoded();
      break;
    }
    case FIELD.collations:
    case FIELD.labelCollations:
      for (const column of collated) column.collation = field.lengthEncoded();
      break;
    case FIELD.names:
      for (const column of columns) column.name = field.text(field.lengthEncoded());
      break;
    case FIELD.setLabels:
    case FIELD.enumLabels:
      for (const column of of(setOf(code === FIELD.setLabels ? TYPE.set : TYPE.enum))) column.labels = labelsOf(field);
      break;
    case FIELD.geometries:
      for (const column of of(setOf(TYPE.geometry))) column.geometry = field.lengthEncoded();
      break;
    case FIELD.key:
    case FIELD.prefixedKey:
      while (field.remaining > 0) {
        key.push(indexIn(columns, field));
        if (code === FIELD.prefixedKey) field.lengthEncoded();
      }
      break;
    default:
      // The rest describes columns further, and cannot change how rows are stored.
      field.skip(field.remaining);
  }
}

function storageOf(type: number, sizes: ByteReader): [type: number, size?: number, scale?: number] {
  if (WITHOUT_SIZE.has(type)) return [type];
  if (WITH_SIZE_BYTE.has(type)) return [type, sizes.uint(1)];
  if (type === TYPE.varchar || type === TYPE.compressedVarchar) return [type, sizes.uint(2)];
  if (type === TYPE.decimal) return [type, sizes.uint(1), sizes.uint(1)];
  if (type === TYPE.bit) return [type, sizes.uint(1) + 8 * sizes.uint(1)];
  if (type !== TYPE.char) throw unknownInput(`a column of type ${type}`);
  // CHAR, ENUM and SET share a code. Two bits of the true one are borrowed, inverted, for a length over 255.
  const real = sizes.uint(1);
  return [real | 0x30, sizes.uint(1) | ((~real & 0x30) << 4)];
}

function flagged(columns: readonly Draft[], field: ByteReader): [Draft, boolean][] {
  const bits = field.bytes((columns.length + 7) >> 3);
  return columns.map((column, index) => [column, ((bits[index >> 3] as number) & (0x80 >> (index & 7))) !== 0]);
}

function indexIn(columns: readonly Draft[], field: ByteReader): number {
  const index = field.lengthEncoded();
  if (index >= columns.length) throw new RangeError('a table map names a column that it does not have');
  return index;
}

function labelsOf(field: ByteReader): Buffer[] {
  const labels: Buffer[] = [];
  for (let count = field.lengthEncoded(); count > 0; count--) labels.push(field.bytes(field.lengthEncoded()));
  return labels;
}
