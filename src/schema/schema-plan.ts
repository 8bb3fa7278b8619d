import type { DdlStep, SchemaWork } from '../core/batch.ts';
import type { Notes } from '../core/event.ts';
import type { Layout, Slot, TableName, TargetRules } from '../core/target-table.ts';
import { diffLayouts } from './diff.ts';
import { identity } from './names.ts';

const NOTE = 'layout:';

export function storedLayouts(notes: Notes): Layout[] {
  return [...notes].flatMap(([key, value]) => (key.startsWith(NOTE) ? [JSON.parse(value) as Layout] : []));
}

/** Every layout of a pipeline as it is planned, and how the target differs from that until the next batch. */
export class Layouts {
  readonly #rules: TargetRules;
  readonly #planned = new Map<string, Layout>();
  /** For each layout changed since the last drain, what the target has: null if no table yet. */
  readonly #actual = new Map<string, Layout | null>();
  readonly #doomed = new Set<string>();
  /** Names that planned DDL gives up. The target may still show a table there while an earlier batch is in flight. */
  readonly #vacated = new Set<string>();

  constructor(notes: Notes, rules: TargetRules) {
    this.#rules = rules;
    for (const layout of storedLayouts(notes)) this.#planned.set(layout.id, layout);
  }

  get(id: string): Layout {
    const layout = this.#planned.get(id);
    if (!layout) throw new Error(`no layout ${id}`);
    return layout;
  }

  /** The layout as the next batch's rows will find it: a column that it drops is there until it has committed. */
  duringBatch(id: string): Layout {
    const [layout, actual] = [this.get(id), this.#actual.get(id)];
    const leaving = (slot: Slot, index: number) =>
      slot.state === 'dropped' && actual?.slots[index]?.state !== 'dropped';
    if (actual === undefined || !layout.slots.some(leaving)) return layout;
    return {
      ...layout,
      slots: layout.slots.map((slot, index) => (leaving(slot, index) ? { ...slot, state: 'retired' } : slot)),
    };
  }

  has(id: string): boolean {
    return this.#planned.has(id);
  }

  find(test: (layout: Layout) => boolean): Layout | undefined {
    for (const layout of this.#planned.values()) if (test(layout)) return layout;
    return undefined;
  }

  named(name: TableName): Layout | undefined {
    const wanted = identity(name, this.#rules);
    const lower = name.name.toLowerCase();
    return this.find(
      (layout) => layout.name.name.toLowerCase() === lower && identity(layout.name, this.#rules) === wanted,
    );
  }

  isVacated(name: TableName): boolean {
    return this.#vacated.has(identity(name, this.#rules));
  }

  /** Its table will be created with the next batch. */
  isNew(id: string): boolean {
    return this.#actual.get(id) === null;
  }

  /** Records what the target was found to have, which asks for no DDL. */
  observe(layout: Layout, exists: boolean): void {
    this.#planned.set(layout.id, layout);
    this.#actual.set(layout.id, exists ? layout : null);
  }

  /** Returns the layout in force: the old object if nothing differs, so that what is cached for it stays valid. */
  plan(layout: Layout): Layout {
    const old = this.get(layout.id);
    if (JSON.stringify(old) === JSON.stringify(layout)) return old;
    if (!this.#actual.has(layout.id)) this.#actual.set(layout.id, old);
    if (old.name !== layout.name) this.#vacated.add(identity(old.name, this.#rules));
    this.#planned.set(layout.id, layout);
    return layout;
  }

  /** Takes back a table that has not been created yet. */
  forget(id: string): void {
    this.#planned.delete(id);
    this.#actual.delete(id);
  }

  /** Drops its table once the next batch has committed, unless `spare` is called first. */
  doom(id: string): void {
    this.#doomed.add(id);
  }

  spare(id: string): void {
    this.#doomed.delete(id);
  }

  /** The DDL for the next batch, and the notes that commit with its rows. */
  drain(): { schema: SchemaWork; notes: Map<string, string | null> } {
    const transitions = [...this.#actual].map(([id, from]) => ({ from, to: this.get(id) }));
    const before = diffLayouts(transitions, this.#rules);
    const changed = new Map<string, string | null>(transitions.map(({ to }) => [NOTE + to.id, JSON.stringify(to)]));
    const after = transitions.flatMap(({ from, to }) =>
      to.slots.flatMap((slot, index): DdlStep[] => {
        const dropped = slot.state === 'dropped' && from?.slots[index]?.state !== 'dropped';
        return dropped ? [{ kind: 'dropColumn', table: to.name, column: slot.name }] : [];
      }),
    );
    // A new key counts only from the commit of the rows, so that a replay meets the change, and its check, again.
    const intent = new Map(
      before.length
        ? transitions.map(({ from, to }) => [NOTE + to.id, JSON.stringify({ ...to, key: from?.key ?? to.key })])
        : [],
    );
    const notes = new Map([...changed].filter(([key, value]) => intent.get(key) !== value));
    for (const id of this.#doomed) {
      const { name } = this.get(id);
      after.push({ kind: 'dropTable', table: name });
      notes.set(NOTE + id, null);
      this.#vacated.add(identity(name, this.#rules));
      this.#planned.delete(id);
    }
    this.#actual.clear();
    this.#doomed.clear();
    return { schema: { before, intent, after }, notes };
  }
}
