import type { StateChanges } from '../../core/batch.ts';
import type { Clock } from '../../core/clock.ts';
import type { Connection } from '../../core/connection.ts';
import { FirnError } from '../../core/error.ts';
import type { Position } from '../../core/event.ts';
import type { Checkpoint } from '../../core/target.ts';
import type { Engine } from '../engine.ts';
import { isMigrating } from '../migration.ts';
import { each, perform, type Script } from '../script.ts';
import { type CheckpointTable, type Row, UNCLAIMED } from './checkpoint-table.ts';
import { type Advance, checkpointOf, Fence } from './fence.ts';

/** Begins the owner of a checkpoint that a group holds. */
const GROUP = 'group:';
const FIRST_PATIENCE_MS = 4000;
const POLLS = 8;

/**
 * The fence of one of several writers that share a pipeline. Their position is a JSON object with a member for each
 * independent part of the source. A batch commits only if the parts that it moves are as this writer last saw them, so
 * safety does not depend on who believes that a part is theirs. The notes belong to all: a change to them raises the
 * epoch, and the other writers commit nothing until they have read them again.
 */
export class GroupFence extends Fence {
  readonly #table: CheckpointTable;
  readonly #clock: Clock;
  readonly #member: string;
  readonly #transaction: string;
  /** Its position is this writer's own view, in which the others' parts stand as they did at the claim. */
  #held: Row | null = null;
  #state = new Map<string, string>();
  #open = { stored: UNCLAIMED, view: UNCLAIMED.position, owner: '' };
  #transactions = 0;
  #excused = 0;
  #patience = FIRST_PATIENCE_MS;

  constructor(table: CheckpointTable, clock: Clock) {
    super();
    this.#table = table;
    this.#clock = clock;
    this.#member = clock.uniqueId();
    this.#transaction = `${table.own.transactionName}_${this.#member.toUpperCase()}`;
  }

  get batches(): number {
    return this.#held?.batches ?? 0;
  }

