import { asFirnError } from '../../core/error.ts';
import type { Change, SourceEvent } from '../../core/event.ts';
import { cellsOf } from '../../core/image.ts';
import type { MendOutcome } from '../../core/slice.ts';
import { keyOf } from '../../core/source.ts';
import { qualifiedName, type Table } from '../../core/table.ts';
import type { ReadContext } from './context.ts';
import type { OpenDatabase } from './driver.ts';
import type { SnapshotCoordinator } from './snapshot-coordinator.ts';
import type { Doubt, TrackedTable } from './table-state.ts';

/** A table is copied once this many comparisons in a row have been inconclusive. */
const MOST_ATTEMPTS = 3;
const RETRY_DELAY_MS = 1000;

type Outcome = MendOutcome | { readonly kind: 'inconclusive'; readonly reason: string };

interface Comparison {
  readonly tracked: TrackedTable;
  readonly table: Table;
  /** Once the table has another doubt or none, the outcome says nothing about it. */
  readonly doubt: Doubt;
  /** A wrong row whose key changes can slip past: the comparison looks for it under the key that it first saw. */
  hasKeyChanged: boolean;
  outcome?: Outcome;
}

/**
 * Has the tables that follow in doubt compared with the source, one at a time, and the rows that differ replaced. A
 * table that a comparison cannot confirm is copied.
 */
export class ComparisonCoordinator<Pos> {
  readonly #context: ReadContext;
  readonly #database: OpenDatabase<Pos>;
  readonly #snapshots: SnapshotCoordinator<Pos>;
  readonly #attempts = new WeakMap<TrackedTable, number>();
  #current: Comparison | undefined;
  #nextStartAt = 0;

  constructor(context: ReadContext, database: OpenDatabase<Pos>, snapshots: SnapshotCoordinator<Pos>) {
    this.#context = context;
    this.#snapshots = snapshots;
    this.#database = database;
  }

  get isIdle(): boolean {
    return !this.#current && this.#database.tables.doubted.size === 0;
  }

  /** Call it with all that the read yields. */
  observe(events: readonly SourceEvent[]): void {
    const current = this.#current;
    if (!current) return;
    current.hasKeyChanged ||= events.some(
      (event) =>
        event.kind === 'update' &&
        event.table.id === current.table.id &&
        changesKey(event, keyOf(event.table, this.#database.tables.selection)),
    );
  }

  /**
   * Call it between transactions, while no catalog poll is due. If a comparison should begin, it returns the function
   * that begins it: call that once the target has stored everything so far.
   */
  async advance(events: SourceEvent[]): Promise<(() => void) | undefined> {
    if (this.#current?.outcome) await this.#settle(this.#current, this.#current.outcome, events);
    if (this.#current || this.isIdle || this.#context.clock.now() < this.#nextStartAt) return undefined;
    const [tracked] = this.#database.tables.doubted;
    if (!tracked?.table || !tracked.doubt) return undefined;
    const comparison: Comparison = { tracked, table: tracked.table, doubt: tracked.doubt, hasKeyChanged: false };
    this.#current = comparison;
    return () => void this.#run(comparison);
  }

  async #run(comparison: Comparison): Promise<void> {
    comparison.outcome = await this.#compare(comparison).catch((error) => inconclusive(asFirnError(error).message));
    // The outcome counts only after a poll: by then the stream has shown all that happened during the comparison.
    this.#database.tables.requestPoll();
    this.#context.notifier.notify();
  }

  async #compare({ tracked, table, doubt }: Comparison): Promise<Outcome> {
    const { mend, log, copyRate } = this.#context;
    if (!mend) return { kind: 'needsCopy', reason: 'this run makes no comparisons' };
    const name = qualifiedName(table);
    if (!this.#attempts.has(tracked))
      log.info({ table: name, reason: doubt.reason }, `comparing ${name} with the source: ${doubt.reason}`);
    if (!(await this.#database.catalog.prepareComparison(tracked))) return inconclusive('it was locked or altered');
    let [repaired, busy] = [0, 0];
    for (const where of doubt.parts ?? [[]]) {
      const slice = { table: { schema: table.schema, name: table.name }, where };
      const outcome = await mend(slice, doubt.parts && copyRate);
      if (outcome.kind !== 'mended') return outcome;
      repaired += outcome.repaired;
      busy += outcome.busy;
    }
    return { kind: 'mended', repaired, busy };
  }

  async #settle(comparison: Comparison, found: Outcome, events: SourceEvent[]): Promise<void> {
    const { clock, log } = this.#context;
    const { tracked, table } = comparison;
    const outcome = judge(comparison, found);
    // Upkeep of one partition after another is no reason for a copy.
    const hasNewPart = tracked.doubt !== comparison.doubt && tracked.doubt?.parts !== undefined;
    const attempts = hasNewPart ? 0 : (this.#attempts.get(tracked) ?? 0) + 1;
    this.#current = undefined;
    this.#attempts.delete(tracked);
    // Otherwise it is gone, or a copy has taken over.
    const reason = tracked.doubt?.reason ?? (tracked.mayCompare ? tracked.reason : undefined);
    if (reason === undefined) return;

    const name = qualifiedName(table);
    if (outcome.kind === 'mended') {
      tracked.startFollowing();
      log.info({ table: name, rows: outcome.repaired }, `${name} is compared; rows replaced: ${outcome.repaired}`);
    } else if (outcome.kind === 'inconclusive' && attempts < MOST_ATTEMPTS) {
      this.#attempts.set(tracked, attempts);
      this.#nextStartAt = clock.now() + RETRY_DELAY_MS;
      log.debug({ table: name }, `the comparison will be made again: ${outcome.reason}`);
    } else {
      const why = `${reason}, and a comparison was not enough (${outcome.reason})`;
      if (!(await this.#snapshots.copyWhileFollowing(tracked, why, events))) tracked.requireSnapshot(why);
    }
  }
}

const inconclusive = (reason: string): Outcome => ({ kind: 'inconclusive', reason });

/** `mended` stands only if the comparison has judged every row, and nothing has outdated it. */
function judge({ tracked, doubt, hasKeyChanged }: Comparison, outcome: Outcome): Outcome {
  if (outcome.kind !== 'mended') return outcome;
  if (tracked.doubt !== doubt) return inconclusive('it changed again meanwhile');
  if (hasKeyChanged) return inconclusive('the keys of its rows kept changing');
  return outcome.busy > 0 ? inconclusive('some of its rows kept changing') : outcome;
}

function changesKey({ before, after }: Change, key: readonly number[]): boolean {
  if (!before || !after) return false;
  const [old, now] = [cellsOf(before), cellsOf(after)];
  return key.some((column) => now[column] !== undefined && now[column] !== old[column]);
}
