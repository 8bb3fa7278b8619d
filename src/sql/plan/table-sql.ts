import type { Bound, Segment } from '../../core/batch.ts';
import { type SystemRole, systemOrdinal } from '../../core/conventions.ts';
import { type Micros, timestampOf } from '../../core/event.ts';
import type { MappedColumn, TargetColumn, TargetTable } from '../../core/target-table.ts';
import { exactly, mayBeCollated } from '../collation.ts';
import { type Dialect, quote } from '../engine.ts';
import { hasMoreDigits, withoutTrailingZeros } from '../types.ts';
import { SystemSql } from './system-sql.ts';

/** A column that statements write. In subqueries it goes by `alias`, which no user's name can collide with. */
export interface SqlColumn {
  readonly column: TargetColumn;
  readonly name: string;
  readonly alias: string;
  /** Its place in staged rows. Infinite for a column that only the target has, which every staged row lacks. */
  readonly ordinal: number;
}

/** Staged rows, as the alias `s`. */
export interface StagedRows extends Pick<Segment, 'width' | 'holes' | 'key' | 'nullKeys'> {
  readonly relation: string;
  /** The fields have their columns' types already. */
  readonly isTyped?: boolean;
}

export const list = (parts: readonly string[]): string => parts.join(', ');
export const all = (conditions: readonly string[]): string => conditions.join(' AND ');
export const where = (conditions: readonly string[]): string => (conditions.length ? ` WHERE ${all(conditions)}` : '');

/** The pieces that every statement on one table is made from. The table's own alias is `t`. */
export class TableSql {
  readonly dialect: Dialect;
  readonly targetTable: TargetTable;
  readonly name: string;
  readonly columns: readonly SqlColumn[];
  readonly system: SystemSql;

  /** With `name`, the statements are on another table that has the same columns. */
  constructor(dialect: Dialect, targetTable: TargetTable, name = dialect.table(targetTable.name)) {
    this.dialect = dialect;
    this.targetTable = targetTable;
    this.system = new SystemSql(dialect, targetTable);
    this.name = name;
    const mappedColumns = [...targetTable.mappedColumns.entries()].filter(
      ([, mappedColumn]) => mappedColumn.state !== 'dropped' && mappedColumn.generated !== 'virtual',
    );
    const extras = targetTable.extras.filter((column) => !column.generated);
    this.columns = [
      ...mappedColumns.map(([ordinal, column]) => ({
        column,
        name: quote(column.name),
        alias: `"x${ordinal}"`,
        ordinal,
      })),
      ...extras.map((column, index) => ({
        column,
        name: quote(column.name),
        alias: `"e${index}"`,
        ordinal: Number.POSITIVE_INFINITY,
      })),
    ];
  }

  /** A key column is still there while its batch runs, even if the source has since dropped it. */
  at(ordinal: number): SqlColumn {
    const column = this.targetTable.mappedColumns[ordinal] as MappedColumn;
    return { column, name: quote(column.name), alias: `"x${ordinal}"`, ordinal };
  }

  /** A column as it is compared to find a row: the table's own, or else `value`. */
  exact({ name, column }: SqlColumn, value = `t.${name}`): string {
    return exactly(this.dialect, value, column.type);
  }

  /** A system column that the table's mode calls for. */
  own(role: SystemRole): SqlColumn {
    return this.at(systemOrdinal(this.targetTable, role) as number);
  }

  /** Conditions, with no alias, that leave only this shard's rows. */
  get mine(): string[] {
    if (!this.targetTable.range) return [];
    const { numeric, from, to } = this.targetTable.range;
    const { name } = this.at(this.targetTable.key[0] as number);
    const constant = (text: string) => (numeric ? text : this.dialect.literal(text));
    const below = to === undefined ? [] : [`(${name} IS NULL OR ${name} < ${constant(to)})`];
    return from === undefined ? below : [`${name} >= ${constant(from)}`, ...below];
  }

  /** Conditions that leave only the rows which the source has now. */
  get current(): string[] {
    return this.system.current('t.');
  }

