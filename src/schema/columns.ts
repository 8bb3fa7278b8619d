import { FirnError } from '../core/error.ts';
import type { Column, Table, TableMode, ValueType } from '../core/table.ts';
import {
  DELETED_COLUMN,
  displayName,
  type Layout,
  type Slot,
  type TargetColumn,
  type TargetRules,
  VALID_FROM_COLUMN,
  VALID_TO_COLUMN,
  widensInPlace,
} from '../core/target-table.ts';
import { columnName, identity, substitute } from './names.ts';
import { sameType, widen } from './widen.ts';

const MODE_COLUMNS: Record<TableMode, readonly [string, ValueType][]> = {
  merge: [],
  append: [],
  softDelete: [[DELETED_COLUMN, { kind: 'boolean' }]],
  history: [
    [VALID_FROM_COLUMN, { kind: 'timestamptz' }],
    [VALID_TO_COLUMN, { kind: 'timestamptz' }],
  ],
};

export interface ColumnPlan {
  readonly layout: Layout;
  /** The slot of each source column. */
  readonly slotOf: readonly number[];
  /** What changed, in words. */
  readonly changes: readonly string[];
  readonly warnings: readonly string[];
}

/** Brings a layout's columns in line with one version of a source table. */
export function planColumns(layout: Layout, table: Table, rules: TargetRules, dropsColumns: boolean): ColumnPlan {
  return new ColumnPlanner(layout, table, rules).plan(dropsColumns);
}

class ColumnPlanner {
  readonly #layout: Layout;
  readonly #table: Table;
  readonly #rules: TargetRules;
  readonly #slots: Slot[];
  #extras: readonly TargetColumn[];
  readonly #changes: string[] = [];
  readonly #warnings: string[] = [];
  /** Column ids mean something only within one source table. */
  readonly #tracksIds: boolean;

  constructor(layout: Layout, table: Table, rules: TargetRules) {
    this.#layout = layout;
    this.#table = table;
    this.#rules = rules;
    this.#slots = [...layout.slots];
    this.#extras = layout.extras;
    this.#tracksIds = layout.feeds.length === 1;
  }

