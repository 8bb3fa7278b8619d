/** A `number` is an i32 and a `bigint` an i64. Neither may be negative. */
type Value = number | bigint | string | Struct | readonly Value[];

/** Fields by id. No id may be more than 15 past the one before it. */
export interface Struct {
  readonly [id: number]: Value;
}

const I32 = 5;
const I64 = 6;
const BINARY = 8;
const LIST = 9;
const STRUCT = 12;

/** As much of Thrift's compact protocol as Parquet's page headers and footer need. */
export function encode(struct: Struct): Buffer {
  const bytes: number[] = [];
  write(struct, bytes);
  return Buffer.from(bytes);
}

function typeOf(value: Value | undefined): number {
  if (typeof value === 'number') return I32;
  if (typeof value === 'bigint') return I64;
  if (typeof value === 'string') return BINARY;
  return Array.isArray(value) ? LIST : STRUCT;
}

function varint(value: number, bytes: number[]): void {
  let rest = value;
  for (; rest > 0x7f; rest = Math.floor(rest / 128)) bytes.push((rest % 128) | 0x80);
  bytes.push(rest);
}

function write(value: Value, bytes: number[]): void {
  if (typeof value === 'number' || typeof value === 'bigint') {
    varint(Number(value) * 2, bytes);
  } else if (typeof value === 'string') {
    varint(Buffer.byteLength(value), bytes);
    bytes.push(...Buffer.from(value));
  } else if (Array.isArray(value)) {
    bytes.push((Math.min(value.length, 15) << 4) | typeOf(value[0]));
    if (value.length >= 15) varint(value.length, bytes);
    for (const item of value) write(item, bytes);
  } else {
    let last = 0;
    for (const id in value) {
      const field = (value as Struct)[Number(id)] as Value;
      bytes.push(((Number(id) - last) << 4) | typeOf(field));
      write(field, bytes);
      last = Number(id);
    }
    bytes.push(0);
  }
}
