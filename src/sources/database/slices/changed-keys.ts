import type { SourceEvent, State } from '../../../core/event.ts';
import type { RowKey } from './keys.ts';

const PREFIX = 'changed-keys:';
/** Keys in one state entry. Only the last entry is ever written again. */
const PAGE = 250;

export const isChangedKeysEntry = (key: string): boolean => key.startsWith(PREFIX);

/** The keys whose rows have changed since they were copied. They are stored with the checkpoint. */
export class ChangedKeys {
  readonly #tableId: string;
  readonly #inOrder: RowKey[] = [];
  readonly #known = new Set<RowKey>();
  #savedCount: number;

  constructor(tableId: string, state: State = new Map()) {
    this.#tableId = tableId;
    for (let page = 0; state.has(this.#entryKey(page)); page++) {
      for (const key of state.get(this.#entryKey(page))?.split(' ') ?? []) this.add(key);
    }
    this.#savedCount = this.size;
  }

  get size(): number {
    return this.#inOrder.length;
  }

  /** The state entries that have been saved. */
  get entryKeys(): string[] {
    return Array.from({ length: Math.ceil(this.#savedCount / PAGE) }, (_, page) => this.#entryKey(page));
  }

  add(key: RowKey): void {
    if (this.#known.has(key)) return;
    this.#known.add(key);
    this.#inOrder.push(key);
  }

  *inGroups(size: number): Generator<RowKey[]> {
    for (let at = 0; at < this.size; at += size) yield this.#inOrder.slice(at, at + size);
  }

  /** Adds the entries that have gained keys. */
  save(events: SourceEvent[]): void {
    if (this.#savedCount === this.size) return;
    for (let page = Math.floor(this.#savedCount / PAGE); page * PAGE < this.size; page++) {
      const value = this.#inOrder.slice(page * PAGE, (page + 1) * PAGE).join(' ');
      events.push({ kind: 'state', key: this.#entryKey(page), value });
    }
    this.#savedCount = this.size;
  }

  #entryKey(page: number): string {
    return `${PREFIX}${page}:${this.#tableId}`;
  }
}
