import { type MappedColumn, rawOrdinalOf, type TargetRules, type TargetTable } from '../core/target-table.ts';
import type { Coerced } from './coerce/coercer.ts';
import { ColumnOutgrown, widerType } from './room.ts';

/** Finds a place in a table for each value that its column cannot hold, as `firn.onBadValue=keep` asks. */
export class ValueKeeper {
  readonly #table: TargetTable;
  readonly #rules: TargetRules;
  /** The raw column of each column, by ordinal. */
  readonly #rawColumns: readonly (MappedColumn | undefined)[];

  constructor(table: TargetTable, rules: TargetRules) {
    this.#table = table;
    this.#rules = rules;
    this.#rawColumns = table.mappedColumns.map((_, ordinal) => table.mappedColumns[rawOrdinalOf(table, ordinal) ?? -1]);
  }

  /**
   * What to store for the bad value `text`: the nearest value and the raw text. Returns `bad` itself if the value is too
   * long even for a raw column. Throws `ColumnOutgrown` if the table must change first.
   */
  keep(ordinal: number, text: string, bad: Coerced): Coerced {
    // Shards go by the source's value, and the nearest one could lie in another shard's range.
    if (this.#table.range && ordinal === this.#table.key[0]) return bad;
    const wider = bad.raw === undefined ? widerType(this.#table, ordinal, text, this.#rules) : undefined;
    if (wider) throw new ColumnOutgrown(ordinal, wider);
    const raw = bad.raw ?? text;
    const rawColumn = this.#rawColumns[ordinal];
    const type = rawColumn?.type ?? this.#rules.typeFor({ kind: 'text', lob: true });
    if (type.kind !== 'text' || Buffer.byteLength(raw) > (type.maxCharacters ?? type.maxBytes)) return bad;
    if (!rawColumn) throw new ColumnOutgrown(ordinal);
    return { text: bad.nearest ?? bad.text, raw };
  }
}
