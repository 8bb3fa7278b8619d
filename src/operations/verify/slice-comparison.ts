import type { Condition } from '../../core/slice.ts';
import { displayName } from '../../core/target-table.ts';
import type { ComparedTable } from './compared-table.ts';
import { type Choices, compare, reportOn, type TableReport } from './comparison.ts';
import type { Findings } from './differences.ts';
import type { RecheckRequest } from './recheck.ts';
import type { Rows } from './shape.ts';
import type { SqlSides } from './sql-sides.ts';

export interface SliceOptions extends Omit<Choices, 'names'> {
  readonly repair: boolean;
  readonly waitMs: number;
  /** How often a row that keeps changing is looked at. */
  readonly looks: number;
  /** Both sides are known to put each row on the same side of the slice's conditions. */
  readonly isExact?: boolean;
  recheck(request: RecheckRequest): Promise<Findings>;
}

/** Rows to read from both sides. With `indexes`, only those of the shape's columns. */
interface Pass {
  readonly where: readonly Condition[];
  readonly indexes?: ReadonlySet<number>;
}

/**
 * Compares the rows of a table that meet the conditions. Checksums rule out what they can, the rest is read and
 * compared row by row, and each row that does not match is looked at again before it counts.
 */
export async function compareSlice(
  compared: ComparedTable,
  sql: SqlSides | undefined,
  where: readonly Condition[],
  options: SliceOptions,
): Promise<TableReport> {
  const { shape, stored, subject, uncompared } = compared;
  const table = displayName(compared.currentState ?? compared.targetTable.name);
  options.onProgress?.({ table, step: 'checksums', rows: 0 });
  const sums = sql?.canSum ? await sql.compareChecksums(where) : undefined;

  const passes: Pass[] = [];
  const differing = sums ? sums.differing : where;
  if (differing) passes.push({ where: differing });
  if (sql?.unsummed.length && differing !== where)
    passes.push({ where, indexes: new Set([...shape.key, ...sql.unsummed]) });

  async function* source(): Rows {
    for (const pass of passes) for await (const chunk of compared.expected(pass)) yield chunk.map(({ row }) => row);
  }
  async function* target(): Rows {
    for (const pass of passes) yield* stored.rows(sql?.targetConditions(pass.where), pass.indexes);
  }
  const { repair, waitMs } = options;
  const isAgreed = (condition: Condition) => (options.isExact && where.includes(condition)) || sql?.agreeOn(condition);
  const within = shape.key.length === 0 ? differing?.filter(isAgreed) : undefined;
  const look = (suspects: readonly string[]) => options.recheck({ ...subject, suspects, within, repair, waitMs });
  const comparison = { ...options, shape, source: source(), target: target(), look };
  const report = await compare(comparison, { ...reportOn(table), uncompared });
  return sums ? { ...report, sourceRows: sums.sourceRows, targetRows: sums.targetRows } : report;
}
