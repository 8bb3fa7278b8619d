import type { Token } from '../formats/sql-tokens.ts';
import type { ColumnType } from './binlog/columns.ts';
import type { ColumnDefinition } from './binlog/events.ts';
import { partsOf } from './types.ts';

/** A default as canonical text, or NULL. Undefined wherever the server might store anything but the obvious. */
export type Default = string | null | undefined;

type Column = ColumnDefinition & { readonly nullable: boolean };

const DATE = '\\d{4}-\\d\\d-\\d\\d';
const TIME = '\\d\\d:\\d\\d:\\d\\d';

export function defaultOf(column: Column, { kind, text }: Token): Default {
  if (kind === 'word') return text.toUpperCase() === 'NULL' ? implicitDefault(column) : undefined;
  const parts = partsOf(column);
  if (!parts) return undefined;
  const { name: base, size } = parts;
  if (base === 'bit') {
    const isDigits = kind === 'bits' || (kind === 'number' && /^\d+$/.test(text));
    const value = isDigits ? BigInt(kind === 'bits' ? `0b0${text}` : text) : undefined;
    return size === 1 && value !== undefined ? String(value > 0n) : value?.toString();
  }
  if (/binary|blob/.test(base)) {
    const isAscii = kind === 'string' && /^[ -~]*$/.test(text);
    const hex = isAscii ? Buffer.from(text).toString('hex') : kind === 'hex' ? text.toLowerCase() : undefined;
    return hex === undefined || hex.length % 2 ? undefined : hex.padEnd(base === 'binary' ? size * 2 : 0, '0');
  }
  if (kind !== 'string' && kind !== 'number') return undefined;
  if (/^(integer|decimal|float|double|year)$/.test(parts.family)) return numberOf(parts, text);
  return kind === 'string' ? textOf(parts, text) : undefined;
}

/** What a column with no default is given. */
export function implicitDefault(column: Column): Default {
  if (column.nullable) return null;
  const { family = '', labels = [] } = partsOf(column) ?? {};
  if (/^(integer|decimal|float|double|bit)$/.test(family)) return defaultOf(column, { kind: 'number', text: '0' });
  return defaultOf(column, { kind: 'string', text: family === 'enum' ? (labels[0] ?? '') : '' });
}

function numberOf(parts: ColumnType, text: string): Default {
  const { name: base, size, scale } = parts;
  const [, sign, whole, given = ''] = /^(-?)0*(\d+)(?:\.(\d*))?$/.exec(text) ?? [];
  const fraction = given.replace(/0+$/, '');
  if (!whole || (sign && Number(text) === 0)) return undefined;
  if (base === 'year') return /^(19|2[01])\d\d$/.test(text) ? text : undefined;
  if (base === 'float' || base === 'double') {
    // The catalog rounds a FLOAT to six digits.
    const isExact = base === 'double' || (Math.fround(Number(text)) === Number(text) && (whole + fraction).length < 6);
    return isExact && size === 0 ? String(Number(text)) : undefined;
  }
  if (fraction.length > scale) return undefined;
  return `${sign}${whole}${scale > 0 ? `.${fraction.padEnd(scale, '0')}` : ''}`;
}

function textOf({ name: base, size, labels }: ColumnType, text: string): Default {
  if (base === 'enum') return labels.includes(text) ? text : undefined;
  if (base === 'set') {
    const chosen = text === '' ? [] : text.split(',');
    return chosen.every((label) => labels.includes(label))
      ? labels.filter((label) => chosen.includes(label)).join()
      : undefined;
  }
  if (base === 'char') return text.replace(/ +$/, '');
  if (base === 'varchar') return [...text].length <= size ? text : undefined;
  if (base.endsWith('text')) return text;
  const form = { date: DATE, time: TIME, datetime: `${DATE} ${TIME}` }[base];
  const [, whole, fraction = ''] = (form && new RegExp(`^(${form})(?:\\.(\\d+))?$`).exec(text)) || [];
  if (!whole || fraction.length > size) return undefined;
  return size > 0 ? `${whole}.${fraction.padEnd(size, '0')}` : whole;
}
