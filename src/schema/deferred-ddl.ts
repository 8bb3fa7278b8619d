import type { DdlStep, StateChanges } from '../core/batch.ts';
import type { State } from '../core/event.ts';
import { displayName, type TargetTable } from '../core/target-table.ts';

const STATE_KEY = 'ddl:deferred:';

/** The entry that holds the steps which the target has refused for one table. Null removes it. */
export function deferredDdlEntry(targetTableId: string, steps: readonly DdlStep[] | null): [string, string | null] {
  return [STATE_KEY + targetTableId, steps && JSON.stringify(steps)];
}

/**
 * Whether the other tables can go on while this step is left undone. Not so for a table's new name, which frees the old
 * one for another table, or for a drop, which may be all that is left to do to a table.
 */
export function isDeferrable({ kind }: DdlStep): boolean {
  return kind === 'createTable' || kind === 'addColumn' || kind === 'retypeColumn' || kind === 'renameColumn';
}

export function isStepOf(step: DdlStep, { name }: TargetTable): boolean {
  return displayName(step.table) === displayName(name);
}

/**
 * The DDL that the target has refused, by table. Such a table's stored definition is what it will be after those steps,
 * so they go at the head of the next batch that uses the table.
 */
export class DeferredDdl {
  readonly #waiting = new Map<string, readonly DdlStep[]>();
  #due: DdlStep[] = [];
  #settled = new Map<string, string | null>();

  constructor(state: State) {
    for (const [key, value] of state) {
      if (key.startsWith(STATE_KEY)) this.#waiting.set(key.slice(STATE_KEY.length), JSON.parse(value));
    }
  }

  /** Has the next batch run the table's steps. Returns false if it has none. */
  schedule(targetTableId: string): boolean {
    const steps = this.#waiting.get(targetTableId);
    this.#due.push(...(steps ?? []));
    this.discard(targetTableId);
    return steps !== undefined;
  }

  discard(targetTableId: string): void {
    if (this.#waiting.delete(targetTableId)) this.#settled.set(...deferredDdlEntry(targetTableId, null));
  }

  /** The steps for the next batch, and the entries that take them off this list. */
  drain(): { steps: DdlStep[]; entries: StateChanges } {
    const drained = { steps: this.#due, entries: this.#settled };
    this.#due = [];
    this.#settled = new Map();
    return drained;
  }
}
