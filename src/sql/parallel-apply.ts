import { basename } from 'node:path';
import { type Batch, type StateChanges, segmentsOf, type TableWork } from '../core/batch.ts';
import type { Clock } from '../core/clock.ts';
import { FirnError } from '../core/error.ts';
import type { State } from '../core/event.ts';
import { noTimes } from '../core/target.ts';
import { displayName } from '../core/target-table.ts';
import { storedTargetTables } from '../schema/schema-plan.ts';
import type { Engine } from './engine.ts';
import type { OwnTables } from './own-tables.ts';
import type { BatchPlan } from './plan/batch.ts';
import { each, perform, type Script } from './script.ts';
import { type Session, Sessions } from './sessions.ts';

const STATE_KEY = 'lane:';

/** What a note says of a lane's tables: with the staged files and the stored layouts, all that it takes to apply them. */
interface Promised {
  readonly number: number;
  readonly id: string;
  readonly tables: readonly (Omit<TableWork, 'targetTable'> & { readonly targetTable: string })[];
}

/** Lanes that have run their statements, and wait to commit. */
export interface ReadyLanes {
  /** To commit with the checkpoint. */
  readonly state: StateChanges;
  readonly orphans: ReadonlyMap<string, number>;
  readonly statements: number;
}

export interface LanesOptions {
  readonly engine: Engine;
  readonly own: OwnTables;
  readonly clock: Clock;
  plan(batch: Batch): BatchPlan;
}

/** The first share commits with the checkpoint, and has whatever is not a table's. */
export type Shares = readonly [Batch, ...Batch[]];

/** Deals a batch's tables out, the heaviest first. */
export function sharesOf(batch: Batch, connections: number): Shares {
  // What runs after the commit, a drop or the end of a copy, leaves nothing from which to repeat a lane.
  const isPinned = ({ actions }: TableWork) => actions.some(({ kind }) => kind === 'shadow' || kind === 'publish');
  const length = batch.schema.after.length > 0 ? 1 : Math.min(connections, batch.tables.length);
  if (length <= 1) return [batch];
  const weightOf = (work: TableWork) =>
    segmentsOf({ tables: [work], rejects: [] }).reduce((sum, { rawBytes }) => sum + 1 + rawBytes / 2 ** 24, 1);
  const shares = Array.from({ length }, () => ({ weight: 0, tables: [] as TableWork[] }));
  const [first] = shares as [(typeof shares)[number]];
  const works = batch.tables.map((work) => ({ work, weight: weightOf(work), pinned: isPinned(work) }));
  for (const { work, weight, pinned } of works.sort((a, b) => +b.pinned - +a.pinned || b.weight - a.weight)) {
    const share = pinned ? first : shares.reduce((least, other) => (other.weight < least.weight ? other : least));
    share.weight += weight;
    share.tables.push(work);
  }
  const others = shares.slice(1).filter(({ tables }) => tables.length > 0);
  return [
    { ...batch, tables: first.tables },
    ...others.map(({ tables }, index) => ({ ...batch, id: `${batch.id}${index.toString(16)}`, tables, rejects: [] })),
  ];
}

/**
 * Applies shares of a batch on connections of their own, each exactly once. A lane runs its statements but commits only
 * after the checkpoint has, with a note of what the lane owes. So a refusal in any lane rolls back the whole batch, and
 * a crash after the checkpoint is finished from the staged files. Each lane keeps the number of its last batch in a
 * table of its own, since Snowflake locks whole tables.
 */
export class Lanes {
  readonly #options: LanesOptions;
  readonly #sessions: Sessions[] = [];
  readonly #made = new Set<number>();

  constructor(options: LanesOptions) {
    this.#options = options;
  }

  /** Leaves each share's transaction open. It waits for every lane, even after one has failed. */
  async begin(shares: readonly Batch[], number: number): Promise<ReadyLanes> {
    const { engine, plan } = this.#options;
    const ready = await this.#each(shares, async (session, share, lane) => {
      const before = session.statements;
      const work = async () => {
        if (!this.#made.has(lane)) await session.run(this.#creation(lane));
        this.#made.add(lane);
        const steps = plan(share);
        await perform(session, steps.prepare(session.scratch));
        await engine.loader.load(session, share, noTimes(), { number, alone: true });
        await perform(session, this.#transaction(lane, number, steps.apply(number), false));
        return steps.orphans;
      };
      // Switching back could end the open transaction, and the session ends with the batch anyway.
      const orphans = await (engine.provide?.(session, share, work, true) ?? work());
      return { orphans, statements: session.statements - before };
    });
    const noteOf = ({ id, tables }: Batch): Promised => ({
      number,
      id,
      tables: tables.map((work) => ({ ...work, targetTable: work.targetTable.id })),
    });
    return {
      state: new Map(shares.map((share, index) => [STATE_KEY + (index + 1), encode(noteOf(share))])),
      orphans: new Map(ready.flatMap(({ orphans }) => [...orphans])),
      statements: ready.reduce((sum, { statements }) => sum + statements, 0),
    };
  }

