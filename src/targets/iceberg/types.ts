import { digestOf } from '../../core/digest.ts';
import { type ColumnType, OWN_SCHEMA, type TableName } from '../../core/target-table.ts';
import type { Dialect } from '../../sql/engine.ts';
import { parseType } from '../duckdb/dialect.ts';
import type { Field } from './metadata.ts';

/** Each Iceberg type but `decimal`, and the DuckDB type in which its values are worked on. */
const SPELLINGS: Readonly<Record<string, string>> = {
  boolean: 'BOOLEAN',
  int: 'INTEGER',
  long: 'BIGINT',
  float: 'FLOAT',
  double: 'DOUBLE',
  date: 'DATE',
  time: 'TIME',
  timestamp: 'TIMESTAMP',
  timestamptz: 'TIMESTAMP WITH TIME ZONE',
  string: 'VARCHAR',
  binary: 'BLOB',
  uuid: 'UUID',
};
/** Format 2 has no type for JSON, so a string column says in its description that it holds some. */
const JSON_DOC = 'JSON';
const DECIMAL = /^decimal\(\s*(\d+),\s*(\d+)\s*\)$/i;

export type FieldType = Pick<Field, 'type' | 'doc'>;

/** Undefined for a type that firn cannot carry through a rewrite. */
export function columnTypeOf({ type, doc }: FieldType): ColumnType | undefined {
  if (typeof type !== 'string') return undefined;
  if (type === 'string' && doc === JSON_DOC) return { ...parseType('JSON'), sql: 'VARCHAR' };
  const [, precision, scale] = DECIMAL.exec(type) ?? [];
  if (precision) return parseType(`DECIMAL(${precision},${scale})`);
  return Object.hasOwn(SPELLINGS, type) ? parseType(SPELLINGS[type] as string) : undefined;
}

/** The type is undefined if Iceberg has none for it. */
export function fieldTypeOf({ kind, sql }: ColumnType): FieldType {
  if (kind === 'json') return { type: 'string', doc: JSON_DOC };
  if (DECIMAL.test(sql)) return { type: sql.toLowerCase().replace(',', ', ') };
  if (sql === 'SMALLINT' || sql === 'TINYINT') return { type: 'int' };
  return { type: Object.keys(SPELLINGS).find((type) => SPELLINGS[type] === sql) };
}

/** Whether Iceberg reads files of the one type as the other, so that none has to be written again. */
export function promotes(from: ColumnType, to: ColumnType): boolean {
  const [[, narrow, scale] = [], [, wide, sameScale] = []] = [from, to].map(({ sql }) => DECIMAL.exec(sql) ?? []);
  if (narrow && wide) return scale === sameScale && Number(wide) >= Number(narrow);
  return from.sql === to.sql || ['INTEGER BIGINT', 'FLOAT DOUBLE'].includes(`${from.sql} ${to.sql}`);
}

/** DuckDB's, kept to the types that Iceberg has. */
export function icebergDialect(duckdb: Dialect): Dialect {
  const typeFor: Dialect['rules']['typeFor'] = (type) =>
    columnTypeOf(fieldTypeOf(duckdb.rules.typeFor(type))) as ColumnType;
  // Other engines would read DuckDB's infinite dates as numbers out of their range, and format 2 has no nanoseconds.
  return { ...duckdb, rules: { ...duckdb.rules, typeFor, calendarOf: undefined, nanosecondTimestamp: undefined } };
}

/** The strictest catalogs take only lower-case letters, digits and inner underscores. What they take stays as it is. */
function plainName(name: string): string {
  const lower = name.toLowerCase();
  if (/^[a-z\d](\w{0,200}[a-z\d])?$/.test(lower)) return lower;
  const plain = lower.replace(/\W+/g, '_').replace(/^_+|_+$/g, '');
  return `${plain.slice(0, 180) || 'x'}_${digestOf(lower, 8)}`;
}

export const namespaceOf = (schema: string): string =>
  schema.toUpperCase() === OWN_SCHEMA ? 'firn' : plainName(schema);

export const identifierOf = ({ schema, name }: TableName): { namespace: [string]; name: string } => ({
  namespace: [namespaceOf(schema)],
  name: plainName(name),
});

/** As the catalog's other users know the table. */
export const catalogName = ({ schema, name }: TableName): string => `${namespaceOf(schema)}.${plainName(name)}`;
