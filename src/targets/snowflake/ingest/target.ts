import { type Batch, type Counts, type DdlStep, segmentsOf } from '../../../core/batch.ts';
import type { Connection, SqlResult } from '../../../core/connection.ts';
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
import { quote } from '../../../sql/engine.ts';
import { explainDdl, Migration, pendingDdl } from '../../../sql/migration.ts';
import { OwnTables } from '../../../sql/own-tables.ts';
import { recordsOf } from '../../../sql/script.ts';
import { type Session, Sessions } from '../../../sql/sessions.ts';
import { Lanes } from './lanes.ts';
import type { IngestOptions } from './options.ts';
import { type Load, loadsOf, Shipment, statementOf } from './shipment.ts';
import { refuseLateSkip } from './skips.ts';
import { checkpointOf, StateStore } from './state.ts';

/** The note in which the loop keeps the start option. */
const START = 'start';
const NO_WAREHOUSE = '000606';

/**
 * Adds rows through a service that commits each table by itself, with no warehouse. The checkpoint follows once every
 * table has its rows, so it is never past the slowest. After a crash some tables are ahead of it: see `Lane`.
 */
export class IngestTarget implements Target {
  readonly rules: TargetRules;
  readonly #options: IngestOptions;
  readonly #sessions: Sessions;
  readonly #store: StateStore;
  readonly #migration: Migration;
  readonly #rejects: Extract<DdlStep, { kind: 'createTable' }>;
  #lanes: Lanes;

  constructor(options: IngestOptions) {
    const { engine, outlet, name, scratch, clock } = options;
    const own = new OwnTables(engine.dialect, name);
    const rejects = own.name('REJECTS');
    const columns = own.definitions().find(({ table }) => table.name === rejects.name)?.columns ?? [];
    this.rules = engine.dialect.rules;
    this.#options = options;
    this.#sessions = new Sessions(engine, clock);
    this.#store = new StateStore(engine, `${this.rules.foldName(name)}_${outlet.name}`, scratch, clock);
    this.#migration = new Migration(engine, this.#store);
    this.#rejects = { kind: 'createTable', table: rejects, columns };
    this.#lanes = new Lanes({}, outlet, clock);
  }

  async claim(): Promise<Checkpoint> {
    const { outlet, clock, log } = this.#options;
    await this.#sessions.close();
    return this.#write(async (session) => {
      await this.#options.engine.admit?.(session);
      // A later format is refused before anything is written.
      await this.#store.read(session);
      await this.#migration.run(session, this.#rejects, new Set());
      const { lanes } = await this.#store.claim(session);
      await this.#migration.resume(session, checkpointOf(this.#store.state).state);
      await outlet.prepare(session);
      this.#lanes = new Lanes(lanes, outlet, clock);
      if (await this.#lanes.recover(session, log)) await this.#store.commit(session);
      return checkpointOf(this.#store.state);
    });
  }

  apply(batch: Batch): Promise<Applied> {
    return this.#write(async (session) => {
      const { clock } = this.#options;
      const [store, times] = [this.#store, noTimes()];
      const [started, before, batches] = [clock.now(), session.statements, store.state.batches + 1];
      const loads = loadsOf(batch, this.#rejects.table, batches, started);
      await this.#prepare(session, batch, loads);
      await refuseLateSkip(batch, store.state.lanes);
      times.ddl = clock.now() - started;

      // Each write of the lanes also proves that the channels were opened by the pipeline's owner.
      const changes = await this.#plan(session, loads, false);
      if (!changes.empty) await store.commit(session);
      await changes.send(times);
      changes.pass();

      // A copy that goes on waits for the checkpoint, in which the source has noted that the table needs one.
      const copies = await this.#plan(session, loads, true);
      copies.pass();
      const { after } = batch.schema;
      const committedAt = clock.now() * 1000;
      this.#count(loads, committedAt);
      this.#lanes.expect(after);
      const state = after.length ? new Map([...batch.state, pendingDdl(after)]) : batch.state;
      await store.commit(session, state, {
        position: batch.position,
        sourceTime: batch.sourceTime,
        committedAt,
        batches,
      });
      await copies.send(times);

      await this.#lanes.releaseAbandoned(session);
      await this.#migration.finish(session, after);
      return { times, statements: session.statements - before, orphans: new Map() };
    });
  }

  explain(batch: Batch): string[] {
    const { engine, outlet } = this.#options;
    const rows = batch.tables.flatMap((work) => {
      const fills = work.actions.flatMap((action) =>
        action.kind === 'fill' ? [statementOf(engine.dialect, work.targetTable, { ...action, upTo: 0 })] : [],
      );
      const count = segmentsOf({ tables: [work], rejects: [] }).reduce((sum, segment) => sum + segment.rows, 0);
      return [...fills, ...outlet.explain({ table: work.targetTable.name, channel: 'NEXT' }, count)];
    });
    const [before, after] = [batch.schema.before, batch.schema.after].map((steps) => explainDdl(engine.dialect, steps));
    return [...(before ?? []), ...rows, ...(after ?? [])];
  }

