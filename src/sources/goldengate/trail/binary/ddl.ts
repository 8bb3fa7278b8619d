import type { SourceName } from '../../../../core/table.ts';
import { unsupported } from './tokens.ts';

export interface DdlRecord {
  readonly statement: string;
  readonly object: SourceName | null;
}

/**
 * Reads items of the form `,TAG='value',`. How a quote in a value is escaped is not known, so a value runs to the
 * next thing that looks like an item.
 */
export function parseDdl(text: string): DdlRecord {
  const items = new Map<string, string>();
  const parts = text.split(/(?:^|,)([A-Z]\d{1,2})='/);
  for (let index = 1; index < parts.length; index += 2) {
    const [tag, rest] = [parts[index] as string, parts[index + 1] ?? ''];
    if (!items.has(tag)) items.set(tag, rest.includes("'") ? rest.slice(0, rest.lastIndexOf("'")) : rest);
  }
  const statement = items.get('C1');
  if (statement === undefined) throw unsupported('a DDL record with no statement');
  const name = items.get('B4');
  const object = name ? { schema: items.get('B3') || undefined, name } : null;
  return { statement, object };
}
