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
import { coversTarget, growingCoercer, type TableMapping } from './table-mapping.ts';

export interface BindingHooks {
  onBadValue(reject: Reject): void;
  /** A text column that firn made is too short for a value, and must become `type` before the row is applied. */
  onOutgrown(ordinal: number, type: ColumnType): void;
}

interface BindingOptions extends BindingHooks {
  readonly rules: TargetRules;
  /** A setting promises that every update carries the whole row. */
  readonly mustBeWhole: boolean;
  readonly buffers: RowBuffers;
}

/** Working memory that the bindings of one catalog share, so that converting a row allocates next to nothing. */
export class RowBuffers {
  readonly writer = new ImageWriter();
  /** The image being converted. */
  readonly given = new Cells();
  /** The other image of an update. */
  readonly other = new Cells();
  readonly oldRow = new Cells();
}

const EMPTY = Buffer.alloc(0);

/**
 * Turns the images of one version of a source table into rows of its target table: in the target's column order, and
 * with only values that the columns can hold. In this file `column` indexes the source's columns, and `ordinal` the
 * target's.
 *
 * The `Cells` that it returns are reused by every binding of the catalog. Those from `before` are valid until the next
 * call of `before`, and those from `after` until the next call of either.
 */
export class Binding implements TableMapping {
  readonly table: Table;
  readonly targetTable: TargetTable;
  readonly ordinalOf: readonly number[];
  readonly key: readonly number[];
  /** Whether the row last returned by `after` is all of the source's row. */
  whole = false;

  readonly #hooks: BindingHooks;
  readonly #buffers: RowBuffers;
  readonly #maxRowBytes: number;
  readonly #mustBeWhole: boolean;
  readonly #coercers: Coercer[];
  /** For each ordinal, the index of its source column, or -1. */
  readonly #columnOf: number[];
  readonly #keyColumns: number[];
  /** The source's columns are exactly the target's, so an image needs no rearranging. */
  readonly #isInTargetOrder: boolean;
  /** An image with none of this version's columns missing is a whole row. */
  readonly #coversTarget: boolean;
  /** This version of the source table has every column of the key. */
  readonly #hasKey: boolean;
  /** For each source column of the current row, what to store in place of its value, if anything. */
  readonly #replacements: (Coerced | undefined)[];
  /** Whether `#replacements` holds anything. */
  #hasReplacements = false;