  async peek(): Promise<{ checkpoint: Checkpoint; tables: TableStatus[] } | null> {
    const state = await this.#sessions.use('read', (session) => this.#store.read(session));
    if (!state) return null;
    const tables = Object.values(state.lanes).flatMap(({ table, counts, changedAt }) =>
      changedAt === null ? [] : [{ ...counts, table: displayName(table), changedAt }],
    );
    return { checkpoint: checkpointOf(state), tables: tables.sort((a, b) => (a.table < b.table ? -1 : 1)) };
  }

  describe(table: TableName): Promise<ExistingTable | null> {
    return this.#sessions.use('read', (session) => this.#options.engine.describe(session, table));
  }

  hasRows(table: TableName): Promise<boolean> {
    return this.#sessions.use('read', (session) => this.#hasRows(session, table));
  }

  query(sql: string): Promise<SqlResult> {
    return this.#sessions.use('write', async (session) => {
      const result = await session.run(sql);
      await session.run('COMMIT');
      return result;
    });
  }

  async check(): Promise<Finding[]> {
    const { engine, outlet } = this.#options;
    try {
      return await this.#sessions.use('read', async (session) => {
        const findings = (await engine.check(session)).filter(({ message }) => !/has no warehouse/.test(message));
        if (findings.some(({ level }) => level === 'error')) return findings;
        return [
          ...findings,
          ...(await outlet.check(Object.values((await this.#store.read(session))?.lanes ?? {}), session)),
        ];
      });
    } catch (thrown) {
      const { message, fix } = asFirnError(thrown);
      return [{ level: 'error', subject: 'target', message, fix }];
    }
  }

  teardown(): Promise<string[]> {
    const { engine, outlet } = this.#options;
    return this.#write(async (session) => {
      const state = await this.#store.read(session).catch((error) => {
        if (asFirnError(error).code !== 'CHECKPOINT_DAMAGED') throw error;
      });
      const names = await this.#store.teardown(session);
      if (names.length === 0) return [];
      for (const lane of Object.values(state?.lanes ?? {})) names.push(await outlet.release(session, lane));
      await session.run(`DROP TABLE IF EXISTS ${engine.dialect.table(this.#rejects.table)}`);
      return [...names, displayName(this.#rejects.table), ...(await outlet.teardown(session))];
    });
  }

  async close(): Promise<void> {
    await this.#options.outlet.close();
    await this.#options.engine.close();
    await this.#sessions.close();
  }

  /** Takes up a new start, gives new tables their lanes, and runs the DDL. */
  async #prepare(session: Connection, batch: Batch, loads: readonly Load[]): Promise<void> {
    const [store, lanes, start] = [this.#store, this.#lanes, batch.state.get(START)];
    if (start !== undefined) {
      // Stored first, so that a crash in this batch leads to a replay and not to yet another start.
      lanes.restartAll();
      const { sourceTime, committedAt, batches } = store.state;
      await store.commit(session, new Map([[START, start]]), { sourceTime, committedAt, batches, position: null });
    }
    const { before, intent } = batch.schema;
    lanes.expect(before);
    await this.#migration.begin(session, before, intent);
    const created = new Set(before.flatMap((step) => (step.kind === 'createTable' ? [displayName(step.table)] : [])));
    for (const { targetTable } of loads.filter((load) => !lanes.has(load.targetTable.id))) {
      const isFresh = created.has(displayName(targetTable.name)) || targetTable.name.schema === OWN_SCHEMA;
      lanes.add(targetTable, !isFresh && (await this.#hasRows(session, targetTable.name)));
    }
  }

  #plan(session: Connection, loads: readonly Load[], copies: boolean): Promise<Shipment> {
    const parts = loads.map((load) => ({
      ...load,
      actions: load.actions.filter(({ kind }) => (kind === 'shadow') === copies),
    }));
    return Shipment.plan(session, this.#options, this.#lanes, parts);
  }

  #count(loads: readonly Load[], now: number): void {
    for (const { targetTable, counts } of loads) {
      const lane = this.#store.state.lanes[targetTable.id];
      if (!lane || !counts) continue;
      for (const name of Object.keys(counts) as (keyof Counts)[]) lane.counts[name] += counts[name];
      lane.changedAt = now;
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
      if (!(error instanceof FirnError && error.message.includes(NO_WAREHOUSE))) throw this.#store.interpret(error);
      throw new FirnError(error.kind, 'this step needs a warehouse, and the session has none', {
        place: error.place,
        fix: 'Add warehouse=NAME to the URL. firn uses it only to fill or retype a column, and to follow auto-ingest.',
      });
    });
  }
}
