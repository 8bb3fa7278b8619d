import { FirnError } from '../core/error.ts';
import type { AmongValues, Condition, InRange } from '../core/slice.ts';
import type { SqlColumn, SqlTable } from '../core/sql-table.ts';

// Conditions and checksums in the SQL that sources and targets share. What differs comes from the `SqlTable`.

/** A longer text goes into a row's text as its digest, so that no row outgrows what a database can join. */
const LONGEST_INLINE = 1000;
const DIGESTED_KINDS = ['json', 'array', 'binary'];

const PLAIN_NUMBER = /^-?\d{1,38}(\.\d{1,37})?$/;
const PLAIN_INSTANT = /^[1-9]\d{3}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d{1,6})?(\+00(:00)?)?)?$/;

type Columns = Pick<SqlTable, 'syntax' | 'columns'>;

/** Whether this side can evaluate the condition. */
export function canEvaluate(table: Columns, condition: Condition): boolean {
  const { columns } = table;
  if (condition.kind === 'outside') return condition.part.every((each) => canEvaluate(table, each));
  if (condition.kind === 'buckets') return condition.columns.every((name) => columns.get(name)?.text);
  if (condition.kind === 'values') return condition.columns.every((name) => columns.has(name));
  const column = columns.get(condition.column);
  const bounds = [condition.from, condition.to].filter((bound) => bound !== undefined);
  if (!(condition.bytewise ? column?.exact : column?.isOrdered)) return false;
  return bounds.every((bound) => column?.constant(bound) !== undefined);
}

/** Whether this side evaluates the condition by the values alone, as every side does that says so. */
export function evaluatesExactly(table: Columns, condition: Condition): boolean {
  if (condition.kind === 'outside') return condition.part.every((each) => evaluatesExactly(table, each));
  if (condition.kind !== 'values') return condition.kind === 'range' && canEvaluate(table, condition);
  return condition.columns.every((name, index) => {
    const column = table.columns.get(name);
    return column?.exact && condition.values.every((values) => column.constant(values[index] ?? '') !== undefined);
  });
}

export function conditionSql(table: Columns, condition: Condition): string {
  if (!canEvaluate(table, condition))
    throw new FirnError('VERIFY_INCOMPLETE', 'a column by which it was split has changed');
  if (condition.kind === 'range') return rangeSql(table, condition);
  if (condition.kind === 'values') return valuesSql(table, condition);
  if (condition.kind === 'outside') return outsideSql(table, condition.part);
  const { columns, modulus, remainders } = condition;
  return remainders.length === 0 ? 'FALSE' : `${bucketSql(table, columns, modulus)} IN (${remainders})`;
}

/** A row's bucket, from 0 up to `modulus`. One integer column needs no hash, which makes a search many times cheaper. */
export function bucketSql(table: Columns, names: readonly string[], modulus: number): string {
  const [first, second] = names.map((name) => columnOf(table, name));
  if (first?.kind === 'integer' && !second) return `COALESCE(ABS(MOD(${first.name}, ${modulus})), 0)`;
  return `MOD(${rowHashSql(table, names)}, ${modulus})`;
}

/** The hash of a row's text. A text's length comes before it, so no two rows share a text, and NULL is not empty. */
export function rowHashSql(table: Columns, names: readonly string[]): string {
  const { syntax } = table;
  const parts = names.flatMap((name) => {
    const { kind, text = 'NULL', bytes = syntax.bytes(text) } = columnOf(table, name);
    if (DIGESTED_KINDS.includes(kind)) return syntax.digest(text);
    if (kind !== 'text') return text;
    const inline = `CASE WHEN ${bytes} > ${LONGEST_INLINE} THEN ${syntax.digest(text)} ELSE ${text} END`;
    return [syntax.integer?.(bytes) ?? bytes, inline];
  });
  return syntax.hash(syntax.join(parts));
}

/**
 * Spells a finite double as an integer and a power of two, since every database prints floats in a way of its own.
 * Scaling by a power of two is exact. The logarithm only chooses the power, and is shifted so that round numbers lie
 * far from where two libraries might choose differently. `integer` casts a whole double to an integer, for `join`. NULL gives two empty texts.
 */
export function floatText(value: string, integer: (double: string) => string, join: (texts: string[]) => string) {
  const power = `LEAST(FLOOR(LN(ABS(${value})) * 1.4427 + 0.37), 1023)`;
  const digits = `${value} / POWER(2e0, ${power}) * ${2n ** 54n}`;
  return `CASE WHEN ${value} IS NULL THEN ',' WHEN ${value} = 0 THEN '0,0' ELSE ${join([integer(digits), integer(power)])} END`;
}

/** For the text of a number or a time that has a point. `trim` takes all of one character from the end of a text. */
export function withoutTrailingZeros(text: string, trim: (text: string, character: string) => string): string {
  return trim(trim(text, '0'), '.');
}

/** Whether every database reads the text as the same value of the kind. */
export function isPlainConstant(text: string, kind: SqlColumn['kind']): boolean {
  if (kind === 'integer' || kind === 'decimal' || kind === 'number') return PLAIN_NUMBER.test(text);
  return kind === 'date' || kind === 'timestamp' || kind === 'timestamptz' ? PLAIN_INSTANT.test(text) : kind === 'text';
}

export const whereSql = (conditions: readonly string[]): string =>
  conditions.length > 0 ? ` WHERE ${conditions.join(' AND ')}` : '';

const columnOf = ({ columns }: Columns, name: string) => columns.get(name) as SqlColumn;

function rangeSql(table: Columns, { column, from, to }: InRange): string {
  const { name, exact = name, constant } = columnOf(table, column);
  const below = to === undefined ? 'TRUE' : `${exact} < ${constant(to)}`;
  return from === undefined ? `(${below} OR ${name} IS NULL)` : `${exact} >= ${constant(from)} AND ${below}`;
}

function outsideSql(table: Columns, part: readonly Condition[]): string {
  const inside = part.map((condition) => conditionSql(table, condition)).join(' AND ') || 'TRUE';
  const nulls = [...new Set(part.flatMap(columnsIn))].map((name) => ` OR ${columnOf(table, name).name} IS NULL`);
  return `(NOT (${inside})${nulls.join('')})`;
}

export function columnsIn(condition: Condition): readonly string[] {
  if (condition.kind === 'outside') return condition.part.flatMap(columnsIn);
  return condition.kind === 'range' ? [condition.column] : condition.columns;
}

function valuesSql(table: Columns, condition: AmongValues): string {
  const columns = condition.columns.map((name) => columnOf(table, name));
  const rows = condition.values
    .map((values) => columns.map((column, index) => column.constant(values[index] ?? '')))
    .filter((constants) => !constants.includes(undefined));
  if (rows.length === 0) return 'FALSE';
  return `(${columns.map(({ name, exact }) => exact ?? name)}) IN (${rows.map((constants) => (columns.length > 1 ? `(${constants})` : constants))})`;
}
