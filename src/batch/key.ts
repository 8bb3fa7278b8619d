import type { Bound } from '../core/batch.ts';
import { copyBytes } from '../core/bytes.ts';
import { type Cells, VALUE, writeLength } from '../core/image.ts';
import type { ColumnType } from '../core/target-table.ts';
import { rangesOf } from './key-ranges.ts';

/**
 * A row's key, for a `KeyMap`: its encoded cells, one character per byte. A key that is one plain whole number is that
 * number instead, which is several times cheaper to make, find and keep. Each key has only one of the two forms.
 */
export type Key = string | number;

/** A `number` holds every whole number of this many digits exactly. */
const MAX_DIGITS = 15;
/** Used only within one call of `encodedKeyOf`, to save an allocation for each row. */
const scratch = Buffer.allocUnsafeSlow(4096);
const LONGEST_BOUND = 100;
/** More keys than this get one range, which saves keeping and sorting them. */
const MOST_RANGED_KEYS = 50_000;
const ORDERED_AS_TEXT: readonly ColumnType['kind'][] = ['text', 'date', 'time', 'timestamp', 'timestamptz'];

export function keyOf(row: Cells, ordinals: readonly number[]): Key {
  const ordinal = ordinals[0] as number;
  const whole =
    ordinals.length === 1 && row.tag(ordinal) === VALUE
      ? integerOf(row.image, row.start(ordinal), row.end(ordinal))
      : -1;
  return whole < 0 ? encodedKeyOf(row, ordinals) : whole;
}

/** The number that prints as exactly these bytes, or -1. */
function integerOf(bytes: Buffer, start: number, end: number): number {
  const digits = end - start;
  if (digits === 0 || digits > MAX_DIGITS || (digits > 1 && bytes[start] === 0x30)) return -1;
  let whole = 0;
  for (let at = start; at < end; at++) {
    const digit = (bytes[at] as number) - 0x30;
    if (digit < 0 || digit > 9) return -1;
    whole = whole * 10 + digit;
  }
  return whole;
}

function encodedKeyOf(row: Cells, ordinals: readonly number[]): string {
  let size = 0;
  for (const ordinal of ordinals) size += 6 + (row.tag(ordinal) === VALUE ? row.end(ordinal) - row.start(ordinal) : 0);
  const bytes = size > scratch.length ? Buffer.allocUnsafe(size) : scratch;
  let at = 0;
  for (const ordinal of ordinals) {
    const tag = row.tag(ordinal);
    bytes[at++] = tag;
    if (tag !== VALUE) continue;
    at = writeLength(bytes, at, row.end(ordinal) - row.start(ordinal));
    at = copyBytes(row.image, row.start(ordinal), row.end(ordinal), bytes, at);
  }
  return bytes.toString('latin1', 0, at);
}

/** Orders whole numbers in their canonical text. */
function isLessInteger(a: string, b: string): boolean {
  const [negative, otherNegative] = [a[0] === '-', b[0] === '-'];
  if (negative !== otherNegative) return negative;
  if (a === b) return false;
  return negative !== (a.length === b.length ? a < b : a.length < b.length);
}

interface ColumnRange {
  readonly ordinal: number;
  readonly kind: ColumnType['kind'];
  usable: boolean;
  min?: string;
  max?: string;
}

/** A date sorts as its text does only if its year has four digits and is not followed by `(BC)`. */
function isOutOfOrder(kind: ColumnType['kind'], value: string): boolean {
  return kind !== 'text' && kind !== 'time' && (value[4] !== '-' || value[11] === '(');
}

function extendRange(column: ColumnRange, value: string): void {
  const whole = column.kind === 'decimal';
  if (whole ? value.includes('.') : isOutOfOrder(column.kind, value)) column.usable = false;
  if (column.min === undefined || (whole ? isLessInteger(value, column.min) : value < column.min)) column.min = value;
  if (column.max === undefined || (whole ? isLessInteger(column.max, value) : value > column.max)) column.max = value;
}

/** The range of each key column over a set of keys, for the columns whose text sorts as their values do. */
export class KeyBounds {
  hasNull = false;
  readonly #columns: ColumnRange[];
  /** Of the keys that are numbers, where the column sorts as numbers do. */
  #least = Number.POSITIVE_INFINITY;
  #greatest = Number.NEGATIVE_INFINITY;
  /** Every key so far. Null once one of them is not such a number, or there are too many. */
  #numbers: number[] | null = [];

  constructor(ordinals: readonly number[], types: readonly ColumnType[]) {
    this.#columns = ordinals.map((ordinal) => {
      const { kind } = types[ordinal] as ColumnType;
      return { ordinal, kind, usable: kind === 'decimal' || ORDERED_AS_TEXT.includes(kind) };
    });
  }

  add(key: Key): void {
    const first = this.#columns[0] as ColumnRange;
    if (typeof key === 'string' || first.kind !== 'decimal' || this.#numbers?.length === MOST_RANGED_KEYS)
      this.#numbers = null;
    else this.#numbers?.push(key);
    if (typeof key === 'string') this.#addEncoded(key);
    else if (first.kind !== 'decimal') extendRange(first, String(key));
    else {
      if (key < this.#least) this.#least = key;
      if (key > this.#greatest) this.#greatest = key;
    }
  }

  bounds(): Bound[] {
    if (this.#least <= this.#greatest) {
      for (const key of [this.#least, this.#greatest]) extendRange(this.#columns[0] as ColumnRange, String(key));
    }
    const plain = (text: string | undefined): text is string =>
      text !== undefined && text.length <= LONGEST_BOUND && /^[ -~]*$/.test(text);
    const ranges = this.#numbers?.length ? rangesOf(this.#numbers) : [];
    return this.#columns.flatMap(({ ordinal, kind, usable, min, max }) =>
      usable && plain(min) && plain(max) ? [{ ordinal, kind, min, max, ...(ranges.length > 1 && { ranges }) }] : [],
    );
  }

  #addEncoded(key: string): void {
    let at = 0;
    for (const column of this.#columns) {
      if (key.charCodeAt(at++) !== VALUE) {
        this.hasNull = true;
        column.usable = false;
        continue;
      }
      let byte = key.charCodeAt(at++);
      let length = (byte & 0x7f) >> 1;
      for (let shift = 6; byte & 0x80; shift += 7) {
        byte = key.charCodeAt(at++);
        length |= (byte & 0x7f) << shift;
      }
      at += length;
      if (column.usable) extendRange(column, key.slice(at - length, at));
    }
  }
}
