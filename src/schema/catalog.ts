import type { Rekey } from '../core/batch.ts';
import { FirnError } from '../core/error.ts';
import type { Notes } from '../core/event.ts';
import type { Log } from '../core/log.ts';
import { qualifiedName, type Table } from '../core/table.ts';
import { displayName, type Layout, type Slot } from '../core/target-table.ts';
import { Binding, type BindingHooks } from './binding.ts';
import { planColumns } from './columns.ts';
import { Placement, type TargetReader } from './placement.ts';
import { Layouts } from './schema-plan.ts';
import { requireFitToSplit } from './split.ts';

export interface SchemaPolicy {
  readonly createsTables: boolean;
  readonly dropsColumns: boolean;
  readonly dropsTables: boolean;
  /** A setting promises that every update carries the whole row. */
  readonly wholeImages: boolean;
}

export interface CatalogHooks extends Pick<BindingHooks, 'onBadValue'> {
  /** A table that the target already has is about to change. It may throw to prevent that. */
  onChange(table: string, changes: readonly string[]): void;
  /** The key changes, in a way that the rows already there may not suit. */
  onRekey?(layoutId: string, demands: Pick<Rekey, 'filled' | 'unique'>): void;
}

/** Binds each version of a source table to a target table, and plans the DDL that makes the target fit. */
export class Catalog {
  readonly layouts: Layouts;
  readonly #placement: Placement;
  readonly #target: TargetReader;
  readonly #policy: SchemaPolicy;
  readonly #hooks: CatalogHooks;
  readonly #log: Log;
  readonly #bindings = new WeakMap<Table, Binding>();
  readonly #adopted = new Set<string>();

  constructor(notes: Notes, target: TargetReader, policy: SchemaPolicy, hooks: CatalogHooks, log: Log) {
    this.layouts = new Layouts(notes, target.rules);
    this.#placement = new Placement(this.layouts, target, log);
    this.#target = target;
    this.#policy = policy;
    this.#hooks = hooks;
    this.#log = log;
  }

  /** The binding of a table that has been met before. */
  bound(table: Table): Binding | undefined {
    const binding = this.#bindings.get(table);
    if (!binding || !this.layouts.has(binding.layout.id)) return undefined;
    const layout = this.layouts.get(binding.layout.id);
    if (layout === binding.layout) return binding;
    if (binding.slotOf.some((slot) => layout.slots[slot]?.state === 'dropped')) return undefined;
    return this.#remember(table, layout, binding.slotOf, binding.key);
  }

