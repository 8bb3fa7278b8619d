import type { Batch } from '../../core/batch.ts';
import type { Clock } from '../../core/clock.ts';
import { digestOf } from '../../core/digest.ts';
import { FirnError } from '../../core/error.ts';
import { type Change, type Chunk, placeOf, type SourceEvent, type State } from '../../core/event.ts';
import type { Log } from '../../core/log.ts';
import type { InitialLoadSteps } from '../../core/steps.ts';
import { qualifiedName, type Table } from '../../core/table.ts';
import type { Checkpoint, Target } from '../../core/target.ts';
import { displayName, type TargetTable } from '../../core/target-table.ts';
import type { Emit, Transform } from '../../core/transform.ts';
import { storedTargetTables } from '../../schema/schema-plan.ts';
import type { Dialect } from '../../sql/engine.ts';
import { LOAD_KEY, type LoadEntry, loadEntryOf, stateSetBy, storeState } from './entries.ts';
import { assertUniqueKey, insertOnly } from './insert-only.ts';
import type { Entry, Neighbour, Register } from './register.ts';

const GUESSED = 'guessed';

export interface LoadOptions {
  readonly csn: string | null;
  /** The user says that all the files are written, so their end is the end of the load. */
  readonly completes: boolean;
  readonly target: Target;
  /** Why the read that has just ended cannot have been of a whole load. */
  shortfall(): string | undefined;
  readonly register: Register;
  readonly dialect: Dialect;
  readonly clock: Clock;
  readonly log: Log;
}

const tableOf = (targetTable: TargetTable) => displayName(targetTable.name);
const isRewrite = (event: SourceEvent): event is Change & { kind: 'update' | 'delete' | 'truncate' } =>
  event.kind === 'update' || event.kind === 'delete' || event.kind === 'truncate';

