import type { Copy } from '../batch/table.ts';
import type { State } from '../core/event.ts';
import { type KeptShadow, keptShadows, shadowKey } from '../core/kept-shadow.ts';

interface OpenCopy {
  readonly copy: Copy;
  /** The source table's id, if the copy can resume. */
  readonly source?: string;
}

/** The copies that have begun and are not published, by name. Those that can resume are stored with each batch. */
export class OpenCopies {
  readonly #open = new Map<string, OpenCopy>();
  /** The entries as the target has them once every rolled batch has committed. */
  #stored = new Map<string, string>();

  constructor(state: State, newShadowId: () => string) {
    for (const { source, copy: name, shadow, rows, revisions, holes } of keptShadows(state)) {
      this.#open.set(name, { source, copy: { shadow, shadowRows: rows, revisions, holes: new Set(holes) } });
    }
    this.#stored = this.#entries();
    // A process that has been replaced may still create the table of a shadow that has no rows, and so empty it.
    for (const { copy } of this.#open.values()) {
      if (copy.shadowRows === 0) copy.shadow = { ...copy.shadow, id: newShadowId() };
    }
  }

  get(name: string): Copy | undefined {
    return this.#open.get(name)?.copy;
  }

  begin(name: string, copy: Copy, source: string | undefined): void {
    this.#open.set(name, { copy, source });
  }

  end(name: string): void {
    this.#open.delete(name);
  }

  /** Forgets the resumable copies of a source table, and returns them. */
  discard(source: string): Copy[] {
    const discarded = [...this.#open].filter(([, open]) => open.source === source);
    for (const [name] of discarded) this.#open.delete(name);
    return discarded.map(([, { copy }]) => copy);
  }

  /** Adds the entries that have changed. Call it once the batch's rows have been counted into their shadows. */
  store(state: Map<string, string | null>): void {
    const entries = this.#entries();
    for (const key of this.#stored.keys()) if (!entries.has(key)) state.set(key, null);
    for (const [key, value] of entries) if (value !== this.#stored.get(key)) state.set(key, value);
    this.#stored = entries;
  }

  #entries(): Map<string, string> {
    const entries = new Map<string, string>();
    for (const [name, { source, copy }] of this.#open) {
      if (source === undefined) continue;
      const { shadow, shadowRows: rows, revisions, holes } = copy;
      const kept: KeptShadow = { source, copy: name, shadow, rows, revisions, holes: [...holes] };
      entries.set(shadowKey(shadow.id), JSON.stringify(kept));
    }
    return entries;
  }
}
