import type { State, StateEntry } from './event.ts';
import { qualifiedName, type SourceName, type TableIdentity } from './table.ts';

const STATE_KEY = 'table:';

/** Whether a selected table is right in the target, and if not, why. */
export type TableCondition =
  | { readonly state: 'following' }
  /** These need nobody, or are what the user asked for. */
  | {
      readonly state: 'waiting' | 'copying' | 'paused' | 'skipped' | 'dropped';
      readonly reason: string;
      readonly fix?: string;
    }
  /** A person must act. `code` is that of the error which blocked the table, unless the source's catalog did. */
  | { readonly state: 'blocked' | 'drifted'; readonly reason: string; readonly fix: string; readonly code?: string };

/** `since` is in milliseconds since 1970. */
export type TableState = TableCondition & { readonly since: number };

/** The name under which a table's state is stored: `schema.table`. */
export function stateName({ schema, name }: SourceName): string {
  return qualifiedName({ schema, name });
}

/** By id where both have one, as the table may have been renamed since the checkpoint. */
export function isSameTable(a: TableIdentity, b: TableIdentity): boolean {
  return a.id !== undefined && b.id !== undefined ? a.id === b.id : stateName(a) === stateName(b);
}

/** The entry by which a source stores a table's state with the checkpoint. Null: the table is no longer selected. */
export function tableStateEntry(table: SourceName, state: TableState | null): StateEntry {
  return { kind: 'state', key: STATE_KEY + stateName(table), value: state && JSON.stringify(state) };
}

/** The states that a source has stored, by `schema.table`. */
export function storedTableStates(state: State): Map<string, TableState> {
  const entries = [...state].filter(([key]) => key.startsWith(STATE_KEY));
  return new Map(entries.map(([key, value]) => [key.slice(STATE_KEY.length), JSON.parse(value)]));
}