/** Makes a pipeline an initial load: it only inserts, shares its tables only with other loads, and comes to an end. */
export class Load implements InitialLoadSteps {
  readonly sharesTables = true;
  readonly transform: Transform = { open: (_, emit) => this.#refuseChanges(emit) };
  readonly #options: LoadOptions;
  /** The source tables whose types come from their values. */
  readonly #guessed = new Set<string>();
  /** Since the last claim: the tables entered in the register, and whether it shows this load as under way. */
  #entered = new Map<string, Entry['types']>();
  #open = false;
  /** The tables that had passed the checks when the checkpoint was claimed. */
  #earlier: readonly string[] = [];

  constructor(options: LoadOptions) {
    this.#options = options;
  }

  async afterClaim(checkpoint: Checkpoint): Promise<Checkpoint> {
    const { target, register, clock } = this.#options;
    this.#earlier = storedTargetTables(checkpoint.state).map(tableOf);
    this.#entered = new Map();
    this.#open = false;
    if (loadEntryOf(checkpoint.state)) return checkpoint;
    if (this.#earlier.length > 0) {
      const fix = 'Give the load a firn.name of its own.';
      throw new FirnError('INITIAL_LOAD_MISMATCH', 'this pipeline has already run, and not as an initial load', {
        fix,
      });
    }
    await register.clear();
    return storeState(target, checkpoint, this.#stateEntry(null), clock);
  }

  #refuseChanges(emit: Emit): Emit {
    let last: Table | undefined;
    return (event) => {
      if (isRewrite(event)) {
        const message = `the initial load holds a change to ${qualifiedName(event.table)}: ${event.kind}`;
        throw new FirnError('INITIAL_LOAD_NOT_AN_INSERT', message, { place: placeOf(event) });
      }
      if ((event.kind === 'insert' || event.kind === 'read') && event.table !== last) {
        last = event.table;
        const { schema, name, columns } = last;
        if (columns.some(({ inferred }) => inferred)) this.#guessed.add(qualifiedName({ schema, name }));
      }
      emit(event);
    };
  }

  /** Each load looks for doubled keys after its own last commit, so the last one to commit sees every row. */
  async *finish(signal: AbortSignal): AsyncGenerator<Chunk> {
    const { csn, completes, target, shortfall, register, dialect, clock, log } = this.#options;
    if (!completes) return;
    const reason = shortfall();
    if (reason) throw new FirnError('INITIAL_LOAD_CUT_SHORT', `the initial load is not complete: ${reason}`);
    if (!(yield* committed(new Map(), signal))) return;
    const found = await target.peek();
    if (!found) throw new Error('a claimed pipeline has no checkpoint');
    const [targetTables, was] = [storedTargetTables(found.checkpoint.state), loadEntryOf(found.checkpoint.state)];
    let completedAt = was?.csn === csn ? was.completedAt : null;
    if (completedAt === null) {
      await this.#reopen();
      await register.afresh(async (reader) => {
        for (const targetTable of targetTables) await assertUniqueKey(reader, dialect, targetTable);
      });
      completedAt = clock.now() * 1000;
      if (!(yield* committed(this.#stateEntry(completedAt), signal))) return;
    }
    const counts = new Map(found.tables.map(({ table, inserts }) => [table, inserts]));
    await register.complete(
      completedAt,
      new Map(targetTables.map(tableOf).map((table) => [table, counts.get(table) ?? 0])),
    );
    log.info({ csn, tables: targetTables.length }, 'the initial load is complete');
  }

  previewAdmit(batch: Batch): Batch {
    return insertOnly(batch);
  }

  async admit(batch: Batch): Promise<Batch> {
    const targetTables = [
      ...storedTargetTables(stateSetBy(batch)),
      ...batch.tables.map(({ targetTable }) => targetTable),
    ];
    if (targetTables.length === 0) return batch;
    await this.#reopen();
    await this.#enterTables([...new Map(targetTables.map((targetTable) => [targetTable.id, targetTable])).values()]);
    return { ...insertOnly(batch), state: new Map([...batch.state, ...this.#stateEntry(null)]) };
  }

  /** More rows may come to a complete load, but not once changes have been applied on top of it. */
  async #reopen(): Promise<void> {
    if (this.#open) return;
    const { register, csn } = this.#options;
    if (this.#earlier.length > 0) {
      // Asked twice, so that the usual refusal leaves the register saying what the load held.
      assertNoFollower(await register.neighbours(this.#earlier));
      await register.reopen(csn);
      assertNoFollower(await register.neighbours(this.#earlier));
    }
    this.#open = true;
  }

  /** Runs before anything is written to a table, and again before its types change. */
  async #enterTables(targetTables: readonly TargetTable[]): Promise<void> {
    const { csn, target, register, clock } = this.#options;
    const entries = targetTables
      .map((targetTable) => ({
        name: targetTable.name,
        table: tableOf(targetTable),
        types: this.#typesOf(targetTable),
      }))
      .filter(({ table, types }) => this.#entered.get(table) !== types);
    if (entries.length === 0) return;
    const fresh = entries.filter(({ table }) => !this.#entered.has(table) && !this.#earlier.includes(table));
    // Asked before the register is read: if the rows are a load's, that load is then sure to be found there.
    const filled = new Set<string>();
    for (const { name, table } of fresh)
      if ((await target.describe(name)) && (await target.hasRows(name))) filled.add(table);

    await register.enter('load', csn, clock.now() * 1000, entries);
    const neighbours = await register.neighbours(entries.map(({ table }) => table));
    try {
      assertNoFollower(neighbours);
      for (const entry of entries) this.#assertSharable(entry, filled.has(entry.table), neighbours);
    } catch (error) {
      await register.withdraw(fresh.map(({ table }) => table));
      throw error;
    }
    for (const { table, types } of entries) this.#entered.set(table, types);
  }

  #assertSharable({ table, types }: Entry, filled: boolean, neighbours: readonly Neighbour[]): void {
    const { register } = this.#options;
    const same = (name: string) => register.identity(name) === register.identity(table);
    const others = neighbours.filter((other) => same(other.table));
    const hasWritten = ({ checkpoint }: Neighbour) => storedTargetTables(checkpoint.state).map(tableOf).some(same);
    if (filled && !others.some(hasWritten)) {
      throw new FirnError('INITIAL_LOAD_TABLE_TAKEN', `${table} has rows that no initial load wrote`);
    }
    // A column that one load retypes would lose what another writes to it meanwhile.
    const rival = others.find(
      (other) => [types, other.types].includes(GUESSED) || (types && other.types && types !== other.types),
    );
    if (!rival) return;
    const why = [types, rival.types].includes(GUESSED)
      ? 'its types are guessed from values'
      : 'it has other columns there';
    throw new FirnError('INITIAL_LOAD_TYPES_DIFFER', `${rival.pipeline} loads ${table} too, and ${why}`);
  }

  #typesOf({ mappedColumns, sources }: TargetTable): Entry['types'] {
    const chosen = mappedColumns
      .filter(({ owned, source }) => owned && source)
      .map(({ name, type }) => [name, type.sql]);
    if (chosen.length === 0) return null;
    const isRetypedByValue = mappedColumns.some(({ rescaled, former }) => rescaled || former);
    return isRetypedByValue || sources.some(({ name }) => this.#guessed.has(name))
      ? GUESSED
      : digestOf(JSON.stringify(chosen), 16);
  }

  #stateEntry(completedAt: LoadEntry['completedAt']): State {
    return new Map([[LOAD_KEY, JSON.stringify({ csn: this.#options.csn, completedAt } satisfies LoadEntry)]]);
  }
}

function assertNoFollower(neighbours: readonly Neighbour[]): void {
  const follower = neighbours.find(({ kind }) => kind === 'changes');
  if (!follower) return;
  const message = `the load has more to store, but ${follower.pipeline} has already taken over ${follower.table}`;
  throw new FirnError('INITIAL_LOAD_TABLE_TAKEN', message);
}

/** Has the loop commit what it holds with these state entries. False if the read is abandoned first. */
async function* committed(state: State, signal: AbortSignal): AsyncGenerator<Chunk, boolean> {
  let settle = (_: boolean) => {};
  const outcome = new Promise<boolean>((resolve) => {
    settle = resolve;
  });
  signal.addEventListener('abort', () => settle(false), { once: true });
  if (signal.aborted) return false;
  yield [
    ...[...state].map(([key, value]) => ({ kind: 'state', key, value }) as const),
    { kind: 'commit', position: null, time: null, urgent: true, onStored: () => settle(true) },
  ];
  return outcome;
}
