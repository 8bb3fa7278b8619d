import type { ValueType } from '../core/table.ts';

const BOOLEANS = new Map([
  ...['1', 'y', 't', 'yes', 'true'].map((text) => [text, 'true'] as const),
  ...['0', 'n', 'f', 'no', 'false'].map((text) => [text, 'false'] as const),
]);

/**
 * Returns a function that rewrites values for the type a user gave their column, or undefined if both types use the
 * same text. It leaves a value that it does not recognise unchanged, and coercion reports that value later.
 */
export function textConverter(from: ValueType, to: ValueType): ((text: string) => string) | undefined {
  if (from.kind === to.kind) return undefined;
  switch (to.kind) {
    case 'boolean':
      return (text) => BOOLEANS.get(text.trim().toLowerCase()) ?? text;
    case 'date':
      return (text) => text.replace(/^(\d{4}-\d\d-\d\d)[ :T]00:00:00(\.0+)?$/, '$1');
    case 'timestamp':
      return timestamp;
    case 'timestamptz':
      return (text) => timestamp(text).replace(/^.{10} \d\d:\d\d:\d\d(\.\d+)?$/, '$&+00:00');
    case 'integer':
    case 'decimal':
    case 'number':
      return from.kind === 'boolean' ? (text) => (text === 'true' ? '1' : '0') : undefined;
    default:
      return undefined;
  }
}

function timestamp(text: string): string {
  return /^\d{4}-\d\d-\d\d$/.test(text) ? `${text} 00:00:00` : text.replace(/^(\d{4}-\d\d-\d\d)[:T]/, '$1 ');
}
