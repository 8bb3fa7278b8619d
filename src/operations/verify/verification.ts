import { FirnError } from '../../core/error.ts';
import type { State } from '../../core/event.ts';
import { qualifiedName } from '../../core/table.ts';
import { displayName, type TargetTable } from '../../core/target-table.ts';
import { storedTargetTables } from '../../schema/schema-plan.ts';
import { Pauses, pauseName } from '../../transform/pauses.ts';
import { ComparedTable, hasSource, type Sides } from './compared-table.ts';
import { compare, reportOn, type TableReport } from './comparison.ts';
import type { Findings } from './differences.ts';
import { checkpointOf, type RecheckRequest } from './recheck.ts';
import type { Row } from './shape.ts';

export interface Choices {
  /** As the user typed them. None: every table. */
  readonly names: readonly string[];
  readonly limit: number;
  readonly scratch: string;
}

export interface VerifyOptions extends Choices {
  readonly repair: boolean;
  readonly waitMs: number;
  /** How often a row that keeps changing is looked at. */
  readonly looks: number;
  recheck(request: RecheckRequest): Promise<Findings>;
}

/** Compares each target table with the source tables that are mapped to it. */
export async function* verify(sides: Sides, options: VerifyOptions): AsyncGenerator<TableReport> {
  const { state } = await checkpointOf(sides.target);
  const [tables, targetTables] = [await sides.inspector.tables(state), storedTargetTables(state)];
  const spellings = (table: (typeof tables)[number]) => [qualifiedName(table), table.name];
  const done = new Set<TargetTable>();
  for (const table of chosen(tables, options.names, spellings)) {
    const destinations = targetTables.filter((targetTable) => hasSource(targetTable, table));
    if (destinations.length === 0) {
      const isPaused = new Pauses(state).of(table) !== undefined;
      yield reportOn(pauseName(table), 'unchecked', isPaused ? PAUSED : (table.behind ?? 'firn has not met it yet'));
    }
    for (const targetTable of destinations.filter((each) => !done.has(each))) {
      done.add(targetTable);
      yield await verifyTable(sides, targetTable, options).catch((error) => reportOfFailure(targetTable, error));
    }
  }
}

export const PAUSED = 'it is paused until firn resync';

export function isPaused(targetTable: TargetTable, state: State): boolean {
  const pauses = new Pauses(state);
  return targetTable.sources.some((sourceRef) => pauses.of({ name: sourceRef.name, id: sourceRef.id }) !== undefined);
}

export async function verifyTable(
  sides: Sides,
  targetTable: TargetTable,
  options: VerifyOptions,
): Promise<TableReport> {
  const { state } = await checkpointOf(sides.target);
  const report = reportOn(displayName(targetTable.name));
  if (isPaused(targetTable, state)) return { ...report, status: 'unchecked', reason: PAUSED };
  const compared = await ComparedTable.of(sides, state, targetTable.id);
  if (compared.exemption) return { ...report, status: 'exempt', reason: compared.exemption };
  report.uncompared = compared.uncompared;
  async function* source(): AsyncGenerator<Row[]> {
    for await (const chunk of compared.expected()) {
      for (const { hasBadValue } of chunk) if (hasBadValue) report.badValues++;
      yield chunk.map(({ row }) => row);
    }
  }
  const { repair, waitMs } = options;
  const look = (suspects: readonly string[]) =>
    options.recheck({ targetTable: targetTable.id, suspects, repair, waitMs });
  return compare({ ...options, shape: compared.shape, source: source(), target: compared.stored.rows(), look }, report);
}

/** What is wrong with one table does not keep the others from being compared. */
function reportOfFailure(targetTable: TargetTable, error: unknown): TableReport {
  const code = error instanceof FirnError ? error.code : undefined;
  const differs = code === 'TABLE_VANISHED' || code === 'BAD_KEY';
  if (!differs && code !== 'VERIFY_INCOMPLETE' && code !== 'SCHEMA_CONFLICT') throw error;
  return reportOn(displayName(targetTable.name), differs ? 'different' : 'unchecked', (error as FirnError).message);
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
