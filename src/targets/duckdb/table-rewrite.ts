import {
  type Action,
  fieldsOf,
  fillsUnpublishedShadow,
  type Segment,
  segmentsOf,
  type TableWork,
} from '../../core/batch.ts';
import type { Connection } from '../../core/connection.ts';
import type { TableName, TargetColumn } from '../../core/target-table.ts';
import { defineColumn } from '../../sql/ddl.ts';
import { type Engine, quote } from '../../sql/engine.ts';
import type { PlanContext } from '../../sql/plan/context.ts';
import { originField } from '../../sql/plan/keyed.ts';
import { applyAction } from '../../sql/plan/table.ts';
import { list, type StagedRows, TableSql } from '../../sql/plan/table-sql.ts';
import { each, perform, type Script } from '../../sql/script.ts';
import { Placeholders, type SourceField, type ValueSource } from './placeholders.ts';
import { createLike, isReplaceable, replaceWith } from './replacer.ts';

const SLIM_TABLE = '"_FIRN_SLIM_TABLE"';

/**
 * Applies a table's share of a batch that has more large values than DuckDB can commit at once. The usual statements run on
 * a slim copy of the table, which has `Placeholders` for those values. The result is written to a draft, in many small
 * transactions. The batch's transaction then only puts the draft in the table's place, so it is still all or nothing.
 */
export class TableRewrite {
  readonly #engine: Engine;
  readonly #session: Connection;
  readonly #work: TableWork;
  readonly #context: PlanContext;
  /** A temporary table, in which the rejects wait for the transaction. Each has an index into `#reasons`. */
  readonly #rejects: string;
  readonly #reasons: string[] = [];

  constructor(engine: Engine, session: Connection, work: TableWork, context: PlanContext) {
    this.#engine = engine;
    this.#session = session;
    this.#work = work;
    this.#context = context;
    this.#rejects = quote(`${context.draft.name}_REJECTS`);
  }

