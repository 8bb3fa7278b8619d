import { type Batch, type Counts, type DdlStep, totalsOf } from '../../core/batch.ts';
import { mapConcurrent } from '../../core/concurrency.ts';
import type { SqlResult } from '../../core/connection.ts';
import { asFirnError } from '../../core/error.ts';
import { type Finding, Findings } from '../../core/finding.ts';
import type { Applied, Checkpoint, TableStatus, Target } from '../../core/target.ts';
import { displayName, type ExistingTable, type TableName, type TargetRules } from '../../core/target-table.ts';
import { quote } from '../../sql/engine.ts';
import { explainDdl, pendingDdl } from '../../sql/migration.ts';
import { OwnTables } from '../../sql/own-tables.ts';
import { BatchPlan } from '../../sql/plan/batch.ts';
import { list } from '../../sql/plan/table-sql.ts';
import { perform } from '../../sql/script.ts';
import { Catalog } from './catalog.ts';
import { CheckpointTable, type State } from './checkpoint.ts';
import { Committer, type Part } from './commit.ts';
import { compact } from './compaction.ts';
import { Evolution } from './evolution.ts';
import { Excerpt, reachOf } from './excerpt.ts';
import { expire } from './expiry.ts';
import { LANES } from './failure.ts';
import type { IcebergOptions } from './options.ts';
import { Scan } from './scan.ts';
import { runStatement } from './statement.ts';
import type { IcebergTable } from './table.ts';
import { catalogName } from './types.ts';
import { type Bench, Workshop } from './workshop.ts';

const [DDL_KEY] = pendingDdl([]);
const NO_COUNTS: Counts = { inserts: 0, updates: 0, deletes: 0, truncates: 0, copied: 0, rejects: 0 };
const COUNTS = Object.keys(NO_COUNTS) as (keyof Counts)[];

/**
 * Iceberg tables behind a REST catalog, with no warehouse. The rows that a batch can reach are taken into DuckDB, the
 * usual apply plan runs on them there, and the outcome becomes new data files and position deletes.
 */
export class IcebergTarget implements Target {
  readonly rules: TargetRules;
  readonly #options: IcebergOptions;
  readonly #catalog: Catalog;
  /** The writer's holds the rows of copies in progress. The reader's may fail, or take long, without harm to those. */
  readonly #writer: Workshop;
  readonly #reader: Workshop;
  readonly #own: OwnTables;
  readonly #checkpoint: CheckpointTable;
  readonly #committer: Committer;
  readonly #now = () => this.#options.clock.now();

  constructor(options: IcebergOptions) {
    this.#options = options;
    this.#catalog = new Catalog(options.settings, options.clock);
    this.#writer = new Workshop(options);
    this.#reader = new Workshop(options);
    this.rules = this.#writer.engine.dialect.rules;
    this.#own = new OwnTables(this.#writer.engine.dialect, options.name);
    this.#checkpoint = new CheckpointTable(this.#catalog, this.#own, options);
    this.#committer = new Committer(this.#catalog, this.#checkpoint, options);
  }