  plan(dropsColumns: boolean): ColumnPlan {
    const { columns } = this.#table;
    const found = this.#match();
    // Old names are given up before new ones are taken, so that two columns can swap.
    const renamed = columns.flatMap((column, index) => {
      const slot = found[index];
      return slot !== undefined && this.#slot(slot).source?.name !== column.name ? [{ column, slot }] : [];
    });
    const oldNames = renamed.map(({ slot }) => this.#slot(slot).name);
    for (const { slot } of renamed) this.#update(slot, { name: '' });
    if (this.#table.shape === 'declared' && !this.#table.interleaved && this.#tracksIds && !this.#layout.mixed)
      this.#retire(new Set(found), dropsColumns);
    for (const [index, { column, slot }] of renamed.entries()) {
      const name = this.#freeName(column);
      this.#update(slot, { name });
      if (name !== oldNames[index]) this.#changes.push(`column ${oldNames[index]} is now ${name}`);
    }
    const slotOf = this.#adopt(found).map((slot, index) => {
      const column = columns[index] as Column;
      return slot === undefined ? this.#add(column) : this.#follow(slot, column);
    });
    this.#addModeColumns();
    const layout = { ...this.#layout, slots: this.#slots, extras: this.#extras };
    return { layout, slotOf, changes: this.#changes, warnings: this.#warnings };
  }

  #match(): (number | undefined)[] {
    const live = [...this.#slots.entries()].filter(([, slot]) => slot.source && slot.state !== 'dropped');
    const byId = new Map(live.map(([index, slot]) => [slot.source?.id, index]));
    const byName = new Map(live.map(([index, slot]) => [slot.source?.name, index]));
    return this.#table.columns.map((column) => {
      if (this.#tracksIds && column.id !== undefined && byId.has(column.id)) return byId.get(column.id);
      const slot = byName.get(column.name);
      const another = slot !== undefined && column.id !== undefined && this.#slot(slot).source?.id !== undefined;
      return another && this.#tracksIds ? undefined : slot;
    });
  }

  /** Lets new source columns take the target's own columns of the same name: exact spellings first, then any case. */
  #adopt(found: readonly (number | undefined)[]): (number | undefined)[] {
    const slots = [...found];
    const { columns } = this.#table;
    for (const anyCase of [false, true]) {
      for (const [index, column] of columns.entries()) {
        if (slots[index] !== undefined || (anyCase && column.verbatim && !this.#rules.ignoresCase)) continue;
        const name = columnName(column.name, column.verbatim, this.#rules);
        const same = (other: TargetColumn) =>
          anyCase ? other.name.toUpperCase() === name.toUpperCase() : other.name === name || other.name === column.name;
        const extra = this.#extras.find(same);
        if (extra) slots[index] = this.#take(extra, { source: sourceOf(column) });
        else if (anyCase && !this.#tracksIds) {
          const shared = this.#slots.findIndex((slot, at) => slot.source && !slots.includes(at) && same(slot));
          if (shared >= 0) slots[index] = shared;
        }
      }
    }
    return slots;
  }

  #take(extra: TargetColumn, rest: Partial<Slot>): number {
    this.#extras = this.#extras.filter((other) => other !== extra);
    return this.#slots.push({ ...extra, owned: false, ...rest }) - 1;
  }

  #retire(found: ReadonlySet<number | undefined>, drop: boolean): void {
    for (const [index, slot] of this.#slots.entries()) {
      if (!slot.source || found.has(index) || slot.state === 'dropped' || (slot.state && !drop)) continue;
      this.#update(index, { state: drop ? 'dropped' : 'retired' });
      this.#changes.push(`column ${slot.name} is gone from the source, and is ${drop ? 'dropped' : 'kept'}`);
    }
  }

  #add(column: Column): number {
    const name = this.#freeName(column);
    const type = this.#rules.typeFor(column.type);
    this.#changes.push(`new column ${name} ${type.sql}`);
    return (
      this.#slots.push({
        name,
        type,
        source: sourceOf(column),
        owned: true,
        late: this.#layout.slots.length > 0 || undefined,
      }) - 1
    );
  }

  #follow(index: number, column: Column): number {
    const slot = this.#slot(index);
    const was = slot.source?.type ?? column.type;
    if (slot.state && column.id === undefined) {
      this.#warnings.push(`column ${slot.name} is back at the source; rows from before it went keep their old values`);
    }
    if (column.type.kind === 'unknown') {
      this.#update(index, { source: { ...sourceOf(column), type: was }, state: undefined });
      return index;
    }
    const wanted = this.#rules.typeFor(column.type);
    const redeclared = !column.inferred && this.#tracksIds && JSON.stringify(was) !== JSON.stringify(column.type);
    let type = slot.type;
    if (slot.owned && was.kind === 'unknown') type = wanted;
    else if (slot.owned || (redeclared && was.kind !== 'unknown')) type = widen(slot.type, wanted, this.#rules);
    if (!sameType(type, slot.type)) {
      // Changing its kind or scale means a new column, which would not have the policy.
      if (slot.masked && !widensInPlace(slot.type, type)) {
        const column = `column ${slot.name} of ${displayName(this.#layout.name)}`;
        throw new FirnError('SCHEMA_CONFLICT', `${column} has a masking policy, and would have to become ${type.sql}`);
      }
      // A decimal key is stored without its trailing zeros, so as text it would no longer match the source's spelling.
      const fractional = slot.type.kind === 'decimal' && slot.type.scale > 0;
      if (fractional && type.kind === 'text' && column.inferred && this.#layout.key.includes(index)) {
        const table = displayName(this.#layout.name);
        throw new FirnError(
          'SCHEMA_CONFLICT',
          `key column ${slot.name} of ${table} holds fractions, and now gets text`,
        );
      }
      if (was.kind !== 'unknown') this.#changes.push(`column ${slot.name} widens from ${slot.type.sql} to ${type.sql}`);
    } else if (redeclared && was.kind !== 'unknown' && !this.#layout.mixed) {
      this.#changes.push(`column ${slot.name} has a new type at the source, and stays ${type.sql}`);
    }
    this.#update(index, { type, source: sourceOf(column), state: undefined });
    return index;
  }

  #addModeColumns(): void {
    for (const [name, type] of MODE_COLUMNS[this.#layout.mode]) {
      if (this.#slots.some((slot) => slot.name === name && !slot.source)) continue;
      const extra = this.#extras.find((other) => other.name.toUpperCase() === name);
      if (extra) this.#take(extra, { name });
      else {
        // The default is for rows that are there already.
        const fallback = name === DELETED_COLUMN ? 'FALSE' : undefined;
        this.#slots.push({ name, type: this.#rules.typeFor(type), default: fallback, owned: true });
      }
    }
  }

  /** A name for a column. One that the source has dropped gives way; otherwise the newcomer gets a substitute. */
  #freeName(column: Column): string {
    const name = columnName(column.name, column.verbatim, this.#rules);
    const same = (other: TargetColumn) => identity(other.name, this.#rules) === identity(name, this.#rules);
    const holder = this.#slots.findIndex(same);
    const reserved = MODE_COLUMNS[this.#layout.mode].some(([own]) => own === name.toUpperCase());
    let free = name;
    if (holder >= 0 && this.#slot(holder).state) {
      this.#update(holder, { name: substitute(name, `${name}:${holder}`) });
    } else if (holder >= 0 || reserved || this.#extras.some(same)) {
      free = substitute(name, column.name);
    }
    if (free.toUpperCase() !== column.name.toUpperCase()) {
      this.#warnings.push(`column ${JSON.stringify(column.name)} is stored as ${free}`);
    }
    return free;
  }

  #slot(index: number): Slot {
    return this.#slots[index] as Slot;
  }

  #update(index: number, change: Partial<Slot>): void {
    this.#slots[index] = { ...this.#slot(index), ...change };
  }
}

function sourceOf(column: Column): NonNullable<Slot['source']> {
  return { name: column.name, id: column.id, type: column.type };
}