  /** A slim copy has no generated columns, so none may be needed to find a row. */
  async isPossible(): Promise<boolean> {
    const { name, mappedColumns } = this.#work.targetTable;
    const keys = [...this.#keyOrdinals(), ...this.#segments().flatMap(({ key }) => key)];
    if (keys.some((ordinal) => mappedColumns[ordinal]?.generated)) return false;
    return isReplaceable(this.#session, this.#engine.dialect, name);
  }

  /** Outside the transaction. Returns what the transaction has to run in place of the table's actions. */
  async writeDraft(pieceBytes: number): Promise<Script> {
    const { dialect } = this.#engine;
    const session = this.#session;
    const { name } = this.#work.targetTable;
    const { draft } = this.#context;
    const columns = await this.#storedColumns(name);
    // A checkpoint that frees a row group renumbers the rows after it, so that has to happen first.
    await session.run('CHECKPOINT');
    const placeholders = await Placeholders.open(session, dialect, this.#replaceable(columns));
    await this.#copySlim(placeholders, name, SLIM_TABLE);
    await perform(session, this.#applyToSlim(await this.#slimContext(placeholders)));
    await placeholders.restoreInJson(this.#rejects, '"original"');

    await session.run(await createLike(session, dialect, name, draft));
    const names = list(columns.map((column) => quote(column.name)));
    for await (const rows of placeholders.restored(SLIM_TABLE, columns, pieceBytes)) {
      await session.run(`INSERT INTO ${dialect.table(draft)} (${names}) ${rows}`);
      await session.run('CHECKPOINT');
    }
    await placeholders.close();
    return this.#finish(await replaceWith(session, dialect, name, draft));
  }

  *#applyToSlim(slim: PlanContext): Script {
    yield `CREATE OR REPLACE TEMPORARY TABLE ${this.#rejects} ("reason" INTEGER, "key" VARCHAR, "original" VARCHAR)`;
    yield 'BEGIN';
    for (const action of this.#actions()) yield* applyAction(slim, action);
    yield 'COMMIT';
  }

  *#finish(replacing: readonly string[]): Script {
    const context = this.#context;
    yield* each(replacing);
    for (const [index, reason] of this.#reasons.entries())
      yield* context.reject(reason, '"key"', '"original"', `${this.#rejects} WHERE "reason" = ${index}`);
    yield `DROP TABLE ${this.#rejects}`;
    for (const action of this.#work.actions)
      if (fillsUnpublishedShadow(this.#work, action)) yield* applyAction(context, action);
  }

  /** A context in which the table, the shadows that it is published from and the staged rows are all slim. */
  async #slimContext(placeholders: Placeholders): Promise<PlanContext> {
    const context = this.#context;
    const shadows = new Map<string, string>();
    const published = this.#work.actions.flatMap((action) => (action.kind === 'publish' && action.shadow?.id) || []);
    for (const id of published) {
      const slim = quote(`_FIRN_SLIM_${id}`);
      await this.#copySlim(placeholders, context.shadows.tableOf(id), slim);
      shadows.set(id, slim);
    }
    const staged = new Map<Segment, StagedRows>();
    for (const segment of this.#segments())
      staged.set(segment, { ...segment, relation: await placeholders.slim(this.#stagedSource(segment)) });
    const [rejects, reasons] = [this.#rejects, this.#reasons];
    return {
      ...context,
      table: new TableSql(this.#engine.dialect, this.#work.targetTable, SLIM_TABLE),
      shadows: context.shadows.redirected(shadows),
      rows: (segment) => staged.get(segment) as StagedRows,
      plainStatements: () => undefined,
      largeRows: undefined,
      *reject(reason, key, original, from) {
        yield `INSERT INTO ${rejects} SELECT ${reasons.push(reason) - 1}, ${key}, ${original} FROM ${from}`;
      },
    };
  }

  async #copySlim(placeholders: Placeholders, table: TableName, copy: string): Promise<void> {
    const rows = await placeholders.slim(await this.#tableSource(table));
    await placeholders.createTemporary(copy, `(${list((await this.#storedColumns(table)).map(defineColumn))})`);
    await this.#session.run(`INSERT INTO ${copy} SELECT * FROM ${rows}`);
  }

  /** The columns go by other names, since one that is called `rowid` would hide the row's number. */
  async #tableSource(table: TableName): Promise<ValueSource> {
    const columns = (await this.#engine.describe(this.#session, table))?.columns ?? [];
    const fields = columns.flatMap(({ name, generated }, index): SourceField[] => {
      const stored = `s."f${index}"`;
      return generated ? [] : [{ name, stored, column: { name, value: stored } }];
    });
    const aliases = list(columns.map((_, index) => `"f${index}"`));
    return { from: `${this.#engine.dialect.table(table)} AS s(${aliases})`, row: 's.rowid', fields };
  }

  #stagedSource(segment: Segment): ValueSource {
    const { table } = this.#context;
    const fieldOf = (name: string, ordinal: number, onlyFinds: boolean): SourceField => {
      const column = table.at(ordinal);
      const typed = { name: column.column.name, value: table.staged(column, name) };
      return { name, stored: `s.${quote(name)}`, column: typed, isText: true, onlyFinds };
    };
    const written = table.columns.map(({ ordinal }) => ordinal);
    const ofColumns = [
      ...segment.key.map((ordinal, index) => fieldOf(originField(ordinal, index), ordinal, true)),
      ...segment.key.flatMap((ordinal) => (written.includes(ordinal) ? [] : fieldOf(`c${ordinal}`, ordinal, true))),
      ...written.filter((ordinal) => ordinal < segment.width).map((ordinal) => fieldOf(`c${ordinal}`, ordinal, false)),
    ];
    const fields = fieldsOf(segment).map(
      (name) => ofColumns.find((field) => field.name === name) ?? { name, stored: `s.${quote(name)}` },
    );
    const { relation } = this.#context.rows(segment);
    if (!segment.cells) return { from: `${relation} AS s`, row: 's.file_row_number', fields };
    return { from: `(SELECT *, ROW_NUMBER() OVER () AS "row" FROM ${relation} AS s) AS s`, row: 's."row"', fields };
  }

  /** A column keeps its values if a statement has a constant for it: a bound of a key or of a partition, or a fill. */
  #replaceable(columns: readonly TargetColumn[]): TargetColumn[] {
    const { targetTable, actions } = this.#work;
    const filled = actions.flatMap((action) => (action.kind === 'fill' ? action.ordinal : []));
    const names = [...this.#keyOrdinals(), ...filled].map((ordinal) => targetTable.mappedColumns[ordinal]?.name ?? '');
    const conditions = actions.flatMap((action) => (action.kind === 'truncate' && action.only) || []);
    const mentions = [...names.map(quote), ...conditions].join(' ').toLowerCase();
    return columns.filter(({ name, type }) => 'maxBytes' in type && !mentions.includes(quote(name).toLowerCase()));
  }

  #keyOrdinals(): number[] {
    const keyed = this.#segments().filter(({ form }) => form === 'keyed' || form === 'versions');
    return [...this.#work.targetTable.key, ...keyed.flatMap(({ key }) => key)];
  }

  async #storedColumns(table: TableName): Promise<TargetColumn[]> {
    return (await this.#engine.describe(this.#session, table))?.columns.filter(({ generated }) => !generated) ?? [];
  }

  /** The actions whose outcome goes into the draft. */
  #actions(): Action[] {
    return this.#work.actions.filter((action) => !fillsUnpublishedShadow(this.#work, action));
  }

  #segments(): Segment[] {
    return segmentsOf({ tables: [{ ...this.#work, actions: this.#actions() }], rejects: [] });
  }
}
