import type { SourceEvent, State } from '../core/event.ts';

export type Emit = (event: SourceEvent) => void;

const PREFIX = 'mapping:';

/** The key under which the checkpoint has one of the mapping's entries. */
export function mappingStateKey(key: string): string {
  return PREFIX + key;
}

/**
 * The mapping's state entries, which are stored with the checkpoint. Writes are held until the source transaction
 * commits, and then each changed key is emitted once.
 */
export class MappingState {
  readonly #committed: Map<string, string | null>;
  readonly #pending = new Map<string, string | null>();

  constructor(stored: State) {
    const ours = [...stored].filter(([key]) => key.startsWith(PREFIX));
    this.#committed = new Map(ours.map(([key, value]) => [key.slice(PREFIX.length), value]));
  }

  get(key: string): string | null {
    return (this.#pending.has(key) ? this.#pending.get(key) : this.#committed.get(key)) ?? null;
  }

  set(key: string, value: string | null): void {
    if (this.get(key) !== value) this.#pending.set(key, value);
  }

  /** Call this before passing the commit on, so that the entries are part of its transaction. */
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
