import { type Action, type Batch, REJECT_FIELDS, type Segment, type TableWork } from '../../core/batch.ts';
import type { Connection } from '../../core/connection.ts';
import { digestOf } from '../../core/digest.ts';
import { concerning } from '../../core/error.ts';
import type { Micros } from '../../core/event.ts';
import { shadowIdIn } from '../../core/kept-shadow.ts';
import { displayName } from '../../core/target-table.ts';
import { isStepOf } from '../../schema/deferred-ddl.ts';
import { type Engine, quote } from '../engine.ts';
import { DRAFT_SUFFIX, type OwnTables } from '../own-tables.ts';
import type { Script } from '../script.ts';
import type { PlanContext } from './context.ts';
import { readsOrigins } from './keyed.ts';
import { type ShadowPlan, textShadows } from './shadows.ts';
import { applyAction, needsScratch } from './table.ts';
import { list, TableSql } from './table-sql.ts';

export interface PlanOptions {
  readonly engine: Engine;
  readonly own: OwnTables;
  /** Absent: `textShadows`. */
  readonly shadows?: ShadowPlan;
  readonly deleteInsert: boolean;
  /** When the batch is applied. */
  readonly now: Micros;
}

/** The statements that apply one batch's rows. */
export class BatchPlan {
  /** By table, how many changes found no row. Filled as `apply` runs. */
  readonly orphans = new Map<string, number>();
  readonly #batch: Batch;
  readonly #options: PlanOptions;
  readonly #shadows: ShadowPlan;
  #number = 0;
  /** The table whose statements `apply` is yielding. */
  #current: TableWork | undefined;
  readonly #tables: readonly { work: TableWork; context: PlanContext }[];
  /** For a table whose actions have been applied to a draft, the statements that remain. */
  readonly #drafted = new Map<TableWork, Script>();

  constructor(batch: Batch, options: PlanOptions) {
    this.#batch = batch;
    this.#options = options;
    this.#shadows = options.shadows ?? textShadows(options.own);
    // Every writer takes its table locks in the order of their names, so that no two deadlock.
    const name = (work: TableWork) => displayName(work.targetTable.name);
    const ordered = batch.tables.toSorted((a, b) => (name(a) < name(b) ? -1 : 1));
    this.#tables = ordered.map((work) => ({ work, context: this.#context(work) }));
  }

  /** The DDL of scratch and shadow tables. `made` is the scratch tables that this session has, and gains the new ones. */
  *prepare(made: Set<string>): Script {
    const { dialect } = this.#options.engine;
    for (const { work, context } of this.#tables) {
      if (!made.has(context.scratch) && work.actions.some((action) => needsScratch(context, action))) {
        yield `CREATE OR REPLACE TEMPORARY TABLE ${context.scratch} (${scratchColumns(context.table)})${dialect.tableOptions}`;
        made.add(context.scratch);
      }
      for (const action of work.actions)
        if (action.kind === 'shadow') yield* this.#shadows.prepare(context.table, action);
    }
  }

  /** Runs between the load and the transaction. See `LargeRowSupport.prepare`. */
  async prepareLargeRows(session: Connection): Promise<void> {
    for (const { work, context } of this.#tables) {
      this.#current = work;
      const remaining = await this.#options.engine.largeRows?.prepare(session, work, context);
      if (remaining) this.#drafted.set(work, remaining);
    }
    this.#current = undefined;
  }

  /** Runs inside the transaction, which gives the batch its number. */
  *apply(number: number): Script {
    this.#number = number;
    for (const { work, context } of this.#tables) {
      this.#current = work;
      const remaining = this.#drafted.get(work);
      if (remaining) yield* remaining;
      else for (const action of work.actions) yield* applyAction(context, action);
    }
    this.#current = undefined;
    for (const segment of this.#batch.rejects) {
      const fields = REJECT_FIELDS.map((_, ordinal) => `s."c${ordinal}"`);
      yield this.#insertRejects(fields, `${this.#options.engine.loader.relation(segment)} AS s`);
    }
  }

  /** A `catch` handler for `apply`. It throws the error again, naming the source table whose statement failed. */
  readonly rethrow = (error: unknown): never => {
    throw concerning(error, this.#current?.targetTable.sources[0]);
  };

  /** Runs after the commit. */
  *clean(): Script {
    for (const id of finishedShadows(this.#batch)) yield* this.#shadows.drop(id);
  }

  #insertRejects(values: readonly string[], from: string): string {
    const { own, now } = this.#options;
    const columns = list(['BATCH', 'REJECTED_AT', ...REJECT_FIELDS].map(quote));
    return `INSERT INTO ${own.sql('REJECTS')} (${columns}) SELECT ${list([String(this.#number), own.instant(now), ...values])} FROM ${from}`;
  }

  #context(work: TableWork): PlanContext {
    const { engine, own, deleteInsert } = this.#options;
    const replacement = this.#shadows.replacements?.get(work.targetTable.id);
    // A shadow that replaces its table only after the commit takes the table's changes until then.
    const table = new TableSql(
      engine.dialect,
      work.targetTable,
      replacement?.statements ? undefined : replacement?.shadow,
    );
    const name = displayName(work.targetTable.name);
    const { literal } = engine.dialect;
    const draft = own.name(`COPY_${digestOf(name, 12).toUpperCase()}${DRAFT_SUFFIX}`);
    const plan = this;
    return {
      table,
      scratch: engine.dialect.temporary(`_FIRN_ROWS_${digestOf(scratchColumns(table), 16)}`),
      draft: { ...draft, schema: work.targetTable.name.schema },
      place: this.#batch.place,
      rows: (segment: Segment) => ({ ...segment, relation: engine.loader.relation(segment) }),
      plainStatements: (segment) => engine.loader.plainStatements?.(table, segment),
      shadows: this.#shadows,
      findsEmpty: (action) => findsEmpty(this.#batch, work, action),
      largeRows: engine.largeRows,
      deletesAndInserts: (segment) => deleteInsert || !engine.suitsMerge(segment, readsOrigins(table, segment)),
      *reject(reason, key, original, from) {
        const result = yield plan.#insertRejects(
          ["'row'", literal(name), key, 'NULL', literal(reason), original, 'NULL'],
          from,
        );
        if (result?.changed) plan.orphans.set(name, (plan.orphans.get(name) ?? 0) + result.changed);
      },
    };
  }
}

/** See `PlanContext.findsEmpty`. */
export function findsEmpty({ schema }: Batch, { targetTable, actions }: TableWork, action: Action): boolean {
  return (
    action === actions[0] && schema.before.some((step) => step.kind === 'createTable' && isStepOf(step, targetTable))
  );
}

/** The ids of the shadows whose copies the batch publishes or gives up, and that it does not fill anew. */
export function finishedShadows({ state, tables }: Batch): Set<string> {
  const finished = new Set([...state].flatMap(([key, value]) => (value === null && shadowIdIn(key)) || []));
  for (const action of tables.flatMap(({ actions }) => actions)) {
    if (action.kind === 'publish' && action.shadow) finished.add(action.shadow.id);
    if (action.kind === 'shadow') finished.delete(action.shadow.id);
  }
  return finished;
}

function scratchColumns(table: TableSql): string {
  return list(['"op" VARCHAR', ...table.columns.map(({ alias, column }) => `${alias} ${column.type.sql}`)]);
}