  async claim(): Promise<Checkpoint> {
    await this.#writer.reset();
    return this.#writer.use(async (bench) => {
      const { state } = await this.#checkpoint.claim(bench);
      await this.#committer.recover(bench);
      await this.#migrate(bench, JSON.parse(state.get(DDL_KEY) ?? '[]'));
      return checkpointOf(this.#checkpoint.state);
    });
  }

  apply(batch: Batch): Promise<Applied> {
    return this.#writer.use(async (bench) => {
      const { before, intent, after } = batch.schema;
      const [times, started, statements] = [
        { ddl: 0, upload: 0, load: 0, merge: 0 },
        this.#now(),
        bench.session.statements,
      ];
      if (before.length > 0) await this.#checkpoint.advance(bench, { state: new Map([...intent, pendingDdl(before)]) });
      await this.#migrate(bench, before);
      times.ddl = this.#now() - started;

      const [plan, batches] = [this.#plan(batch), this.#checkpoint.state.batches + 1];
      await bench.engine.loader.load(bench.session, batch, times, { number: batches });
      const parts = await this.#work(bench, batch, plan, batches);
      times.merge = this.#now() - started - times.ddl - times.load;

      const committing = this.#now();
      const tables = await this.#committer.commit(bench, batch.id, parts, {
        ...{ position: batch.position, sourceTime: batch.sourceTime, committedAt: committing * 1000, batches },
        state: after.length ? new Map([...batch.state, pendingDdl(after)]) : batch.state,
        tables: counted(this.#checkpoint.state.tables, totalsOf(batch, plan.orphans).tables, committing * 1000),
      });
      await perform(bench.session, plan.clean());
      await bench.clear();
      await this.#maintain(bench, batch, [...tables, this.#checkpoint.table]);
      await this.#migrate(bench, after);
      times.upload = this.#now() - committing;
      return { times, statements: bench.session.statements - statements, orphans: plan.orphans };
    });
  }

  explain(batch: Batch): string[] {
    const [plan, { dialect }] = [this.#plan(batch), this.#writer.engine];
    return [
      ...explainDdl(dialect, batch.schema.before),
      ...plan.prepare(new Set()),
      ...plan.apply(this.#checkpoint.state.batches + 1),
      ...batch.tables.map(({ targetTable }) => `-- commit a snapshot of ${catalogName(targetTable.name)}`),
      ...explainDdl(dialect, batch.schema.after),
    ];
  }

  async peek(): Promise<{ checkpoint: Checkpoint; tables: TableStatus[]; isPending: boolean } | null> {
    const state = await this.#reader.use((bench) => this.#checkpoint.peek(bench));
    return state && { checkpoint: checkpointOf(state), tables: [...state.tables], isPending: state.pending !== null };
  }

  async describe(table: TableName): Promise<ExistingTable | null> {
    return (await this.#catalog.load(table))?.describe() ?? null;
  }

  hasRows(name: TableName): Promise<boolean> {
    return this.#reader.use(async (bench) => {
      const scan = await Scan.of(bench, await this.#catalog.existing(name));
      for (const file of scan.files.data) if ((await bench.count(await scan.live([file]))) > 0) return true;
      return false;
    });
  }

  query(sql: string): Promise<SqlResult> {
    return this.#reader.use((bench) =>
      runStatement({ catalog: this.#catalog, bench, now: this.#now, offer: (name) => this.#offer(bench, name) }, sql),
    );
  }

  async check(): Promise<Finding[]> {
    const findings = new Findings('target');
    try {
      await this.#catalog.probe();
      findings.add('ok', `the Iceberg catalog at ${this.#options.settings.uri} lists its namespaces`);
      const state = await this.#reader.use((bench) => this.#checkpoint.peek(bench));
      if (state?.pending)
        findings.add('warning', `batch ${state.batches} may not be in all its tables yet`, 'firn run finishes it.');
      if (state) findings.add('ok', "the checkpoint can be read from the catalog's storage");
      else findings.add('ok', 'the storage is first tried by firn run, as the pipeline has no table there yet');
    } catch (thrown) {
      findings.report(thrown);
    }
    return findings.all;
  }

  async teardown(): Promise<string[]> {
    const dropped: string[] = [];
    // The checkpoint goes first, so that an interrupted teardown leaves a pipeline that has never run.
    for (const name of [this.#checkpoint.name, this.#own.name('REJECTS')])
      if (await this.#catalog.drop(name, true)) dropped.push(catalogName(name));
    return dropped;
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
  async #work(bench: Bench, batch: Batch, plan: BatchPlan, number: number): Promise<Part[]> {
    const works = batch.tables.filter(({ actions }) => actions.length > 0);
    const names = [...works.map(({ targetTable }) => targetTable.name), this.#own.name('REJECTS')];
    const tables = await mapConcurrent(names, LANES, (name) => this.#catalog.existing(name));
    const excerpts: Excerpt[] = [];
    for (const [at, table] of tables.entries()) {
      const work = works[at];
      await this.#committer.refuseAhead(bench, table, number);
      this.#committer.refuseRolledBack(table);
      excerpts.push(await Excerpt.take(bench, table, work ? reachOf(bench, table, work) : { rows: [] }));
    }
    await perform(bench.session, plan.prepare(bench.session.scratch));
    await perform(bench.session, plan.apply(number));
    const parts: Part[] = [];
    for (const excerpt of excerpts) {
      const change = await excerpt.change();
      if (change) parts.push({ change, table: excerpt.table });
    }
    return parts;
  }

  /** Runs steps whose intent is committed. A step can be repeated only while no later one has run, unless both add tables. */
  async #migrate(bench: Bench, steps: readonly DdlStep[]): Promise<void> {
    const evolution = new Evolution(this.#catalog, bench, this.#now, this.#checkpoint);
    for (const [at, step] of steps.entries()) {
      // A copy under the new name would hide a rollback.
      const renamed = step.kind === 'renameTable' && (await this.#catalog.load(step.table));
      if (renamed) this.#committer.refuseRolledBack(renamed);
      await evolution.run(step);
      if (step.kind === 'createTable' && steps[at + 1]?.kind === 'createTable') continue;
      await this.#checkpoint.advance(bench, { state: new Map([pendingDdl(steps.slice(at + 1))]) });
    }
  }

  /** The batch is committed whatever happens here, and the next one tries again. */
  async #maintain(bench: Bench, batch: Batch, tables: readonly IcebergTable[]): Promise<void> {
    const { settings, log } = this.#options;
    for (const table of tables) {
      const { key = [], mappedColumns = [] } =
        batch.tables.find(({ targetTable }) => targetTable.name === table.name)?.targetTable ?? {};
      try {
        const order = key.map((ordinal) => mappedColumns[ordinal]?.name ?? '');
        await expire(this.#catalog, await compact(this.#catalog, bench, table, order, this.#now), settings.snapshots);
      } catch (thrown) {
        const { code, message, place } = asFirnError(thrown);
        log.warn({ table: displayName(table.name), code, place }, `cannot compact or expire snapshots: ${message}`);
      }
    }
    await bench.cache.trim();
  }

  /** The counts are in the checkpoint's row. For queries they are a table, as they are on other targets. */
  async #offer(bench: Bench, name: TableName): Promise<boolean> {
    if (catalogName(name) !== catalogName(this.#own.name('TABLES'))) return false;
    const state = await this.#checkpoint.peek(bench);
    if (!state) return false;
    const columns = this.#checkpoint.columnsOf('TABLES').map(({ name, type }) => `${quote(name)} ${type.sql}`);
    await bench.define('TABLE', name, `(${list(columns)})`);
    const rows = state.tables.map(
      (row) => `(${bench.text(row.table)}, ${this.#own.instant(row.changedAt)}, ${COUNTS.map((count) => row[count])})`,
    );
    if (rows.length > 0) await bench.run(`INSERT INTO ${bench.engine.dialect.table(name)} VALUES ${list(rows)}`);
    return true;
  }
}

function checkpointOf({ position, sourceTime, committedAt, batches, epoch, state }: State): Checkpoint {
  return { position, sourceTime, committedAt, batches, epoch, state };
}

function counted(tables: readonly TableStatus[], more: readonly [string, Counts][], changedAt: number): TableStatus[] {
  const all = new Map(tables.map((status) => [status.table, status]));
  for (const [table, counts] of more) {
    const sums = { ...NO_COUNTS };
    for (const count of COUNTS) sums[count] = counts[count] + (all.get(table)?.[count] ?? 0);
    all.set(table, { ...sums, table, changedAt });
  }
  return [...all.values()].sort((a, b) => (a.table < b.table ? -1 : 1));
}
