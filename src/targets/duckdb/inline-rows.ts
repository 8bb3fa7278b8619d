import { fieldsOf, HEADER_FIELDS, type Segment } from '../../core/batch.ts';
import { type Cell, cellsOf } from '../../core/image.ts';
import { quote } from '../../sql/engine.ts';
import { all, list, type SqlColumn, type TableSql } from '../../sql/plan/table-sql.ts';
import { literal } from './dialect.ts';

// A segment of a few rows can be written into its statements. For one row of ten columns, a MERGE from a Parquet file
// takes 7 ms of CPU, most of it to plan, and the transaction holds 400 kB for it. A DELETE and an INSERT of constants
// take 1.7 ms and 50 kB.

/** DuckDB is slow to parse constants, so more rows than this are read sooner from a file. */
const MAX_ROWS = 8;
/** With fewer small segments than this, a batch would gain less than a tenth of a second. */
export const MIN_SEGMENTS = 20;
const OP = HEADER_FIELDS.indexOf('op');

/** A cell for each of the segment's fields. */
export type InlineRecord = readonly Cell[];

/** Those of a batch's segments that are worth writing into its statements. */
export function segmentsToInline(segments: readonly Segment[]): Set<Segment> {
  const small = segments.filter(({ rows, cells }) => cells && rows > 0 && rows <= MAX_ROWS);
  return new Set(small.length >= MIN_SEGMENTS ? small : []);
}

/** Of a segment that has its `cells`. */
export function recordsOf(segment: Segment): InlineRecord[] {
  const { length } = fieldsOf(segment);
  const cells = cellsOf(segment.cells as Buffer);
  return Array.from({ length: cells.length / length }, (_, row) => cells.slice(row * length, (row + 1) * length));
}

/** See `Loader.relation`. */
export function inlineRelation(segment: Segment, records: readonly InlineRecord[]): string {
  const rows = records.map(
    (record) => `(${list(record.map((cell) => (isText(cell) ? literal(cell) : 'NULL::VARCHAR')))})`,
  );
  return `(FROM (VALUES ${list(rows)}) AS v (${list(fieldsOf(segment).map(quote))}))`;
}

/** See `Loader.plainStatements`. */
export function inlineStatements(table: TableSql, segment: Segment, records: readonly InlineRecord[]): string[] {
  const cellOf = (record: InlineRecord, { ordinal }: SqlColumn) =>
    record[HEADER_FIELDS.length + segment.origins + ordinal];
  const key = segment.key.map((ordinal) => table.at(ordinal));
  const columns = table.columns.filter(({ ordinal }) => ordinal < segment.width);
  const keys = records
    .filter((record) => record[OP] !== 'n')
    .map((record) => `(${all(key.map((column) => hasValue(table, column, cellOf(record, column))))})`);
  const rows = records
    .filter((record) => record[OP] !== 'd')
    .map((record) => `(${list(columns.map((column) => valueFor(table, column, cellOf(record, column))))})`);
  const names = list(columns.map(({ name }) => name));
  const statements = [
    ...(keys.length > 0 ? [`DELETE FROM ${table.name} AS t WHERE ${keys.join(' OR ')}`] : []),
    ...(rows.length > 0 ? [`INSERT INTO ${table.name} (${names}) VALUES ${list(rows)}`] : []),
  ];
  // They go as one text, since a call into DuckDB costs half as much as such a statement.
  return [statements.join('; ')];
}

const isText = (cell: Cell) => typeof cell === 'string';

function hasValue(table: TableSql, column: SqlColumn, cell: Cell): string {
  return isText(cell) ? `${table.exact(column)} = ${table.constant(cell, column.column)}` : `t.${column.name} IS NULL`;
}

/** An INSERT casts text to its column's type by itself, which is all that any but a binary value needs. */
function valueFor(table: TableSql, { column }: SqlColumn, cell: Cell): string {
  if (!isText(cell)) return 'NULL';
  return column.type.kind === 'binary' ? table.constant(cell, column) : literal(cell);
}
