import type { State } from '../core/event.ts';

const STATE_KEY = 'followed:';

/**
 * The tables that firn copied and has followed change for change ever since. Only there is an insert known to be new.
 * Snowflake enforces no keys, so a wrong guess would duplicate rows in silence: any doubt takes a table off the list.
 */
export class KnownNewTables {
  readonly #tables = new Set<string>();
  readonly #changed = new Set<string>();

  constructor(state: State) {
    for (const key of state.keys()) if (key.startsWith(STATE_KEY)) this.#tables.add(key.slice(STATE_KEY.length));
  }

  has(targetTableId: string): boolean {
    return this.#tables.has(targetTableId);
  }

  set(targetTableId: string, isKnownNew: boolean): void {
    if (isKnownNew === this.has(targetTableId)) return;
    if (isKnownNew) this.#tables.add(targetTableId);
    else this.#tables.delete(targetTableId);
    this.#changed.add(targetTableId);
  }

  clear(): void {
    for (const id of [...this.#tables]) this.set(id, false);
  }

  /** Adds what has changed since the last call to a batch's state entries. */
  store(state: Map<string, string | null>): void {
    for (const id of this.#changed) state.set(STATE_KEY + id, this.has(id) ? 'true' : null);
    this.#changed.clear();
  }
}
