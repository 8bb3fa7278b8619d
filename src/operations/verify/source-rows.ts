import type { Change, InvalidValue } from '../../core/event.ts';
import { type Cell, Cells } from '../../core/image.ts';
import type { ValueType } from '../../core/table.ts';
import type { ColumnType } from '../../core/target-table.ts';
import type { Binding } from '../../schema/binding.ts';
import type { Row, RowShape } from './shape.ts';

const FAMILIES: readonly (readonly (ValueType['kind'] | ColumnType['kind'])[])[] = [
  ['integer', 'decimal', 'number', 'float'],
  ['date', 'timestamp', 'timestamptz'],
  ['json', 'array', 'object'],
];

/** Whether the target's column holds the source's values as values of the same sort, with no conversion. */
function keepsSort(from: ValueType, to: ColumnType): boolean {
  if (from.kind === to.kind || to.kind === 'text' || to.kind === 'other') return true;
  return FAMILIES.some((family) => family.includes(from.kind) && family.includes(to.kind));
}

/**
 * Turns the images of one mapped table into rows to compare. Each value is the source's own, and not what firn would
 * store for it, so a value that was rounded or lost on its way is a difference.
 */
export class SourceRows {
  readonly binding: Binding;
  /** For each of the shape's columns, the index of the table's column that fills it. */
  readonly columns: readonly number[];
  readonly #shape: RowShape;
  /** Someone else chose the column's type, such as a number for a boolean, so its values must be converted to be compared. */
  readonly #isConverted: readonly boolean[];
  readonly #cells = new Cells();

  constructor(binding: Binding, shape: RowShape, ordinals: readonly number[]) {
    this.binding = binding;
    this.#shape = shape;
    this.columns = ordinals.map((ordinal) => binding.ordinalOf.indexOf(ordinal));
    this.#isConverted = shape.columns.map(({ type }, index) => {
      const from = binding.table.columns[this.columns[index] as number];
      return from !== undefined && !keepsSort(from.type, type);
    });
  }

  /** With `indexes`, only those of the shape's columns are filled in. */
  rowOf({ after, invalidValues }: Change, indexes?: ReadonlySet<number>): Row {
    const cells = this.#cells.load(after as Buffer);
    return this.columns.map((column, index) =>
      indexes?.has(index) === false ? undefined : this.valueOf(index, cells.cell(column) ?? null, invalidValues),
    );
  }

  /** One value of the shape's column `index`. `invalidValues` are those of the cell's image. */
  valueOf(index: number, cell: Cell, invalidValues: readonly InvalidValue[] | undefined): Row[number] {
    const column = this.columns[index] as number;
    const invalid = invalidValues?.find((each) => each.column === column);
    if (invalid) return this.#shape.normalize(index, invalid.original);
    if (typeof cell !== 'string' || !this.#isConverted[index]) return this.#shape.normalize(index, cell);
    const converted = this.binding.coerce(column, cell);
    return this.#shape.normalize(index, converted.reason ? cell : converted.text);
  }

  /** The row as `firn.onBadValue=record` stores it. Undefined if its columns hold every value exactly. */
  recordedRowOf({ after, invalidValues }: Change): Row | undefined {
    const cells = this.#cells.load(after as Buffer);
    const coerced = this.columns.map((column) => {
      const cell = cells.cell(column);
      return typeof cell === 'string' ? this.binding.coerce(column, cell) : { text: null };
    });
    const isInvalid = invalidValues?.some(({ column }) => this.columns.includes(column));
    if (!isInvalid && !coerced.some(({ reason }) => reason)) return undefined;
    return coerced.map(({ text }, index) => this.#shape.normalize(index, text));
  }
}
