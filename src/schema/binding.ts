import type { Reject } from '../core/batch.ts';
import { FirnError } from '../core/error.ts';
import { type Change, placeOf } from '../core/event.ts';
import { type Cell, Cells, type Image, ImageWriter, MISSING, VALUE } from '../core/image.ts';
import { qualifiedName, type Table } from '../core/table.ts';
import {
  type ColumnType,
  DELETED_COLUMN,
  displayName,
  type MappedColumn,
  type TargetRules,
  type TargetTable,
  VALID_FROM_COLUMN,
} from '../core/target-table.ts';
import { bad, type Coerced, type Coercer } from './coerce/coercer.ts';
import { coercerFor } from './coerce/column.ts';

export interface BindingHooks {
  onBadValue(reject: Reject): void;
  /** A text column that firn made is too short for a value, and must become `type` before the row is applied. */
  onOutgrown(ordinal: number, type: ColumnType): void;
}

interface Link {
  readonly table: Table;
  readonly targetTable: TargetTable;
  /** The slot of each source column. */
  readonly ordinalOf: readonly number[];
  /** Slots. Empty for a multiset. */
  readonly key: readonly number[];
}

const EMPTY = Buffer.alloc(0);
const writer = new ImageWriter();
const [given, other, oldRow] = [new Cells(), new Cells(), new Cells()];

/**
 * Turns the images of one version of a source table into rows of its target table: in slot order, and with every
 * value one that its column can hold. The `Cells` from `before` last until its next call, and those from `after`
 * until the next call of either.
 */
export class Binding implements Link {
  readonly table: Table;
  readonly targetTable: TargetTable;
  readonly ordinalOf: readonly number[];
  readonly key: readonly number[];
  /** Whether the row last returned by `after` is all of the source's row. */
  whole = false;

  readonly #hooks: BindingHooks;
  readonly #maxRowBytes: number;
  readonly #mustBeWhole: boolean;
  readonly #coercers: Coercer[];
  /** The source column of each slot, or -1. */
  readonly #columnOf: number[];
  readonly #keyColumns: number[];
  readonly #inSlotOrder: boolean;
  /** An image with none of this version's columns missing is a whole row. */
  readonly #covers: boolean;
  readonly #hasKey: boolean;
  readonly #refits: (Coerced | undefined)[];
  /** Whether `#refits` holds anything. */
  #isRefitted = false;

