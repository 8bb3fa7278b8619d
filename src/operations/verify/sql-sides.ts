import type { Condition } from '../../core/slice.ts';
import type { SqlColumn, SqlTable } from '../../core/sql-table.ts';
import type { Table } from '../../core/table.ts';
import { canEvaluate, columnsIn, conditionSql, evaluatesExactly } from '../../sql/slice.ts';
import { type ChecksumResult, compareChecksums } from './checksums.ts';
import type { RowShape } from './shape.ts';
import type { SourceRows } from './source-rows.ts';
import type { StoredTable } from './stored-table.ts';

/** Both sides spell every value of these kinds alike, odd ones too, so a row is in the same bucket on both. */
const EXACT_KINDS = ['integer', 'text'];

/** A source table and its target table, as far as SQL can compare them: in the columns that the mapping leaves alone. */
export class SqlSides {
  readonly source: SqlTable;
  readonly target: SqlTable;
  /** For each of the shape's columns, the source's name for it. Undefined if the mapping makes or changes it. */
  readonly names: readonly (string | undefined)[];
  /** The columns that put a row in its bucket. None if there are no such. */
  readonly splitBy: readonly string[];
  /** Indexes of the shape's columns that no checksum covers. */
  readonly unsummed: readonly number[];
  /** Whether checksums can show that rows are equal, in all columns but `unsummed`. */
  readonly canSum: boolean;

  constructor(source: SqlTable, table: Table, rows: SourceRows, shape: RowShape, stored: StoredTable) {
    const mapped = rows.binding.table;
    const own = rows.columns.map((column) => table.columns.find((each) => each === mapped.columns[column]));
    this.names = own.map((column) => column?.name);
    this.source = source;
    this.target = stored.sqlTable(own);

    const indexes = [...shape.columns.keys()];
    this.unsummed = indexes.filter((index) => !this.#isSpelled(this.names[index]));
    const identity = shape.key.length > 0 ? shape.key : indexes;
    const spelled = identity.flatMap((index) => (this.unsummed.includes(index) ? [] : (this.names[index] ?? [])));
    const exact = spelled.filter((name) => this.#isExact(name));
    this.splitBy = shape.key.length === 0 && exact.length > 0 ? exact : spelled;
    const hasEveryRow = !mapped.target?.filtered && !mapped.target?.range;
    this.canSum = hasEveryRow && spelled.length === identity.length;
  }

  canEvaluate(condition: Condition): boolean {
    return canEvaluate(this.source, condition) && canEvaluate(this.target, condition);
  }

  /** Whether a row that meets the condition on one side is sure to meet it on the other. */
  agreeOn(condition: Condition): boolean {
    return condition.kind === 'buckets' && condition.columns.every((name) => this.#isExact(name));
  }

  /**
   * How many rows meet the conditions on each side. Undefined if a row may meet them on one side only: for a collation,
   * or as the target has NULL for a value that it cannot hold.
   */
  async countExactly(where: readonly Condition[]): Promise<{ source: number; target: number } | undefined> {
    const sides = [this.source, this.target];
    if (!sides.every((side) => where.every((condition) => evaluatesExactly(side, condition)))) return undefined;
    const [source, target] = [await countWithNulls(this.source, where), await countWithNulls(this.target, where)];
    return source.nulls === target.nulls ? { source: source.rows, target: target.rows } : undefined;
  }

  targetConditions(where: readonly Condition[]): string[] {
    return where.map((condition) => conditionSql(this.target, condition));
  }

  compareChecksums(where: readonly Condition[]): Promise<ChecksumResult> {
    const { source, target, splitBy } = this;
    const columns = this.names.filter((name) => this.#isSpelled(name));
    return compareChecksums({ source, target, columns, splitBy, where });
  }

  #isSpelled(name: string | undefined): name is string {
    return name !== undefined && [this.source, this.target].every(({ columns }) => columns.get(name)?.text);
  }

  #isExact(name: string): boolean {
    return EXACT_KINDS.includes((this.source.columns.get(name) as SqlColumn).kind);
  }
}

/** `nulls` is how many of the rows have NULL in a column that the conditions test. */
async function countWithNulls(side: SqlTable, where: readonly Condition[]): Promise<{ rows: number; nulls: number }> {
  const tests = [...new Set(where.flatMap(columnsIn))].map((name) => `${side.columns.get(name)?.name} IS NULL`);
  const from = side.from(where.map((condition) => conditionSql(side, condition)));
  const [counts] = await side.query(
    `SELECT COUNT(*) AS n, COUNT(CASE WHEN ${tests.join(' OR ') || 'FALSE'} THEN 1 END) AS z ${from}`,
  );
  return { rows: Number(counts?.[0]), nulls: Number(counts?.[1]) };
}