  /** Call it once the checkpoint has committed. Returns the number of statements. */
  async commit(shares: readonly Batch[], number: number): Promise<number> {
    const counts = await this.#each(shares, async (session, share, lane) => {
      const before = session.statements;
      await perform(session, this.#commit(lane, number));
      await this.#options.engine.loader.clean(session, share, number);
      return session.statements - before;
    });
    return counts.reduce((sum, count) => sum + count, 0);
  }

  /** Whether a lane has yet to apply what the notes say it owes. */
  *isOwing(state: State): Script<boolean> {
    for (const { lane, number } of promisesIn(state)) if (!(yield* this.#hasApplied(lane, number))) return true;
    return false;
  }

  /** Applies what the notes say is owed, and returns the changes that remove them. Run it before the stage is swept. */
  async finish(session: Session, state: State): Promise<StateChanges> {
    const { engine, plan } = this.#options;
    this.#made.clear();
    const owed = promisesIn(state);
    const targetTables = new Map(
      owed.length ? storedTargetTables(state).map((targetTable) => [targetTable.id, targetTable]) : [],
    );
    for (const { lane, number, id, tables } of owed) {
      if (await perform(session, this.#hasApplied(lane, number))) continue;
      const works = tables.map((work) => ({ ...work, targetTable: targetTables.get(work.targetTable) }) as TableWork);
      const share = { ...BARE, id, tables: works };
      const steps = plan(share);
      await perform(session, steps.prepare(session.scratch));
      try {
        await engine.loader.load(session, share, noTimes(), { number, staged: true });
      } catch (error) {
        // The writer that promised it may have committed, and removed the files, just now.
        if (await perform(session, this.#hasApplied(lane, number))) continue;
        throw unfinished(error, number, works);
      }
      await perform(session, this.#transaction(lane, number, steps.apply(number), true));
      await perform(session, this.#commit(lane, number));
    }
    return new Map(owed.map(({ lane }) => [STATE_KEY + lane, null]));
  }

  /** Ends the sessions, and so rolls back whatever is open. */
  async close(): Promise<void> {
    await Promise.all(this.#sessions.map((sessions) => sessions.close()));
  }

  async #each<T>(shares: readonly Batch[], work: (session: Session, share: Batch, lane: number) => Promise<T>) {
    const { engine, clock } = this.#options;
    while (this.#sessions.length < shares.length) this.#sessions.push(new Sessions(engine, clock));
    const results = shares.map((share, index) =>
      (this.#sessions[index] as Sessions).use('write', (session) => work(session, share, index + 1)),
    );
    await Promise.allSettled(results);
    return Promise.all(results);
  }

  #creation(lane: number): string {
    const { own } = this.#options;
    const { rules, tableOptions } = own.dialect;
    const [count, text] = [rules.typeFor({ kind: 'integer', bits: 64 }), rules.typeFor({ kind: 'text' })];
    return `CREATE TABLE IF NOT EXISTS ${own.sql(`LANE_${lane}`)} ("BATCH" ${count.sql}, "OWNER_ID" ${text.sql})${tableOptions}`;
  }

  /** `owed`: the checkpoint has committed already, so another writer may have applied it. */
  *#transaction(lane: number, number: number, body: Script, owed: boolean): Script {
    const { own, clock } = this.#options;
    const [table, owner] = [own.sql(`LANE_${lane}`), own.text(clock.uniqueId())];
    yield* each(own.dialect.begin(`${own.transactionName}_LANE_${lane}`));
    const locked = yield [
      `MERGE INTO ${table} AS t USING (SELECT ${number} AS "N") AS s ON t."BATCH" IS NOT NULL`,
      `WHEN MATCHED AND t."BATCH" < s."N" THEN UPDATE SET "BATCH" = s."N", "OWNER_ID" = ${owner}`,
      `WHEN NOT MATCHED THEN INSERT ("BATCH", "OWNER_ID") VALUES (s."N", ${owner})`,
    ].join(' ');
    if (locked?.changed === 0) {
      if (owed) return;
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

const BARE: Omit<Batch, 'id' | 'tables'> = {
  folder: '',
  position: null,
  sourceTime: null,
  changes: 0,
  place: null,
  schema: { before: [], intent: new Map(), after: [] },
  rejects: [],
  state: new Map(),
};

const promisesIn = (state: State) =>
  [...state].flatMap(([key, note]) =>
    key.startsWith(STATE_KEY) ? [{ ...decode(note), lane: Number(key.slice(STATE_KEY.length)) }] : [],
  );

/** Two members have other names where they are stored. */
const encode = (promised: Promised): string =>
  JSON.stringify(promised, (key, value) => renamed(withoutFolders(key, value), STORED_NAMES));
const decode = (text: string): Promised => JSON.parse(text, (_, value) => renamed(value, NAMES_IN_MEMORY));

const STORED_NAMES = new Map([
  ['targetTable', 'layout'],
  ['ordinal', 'slot'],
]);
const NAMES_IN_MEMORY = new Map([...STORED_NAMES].map(([name, stored]) => [stored, name]));

function renamed(value: unknown, names: ReadonlyMap<string, string>): unknown {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([name, member]) => [names.get(name) ?? name, member]));
}

const withoutFolders = (key: string, value: unknown) => (key === 'file' ? basename(String(value)) : value);

function unfinished(error: unknown, number: number, works: readonly TableWork[]): unknown {
  if (!(error instanceof FirnError) || (error.retry && error.code !== 'LOAD_INCOMPLETE')) return error;
  const tables = works.map(({ targetTable }) => displayName(targetTable.name)).join(', ');
  const message = `batch ${number} is still owed to ${tables}, and its staged files cannot be loaded: ${error.message}`;
  return new FirnError('LANE_UNFINISHED', message, { cause: error });
}
