import type { Batch } from '../../core/batch.ts';
import type { Clock } from '../../core/clock.ts';
import { FirnError } from '../../core/error.ts';
import type { State } from '../../core/event.ts';
import type { Log } from '../../core/log.ts';
import type { Start } from '../../core/source.ts';
import type { InitialLoadSteps } from '../../core/steps.ts';
import { type Checkpoint, NEVER_RUN, type Target } from '../../core/target.ts';
import { displayName, type TargetTable } from '../../core/target-table.ts';
import { startPointOf } from '../../pipeline/start.ts';
import { storedTargetTables, targetTableEntry } from '../../schema/schema-plan.ts';
import { logColumnsOf } from '../../sql/log-columns.ts';
import { FOLLOWS_KEY, loadEntryOf, stateSetBy, storeState } from './entries.ts';
import type { Register } from './register.ts';

/** Counters that must go on rising: the instant of the last version, and `_FIRN_SEQ`. */
const COUNTERS = ['history', 'mapping:sequence'];
/** State entries of what only an insert shows: a table's columns, and that it has no key. */
const LEARNT = /^(mapping:|goldengate:keyless:)/;

export interface TakeoverOptions {
  /** The names of the initial loads. */
  readonly loads: readonly string[];
  readonly start: Start;
  /** The source can begin at a CSN. */
  readonly seeksCsn: boolean;
  readonly force: boolean;
  readonly register: Register;
  readonly clock: Clock;
  readonly log: Log;
}

/** What complete loads hand to the pipeline that follows them. */
export interface LoadResult {
  readonly csn: string | null;
  readonly tables: readonly string[];
  readonly state: State;
}

/**
 * Makes a pipeline follow initial loads. Its first claim takes their state over, and so it treats their tables as its
 * own: it widens the types that they chose, and numbers versions on from theirs.
 */
export class LoadFollower implements InitialLoadSteps {
  readonly #target: Target;
  readonly #options: TakeoverOptions;
  /** The tables that the pipeline already fills. */
  #known = new Set<string>();

  constructor(target: Target, options: TakeoverOptions) {
    this.#target = target;
    this.#options = options;
  }

