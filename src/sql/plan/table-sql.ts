import type { Bound, Segment } from '../../core/batch.ts';
import { type Micros, timestampOf } from '../../core/event.ts';
import { DELETED_COLUMN, type Layout, type Slot, type TargetColumn, VALID_TO_COLUMN } from '../../core/target-table.ts';
import { type Dialect, quote } from '../engine.ts';

/** A column that statements write. In subqueries it goes by `alias`, which no user's name can collide with. */
export interface Written {
  readonly column: TargetColumn;
  readonly name: string;
  readonly alias: string;
  /** Its place in staged rows. Infinite for a column that only the target has, which every staged row lacks. */
  readonly slot: number;
}

/** Staged rows, as the alias `s`. */
export interface Staged extends Pick<Segment, 'width' | 'holes' | 'key' | 'nullKeys'> {
  readonly relation: string;
}

export const list = (parts: readonly string[]): string => parts.join(', ');
export const all = (conditions: readonly string[]): string => conditions.join(' AND ');
export const where = (conditions: readonly string[]): string => (conditions.length ? ` WHERE ${all(conditions)}` : '');

/** The pieces that every statement on one table is made from. The table's own alias is `t`. */
export class TableSql {
  readonly dialect: Dialect;
  readonly layout: Layout;
  readonly name: string;
  readonly columns: readonly Written[];

  constructor(dialect: Dialect, layout: Layout) {
    this.dialect = dialect;
    this.layout = layout;
    this.name = dialect.table(layout.name);
    const slots = [...layout.slots.entries()].filter(
      ([, slot]) => slot.state !== 'dropped' && slot.generated !== 'virtual',
    );
    const extras = layout.extras.filter((column) => !column.generated);
    this.columns = [
      ...slots.map(([slot, column]) => ({ column, name: quote(column.name), alias: `"x${slot}"`, slot })),
      ...extras.map((column, index) => ({
        column,
        name: quote(column.name),
        alias: `"e${index}"`,
        slot: Number.POSITIVE_INFINITY,
      })),
    ];
  }

  /** A key column is still there while its batch runs, even if the source has since dropped it. */
  at(slot: number): Written {
    const column = this.layout.slots[slot] as Slot;
    return { column, name: quote(column.name), alias: `"x${slot}"`, slot };
  }

  /** A column that the table's mode adds. */
  own(name: string): Written {
    return this.at(this.layout.slots.findIndex((slot) => slot.name === name && !slot.source));
  }

  /** Conditions, with no alias, that leave only this shard's rows. */
  get mine(): string[] {
    if (!this.layout.range) return [];
    const { numeric, from, to } = this.layout.range;
    const { name } = this.at(this.layout.key[0] as number);
    const constant = (text: string) => (numeric ? text : this.dialect.literal(text));
    const below = to === undefined ? [] : [`(${name} IS NULL OR ${name} < ${constant(to)})`];
    return from === undefined ? below : [`${name} >= ${constant(from)}`, ...below];
  }

  /** Conditions that leave only the rows which the source has now. */
  get current(): string[] {
    if (this.layout.mode === 'history') return [`t.${this.own(VALID_TO_COLUMN).name} IS NULL`];
    return this.layout.mode === 'softDelete' ? [`NOT COALESCE(t.${this.own(DELETED_COLUMN).name}, FALSE)`] : [];
  }

  /** A field of the staged row, in its column's type. */
  staged(column: Written, field = `c${column.slot}`): string {
    return this.dialect.cast(`s."${field}"`, column.column.type);
  }

  /** A column's new value: the staged one, or where that is missing its origin's (`o`), or else its default. */
  value(column: Written, rows: Staged, hasOrigin: boolean): string {
    const { type, default: expression } = column.column;
    const fallback = `CAST(${expression ?? 'NULL'} AS ${type.sql})`;
    let kept = fallback;
    if (hasOrigin)
      kept = expression ? `CASE WHEN o."found" THEN o.${column.alias} ELSE ${fallback} END` : `o.${column.alias}`;
    if (column.slot >= rows.width) return kept;
    if (!rows.holes.includes(column.slot)) return this.staged(column);
    return `CASE WHEN ${isMissing(column.slot)} THEN ${kept} ELSE ${this.staged(column)} END`;
  }

  /** The columns that some staged row gives no value for. */
  lacking(rows: Staged): Written[] {
    return this.columns.filter(({ slot }) => slot >= rows.width || rows.holes.includes(slot));
  }

