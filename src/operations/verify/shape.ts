import { hash } from 'node:crypto';
import type { MappedColumn, TargetColumn } from '../../core/target-table.ts';
import { type Normalizer, normalizerFor, normalizerInText } from './canonical.ts';

/** The compared values of one row, in canonical text. `undefined`: it was not read. */
export type Row = readonly (string | null | undefined)[];

/** Tells a row from the others: the JSON of its key, or with no key a digest of all of it. It holds no line break. */
export type Identity = string;

export type Rows = AsyncIterable<readonly Row[]>;

export type ComparedColumn = TargetColumn & Pick<MappedColumn, 'source' | 'former'>;

/** Which columns are compared, and which of them identify a row. */
export class RowShape {
  readonly columns: readonly ComparedColumn[];
  /** Indexes into `columns`. Empty for a multiset. */
  readonly key: readonly number[];
  readonly #normalizers: readonly Normalizer[];

  constructor(columns: readonly ComparedColumn[], key: readonly number[]) {
    this.columns = columns;
    this.key = key;
    this.#normalizers = columns.map(({ type, source }, index) =>
      source && this.isRespelled(index) ? normalizerInText(source.type) : (normalizerFor(type, source?.type) ?? String),
    );
  }

  /**
   * Whether a text column is compared as values of its source's type. One that identifies a row is not, unless it once
   * had that type: a repair needs its exact text to find the row.
   */
  isRespelled(index: number): boolean {
    const { type, source, former } = this.columns[index] as ComparedColumn;
    const identifies = this.key.length === 0 || this.key.includes(index);
    return type.kind === 'text' && source?.type.kind !== 'text' && (former !== undefined || !identifies);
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
