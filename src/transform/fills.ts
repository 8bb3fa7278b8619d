import { FirnError } from '../core/error.ts';
import type { Fill } from '../core/event.ts';
import { cellsOf, imageOf } from '../core/image.ts';
import { qualifiedName } from '../core/table.ts';
import { ChangeView } from './change-view.ts';
import type { Emit } from './mapping-state.ts';
import type { TableMapper } from './table-mapper.ts';

/**
 * Maps the default of a newly added column to the target columns that are made from it. It does so by mapping a row
 * that holds only that column.
 */
export function mapFill(fill: Fill, mapper: TableMapper, emit: Emit): void {
  const { source, table, outputs, filters, rule } = mapper.plan;
  const name = `${qualifiedName(source)}.${source.columns[fill.column]?.name}`;
  const after = imageOf(source.columns.map((_, index) => (index === fill.column ? fill.value : undefined)));
  const row = new ChangeView([]).load({
    kind: 'insert',
    table: source,
    before: null,
    after,
    transaction: { time: null },
    file: name,
    offset: null,
  });
  const values = cellsOf(mapper.projection.values(row, false).image);

  const unknown = filters.rowConditions.some(({ reads }) => reads.includes(fill.column)) ? ['the filter'] : [];
  for (const [index, { column, from, expression }] of outputs.list.entries()) {
    if (from !== fill.column && !expression?.reads.includes(fill.column)) continue;
    const value = values[index];
    if (value === undefined || expression?.volatile) unknown.push(column.name);
    else if (value !== null) emit({ kind: 'fill', table, column: index, value });
  }
  if (unknown.length === 0) return;
  const message = `${name} was added with a default, and firn cannot work out what that does to ${unknown.join(' and ')} in the rows already there`;
  const fix = `Go on with firn.onBadRecord=record, then run firn resync ${qualifiedName(source)}.`;
  const error = new FirnError('CHANGE_UNMAPPABLE', message, { place: rule.place, fix });
  emit({ kind: 'badRecord', error, raw: JSON.stringify({ added: name }), table: source });
}