  /** Joins each staged row to the current row, `o`, whose key is in the fields that `field` names. `distinct`: even if the table has it twice. */
  join(
    rows: Staged,
    field: (slot: number, index: number) => string,
    bounds: readonly Bound[],
    more: readonly Written[],
    only: string,
    distinct = false,
  ): string {
    const key = rows.key.map((slot) => this.at(slot));
    const wanted = [...key, ...more.filter(({ slot }) => !rows.key.includes(slot))];
    const select = `SELECT TRUE AS "found", ${list(wanted.map(({ name, alias }) => `t.${name} AS ${alias}`))} FROM ${this.name} AS t`;
    const names = list(key.map(({ name }) => `t.${name}`));
    const one = distinct ? ` QUALIFY ROW_NUMBER() OVER (PARTITION BY ${names} ORDER BY ${names}) = 1` : '';
    const on = key.map((column, index) =>
      equals(`o.${column.alias}`, this.staged(column, field(column.slot, index)), rows.nullKeys),
    );
    return `LEFT JOIN (${select}${where([...this.current, ...this.within(bounds)])}${one}) AS o ON ${all(rows.nullKeys ? [only, ...on] : on)}`;
  }

  /** Matches the table's rows with those of `s`, which has its columns under their aliases. */
  matches(rows: Pick<Staged, 'key' | 'nullKeys'>): string[] {
    return rows.key.map((slot) => equals(`t.${this.at(slot).name}`, `s.${this.at(slot).alias}`, rows.nullKeys));
  }

  /** Lets the engine skip the parts of the table that hold none of the keys. */
  within(bounds: readonly Bound[]): string[] {
    return bounds.flatMap(({ slot, kind, min, max }) => {
      const { name, column } = this.at(slot);
      const { type } = column;
      if (type.kind !== kind || (type.kind === 'text' && (type.collated || !this.dialect.tellsCollation))) return [];
      const constant = (text: string) => (kind === 'decimal' ? text : this.constant(text, column));
      return [`t.${name} BETWEEN ${constant(min)} AND ${constant(max)}`];
    });
  }

  constant(text: string, column: TargetColumn): string {
    return this.dialect.cast(this.dialect.literal(text), column.type);
  }

  instant(time: Micros, column: Written): string {
    return this.constant(timestampOf(time), column.column);
  }

  /** Inserts staged rows that have no origin. `overrides` replaces the values of some columns. */
  insert(rows: Staged, conditions: readonly string[] = [], overrides: ReadonlyMap<number, string> = new Map()): string {
    const columns = this.columns.filter(({ slot }) => slot < rows.width);
    const values = columns.map((column) => overrides.get(column.slot) ?? this.value(column, rows, false));
    return `INSERT INTO ${this.name} (${list(columns.map(({ name }) => name))}) SELECT ${list(values)} FROM ${rows.relation} AS s${where(conditions)}`;
  }

  /** Inserts rows that have every column under its alias. */
  insertResolved(relation: string, conditions: readonly string[]): string {
    const [names, values] = [this.columns.map(({ name }) => name), this.columns.map(({ alias }) => `s.${alias}`)];
    return `INSERT INTO ${this.name} (${list(names)}) SELECT ${list(values)} FROM ${relation} AS s${where(conditions)}`;
  }

  /** A JSON object of a staged row's values as text, leaving out what is missing. The first slot is never missing. */
  json(slots: readonly number[], holes: readonly number[]): string {
    const members = slots.map((slot, index) => {
      const label = this.dialect.literal(`${index ? ',' : '{'}${JSON.stringify(this.at(slot).column.name)}:`);
      const member = `${label} || CASE WHEN s."c${slot}" IS NULL THEN 'null' ELSE ${this.dialect.toJson(`s."c${slot}"`)} END`;
      return index && holes.includes(slot) ? `CASE WHEN ${isMissing(slot)} THEN '' ELSE ${member} END` : member;
    });
    return `CONCAT(${list(members)}, '}')`;
  }
}

const isMissing = (slot: number) => `SUBSTR(s."mask", ${slot + 1}, 1) = '1'`;

export const equals = (a: string, b: string, nullable: boolean): string =>
  nullable ? `(${a} IS NOT DISTINCT FROM ${b})` : `${a} = ${b}`;
