import type { StateChanges } from '../../core/batch.ts';
import type { Connection } from '../../core/connection.ts';
import type { Checkpoint } from '../../core/target.ts';
import type { Engine } from '../engine.ts';
import { each, perform, type Script } from '../script.ts';
import { type CheckpointTable, type Progress, type Row, UNCLAIMED } from './checkpoint-table.ts';

/** How far a batch takes the pipeline. */
export type Advance = Omit<Progress, 'batches'>;

/** What a writer puts around each of its transactions, so that it commits only on the checkpoint that it knows. */
export abstract class Fence {
  /** The number of the last batch, as far as this process knows. */
  abstract readonly batches: number;

  abstract claim(session: Connection, engine: Pick<Engine, 'abortTransactions' | 'exclusive'>): Promise<Checkpoint>;

  /** Begins the transaction, and locks the checkpoint. With `advance` it is a batch's, whose number it returns. */
  abstract lock(advance?: Advance): Script<number>;

  /**
   * Updates the checkpoint again, and commits. That proves that the first update still stands, which it would not if the
   * server had aborted the transaction and begun another in between.
   */
  abstract commit(state: StateChanges): Script;

  /** Fails unless the lock still stands. */
  abstract prove(): Script;

  /** Whether another writer has since changed the notes that this one works from. Only a group has such writers. */
  isOutdated?(): Script<boolean>;

  /** Commits notes alone. */
  *fenced(state: StateChanges): Script {
    yield* this.lock();
    yield* this.commit(state);
  }
}

/** The fence of a pipeline's one writer: the owner, the epoch and the position must be as it left them. */
export class SoleFence extends Fence {
  readonly #table: CheckpointTable;
  readonly #owner: string;
  /** The row as this process last left it, and as the open transaction will. */
  #held: Row | null = null;
  #next = UNCLAIMED;

  constructor(table: CheckpointTable, owner: string) {
    super();
    this.#table = table;
    this.#owner = owner;
  }

  get batches(): number {
    return this.#held?.batches ?? 0;
  }

  /** An older owner with a lower epoch has not replaced this process: the target has been rewound, as by a failover. */
  async claim(session: Connection, engine: Pick<Engine, 'abortTransactions'>): Promise<Checkpoint> {
    const [table, owner, held] = [this.#table, this.#owner, this.#held];
    const transaction = table.own.transactionName;
    // A replaced process must find that out before it aborts anything of its successor's.
    const row = await perform(session, table.row());
    if (row && held && row.owner !== owner && row.epoch >= held.epoch) throw table.replaced();
    await engine.abortTransactions(session, transaction);
    const only = held ? `t."OWNER_ID" = ${table.own.text(owner)} OR t."EPOCH" < ${held.epoch}` : undefined;
    const checkpoint = await perform(session, table.claim({ transaction, owner, above: held?.epoch ?? 0, only }));
    this.#held = checkpoint;
    return checkpointOf(checkpoint);
  }

  *lock(advance?: Advance): Script<number> {
    const { own } = this.#table;
    const held = this.#held ?? UNCLAIMED;
    this.#next = { ...held, ...advance, batches: held.batches + (advance ? 1 : 0), revision: held.revision + 1 };
    const position = `"SOURCE_POSITION" ${held.position === null ? 'IS NULL' : `= ${own.text(held.position)}`}`;
    yield* each(own.dialect.begin(own.transactionName));
    yield* this.#update(`"REVISION" = ${this.#next.revision}`, `"REVISION" = ${held.revision} AND ${position}`);
    return this.#next.batches;
  }

  *commit(state: StateChanges): Script {
    yield* this.#table.writeState(state);
    yield* this.#update(this.#table.assignments(this.#next), `"REVISION" = ${this.#next.revision}`);
    if (yield* this.#table.commit(`${this.#mine} AND "REVISION" = ${this.#next.revision}`)) this.#held = this.#next;
  }

  prove(): Script {
    const revision = `"REVISION" = ${this.#next.revision}`;
    return this.#update(revision, revision);
  }

  get #mine(): string {
    return `"OWNER_ID" = ${this.#table.own.text(this.#owner)} AND "EPOCH" = ${this.#next.epoch}`;
  }

  *#update(assignments: string, condition: string): Script {
    if (!(yield* this.#table.update(assignments, `${this.#mine} AND ${condition}`))) throw this.#table.moved();
  }
}

export function checkpointOf({ owner: _, revision: __, ...checkpoint }: Checkpoint & Row): Checkpoint {
  return checkpoint;
}
