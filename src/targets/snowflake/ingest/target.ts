import { DdlJournal, withPendingDdl } from '../../../checkpoint/ddl-journal.ts';
import { addCounts, sortedByTable } from '../../../checkpoint/table-counts.ts';
import { type Action, type Batch, type DdlStep, segmentsOf } from '../../../core/batch.ts';
import type { Connection, OnPage, SqlResult } from '../../../core/connection.ts';
import { asFirnError, FirnError } from '../../../core/error.ts';
import type { Finding } from '../../../core/finding.ts';
import { type Applied, type Checkpoint, noTimes, type TableStatus, type Target } from '../../../core/target.ts';
import {
  displayName,
  type ExistingTable,
  OWN_SCHEMA,
  type TableName,
  type TargetRules,
} from '../../../core/target-table.ts';
import { type TeardownOptions, tearDown } from '../../../core/teardown.ts';
import { explainDdl, SqlDdlRunner } from '../../../sql/ddl.ts';
import { quote } from '../../../sql/engine.ts';
import { OwnTables } from '../../../sql/own-tables.ts';
import { recordsOf } from '../../../sql/script.ts';
import { type Session, Sessions } from '../../../sql/sessions.ts';
import { MissingWarehouse } from '../warehouses.ts';
import { AppendPlan, appendsOf, statementOf, type TableAppend } from './append-plan.ts';
import { ChannelOffsets } from './channel-offsets.ts';
import { CheckpointStage, checkpointIn } from './checkpoint-stage.ts';
import type { IngestOptions } from './options.ts';
import { refuseLateSkip } from './skips.ts';

/** The state key under which the pipeline keeps its start option. */
const START = 'start';
/** Snowflake's error code for a statement that needs a warehouse. */
const NO_WAREHOUSE = '000606';

/**
 * Adds rows through a service that commits each table by itself, with no warehouse. The checkpoint follows once every
 * table has its rows, so it is never past the slowest. After a crash some tables are ahead of it: see `ChannelOffset`.
 */
export class IngestTarget implements Target {
  readonly rules: TargetRules;
  readonly #options: IngestOptions;
  readonly #sessions: Sessions;
  readonly #store: CheckpointStage;
  readonly #rejects: Extract<DdlStep, { kind: 'createTable' }>;
  #offsets: ChannelOffsets;
  /** The offsets are as they should be stored, which they are not during a batch or after a failure. */
  #isBetweenBatches = false;

  constructor(options: IngestOptions) {
    const { engine, client, name, scratch, clock } = options;
    const own = new OwnTables(engine.dialect, name);
    const rejects = own.name('REJECTS');
    const columns = own.definitions().find(({ table }) => table.name === rejects.name)?.columns ?? [];
    this.rules = engine.dialect.rules;
    this.#options = options;
    this.#sessions = new Sessions(engine, clock);
    this.#store = new CheckpointStage(engine, `${this.rules.foldName(name)}_${client.name}`, scratch, clock);
    this.#rejects = { kind: 'createTable', table: rejects, columns };
    this.#offsets = new ChannelOffsets({}, options);
  }

