import type { StateChanges } from '../core/batch.ts';
import type { State } from '../core/event.ts';

/** A copy of `state` with the changes applied. A null value deletes its key. */
export function withChanges(state: State, changes: StateChanges): State {
  const changed = new Map(state);
  for (const [key, value] of changes) {
    if (value === null) changed.delete(key);
    else changed.set(key, value);
  }
  return changed;
}
