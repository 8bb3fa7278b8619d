import { Cells, ImageWriter, VALUE } from '../core/image.ts';
import type { MappedColumn } from '../core/target-table.ts';
import type { Coerced, Coercer } from './coerce/coercer.ts';
import { coercerFor } from './coerce/column.ts';
import type { TableMapping } from './table-mapping.ts';

/**
 * Works out what `firn.onBadValue=record` would have stored for a row: NULL or a rounded value, and nothing raw. A table
 * with no key may still hold such rows under `keep`, and a change can find them only by those values.
 */
export class RecordedRow {
  readonly #ordinalOf: readonly number[];
  readonly #mappedColumns: readonly MappedColumn[];
  /** By source column, for the type that its target column had before any value made it wider. */
  readonly #coercers: readonly Coercer[];

  constructor({ table, targetTable: { mappedColumns }, ordinalOf }: TableMapping) {
    this.#ordinalOf = ordinalOf;
    this.#mappedColumns = mappedColumns;
    this.#coercers = table.columns.map((column, index) => {
      const { widenedFrom, former, type } = mappedColumns[ordinalOf[index] as number] as MappedColumn;
      return coercerFor(column, widenedFrom ?? former?.type ?? type, former !== undefined);
    });
  }

  /**
   * `given` is the source's row, `replacements` what `keep` stores in place of its values, and `kept` the target's row
   * that results. Undefined if `record` would have stored that same row.
   */
  of(given: Cells, replacements: readonly (Coerced | undefined)[], kept: Cells): Cells | undefined {
    let lossy: Map<number, string | null> | undefined;
    for (let column = 0; column < this.#coercers.length; column++) {
      const isValue = given.tag(column) === VALUE;
      const coerced = isValue
        ? this.#coercers[column]?.(given.image, given.start(column), given.end(column))
        : undefined;
      if (!coerced?.reason && replacements[column]?.raw === undefined) continue;
      lossy ??= new Map();
      lossy.set(this.#ordinalOf[column] as number, coerced ? coerced.text : (given.cell(column) ?? null));
    }
    if (!lossy) return undefined;

    const writer = new ImageWriter();
    for (const [ordinal, { rawOf }] of this.#mappedColumns.entries()) {
      if (lossy.has(ordinal)) writer.cell(lossy.get(ordinal));
      else if (rawOf !== undefined) writer.null();
      else writer.copy(kept, ordinal);
    }
    return new Cells().load(writer.finish());
  }
}