  constructor(link: Link, rules: TargetRules, mustBeWhole: boolean, hooks: BindingHooks) {
    const { table, targetTable, ordinalOf, key } = link;
    this.table = table;
    this.targetTable = targetTable;
    this.ordinalOf = ordinalOf;
    this.key = key;
    this.#hooks = hooks;
    this.#maxRowBytes = rules.maxRowBytes;
    this.#mustBeWhole = mustBeWhole;
    this.#columnOf = targetTable.mappedColumns.map(() => -1);
    for (const [column, ordinal] of ordinalOf.entries()) this.#columnOf[ordinal] = column;
    this.#keyColumns = key.map((ordinal) => this.#columnOf[ordinal] as number);
    this.#hasKey = !this.#keyColumns.includes(-1);
    this.#inSlotOrder =
      ordinalOf.every((ordinal, column) => ordinal === column) &&
      targetTable.mappedColumns.every((mappedColumn) => mappedColumn.source);
    this.#refits = table.columns.map(() => undefined);

    const unfed = targetTable.mappedColumns.some(
      (mappedColumn, index) => mappedColumn.source && !mappedColumn.state && this.#columnOf[index] === -1,
    );
    const known =
      targetTable.complete ||
      mustBeWhole ||
      (targetTable.extras.length === 0 && targetTable.mappedColumns.every((mappedColumn) => !mappedColumn.owned));
    this.#covers = table.shape === 'declared' || (known && (!unfed || targetTable.sources.length > 1));

    const lob = rules.typeFor({ kind: 'text', lob: true });
    this.#coercers = table.columns.map((column, index) => {
      const at = ordinalOf[index] as number;
      const { type, owned } = targetTable.mappedColumns[at] as MappedColumn;
      const coercer = coercerFor(column, type, key.includes(at));
      if (!owned || type.kind !== 'text' || type.sql === lob.sql) return coercer;
      const lobCoercer = coercerFor(column, lob, false);
      return (bytes, start, end) => {
        if (end - start <= type.maxBytes) return coercer(bytes, start, end);
        hooks.onOutgrown(at, lob);
        return lobCoercer(bytes, start, end);
      };
    });
  }

  /** The row after an insert or update. `validFrom` is the start of its version, in `history` mode. */
  after(change: Change, validFrom: string): Cells {
    let image = change.after ?? EMPTY;
    given.load(image);
    if (change.kind === 'update' && change.before && given.filled < this.#coercers.length)
      image = this.#borrow(change.before);
    const hasAll = this.#judge(image);
    this.whole = hasAll && this.#covers;
    if (change.kind === 'update' && this.#mustBeWhole && !this.whole) {
      const fix = 'Have the source log whole rows, or remove gg.compressed.update=false and deleteInsert=true.';
      throw this.#partial(change, 'but a setting promises whole rows', fix);
    }
    if (!hasAll) this.#requireKey(change, given);
    if (change.invalidValues) {
      for (const invalidValue of change.invalidValues)
        this.#lose(change, invalidValue.column, invalidValue.reason, invalidValue.original);
    }
    const changed = this.#isRefitted;
    for (let column = 0; changed && column < this.#refits.length; column++) {
      const coerced = this.#refits[column];
      if (coerced?.reason) this.#lose(change, column, coerced.reason, given.cell(column) ?? '');
    }
    return changed || !this.#inSlotOrder ? given.load(this.#write(validFrom, 'false')) : given;
  }

  /** The row before an update or delete: only its key, or for a multiset all of it. */
  before(change: Change, validFrom: string): Cells {
    given.load(change.before ?? EMPTY);
    if (this.key.length === 0) {
      if (!(this.#judge(given.image) && this.#covers)) throw this.#partial(change, 'and the table has no key');
      return oldRow.load(this.#write(validFrom, 'true'));
    }
    other.load(change.after ?? EMPTY);
    for (let ordinal = 0; ordinal < this.#columnOf.length; ordinal++) {
      const column = this.#columnOf[ordinal] as number;
      if (!this.key.includes(ordinal)) {
        writer.cell(column < 0 ? this.#own(ordinal, validFrom, 'true') : undefined);
        continue;
      }
      const from = column >= 0 && given.tag(column) === MISSING ? other : given;
      const tag = column < 0 ? MISSING : from.tag(column);
      const coerced =
        tag === VALUE ? this.#coercers[column]?.(from.image, from.start(column), from.end(column)) : undefined;
      if (tag === MISSING || coerced?.reason) {
        writer.discard();
        throw this.#badKey(change, ordinal, coerced?.reason);
      }
      if (coerced) writer.cell(coerced.text);
      else writer.copy(from, column);
    }
    return oldRow.load(writer.finish());
  }

  /** One value as its column will hold it. */
  fit(column: number, value: string): Coerced {
    const bytes = Buffer.from(value);
    return this.#coercers[column]?.(bytes, 0, bytes.length) ?? { text: value };
  }

  /** An update's image may leave its unchanged key, or in a multiset any unchanged column, to the image before. */
  #borrow(before: Image): Image {
    const lacks = (column: number) => column >= 0 && given.tag(column) === MISSING;
    const keyless = this.key.length === 0;
    if (!keyless && !this.#keyColumns.some(lacks)) return given.image;
    other.load(before);
    for (let column = 0; column < this.#coercers.length; column++) {
      writer.copy(lacks(column) && (keyless || this.#keyColumns.includes(column)) ? other : given, column);
    }
    return given.load(writer.finish()).image;
  }

  /** Fills `#refits` for the cells in `given`, and tells whether none is missing. */
  #judge(image: Image): boolean {
    const coercers = this.#coercers;
    const refits = this.#refits;
    let hasAll = this.#hasKey;
    if (this.#isRefitted) refits.fill(undefined);
    this.#isRefitted = false;
    for (let column = 0; column < coercers.length; column++) {
      const tag = given.tag(column);
      if (tag === MISSING) hasAll = false;
      if (tag !== VALUE) continue;
      const coerced = (coercers[column] as Coercer)(image, given.start(column), given.end(column));
      if (coerced === undefined) continue;
      refits[column] = coerced;
      this.#isRefitted = true;
    }
    if (image.length > this.#maxRowBytes / 2) this.#shrink();
    return hasAll;
  }

  /** Gives up the largest values until the row fits in a staged record. */
  #shrink(): void {
    const size = (column: number) => {
      const coerced = this.#refits[column];
      if (coerced) return Buffer.byteLength(coerced.text ?? '');
      return given.tag(column) === VALUE ? given.end(column) - given.start(column) : 0;
    };
    const sizes = this.#coercers.map((_, column) => size(column));
    while (sizes.reduce((sum, bytes) => sum + bytes, 0) > this.#maxRowBytes) {
      const largest = sizes.indexOf(Math.max(...sizes));
      this.#refits[largest] = bad(`its row is longer than the ${this.#maxRowBytes} bytes that a staged record holds`);
      this.#isRefitted = true;
      sizes[largest] = 0;
    }
  }

  #write(validFrom: string, deleted: string): Image {
    for (let ordinal = 0; ordinal < this.#columnOf.length; ordinal++) {
      const column = this.#columnOf[ordinal] as number;
      const coerced = column < 0 ? undefined : this.#refits[column];
      if (column < 0) writer.cell(this.#own(ordinal, validFrom, deleted));
      else if (coerced) writer.cell(coerced.text);
      else writer.copy(given, column);
    }
    return writer.finish();
  }

  /** The value of a slot that this source table does not feed. */
  #own(index: number, validFrom: string, deleted: string): Cell {
    const mappedColumn = this.targetTable.mappedColumns[index] as MappedColumn;
    if (mappedColumn.source) return undefined;
    return mappedColumn.name === DELETED_COLUMN ? deleted : mappedColumn.name === VALID_FROM_COLUMN ? validFrom : null;
  }

  #requireKey(change: Change, cells: Cells): void {
    const at = this.#keyColumns.findIndex((column) => column < 0 || cells.tag(column) === MISSING);
    if (at >= 0) throw this.#badKey(change, this.key[at] as number, undefined);
  }

  #lose(change: Change, column: number, reason: string, original: string): void {
    const ordinal = this.ordinalOf[column] as number;
    if (this.key.includes(ordinal)) throw this.#badKey(change, ordinal, reason);
    const { mappedColumns, name } = this.targetTable;
    const key = this.key.map((at, index) => [mappedColumns[at]?.name, given.cell(this.#keyColumns[index] as number)]);
    this.#hooks.onBadValue({
      kind: 'value',
      table: displayName(name),
      key: key.length ? JSON.stringify(Object.fromEntries(key)) : null,
      column: mappedColumns[ordinal]?.name ?? null,
      reason,
      original,
      place: placeOf(change),
    });
  }

  #badKey(change: Change, ordinal: number, reason: string | undefined): FirnError {
    const column = `key column ${this.targetTable.mappedColumns[ordinal]?.name} of ${displayName(this.targetTable.name)}`;
    const message = reason ? `a value of ${column} is ${reason}` : `this ${change.kind} has no value for ${column}`;
    return new FirnError('BAD_KEY', message, { place: placeOf(change) });
  }

  #partial(change: Change, why: string, fix?: string): FirnError {
    const message = `this ${change.kind} of ${qualifiedName(this.table)} does not carry every column, ${why}`;
    return new FirnError('PARTIAL_IMAGE', message, { place: placeOf(change), fix });
  }
}
