import { type ColumnType, isKnownType, isUncertainLabel, typeOf } from './binlog/columns.ts';
import type { ColumnDefinition } from './binlog/events.ts';

/** Undefined for a type that firn cannot read, which a column that is left out may have. */
export function partsOf(column: ColumnDefinition): ColumnType | undefined {
  // MariaDB shows a YEAR with a width.
  return isKnownType(column) ? typeOf({ ...column, type: column.type.replace(/^year\(4\)/, 'year') }) : undefined;
}

/** Whether its values can be compared with a literal of their own bytes, and an index serves that. */
export const isShortString = ({ name }: ColumnType): boolean => /^(var)?(char|binary)$/.test(name);

export const hasDoubtfulLabel = (column: ColumnDefinition): boolean =>
  partsOf(column)?.labels.some((label) => isUncertainLabel(label, column.charset)) ?? false;

/** Spells an ENUM or a SET as the catalog does. */
export function labelsType(base: string, labels: readonly string[]): string {
  const escapes: Record<string, string> = { '\\': '\\\\', "'": "''", '\0': '\\0', '\n': '\\n', '\r': '\\r' };
  return `${base}(${labels.map((label) => `'${label.replace(/[\\'\0\n\r]/g, (found) => escapes[found] as string)}'`)})`;
}

/** Older servers and statements call the three-byte UTF-8 by its short name. */
export const charsetName = (name: string): string => (name === 'utf8' ? 'utf8mb3' : name);

/** The catalog shows a question mark for each character that takes four bytes in UTF-8. */
export const asCatalogShows = (text: string): string => text.replace(/[\u{10000}-\u{10ffff}]/gu, '?');

/** Whether every value reads the same after a column has been declared anew. */
export function keepsValues(old: ColumnDefinition, next: ColumnDefinition): boolean {
  const [from, to] = [partsOf(old), partsOf(next)];
  if (!from || !to || from.family !== to.family) return false;
  const isRecoded = old.charset !== next.charset;
  if (isRecoded && !(next.charset === 'utf8mb4' && /^(utf8mb3|ascii)$/.test(old.charset ?? ''))) return false;
  if (to.family === 'integer')
    return from.unsigned === to.unsigned ? to.size >= from.size : from.unsigned && to.size > from.size;
  if (/(text|blob)$/.test(to.name)) {
    return isShortString(from) ? from.name.startsWith('var') && from.size * 4 < 256 ** to.size : to.size >= from.size;
  }
  if (from.name !== to.name || from.scale !== to.scale || (to.unsigned && !from.unsigned)) return false;
  if (!from.labels.every((label, index) => to.labels[index] === label)) return false;
  return /^(char|varchar|varbinary|decimal)$/.test(to.name) ? to.size >= from.size : to.size === from.size;
}
