import { checkpointOf } from '../checkpoint/checkpoint.ts';
import { DdlJournal, hasPendingCopy, withPendingDdl } from '../checkpoint/ddl-journal.ts';
import { withChanges } from '../checkpoint/state.ts';
import type { Batch, StateChanges } from '../core/batch.ts';
import type { Clock } from '../core/clock.ts';
import type { Connection, OnPage, SqlResult } from '../core/connection.ts';
import { asFirnError, concerning } from '../core/error.ts';
import type { Micros } from '../core/event.ts';
import type { Finding } from '../core/finding.ts';
import type { Log } from '../core/log.ts';
import type { Usage } from '../core/status.ts';
import { type Applied, type Checkpoint, noTimes, type StepTimes, type Target } from '../core/target.ts';
import type { ExistingTable, TableName, TargetRules, TargetTable } from '../core/target-table.ts';
import type { TeardownOptions } from '../core/teardown.ts';
import { checkpointCopies } from './checkpoint/checkpoint-copies.ts';
import { CheckpointTable } from './checkpoint/checkpoint-table.ts';
import { type CheckpointFence, SingleWriterFence } from './checkpoint/fence.ts';
import { GroupFence } from './checkpoint/group-fence.ts';
import { explainDdl, SqlDdlRunner } from './ddl.ts';
import type { Engine, LoadOptions } from './engine.ts';
import { OwnTableUpkeep } from './own-table-upkeep.ts';
import { OwnTables } from './own-tables.ts';
import { ParallelApply, type Shares, splitIntoShares } from './parallel-apply.ts';
import { BatchPlan } from './plan/batch.ts';
import { lastVersionQuery } from './plan/keyed.ts';
import type { ShadowPlan } from './plan/shadows.ts';
import { TableSql, where } from './plan/table-sql.ts';
import { each, perform, type Script } from './script.ts';
import { type Session, Sessions } from './sessions.ts';
import { ShadowTables } from './shadows/shadow-tables.ts';
import { type BatchStatistics, readTableCounts, readUsage, recordBatch } from './statistics.ts';

export interface SqlTargetOptions {
  /** The pipeline's name. */
  readonly name: string;
  readonly deleteInsert: boolean;
  /** How many milliseconds a batch stays in the table of batches. */
  readonly retention?: number;
  /** Other processes write this pipeline too, each from its own parts of the source. */
  readonly shared?: boolean;
  /** Above 1, a batch's tables are merged on this many connections, and do not commit together. Not with `shared`. */
  readonly connections?: number;
  readonly clock: Clock;
  readonly log: Log;
}

/** Stage and merge, on any engine: each batch commits with its checkpoint in one fenced transaction. */
export class SqlTarget implements Target {
  readonly rules: TargetRules;
  readonly keepsShadows = true;
  readonly checkpointCopies: Target['checkpointCopies'];
  readonly #engine: Engine;
  readonly #options: SqlTargetOptions;
  readonly #sessions: Sessions;
  readonly #own: OwnTables;
  readonly #table: CheckpointTable;
  readonly #fence: CheckpointFence;
  readonly #parallel: ParallelApply;
  readonly #shadows: ShadowTables;

  constructor(engine: Engine, options: SqlTargetOptions) {
    this.rules = engine.dialect.rules;
    this.#engine = engine;
    this.#options = options;
    this.#sessions = new Sessions(engine, options.clock);
    this.#own = new OwnTables(engine.dialect, options.name);
    this.#table = new CheckpointTable(this.#own, options.log);
    const { shared, clock } = options;
    this.#fence = shared ? new GroupFence(this.#table, clock) : new SingleWriterFence(this.#table, clock.uniqueId());
    this.#shadows = new ShadowTables(engine, this.#own, shared ?? false);
    const { copySlot: slot } = engine;
    if (slot)
      this.checkpointCopies = checkpointCopies({
        slot,
        sessions: this.#sessions,
        table: this.#table,
        fence: this.#fence,
        clock,
      });
    this.#parallel = new ParallelApply({ engine, own: this.#own, clock, plan: (batch) => this.#plan(batch) });
  }

