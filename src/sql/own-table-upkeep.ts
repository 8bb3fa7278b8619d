import type { StateChanges } from '../core/batch.ts';
import type { Connection } from '../core/connection.ts';
import type { Checkpoint } from '../core/target.ts';
import { displayName, OWN_SCHEMA, type TableName } from '../core/target-table.ts';
import { type TeardownOptions, tearDown } from '../core/teardown.ts';
import type { CheckpointTable } from './checkpoint/checkpoint-table.ts';
import type { CheckpointFence } from './checkpoint/fence.ts';
import { SqlDdlRunner } from './ddl.ts';
import type { Engine } from './engine.ts';
import type { OwnTables } from './own-tables.ts';
import { perform, type Script } from './script.ts';
import type { ShadowTables } from './shadows/shadow-tables.ts';

/** The parts of a `SqlTarget` that the upkeep works with. */
export interface UpkeepParts {
  readonly engine: Engine;
  readonly own: OwnTables;
  readonly checkpointTable: CheckpointTable;
  readonly fence: CheckpointFence;
  readonly shadows: ShadowTables;
}

/** Creates, clears and drops the tables that firn keeps for one pipeline, as they were when `read` listed them. */
export class OwnTableUpkeep {
  readonly #parts: UpkeepParts;
  readonly #session: Connection;
  /** The tables in firn's schema, of all pipelines. */
  readonly #existing: readonly string[];

  static async read(parts: UpkeepParts, session: Connection): Promise<OwnTableUpkeep> {
    return new OwnTableUpkeep(parts, session, (await parts.engine.listTables(session, { schema: OWN_SCHEMA })) ?? []);
  }

  private constructor(parts: UpkeepParts, session: Connection, existing: readonly string[]) {
    this.#parts = parts;
    this.#session = session;
    this.#existing = existing;
  }

  get hasCheckpoint(): boolean {
    return this.#has(this.#parts.own.name('CHECKPOINT'));
  }

  listShadows(): Promise<TableName[]> {
    return this.#parts.shadows.list(this.#session, this.#existing);
  }

  async createMissing(): Promise<void> {
    const { engine, own, checkpointTable, fence } = this.#parts;
    const missing = own.definitions().filter(({ table }) => !this.#has(table));
    // A later format may do without one of them. Reading the row refuses it before anything is written.
    if (missing.length > 0 && this.hasCheckpoint) await perform(this.#session, checkpointTable.row());
    const runner = new SqlDdlRunner(engine, this.#session, fence);
    for (const definition of missing) await runner.run({ kind: 'createTable', ...definition });
  }

  async clearLeftovers({ batches }: Checkpoint): Promise<void> {
    // A lane's table from an earlier pipeline would take a new batch for one that it has had.
    const stale = batches === 0 ? this.#lanes() : [];
    // A claim outdates the journal of the live views. Its values must not outlast their erasure from the tables.
    const journal = this.#parts.own.name('JOURNAL');
    if (this.#has(journal)) stale.push(journal);
    if (stale.length > 0) await perform(this.#session, this.#empty(stale));
  }

  /** Drops the shadow tables that no copy will go on with. Returns the changes that make such a copy begin again. */
  async restoreShadows(existing: readonly TableName[], { state }: Checkpoint): Promise<StateChanges> {
    const { shadows, fence } = this.#parts;
    const { leftovers, lost } = await shadows.restore(this.#session, existing, state);
    if (lost.size > 0) await perform(this.#session, fence.commitState(lost));
    for (const table of leftovers) await this.#drop(table);
    return lost;
  }

  async teardown(options?: TeardownOptions): Promise<string[]> {
    const { engine, own } = this.#parts;
    // The checkpoint goes first, so that an interrupted teardown leaves a pipeline that has never run.
    const tables = own
      .definitions()
      .map(({ table }) => table)
      .reverse();
    const found = [...tables.filter((table) => this.#has(table)), ...(await this.listShadows()), ...this.#lanes()];
    if (found.length === 0) return [];
    const objects = found.map((table) => ({ name: displayName(table), drop: () => this.#drop(table) }));
    const copy = (await engine.copySlot?.ownObjects(this.#session)) ?? [];
    return tearDown([...copy, ...objects, ...engine.ownObjects(this.#session)], options);
  }

  /** Deletes in a fenced transaction. A DROP would succeed even for a process that has been replaced. */
  *#empty(tables: readonly TableName[]): Script {
    const { engine, fence } = this.#parts;
    yield* fence.lock();
    for (const table of tables) yield `DELETE FROM ${engine.dialect.table(table)}`;
    yield* fence.commit(new Map());
  }

  async #drop(table: TableName): Promise<void> {
    await this.#session.run(`DROP TABLE IF EXISTS ${this.#parts.engine.dialect.table(table)}`);
  }

  #lanes(): TableName[] {
    return this.#existing.filter((name) => this.#parts.own.isLane(name)).map((name) => ({ schema: OWN_SCHEMA, name }));
  }

  #has(table: TableName): boolean {
    const fold = (name: string) => (this.#parts.engine.dialect.rules.ignoresCase ? name.toLowerCase() : name);
    return this.#existing.some((name) => fold(name) === fold(table.name));
  }
}
