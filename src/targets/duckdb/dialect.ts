import type { ValueType } from '../../core/table.ts';
import type { Calendar, ColumnType, TableName } from '../../core/target-table.ts';
import { type Dialect, quote } from '../../sql/engine.ts';
import { boundsOf, type NumberBounds } from '../../sql/types.ts';
import { DUCKDB_COMPARE } from './compare.ts';

/** The file is attached under this name. Under its own, it could be mistaken for a schema of the same name. */
export const DATABASE = '_firn_db';
const MAX_BYTES = 2 ** 30;

/** DuckDB handles 2,048 rows at a time. From `rowBytes` on, so many take a quarter of its default memory. */
export const LARGE_ROWS = { rowBytes: 64 * 1024, batchBytes: 32 * 2 ** 20 };

const INTEGER_BITS: Record<string, number> = { TINYINT: 8, SMALLINT: 16, INTEGER: 32, BIGINT: 64, HUGEINT: 128 };
const FRACTIONS: Record<string, number> = { S: 0, MS: 3, NS: 9 };

/** Reads a type as `duckdb_columns()` spells it. */
export function parseType(sql: string): ColumnType {
  const bits = INTEGER_BITS[sql.replace(/^U/, '')];
  if (bits) {
    const span = 2n ** BigInt(bits);
    const [min, max] = sql.startsWith('U') ? [0n, span - 1n] : [-span / 2n, span / 2n - 1n];
    return { sql, kind: 'decimal', precision: String(max).length, scale: 0, range: [String(min), String(max)] };
  }
  const [, precision, scale] = /^DECIMAL\((\d+),(\d+)\)$/.exec(sql) ?? [];
  if (precision) return { sql, kind: 'decimal', precision: Number(precision), scale: Number(scale) };
  const [, clock, unit] = /^(TIME|TIMESTAMP)(?:_(S|MS|NS))?$/.exec(sql) ?? [];
  if (clock) return { sql, kind: clock === 'TIME' ? 'time' : 'timestamp', fraction: FRACTIONS[unit ?? ''] ?? 6 };
  switch (sql) {
    case 'BOOLEAN':
      return { sql, kind: 'boolean' };
    case 'DATE':
      return { sql, kind: 'date' };
    case 'DOUBLE':
      return { sql, kind: 'float' };
    case 'FLOAT':
      return { sql, kind: 'float', single: true };
    case 'VARCHAR':
      return { sql, kind: 'text', maxBytes: MAX_BYTES };
    case 'BLOB':
      return { sql, kind: 'binary', maxBytes: MAX_BYTES / 2 };
    case 'JSON':
      return { sql, kind: 'json', maxBytes: MAX_BYTES / 4, parsed: false };
    case 'TIMESTAMP WITH TIME ZONE':
      return { sql, kind: 'timestamptz', fraction: 6 };
    default:
      return { sql, kind: 'other' };
  }
}

const SPELLINGS = {
  boolean: 'BOOLEAN',
  float: 'DOUBLE',
  text: 'VARCHAR',
  unknown: 'VARCHAR',
  binary: 'BLOB',
  date: 'DATE',
  time: 'TIME',
  timestamp: 'TIMESTAMP',
  timestamptz: 'TIMESTAMP WITH TIME ZONE',
  json: 'JSON',
  array: 'JSON',
} as const;

function spell(type: ValueType, number: NumberBounds): string {
  if (type.kind === 'integer') return ({ 16: 'SMALLINT', 32: 'INTEGER', 64: 'BIGINT' } as const)[type.bits];
  if (type.kind !== 'decimal' && type.kind !== 'number') return SPELLINGS[type.kind];
  const bounds = type.kind === 'number' ? number : boundsOf(type);
  return bounds ? `DECIMAL(${bounds.precision},${bounds.scale})` : 'VARCHAR';
}

const table = (name: TableName) => [DATABASE, name.schema, name.name].map(quote).join('.');

export function literal(text: string): string {
  const quoted = `'${text.replaceAll("'", "''")}'`;
  return text.includes('\0') ? `(${quoted.replaceAll('\0', "' || chr(0) || '")})` : quoted;
}

function convert(column: string, from: ColumnType, to: ColumnType): string {
  if (to.kind === 'text' && from.kind === 'binary') return `lower(hex(${column}))`;
  const cast = `CAST(${column} AS ${to.sql})`;
  return to.kind === 'text' && from.kind === 'decimal' && from.scale > 0 ? `rtrim(rtrim(${cast}, '0'), '.')` : cast;
}

function canonicalText(value: string, type: ColumnType): string {
  const text = convert(value, type, parseType('VARCHAR'));
  return type.kind === 'timestamptz' ? `replace(${text}, '+00', '+00:00')` : text;
}

/** Whole years only. DuckDB counts days in 32 bits, and microseconds or nanoseconds in 64. */
function calendarOf(type: ColumnType): Calendar {
  if (type.kind === 'date') return { firstYear: -200_000, lastYear: 5_881_579, hasEnds: true };
  const countsNanoseconds = type.kind === 'timestamp' && type.fraction === 9;
  return countsNanoseconds
    ? { firstYear: 1678, lastYear: 2261, hasEnds: true }
    : { firstYear: -200_000, lastYear: 294_246, hasEnds: true };
}

export function duckdbDialect(number: NumberBounds): Dialect {
  return {
    rules: {
      defaultSchema: 'main',
      database: null,
      ignoresCase: true,
      maxRowBytes: MAX_BYTES,
      readsParquet: true,
      largeRows: LARGE_ROWS,
      foldName: (name) => name,
      refusesColumn: () => false,
      typeFor: (type) => parseType(spell(type, number)),
      nanosecondTimestamp: parseType('TIMESTAMP_NS'),
      calendarOf,
    },
    table,
    temporary: quote,
    literal,
    cast: (text, type) =>
      type.kind === 'text' ? text : type.kind === 'binary' ? `unhex(${text})` : `CAST(${text} AS ${type.sql})`,
    canonicalText,
    toJson: (text) => `CAST(to_json(${text}) AS VARCHAR)`,
    randomId: 'CAST(uuid() AS VARCHAR)',
    toMicros: (timestamp) => `epoch_us(${timestamp})`,
    transientTable: 'TABLE',
    tableOptions: '',
    begin: () => ['BEGIN'],
    endImplicitTransaction: [],
    renameTable(from, to) {
      if (from.schema.toLowerCase() === to.schema.toLowerCase())
        return [`ALTER TABLE ${table(from)} RENAME TO ${quote(to.name)}`];
      return [
        'BEGIN',
        `CREATE TABLE ${table(to)} AS SELECT * FROM ${table(from)}`,
        `DROP TABLE ${table(from)}`,
        'COMMIT',
      ];
    },
    retype: ({ table: name, column, from, to }) => [
      `ALTER TABLE ${table(name)} ALTER COLUMN ${quote(column)} SET DATA TYPE ${to.sql} USING ${convert(quote(column), from, to)}`,
    ],
    tellsCollation: false,
    uncollated: (text) => `(${text} COLLATE "binary")`,
    compare: DUCKDB_COMPARE,
  };
}