  async claim(): Promise<Checkpoint> {
    const { client, log } = this.#options;
    this.#isBetweenBatches = false;
    await this.#sessions.close();
    return this.#write(async (session) => {
      await this.#options.engine.assertCompatible?.(session);
      // A later format is refused before anything is written.
      await this.#store.read(session);
      await new SqlDdlRunner(this.#options.engine, session, this.#store).run(this.#rejects);
      const claimed = await this.#store.claim(session, log);
      await this.#ddlJournal(session).resume(checkpointIn(claimed).state);
      await client.prepare(session);
      this.#offsets = new ChannelOffsets(claimed.lanes, this.#options);
      if (await this.#offsets.recover(session, log)) await this.#store.commit(session);
      return checkpointIn(this.#store.content);
    });
  }

  apply(batch: Batch): Promise<Applied> {
    return this.#write(async (session) => {
      const { clock } = this.#options;
      const store = this.#store;
      this.#isBetweenBatches = false;
      const times = noTimes();
      const started = clock.now();
      const statementsBefore = session.statements;
      const batches = store.content.batches + 1;
      const appends = appendsOf(batch, this.#rejects.table, batches, started);
      await this.#prepare(session, batch, appends);
      await refuseLateSkip(batch, store.content.lanes);
      times.ddl = clock.now() - started;

      // Each write of the offsets also proves that the channels were opened by the pipeline's owner.
      const changes = await this.#plan(session, appends, ({ kind }) => kind !== 'shadow');
      if (!changes.isReserved) await store.commit(session);
      await changes.send(times);
      changes.advanceOffsets();

      // Rows of an unfinished copy go out after the checkpoint, whose state says that the table needs a copy.
      const copies = await this.#plan(session, appends, ({ kind }) => kind === 'shadow');
      copies.advanceOffsets();
      const { after } = batch.schema;
      const committedAt = clock.now() * 1000;
      this.#count(appends, committedAt);
      this.#offsets.beforeDdl(after);
      this.#offsets.reserve();
      await store.commit(session, withPendingDdl(batch.state, after), {
        position: batch.position,
        sourceTime: batch.sourceTime,
        committedAt,
        batches,
      });
      await copies.send(times);

      await this.#offsets.releaseAbandoned(session);
      await this.#ddlJournal(session).runStored(after);
      this.#isBetweenBatches = true;
      return { times, statements: session.statements - statementsBefore, orphans: new Map() };
    });
  }

  explain(batch: Batch): string[] {
    const { engine, client } = this.#options;
    const rows = batch.tables.flatMap((work) => {
      const fills = work.actions.flatMap((action) =>
        action.kind === 'fill' ? [statementOf(engine.dialect, work.targetTable, { ...action, upTo: 0 })] : [],
      );
      const count = segmentsOf({ tables: [work], rejects: [] }).reduce((sum, segment) => sum + segment.rows, 0);
      return [...fills, ...client.explain({ table: work.targetTable.name, channel: 'NEXT' }, count)];
    });
    const { before, after } = batch.schema;
    return [...explainDdl(engine.dialect, before), ...rows, ...explainDdl(engine.dialect, after)];
  }

  async peek(): Promise<{ checkpoint: Checkpoint; tables: TableStatus[] } | null> {
    const stored = await this.#sessions.use('read', (session) => this.#store.read(session));
    if (!stored) return null;
    const tables = Object.values(stored.lanes).flatMap(({ table, counts, changedAt }) =>
      changedAt === null ? [] : [{ ...counts, table: displayName(table), changedAt }],
    );
    return { checkpoint: checkpointIn(stored), tables: sortedByTable(tables) };
  }

  describe(table: TableName): Promise<ExistingTable | null> {
    return this.#sessions.use('read', (session) => this.#options.engine.describe(session, table));
  }

  listTables(schema: Omit<TableName, 'name'>): Promise<string[] | null> {
    return this.#sessions.use('read', (session) => this.#options.engine.listTables(session, schema));
  }

  hasRows(table: TableName): Promise<boolean> {
    return this.#sessions.use('read', (session) => this.#hasRows(session, table));
  }

