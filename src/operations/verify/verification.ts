import { FirnError } from '../../core/error.ts';
import type { State } from '../../core/event.ts';
import type { ShownState } from '../../core/status.ts';
import { qualifiedName } from '../../core/table.ts';
import { stateName } from '../../core/table-state.ts';
import { displayName, type TargetTable } from '../../core/target-table.ts';
import { tableStatesOf } from '../../pipeline/status/table-states.ts';
import { storedTargetTables } from '../../schema/schema-plan.ts';
import { currentStateName, hasCurrentState } from '../../sql/current-state/views.ts';
import { Pauses, pauseName } from '../../transform/pauses.ts';
import { ProtectionLedger } from '../privacy/ledger.ts';
import { ComparedTable, hasSource, type Sides, type Subject } from './compared-table.ts';
import { type Choices, hasPassed, reportOn, type TableReport } from './comparison.ts';
import { checkpointOf } from './recheck.ts';
import { compareSlice, type SliceOptions } from './slice-comparison.ts';

export interface VerifyOptions extends Choices, SliceOptions {
  /** Told of each target table in which no difference remains, and when its comparison began. */
  onPassed?(targetTable: TargetTable, at: number): Promise<unknown>;
}

/** Compares each target table with the source tables that are mapped to it. */
export async function* verify(sides: Sides, options: VerifyOptions): AsyncGenerator<TableReport> {
  const { state } = await checkpointOf(sides.target);
  const [tables, targetTables] = [await sides.inspector.tables(state), storedTargetTables(state)];
  const states = tableStatesOf(state);
  const spellings = (table: (typeof tables)[number]) => [qualifiedName(table), table.name];
  const done = new Set<TargetTable>();
  for (const table of chosen(tables, options.names, spellings)) {
    const shown = states.get(stateName(table));
    const destinations = targetTables.filter((targetTable) => hasSource(targetTable, table));
    if (destinations.length === 0) {
      const isPaused = new Pauses(state).of(table) !== undefined;
      const reason = isPaused ? PAUSED : (whyNotFollowing(shown) ?? table.behind ?? 'firn has not met it yet');
      yield {
        ...reportOn(pauseName(table), shown?.state === 'skipped' ? 'exempt' : 'unchecked', reason),
        state: shown?.state,
      };
    }
    for (const targetTable of destinations.filter((each) => !done.has(each))) {
      done.add(targetTable);
      for await (const report of reportsOn(sides, targetTable, options)) yield { ...report, state: shown?.state };
    }
  }
}

/** On the table, and on the current state that is kept beside it. */
async function* reportsOn(sides: Sides, targetTable: TargetTable, options: VerifyOptions): AsyncGenerator<TableReport> {
  const { target, current, dialect } = sides;
  const began = Date.now();
  const report = await verifyTable(sides, targetTable, options).catch((error) =>
    reportOfFailure(displayName(targetTable.name), error),
  );
  if (hasPassed(report)) await options.onPassed?.(targetTable, began);
  yield report;
  if (!current || !hasCurrentState(targetTable)) return;
  const name = currentStateName(targetTable, current.suffix, dialect.rules);
  if (!(await target.describe(name))) return yield reportOn(displayName(name), 'different', 'it does not exist');
  const found = await verifyTable(sides, targetTable, options, { isCurrentState: true }).catch((error) =>
    reportOfFailure('', error),
  );
  yield { ...found, table: displayName(name) };
}

export const PAUSED = 'it is paused until firn resync';

export function isPaused(targetTable: TargetTable, state: State): boolean {
  const pauses = new Pauses(state);
  return targetTable.sources.some((sourceRef) => pauses.of({ name: sourceRef.name, id: sourceRef.id }) !== undefined);
}

/** Such a table's rows may be equal now, but nothing keeps them so. */
export function whyNotFollowing(shown: ShownState | undefined): string | undefined {
  if (!shown || shown.state === 'following' || shown.state === 'drifted') return undefined;
  return `it is ${shown.state}: ${shown.reason}${shown.fix ? ` (${shown.fix})` : ''}`;
}

const AWAITS_PROTECTION = 'it holds clear values of a newly protected column until firn run has replaced them';

/** Each of those values would be reported as a difference, in the clear. */
function awaitsProtection({ mapping }: Sides, targetTable: TargetTable, state: State): boolean {
  const ledger = new ProtectionLedger(mapping.protection, state);
  ledger.review(targetTable);
  return ledger.exposed(targetTable).some(({ doubt }) => doubt !== 'unknown');
}

export async function verifyTable(
  sides: Sides,
  targetTable: TargetTable,
  options: VerifyOptions,
  subject?: Omit<Subject, 'targetTable'>,
): Promise<TableReport> {
  const { state } = await checkpointOf(sides.target);
  const name = displayName(targetTable.name);
  if (isPaused(targetTable, state)) return reportOn(name, 'unchecked', PAUSED);
  const states = tableStatesOf(state);
  const sources = targetTable.sources.map((source) => states.get(source.name));
  const [trouble] = sources.flatMap((shown) => (shown?.state !== 'dropped' && whyNotFollowing(shown)) || []);
  if (trouble) return reportOn(name, 'unchecked', trouble);
  if (awaitsProtection(sides, targetTable, state)) return reportOn(name, 'unchecked', AWAITS_PROTECTION);
  const compared = await ComparedTable.of(sides, state, { ...subject, targetTable: targetTable.id });
  if (compared.exemption) return reportOn(name, 'exempt', compared.exemption);
  return compareSlice(compared, await compared.sqlSides(), [], options);
}

/** What is wrong with one table does not keep the others from being compared. */
export function reportOfFailure(table: string, error: unknown): TableReport {
  const code = error instanceof FirnError ? error.code : undefined;
  const differs = code === 'TABLE_VANISHED' || code === 'BAD_KEY';
  if (!differs && code !== 'VERIFY_INCOMPLETE' && code !== 'SCHEMA_CONFLICT') throw error;
  return reportOn(table, differs ? 'different' : 'unchecked', (error as FirnError).message);
}

/** The items that the user named, or all. An exact spelling wins over one in another letter case. */
export function chosen<T>(items: readonly T[], names: readonly string[], spellings: (item: T) => string[]): T[] {
  if (names.length === 0) return [...items];
  const named = names.map((name) => {
    const exact = items.filter((item) => spellings(item).includes(name));
    const near = items.filter((item) => spellings(item).some((each) => each.toLowerCase() === name.toLowerCase()));
    const [item, other] = exact.length > 0 ? exact : near;
    if (item !== undefined && other === undefined) return item;
    throw new FirnError('NO_SUCH_TABLE', `${name} names ${other ? 'more than one' : 'no'} replicated table`);
  });
  return [...new Set(named)];
}
