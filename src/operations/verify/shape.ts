import { hash } from 'node:crypto';
import type { TargetColumn } from '../../core/target-table.ts';
import { type Normalizer, normalizerFor } from './canonical.ts';

/** The compared values of one row, in canonical text. `undefined`: this side cannot tell. */
export type Row = readonly (string | null | undefined)[];

/** Tells a row from the others: the JSON of its key, or with no key a digest of all of it. It holds no line break. */
export type Identity = string;

export type Rows = AsyncIterable<readonly Row[]>;

/** Which columns are compared, and which of them identify a row. */
export class RowShape {
  readonly columns: readonly TargetColumn[];
  /** Indexes into `columns`. Empty for a multiset. */
  readonly key: readonly number[];
  readonly #normalizers: readonly Normalizer[];

  constructor(columns: readonly TargetColumn[], key: readonly number[]) {
    this.columns = columns;
    this.key = key;
    this.#normalizers = columns.map(({ type }) => normalizerFor(type) ?? String);
  }

  normalize(index: number, text: string | null | undefined): Row[number] {
    return typeof text === 'string' ? (this.#normalizers[index] as Normalizer)(text) : text;
  }

  identity(row: Row): Identity {
    return this.key.length > 0 ? JSON.stringify(this.key.map((index) => row[index])) : digestOf(row);
  }

  /** The values of a keyed row's identity. */
  keyOf(identity: Identity): (string | null)[] {
    return JSON.parse(identity);
  }

  /** The values by which a report names a row: its key, or all its columns if there is no key. */
  label(row: Row): Record<string, string | null> {
    const shown = this.key.length > 0 ? this.key : [...this.columns.keys()];
    return Object.fromEntries(shown.map((index) => [this.columns[index]?.name, clip(row[index])]));
  }
}

export function digestOf(row: Row): string {
  return hash('sha256', JSON.stringify(row), 'base64').slice(0, 27);
}

const LONGEST_SHOWN = 200;

export function clip(value: Row[number]): string | null {
  if (typeof value !== 'string') return null;
  return value.length > LONGEST_SHOWN ? `${value.slice(0, LONGEST_SHOWN)}… (${value.length} characters)` : value;
}