  /** Null for a table with no known columns that the target lacks too, as when a trail opens with its truncate. */
  async bind(table: Table, replacing: boolean): Promise<Binding | null> {
    const placed = await this.#placement.place(table, replacing);
    const { id } = placed.layout;
    const name = displayName(placed.layout.name);
    const isNew = this.layouts.isNew(id);
    if (isNew && table.columns.length === 0 && placed.layout.slots.length === 0) {
      this.layouts.forget(id);
      return null;
    }
    if (placed.adopted) this.#adopted.add(id);
    if (isNew && !this.#policy.createsTables) throw new FirnError('TABLE_NOT_CREATED', `${name} does not exist`);

    const mode = table.target?.mode ?? 'merge';
    if (mode !== placed.layout.mode && placed.layout.mode !== 'merge' && !isNew) {
      throw new FirnError(
        'MODE_UNFIT',
        `${name} was filled in mode ${placed.layout.mode}, and cannot change to ${mode}`,
      );
    }
    const range = table.target?.range;
    const dropsColumns = this.#policy.dropsColumns && !range;
    const plan = planColumns({ ...placed.layout, mode, range }, table, this.#target.rules, dropsColumns);
    const key = keyOf(table, plan.layout, plan.slotOf);
    if (key.length === 0 && (mode === 'softDelete' || mode === 'history')) {
      throw new FirnError('MODE_UNFIT', `${qualifiedName(table)} has no key, which mode ${mode} needs`);
    }

    requireFitToSplit(table, placed, { ...plan.layout, key });

    const changes = [...plan.changes];
    if (placed.renamedFrom) changes.unshift(`renamed from ${displayName(placed.renamedFrom)}`);
    const rekeyed = placed.layout.slots.length > 0 && String(key) !== String(placed.layout.key);
    if (rekeyed && placed.layout.feeds.length === 1) {
      changes.push(`the key is now (${key.map((slot) => plan.layout.slots[slot]?.name).join(', ')})`);
    }
    if (placed.displaces) this.#hooks.onChange(name, ['another source table has taken its name']);
    else if (changes.length > 0 && !isNew) this.#hooks.onChange(name, changes);
    for (const warning of [...plan.warnings, ...collations(plan.layout, key)]) this.#log.warn({ table: name }, warning);

    // A source that enforces its key copies the table again when such a column needs filling.
    const gained = key.filter((slot) => plan.layout.slots[slot]?.late && !placed.layout.key.includes(slot));
    const filled = table.keyEnforced || replacing ? [] : gained;
    const unique = rekeyed && mode === 'softDelete' ? key : [];
    if (filled.length + unique.length > 0) this.#hooks.onRekey?.(id, { filled, unique });

    const complete = plan.layout.complete || table.shape !== 'fragment';
    const logKey = table.target?.logKey?.map((column) => plan.slotOf[column] as number);
    return this.#remember(table, this.layouts.plan({ ...plan.layout, key, logKey, complete }), plan.slotOf, key);
  }

  /** Whether the table was there before firn, and has rows. Asked once, when firn first meets it. */
  async hasForeignRows(layout: Layout): Promise<boolean> {
    return this.#adopted.delete(layout.id) && (await this.#target.hasRows(layout.name, layout));
  }

  /** The next `bind` of this table reads the target's definition again. */
  doubt(table: Table): void {
    this.#placement.doubt(table);
    this.#bindings.delete(table);
  }

  drop(table: Table): void {
    const layout = this.#placement.of(table);
    if (!layout) return;
    const last = layout.feeds.length === 1;
    const drops = last && this.#policy.dropsTables && !layout.range;
    this.#hooks.onChange(displayName(layout.name), [
      `${qualifiedName(table)} is gone from the source, and is ${drops ? 'dropped' : 'kept'}`,
    ]);
    this.#placement.release(layout, table);
    this.#bindings.delete(table);
    if (drops) this.layouts.doom(layout.id);
  }

  #remember(table: Table, layout: Layout, slotOf: readonly number[], key: readonly number[]): Binding {
    const binding = new Binding({ table, layout, slotOf, key }, this.#target.rules, this.#policy.wholeImages, {
      onBadValue: this.#hooks.onBadValue,
      onOutgrown: (index, type) => {
        const current = this.layouts.get(layout.id);
        this.layouts.plan({
          ...current,
          slots: current.slots.with(index, { ...(current.slots[index] as Slot), type }),
        });
      },
    });
    this.#bindings.set(table, binding);
    return binding;
  }
}

/** The source's key; failing that the target's primary key; failing that the key the source gave before. */
function keyOf(table: Table, layout: Layout, slotOf: readonly number[]): number[] {
  if (table.key) return table.key.map((column) => slotOf[column] as number);
  if (layout.primaryKey.length === 0) return [...layout.key];
  const key = layout.primaryKey.map((name) => layout.slots.findIndex((slot) => slot.name === name));
  return key.includes(-1) ? [] : key;
}

/** Only a warning, as the source may compare its keys in the same way. */
function collations({ slots }: Layout, key: readonly number[]): string[] {
  return slots
    .filter(({ type }, slot) => key.includes(slot) && type.kind === 'text' && type.collated)
    .map(({ name }) => `key column ${name} has a collation; rows whose keys are equal under it overwrite each other`);
}
