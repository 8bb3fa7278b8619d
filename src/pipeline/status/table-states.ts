import { storedDrifts } from '../../core/drift.ts';
import type { State, StateEntry } from '../../core/event.ts';
import { scrub } from '../../core/secrets.ts';
import type { Selection } from '../../core/source.ts';
import type { ShownState } from '../../core/status.ts';
import { storedTableStates, type TableState } from '../../core/table-state.ts';
import type { SourceRef } from '../../core/target-table.ts';
import { storedTargetTables } from '../../schema/schema-plan.ts';
import { Pauses } from '../../transform/pauses.ts';

const PAUSED_AT_KEY = 'pausedAt:';

const FOLLOWING: ShownState = { state: 'following', since: null, reason: null, fix: null };

/** Stands for a table that the target has, and `tableStatesOf` does not list. */
export const NOT_SELECTED: ShownState = {
  state: 'dropped',
  since: null,
  reason: 'its source table has been dropped or renamed, or is no longer selected',
  fix: null,
};

/**
 * The state of every selected table, by its `schema.table` at the source. A trail, a stream and a topic store no
 * states: there a table is known from its first change on, and follows for as long as `selection` has it.
 */
export function tableStatesOf(state: State, selection?: Selection): Map<string, ShownState> {
  const recorded = recordedStatesOf(state);
  if (storedTableStates(state).size > 0) return recorded;
  const met = storedTargetTables(state).flatMap(({ displaced, sources }) => (displaced ? [] : sources));
  const selected = selection ? met.filter((table) => isSelected(table, selection)) : met;
  return new Map([...selected.map(({ name }) => [name, FOLLOWING] as const), ...recorded]);
}

/** The states that have been written down: by the source, by a comparison, or by `firn pause`. */
export function recordedStatesOf(state: State): Map<string, ShownState> {
  const stored = storedTableStates(state);
  const states = new Map([...stored].map(([name, each]) => [name, shown(each)]));
  for (const [name, drift] of storedDrifts(state)) {
    const isFollowing = stored.size === 0 || stored.get(name)?.state === 'following';
    if (isFollowing) states.set(name, shown({ ...drift, state: 'drifted' }));
  }
  for (const name of new Pauses(state).names) {
    const pausedAt = state.get(PAUSED_AT_KEY + name);
    states.set(name, {
      state: 'paused',
      since: pausedAt === undefined ? null : Number(pausedAt),
      reason: 'firn pause stopped it, and its changes are dropped',
      fix: stored.size > 0 ? `Run firn resync ${name}.` : `Load it again, and run firn pause --resume ${name}.`,
    });
  }
  return states;
}

/** To commit with a pause, and with null when it is lifted. */
export function pausedAtEntry(name: string, time: number | null): StateEntry {
  return { kind: 'state', key: PAUSED_AT_KEY + name, value: time === null ? null : String(time) };
}

function shown(stored: TableState): ShownState {
  if (stored.state === 'following') return { ...FOLLOWING, since: stored.since };
  const { state, since, reason, fix } = stored;
  return { state, since, reason: scrub(reason), fix: fix === undefined ? null : scrub(fix) };
}

/** The stored name does not say which of its dots ends the schema, so each is tried. */
function isSelected({ catalog, name }: SourceRef, selection: Selection): boolean {
  const dots = [...name.matchAll(/\./g)].map(({ index }) => index);
  const readings = dots.map((dot) => ({ catalog, schema: name.slice(0, dot), name: name.slice(dot + 1) }));
  return [...readings, { catalog, name }].some((table) => selection.table(table));
}
