import type { DdlRunner } from '../checkpoint/ddl-journal.ts';
import type { DdlStep, StateChanges } from '../core/batch.ts';
import type { Connection } from '../core/connection.ts';
import { asFirnError } from '../core/error.ts';
import type { ExistingTable, TableName, TargetColumn } from '../core/target-table.ts';
import { type Dialect, type Engine, quote } from './engine.ts';
import { list, TableSql, where } from './plan/table-sql.ts';
import { perform, type Script } from './script.ts';
import { replaceTable } from './shadows/replace-step.ts';
import { hasMoreDigits } from './types.ts';

/** A checkpoint store that can commit state entries with no batch. */
export interface StateWriter {
  commitState(changes: StateChanges): Script;
}

/** Runs DDL steps as SQL, on one session. */
export class SqlDdlRunner implements DdlRunner {
  readonly session: DdlRunner['session'];
  readonly #engine: Engine;
  readonly #connection: Connection;
  readonly #store: StateWriter;
  readonly #knownSchemas = new Set<string>();

  constructor(engine: Engine, connection: Connection, store: StateWriter) {
    const { sessions } = engine;
    this.session = sessions && { id: () => sessions.idOf(connection), abort: (id) => sessions.abort(connection, id) };
    this.#engine = engine;
    this.#connection = connection;
    this.#store = store;
  }

