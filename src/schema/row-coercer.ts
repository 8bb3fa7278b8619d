import type { InvalidValue } from '../core/event.ts';
import { type Cells, MISSING, VALUE } from '../core/image.ts';
import { bad, type Coerced, type Coercer } from './coerce/coercer.ts';
import { ValueKeeper } from './keeper.ts';
import { type CoercerOptions, columnCoercer, type TableMapping } from './table-mapping.ts';
import { LEFT_OUT } from './takeover.ts';

/**
 * Decides what to store for each value of a source table's rows. A result that still has a `reason` is a bad value that
 * was not kept. Any method may throw `ColumnOutgrown`.
 */
export class RowCoercer {
  /** For each source column of the last row, what to store in place of its value, if anything. */
  readonly replacements: (Coerced | undefined)[];
  /** Whether `replacements` holds anything. */
  hasReplacements = false;

  readonly #ordinalOf: readonly number[];
  readonly #coercers: readonly (Coercer | undefined)[];
  readonly #keeper: ValueKeeper | undefined;
  readonly #maxRowBytes: number;

  constructor(mapping: TableMapping, options: CoercerOptions) {
    const { table, targetTable, ordinalOf } = mapping;
    this.replacements = table.columns.map(() => undefined);
    this.#ordinalOf = ordinalOf;
    this.#coercers = table.columns.map((column, index) =>
      ordinalOf[index] === LEFT_OUT ? undefined : columnCoercer(mapping, column, ordinalOf[index] as number, options),
    );
    this.#keeper = options.keepsBadValues ? new ValueKeeper(targetTable, options.rules) : undefined;
    this.#maxRowBytes = options.rules.maxRowBytes;
  }

  /** Fills `replacements`, and tells whether no cell is missing. */
  row(cells: Cells, invalidValues: readonly InvalidValue[] | undefined): boolean {
    const { replacements } = this;
    const coercers = this.#coercers;
    const { image } = cells;
    let hasAll = true;
    if (this.hasReplacements) replacements.fill(undefined);
    this.hasReplacements = false;
    for (let column = 0; column < coercers.length; column++) {
      const coercer = coercers[column];
      if (!coercer) continue;
      const tag = cells.tag(column);
      if (tag === MISSING) hasAll = false;
      if (tag !== VALUE) continue;
      const coerced = coercer(image, cells.start(column), cells.end(column));
      if (coerced === undefined) continue;
      this.hasReplacements = true;
      replacements[column] = coerced.reason ? this.#keep(cells, column, coerced) : coerced;
    }
    if (invalidValues) this.#keepInvalidValues(cells, invalidValues);
    if (image.length > this.#maxRowBytes / 2) this.#dropLargestValues(cells);
    return hasAll;
  }

  /** What to store in place of one cell, if anything. */
  cell(cells: Cells, column: number, invalidValues?: readonly InvalidValue[]): Coerced | undefined {
    const isValue = cells.tag(column) === VALUE;
    let coerced = isValue ? this.#coercers[column]?.(cells.image, cells.start(column), cells.end(column)) : undefined;
    if (coerced?.reason) coerced = this.#keep(cells, column, coerced);
    const invalid = invalidValues?.find((each) => each.column === column);
    return invalid ? this.#keepInvalid(cells, invalid, coerced) : coerced;
  }

  /** Whether the value goes to a raw column, or is left out with its column, and so is no reject. */
  keeps(invalid: InvalidValue): boolean {
    return this.#isLeftOut(invalid.column) || (this.#keeper !== undefined && invalid.exact === true);
  }

  #isLeftOut(column: number): boolean {
    return this.#ordinalOf[column] === LEFT_OUT;
  }

  #keep(cells: Cells, column: number, coerced: Coerced): Coerced {
    return this.#keeper?.keep(this.#ordinalOf[column] as number, cells.cell(column) ?? '', coerced) ?? coerced;
  }

  #keepInvalidValues(cells: Cells, invalidValues: readonly InvalidValue[]): void {
    for (const invalid of invalidValues) {
      if (!this.keeps(invalid) || this.#isLeftOut(invalid.column)) continue;
      this.hasReplacements = true;
      this.replacements[invalid.column] = this.#keepInvalid(cells, invalid, this.replacements[invalid.column]);
    }
  }

  /** `coerced` is the replacement of the cell that the source gave in the value's place. */
  #keepInvalid(cells: Cells, invalid: InvalidValue, coerced: Coerced | undefined): Coerced {
    const { column, reason, original } = invalid;
    const text = coerced ? coerced.text : (cells.cell(column) ?? null);
    return this.keeps(invalid) ? this.#keep(cells, column, { text, reason, raw: original }) : { text, reason };
  }

  /** Replaces the largest values by NULL, as bad values, until the row fits in a staged record. */
  #dropLargestValues(cells: Cells): void {
    const sizes = this.replacements.map((coerced, column) => {
      if (coerced) return Buffer.byteLength(coerced.text ?? '') + Buffer.byteLength(coerced.raw ?? '');
      return cells.tag(column) === VALUE && !this.#isLeftOut(column) ? cells.end(column) - cells.start(column) : 0;
    });
    const reason = `its row is longer than the ${this.#maxRowBytes} bytes that a staged record holds`;
    while (sizes.reduce((sum, bytes) => sum + bytes, 0) > this.#maxRowBytes) {
      const largest = sizes.indexOf(Math.max(...sizes));
      this.replacements[largest] = bad(reason);
      this.hasReplacements = true;
      sizes[largest] = 0;
    }
  }
}