  async claim(): Promise<Checkpoint> {
    await this.#endSessions();
    return this.#sessions.use('write', async (session) => {
      await this.#engine.assertCompatible?.(session);
      const upkeep = await this.#upkeep(session);
      const shadows = await upkeep.listShadows();
      await upkeep.createMissing();
      const checkpoint = await this.#fence.claim(session, this.#engine);
      await this.#engine.copySlot?.empty(session);
      const recovered = await this.#parallel.recover(session, checkpoint.state);
      if (recovered.size > 0) await perform(session, this.#fence.commitState(recovered));
      const deferred = await this.#ddlJournal(session).resume(checkpoint.state);
      await upkeep.clearLeftovers(checkpoint);
      await this.#engine.loader.prepare(session, checkpoint.batches);
      const lost = await upkeep.restoreShadows(shadows, checkpoint);
      return { ...checkpoint, state: withChanges(checkpoint.state, new Map([...deferred, ...lost])) };
    });
  }

  async isOutdated(): Promise<boolean> {
    const script = this.#fence.isOutdated?.();
    return script !== undefined && (await this.#read((session) => perform(session, script)));
  }

  async apply(batch: Batch): Promise<Applied> {
    const shares = splitIntoShares(batch, this.#options.connections ?? 1);
    try {
      return await this.#sessions.use('write', (session) => {
        const apply = () => this.#apply(session, batch, shares);
        return this.#engine.withCompute?.(session, batch, apply) ?? apply();
      });
    } catch (error) {
      throw this.#engine.largeRows?.explain(error) ?? error;
    } finally {
      // The next batch may give a table to another connection, which must see this one's commits.
      if (shares.length > 1) await this.#endSessions();
    }
  }

  explain(batch: Batch): string[] {
    const { dialect, loader } = this.#engine;
    const now = this.#options.clock.now() * 1000;
    const number = this.#fence.batches + 1;
    const shadows = this.#shadows.preview(batch, { number, purges: true });
    const how = { number, purges: true, direct: shadows.direct };
    const plan = this.#plan(batch, shadows);
    return [
      ...explainDdl(dialect, batch.schema.before),
      ...plan.prepare(new Set()),
      ...loader.explain(batch, how),
      ...this.#begin(batch, plan, now, this.#copy(batch, how, noTimes())),
      ...this.#commit(batch, withPendingDdl(new Map(), batch.schema.after), {
        number,
        now,
        orphans: new Map(),
        statements: 0,
        times: noTimes(),
      }),
      ...explainDdl(dialect, batch.schema.after),
    ];
  }

  peek(): ReturnType<Target['peek']> {
    return this.#read(async (session) => {
      if (!(await this.#upkeep(session)).hasCheckpoint) return null;
      const stored = await perform(session, this.#table.read());
      if (!stored) return null;
      const tables = await perform(session, readTableCounts(this.#own));
      const isPending =
        hasPendingCopy(stored.state) || (await perform(session, this.#parallel.hasPendingShares(stored.state)));
      return { checkpoint: checkpointOf(stored), tables, isPending };
    });
  }

  usage(since: Micros): Promise<Usage[]> {
    return this.#read((session) => perform(session, readUsage(this.#own, since)));
  }

  lastStatement(): { running: boolean; at: number } {
    return this.#sessions.lastStatement;
  }

  describe(table: TableName): Promise<ExistingTable | null> {
    return this.#sessions.use('read', (session) => this.#engine.describe(session, table));
  }

  listTables(schema: Omit<TableName, 'name'>): Promise<string[] | null> {
    return this.#sessions.use('read', (session) => this.#engine.listTables(session, schema));
  }

  async lastVersionTime(table: TargetTable): Promise<Micros | null> {
    const { rows } = await this.query(lastVersionQuery(new TableSql(this.#engine.dialect, table)));
    return rows[0]?.[0] ? Number(rows[0][0]) : null;
  }

  hasRows(table: TableName, within?: TargetTable): Promise<boolean> {
    const { dialect } = this.#engine;
    const sql = `SELECT 1 AS "ONE" FROM ${dialect.table(table)}${where(within ? new TableSql(dialect, within).mine : [])} LIMIT 1`;
    return this.#read(async (session) => (await session.run(sql)).rows.length > 0);
  }

  query(sql: string, onPage?: OnPage): Promise<SqlResult> {
    const reads = /^\s*(select|from|describe|show|summarize)\b[^;]*;?\s*$/i.test(sql);
    return this.#read((session) => session.run(sql, onPage), reads ? 'read' : 'write');
  }

  async check(): Promise<Finding[]> {
    try {
      const findings = await this.#read((session) => this.#engine.check(session));
      if (findings.every(({ level }) => level !== 'error')) await this.peek();
      return findings;
    } catch (thrown) {
      const { message, fix } = asFirnError(thrown);
      return [{ level: 'error', subject: 'target', message, fix }];
    }
  }

  teardown(options?: TeardownOptions): Promise<string[]> {
    const access = options?.dryRun ? 'read' : 'write';
    return this.#sessions.use(access, async (session) => (await this.#upkeep(session)).teardown(options));
  }

  async close(): Promise<void> {
    await this.#engine.close();
    await this.#endSessions();
  }

  /** Only a session that begins after another's commit is sure to see it. */
  async #endSessions(): Promise<void> {
    await Promise.all([this.#sessions.close(), this.#parallel.close()]);
  }

  #upkeep(session: Connection): Promise<OwnTableUpkeep> {
    return OwnTableUpkeep.read(
      {
        engine: this.#engine,
        own: this.#own,
        checkpointTable: this.#table,
        fence: this.#fence,
        shadows: this.#shadows,
      },
      session,
    );
  }

  async #apply(session: Session, batch: Batch, [first, ...others]: Shares): Promise<Applied> {
    const { clock } = this.#options;
    const { loader } = this.#engine;
    const times = noTimes();
    const started = clock.now();
    const statementsBefore = session.statements;
    const expectedNumber = this.#fence.batches + 1;
    const staging = { number: expectedNumber, alone: others.length > 0, purges: true };

    await this.#ddlJournal(session).storeAndRun(this.#shadows.stepsBefore(batch), batch.schema.intent);
    await this.#assertVisible(session, batch);
    const shadows = await this.#shadows.plan(session, first, staging);
    const plan = this.#plan(first, shadows);
    const preparingLanes = this.#parallel.begin(others, expectedNumber);
    // A lane's failure is thrown where it is awaited, below.
    preparingLanes.catch(() => {});
    await perform(session, plan.prepare(session.scratch));
    times.ddl = clock.now() - started;
    const how = { ...staging, direct: shadows.direct };
    await loader.load(session, first, times, how);
    await plan.prepareLargeRows(session).catch(plan.rethrow);

    const now = clock.now() * 1000;
    const copy = this.#copy(first, how, times);
    const number = await perform(session, this.#begin(batch, plan, now, copy)).catch(plan.rethrow);
    const mergeMs = () => clock.now() - started - times.ddl - times.upload - times.load;
    const lanes = await preparingLanes;
    const orphans = new Map([...plan.orphans, ...lanes.orphans]);
    const statements = () => session.statements - statementsBefore + lanes.statements;
    times.merge = mergeMs();
    const pending = withPendingDdl(lanes.state, shadows.after);
    await perform(session, this.#commit(batch, pending, { number, now, orphans, statements: statements(), times }));
    const laneCommitStatements = await this.#parallel.commit(others, number);
    times.merge = mergeMs();

    await this.#ddlJournal(session).runStored(shadows.after);
    await perform(session, plan.clean());
    await loader.clean(session, first, how);
    await this.#engine.largeRows?.afterBatch(session);
    return { number, times, statements: statements() + laneCommitStatements, orphans };
  }

  /** A merge that cannot see a row adds it a second time. A change log is only added to. */
  async #assertVisible(session: Connection, { tables }: Batch): Promise<void> {
    const { governance } = this.#engine;
    const merged = tables.filter(({ targetTable, actions }) => targetTable.mode !== 'append' && actions.length > 0);
    const names = merged.map(({ targetTable }) => targetTable.name);
    await governance?.screen?.(session, names);
    for (const { targetTable } of merged) {
      await governance
        ?.assertVisible?.(session, targetTable.name)
        .catch((error) => Promise.reject(concerning(error, targetTable.sources[0])));
    }
  }

  #ddlJournal(session: Connection): DdlJournal {
    return new DdlJournal(new SqlDdlRunner(this.#engine, session, this.#fence));
  }

  #plan(batch: Batch, shadows?: ShadowPlan): BatchPlan {
    const { deleteInsert, clock } = this.#options;
    return new BatchPlan(batch, {
      engine: this.#engine,
      own: this.#own,
      shadows,
      deleteInsert,
      now: clock.now() * 1000,
    });
  }

  *#copy(batch: Batch, how: LoadOptions, times: StepTimes): Script {
    const { clock } = this.#options;
    const started = clock.now();
    yield* this.#engine.loader.copy?.(batch, how) ?? each([]);
    times.load += clock.now() - started;
  }

  /** Begins the fenced transaction, and loads and applies the rows. Returns the batch's number. */
  *#begin({ position, sourceTime }: Batch, plan: BatchPlan, now: Micros, copy: Script): Script<number> {
    // Writers that take turns at the lock load before it, and pay for that with a COMMIT.
    const { isContended } = this.#fence;
    if (isContended) yield* copy;
    const number = yield* this.#fence.lock({ position, sourceTime, committedAt: now });
    if (!isContended) yield* copy;
    try {
      yield* plan.apply(number);
    } catch (refusal) {
      // If the transaction was aborted, the plan saw the wrong rows, and the abort is the failure to report.
      yield* this.#fence.assertLocked();
      throw refusal;
    }
    return number;
  }

  /** `pending` are the entries for what is left to do after the commit: DDL, and the shares of other connections. */
  *#commit(batch: Batch, pending: StateChanges, statistics: BatchStatistics): Script {
    const record = yield* recordBatch(this.#own, batch, { ...statistics, retention: this.#options.retention });
    yield* this.#fence.commit(new Map([...batch.state, ...pending]), record);
  }

  #read<T>(work: (session: Connection) => Promise<T>, access: 'read' | 'write' = 'read'): Promise<T> {
    return this.#sessions.use(access, async (session) => {
      const result = await work(session);
      if (access === 'write') await perform(session, each(this.#engine.dialect.endImplicitTransaction));
      return result;
    });
  }
}