  /** A field of the staged row, in its column's type. */
  staged(column: SqlColumn, field = `c${column.ordinal}`): string {
    const { type } = column.column;
    const former = this.targetTable.mappedColumns[column.ordinal]?.former?.type;
    // Rows that were staged before a number column became text may have zeros that its other rows have lost.
    if (type.kind === 'text' && former?.kind === 'decimal' && former.scale > 0)
      return withoutTrailingZeros(`s."${field}"`);
    return this.dialect.cast(`s."${field}"`, type);
  }

  /** Like `staged`, but NULL in rows that were staged before the column was added, as a raw column may be. */
  stagedOrNull(column: SqlColumn, rows: StagedRows, field = `c${column.ordinal}`): string {
    if (rows.isTyped) return `s."${field}"`;
    return column.ordinal < rows.width ? this.staged(column, field) : `CAST(NULL AS ${column.column.type.sql})`;
  }

  /** A column's new value: the staged one, or where that is missing its origin's (`o`), or else its default. */
  value(column: SqlColumn, rows: StagedRows, hasOrigin: boolean): string {
    const value = this.system.computed(column.column) ?? this.#stagedOrKept(column, rows, hasOrigin);
    const digits = this.#digitsRoundedAway(column, rows);
    return digits ? `COALESCE(${value}, ${digits})` : value;
  }

