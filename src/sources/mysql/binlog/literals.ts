import { typeOf } from './columns.ts';
import { quoteText } from './connection.ts';
import type { ColumnDefinition } from './events.ts';

const DECIMAL = /^-?\d{1,65}(\.\d{1,38})?$/;
const STAMP = /^(\d{4}-\d\d-\d\d(?: \d\d:\d\d:\d\d(?:\.\d{1,9})?)?)(?:Z|\+00(?::00)?)?$/;

/**
 * SQL that equals the column wherever its canonical text is `text`, and can use its index. Under the column's
 * collation it may equal other values too. Undefined if the column cannot hold it, or its type has no equality.
 */
export function literalOf(column: ColumnDefinition, text: string): string | undefined {
  const { family, size } = typeOf(column);
  const quotedIf = (pattern: RegExp) => (pattern.test(text) ? `'${text}'` : undefined);
  switch (family) {
    case 'bit':
    case 'integer':
    case 'year':
    case 'decimal':
      return DECIMAL.test(text) || (family === 'bit' && size === 1 && /^(true|false)$/.test(text)) ? text : undefined;
    case 'float':
    case 'double': {
      const value = family === 'float' ? Math.fround(Number(text)) : Number(text);
      return Number.isFinite(value) ? value.toExponential() : undefined;
    }
    case 'date':
    case 'datetime':
    case 'timestamp': {
      const stamp = STAMP.exec(text)?.[1];
      return stamp && `'${stamp}'`;
    }
    case 'time':
      return quotedIf(/^-?\d{2,3}:\d\d:\d\d(\.\d{1,9})?$/);
    case 'binary':
      return /^[0-9a-f]*$/.test(text) && text.length % 2 === 0 ? `X'${text}'` : undefined;
    case 'uuid':
    case 'inet4':
    case 'inet6':
      return quotedIf(/^[0-9a-f.:-]+$/);
    case 'text':
    case 'enum':
    case 'set':
      // A plain literal takes the column's collation, which one passed through CONVERT would clash with.
      return quoteText(text);
    default:
      return undefined;
  }
}
