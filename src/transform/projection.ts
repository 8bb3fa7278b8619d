import type { InvalidValue } from '../core/event.ts';
import { type Image, type ImageWriter, MISSING, VALUE } from '../core/image.ts';
import { WITHHELD } from '../core/protection.ts';
import { type ChangeView, INVALID } from './change-view.ts';
import type { MappingContext, OutputColumn, OutputColumns } from './output-columns.ts';

export interface Projected {
  readonly image: Image;
  readonly invalidValues: readonly InvalidValue[] | undefined;
  /** No cell is missing. */
  readonly whole: boolean;
  /** A computed column that is missing, although the update makes its old value wrong. */
  readonly stale: OutputColumn | undefined;
}

/** Writes the target's rows from the source's. Columns that are only copied stay bytes. */
export class Projection {
  readonly #outputs: OutputColumns;
  readonly #context: MappingContext;
  readonly #writer: ImageWriter;

  constructor(outputs: OutputColumns, context: MappingContext) {
    this.#outputs = outputs;
    this.#context = context;
    this.#writer = context.writer;
  }

  /**
   * Maps the side of the change that `row` shows. With `completed`, a column that an update leaves out is taken from
   * its old row.
   */
  values(row: ChangeView, completed: boolean): Projected {
    const own = row.old ? row.before : row.after;
    const { list } = this.#outputs;
    let invalidValues: InvalidValue[] | undefined;
    let whole = true;
    let stale: OutputColumn | undefined;
    for (let index = 0; index < list.length; index++) {
      const output = list[index] as OutputColumn;
      if (output.expression) {
        const value = output.expression.evaluate(row);
        if (value === INVALID)
          invalidValues = [...(invalidValues ?? []), this.#invalid(row, index, output.expression.reads)];
        if (value === undefined) {
          whole = false;
          if (isStale(row, output.expression.reads)) stale ??= output;
        }
        this.#writer.cell(value === INVALID ? null : value);
      } else {
        const cells = completed ? row.cellsOf(output.from) : own;
        if (cells.tag(output.from) === MISSING) whole = false;
        this.#copy(cells, output.from, output.hashed);
        const invalid = row.invalidIn(cells, output.from);
        if (invalid) invalidValues = [...(invalidValues ?? []), this.#copiedInvalid(invalid, index, output.hashed)];
      }
    }
    return { image: this.#writer.finish(), invalidValues, whole, stale };
  }

  /**
   * Maps the old row, which is used to find the row in the target. A volatile column, such as the commit time, had a
   * different value when that row was written, so it is left missing.
   */
  identity(row: ChangeView): Image {
    const shown = row.old ? 'old' : 'new';
    row.show('old');
    for (const output of this.#outputs.list) {
      if (output.expression) {
        const value = output.expression.volatile ? undefined : output.expression.evaluate(row);
        this.#writer.cell(value === INVALID ? null : value);
      } else {
        this.#copy(row.cellsOf(output.from), output.from, output.hashed);
      }
    }
    row.show(shown);
    return this.#writer.finish();
  }

  /** The invalid values of the old row, by the target's columns. */
  invalidBefore(row: ChangeView): InvalidValue[] | undefined {
    if (!row.hasInvalidValues) return undefined;
    return this.#outputs.list.flatMap((output, index) => {
      if (output.expression) return [];
      const invalid = row.invalidIn(row.cellsOf(output.from, true), output.from);
      return invalid ? [this.#copiedInvalid(invalid, index, output.hashed)] : [];
    });
  }

  #copy(cells: ChangeView['after'], column: number, hashed: boolean | undefined): void {
    if (!hashed || cells.tag(column) !== VALUE) this.#writer.copy(cells, column);
    else this.#writer.text(this.#context.privacy.hash(cells.image.subarray(cells.start(column), cells.end(column))));
  }

  /** An invalid source value, as reported for the target's `column`. A hashed column's original is hashed or withheld. */
  #copiedInvalid(invalid: InvalidValue, column: number, hashed: boolean | undefined): InvalidValue {
    if (!hashed) return { ...invalid, column };
    const original = invalid.exact ? this.#context.privacy.hash(invalid.original) : WITHHELD;
    return { ...invalid, column, reason: 'not readable at the source', original };
  }

  #invalid(row: ChangeView, column: number, reads: readonly number[]): InvalidValue {
    const inputs = reads.map((index) => {
      const cells = row.cellsOf(index);
      const original = row.invalidIn(cells, index)?.original ?? cells.cell(index);
      return [row.change.table.columns[index]?.name, this.#outputs.hidden.has(index) ? WITHHELD : original];
    });
    return {
      column,
      reason: 'the result of an expression over invalid input',
      original: JSON.stringify(Object.fromEntries(inputs)),
    };
  }
}

/** Whether an update changes one input of an expression, and lacks another. */
function isStale(row: ChangeView, reads: readonly number[]): boolean {
  if (row.change.kind !== 'update' || row.old || !reads.some((index) => row.touches(index))) return false;
  return reads.some((index) => row.cellsOf(index).tag(index) === MISSING);
}
