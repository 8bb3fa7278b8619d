import type { DdlStep, StateChanges } from '../core/batch.ts';
import type { Connection } from '../core/connection.ts';
import type { State } from '../core/event.ts';
import type { ExistingTable, TableName, TargetColumn } from '../core/target-table.ts';
import type { Fence } from './checkpoint/fence.ts';
import { type Dialect, type Engine, quote } from './engine.ts';
import { perform } from './script.ts';

const STATE_KEY = 'ddl';
/** The session that runs the promised DDL. */
const RUNNER = 'ddl:session';

/** The note that says which DDL has been promised and may not have run. */
export const pendingDdl = (steps: readonly DdlStep[]): [string, string | null] => [
  STATE_KEY,
  steps.length ? JSON.stringify(steps) : null,
];

export const isMigrating = (state: State): boolean => state.has(STATE_KEY);

const isAdditive = (step: DdlStep) =>
  step.kind === 'createTable' || (step.kind === 'addColumn' && !step.column.default);

/**
 * Runs DDL so that a crash at any point can be finished. Snowflake commits DDL at once and unfenced, so the steps are
 * first committed as an intent. A step that is not merely additive can be repeated only while no later one has run, so
 * progress is committed on both sides of it. A statement that its sender gave up on can still run, when its column's name
 * may be another's. So the session is noted before its first step, and aborted by whoever takes the steps over.
 */
export class Migration {
  readonly #engine: Engine;
  readonly #store: Pick<Fence, 'fenced'>;

  constructor(engine: Engine, store: Pick<Fence, 'fenced'>) {
    this.#engine = engine;
    this.#store = store;
  }

  async begin(session: Connection, steps: readonly DdlStep[], intent: StateChanges): Promise<void> {
    if (steps.length === 0) return;
    const runner = await this.#runner(session);
    await perform(session, this.#store.fenced(new Map([...intent, pendingDdl(steps), ...runner])));
    await this.#runAll(session, steps);
  }

  async resume(session: Connection, state: State): Promise<void> {
    const runner = state.get(RUNNER);
    if (runner !== undefined) await this.#engine.sessions?.abort(session, runner);
    await this.finish(session, JSON.parse(state.get(STATE_KEY) ?? '[]'));
  }

  /** Runs steps whose intent is already committed. */
  async finish(session: Connection, steps: readonly DdlStep[]): Promise<void> {
    if (steps.length === 0) return;
    const runner = await this.#runner(session);
    if (runner.size > 0) await perform(session, this.#store.fenced(runner));
    await this.#runAll(session, steps);
  }

  /** `schemas` is those known to exist. A role may lack the right to create one that is already there. */
  async run(session: Connection, step: DdlStep, schemas: Set<string>): Promise<void> {
    const { dialect } = this.#engine;
    const made = step.kind === 'createTable' ? step.table : step.kind === 'renameTable' ? step.to : undefined;
    if (made && !schemas.has(schemaOf(dialect, made))) {
      if (!(await this.#engine.listTables(session, made))) await session.run(createSchema(dialect, made));
      schemas.add(schemaOf(dialect, made));
    }
    const table = isAdditive(step) ? undefined : await this.#engine.describe(session, step.table);
    for (const sql of table === null ? [] : statementsOf(dialect, step, table)) {
      await session.run(sql);
      // Filling a column takes long enough for a successor to begin the same step. Only one may go on to the drop.
      if (sql === 'COMMIT') await perform(session, this.#store.fenced(new Map()));
    }
  }

  async #runAll(session: Connection, steps: readonly DdlStep[]): Promise<void> {
    const schemas = new Set<string>();
    for (const [index, step] of steps.entries()) {
      await this.run(session, step, schemas);
      const next = steps[index + 1];
      if (next && isAdditive(step) && isAdditive(next)) continue;
      const progress = new Map([pendingDdl(steps.slice(index + 1))]);
      if (!next) progress.set(RUNNER, null);
      await perform(session, this.#store.fenced(progress));
    }
  }

  async #runner(session: Connection): Promise<StateChanges> {
    const id = await this.#engine.sessions?.idOf(session);
    return new Map(id === undefined ? [] : [[RUNNER, id]]);
  }
}

export function explainDdl(dialect: Dialect, steps: readonly DdlStep[]): string[] {
  const schemas = steps.flatMap((step) => (step.kind === 'createTable' ? [createSchema(dialect, step.table)] : []));
  return [...new Set(schemas), ...steps.flatMap((step) => statementsOf(dialect, step, undefined))];
}

const schemaOf = (dialect: Dialect, table: TableName) => dialect.table({ ...table, name: '' }).slice(0, -'.""'.length);
const createSchema = (dialect: Dialect, table: TableName) => `CREATE SCHEMA IF NOT EXISTS ${schemaOf(dialect, table)}`;
const define = (column: TargetColumn) =>
  `${quote(column.name)} ${column.type.sql}${column.default ? ` DEFAULT ${column.default}` : ''}`;

/** What is left to do of a step, given its table as it is now. Without that, all of it. */
function statementsOf(dialect: Dialect, step: DdlStep, table: ExistingTable | undefined): string[] {
  const statements = usualStatements(dialect, step, table);
  return dialect.respell?.(step, statements) ?? statements;
}

function usualStatements(dialect: Dialect, step: DdlStep, table: ExistingTable | undefined): string[] {
  const name = dialect.table(step.table);
  const find = (wanted: string) => table?.columns.find((column) => column.name === wanted);
  switch (step.kind) {
    case 'createTable':
      return [`CREATE TABLE IF NOT EXISTS ${name} (${step.columns.map(define).join(', ')})${dialect.tableOptions}`];
    case 'addColumn':
      // Snowflake does not take IF NOT EXISTS together with a default.
      if (step.column.default)
        return find(step.column.name) ? [] : [`ALTER TABLE ${name} ADD COLUMN ${define(step.column)}`];
      return [`ALTER TABLE ${name} ADD COLUMN IF NOT EXISTS ${define(step.column)}`];
    case 'retypeColumn':
      return find(step.column)?.type.sql === step.to.sql
        ? []
        : dialect.retype(
            step,
            table?.columns.map((column) => column.name),
          );
    case 'renameColumn':
      return table && !find(step.from)
        ? []
        : [`ALTER TABLE ${name} RENAME COLUMN ${quote(step.from)} TO ${quote(step.to)}`];
    case 'dropColumn':
      return table && !find(step.column) ? [] : [`ALTER TABLE ${name} DROP COLUMN ${quote(step.column)}`];
    case 'renameTable':
      return dialect.renameTable(step.table, step.to);
    case 'dropTable':
      return [`DROP TABLE IF EXISTS ${name}`];
  }
}