  async afterClaim(found: Checkpoint): Promise<Checkpoint> {
    const { loads, register, clock } = this.#options;
    const checkpoint = hasTakenOver(found, loads) ? found : await this.#takeOver(found);
    this.#known = new Set(tablesIn(checkpoint.state));
    if (checkpoint.position !== null) return checkpoint;
    // With no position the loop would take any start option, so it is checked against the load's CSN here.
    const { start } = startPointOf(checkpoint, { kind: 'default' }, false);
    if (start.kind === 'afterCsn') startOf(start.csn, this.#options);
    await register.confirm(clock.now() * 1000);
    return checkpoint;
  }

  async previewClaim(checkpoint: Checkpoint): Promise<Checkpoint> {
    const { loads, register } = this.#options;
    if (hasTakenOver(checkpoint, loads)) return checkpoint;
    return { ...NEVER_RUN, state: this.#stateFrom(await resultOfLoads(loads, register)) };
  }

  /** A table that is new to the pipeline may be that of a load which `firn.afterLoad` leaves out. */
  async admit(batch: Batch): Promise<Batch> {
    const fresh = tablesIn(stateSetBy(batch)).filter((table) => !this.#known.has(table));
    if (fresh.length === 0) return batch;
    const otherLoad = (await this.#options.register.neighbours(fresh)).find(({ kind }) => kind === 'load');
    if (otherLoad) {
      const message = `${otherLoad.table} is loaded by ${otherLoad.pipeline}, which this pipeline does not follow`;
      const fix = `Exclude the table here, and follow ${otherLoad.pipeline} with a pipeline of its own.`;
      throw new FirnError('INITIAL_LOAD_MISMATCH', message, { fix });
    }
    for (const table of fresh) this.#known.add(table);
    return batch;
  }

  async #takeOver(checkpoint: Checkpoint): Promise<Checkpoint> {
    const { loads, register, force, start, clock, log } = this.#options;
    const loaded = await resultOfLoads(loads, register);
    const follower = await register.followerOf(loads);
    if (follower && !(force && start.kind !== 'default')) {
      const message = `${follower.pipeline} has already followed the load of ${follower.table}, so its changes would be applied twice`;
      const fix = 'Load the tables again, or give --force with a start option that says where those changes ended.';
      throw new FirnError('INITIAL_LOAD_TABLE_TAKEN', message, { fix });
    }
    await register.clear();
    const { csn, tables } = loaded;
    const state = this.#stateFrom(loaded);
    const entries = tables.map((table) => ({ table, types: null }));
    await register.enter('changes', csn, clock.now() * 1000, entries);
    try {
      await assertSettled(loaded, loads, register);
    } catch (error) {
      await register.withdraw(tables);
      throw error;
    }
    const stored = await storeState(this.#target, checkpoint, state, clock);
    log.info({ loads, csn, tables: tables.length }, "took over the initial load's tables");
    return stored;
  }

  #stateFrom({ csn, state }: LoadResult): State {
    const { newState } = startPointOf(NEVER_RUN, startOf(csn, this.#options), false);
    return new Map([...state, ...newState, [FOLLOWS_KEY, JSON.stringify(this.#options.loads)]]);
  }
}

const tablesIn = (state: State) => storedTargetTables(state).map(({ name }) => displayName(name));

/** After that the loads are never asked again, and may be torn down. */
export function hasTakenOver(
  { position, state }: Pick<Checkpoint, 'position' | 'state'>,
  loads: readonly string[],
): boolean {
  const followed: string[] = JSON.parse(state.get(FOLLOWS_KEY) ?? '[]');
  const unfollowed = loads.find((load) => !followed.includes(load));
  if (unfollowed === undefined) return true;
  if (position === null && followed.length + storedTargetTables(state).length === 0) return false;
  const fix = `Follow ${unfollowed} with a pipeline of its own, which reads only that load's tables.`;
  throw new FirnError('INITIAL_LOAD_MISMATCH', `this pipeline has already begun, and not after ${unfollowed}`, { fix });
}

/** Throws unless every load is complete, and they agree. */
export async function resultOfLoads(loads: readonly string[], register: Register): Promise<LoadResult> {
  const csns = new Map<string | null, string>();
  const targetTables = new Map<string, TargetTable>();
  const state = new Map<string, string>();
  for (const load of loads) {
    const checkpoint = await register.checkpointOf(load);
    const entry = checkpoint && loadEntryOf(checkpoint.state);
    if (!checkpoint || !entry) {
      const fix = `Check firn.afterLoad, or run ${load} with firn.initialLoad=true against this target: on DuckDB, the same firn.duckdb.path.`;
      throw new FirnError('INITIAL_LOAD_PENDING', `the target has no initial load named ${load}`, { fix });
    }
    if (entry.completedAt === null) throw pending(load);
    csns.set(entry.csn, load);
    for (const targetTable of storedTargetTables(checkpoint.state)) {
      const table = register.identity(displayName(targetTable.name));
      targetTables.set(table, joined(targetTables.get(table), targetTable));
    }
    for (const [key, value] of checkpoint.state) {
      if (COUNTERS.includes(key)) state.set(key, String(Math.max(Number(value), Number(state.get(key) ?? 0))));
      else if (LEARNT.test(key)) state.set(key, value);
    }
  }
  if (csns.size > 1) {
    const each = [...csns].map(([csn, load]) => `${load} has ${csn ?? 'none'}`).join(', ');
    const fix = 'Load every table as of one CSN, or follow each CSN with a pipeline of its own.';
    throw new FirnError('INITIAL_LOAD_MISMATCH', `the loads have different CSNs: ${each}`, { fix });
  }
  for (const targetTable of targetTables.values()) state.set(...targetTableEntry(asLoaded(targetTable)));
  return {
    csn: [...csns.keys()][0] ?? null,
    tables: [...targetTables.values()].map(({ name }) => displayName(name)),
    state,
  };
}

/** Runs after this pipeline is in the register, so that no load can add rows from then on. */
async function assertSettled(
  { csn, tables, state }: LoadResult,
  loads: readonly string[],
  register: Register,
): Promise<void> {
  for (const { kind, pipeline, table, complete } of await register.neighbours(tables)) {
    if (kind !== 'load') continue;
    if (!complete) throw pending(pipeline);
    if (loads.some((load) => load.toUpperCase() === pipeline.toUpperCase())) continue;
    const fix = `Add ${pipeline} to firn.afterLoad.`;
    throw new FirnError('INITIAL_LOAD_MISMATCH', `${pipeline} loaded ${table} too`, { fix });
  }
  const now = await resultOfLoads(loads, register);
  if (now.csn === csn && JSON.stringify([...now.state]) === JSON.stringify([...state])) return;
  throw new FirnError('INITIAL_LOAD_PENDING', 'an initial load ran again just now', {
    fix: 'Start this pipeline again.',
  });
}

/** A load has only inserts, so with INSERTALLRECORDS too it leaves the source's rows, and changes can merge into them. */
function asLoaded(targetTable: TargetTable): TargetTable {
  if (targetTable.mode !== 'append' || logColumnsOf(targetTable)) return targetTable;
  return { ...targetTable, mode: 'merge', loadedWithoutKey: true };
}

/** Of two loads of one table, the one that created it knows which types firn chose. */
function joined(earlier: TargetTable | undefined, targetTable: TargetTable): TargetTable {
  if (!earlier) return targetTable;
  if (earlier.wanted !== targetTable.wanted || earlier.mode !== targetTable.mode) {
    const message = `two loads filled ${displayName(targetTable.name)} under different names or modes`;
    throw new FirnError('INITIAL_LOAD_MISMATCH', message, {
      fix: 'Give the loads the same mapping, and run them anew.',
    });
  }
  const owned = ({ mappedColumns }: TargetTable) => mappedColumns.filter((mappedColumn) => mappedColumn.owned).length;
  const sources = new Map([...earlier.sources, ...targetTable.sources].map((sourceRef) => [sourceRef.name, sourceRef]));
  return { ...(owned(targetTable) > owned(earlier) ? targetTable : earlier), sources: [...sources.values()] };
}

function startOf(csn: string | null, { start, seeksCsn, force }: TakeoverOptions): Start {
  if (csn === null || !seeksCsn) {
    if (start.kind !== 'default') return start;
    const why = csn === null ? 'the initial load has no firn.initialLoad.csn' : 'this source cannot begin at a CSN';
    const fix = 'Say where the changes after the load begin, with --after-csn or --begin.';
    throw new FirnError('START_REQUIRED', why, { fix });
  }
  if (start.kind === 'default' || (start.kind === 'afterCsn' && start.csn === csn)) return { kind: 'afterCsn', csn };
  if (force) return start;
  const fix = `Leave out the start option, or give --after-csn ${csn}. --force begins where the option says.`;
  throw new FirnError('INITIAL_LOAD_MISMATCH', `the load was taken at CSN ${csn}, and the start option differs`, {
    fix,
  });
}

function pending(load: string): FirnError {
  return new FirnError('INITIAL_LOAD_PENDING', `the initial load ${load} is not complete`);
}
