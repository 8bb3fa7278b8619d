import type { Batch } from '../../core/batch.ts';
import type { Clock } from '../../core/clock.ts';
import type { Micros, State } from '../../core/event.ts';
import type { Checkpoint, Target } from '../../core/target.ts';

export const LOAD_KEY = 'instantiation:load';
export const FOLLOWS_KEY = 'instantiation:follows';

/** What an initial load keeps about itself. It commits with the rows, so it is the truth that the register repeats. */
export interface LoadEntry {
  readonly csn: string | null;
  readonly completedAt: Micros | null;
}

export function loadEntryOf(state: State): LoadEntry | undefined {
  const text = state.get(LOAD_KEY);
  return text === undefined ? undefined : JSON.parse(text);
}

/** The state entries that a batch sets, before its DDL or with its rows. */
export function stateSetBy(batch: Batch): State {
  return new Map(
    [...batch.schema.intent, ...batch.state].filter((entry): entry is [string, string] => entry[1] !== null),
  );
}

/** Commits state entries behind the fence, with no rows and the position as it is. */
export async function storeState(target: Target, held: Checkpoint, state: State, clock: Clock): Promise<Checkpoint> {
  const { position, sourceTime } = held;
  const nothing = { folder: '', changes: 0, place: null, tables: [], rejects: [] };
  const schema = { before: [], intent: new Map(), after: [] };
  await target.apply({ ...nothing, id: clock.uniqueId(), position, sourceTime, schema, state });
  return { ...held, batches: held.batches + 1, state: new Map([...held.state, ...state]) };
}
