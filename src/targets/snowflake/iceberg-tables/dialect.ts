import type { DdlStep } from '../../../core/batch.ts';
import type { ValueType } from '../../../core/table.ts';
import { type Calendar, type ColumnType, OWN_SCHEMA, type TableName } from '../../../core/target-table.ts';
import { type Dialect, quote } from '../../../sql/engine.ts';
import { literal, parseType } from '../dialect.ts';
import { type IcebergSettings, SNOWFLAKE_STORAGE } from './settings.ts';

/** Iceberg takes text of this one length. */
const STRING = 'VARCHAR(134217728)';
const RANGES: Readonly<Record<string, readonly [string, string]>> = {
  int: ['-2147483648', '2147483647'],
  long: ['-9223372036854775808', '9223372036854775807'],
};

/** Marks the tables that a pipeline has created, and whose place it therefore chose. */
export const commentFor = (pipeline: string): string => `Replicated by firn pipeline ${pipeline}`;

/** A name as it goes inside a string, where Snowflake still folds it unless it is quoted. */
export const nameLiteral = (name: string): string => literal(/^[A-Z_][A-Z0-9_$]*$/.test(name) ? name : quote(name));

/** DESCRIBE shows the nearest Snowflake type, which may hold more than the Iceberg type behind it. */
export function narrowed(type: ColumnType, icebergType: string | null | undefined): ColumnType {
  const name = icebergType?.replaceAll('"', '').toLowerCase() ?? '';
  if (type.kind === 'decimal' && RANGES[name]) return { ...type, range: RANGES[name] };
  if (type.kind !== 'float' || name === '') return type;
  return name === 'float' ? { ...type, single: true } : { ...type, sql: 'DOUBLE' };
}

/** ICEBERG_DEFAULT_DDL_COLLATION could make two keys equal that the source tells apart. */
const uncollated = (type: ColumnType): string => (type.kind === 'text' ? " COLLATE ''" : '');

function typeFor(type: ValueType, native: ColumnType, version: 2 | 3): ColumnType {
  const fraction = version === 3 ? 9 : 6;
  switch (native.kind) {
    case 'text':
      return parseType(STRING);
    case 'float':
      // FLOAT has 32 bits here.
      return { ...native, sql: 'DOUBLE' };
    case 'time':
      return parseType('TIME(6)');
    case 'timestamp':
      return parseType(`TIMESTAMP_NTZ(${fraction})`);
    case 'timestamptz':
      return parseType(`TIMESTAMP_LTZ(${fraction})`);
    default:
      return type.kind === 'json' || type.kind === 'array' ? parseType(version === 3 ? 'VARIANT' : STRING) : native;
  }
}

/** Iceberg counts nanoseconds in 64 bits. */
function calendarOf(type: ColumnType): Calendar | undefined {
  const countsNanoseconds = (type.kind === 'timestamp' || type.kind === 'timestamptz') && type.fraction > 6;
  return countsNanoseconds ? { firstYear: 1678, lastYear: 2261, hasEnds: false } : undefined;
}

/** Makes the replicated tables Iceberg tables. firn's own tables and its scratch tables stay native. */
export function icebergDialect(native: Dialect, settings: IcebergSettings, pipeline: string): Dialect {
  const { volume, baseLocation, version, catalogSync } = settings;

  function storage(table: TableName): string {
    const whole = [table.database ?? native.rules.database, table.schema, table.name].join('.');
    return [
      `EXTERNAL_VOLUME = ${nameLiteral(volume)} CATALOG = 'SNOWFLAKE'`,
      volume !== SNOWFLAKE_STORAGE && `BASE_LOCATION = ${literal(`${baseLocation}/${whole.replace(/[^\w.-]/g, '_')}`)}`,
      catalogSync && `CATALOG_SYNC = ${nameLiteral(catalogSync)}`,
      `ICEBERG_VERSION = ${version} COMMENT = ${literal(commentFor(pipeline))}`,
    ]
      .filter(Boolean)
      .join(' ');
  }

  function rewriteDdl(step: DdlStep, statements: string[]): string[] {
    if (step.table.schema === OWN_SCHEMA) return statements;
    const table = native.table(step.table);
    if (step.kind === 'createTable') {
      const columns = step.columns.map(({ name, type }) => `${quote(name)} ${type.sql}${uncollated(type)}`);
      return [`CREATE ICEBERG TABLE IF NOT EXISTS ${table} (${columns.join(', ')}) ${storage(step.table)}`];
    }
    if (step.kind !== 'addColumn') {
      const collation = step.kind === 'retypeColumn' ? uncollated(step.to) : '';
      return statements
        .map((sql) => (sql.startsWith(`ALTER TABLE ${table} ADD COLUMN `) ? sql + collation : sql))
        .map((sql) => sql.replace(/^ALTER TABLE /, 'ALTER ICEBERG TABLE '));
    }
    const { name, type, default: initial } = step.column;
    // Before version 3 a default does not reach the rows that are there already.
    const fill = initial
      ? [`UPDATE ${table} SET ${quote(name)} = ${initial} WHERE ${quote(name)} IS NULL`, 'COMMIT']
      : [];
    return [
      `ALTER ICEBERG TABLE ${table} ADD COLUMN IF NOT EXISTS ${quote(name)} ${type.sql}${uncollated(type)}`,
      ...fill,
    ];
  }

  return {
    ...native,
    rules: { ...native.rules, typeFor: (type) => typeFor(type, native.rules.typeFor(type), version), calendarOf },
    rewriteDdl,
  };
}
