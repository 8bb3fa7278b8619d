import { NO_COUNTS, sortedByTable } from '../../checkpoint/table-counts.ts';
import type { State } from '../../core/event.ts';
import type { Selection, SourceStatus } from '../../core/source.ts';
import { byUrgency, type ShownState, type TableReport } from '../../core/status.ts';
import { storedChecks, type TableCheck } from '../../core/table-check.ts';
import type { TableStatus } from '../../core/target.ts';
import { displayName } from '../../core/target-table.ts';
import { storedTargetTables } from '../../schema/schema-plan.ts';
import { NOT_SELECTED, tableStatesOf } from './table-states.ts';

/** Joins the states, which go by the names at the source, with the counts, which go by the names in the target. */
export class TableReports {
  readonly #states: ReadonlyMap<string, ShownState>;
  /** By target table, the names of the source tables that go into it. */
  readonly #sources: ReadonlyMap<string, readonly string[]>;
  /** By target table. */
  readonly #ids: ReadonlyMap<string, string>;
  readonly #checks: ReadonlyMap<string, TableCheck>;

  constructor(state: State, selection?: Selection) {
    this.#states = tableStatesOf(state, selection);
    const targetTables = storedTargetTables(state);
    this.#ids = new Map(targetTables.map(({ name, id }) => [displayName(name), id]));
    this.#checks = storedChecks(state);
    this.#sources = new Map(
      targetTables.map(({ name, displaced, sources }) => [
        displayName(name),
        displaced ? [] : [...new Set(sources.map((source) => source.name))],
      ]),
    );
  }

  /** One for each target table, and one for each selected table that has none yet. */
  list(counts: readonly TableStatus[], copies: SourceStatus['copies'] = [], checks = this.#checks): TableReport[] {
    const states = withCopies(this.#states, copies);
    const counted = new Map(counts.map((each) => [each.table, each]));
    const copying = new Map(copies.map(({ table, ...progress }) => [table, progress]));
    const reports = [...this.#sourcesByTable(states, counted.keys())].map(([table, sources]): TableReport => {
      const progress = sources.map((source) => copying.get(source)).find(Boolean);
      const totals = counted.get(table) ?? { table, ...NO_COUNTS, changedAt: null };
      const equalAt = checks.get(this.#ids.get(table) ?? '')?.equalAt;
      return { ...totals, sources, ...mostUrgent(sources, states), equalAt, ...(progress && { progress }) };
    });
    return sortedByTable(reports);
  }

  #sourcesByTable(states: ReadonlyMap<string, ShownState>, counted: Iterable<string>): Map<string, string[]> {
    const byTable = new Map<string, string[]>([...counted].map((table) => [table, []]));
    for (const [table, sources] of this.#sources)
      byTable.set(
        table,
        sources.filter((source) => states.has(source)),
      );

    // A target table forgets a source table that is dropped. Only the name, in the target's letter case, still links them.
    const placed = new Set([...byTable.values()].flat());
    const unused = [...byTable].filter(([, sources]) => sources.length === 0);
    const unusedNames = new Map(unused.map(([table]) => [table.toLowerCase(), table]));
    for (const source of states.keys()) {
      if (placed.has(source)) continue;
      const table = unusedNames.get(source.toLowerCase()) ?? source;
      byTable.set(table, [...(byTable.get(table) ?? []), source]);
    }
    return byTable;
  }
}

/** A copy shows as soon as it begins, which may be well before its state is committed. */
function withCopies(
  stored: ReadonlyMap<string, ShownState>,
  copies: NonNullable<SourceStatus['copies']>,
): Map<string, ShownState> {
  const states = new Map(stored);
  for (const { table } of copies) {
    const before = stored.get(table);
    // A blocked table stays so while firn tries it again, and a copy does not always end a pause.
    if (before?.state === 'copying' || before?.state === 'blocked' || before?.state === 'paused') continue;
    const since = before?.state === 'waiting' ? before.since : null;
    states.set(table, { state: 'copying', since, reason: 'its rows are being read from the source', fix: null });
  }
  return states;
}

/** A target table is only as right as the worst of the tables that go into it. */
function mostUrgent(sources: readonly string[], states: ReadonlyMap<string, ShownState>): ShownState {
  const named = sources.map((source) => ({ source, ...(states.get(source) ?? NOT_SELECTED) }));
  const [worst] = named.sort(byUrgency);
  if (!worst) return NOT_SELECTED;
  const { source, ...shown } = worst;
  return sources.length > 1 && shown.reason !== null ? { ...shown, reason: `${source}: ${shown.reason}` } : shown;
}
