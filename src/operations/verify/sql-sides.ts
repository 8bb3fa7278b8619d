import type { Condition } from '../../core/slice.ts';
import type { SqlColumn, SqlTable } from '../../core/sql-table.ts';
import type { Table } from '../../core/table.ts';
import { canEvaluate, conditionSql } from '../../sql/slice.ts';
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