  query(sql: string, onPage?: OnPage): Promise<SqlResult> {
    return this.#sessions.use('write', async (session) => {
      const result = await session.run(sql, onPage);
      await session.run('COMMIT');
      return result;
    });
  }

  async check(): Promise<Finding[]> {
    const { engine, client } = this.#options;
    try {
      return await this.#sessions.use('read', async (session) => {
        const findings = (await engine.check(session)).filter((finding) => !(finding instanceof MissingWarehouse));
        if (findings.some(({ level }) => level === 'error')) return findings;
        const stored = await this.#store.read(session);
        return [...findings, ...(await client.check(Object.values(stored?.lanes ?? {}), session))];
      });
    } catch (thrown) {
      const { message, fix } = asFirnError(thrown);
      return [{ level: 'error', subject: 'target', message, fix }];
    }
  }

  teardown(options?: TeardownOptions): Promise<string[]> {
    const { engine, client } = this.#options;
    return this.#write(async (session) => {
      const stored = await this.#store.read(session).catch((error) => {
        if (asFirnError(error).code !== 'CHECKPOINT_DAMAGED') throw error;
      });
      const checkpoint = await this.#store.ownObjects(session);
      if (checkpoint.length === 0) return [];
      const channels = Object.values(stored?.lanes ?? {}).map((offset) => ({
        name: client.describe(offset),
        drop: () => client.release(session, offset),
      }));
      const { table } = this.#rejects;
      const rejects = {
        name: displayName(table),
        drop: () => session.run(`DROP TABLE IF EXISTS ${engine.dialect.table(table)}`),
      };
      return tearDown([...checkpoint, ...channels, rejects, ...client.ownObjects(session)], options);
    });
  }

  async close(): Promise<void> {
    // A reservation whose channel expires takes a warehouse to clear up. If this fails, the next claim ends them.
    if (this.#isBetweenBatches && this.#offsets.endReservations())
      await this.#write((session) => this.#store.commit(session)).catch(() => {});
    await this.#options.client.close();
    await this.#options.engine.close();
    await this.#sessions.close();
  }

  /** Takes up a new start, gives new tables their offsets, and runs the DDL. */
  async #prepare(session: Connection, batch: Batch, appends: readonly TableAppend[]): Promise<void> {
    const store = this.#store;
    const offsets = this.#offsets;
    const start = batch.state.get(START);
    if (start !== undefined) {
      // Stored first, so that a crash in this batch leads to a replay and not to yet another start.
      offsets.restartAll();
      const { sourceTime, committedAt, batches } = store.content;
      await store.commit(session, new Map([[START, start]]), { sourceTime, committedAt, batches, position: null });
    }
    const { before, intent } = batch.schema;
    offsets.beforeDdl(before);
    await this.#ddlJournal(session).storeAndRun(before, intent);
    const created = new Set(before.flatMap((step) => (step.kind === 'createTable' ? [displayName(step.table)] : [])));
    for (const { targetTable } of appends.filter((append) => !offsets.has(append.targetTable.id))) {
      const isFresh = created.has(displayName(targetTable.name)) || targetTable.name.schema === OWN_SCHEMA;
      offsets.add(targetTable, !isFresh && (await this.#hasRows(session, targetTable.name)));
    }
  }

  #ddlJournal(session: Connection): DdlJournal {
    return new DdlJournal(new SqlDdlRunner(this.#options.engine, session, this.#store));
  }

  #plan(session: Connection, appends: readonly TableAppend[], only: (action: Action) => boolean): Promise<AppendPlan> {
    const selected = appends.map((append) => ({ ...append, actions: append.actions.filter(only) }));
    return AppendPlan.create(session, this.#options, this.#offsets, selected);
  }

  #count(appends: readonly TableAppend[], now: number): void {
    for (const { targetTable, counts } of appends) {
      const offset = this.#store.content.lanes[targetTable.id];
      if (!offset || !counts) continue;
      offset.counts = addCounts(offset.counts, counts);
      offset.changedAt = now;
    }
  }

  async #hasRows(session: Connection, { database, schema, name }: TableName): Promise<boolean> {
    const like = this.#options.engine.dialect.literal(name.replaceAll('\\', '_'));
    const place = `${quote(database ?? this.rules.database ?? '')}.${quote(schema)}`;
    const tables = recordsOf(await session.run(`SHOW TABLES LIKE ${like} IN SCHEMA ${place}`));
    return tables.some((table) => table.name === name && Number(table.rows) > 0);
  }

  #write<T>(work: (session: Session) => Promise<T>): Promise<T> {
    return this.#sessions.use('write', work).catch((error) => {
      if (!(error instanceof FirnError && error.message.includes(NO_WAREHOUSE)))
        throw this.#store.translateError(error);
      throw new FirnError(error.kind, 'this step needs a warehouse, and the session has none', {
        place: error.place,
        fix: 'Add warehouse=NAME to the URL. firn uses it only to fill or retype a column, to resume a channel that has expired, and to follow auto-ingest.',
      });
    });
  }
}
