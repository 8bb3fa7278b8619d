import { digestOf } from '../../../core/digest.ts';
import { identifiesRows, type TargetTable } from '../../../core/target-table.ts';

/**
 * A digest of all that a table's view is made from. Each journal row carries the shape that it was written for, and a
 * view reads only the rows of its own shape. Null for a table that has no view.
 */
export function shapeOf(table: TargetTable): string | null {
  if (!keepsPresentRows(table) || obstacleToView(table)) return null;
  const { id, name, mode, key, mappedColumns, extras } = table;
  const columns = mappedColumns.map((each) => [
    each.name,
    each.type.sql,
    each.state,
    each.default,
    each.former?.type.sql,
  ]);
  const others = extras.map((each) => [each.name, each.type.sql]);
  return digestOf(JSON.stringify([id, name.database, name.schema, name.name, mode, key, columns, others]), 16);
}

export function keepsPresentRows({ mode }: TargetTable): boolean {
  return mode === 'merge' || mode === 'softDelete';
}

/** Why the journal cannot tell what a merge would leave in this table, if it cannot. */
export function obstacleToView(table: TargetTable): string | undefined {
  const { range, mappedColumns, extras } = table;
  if (range) return 'several shards write it';
  const computed =
    extras.find((column) => column.generated || column.default) ??
    mappedColumns.find((column) => column.generated === 'virtual' || (column.state === 'retired' && column.default));
  if (computed) return `Snowflake computes its column ${computed.name}`;
  const collated = mappedColumns.find(
    ({ type }, ordinal) => type.kind === 'text' && type.collated && identifiesRows(table, ordinal),
  );
  return collated && `its rows are found by ${collated.name}, which has a collation`;
}
