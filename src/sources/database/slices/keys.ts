import type { Change } from '../../../core/event.ts';
import { Cells, type Image, imageOf } from '../../../core/image.ts';
import type { Table } from '../../../core/table.ts';

/** The integers of a row's key in decimal, in the order of the key's index, with commas between them. */
export type RowKey = string;

export function isAfter(key: RowKey, other: RowKey): boolean {
  const [left, right] = [key.split(','), other.split(',')];
  const at = left.findIndex((part, index) => part !== right[index]);
  return at >= 0 && BigInt(left[at] as string) > BigInt(right[at] as string);
}

/** Reads a table's keys out of its rows, and writes SQL that picks rows by them. The key's columns are all integers. */
export class KeyColumns {
  readonly #table: Table;
  readonly #indexes: readonly number[];
  readonly #quoted: readonly string[];
  readonly #cells = new Cells();

  constructor(table: Table, names: readonly string[], quoteName: (name: string) => string) {
    this.#table = table;
    this.#indexes = names.map((name) => table.columns.findIndex((column) => column.name === name));
    this.#quoted = names.map(quoteName);
  }

  /** The key that the row had, and the one that it has now. Either image may leave out a part that is the same in both. */
  of({ before, after }: Change): [RowKey, RowKey] {
    const [old, now] = [this.#parts(before), this.#parts(after)];
    return [old.map((part, at) => part ?? now[at]).join(), now.map((part, at) => part ?? old[at]).join()];
  }

  /** A row that holds only the key. */
  imageOf(key: RowKey): Image {
    const parts = key.split(',');
    return imageOf(this.#table.columns.map((_, column) => parts[this.#indexes.indexOf(column)]));
  }

  /** What follows WHERE to read the rows after `key`, in order. MySQL serves no comparison of rows from an index. */
  rowsAfter(key: RowKey | undefined, limit: number | undefined): string {
    const parts = key?.split(',') ?? [];
    const from = (at: number): string => {
      const [name, value] = [this.#quoted[at], parts[at]];
      if (at === parts.length - 1) return `${name} > ${value}`;
      return `${name} >= ${value} AND (${name} > ${value} OR ${from(at + 1)})`;
    };
    return `${key === undefined ? 'TRUE' : from(0)} ORDER BY ${this.#quoted}${limit ? ` LIMIT ${limit}` : ''}`;
  }

  /** What follows WHERE to read the rows that have these keys. */
  rowsWith(keys: readonly RowKey[]): string {
    return `(${this.#quoted}) IN (${keys.map((key) => `(${key})`)})`;
  }

  #parts(image: Image | null): (string | undefined)[] {
    const cells = image && this.#cells.load(image);
    return this.#indexes.map((index) => cells?.cell(index) ?? undefined);
  }
}
