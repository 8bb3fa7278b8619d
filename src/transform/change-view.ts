import type { Change, InvalidValue } from '../core/event.ts';
import { type Cell, Cells, MISSING, VALUE } from '../core/image.ts';

/** A value that the source could not deliver, or that a function could not work out. */
export const INVALID = Symbol('invalid');

export type Value = Cell | typeof INVALID;

const EMPTY = Buffer.alloc(0);

/** A reusable view of one change. `show` selects whether it reads the old row or the new row. */
export class ChangeView {
  change!: Change;
  /** Whether it shows the old row. A delete has only an old row. */
  old = false;
  readonly before = new Cells();
  readonly after = new Cells();
  readonly #key: readonly number[];

  constructor(key: readonly number[] | undefined) {
    this.#key = key ?? [];
  }

  load(change: Change): this {
    this.change = change;
    this.before.load((change.kind === 'update' || change.kind === 'delete' ? change.before : null) ?? EMPTY);
    this.after.load(change.after ?? EMPTY);
    return this.show(change.kind === 'delete' ? 'old' : 'new');
  }

  show(side: 'old' | 'new'): this {
    this.old = side === 'old';
    return this;
  }

  /**
   * The image that holds a column's value. A column missing from `after` is unchanged, so it is read from `before`. So
   * is a key column that an update's `before` lacks, which is read from `after`.
   */
  cellsOf(column: number, old = this.old): Cells {
    if (!old) return this.after.tag(column) === MISSING ? this.before : this.after;
    const unchangedKey =
      this.change.kind === 'update' && this.before.tag(column) === MISSING && this.#key.includes(column);
    return unchangedKey ? this.after : this.before;
  }

  value(column: number, old = this.old): Value {
    const cells = this.cellsOf(column, old);
    const cell = cells.cell(column);
    return cell === null && this.invalidIn(cells, column) ? INVALID : cell;
  }

  /** The invalid value that a cell of `before` or `after` stands for, if any. */
  invalidIn(cells: Cells, column: number): InvalidValue | undefined {
    const { invalidValues, invalidBefore } = this.change;
    return (cells === this.after ? invalidValues : invalidBefore)?.find((invalid) => invalid.column === column);
  }

  get hasInvalidValues(): boolean {
    return this.change.invalidValues !== undefined || this.change.invalidBefore !== undefined;
  }

  /** Whether an update may have changed a column. */
  touches(column: number): boolean {
    const [was, now] = [this.cellsOf(column, true), this.after];
    if (was === now || now.tag(column) === MISSING) return false;
    if (was.tag(column) !== now.tag(column)) return true;
    if (this.invalidIn(was, column)?.original !== this.invalidIn(now, column)?.original) return true;
    if (now.tag(column) !== VALUE) return false;
    return now.image.compare(was.image, was.start(column), was.end(column), now.start(column), now.end(column)) !== 0;
  }

  get changesKey(): boolean {
    return this.#key.some((column) => this.touches(column));
  }
}