  constructor(mapping: TableMapping, options: BindingOptions) {
    const { table, targetTable, ordinalOf, key } = mapping;
    const { rules, mustBeWhole } = options;
    this.table = table;
    this.targetTable = targetTable;
    this.ordinalOf = ordinalOf;
    this.key = key;
    this.#hooks = options;
    this.#buffers = options.buffers;
    this.#maxRowBytes = rules.maxRowBytes;
    this.#mustBeWhole = mustBeWhole;
    this.#columnOf = targetTable.mappedColumns.map(() => -1);
    for (const [column, ordinal] of ordinalOf.entries()) this.#columnOf[ordinal] = column;
    this.#keyColumns = key.map((ordinal) => this.#columnOf[ordinal] as number);
    this.#hasKey = !this.#keyColumns.includes(-1);
    this.#isInTargetOrder =
      ordinalOf.every((ordinal, column) => ordinal === column) &&
      targetTable.mappedColumns.every((mappedColumn) => mappedColumn.source);
    this.#replacements = table.columns.map(() => undefined);
    this.#coversTarget = coversTarget(mapping, mustBeWhole);
    this.#coercers = table.columns.map((column, index) =>
      growingCoercer(mapping, column, ordinalOf[index] as number, options),
    );
  }

  /** The row after an insert or update. `validFrom` is the start of its version, in `history` mode. */
  after(change: Change, validFrom: string): Cells {
    const { given } = this.#buffers;
    let image = change.after ?? EMPTY;
    given.load(image);
    if (change.kind === 'update' && change.before && given.filled < this.#coercers.length)
      image = this.#completeFromBefore(change.before);
    const hasAll = this.#coerceCells(image);
    this.whole = hasAll && this.#coversTarget;
    if (change.kind === 'update' && this.#mustBeWhole && !this.whole) {
      const fix = 'Have the source log whole rows, or remove gg.compressed.update=false and deleteInsert=true.';
      throw this.#partialImage(change, 'but a setting promises whole rows', fix);
    }
    if (!hasAll) this.#requireKey(change, given);
    if (change.invalidValues) {
      for (const invalidValue of change.invalidValues)
        this.#rejectValue(change, invalidValue.column, invalidValue.reason, invalidValue.original);
    }
    const changed = this.#hasReplacements;
    for (let column = 0; changed && column < this.#replacements.length; column++) {
      const coerced = this.#replacements[column];
      if (coerced?.reason) this.#rejectValue(change, column, coerced.reason, given.cell(column) ?? '');
    }
    return changed || !this.#isInTargetOrder ? given.load(this.#writeRow(validFrom, 'false')) : given;
  }

  /** The row before an update or delete: only its key, or all of it if the table has no key. */
  before(change: Change, validFrom: string): Cells {
    const { given, other, oldRow, writer } = this.#buffers;
    given.load(change.before ?? EMPTY);
    if (this.key.length === 0) {
      if (!(this.#coerceCells(given.image) && this.#coversTarget))
        throw this.#partialImage(change, 'and the table has no key');
      return oldRow.load(this.#writeRow(validFrom, 'true'));
    }
    other.load(change.after ?? EMPTY);
    for (let ordinal = 0; ordinal < this.#columnOf.length; ordinal++) {
      const column = this.#columnOf[ordinal] as number;
      if (!this.key.includes(ordinal)) {
        writer.cell(column < 0 ? this.#unmappedValue(ordinal, validFrom, 'true') : undefined);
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
  coerce(column: number, value: string): Coerced {
    const bytes = Buffer.from(value);
    return this.#coercers[column]?.(bytes, 0, bytes.length) ?? { text: value };
  }

  /**
   * An update may omit its unchanged key columns, or in a table with no key any unchanged column. This takes them from
   * the image before.
   */
  #completeFromBefore(before: Image): Image {
    const { given, other, writer } = this.#buffers;
    const lacks = (column: number) => column >= 0 && given.tag(column) === MISSING;
    const keyless = this.key.length === 0;
    if (!keyless && !this.#keyColumns.some(lacks)) return given.image;
    other.load(before);
    for (let column = 0; column < this.#coercers.length; column++) {
      writer.copy(lacks(column) && (keyless || this.#keyColumns.includes(column)) ? other : given, column);
    }
    return given.load(writer.finish()).image;
  }

  /** Fills `#replacements` for the cells in `given`, and tells whether none is missing. */
  #coerceCells(image: Image): boolean {
    const { given } = this.#buffers;
    const coercers = this.#coercers;
    const replacements = this.#replacements;
    let hasAll = this.#hasKey;
    if (this.#hasReplacements) replacements.fill(undefined);
    this.#hasReplacements = false;
    for (let column = 0; column < coercers.length; column++) {
      const tag = given.tag(column);
      if (tag === MISSING) hasAll = false;
      if (tag !== VALUE) continue;
      const coerced = (coercers[column] as Coercer)(image, given.start(column), given.end(column));
      if (coerced === undefined) continue;
      replacements[column] = coerced;
      this.#hasReplacements = true;
    }
    if (image.length > this.#maxRowBytes / 2) this.#dropLargestValues();
    return hasAll;
  }

  /** Replaces the largest values by NULL, as bad values, until the row fits in a staged record. */
  #dropLargestValues(): void {
    const { given } = this.#buffers;
    const size = (column: number) => {
      const coerced = this.#replacements[column];
      if (coerced) return Buffer.byteLength(coerced.text ?? '');
      return given.tag(column) === VALUE ? given.end(column) - given.start(column) : 0;
    };
    const sizes = this.#coercers.map((_, column) => size(column));
    while (sizes.reduce((sum, bytes) => sum + bytes, 0) > this.#maxRowBytes) {
      const largest = sizes.indexOf(Math.max(...sizes));
      this.#replacements[largest] = bad(
        `its row is longer than the ${this.#maxRowBytes} bytes that a staged record holds`,
      );
      this.#hasReplacements = true;
      sizes[largest] = 0;
    }
  }

  #writeRow(validFrom: string, deleted: string): Image {
    const { given, writer } = this.#buffers;
    for (let ordinal = 0; ordinal < this.#columnOf.length; ordinal++) {
      const column = this.#columnOf[ordinal] as number;
      const coerced = column < 0 ? undefined : this.#replacements[column];
      if (column < 0) writer.cell(this.#unmappedValue(ordinal, validFrom, deleted));
      else if (coerced) writer.cell(coerced.text);
      else writer.copy(given, column);
    }
    return writer.finish();
  }

  /** The value of a target column that this source table does not have. */
  #unmappedValue(ordinal: number, validFrom: string, deleted: string): Cell {
    const { source, name } = this.targetTable.mappedColumns[ordinal] as MappedColumn;
    if (source) return undefined;
    if (name === DELETED_COLUMN) return deleted;
    return name === VALID_FROM_COLUMN ? validFrom : null;
  }

  #requireKey(change: Change, cells: Cells): void {
    const at = this.#keyColumns.findIndex((column) => column < 0 || cells.tag(column) === MISSING);
    if (at >= 0) throw this.#badKey(change, this.key[at] as number, undefined);
  }

  /**
   * Reports a value that cannot be stored exactly. In a key column it throws, since the row could not be found again.
   */
  #rejectValue(change: Change, column: number, reason: string, original: string): void {
    const ordinal = this.ordinalOf[column] as number;
    if (this.key.includes(ordinal)) throw this.#badKey(change, ordinal, reason);
    const { mappedColumns, name } = this.targetTable;
    const { given } = this.#buffers;
    const key = this.key.map((keyOrdinal, index) => [
      mappedColumns[keyOrdinal]?.name,
      given.cell(this.#keyColumns[index] as number),
    ]);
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

  #partialImage(change: Change, why: string, fix?: string): FirnError {
    const message = `this ${change.kind} of ${qualifiedName(this.table)} does not carry every column, ${why}`;
    return new FirnError('PARTIAL_IMAGE', message, { place: placeOf(change), fix });
  }
}