  /** For a raw column: the number, if the row was staged before its column got the smaller scale that now rounds it. */
  #digitsRoundedAway({ ordinal }: SqlColumn, rows: StagedRows): string | undefined {
    const { mappedColumns } = this.targetTable;
    const rawOf = mappedColumns[ordinal]?.rawOf ?? rows.width;
    const { rescaled, type } = mappedColumns[rawOf] ?? {};
    if (!rescaled || type?.kind !== 'decimal' || rawOf >= rows.width || rows.isTyped) return undefined;
    const text = `s."c${rawOf}"`;
    return `CASE WHEN ${hasMoreDigits(text, type.scale)} THEN ${text} END`;
  }

  #stagedOrKept(column: SqlColumn, rows: StagedRows, hasOrigin: boolean): string {
    const { type, default: expression } = column.column;
    const fallback = `CAST(${expression ?? 'NULL'} AS ${type.sql})`;
    let kept = fallback;
    if (hasOrigin)
      kept = expression ? `CASE WHEN o."found" THEN o.${column.alias} ELSE ${fallback} END` : `o.${column.alias}`;
    // A raw value is replaced whenever its column's is, even by a row that was staged before there was a raw column.
    const ordinal = this.targetTable.mappedColumns[column.ordinal]?.rawOf ?? column.ordinal;
    if (ordinal >= rows.width) return kept;
    const staged = this.stagedOrNull(column, rows);
    return rows.holes.includes(ordinal) ? `CASE WHEN ${isMissing(ordinal)} THEN ${kept} ELSE ${staged} END` : staged;
  }

  /** Whether the rows have every column that firn fills, and each value needs nothing but a cast. */
  needsOnlyCasts(rows: Pick<StagedRows, 'width' | 'holes'>): boolean {
    return this.columns.every((column) => this.isOnlyCast(column, rows));
  }

  /** See `needsOnlyCasts`. A column that only the target has needs nothing. */
  isOnlyCast({ ordinal }: SqlColumn, { width, holes }: Pick<StagedRows, 'width' | 'holes'>): boolean {
    const column = this.targetTable.mappedColumns[ordinal];
    if (!column) return true;
    const isStaged = !this.system.computed(column) && ordinal < width && !holes.includes(ordinal);
    return isStaged && !column.former && !column.rescaled;
  }

  /** The columns that some staged row gives no value for. */
  lacking(rows: StagedRows): SqlColumn[] {
    return this.columns.filter(({ ordinal }) => ordinal >= rows.width || rows.holes.includes(ordinal));
  }

  /**
   * A LEFT JOIN of each staged row to the table's current row, `o`, whose key is in the fields that `field` names. `o` has
   * the key and the columns `more`. `only` says which staged rows may match where a key can be NULL. With `distinct`,
   * a key that the table has twice matches once.
   */
  join(
    rows: StagedRows,
    field: (ordinal: number, index: number) => string,
    bounds: readonly Bound[],
    more: readonly SqlColumn[],
    only: string,
    distinct = false,
  ): string {
    const key = rows.key.map((ordinal) => this.at(ordinal));
    const wanted = [...key, ...more.filter(({ ordinal }) => !rows.key.includes(ordinal))];
    const select = `SELECT TRUE AS "found", ${list(wanted.map(({ name, alias }) => `t.${name} AS ${alias}`))} FROM ${this.name} AS t`;
    const names = list(key.map((column) => this.exact(column)));
    const one = distinct ? ` QUALIFY ROW_NUMBER() OVER (PARTITION BY ${names} ORDER BY ${names}) = 1` : '';
    const on = key.map((column, index) =>
      equals(
        this.exact(column, `o.${column.alias}`),
        this.stagedOrNull(column, rows, field(column.ordinal, index)),
        rows.nullKeys,
      ),
    );
    return `LEFT JOIN (${select}${where([...this.current, ...this.within(bounds)])}${one}) AS o ON ${all(rows.nullKeys ? [only, ...on] : on)}`;
  }

  /** Matches the table's rows with those of `s`, which has its columns under their aliases. */
  matches(rows: Pick<StagedRows, 'key' | 'nullKeys'>): string[] {
    const key = rows.key.map((ordinal) => this.at(ordinal));
    return key.map((column) => equals(this.exact(column), this.exact(column, `s.${column.alias}`), rows.nullKeys));
  }

  /** Lets the engine skip the parts of the table that hold none of the keys. */
  within(bounds: readonly Bound[]): string[] {
    return bounds.flatMap(({ ordinal, kind, min, max, ranges }) => {
      const { name, column } = this.at(ordinal);
      const { type } = column;
      if (type.kind !== kind || mayBeCollated(this.dialect, type)) return [];
      const constant = (text: string) => (kind === 'decimal' ? text : this.constant(text, column));
      const clusters = ranges?.map(([least, greatest]) => `t.${name} BETWEEN ${least} AND ${greatest}`).join(' OR ');
      return [`t.${name} BETWEEN ${constant(min)} AND ${constant(max)}`, ...(clusters ? [`(${clusters})`] : [])];
    });
  }

  constant(text: string, column: TargetColumn): string {
    return this.dialect.cast(this.dialect.literal(text), column.type);
  }

  instant(time: Micros, column: SqlColumn): string {
    return this.constant(timestampOf(time), column.column);
  }

  /** Inserts staged rows that have no origin. `overrides` replaces the values of some columns. */
  insert(
    rows: StagedRows,
    conditions: readonly string[] = [],
    overrides: ReadonlyMap<number, string> = new Map(),
  ): string {
    const columns = this.columns.filter(
      (column) => column.ordinal < rows.width || this.#digitsRoundedAway(column, rows),
    );
    const values = columns.map((column) => overrides.get(column.ordinal) ?? this.value(column, rows, false));
    return `INSERT INTO ${this.name} (${list(columns.map(({ name }) => name))}) SELECT ${list(values)} FROM ${rows.relation} AS s${where(conditions)}`;
  }

  /** Inserts rows that have every column under its alias. */
  insertResolved(relation: string, conditions: readonly string[]): string {
    const names = this.columns.map(({ name }) => name);
    const values = this.columns.map(({ alias }) => `s.${alias}`);
    return `INSERT INTO ${this.name} (${list(names)}) SELECT ${list(values)} FROM ${relation} AS s${where(conditions)}`;
  }

  /** A JSON object of a staged row's values as text, leaving out what is missing. The first column is never missing. */
  json(ordinals: readonly number[], holes: readonly number[]): string {
    const members = ordinals.map((ordinal, index) => {
      const label = this.dialect.literal(`${index ? ',' : '{'}${JSON.stringify(this.at(ordinal).column.name)}:`);
      const member = `${label} || CASE WHEN s."c${ordinal}" IS NULL THEN 'null' ELSE ${this.dialect.toJson(`s."c${ordinal}"`)} END`;
      return index && holes.includes(ordinal) ? `CASE WHEN ${isMissing(ordinal)} THEN '' ELSE ${member} END` : member;
    });
    return `CONCAT(${list(members)}, '}')`;
  }
}

export const isMissing = (ordinal: number) => `SUBSTR(s."mask", ${ordinal + 1}, 1) = '1'`;

export const equals = (a: string, b: string, nullable: boolean): string =>
  nullable ? `(${a} IS NOT DISTINCT FROM ${b})` : `${a} = ${b}`;
