import { fieldsOf, type Publish, type Segment, type Shadow, type ShadowRows } from '../../core/batch.ts';
import type { TableName } from '../../core/target-table.ts';
import { quote } from '../engine.ts';
import type { OwnTables } from '../own-tables.ts';
import type { Script } from '../script.ts';
import type { PlanContext } from './context.ts';
import { list, type StagedRows, type TableSql } from './table-sql.ts';

/** How a finished copy's shadow table takes the place of its table, so that its rows are not written again. */
export interface Replacement {
  /** The shadow table, as SQL names it. */
  readonly shadow: string;
  /** Run in the batch's transaction. If absent, the table is replaced after the commit, and its changes go to the shadow. */
  readonly statements?: readonly string[];
}

/** One batch's statements on shadow tables. */
export interface ShadowPlan {
  /** By the id of the target table. The publish is that table's first action. */
  readonly replacements?: ReadonlyMap<string, Replacement>;
  /** The DDL that must run before the transaction. */
  prepare(table: TableSql, action: ShadowRows): Script;
  add(context: PlanContext, shadow: Shadow, segments: readonly Segment[]): Script;
  /** The statements that load a copy with no shadow from the stage straight into its table, where that can be done. */
  loadIntoTable?(table: TableSql, action: Publish): Script | undefined;
  rowsOf(table: TableSql, shadow: Shadow, action: Publish): StagedRows;
  drop(id: string): Script;
  tableOf(id: string): TableName;
  /** A plan on other tables with the same columns, as SQL names them, by the shadow's id. It replaces no table. */
  redirected(tables: ReadonlyMap<string, string>): ShadowPlan;
}

const fieldsIn = ({ width }: Pick<Shadow, 'width'>) =>
  fieldsOf({ origins: 0, width })
    .filter((field) => field === 'mask' || /^c\d/.test(field))
    .map(quote);

/** Shadow tables that hold rows as they were staged, for a target whose DDL is not SQL and so cannot be run on them. */
export function textShadows(own: OwnTables, redirects: ReadonlyMap<string, string> = new Map()): ShadowPlan {
  const { dialect } = own;
  const nameOf = (id: string) => redirects.get(id) ?? own.sql(`COPY_${id}`);
  const text = dialect.rules.typeFor({ kind: 'text', lob: true }).sql;
  return {
    *prepare(_, { shadow, first, formerWidth = shadow.width }) {
      const columns = fieldsIn(shadow).map((field) => `${field} ${text}`);
      if (first) yield `CREATE OR REPLACE TABLE ${nameOf(shadow.id)} (${list(columns)})`;
      for (const column of columns.slice(columns.length - (shadow.width - formerWidth)))
        yield `ALTER TABLE ${nameOf(shadow.id)} ADD COLUMN IF NOT EXISTS ${column}`;
    },
    *add(context, shadow, segments) {
      for (const segment of segments) {
        const fields = list(fieldsIn(segment));
        yield `INSERT INTO ${nameOf(shadow.id)} (${fields}) SELECT ${fields} FROM ${context.rows(segment).relation} AS s`;
      }
    },
    rowsOf: (_, { id, width }, { holes, key }) => ({ relation: nameOf(id), width, holes, key, nullKeys: false }),
    *drop(id) {
      yield `DROP TABLE IF EXISTS ${nameOf(id)}`;
    },
    tableOf: (id) => own.name(`COPY_${id}`),
    redirected: (tables) => textShadows(own, tables),
  };
}
