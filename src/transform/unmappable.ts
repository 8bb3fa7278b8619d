import { FirnError } from '../core/error.ts';
import { type BadRecord, placeOf } from '../core/event.ts';
import { cellsOf, type Image, MISSING } from '../core/image.ts';
import { qualifiedName } from '../core/table.ts';
import type { ChangeView } from './change-view.ts';
import type { FilterResult } from './filters.ts';
import type { OutputColumn } from './output-columns.ts';
import type { Projection } from './projection.ts';
import type { MapPlan } from './table-mapper.ts';

/** Makes the bad records for changes that a MAP cannot apply without guessing. Messages name columns, never values. */
export class UnmappableChanges {
  readonly #plan: MapPlan;
  readonly #projection: Projection;

  constructor(plan: MapPlan, projection: Projection) {
    this.#plan = plan;
    this.#projection = projection;
  }

  undecided(row: ChangeView, result: FilterResult): BadRecord {
    const { source, filters } = this.#plan;
    const names = (columns: readonly number[]) =>
      columns.map((index) => source.columns[index]?.name ?? 'a column').join(', ');
    const { kind } = row.change;
    if (result === 'invalid') {
      const message = `the filter cannot compare a value of this ${kind}, such as text with a number`;
      return this.#record(
        row,
        'FILTER_UNDECIDED',
        message,
        `Check what the filter does with ${names(filters.reads) || 'its values'}.`,
      );
    }
    const absent = filters.reads.filter((index) => row.cellsOf(index).tag(index) === MISSING);
    const message = `the filter needs ${names(absent) || 'a value'}, which this ${kind} does not carry`;
    const fix =
      absent.length > 0 || kind === 'update'
        ? undefined
        : 'A filter with @BEFORE or @AFTER suits updates only: write FILTER (ON UPDATE, ...).';
    return this.#record(row, 'FILTER_UNDECIDED', message, fix);
  }

  partialRowEntersFilter(row: ChangeView, verb: 'moves' | 'may move'): BadRecord {
    return this.#record(
      row,
      'FILTER_UNDECIDED',
      `an update ${verb} a row into the filter without carrying all of its columns`,
    );
  }

  ambiguousDelete(row: ChangeView): BadRecord {
    const message = 'INSERTUPDATES keeps several rows for a key, so a delete cannot tell which to remove';
    return this.#record(row, 'CHANGE_UNMAPPABLE', message, 'Add INSERTDELETES or IGNOREDELETES above the MAP.');
  }

  volatileKey(row: ChangeView, column: string): BadRecord {
    const role = this.#plan.table.key?.length ? 'is part of the key' : 'the table has no key';
    const message = `${column} differs from change to change and ${role}, so this ${row.change.kind} cannot find its row`;
    return this.#record(row, 'CHANGE_UNMAPPABLE', message);
  }

  staleColumn(row: ChangeView, { column, expression }: OutputColumn): BadRecord {
    const absent = expression?.reads.filter((index) => row.cellsOf(index).tag(index) === MISSING) ?? [];
    const names = absent.map((index) => this.#plan.source.columns[index]?.name ?? 'a column').join(', ');
    const message = `${column.name} must be computed again, and this update does not carry ${names}`;
    const fix = 'Have the source log every column that the expression reads, or compute the column in a view instead.';
    return this.#record(row, 'CHANGE_UNMAPPABLE', message, fix);
  }

  /** The record shows the mapped row, so that it never holds an excluded or unhashed value. */
  #record(row: ChangeView, code: 'FILTER_UNDECIDED' | 'CHANGE_UNMAPPABLE', message: string, fix?: string): BadRecord {
    const { source, table, rule } = this.#plan;
    const { kind, before, after } = row.change;
    const named = (image: Image) =>
      Object.fromEntries(cellsOf(image).map((cell, index) => [table.columns[index]?.name, cell]));
    const raw = JSON.stringify({
      operation: kind,
      before: before && named(this.#projection.identity(row)),
      after: after && named(this.#projection.values(row.show('new'), false).image),
    });
    const error = new FirnError(code, `${qualifiedName(source)} (${rule.place}): ${message}`, {
      place: placeOf(row.change),
      fix,
    });
    return { kind: 'badRecord', error, raw, table: source };
  }
}
