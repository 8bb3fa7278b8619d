import type { Action, Batch, DdlStep, Publish, Segment, Shadow, ShadowRows, TableWork } from '../../core/batch.ts';
import type { Micros } from '../../core/event.ts';
import type { TableName, TargetTable } from '../../core/target-table.ts';
import { defineColumn } from '../ddl.ts';
import { type Engine, type LoadOptions, quote } from '../engine.ts';
import { findsEmpty } from '../plan/batch.ts';
import type { PlanContext } from '../plan/context.ts';
import { deleteByKey } from '../plan/replace.ts';
import type { Replacement, ShadowPlan } from '../plan/shadows.ts';
import { list, type StagedRows, TableSql } from '../plan/table-sql.ts';
import type { Script } from '../script.ts';

/** A shadow table that exists, or that the batch creates. */
export interface ShadowTable {
  readonly name: TableName;
  /** The id of the target table whose columns it has. */
  readonly targetTable: string;
  /** What follows CREATE, where it is not a transient table. */
  readonly kind?: string;
}

export interface TypedPlanOptions {
  readonly engine: Engine;
  /** By the shadow's id. */
  readonly shadows: ReadonlyMap<string, ShadowTable>;
  readonly replacements: ReadonlyMap<string, Replacement>;
  /** The steps to run once the batch has committed, in place of its own. */
  readonly after: readonly DdlStep[];
  readonly how: LoadOptions;
  /** See `ShadowPlan.redirected`. */
  readonly redirects?: ReadonlyMap<string, string>;
}

/** One batch's statements on shadow tables that have the columns of their tables. */
export class TypedShadowPlan implements ShadowPlan {
  readonly replacements: ReadonlyMap<string, Replacement>;
  readonly after: readonly DdlStep[];
  /** The segments that are loaded from the stage straight into a shadow table or a new table. */
  readonly direct: ReadonlySet<Segment>;
  readonly #batch: Batch;
  readonly #options: TypedPlanOptions;

  constructor(batch: Batch, options: TypedPlanOptions) {
    this.#batch = batch;
    this.#options = options;
    this.replacements = options.replacements;
    this.after = options.after;
    this.direct = new Set(options.engine.loader.loadInto && !options.redirects ? this.#loadableSegments() : []);
  }

  *prepare({ targetTable, dialect }: TableSql, { shadow, first }: ShadowRows): Script {
    if (!first) return;
    const kind = this.#options.shadows.get(shadow.id)?.kind ?? dialect.transientTable;
    yield `CREATE OR REPLACE ${kind} ${this.#sql(shadow.id)} (${list(columnsOf(targetTable))})${dialect.tableOptions}`;
  }

  *add(context: PlanContext, shadow: Shadow, segments: readonly Segment[]): Script {
    const { dialect } = this.#options.engine;
    const table = new TableSql(dialect, context.table.targetTable, this.#sql(shadow.id));
    const overrides = validFrom(table, shadow.began);
    for (const segment of segments.filter((each) => !this.direct.has(each))) {
      const rows = context.rows(segment);
      if (segment.form !== 'keyed') yield table.insert(rows, [], overrides);
      else {
        yield deleteByKey(table, rows, segment.keyBounds);
        if (segment.ops.d < segment.rows) yield table.insert(rows, [`s."op" <> 'd'`], overrides);
      }
    }
    yield* this.#load(
      table,
      segments.filter((each) => this.direct.has(each)),
      shadow.began,
    );
  }

  loadIntoTable(table: TableSql, { segments, time }: Publish): Script | undefined {
    return segments.some((each) => this.direct.has(each)) ? this.#load(table, segments, time) : undefined;
  }

  /** A column that the source has dropped counts as missing from every row, as it was when the row was staged. */
  rowsOf({ targetTable, columns }: TableSql, shadow: Shadow, { holes, key }: Publish): StagedRows {
    const width = targetTable.mappedColumns.length;
    const mapped = columns.filter(({ ordinal }) => ordinal < width);
    const fields = [
      `'${'1'.repeat(width)}' AS "mask"`,
      ...mapped.map(({ name, ordinal }) => `${name} AS "c${ordinal}"`),
    ];
    return {
      relation: `(SELECT ${list(fields)} FROM ${this.#sql(shadow.id)})`,
      isTyped: true,
      width,
      holes: holes.filter((ordinal) => targetTable.mappedColumns[ordinal]?.state),
      key,
      nullKeys: false,
    };
  }

  *drop(id: string): Script {
    if (this.#options.shadows.has(id)) yield `DROP TABLE IF EXISTS ${this.#sql(id)}`;
  }

  tableOf(id: string): TableName {
    const shadow = this.#options.shadows.get(id);
    if (!shadow) throw new Error(`no shadow table ${id}`);
    return shadow.name;
  }

  redirected(redirects: ReadonlyMap<string, string>): ShadowPlan {
    return new TypedShadowPlan(this.#batch, { ...this.#options, replacements: new Map(), redirects });
  }

  #sql(id: string): string {
    return this.#options.redirects?.get(id) ?? this.#options.engine.dialect.table(this.tableOf(id));
  }

  /** In `history` mode, the rows are valid from `time`. */
  *#load(table: TableSql, segments: readonly Segment[], time: Micros): Script {
    const { dialect, loader } = this.#options.engine;
    if (!loader.loadInto || segments.length === 0) return;
    const overrides = validFrom(table, time);
    const columns = table.columns.filter(({ ordinal }) => Number.isFinite(ordinal));
    yield* loader.loadInto(this.#batch, this.#options.how, segments, {
      table: table.name,
      columns: columns.map(({ name }) => name),
      values: (field, now) =>
        columns.map(
          ({ ordinal, column }) =>
            overrides.get(ordinal) ??
            table.system.computed(column, now) ??
            dialect.cast(field(`c${ordinal}`), column.type),
        ),
    });
  }

  #loadableSegments(): Segment[] {
    return this.#batch.tables.flatMap((work) => work.actions.flatMap((action) => this.#loadableIn(work, action)));
  }

  #loadableIn(work: TableWork, action: Action): readonly Segment[] {
    if (action.kind !== 'shadow' && action.kind !== 'publish') return [];
    const table = new TableSql(this.#options.engine.dialect, work.targetTable);
    const loadable = action.segments.filter((segment) => isLoadable(table, segment));
    if (action.kind === 'shadow' || this.replacements.has(work.targetTable.id)) return loadable;
    // A copy of one file is small, and shares its load with the batch's other tables.
    const isLargeFirstCopy = !action.shadow && action.segments.length > 1 && findsEmpty(this.#batch, work, action);
    return isLargeFirstCopy && loadable.length === action.segments.length ? loadable : [];
  }
}

/** A load can add rows, cast their values and fill their system columns, but nothing else. */
function isLoadable(table: TableSql, segment: Segment): boolean {
  return (
    segment.form !== 'keyed' &&
    table.columns.every((column) => table.system.computed(column.column) || table.isOnlyCast(column, segment))
  );
}

/** Columns that the target computes, or that only it has, are filled when the copy is published. */
function columnsOf({ mappedColumns, extras }: TargetTable): string[] {
  return [
    ...mappedColumns
      .filter(({ state }) => state !== 'dropped')
      .map((column) => defineColumn(column.generated ? { name: column.name, type: column.type } : column)),
    ...extras.map(({ name, type }) => `${quote(name)} ${type.sql}`),
  ];
}

function validFrom(table: TableSql, time: Micros): Map<number, string> {
  if (table.targetTable.mode !== 'history') return new Map();
  const column = table.own('validFrom');
  return new Map([[column.ordinal, table.instant(time, column)]]);
}