  async claim(session: Connection, engine: Pick<Engine, 'abortTransactions' | 'exclusive'>): Promise<Checkpoint> {
    const [table, held] = [this.#table, this.#held];
    const row = await perform(session, table.row());
    if (row && held && !row.owner?.startsWith(GROUP) && row.epoch >= held.epoch) throw table.replaced();
    // Teardown cannot see the members on other machines, and this one would begin the pipeline anew.
    if (!row && held?.batches) throw new FirnError('REPLACED', 'this pipeline has been torn down');
    if (!engine.exclusive) await this.#awaitMigration(session);
    // A new member may stand in for a dead one, whose locks hold up everybody. A live one just tries its batch again.
    await engine.abortTransactions(session, held ? this.#transaction : table.own.transactionName);
    const joins = `t."OWNER_ID" LIKE '${GROUP}%'`;
    const [transaction, owner, above] = [this.#transaction, this.#nextOwner(), held?.epoch ?? 0];
    const only = held ? `${joins} OR t."EPOCH" < ${above}` : undefined;
    const checkpoint = await perform(session, table.claim({ transaction, owner, above, only, joins }));
    this.#held = checkpoint;
    this.#state = new Map(checkpoint.state);
    // This writer is about to finish the DDL, so the one that began it must not go on.
    if (isMigrating(checkpoint.state)) {
      await perform(session, this.lock());
      await perform(session, this.#commit(new Map(), true));
    }
    return checkpointOf(checkpoint);
  }

  *lock(advance?: Advance): Script<number> {
    const table = this.#table;
    const held = this.#held ?? UNCLAIMED;
    const owner = this.#nextOwner();
    yield* each(table.own.dialect.begin(this.#transaction));
    const locked = yield* table.update(
      `"OWNER_ID" = ${table.own.text(owner)}, "REVISION" = "REVISION" + 1`,
      `"OWNER_ID" LIKE '${GROUP}%' AND "EPOCH" = ${held.epoch}`,
    );
    if (!locked) throw new FirnError('GROUP_CONFLICT', 'another member has changed what the group knows of its tables');
    const row = (yield* table.row()) ?? held;
    const stored = advance
      ? {
          ...row,
          ...advance,
          position: merged(held.position, advance.position, row.position),
          batches: row.batches + 1,
        }
      : row;
    this.#open = { stored, view: advance ? advance.position : held.position, owner };
    return stored.batches;
  }

  /** Notes that stay as they are do not count, or each member's restart would restart the others for ever. */
  commit(state: StateChanges): Script {
    const changes = new Map([...state].filter(([key, value]) => value !== (this.#state.get(key) ?? null)));
    return this.#commit(changes, changes.size > 0);
  }

  prove(): Script {
    return this.#update('"REVISION" = "REVISION"');
  }

  /** A change excuses one failure. */
  override *isOutdated(): Script<boolean> {
    const row = yield* this.#table.row();
    if (!row || !this.#held || row.epoch === this.#held.epoch || row.epoch === this.#excused) return false;
    this.#excused = row.epoch;
    return true;
  }

  *#commit(state: StateChanges, raisesEpoch: boolean): Script {
    const table = this.#table;
    const { stored, view } = this.#open;
    const epoch = stored.epoch + (raisesEpoch ? 1 : 0);
    yield* table.writeState(state);
    yield* this.#update(`${table.assignments(stored)}, "EPOCH" = ${epoch}`);
    if (!(yield 'COMMIT')) return;
    yield* this.#confirm(epoch, raisesEpoch);
    this.#held = { ...stored, epoch, position: view };
    for (const [key, value] of state) {
      if (value === null) this.#state.delete(key);
      else this.#state.set(key, value);
    }
  }

  *#update(assignments: string): Script {
    const table = this.#table;
    if (!(yield* table.update(assignments, `"OWNER_ID" = ${table.own.text(this.#open.owner)}`))) throw table.moved();
  }

  /**
   * A COMMIT also succeeds when a new member has aborted its transaction. Others may have committed since, so where the
   * notes stay it is enough that the parts are stored as this writer moved them.
   */
  *#confirm(epoch: number, raisesEpoch: boolean): Script {
    const { view, owner } = this.#open;
    const row = yield* this.#table.row();
    yield* each(this.#table.own.dialect.settle);
    if (row?.owner === owner) return;
    const [before, stored] = [partsOf(this.#held?.position ?? null), partsOf(row?.position ?? null)];
    const moved = [...partsOf(view)].filter(([name, value]) => value !== before.get(name));
    const isStored = moved.length > 0 && moved.every(([name, value]) => value === stored.get(name));
    if (raisesEpoch || row?.epoch !== epoch || !isStored)
      throw new FirnError('GROUP_CONFLICT', 'another member has come between this one and its commit');
  }

  /**
   * Unfinished DDL may be that of a dead member or of a live one. Patience doubles each time it runs out, so two live
   * members cannot go on taking a slow step from each other.
   */
  async #awaitMigration(session: Connection): Promise<void> {
    for (let polls = 0; polls < POLLS; polls++) {
      const state = (await perform(session, this.#table.read()))?.state;
      await perform(session, each(this.#table.own.dialect.settle));
      if (!state || !isMigrating(state)) return;
      await this.#clock.sleep(this.#patience / POLLS);
    }
    this.#patience *= 2;
  }

  /** No two transactions have the same, so finding it in the row proves that the lock was never lost. */
  #nextOwner(): string {
    return `${GROUP}${this.#member}:${++this.#transactions}`;
  }
}

/** The stored position, with the parts that changed from `base` to `mine`. */
function merged(base: Position | null, mine: Position | null, stored: Position | null): Position | null {
  const [before, after, parts] = [partsOf(base), partsOf(mine), partsOf(stored)];
  for (const name of new Set([...before.keys(), ...after.keys()])) {
    const value = after.get(name);
    if (value === before.get(name)) continue;
    if (parts.get(name) !== before.get(name)) throw new FirnError('GROUP_CONFLICT', `another member has moved ${name}`);
    if (value === undefined) parts.delete(name);
    else parts.set(name, value);
  }
  return mine === null && parts.size === 0 ? null : JSON.stringify(Object.fromEntries(parts));
}

function partsOf(position: Position | null): Map<string, string> {
  return new Map(Object.entries<string>(JSON.parse(position ?? '{}')));
}
