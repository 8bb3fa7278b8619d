import type { State, StateEntry } from './event.ts';
import type { SourceName } from './table.ts';
import { stateName, storedTableStates } from './table-state.ts';

const STATE_KEY = 'drift:';

/** Differences that a comparison found in a table. `since` is in milliseconds since 1970. */
export interface Drift {
  readonly since: number;
  readonly reason: string;
  readonly fix: string;
}

/** The entry that makes a table `drifted`, or with null ends that. */
export function driftEntry(table: SourceName, drift: Drift | null): StateEntry {
  return { kind: 'state', key: STATE_KEY + stateName(table), value: drift && JSON.stringify(drift) };
}

/** By `schema.table` at the source. A drift is over once the table has been copied again, and follows anew. */
export function storedDrifts(state: State): Map<string, Drift> {
  const drifts = [...state]
    .filter(([key]) => key.startsWith(STATE_KEY))
    .map(([key, value]): [string, Drift] => [key.slice(STATE_KEY.length), JSON.parse(value)]);
  if (drifts.length === 0) return new Map();
  const states = storedTableStates(state);
  return new Map(drifts.filter(([name, { since }]) => since >= (states.get(name)?.since ?? since)));
}
