import { checkpointOf } from '../../checkpoint/checkpoint.ts';
import { DdlJournal, withPendingDdl } from '../../checkpoint/ddl-journal.ts';
import { COUNT_NAMES, withBatchCounts } from '../../checkpoint/table-counts.ts';
import { type Batch, totalsOf } from '../../core/batch.ts';
import { mapConcurrent } from '../../core/concurrency.ts';
import type { OnPage, SqlResult } from '../../core/connection.ts';
import { asFirnError, concerning } from '../../core/error.ts';
import { type Finding, Findings } from '../../core/finding.ts';
import { type Applied, type Checkpoint, noTimes, type TableStatus, type Target } from '../../core/target.ts';
import { displayName, type ExistingTable, type TableName, type TargetRules } from '../../core/target-table.ts';
import { type OwnObject, type TeardownOptions, tearDown } from '../../core/teardown.ts';
import { explainDdl } from '../../sql/ddl.ts';
import { quote } from '../../sql/engine.ts';
import { OwnTables } from '../../sql/own-tables.ts';
import { BatchPlan } from '../../sql/plan/batch.ts';
import { list } from '../../sql/plan/table-sql.ts';
import { perform } from '../../sql/script.ts';
import { Catalog } from './catalog.ts';
import { IcebergCheckpoint } from './checkpoint.ts';
import { Committer, type TableCommit } from './commit.ts';
import { compact } from './compaction.ts';
import { Evolution } from './evolution.ts';
import { expire } from './expiry.ts';
import { REQUESTS_AT_ONCE } from './failure.ts';
import type { IcebergOptions } from './options.ts';
import { Scan } from './scan.ts';
import { ScratchDatabase, type ScratchSession } from './scratch.ts';
import { runStatement } from './statement.ts';
import type { IcebergTable } from './table.ts';
import { catalogName } from './types.ts';
import { scopeOf, WorkingSet } from './working-set.ts';

/**
 * Iceberg tables behind a REST catalog, with no warehouse. The rows that a batch can reach are taken into DuckDB, the
 * usual apply plan runs on them there, and the outcome becomes new data files and position deletes.
 */
export class IcebergTarget implements Target {
  readonly rules: TargetRules;
  readonly #options: IcebergOptions;
  readonly #catalog: Catalog;
  /** Two scratch databases, so that a slow or failed query cannot harm the rows of a copy in progress, which the writer holds. */
  readonly #writer: ScratchDatabase;
  readonly #reader: ScratchDatabase;
  readonly #own: OwnTables;
  readonly #checkpoint: IcebergCheckpoint;
  readonly #committer: Committer;
  readonly #now = () => this.#options.clock.now();

  constructor(options: IcebergOptions) {
    this.#options = options;
    this.#catalog = new Catalog(options.settings, options.clock);
    this.#writer = new ScratchDatabase(options);
    this.#reader = new ScratchDatabase(options);
    this.rules = this.#writer.engine.dialect.rules;
    this.#own = new OwnTables(this.#writer.engine.dialect, options.name);
    this.#checkpoint = new IcebergCheckpoint(this.#catalog, this.#own, options);
    this.#committer = new Committer(this.#catalog, this.#checkpoint, options);
  }

