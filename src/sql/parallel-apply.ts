import { basename } from 'node:path';
import { type Batch, type StateChanges, segmentsOf, type TableWork } from '../core/batch.ts';
import type { Clock } from '../core/clock.ts';
import { FirnError } from '../core/error.ts';
import type { State } from '../core/event.ts';
import { noTimes } from '../core/target.ts';
import { displayName } from '../core/target-table.ts';
import { storedTargetTables } from '../schema/schema-plan.ts';
import type { Engine, LoadOptions } from './engine.ts';
import type { OwnTables } from './own-tables.ts';
import type { BatchPlan } from './plan/batch.ts';
import { each, perform, type Script } from './script.ts';
import { type Session, Sessions } from './sessions.ts';

const STATE_KEY = 'lane:';

/** The state entry for a lane's share. With the staged files and the stored target tables, it is enough to apply the share. */
interface PendingShare {
  readonly number: number;
  readonly id: string;
  readonly tables: readonly (Omit<TableWork, 'targetTable'> & { readonly targetTable: string })[];
}

/** Lanes that have run their statements, and wait to commit. */
export interface PreparedLanes {
  /** To commit with the checkpoint. */
  readonly state: StateChanges;
  readonly orphans: ReadonlyMap<string, number>;
  readonly statements: number;
}

export interface ParallelApplyOptions {
  readonly engine: Engine;
  readonly own: OwnTables;
  readonly clock: Clock;
  plan(batch: Batch): BatchPlan;
}

/** The first share commits with the checkpoint, and has the rejects too. */
export type Shares = readonly [Batch, ...Batch[]];

/** Spreads a batch's tables over the connections: each table, the heaviest first, goes to the lightest share. */
export function splitIntoShares(batch: Batch, connections: number): Shares {
  const count = Math.min(connections, batch.tables.length);
  // A drop runs after the commit, and would remove what is needed to apply a share again.
  if (count <= 1 || batch.schema.after.length > 0) return [batch];

  const emptyShare = () => ({ weight: 0, tables: [] as TableWork[] });
  const first = emptyShare();
  const others = Array.from({ length: count - 1 }, emptyShare);
  const lightest = () => others.reduce((least, other) => (other.weight < least.weight ? other : least), first);
  const weighed = batch.tables.map((work) => ({ work, weight: weightOf(work), isCopy: hasCopy(work) }));
  weighed.sort((a, b) => Number(b.isCopy) - Number(a.isCopy) || b.weight - a.weight);
  for (const { work, weight, isCopy } of weighed) {
    // A copy commits with the checkpoint, since its shadow table is dropped afterwards.
    const share = isCopy ? first : lightest();
    share.weight += weight;
    share.tables.push(work);
  }
  const laneShares = others
    .filter(({ tables }) => tables.length > 0)
    .map(({ tables }, index) => ({ ...batch, id: `${batch.id}${index.toString(16)}`, tables, rejects: [] }));
  return [{ ...batch, tables: first.tables }, ...laneShares];
}

function hasCopy({ actions }: TableWork): boolean {
  return actions.some(({ kind }) => kind === 'shadow' || kind === 'publish');
}

/** One for the table, one for each segment, and one for each 16 MiB. */
function weightOf(work: TableWork): number {
  return segmentsOf({ tables: [work], rejects: [] }).reduce((sum, { rawBytes }) => sum + 1 + rawBytes / 2 ** 24, 1);
}

/**
 * Applies shares of a batch on further connections, called lanes, each share exactly once.
 *
 * A lane runs its statements, but commits only after the checkpoint has committed with a state entry that describes the
 * share. So a failure in any lane rolls back the whole batch, and after a crash the next claim applies the share from its
 * staged files. Each lane keeps the number of its last batch in a table of its own, since an engine may lock whole tables.
 */
export class ParallelApply {
  readonly #options: ParallelApplyOptions;
  readonly #sessions: Sessions[] = [];
  readonly #lanesWithTable = new Set<number>();

  constructor(options: ParallelApplyOptions) {
    this.#options = options;
  }

