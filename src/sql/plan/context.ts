import type { Action, Segment } from '../../core/batch.ts';
import type { TableName } from '../../core/target-table.ts';
import type { LargeRowSupport } from '../engine.ts';
import type { Script } from '../script.ts';
import type { ShadowPlan } from './shadows.ts';
import type { StagedRows, TableSql } from './table-sql.ts';

/** What the statements of one table need from the batch around them. */
export interface PlanContext {
  readonly table: TableSql;
  /** An empty temporary table with `op` and the table's columns under their aliases. See `needsScratch`. */
  readonly scratch: string;
  /** A name beside the table, for a table that is to take its place. A claim drops such a table if one is left. */
  readonly draft: TableName;
  /** Where the batch's first change came from. */
  readonly place: string | null;
  readonly shadows: ShadowPlan;
  /** The batch has created the table, and this is the first action on it. */
  findsEmpty(action: Action): boolean;
  rows(segment: Segment): StagedRows;
  /** See `Loader.plainStatements`. */
  plainStatements(segment: Segment): string[] | undefined;
  readonly largeRows: LargeRowSupport | undefined;
  deletesAndInserts(segment: Segment): boolean;
  /** Records a reject for each row of `from`. `key` and `original` are expressions. */
  reject(reason: string, key: string, original: string, from: string): Script;
}
