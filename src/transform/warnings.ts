import type { Log } from '../core/log.ts';
import { qualifiedName, type SourceName } from '../core/table.ts';

export type Warn = (table: SourceName, message: string) => void;

/** Gives each warning once for each table, however many rows or versions of the table prompt it. */
export function warnOnce(log: Log): Warn {
  const given = new Map<string, Set<string>>();
  return (table, message) => {
    const name = qualifiedName(table);
    const messages = given.get(name) ?? new Set();
    if (messages.has(message)) return;
    given.set(name, messages.add(message));
    log.warn({ table: name }, message);
  };
}
