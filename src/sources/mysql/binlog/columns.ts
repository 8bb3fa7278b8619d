import type { ValueType } from '../../../core/table.ts';
import { mysqlError } from '../errors.ts';
import type { ColumnDefinition } from './events.ts';

/** Types whose values are read alike. */
export type Family = (typeof FAMILIES)[number][0];

/** A column's type, taken apart. */
export interface ColumnType {
  readonly family: Family;
  readonly name: string;
  /** The first number in brackets. Of an integer, its bytes; of a TEXT or BLOB, the bytes of its length. */
  readonly size: number;
  readonly scale: number;
  readonly unsigned: boolean;
  readonly labels: readonly string[];
}

const INTEGER_BYTES: Readonly<Record<string, number>> = {
  tinyint: 1,
  smallint: 2,
  mediumint: 3,
  int: 4,
  bigint: 8,
};
/** By the bytes of a value's length, less one. */
export const BLOB_PREFIXES = ['tiny', '', 'medium', 'long'];

const FAMILIES = [
  ['integer', /^(tiny|small|medium|big)?int$/],
  ['decimal', /^decimal$/],
  ['float', /^float$/],
  ['double', /^double$/],
  ['bit', /^bit$/],
  ['year', /^year$/],
  ['date', /^date$/],
  ['time', /^time$/],
  ['datetime', /^datetime$/],
  ['timestamp', /^timestamp$/],
  ['text', /^((var)?char|(tiny|medium|long)?text)$/],
  ['binary', /^((var)?binary|(tiny|medium|long)?blob)$/],
  ['enum', /^enum$/],
  ['set', /^set$/],
  ['json', /^json$/],
  ['geometry', /^(geometry|(multi)?(point|linestring|polygon)|geom(etry)?collection)$/],
  ['vector', /^vector$/],
  ['uuid', /^uuid$/],
  ['inet4', /^inet4$/],
  ['inet6', /^inet6$/],
] as const;

const LABEL = /x'([0-9a-f]*)'|'((?:[^'\\]|''|\\.)*)'/gis;
const ESCAPES: Readonly<Record<string, string>> = { '0': '\0', n: '\n', r: '\r', Z: '\x1a' };

function parse(type: string): ColumnType | undefined {
  const name = /^\w*/.exec(type)?.[0].toLowerCase() ?? '';
  const family = FAMILIES.find(([, pattern]) => pattern.test(name))?.[0];
  if (family === 'enum' || family === 'set')
    return { family, name, size: 0, scale: 0, unsigned: false, labels: labelsOf(type) };
  const [, first, second = 0] = /^\w+\((\d+)(?:, ?(\d+))?\)/.exec(type) ?? [];
  const blob = /^(\w*)(text|blob)$/.exec(name);
  const defaultSize = family === 'decimal' ? 10 : /^(bit|char|binary)$/.test(name) ? 1 : 0;
  const size = INTEGER_BYTES[name] ?? (blob ? BLOB_PREFIXES.indexOf(blob[1] ?? '') + 1 : Number(first ?? defaultSize));
  // Unsupported: times with a fraction in MariaDB 5.3's format, whose length the log does not give, and YEAR(2), whose
  // century the server never shows.
  if (!family || (size > 0 && type.includes('mariadb-5.3')) || (family === 'year' && size === 2)) return undefined;
  return { family, name, size, scale: Number(second), unsigned: /\b(unsigned|zerofill)\b/i.test(type), labels: [] };
}

function labelsOf(type: string): string[] {
  return Array.from(type.matchAll(LABEL), ([, hex, text]) =>
    text === undefined
      ? Buffer.from(hex ?? '', 'hex').toString()
      : text.replace(/''|\\(.)/gs, (_, letter?: string) => (letter ? (ESCAPES[letter] ?? letter) : "'")),
  );
}

export const isKnownType = (column: ColumnDefinition): boolean => parse(column.type) !== undefined;

export function typeOf(column: ColumnDefinition): ColumnType {
  const type = parse(column.type);
  if (!type) throw mysqlError('BINLOG_TYPE', `firn cannot read the column ${column.name}, a ${column.type}`);
  return type;
}

/**
 * Whether an ENUM or SET label from the catalog may be wrong. The catalog shows `?` for any character beyond U+FFFF,
 * and only a log with full metadata has the real one.
 */
export function isUncertainLabel(label: string, charset: string | null): boolean {
  return label.includes('?') && /^(utf8mb4|utf16(le)?|utf32|gb18030|binary)$/.test(charset ?? 'binary');
}

export function valueTypeOf(column: ColumnDefinition): ValueType {
  const { family, name, size, scale, unsigned } = typeOf(column);
  switch (family) {
    case 'integer':
      return wholeNumber(8 * size + (unsigned ? 1 : 0));
    case 'bit':
      return size === 1 ? { kind: 'boolean' } : wholeNumber(size + 1);
    case 'year':
      return wholeNumber(16);
    case 'decimal':
      return { kind: 'decimal', precision: size, scale };
    case 'float':
    case 'double':
      return { kind: 'float' };
    case 'date':
    case 'json':
    case 'binary':
      return { kind: family };
    case 'datetime':
      return { kind: 'timestamp' };
    case 'timestamp':
      return { kind: 'timestamptz' };
    case 'geometry':
      return { kind: 'binary' };
    case 'vector':
      return { kind: 'array' };
    default:
      // TIME is among these: it is a duration of up to 838 hours either way, which no target's TIME holds.
      return /^(medium|long)text$/.test(name) ? { kind: 'text', lob: true } : { kind: 'text' };
  }
}

/** `bits` counts the sign. */
function wholeNumber(bits: number): ValueType {
  if (bits > 64) return { kind: 'decimal', precision: 20, scale: 0 };
  return { kind: 'integer', bits: bits <= 16 ? 16 : bits <= 32 ? 32 : 64 };
}
