import { FirnError } from '../core/error.ts';
import type { Column, Table, TableMode, ValueType } from '../core/table.ts';
import {
  DELETED_COLUMN,
  displayName,
  type MappedColumn,
  type TargetColumn,
  type TargetRules,
  type TargetTable,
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
  readonly targetTable: TargetTable;
  /** The slot of each source column. */
  readonly ordinalOf: readonly number[];
  /** What changed, in words. */
  readonly changes: readonly string[];
  readonly warnings: readonly string[];
}

/** Brings a layout's columns in line with one version of a source table. */
export function planColumns(
  targetTable: TargetTable,
  table: Table,
  rules: TargetRules,
  dropsColumns: boolean,
): ColumnPlan {
  return new ColumnPlanner(targetTable, table, rules).plan(dropsColumns);
}

class ColumnPlanner {
  readonly #targetTable: TargetTable;
  readonly #table: Table;
  readonly #rules: TargetRules;
  readonly #mappedColumns: MappedColumn[];
  #extras: readonly TargetColumn[];
  readonly #changes: string[] = [];
  readonly #warnings: string[] = [];
  /** Column ids mean something only within one source table. */
  readonly #tracksIds: boolean;

  constructor(targetTable: TargetTable, table: Table, rules: TargetRules) {
    this.#targetTable = targetTable;
    this.#table = table;
    this.#rules = rules;
    this.#mappedColumns = [...targetTable.mappedColumns];
    this.#extras = targetTable.extras;
    this.#tracksIds = targetTable.sources.length === 1;
  }

  plan(dropsColumns: boolean): ColumnPlan {
    const { columns } = this.#table;
    const found = this.#match();
    // Old names are given up before new ones are taken, so that two columns can swap.
    const renamed = columns.flatMap((column, index) => {
      const ordinal = found[index];
      return ordinal !== undefined && this.#place(ordinal).source?.name !== column.name ? [{ column, ordinal }] : [];
    });
    const oldNames = renamed.map(({ ordinal }) => this.#place(ordinal).name);
    for (const { ordinal } of renamed) this.#update(ordinal, { name: '' });
    if (this.#table.shape === 'declared' && !this.#table.interleaved && this.#tracksIds && !this.#targetTable.mixed)
      this.#retire(new Set(found), dropsColumns);
    for (const [index, { column, ordinal }] of renamed.entries()) {
      const name = this.#freeName(column);
      this.#update(ordinal, { name });
      if (name !== oldNames[index]) this.#changes.push(`column ${oldNames[index]} is now ${name}`);
    }
    const ordinalOf = this.#adopt(found).map((ordinal, index) => {
      const column = columns[index] as Column;
      return ordinal === undefined ? this.#add(column) : this.#follow(ordinal, column);
    });
    this.#addModeColumns();
    const targetTable = { ...this.#targetTable, mappedColumns: this.#mappedColumns, extras: this.#extras };
    return { targetTable, ordinalOf, changes: this.#changes, warnings: this.#warnings };
  }

  #match(): (number | undefined)[] {
    const live = [...this.#mappedColumns.entries()].filter(
      ([, mappedColumn]) => mappedColumn.source && mappedColumn.state !== 'dropped',
    );
    const byId = new Map(live.map(([index, mappedColumn]) => [mappedColumn.source?.id, index]));
    const byName = new Map(live.map(([index, mappedColumn]) => [mappedColumn.source?.name, index]));
    return this.#table.columns.map((column) => {
      if (this.#tracksIds && column.id !== undefined && byId.has(column.id)) return byId.get(column.id);
      const ordinal = byName.get(column.name);
      const another = ordinal !== undefined && column.id !== undefined && this.#place(ordinal).source?.id !== undefined;
      return another && this.#tracksIds ? undefined : ordinal;
    });
  }

  /** Lets new source columns take the target's own columns of the same name: exact spellings first, then any case. */
  #adopt(found: readonly (number | undefined)[]): (number | undefined)[] {
    const ordinals = [...found];
    const { columns } = this.#table;
    for (const anyCase of [false, true]) {
      for (const [index, column] of columns.entries()) {
        if (ordinals[index] !== undefined || (anyCase && column.verbatim && !this.#rules.ignoresCase)) continue;
        const name = columnName(column.name, column.verbatim, this.#rules);
        const same = (other: TargetColumn) =>
          anyCase ? other.name.toUpperCase() === name.toUpperCase() : other.name === name || other.name === column.name;
        const extra = this.#extras.find(same);
        if (extra) ordinals[index] = this.#take(extra, { source: sourceOf(column) });
        else if (anyCase && !this.#tracksIds) {
          const shared = this.#mappedColumns.findIndex(
            (mappedColumn, at) => mappedColumn.source && !ordinals.includes(at) && same(mappedColumn),
          );
          if (shared >= 0) ordinals[index] = shared;
        }
      }
    }
    return ordinals;
  }

  #take(extra: TargetColumn, rest: Partial<MappedColumn>): number {
    this.#extras = this.#extras.filter((other) => other !== extra);
    return this.#mappedColumns.push({ ...extra, owned: false, ...rest }) - 1;
  }