  commit(changes: StateChanges): Promise<void> {
    return perform(this.#connection, this.#store.commitState(changes));
  }

  isAdditive(step: DdlStep): boolean {
    return step.kind === 'createTable' || (step.kind === 'addColumn' && !step.column.default);
  }

  async run(step: DdlStep, isResumed = false): Promise<void> {
    if (step.kind === 'createTable') await this.#ensureSchemaOf(step.table);
    if (step.kind === 'renameTable') await this.#ensureSchemaOf(step.to);
    // A table may have been dropped by hand since its step was stored.
    const needsNoLook = step.kind === 'createTable' || (this.isAdditive(step) && !isResumed);
    const table = needsNoLook ? undefined : await this.#engine.describe(this.#connection, step.table);
    if (table === null) return;
    if (step.kind === 'replaceTable')
      return replaceTable(this.#engine, this.#connection, step, () => this.commit(new Map()));
    const planned = statementsOf(this.#engine.dialect, step, table);
    const statements = (await this.#engine.governance?.guard(this.#connection, step, planned)) ?? planned;
    for (const sql of statements) {
      await this.#connection.run(sql).catch(async (error) => {
        // The session is used again after a refusal, so the step's own transaction must not stay open.
        const mayBeOpen = asFirnError(error).kind.blocksTable && statements.includes('COMMIT');
        if (mayBeOpen) await this.#connection.run('ROLLBACK').catch(() => {});
        throw error;
      });
      // Filling a column takes long enough for a successor to begin the same step. Only one may go on to the drop.
      if (sql === 'COMMIT') await this.commit(new Map());
    }
  }

  /** Looks first, since a role may lack the right to create a schema even if it is already there. */
  async #ensureSchemaOf(table: TableName): Promise<void> {
    const { dialect } = this.#engine;
    const schema = schemaOf(dialect, table);
    if (this.#knownSchemas.has(schema)) return;
    if (!(await this.#engine.listTables(this.#connection, table)))
      await this.#connection.run(createSchema(dialect, table));
    this.#knownSchemas.add(schema);
  }
}

export function explainDdl(dialect: Dialect, steps: readonly DdlStep[]): string[] {
  const schemas = steps.flatMap((step) => (step.kind === 'createTable' ? [createSchema(dialect, step.table)] : []));
  return [...new Set(schemas), ...steps.flatMap((step) => statementsOf(dialect, step, undefined))];
}

const schemaOf = (dialect: Dialect, table: TableName) => dialect.table({ ...table, name: '' }).slice(0, -'.""'.length);
const createSchema = (dialect: Dialect, table: TableName) => `CREATE SCHEMA IF NOT EXISTS ${schemaOf(dialect, table)}`;
export const defineColumn = (column: TargetColumn) =>
  `${quote(column.name)} ${column.type.sql}${column.default ? ` DEFAULT ${column.default}` : ''}`;

/** What is left to do of a step, given its table as it is now. Without that, all of it. */
function statementsOf(dialect: Dialect, step: DdlStep, table: ExistingTable | undefined): string[] {
  const statements = usualStatements(dialect, step, table);
  return dialect.rewriteDdl?.(step, statements) ?? statements;
}

function usualStatements(dialect: Dialect, step: DdlStep, table: ExistingTable | undefined): string[] {
  const name = dialect.table(step.table);
  const find = (wanted: string) => table?.columns.find((column) => column.name === wanted);
  switch (step.kind) {
    case 'createTable':
      return [
        `CREATE TABLE IF NOT EXISTS ${name} (${step.columns.map(defineColumn).join(', ')})${dialect.tableOptions}`,
      ];
    case 'addColumn':
      // Not every engine takes IF NOT EXISTS together with a default.
      if (step.column.default)
        return find(step.column.name) ? [] : [`ALTER TABLE ${name} ADD COLUMN ${defineColumn(step.column)}`];
      return [`ALTER TABLE ${name} ADD COLUMN IF NOT EXISTS ${defineColumn(step.column)}`];
    case 'retypeColumn':
      return find(step.column)?.type.sql === step.to.sql
        ? []
        : dialect.retype(
            step,
            table?.columns.map((column) => column.name),
          );
    case 'respellColumn': {
      const column = quote(step.column);
      const text = dialect.canonicalText(dialect.cast(column, step.via), step.via);
      return [`UPDATE ${name} SET ${column} = ${text} WHERE ${column} <> ${text}`, ...dialect.endImplicitTransaction];
    }
    case 'fillRawColumn': {
      const [raw, text] = [quote(step.raw), dialect.canonicalText(quote(step.column), step.type)];
      const update = `UPDATE ${name} SET ${raw} = ${text} WHERE ${raw} IS NULL AND ${hasMoreDigits(text, step.scale)}`;
      return [update, ...dialect.endImplicitTransaction];
    }
    case 'erase':
      return erase(dialect, step, table);
    case 'renameColumn':
      return table && !find(step.from)
        ? []
        : [`ALTER TABLE ${name} RENAME COLUMN ${quote(step.from)} TO ${quote(step.to)}`];
    case 'dropColumn':
      return table && !find(step.column) ? [] : [`ALTER TABLE ${name} DROP COLUMN ${quote(step.column)}`];
    case 'renameTable':
      return dialect.renameTable(step.table, step.to);
    // Its statements depend on what the table has, which `replaceTable` asks.
    case 'replaceTable':
      return [];
    case 'dropTable':
      return [`DROP TABLE IF EXISTS ${name}`];
  }
}

/** A column that was dropped by hand has nothing left to erase. */
function erase(
  dialect: Dialect,
  step: Extract<DdlStep, { kind: 'erase' }>,
  table: ExistingTable | undefined,
): string[] {
  const { set, only = {}, within } = step;
  const conditions = Object.entries(only).map(([column, values]) => {
    const tests = values.map(
      (value) => `${quote(column)} ${value === null ? 'IS NULL' : `= ${dialect.literal(value)}`}`,
    );
    return `(${tests.join(' OR ')})`;
  });
  const rows = where([...conditions, ...(within ? new TableSql(dialect, within).mine : [])]);
  const name = dialect.table(step.table);
  if (!set) return [`DELETE FROM ${name}${rows}`, ...dialect.endImplicitTransaction];
  const assignments = Object.entries(set)
    .filter(([column]) => table?.columns.some((each) => each.name === column) ?? true)
    .map(([column, value]) => `${quote(column)} = ${value === null ? 'NULL' : dialect.literal(value)}`);
  return assignments.length > 0
    ? [`UPDATE ${name} SET ${list(assignments)}${rows}`, ...dialect.endImplicitTransaction]
    : [];
}
