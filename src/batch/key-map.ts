import type { Key } from './key.ts';

/** Numbers that differ only in these bits get neighbouring slots, which share a line of the CPU's cache. */
const RUN = 16;
const FIRST_SLOTS = 2 * RUN;

/**
 * Holds items by their keys, in the order in which they were added. It stands in for a `Map`, which scatters
 * consecutive numbers all over its memory, and so takes three times as long for the commonest kind of key.
 */
export class KeyMap<Item extends { readonly key: Key }> {
  readonly items: Item[] = [];
  #byText: Map<string, Item> | undefined;
  /** Open addressing, at most half full. A slot has 0, or one more than an index into `items`. */
  #slots = new Int32Array(FIRST_SLOTS);
  #numbers = 0;

  get(key: Key): Item | undefined {
    if (typeof key === 'string') return this.#byText?.get(key);
    const held = this.#slots[this.#slotOf(key)] as number;
    return held === 0 ? undefined : this.items[held - 1];
  }

  /** No item may have its key yet. */
  add(item: Item): void {
    const { key } = item;
    const count = this.items.push(item);
    if (typeof key === 'string') {
      this.#byText ??= new Map();
      this.#byText.set(key, item);
    } else if (++this.#numbers * 2 > this.#slots.length) this.#grow();
    else this.#slots[this.#slotOf(key)] = count;
  }

  #grow(): void {
    const { items } = this;
    this.#slots = new Int32Array(this.#slots.length * 4);
    for (let index = 0; index < items.length; index++) {
      const { key } = items[index] as Item;
      if (typeof key === 'number') this.#slots[this.#slotOf(key)] = index + 1;
    }
  }

  /** The slot that has the key, or else the empty one where it belongs. */
  #slotOf(key: number): number {
    const slots = this.#slots;
    const mask = slots.length - 1;
    const mixed = Math.imul((key / RUN) ^ Math.imul(key / 2 ** 36, 0x85ebca6b), 0x9e3779b1);
    // A step of one would have to pass the whole run that is in the way. An odd step still reaches every slot.
    for (let slot = ((mixed >>> Math.clz32(mask)) + (key & (RUN - 1))) & mask; ; slot = (slot + RUN + 1) & mask) {
      const held = slots[slot] as number;
      if (held === 0 || (this.items[held - 1] as Item).key === key) return slot;
    }
  }
}