  #retire(found: ReadonlySet<number | undefined>, drop: boolean): void {
    for (const [index, mappedColumn] of this.#mappedColumns.entries()) {
      if (!mappedColumn.source || found.has(index) || mappedColumn.state === 'dropped' || (mappedColumn.state && !drop))
        continue;
      this.#update(index, { state: drop ? 'dropped' : 'retired' });
      this.#changes.push(`column ${mappedColumn.name} is gone from the source, and is ${drop ? 'dropped' : 'kept'}`);
    }
  }

  #add(column: Column): number {
    const name = this.#freeName(column);
    const type = this.#rules.typeFor(column.type);
    this.#changes.push(`new column ${name} ${type.sql}`);
    return (
      this.#mappedColumns.push({
        name,
        type,
        source: sourceOf(column),
        owned: true,
        late: this.#targetTable.mappedColumns.length > 0 || undefined,
      }) - 1
    );
  }

  #follow(index: number, column: Column): number {
    const mappedColumn = this.#place(index);
    const was = mappedColumn.source?.type ?? column.type;
    if (mappedColumn.state && column.id === undefined) {
      this.#warnings.push(
        `column ${mappedColumn.name} is back at the source; rows from before it went keep their old values`,
      );
    }
    if (column.type.kind === 'unknown') {
      this.#update(index, { source: { ...sourceOf(column), type: was }, state: undefined });
      return index;
    }
    const wanted = this.#rules.typeFor(column.type);
    const redeclared = !column.inferred && this.#tracksIds && JSON.stringify(was) !== JSON.stringify(column.type);
    let type = mappedColumn.type;
    if (mappedColumn.owned && was.kind === 'unknown') type = wanted;
    else if (mappedColumn.owned || (redeclared && was.kind !== 'unknown'))
      type = widen(mappedColumn.type, wanted, this.#rules);
    if (!sameType(type, mappedColumn.type)) {
      // Changing its kind or scale means a new column, which would not have the policy.
      if (mappedColumn.masked && !widensInPlace(mappedColumn.type, type)) {
        const column = `column ${mappedColumn.name} of ${displayName(this.#targetTable.name)}`;
        throw new FirnError('SCHEMA_CONFLICT', `${column} has a masking policy, and would have to become ${type.sql}`);
      }
      // A decimal key is stored without its trailing zeros, so as text it would no longer match the source's spelling.
      const fractional = mappedColumn.type.kind === 'decimal' && mappedColumn.type.scale > 0;
      if (fractional && type.kind === 'text' && column.inferred && this.#targetTable.key.includes(index)) {
        const table = displayName(this.#targetTable.name);
        throw new FirnError(
          'SCHEMA_CONFLICT',
          `key column ${mappedColumn.name} of ${table} holds fractions, and now gets text`,
        );
      }
      if (was.kind !== 'unknown')
        this.#changes.push(`column ${mappedColumn.name} widens from ${mappedColumn.type.sql} to ${type.sql}`);
    } else if (redeclared && was.kind !== 'unknown' && !this.#targetTable.mixed) {
      this.#changes.push(`column ${mappedColumn.name} has a new type at the source, and stays ${type.sql}`);
    }
    this.#update(index, { type, source: sourceOf(column), state: undefined });
    return index;
  }

  #addModeColumns(): void {
    for (const [name, type] of MODE_COLUMNS[this.#targetTable.mode]) {
      if (this.#mappedColumns.some((mappedColumn) => mappedColumn.name === name && !mappedColumn.source)) continue;
      const extra = this.#extras.find((other) => other.name.toUpperCase() === name);
      if (extra) this.#take(extra, { name });
      else {
        // The default is for rows that are there already.
        const fallback = name === DELETED_COLUMN ? 'FALSE' : undefined;
        this.#mappedColumns.push({ name, type: this.#rules.typeFor(type), default: fallback, owned: true });
      }
    }
  }

  /** A name for a column. One that the source has dropped gives way; otherwise the newcomer gets a substitute. */
  #freeName(column: Column): string {
    const name = columnName(column.name, column.verbatim, this.#rules);
    const same = (other: TargetColumn) => identity(other.name, this.#rules) === identity(name, this.#rules);
    const holder = this.#mappedColumns.findIndex(same);
    const reserved = MODE_COLUMNS[this.#targetTable.mode].some(([own]) => own === name.toUpperCase());
    let free = name;
    if (holder >= 0 && this.#place(holder).state) {
      this.#update(holder, { name: substitute(name, `${name}:${holder}`) });
    } else if (holder >= 0 || reserved || this.#extras.some(same)) {
      free = substitute(name, column.name);
    }
    if (free.toUpperCase() !== column.name.toUpperCase()) {
      this.#warnings.push(`column ${JSON.stringify(column.name)} is stored as ${free}`);
    }
    return free;
  }

  #place(index: number): MappedColumn {
    return this.#mappedColumns[index] as MappedColumn;
  }

  #update(index: number, change: Partial<MappedColumn>): void {
    this.#mappedColumns[index] = { ...this.#place(index), ...change };
  }
}

function sourceOf(column: Column): NonNullable<MappedColumn['source']> {
  return { name: column.name, id: column.id, type: column.type };
}
