import type { SourceEvent } from '../../core/event.ts';
import { type Cell, Cells, type Image } from '../../core/image.ts';
import type { Condition } from '../../core/slice.ts';
import type { Table, ValueType } from '../../core/table.ts';
import type { Observer } from '../../core/task.ts';
import { columnsIn, isPlainConstant } from '../../sql/slice.ts';
import { isSameTable } from './compared-table.ts';

/** A value of a row, with what it takes to compare it. */
interface Value {
  readonly cell: Cell;
  readonly kind: ValueType['kind'];
}

/** Undefined: it cannot be told. */
type Verdict = boolean | undefined;

/** Records whether the stream changes any row of a slice. When it cannot tell, the slice counts as touched. */
export class SliceWatcher implements Observer {
  isTouched = false;
  readonly #table: Table;
  readonly #where: readonly Condition[];
  /** The first column that the conditions test. */
  readonly #column: string | undefined;
  readonly #cells = new Cells();
  /** The least value of that column in the rows that were touched. */
  #least: string | undefined;

  constructor(table: Table, where: readonly Condition[]) {
    this.#table = table;
    this.#where = where;
    [this.#column] = where.flatMap(columnsIn);
  }

  /** A condition that the rows touched so far are likely to fail. */
  get belowChanges(): Condition | undefined {
    return this.#column && this.#least ? { kind: 'range', column: this.#column, to: this.#least } : undefined;
  }

  read(event: SourceEvent): void {
    if (!('table' in event) || !event.table || !isSameTable(event.table, this.#table)) return;
    if (event.kind !== 'insert' && event.kind !== 'update' && event.kind !== 'delete') this.isTouched = true;
    else for (const image of [event.before, event.after]) if (image) this.#see(event.table, image);
  }

  mapped(): void {}

  #see({ columns }: Table, image: Image): void {
    const cells = this.#cells.load(image);
    const valueIn = (name: string): Value => {
      const index = columns.findIndex((column) => column.name === name);
      return { cell: index < 0 ? undefined : cells.cell(index), kind: columns[index]?.type.kind ?? 'text' };
    };
    if (meetsAll(this.#where, valueIn) === false) return;
    this.isTouched = true;
    const value = valueIn(this.#column ?? '');
    if (value.cell && (this.#least === undefined || order(value, this.#least) < 0)) this.#least = value.cell;
  }
}

function meetsAll(conditions: readonly Condition[], valueIn: (column: string) => Value): Verdict {
  const verdicts = conditions.map((condition) => meets(condition, valueIn));
  if (verdicts.includes(false)) return false;
  return verdicts.includes(undefined) ? undefined : true;
}

function meets(condition: Condition, valueIn: (column: string) => Value): Verdict {
  const values = columnsIn(condition).map(valueIn);
  if (condition.kind === 'buckets' || values.some(({ cell }) => typeof cell !== 'string')) return undefined;
  if (condition.kind === 'outside') {
    const isInside = meetsAll(condition.part, valueIn);
    return isInside === undefined ? undefined : !isInside;
  }
  if (condition.kind === 'values') {
    const orders = condition.values.map((row) => values.map((value, at) => order(value, row[at] ?? '')));
    return orders.flat().some(Number.isNaN) ? undefined : orders.some((row) => row.every((each) => each === 0));
  }
  const [value] = values as [Value];
  const fromStart = condition.from === undefined ? 0 : order(value, condition.from);
  const fromEnd = condition.to === undefined ? -1 : order(value, condition.to);
  return Number.isNaN(fromStart + fromEnd) ? undefined : fromStart >= 0 && fromEnd < 0;
}

/** Below zero if the value comes before the constant, and NaN if it cannot be told. */
function order({ cell, kind }: Value, constant: string): number {
  if (typeof cell !== 'string' || !isPlainConstant(cell, kind) || !isPlainConstant(constant, kind)) return Number.NaN;
  if (kind === 'text') return Buffer.compare(Buffer.from(cell), Buffer.from(constant));
  const toInteger = kind === 'date' || kind === 'timestamp' || kind === 'timestamptz' ? instantDigits : scaledNumber;
  return Math.sign(Number(toInteger(cell) - toInteger(constant)));
}

/** The digits from the year down to the microsecond. */
const instantDigits = (text: string) => BigInt(text.replace(/\+.*|\D/g, '').padEnd(20, '0'));

function scaledNumber(text: string): bigint {
  const [whole, fraction = ''] = text.split('.');
  return BigInt(whole + fraction.padEnd(38, '0'));
}
