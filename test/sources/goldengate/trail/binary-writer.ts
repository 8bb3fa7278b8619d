/** Writes binary trails from the format's description. It shares no code with the reader. */

export type Order = 'BE' | 'LE';

/** The byte order of each layer. */
export interface Orders {
  readonly fileHeader: Order;
  readonly tokens: Order;
  readonly header: Order;
  readonly definitions: Order;
  readonly images: Order;
}

export function allIn(order: Order): Orders {
  return { fileHeader: order, tokens: order, header: order, definitions: order, images: order };
}

export interface ColumnPlan {
  readonly name: string;
  /** VARCHAR unless given. */
  readonly code?: number;
  readonly subtype?: number;
  readonly native?: number;
  readonly scale?: number;
  readonly key?: boolean;
}

export interface TablePlan {
  readonly index: number;
  readonly name: string;
  readonly columns: readonly ColumnPlan[];
}

/** Text, raw bytes, an unscaled integer, NULL, or undefined for a column that is left out. */
export type Value = string | Buffer | bigint | null | undefined;

export interface RecordPlan {
  readonly place?: 'first' | 'middle' | 'last' | 'only';
  readonly csn?: string;
  readonly time?: string;
  readonly before?: boolean;
  readonly flags?: number;
  readonly continued?: boolean;
  readonly userTokens?: string;
}

const join = (...parts: (Buffer | string | number[])[]) => Buffer.concat(parts.map((part) => Buffer.from(part)));

function int(order: Order, width: number, value: number | bigint): Buffer {
  const bytes = Buffer.alloc(8);
  bytes.writeBigUInt64BE(BigInt.asUintN(64, BigInt(value)));
  return order === 'BE' ? bytes.subarray(8 - width) : bytes.subarray(8 - width).reverse();
}

function token(order: Order, id: number | string, payload: Buffer, info = 0): Buffer {
  return join(typeof id === 'string' ? id : [id], [info], int(order, info === 0x40 ? 4 : 2, payload.length), payload);
}

function framed(order: Order, id: string, info: number, body: Buffer): Buffer {
  const length = int(order, 2, body.length + 8);
  return join(id, [info], length, body, 'Z', [info], length);
}

const julian = (time: string) => BigInt(Date.parse(time)) * 1000n + 210_866_760_000_000_000n;

export class BinaryWriter {
  readonly #orders: Orders;

  constructor(orders = allIn('BE')) {
    this.#orders = orders;
  }

  fileHeader(sequence: number, { created = '2024-01-01T00:00:00Z', level = 5, size = 0, charset = 0 } = {}): Buffer {
    const order = this.#orders.fileHeader;
    const trail = join(
      token(order, 0x30, Buffer.from('GG\r\nTL\n\r')),
      token(order, 0x31, int(order, 2, level)),
      token(order, 0x33, int(order, 8, julian(created))),
      token(order, 0x38, int(order, 4, sequence)),
      token(order, 0x39, int(order, 8, size), size ? 0 : 0xff),
    );
    const database = token(order, 0x33, int(order, 4, charset));
    return framed(order, 'F', 0, join(token(order, 0x30, trail), token(order, 0x32, database)));
  }

  database(charset = 0): Buffer {
    const order = this.#orders.definitions;
    const body = join(token(order, 1, int(order, 2, 1)), token(order, 2, token(order, 1, int(order, 4, charset))));
    return this.#metadata(1, 0, '', token(order, 0x30, body));
  }

  /** `short` leaves out what newer releases seem to. */
  table({ index, name, columns }: TablePlan, short = false): Buffer {
    const order = this.#orders.definitions;
    const [u16, u32] = [(value = 0) => int(order, 2, value), (value: number) => int(order, 4, value)];
    const entries = columns.map((column) => {
      const attributes = join(
        ...[u16(column.code ?? 64), Buffer.alloc(24), u32(-1), u16(column.native), u16(column.subtype)],
        ...[Buffer.alloc(4), u16(column.scale), u16(), u16(column.key ? 0x23 : 0x22)],
      );
      const first = join(u16(Buffer.byteLength(column.name)), column.name, attributes);
      const entry = join(u16(first.length), first, short ? [] : join(u16(14), Buffer.alloc(14)));
      return join(u16(entry.length), entry);
    });
    const keys = token(order, 1, token(order, 1, u16(columns.filter((column) => column.key).length)));
    const body = join(
      token(order, 1, u16(1)),
      token(order, 2, short ? keys : join(keys, token(order, 2, u32(0)))),
      token(order, 3, join(u16(columns.length), ...entries), 0x40),
    );
    return this.#metadata(2, index, name, token(order, 0x30, body, 0x40));
  }

