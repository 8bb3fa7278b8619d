import type { InvalidValue } from '../core/event.ts';
import { type Image, ImageWriter, MISSING, VALUE } from '../core/image.ts';
import type { Context, Output, Outputs } from './outputs.ts';
import { WITHHELD } from './privacy.ts';
import { INVALID, type Row } from './row.ts';

const writer = new ImageWriter();

export interface Projected {
  readonly image: Image;
  readonly invalidValues: readonly InvalidValue[] | undefined;
  /** No cell is missing. */
  readonly whole: boolean;
}

/** Writes the target's rows from the source's. Columns that are only copied stay bytes. */
export class Projection {
  readonly #outputs: Outputs;
  readonly #context: Context;

  constructor(outputs: Outputs, context: Context) {
    this.#outputs = outputs;
    this.#context = context;
  }

  /** The side of the change that `row` shows. With `completed`, columns an update leaves out come from its old row. */
  values(row: Row, completed: boolean): Projected {
    const own = row.old ? row.before : row.after;
    const { list } = this.#outputs;
    let invalidValues: InvalidValue[] | undefined;
    let whole = true;
    for (let index = 0; index < list.length; index++) {
      const output = list[index] as Output;
      if (output.expression) {
        const value = output.expression.evaluate(row);
        if (value === INVALID)
          invalidValues = [...(invalidValues ?? []), this.#invalid(row, index, output.expression.reads)];
        if (value === undefined) {
          whole = false;
          this.#warnIfStale(row, output, output.expression.reads);
        }
        writer.cell(value === INVALID ? null : value);
      } else {
        const cells = completed ? row.cellsOf(output.from) : own;
        if (cells.tag(output.from) === MISSING) whole = false;
        this.#copy(cells, output.from, output.hashed);
        const invalidValue =
          cells === row.after && row.change.invalidValues?.find(({ column }) => column === output.from);
        if (invalidValue)
          invalidValues = [
            ...(invalidValues ?? []),
            output.hashed
              ? { column: index, reason: 'not readable at the source', original: WITHHELD }
              : { ...invalidValue, column: index },
          ];
      }
    }
    return { image: writer.finish(), invalidValues, whole };
  }

  /**
   * What finds the target's row as it was. A value such as the commit time was another when that row was written, so
   * it is left missing rather than given wrong.
   */
  identity(row: Row): Image {
    const shown = row.old ? 'old' : 'new';
    row.show('old');
    for (const output of this.#outputs.list) {
      if (output.expression) {
        const value = output.expression.volatile ? undefined : output.expression.evaluate(row);
        writer.cell(value === INVALID ? null : value);
      } else {
        this.#copy(row.cellsOf(output.from), output.from, output.hashed);
      }
    }
    row.show(shown);
    return writer.finish();
  }

  #copy(cells: Row['after'], column: number, hashed: boolean | undefined): void {
    if (!hashed || cells.tag(column) !== VALUE) writer.copy(cells, column);
    else writer.text(this.#context.privacy.hash(cells.image.subarray(cells.start(column), cells.end(column))));
  }

  #invalid(row: Row, column: number, reads: readonly number[]): InvalidValue {
    const inputs = reads.map((index) => {
      const original =
        row.change.invalidValues?.find((invalidValue) => invalidValue.column === index)?.original ??
        row.cellsOf(index).cell(index);
      return [row.change.table.columns[index]?.name, this.#outputs.hidden.has(index) ? WITHHELD : original];
    });
    return {
      column,
      reason: 'the result of an expression over invalid input',
      original: JSON.stringify(Object.fromEntries(inputs)),
    };
  }

  #warnIfStale(row: Row, output: Output, reads: readonly number[]): void {
    if (row.change.kind !== 'update' || row.old || !reads.some((index) => row.touches(index))) return;
    if (!reads.some((index) => row.cellsOf(index).tag(index) === MISSING)) return;
    const message = `${output.column.name} keeps its old value, as an update carries only some of the columns it is computed from; have the source log them all`;
    this.#context.warn(row.change.table, message);
  }
}
