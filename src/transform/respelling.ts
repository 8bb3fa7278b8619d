import type { ValueType } from '../core/table.ts';

const BOOLEANS = new Map([
  ...['1', 'y', 't', 'yes', 'true'].map((text) => [text, 'true'] as const),
  ...['0', 'n', 'f', 'no', 'false'].map((text) => [text, 'false'] as const),
]);

/**
 * Respells values for the type a user gave their column, where the two types spell them differently. What it does not
 * recognise it leaves alone, to be judged as a bad value like any other.
 */
export function respeller(from: ValueType, to: ValueType): ((text: string) => string) | undefined {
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