  reference(name: string, original: TablePlan): Buffer {
    return this.#metadata(3, original.index, name, Buffer.alloc(0));
  }

  image({ columns }: TablePlan, values: readonly Value[]): Buffer {
    const u16 = (value: number) => int(this.#orders.images, 2, value);
    const entries = values.map((value, index) => {
      if (value === undefined) return [];
      if (value === null) return join(u16(index), u16(4), u16(0xffff), u16(0));
      const { code = 64 } = columns[index] ?? {};
      const raw = typeof value === 'bigint' ? int('BE', code === 132 ? 4 : 8, value) : Buffer.from(value);
      const bytes = code === 64 ? join(u16(raw.length), raw) : raw;
      return join(u16(index), u16(bytes.length + 2), u16(0), bytes);
    });
    return join(...entries);
  }

  insert(table: TablePlan, values: readonly Value[], plan?: RecordPlan): Buffer {
    return this.record(5, table.index, this.image(table, values), plan);
  }

  delete(table: TablePlan, values: readonly Value[], plan?: RecordPlan): Buffer {
    return this.record(3, table.index, this.image(table, values), { before: true, ...plan });
  }

  update(type: 115 | 134 | 135, table: TablePlan, before: Value[], after: Value[], plan?: RecordPlan): Buffer {
    const old = this.image(table, before);
    const length = int(this.#orders.images, type === 115 ? 2 : 4, old.length);
    return this.record(type, table.index, join(length, old, this.image(table, after)), plan);
  }

  record(type: number, tableIndex: number, data: Buffer = Buffer.alloc(0), plan: RecordPlan = {}): Buffer {
    return this.#record(type, 0xff, Buffer.alloc(4), int(this.#orders.header, 2, tableIndex), data, plan);
  }

  #metadata(kind: number, index: number, name: string, data: Buffer): Buffer {
    const indexes = join(int(this.#orders.header, 2, 1), int(this.#orders.header, 2, index));
    return this.#record(170, kind, indexes, join(name, [0]), data, { place: 'middle', flags: 0 });
  }

  #record(type: number, kind: number, indexes: Buffer, rest: Buffer, data: Buffer, plan: RecordPlan): Buffer {
    const { tokens, header: order } = this.#orders;
    const header = join(
      ...['E', [plan.flags ?? 0x0c, 0], plan.before ? 'B' : 'A', int(order, 2, data.length), [type, kind]],
      ...[int(order, 8, julian(plan.time ?? '2024-01-01T00:00:00Z')), Buffer.alloc(8), indexes],
      ...[[['first', 'middle', 'last', 'only'].indexOf(plan.place ?? 'only')], 'R'],
      ...[[0, 0, plan.continued ? 1 : 0, 1], rest],
    );
    const body = join(
      token(tokens, 'H', header),
      data.length > 0 ? token(tokens, 'D', data) : [],
      plan.csn ? token(tokens, 'T', token(tokens, 'L', Buffer.from(plan.csn))) : [],
      plan.userTokens ? token(tokens, 'U', Buffer.from(plan.userTokens)) : [],
    );
    return framed(tokens, 'G', 1, body);
  }
}

export const PEOPLE: TablePlan = {
  index: 1,
  name: 'APP.PEOPLE',
  columns: [{ name: 'ID', code: 132, key: true }, { name: 'NAME' }],
};

/** A whole file that defines `PEOPLE` and then holds the given records. */
export function peopleFile(sequence: number, ...records: Buffer[]): Buffer {
  const writer = new BinaryWriter();
  return join(writer.fileHeader(sequence), writer.database(), writer.table(PEOPLE), ...records);
}

export function person(id: number, plan?: RecordPlan): Buffer {
  return new BinaryWriter().insert(PEOPLE, [BigInt(id), `person ${id}`], plan);
}