  /** Leaves each share's transaction open. It waits for every lane, even after one has failed. */
  async begin(shares: readonly Batch[], number: number): Promise<PreparedLanes> {
    const { engine, plan } = this.#options;
    const ready = await this.#onEachLane(shares, async (session, share, lane) => {
      const before = session.statements;
      const work = async () => {
        if (!this.#lanesWithTable.has(lane)) await session.run(this.#createLaneTable(lane));
        this.#lanesWithTable.add(lane);
        const sharePlan = plan(share);
        await perform(session, sharePlan.prepare(session.scratch));
        await this.#load(session, share, { number, alone: true });
        await perform(session, this.#transaction(lane, number, sharePlan.apply(number), false)).catch(
          sharePlan.rethrow,
        );
        return sharePlan.orphans;
      };
      // Switching back could end the open transaction, and the session ends with the batch anyway.
      const orphans = await (engine.withCompute?.(session, share, work, true) ?? work());
      return { orphans, statements: session.statements - before };
    });
    const entryOf = ({ id, tables }: Batch): PendingShare => ({
      number,
      id,
      tables: tables.map((work) => ({ ...work, targetTable: work.targetTable.id })),
    });
    return {
      state: new Map(shares.map((share, index) => [STATE_KEY + (index + 1), encode(entryOf(share))])),
      orphans: new Map(ready.flatMap(({ orphans }) => [...orphans])),
      statements: ready.reduce((sum, { statements }) => sum + statements, 0),
    };
  }

  /** Call it once the checkpoint has committed. Returns the number of statements. */
  async commit(shares: readonly Batch[], number: number): Promise<number> {
    const counts = await this.#onEachLane(shares, async (session, share, lane) => {
      const before = session.statements;
      await perform(session, this.#commit(lane, number));
      await this.#options.engine.loader.clean(session, share, { number });
      return session.statements - before;
    });
    return counts.reduce((sum, count) => sum + count, 0);
  }

  /** Whether a share in the state has yet to be committed by its lane. */
  *hasPendingShares(state: State): Script<boolean> {
    for (const { lane, number } of pendingSharesIn(state)) if (!(yield* this.#hasApplied(lane, number))) return true;
    return false;
  }

  /** Applies the pending shares, and returns the state changes that remove them. Run it before the stage is swept. */
  async recover(session: Session, state: State): Promise<StateChanges> {
    const { plan } = this.#options;
    this.#lanesWithTable.clear();
    const pending = pendingSharesIn(state);
    const targetTables = new Map(
      pending.length ? storedTargetTables(state).map((targetTable) => [targetTable.id, targetTable]) : [],
    );
    for (const { lane, number, id, tables } of pending) {
      if (await perform(session, this.#hasApplied(lane, number))) continue;
      const works = tables.map((work) => ({ ...work, targetTable: targetTables.get(work.targetTable) }) as TableWork);
      const share = { ...EMPTY_BATCH, id, tables: works };
      const sharePlan = plan(share);
      await perform(session, sharePlan.prepare(session.scratch));
      try {
        await this.#load(session, share, { number, staged: true });
      } catch (error) {
        // The writer that stored it may have committed, and removed the files, just now.
        if (await perform(session, this.#hasApplied(lane, number))) continue;
        throw unfinished(error, number, works);
      }
      await perform(session, this.#transaction(lane, number, sharePlan.apply(number), true));
      await perform(session, this.#commit(lane, number));
    }
    return new Map(pending.map(({ lane }) => [STATE_KEY + lane, null]));
  }

  /** Ends the sessions, and so rolls back whatever is open. */
  async close(): Promise<void> {
    await Promise.all(this.#sessions.map((sessions) => sessions.close()));
  }

  async #onEachLane<T>(shares: readonly Batch[], work: (session: Session, share: Batch, lane: number) => Promise<T>) {
    const { engine, clock } = this.#options;
    while (this.#sessions.length < shares.length) this.#sessions.push(new Sessions(engine, clock));
    const results = shares.map((share, index) =>
      (this.#sessions[index] as Sessions).use('write', (session) => work(session, share, index + 1)),
    );
    await Promise.allSettled(results);
    return Promise.all(results);
  }

  /** The beginning of the lane's transaction commits what this loads. */
  async #load(session: Session, share: Batch, how: LoadOptions): Promise<void> {
    const { loader } = this.#options.engine;
    await loader.load(session, share, noTimes(), how);
    if (loader.copy) await perform(session, loader.copy(share, how));
  }

  #createLaneTable(lane: number): string {
    const { own } = this.#options;
    const { rules, tableOptions } = own.dialect;
    const count = rules.typeFor({ kind: 'integer', bits: 64 });
    const text = rules.typeFor({ kind: 'text' });
    return `CREATE TABLE IF NOT EXISTS ${own.sql(`LANE_${lane}`)} ("BATCH" ${count.sql}, "OWNER_ID" ${text.sql})${tableOptions}`;
  }

  /** `isRecovery`: the checkpoint has committed already, so another writer may have applied it. */
  *#transaction(lane: number, number: number, body: Script, isRecovery: boolean): Script {
    const { own, clock } = this.#options;
    const table = own.sql(`LANE_${lane}`);
    const owner = own.text(clock.uniqueId());
    yield* each(own.dialect.begin(`${own.transactionName}_LANE_${lane}`));
    const locked = yield [
      `MERGE INTO ${table} AS t USING (SELECT ${number} AS "N") AS s ON t."BATCH" IS NOT NULL`,
      `WHEN MATCHED AND t."BATCH" < s."N" THEN UPDATE SET "BATCH" = s."N", "OWNER_ID" = ${owner}`,
      `WHEN NOT MATCHED THEN INSERT ("BATCH", "OWNER_ID") VALUES (s."N", ${owner})`,
    ].join(' ');
    if (locked?.changed === 0) {
      if (isRecovery) return;
      throw new FirnError('CHECKPOINT_MOVED', `lane ${lane} has already had batch ${number}`);
    }
    yield* body;
    // If the server had aborted the transaction in between, this one would hold only the later statements.
    const held = yield `SELECT "BATCH" FROM ${table} WHERE "OWNER_ID" = ${owner}`;
    if (held?.rows.length === 0) throw new FirnError('CHECKPOINT_MOVED', `lane ${lane} has lost its transaction`);
  }

  /** A COMMIT also succeeds when its transaction was aborted while it waited. */
  *#commit(lane: number, number: number): Script {
    yield 'COMMIT';
    if (!(yield* this.#hasApplied(lane, number)))
      throw new FirnError('CHECKPOINT_MOVED', `lane ${lane} has lost its transaction`);
  }

  *#hasApplied(lane: number, number: number): Script<boolean> {
    const { own } = this.#options;
    const result = yield `SELECT "BATCH" FROM ${own.sql(`LANE_${lane}`)} WHERE "BATCH" >= ${number}`;
    return result?.rows.length !== 0;
  }
}

const EMPTY_BATCH: Omit<Batch, 'id' | 'tables'> = {
  folder: '',
  position: null,
  sourceTime: null,
  changes: 0,
  place: null,
  schema: { before: [], intent: new Map(), after: [] },
  rejects: [],
  state: new Map(),
};

const pendingSharesIn = (state: State) =>
  [...state].flatMap(([key, entry]) =>
    key.startsWith(STATE_KEY) ? [{ ...decode(entry), lane: Number(key.slice(STATE_KEY.length)) }] : [],
  );

/** Two members have other names where they are stored. */
const encode = (share: PendingShare): string =>
  JSON.stringify(share, (key, value) => renamed(asOnStage(key, value), STORED_NAMES));
const decode = (text: string): PendingShare => JSON.parse(text, (_, value) => renamed(value, NAMES_IN_MEMORY));

const STORED_NAMES = new Map([
  ['targetTable', 'layout'],
  ['ordinal', 'slot'],
]);
const NAMES_IN_MEMORY = new Map([...STORED_NAMES].map(([name, stored]) => [stored, name]));

function renamed(value: unknown, names: ReadonlyMap<string, string>): unknown {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([name, member]) => [names.get(name) ?? name, member]));
}

/** A stored segment names its file on the stage, and holds none of its rows. */
function asOnStage(key: string, value: unknown): unknown {
  if (key === 'cells') return undefined;
  return key === 'file' ? basename(String(value)) : value;
}

function unfinished(error: unknown, number: number, works: readonly TableWork[]): unknown {
  if (!(error instanceof FirnError) || (error.retry && error.code !== 'LOAD_INCOMPLETE')) return error;
  const tables = works.map(({ targetTable }) => displayName(targetTable.name)).join(', ');
  const message = `batch ${number} is still owed to ${tables}, and its staged files cannot be loaded: ${error.message}`;
  return new FirnError('LANE_UNFINISHED', message, { cause: error });
}
