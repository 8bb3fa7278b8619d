import { FirnError } from '../../core/error.ts';
import type { Notes } from '../../core/event.ts';
import { qualifiedName } from '../../core/table.ts';
import { displayName, type Layout } from '../../core/target-table.ts';
import { storedLayouts } from '../../schema/schema-plan.ts';
import { Pauses, pauseName } from '../../transform/pauses.ts';
import { compare, reportOn, type TableReport } from './comparison.ts';
import type { Findings } from './differences.ts';
import { checkpointOf, type RecheckRequest } from './recheck.ts';
import type { Row } from './shape.ts';
import { feeds, type Sides, Subject } from './subject.ts';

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

/** Compares each target table with the source tables that feed it. */
export async function* verify(sides: Sides, options: VerifyOptions): AsyncGenerator<TableReport> {
  const { notes } = await checkpointOf(sides.target);
  const [tables, layouts] = [await sides.inspector.tables(notes), storedLayouts(notes)];
  const spellings = (table: (typeof tables)[number]) => [qualifiedName(table), table.name];
  const done = new Set<Layout>();
  for (const table of chosen(tables, options.names, spellings)) {
    const fed = layouts.filter((layout) => feeds(layout, table));
    if (fed.length === 0) {
      const isPaused = new Pauses(notes).of(table) !== undefined;
      yield reportOn(pauseName(table), 'unchecked', isPaused ? PAUSED : (table.behind ?? 'firn has not met it yet'));
    }
    for (const layout of fed.filter((each) => !done.has(each))) {
      done.add(layout);
      yield await verifyTable(sides, layout, options).catch((error) => reportOfFailure(layout, error));
    }
  }
}

export const PAUSED = 'it is paused until firn resync';

export function isPaused(layout: Layout, notes: Notes): boolean {
  const pauses = new Pauses(notes);
  return layout.feeds.some((feed) => pauses.of({ name: feed.name, id: feed.id }) !== undefined);
}

export async function verifyTable(sides: Sides, layout: Layout, options: VerifyOptions): Promise<TableReport> {
  const { notes } = await checkpointOf(sides.target);
  const report = reportOn(displayName(layout.name));
  if (isPaused(layout, notes)) return { ...report, status: 'unchecked', reason: PAUSED };
  const subject = await Subject.of(sides, notes, layout.id);
  if (subject.exemption) return { ...report, status: 'exempt', reason: subject.exemption };
  report.uncompared = subject.uncompared;
  async function* source(): AsyncGenerator<Row[]> {
    for await (const chunk of subject.expected()) {
      for (const { hasBadValue } of chunk) if (hasBadValue) report.badValues++;
      yield chunk.map(({ row }) => row);
    }
  }
  const { repair, waitMs } = options;
  const look = (suspects: readonly string[]) => options.recheck({ layout: layout.id, suspects, repair, waitMs });
  return compare({ ...options, shape: subject.shape, source: source(), target: subject.stored.rows(), look }, report);
}

/** What is wrong with one table does not keep the others from being compared. */
function reportOfFailure(layout: Layout, error: unknown): TableReport {
  const code = error instanceof FirnError ? error.code : undefined;
  const differs = code === 'TABLE_VANISHED' || code === 'BAD_KEY';
  if (!differs && code !== 'VERIFY_INCOMPLETE' && code !== 'SCHEMA_CONFLICT') throw error;
  return reportOn(displayName(layout.name), differs ? 'different' : 'unchecked', (error as FirnError).message);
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
