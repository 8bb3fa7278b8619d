import { qualifiedName, type SourceName, type Table } from '../core/table.ts';
import { assignmentTo, copiesByDefault, isListed } from './column-use.ts';
import type { MapCompiler } from './map-compiler.ts';
import type { MappingState } from './mapping-state.ts';
import { isLiteral } from './names.ts';
import { mismatch } from './output-columns.ts';
import type { MapRule } from './params/rules.ts';
import { allColumns, isNearMiss, provenKey } from './privacy.ts';
import { exceptionId } from './protection.ts';

// Checks that a typo or a rename does not release a column which COLSEXCEPT or COLMAP keeps out of the target.

/** The names that a table and its hidden columns had when it was last seen. Columns are by id. */
type FormerNames = SourceName & { readonly columns: Readonly<Record<string, string>> };

/** Whether the MAP names the column to leave it out, or to put something else in its place. */
function hides(map: MapRule, column: string): boolean {
  const value = assignmentTo(map, column);
  return value ? !(value.kind === 'column' && isListed([value], column)) : isListed(map.except, column);
}

/** Whether a record's text may hold a value that the MAP would not write. */
export function mayHideColumns(map: MapRule): boolean {
  const replacesColumn = map.assignments.some(({ column }) => hides(map, column.text));
  return Boolean(map.only || map.except || !map.useDefaults) || replacesColumn;
}

/** Throws if a hidden column or its table has a new name, under which a MAP would copy the column. */
export function checkStillHidden(table: Table, compiler: MapCompiler, state: MappingState): void {
  const maps = compiler.rulesFor(table);
  const key = `hidden:${table.id}`;
  const was: FormerNames | null = table.id === undefined || table.ddl ? null : JSON.parse(state.get(key) ?? 'null');
  const formerMaps = was ? compiler.rulesFor(was) : [];
  for (const { id = '', name, formerNames = [] } of table.columns) {
    for (const map of maps.filter((each) => copiesByDefault(each, name) && !hides(each, name))) {
      const before = formerMaps.includes(map) ? [map] : formerMaps;
      const stored = was?.columns[id];
      const wasHidden = stored !== undefined && before.length > 0 && before.every((each) => hides(each, stored));
      const former = wasHidden ? stored : formerNames.find((each) => hides(map, each));
      if (former === undefined) continue;
      const message = `${qualifiedName(was ?? table)}.${former} is now ${qualifiedName(table)}.${name}, which the MAP would replicate`;
      throw mismatch(map.place, message, 'Write the new name in the MAP.');
    }
  }
  if (table.id === undefined || table.ddl) return;
  const hidden = allColumns(table).filter(({ id, name }) => id !== undefined && maps.some((map) => hides(map, name)));
  const { catalog, schema, name } = table;
  const columns = Object.fromEntries(hidden.map((column) => [column.id, column.name]));
  state.set(key, hidden.length > 0 ? JSON.stringify({ catalog, schema, name, columns }) : null);
}

/**
 * Throws if a MAP for many tables has a name in COLSEXCEPT that has never matched, while this table has nearly that
 * column. `OutputColumns` checks the MAPs for one table.
 */
export function checkExceptionSpelling(table: Table, maps: readonly MapRule[], state: MappingState): void {
  const names = allColumns(table).map(({ name }) => name);
  for (const map of maps.filter(({ source }) => source && !isLiteral(source, 1))) {
    for (const listed of map.except ?? []) {
      const key = provenKey(exceptionId(map, listed.text));
      if (names.some((name) => isListed([listed], name))) state.set(key, 'true');
      const near = names.find((name) => isNearMiss(name, listed.text) && !isListed(map.except, name));
      if (state.get(key) || near === undefined) continue;
      const message = `COLSEXCEPT names ${listed.text}, which no table so far has had: did you mean ${qualifiedName(table)}.${near}?`;
      throw mismatch(listed.place, message, 'Correct the name. If it is right, give this table a MAP of its own.');
    }
  }
}