  async claim(): Promise<Checkpoint> {
    await this.#writer.reset();
    return this.#writer.use(async (db) => {
      const { state } = await this.#checkpoint.claim(db);
      await this.#committer.recover(db);
      await this.#ddlJournal(db).resume(state);
      return checkpointOf(this.#checkpoint.current);
    });
  }

  apply(batch: Batch): Promise<Applied> {
    return this.#writer.use(async (db) => {
      const { before, intent, after } = batch.schema;
      const times = noTimes();
      const started = this.#now();
      const statements = db.session.statements;
      await this.#ddlJournal(db).storeAndRun(before, intent);
      times.ddl = this.#now() - started;

      const plan = this.#plan(batch);
      const number = this.#checkpoint.current.batches + 1;
      await db.engine.loader.load(db.session, batch, times, { number });
      const parts = await this.#runPlan(db, batch, plan, number);
      times.merge = this.#now() - started - times.ddl - times.load;

      const committing = this.#now();
      const committedAt = committing * 1000;
      const tables = await this.#committer.commit(db, batch.id, parts, {
        position: batch.position,
        sourceTime: batch.sourceTime,
        committedAt,
        batches: number,
        state: withPendingDdl(batch.state, after),
        tables: withBatchCounts(this.#checkpoint.current.tables, totalsOf(batch, plan.orphans).tables, committedAt),
      });
      await perform(db.session, plan.clean());
      await db.clear();
      await this.#maintain(db, batch, [...tables, this.#checkpoint.table]);
      await this.#ddlJournal(db).runStored(after);
      times.upload = this.#now() - committing;
      return { times, statements: db.session.statements - statements, orphans: plan.orphans };
    });
  }

  explain(batch: Batch): string[] {
    const plan = this.#plan(batch);
    const { dialect } = this.#writer.engine;
    return [
      ...explainDdl(dialect, batch.schema.before),
      ...plan.prepare(new Set()),
      ...plan.apply(this.#checkpoint.current.batches + 1),
      ...batch.tables.map(({ targetTable }) => `-- commit a snapshot of ${catalogName(targetTable.name)}`),
      ...explainDdl(dialect, batch.schema.after),
    ];
  }

  async peek(): Promise<{ checkpoint: Checkpoint; tables: TableStatus[]; isPending: boolean } | null> {
    const state = await this.#reader.use((db) => this.#checkpoint.peek(db));
    return state && { checkpoint: checkpointOf(state), tables: [...state.tables], isPending: state.pending !== null };
  }

  async describe(table: TableName): Promise<ExistingTable | null> {
    return (await this.#catalog.load(table))?.describe() ?? null;
  }

  hasRows(name: TableName): Promise<boolean> {
    return this.#reader.use(async (db) => {
      const scan = await Scan.of(db, await this.#catalog.existing(name));
      for (const file of scan.files.data) if ((await db.count(await scan.live([file]))) > 0) return true;
      return false;
    });
  }

  query(sql: string, onPage?: OnPage): Promise<SqlResult> {
    return this.#reader.use((db) =>
      runStatement(
        { catalog: this.#catalog, db, now: this.#now, offer: (name) => this.#defineCountsTable(db, name) },
        sql,
        onPage,
      ),
    );
  }

  async check(): Promise<Finding[]> {
    const findings = new Findings('target');
    try {
      await this.#catalog.probe();
      findings.add('ok', `the Iceberg catalog at ${this.#options.settings.uri} lists its namespaces`);
      const state = await this.#reader.use((db) => this.#checkpoint.peek(db));
      if (state?.pending)
        findings.add('warning', `batch ${state.batches} may not be in all its tables yet`, 'firn run finishes it.');
      if (state) findings.add('ok', "the checkpoint can be read from the catalog's storage");
      else findings.add('ok', 'the storage is first tried by firn run, as the pipeline has no table there yet');
    } catch (thrown) {
      findings.report(thrown);
    }
    return findings.all;
  }

  async teardown(options?: TeardownOptions): Promise<string[]> {
    const objects: OwnObject[] = [];
    // The checkpoint goes first, so that an interrupted teardown leaves a pipeline that has never run.
    for (const name of [this.#checkpoint.name, this.#own.name('REJECTS')])
      if (await this.#catalog.has(name))
        objects.push({ name: catalogName(name), drop: () => this.#catalog.drop(name, true) });
    return tearDown(objects, options);
  }

  async close(): Promise<void> {
    await this.#writer.close();
    await this.#reader.close();
  }

  #plan(batch: Batch): BatchPlan {
    const { engine } = this.#writer;
    return new BatchPlan(batch, { engine, own: this.#own, deleteInsert: false, now: this.#now() * 1000 });
  }

  /** Runs the plan, and returns what it did to each table. Nothing has left this machine by then. */
  async #runPlan(db: ScratchSession, batch: Batch, plan: BatchPlan, number: number): Promise<TableCommit[]> {
    const works = batch.tables.filter(({ actions }) => actions.length > 0);
    const names = [...works.map(({ targetTable }) => targetTable.name), this.#own.name('REJECTS')];
    const sourceOf = (name: TableName) => works.find((work) => work.targetTable.name === name)?.targetTable.sources[0];
    const tables = await mapConcurrent(names, REQUESTS_AT_ONCE, (name) =>
      this.#catalog.existing(name).catch((error) => Promise.reject(concerning(error, sourceOf(name)))),
    );
    const workingSets: WorkingSet[] = [];
    for (const [at, table] of tables.entries()) {
      const work = works[at];
      await this.#committer.refuseAhead(db, table, number);
      try {
        this.#committer.refuseRolledBack(table);
        workingSets.push(await WorkingSet.load(db, table, work ? scopeOf(db, table, work) : { rows: [] }));
      } catch (error) {
        throw concerning(error, work?.targetTable.sources[0]);
      }
    }
    await perform(db.session, plan.prepare(db.session.scratch));
    await perform(db.session, plan.apply(number)).catch(plan.rethrow);
    const parts: TableCommit[] = [];
    for (const workingSet of workingSets) {
      const change = await workingSet.change();
      if (change) parts.push({ change, table: workingSet.table });
    }
    return parts;
  }

  #ddlJournal(db: ScratchSession): DdlJournal {
    const evolution = new Evolution(this.#catalog, db, this.#now, this.#checkpoint);
    return new DdlJournal({
      commit: (state) => this.#checkpoint.advance(db, { state }),
      isAdditive: (step) => step.kind === 'createTable',
      run: async (step) => {
        // A rename may copy the table, and the copy would hide that it was rolled back.
        const renamed = step.kind === 'renameTable' && (await this.#catalog.load(step.table));
        if (renamed) this.#committer.refuseRolledBack(renamed);
        await evolution.run(step);
      },
    });
  }

  /** Compacts and expires. A failure is only logged: the batch has committed, and the next one tries again. */
  async #maintain(db: ScratchSession, batch: Batch, tables: readonly IcebergTable[]): Promise<void> {
    const { settings, log } = this.#options;
    for (const table of tables) {
      const { key = [], mappedColumns = [] } =
        batch.tables.find(({ targetTable }) => targetTable.name === table.name)?.targetTable ?? {};
      try {
        const order = key.map((ordinal) => mappedColumns[ordinal]?.name ?? '');
        await expire(
          this.#catalog,
          await compact(this.#catalog, db, table, order, this.#now),
          settings.snapshots,
          this.#now(),
        );
      } catch (thrown) {
        const { code, message, place } = asFirnError(thrown);
        log.warn({ table: displayName(table.name), code, place }, `cannot compact or expire snapshots: ${message}`);
      }
    }
    await db.cache.trim();
  }

  /** The counts are in the checkpoint's row. For queries they are a table, as they are on other targets. */
  async #defineCountsTable(db: ScratchSession, name: TableName): Promise<boolean> {
    if (catalogName(name) !== catalogName(this.#own.name('TABLES'))) return false;
    const state = await this.#checkpoint.peek(db);
    if (!state) return false;
    const columns = this.#checkpoint.columnsOf('TABLES').map(({ name, type }) => `${quote(name)} ${type.sql}`);
    await db.define('TABLE', name, `(${list(columns)})`);
    const rows = state.tables.map(
      (row) =>
        `(${db.text(row.table)}, ${this.#own.instant(row.changedAt)}, ${COUNT_NAMES.map((count) => row[count])})`,
    );
    if (rows.length > 0) await db.run(`INSERT INTO ${db.engine.dialect.table(name)} VALUES ${list(rows)}`);
    return true;
  }
}
