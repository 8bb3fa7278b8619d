import type { ChecksumSyntax, SqlColumn } from '../../core/sql-table.ts';
import { floatText, withoutTrailingZeros } from '../../sql/slice.ts';
import { type ColumnType, valueTypeOf } from './binlog/columns.ts';
import { quoteName } from './binlog/connection.ts';
import type { ColumnDefinition } from './binlog/events.ts';
import { literalOf } from './binlog/literals.ts';
import { partsOf } from './types.ts';

/** The server turns all that these can hold into UTF-8 without loss. */
const LOSSLESS_CHARSETS = ['utf8mb4', 'utf8mb3', 'latin1'];
const ORDERED = ['integer', 'decimal', 'year', 'date', 'datetime', 'timestamp'];

const join = (texts: readonly string[]) => `CONCAT_WS(',', ${texts.map((text) => `COALESCE(${text}, '')`)})`;
const digest = (text: string) => `SHA2(${text}, 256)`;
/** One collation for all, since texts of several cannot be joined. */
const utf8 = (value: string) => `CONVERT(${value} USING utf8mb4) COLLATE utf8mb4_bin`;
const trimmed = (text: string) => withoutTrailingZeros(text, (from, end) => `TRIM(TRAILING '${end}' FROM ${from})`);

export const MYSQL_CHECKSUMS: ChecksumSyntax = {
  join,
  bytes: (text) => `LENGTH(${text})`,
  digest,
  hash: (text) => `CAST(CONV(LEFT(${digest(text)}, 15), 16, 10) AS UNSIGNED)`,
};

export function sqlColumns(columns: readonly ColumnDefinition[]): Map<string, SqlColumn> {
  const known = columns.flatMap((column): [string, SqlColumn][] => {
    const [name, type] = [quoteName(column.name), partsOf(column)];
    if (!type) return [];
    const text = textOf(name, type, column.charset);
    const constant = (value: string) => literalOf(column, value);
    const isOrdered = ORDERED.includes(type.family);
    const bytes = type.family === 'text' && text ? `CAST(${text} AS BINARY)` : undefined;
    const exact = isOrdered ? name : bytes;
    return [[column.name, { name, kind: valueTypeOf(column).kind, text, exact, isOrdered, constant }]];
  });
  return new Map(known);
}

function textOf(name: string, { family, scale }: ColumnType, charset: string | null): string | undefined {
  const stamp = trimmed(`DATE_FORMAT(${name}, '%Y-%m-%d %H:%i:%s.%f')`);
  switch (family) {
    // Adding 0 drops the zeros of ZEROFILL.
    case 'integer':
    case 'year':
      return `${name} + 0`;
    case 'bit':
      return `CAST(${name} AS UNSIGNED)`;
    case 'decimal':
      return scale > 0 ? trimmed(`${name} + 0`) : `${name} + 0`;
    case 'double':
      return floatText(`(${name} + 0e0)`, (double) => `CAST(${double} AS SIGNED)`, join);
    case 'datetime':
      return stamp;
    case 'timestamp':
      return `CONCAT(${stamp}, '+00')`;
    case 'date':
    case 'time':
    case 'json':
    case 'uuid':
    case 'inet4':
    case 'inet6':
      return utf8(`CAST(${name} AS CHAR)`);
    case 'text':
    case 'enum':
    case 'set':
      return LOSSLESS_CHARSETS.includes(charset ?? '') ? utf8(name) : undefined;
    case 'binary':
      // HEX gives NULL for a result above max_allowed_packet, which must not pass for a NULL value.
      return `IF(${name} IS NULL, NULL, COALESCE(LOWER(HEX(${name})), 'too long'))`;
    default:
      // Among them FLOAT: the target holds its shortest digits, which the server cannot print.
      return undefined;
  }
}
