import type { Notes } from '../core/event.ts';

const NOTE = 'followed:';

/**
 * The tables that firn copied and has followed change for change ever since. Only there is an insert known to be new.
 * Snowflake enforces no keys, so a wrong guess would duplicate rows in silence: any doubt takes a table off the list.
 */
export class Followed {
  readonly #tables = new Set<string>();
  readonly #changed = new Set<string>();

  constructor(notes: Notes) {
    for (const key of notes.keys()) if (key.startsWith(NOTE)) this.#tables.add(key.slice(NOTE.length));
  }

  has(layoutId: string): boolean {
    return this.#tables.has(layoutId);
  }

  set(layoutId: string, followed: boolean): void {
    if (followed === this.has(layoutId)) return;
    if (followed) this.#tables.add(layoutId);
    else this.#tables.delete(layoutId);
    this.#changed.add(layoutId);
  }

  clear(): void {
    for (const id of [...this.#tables]) this.set(id, false);
  }

  note(notes: Map<string, string | null>): void {
    for (const id of this.#changed) notes.set(NOTE + id, this.has(id) ? 'true' : null);
    this.#changed.clear();
  }
}
