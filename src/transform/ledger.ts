import type { SourceEvent, State } from '../core/event.ts';

export type Emit = (event: SourceEvent) => void;

const PREFIX = 'mapping:';

/** What the mapping keeps in the target. However often an entry changes, a transaction carries one note for it. */
export class Ledger {
  readonly #committed: Map<string, string | null>;
  readonly #pending = new Map<string, string | null>();

  constructor(state: State) {
    const ours = [...state].filter(([key]) => key.startsWith(PREFIX));
    this.#committed = new Map(ours.map(([key, value]) => [key.slice(PREFIX.length), value]));
  }

  get(key: string): string | null {
    return (this.#pending.has(key) ? this.#pending.get(key) : this.#committed.get(key)) ?? null;
  }

  set(key: string, value: string | null): void {
    if (this.get(key) !== value) this.#pending.set(key, value);
  }

  /** Call before passing the commit on, so that the notes are part of its transaction. */
  commit(emit: Emit): void {
    if (this.#pending.size === 0) return;
    for (const [key, value] of this.#pending) {
      this.#committed.set(key, value);
      emit({ kind: 'state', key: PREFIX + key, value });
    }
    this.#pending.clear();
  }

  abort(): void {
    this.#pending.clear();
  }
}
