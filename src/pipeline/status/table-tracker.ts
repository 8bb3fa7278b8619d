import { withChanges } from '../../checkpoint/state.ts';
import { addCounts, NO_COUNTS } from '../../checkpoint/table-counts.ts';
import type { Batch } from '../../core/batch.ts';
import type { State } from '../../core/event.ts';
import type { Log } from '../../core/log.ts';
import type { Selection, SourceStatus } from '../../core/source.ts';
import { type BatchReport, isInTrouble, type ShownState, type TableReport } from '../../core/status.ts';
import type { TableCheck } from '../../core/table-check.ts';
import type { TableStatus } from '../../core/target.ts';
import { TableReports } from './table-reports.ts';
import { NOT_SELECTED, recordedStatesOf, tableStatesOf } from './table-states.ts';

/** Each table's counts and state, as the target has committed them. It logs every change of state. */
export class TableTracker {
  readonly #log: Log;
  readonly #selection: Selection | undefined;
  #counts = new Map<string, TableStatus>();
  #state: State = new Map();
  /** Undefined until the first claim. */
  #logged: ReadonlyMap<string, ShownState> | undefined;
  /** Made from `#state` when someone asks, since that decodes every table's definition. */
  #reports: TableReports | undefined;

  constructor(log: Log, selection?: Selection) {
    this.#log = log;
    this.#selection = selection;
  }

  claimed(state: State, counts: readonly TableStatus[]): void {
    this.#counts = new Map(counts.map((each) => [each.table, each]));
    // A start repeats only the states that need a person.
    this.#logged ??= new Map([...recordedStatesOf(state)].filter(([, each]) => !isInTrouble(each)));
    this.#moveTo(state);
  }

  committed({ schema, state }: Batch, { tables, committedAt }: BatchReport): void {
    for (const [table, counts] of Object.entries(tables)) {
      const total = addCounts(this.#counts.get(table) ?? NO_COUNTS, counts);
      this.#counts.set(table, { ...total, table, changedAt: committedAt * 1000 });
    }
    const changes = new Map([...schema.intent, ...state]);
    if (changes.size > 0) this.#moveTo(withChanges(this.#state, changes));
  }

  list(copies: SourceStatus['copies'], checks?: ReadonlyMap<string, TableCheck>): TableReport[] {
    this.#reports ??= new TableReports(this.#state, this.#selection);
    return this.#reports.list([...this.#counts.values()], copies, checks);
  }

  #moveTo(state: State): void {
    const [before, after] = [this.#logged ?? new Map<string, ShownState>(), recordedStatesOf(state)];
    this.#state = state;
    this.#logged = after;
    this.#reports = undefined;
    for (const [table, now] of after) {
      const was = before.get(table);
      if (was?.state !== now.state || was.reason !== now.reason) this.#logChange(table, now);
    }
    const unrecorded = [...before.keys()].filter((table) => !after.has(table));
    if (unrecorded.length === 0) return;
    const states = tableStatesOf(state, this.#selection);
    for (const table of unrecorded) this.#logChange(table, states.get(table) ?? NOT_SELECTED);
  }

  #logChange(table: string, shown: ShownState): void {
    const { state, reason, fix } = shown;
    const fields = { table, state, reason: reason ?? undefined, fix: fix ?? undefined };
    const message = reason === null ? `${table} is ${state}` : `${table} is ${state}: ${reason}`;
    this.#log[isInTrouble(shown) ? 'warn' : 'info'](fields, message);
  }
}
