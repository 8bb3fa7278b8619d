import type { Condition, InRange } from '../../../core/slice.ts';
import type { SqlColumn } from '../../../core/sql-table.ts';
import { countRows, primeUpTo } from '../checksums.ts';
import type { ComparedTable } from '../compared-table.ts';
import type { SqlSides } from '../sql-sides.ts';

/** About how many rows a slice has: one that checksums cover, and one that is read row by row. */
export interface SliceRows {
  readonly summed: number;
  readonly read: number;
}

export const SLICE_ROWS: SliceRows = { summed: 100_000, read: 10_000 };
/** With no index to serve it a slice costs a scan of the table, so it is made this many times larger. */
const SCAN_FACTOR = 10;

export interface NextSlice {
  readonly where: readonly Condition[];
  /** Where the slice after it begins. Undefined after the last. */
  readonly next?: Condition;
}

/**
 * The slice that begins at `start`, or the first. It is a range of the key where both sides sort that alike, and
 * otherwise a bucket. Undefined for a table that is too large for one slice and cannot be split.
 */
export async function sliceAt(
  compared: ComparedTable,
  sql: SqlSides | undefined,
  start: Condition | undefined,
  sizes: SliceRows,
): Promise<NextSlice | undefined> {
  const size = sql?.canSum && sql.unsummed.length === 0 ? sizes.summed : sizes.read;
  if (start?.kind === 'buckets') return bucket(start.columns, start.modulus, start.remainders[0] ?? 0);
  if (sql && start?.kind === 'range') return rangeFrom(sql, start, size);

  const column = sql?.names[compared.shape.key[0] ?? -1];
  if (column !== undefined && sql?.splitBy.includes(column) && sql.canEvaluate({ kind: 'range', column }))
    return rangeFrom(sql, { kind: 'range', column }, size);
  const slices = (await countRows(compared.stored.sqlTable([]), [])) / (size * SCAN_FACTOR);
  if (slices <= 1) return { where: [] };
  return sql?.splitBy.length ? bucket(sql.splitBy, primeUpTo(slices + 1), 0) : undefined;
}

function bucket(columns: readonly string[], modulus: number, remainder: number): NextSlice {
  const at = (each: number): Condition => ({ kind: 'buckets', columns, modulus, remainders: [each] });
  return { where: [at(remainder)], next: remainder + 1 < modulus ? at(remainder + 1) : undefined };
}

/** The source finds the range's end by walking its index. The last range is open, as rows may come at any time. */
async function rangeFrom(sql: SqlSides, start: InRange, size: number): Promise<NextSlice> {
  const { source } = sql;
  const { name, text = name, constant } = source.columns.get(start.column) as SqlColumn;
  const from = source.from(start.from === undefined ? [] : [`${name} > ${constant(start.from)}`]);
  const rows = await source.query(
    `SELECT ${source.syntax.join([text])} AS _firn_edge ${from} ORDER BY ${name} LIMIT 1 OFFSET ${size}`,
  );
  const edge = rows[0]?.[0] ?? undefined;
  const next: InRange = { ...start, from: edge };
  if (edge !== undefined && sql.canEvaluate(next)) return { where: [{ ...start, to: edge }], next };
  return { where: start.from === undefined ? [] : [start] };
}
