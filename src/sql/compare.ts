import type { ChecksumSyntax, SqlColumn } from '../core/sql-table.ts';
import type { ValueType } from '../core/table.ts';
import type { ColumnType, TargetColumn } from '../core/target-table.ts';
import { coercerFor } from '../schema/coerce/column.ts';
import { exactly } from './collation.ts';
import type { Idioms } from './current-state/query.ts';
import { type Dialect, quote } from './engine.ts';
import { floatText, withoutTrailingZeros } from './slice.ts';

/** The SQL of a comparison that differs from one target to another. */
export interface CompareSql extends ChecksumSyntax {
  /** A date or a time, spelled as `SqlColumn` says. */
  temporal(value: string, kind: 'date' | 'time' | 'timestamp' | 'timestamptz'): string;
  hex(binary: string): string;
  /** Reads a change log's partial entries. */
  readonly idioms: Idioms;
}

type Kind = ValueType['kind'];

/** For each kind of source column, the kinds of target column that spell its values as it does. */
const SPELLED_ALIKE: Partial<Record<Kind, readonly ColumnType['kind'][]>> = {
  integer: ['decimal'],
  decimal: ['decimal'],
  number: ['decimal'],
  json: ['json', 'text'],
  array: ['json', 'text'],
};

export const castToText = (value: string): string => `CAST(${value} AS VARCHAR)`;
export const trimZeros = (text: string): string =>
  withoutTrailingZeros(text, (from, end) => `RTRIM(${from}, '${end}')`);

/** A target's column, filled from a source column of `kind`. Where `raw` is not NULL, that holds the source's value. */
export function targetSqlColumn(dialect: Dialect, column: TargetColumn, kind: Kind, raw?: TargetColumn): SqlColumn {
  const [name, { type }] = [quote(column.name), column];
  const isAlike = SPELLED_ALIKE[kind]?.includes(type.kind) ?? kind === type.kind;
  const text = isAlike ? textOf(dialect, name, type) : undefined;
  return {
    name,
    kind,
    text: text && raw ? `COALESCE(${quote(raw.name)}, ${text})` : text,
    exact: isAlike ? exactly(dialect, name, type) : undefined,
    isOrdered: isAlike && !('collated' in type && type.collated),
    constant: (value) => constantOf(dialect, value, type),
  };
}

/** SQL for a value of a column. Undefined if the column cannot hold it exactly. */
export function constantOf(dialect: Dialect, text: string, type: ColumnType): string | undefined {
  const bytes = Buffer.from(text);
  const from = { name: '', type: { kind: type.kind === 'binary' ? 'binary' : 'text' } } as const;
  const coerced = coercerFor(from, type, false)(bytes, 0, bytes.length);
  if (coerced?.reason) return undefined;
  const held = coerced?.text ?? text;
  return type.kind === 'decimal' && /^-?\d{1,18}$/.test(held) ? held : dialect.cast(dialect.literal(held), type);
}

function textOf(dialect: Dialect, name: string, type: ColumnType): string | undefined {
  const { compare } = dialect;
  switch (type.kind) {
    case 'boolean':
      return `CASE WHEN ${name} THEN '1' WHEN NOT ${name} THEN '0' END`;
    case 'decimal': {
      // With no room before the point, DuckDB prints no zero there.
      const padded =
        type.precision === type.scale && type.scale < 38 ? `CAST(${name} AS DECIMAL(38,${type.scale}))` : name;
      return type.scale > 0 ? trimZeros(castToText(padded)) : castToText(name);
    }
    case 'float':
      return type.single ? undefined : doubleText(dialect, name, type);
    case 'date':
    case 'time':
    case 'timestamp':
    case 'timestamptz':
      return compare.temporal(name, type.kind);
    case 'binary':
      return compare.hex(name);
    case 'text':
      // Texts of different collations cannot be joined.
      return type.collated ? undefined : name;
    case 'json':
      return type.parsed ? undefined : castToText(name);
    default:
      return undefined;
  }
}

function doubleText({ compare, cast, literal }: Dialect, name: string, type: ColumnType): string {
  const special = ['NaN', 'inf', '-inf'].map(
    (word) => `WHEN ${name} = ${cast(literal(word), type)} THEN '${word.toLowerCase()},'`,
  );
  const finite = floatText(name, (double) => castToText(`CAST(${double} AS BIGINT)`), compare.join);
  return `CASE ${special.join(' ')} ELSE ${finite} END`;
}
