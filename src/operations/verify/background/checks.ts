import type { Batch } from '../../../core/batch.ts';
import type { Clock } from '../../../core/clock.ts';
import type { Drift } from '../../../core/drift.ts';
import { asFirnError } from '../../../core/error.ts';
import type { State } from '../../../core/event.ts';
import type { Log } from '../../../core/log.ts';
import type { Mend } from '../../../core/slice.ts';
import type { CheckSteps } from '../../../core/steps.ts';
import type { SliceStart, TableCheck } from '../../../core/table-check.ts';
import { displayName, type TargetTable } from '../../../core/target-table.ts';
import { tableStatesOf } from '../../../pipeline/status/table-states.ts';
import { storedTargetTables } from '../../../schema/schema-plan.ts';
import { ComparedTable } from '../compared-table.ts';
import { describeDifferences, type TableReport } from '../comparison.ts';
import { mend } from '../mend.ts';
import { type Examiner, recheck } from '../recheck.ts';
import { compareSlice, type SliceOptions } from '../slice-comparison.ts';
import type { SqlSides } from '../sql-sides.ts';
import { reportOfFailure, whyNotFollowing } from '../verification.ts';
import { Budget } from './budget.ts';
import { comparePage, FIRST_PAGE, hasPages } from './key-pages.ts';
import { type CheckedTable, CheckRecords } from './records.ts';
import { SLICE_ROWS, type SliceRows, sliceAt } from './slicer.ts';

export interface CheckOptions {
  readonly mode: 'report' | 'repair' | 'off';
  readonly scratch: string;
  readonly clock: Clock;
  readonly log: Log;
  readonly sliceRows?: SliceRows;
  /** A table into which firn has written more rows than this is left out. */
  readonly mostRows?: number;
  /** Connects to the source. The caller closes the examiner's inspector. */
  open(): Promise<Examiner>;
}

/** Slices begin only this soon after their batch, well within the minute for which a warehouse is billed anyway. */
const ROUND_MS = 10_000;
/** A table that has just been passed over rests this long. */
const REST_MS = 20_000;
/** How long a check waits for the stream. One that gives up is made again later. */
const WAIT_MS = 30_000;
const MEND_WAIT_MS = 3_600_000;

/** The comparisons that a running pipeline makes by itself: slices after its batches, and those that its source asks for. */
export class BackgroundChecks implements CheckSteps {
  readonly #options: CheckOptions;
  readonly #records = new CheckRecords();
  readonly #budget: Budget;
  /** By table id, when it may next have a turn. */
  readonly #dueAt = new Map<string, number>();
  readonly #examiners = new Set<Examiner>();
  #round: Promise<void> | undefined;
  #mending: Promise<unknown> = Promise.resolve();
  #isClosed = false;

  constructor(options: CheckOptions) {
    this.#options = options;
    this.#budget = new Budget(options.clock.now());
  }

  get checks(): ReadonlyMap<string, TableCheck> {
    return this.#records.checks;
  }

  restore(state: State): void {
    this.#records.restore(state);
  }

  withEntries(batch: Batch): Batch {
    return this.#records.addTo(batch);
  }

  /** A batch that commits during a round may be the round's own doing, and so begins no other. */
  afterBatch(batch: Batch): void {
    const { mode, clock, log } = this.#options;
    if (mode === 'off' || this.#round || !isOrdinary(batch) || !this.#budget.allowsRound(clock.now())) return;
    this.#round = this.#examine((examiner) => this.#checkSlices(examiner, clock.now() + ROUND_MS))
      .catch((thrown) => {
        const { code, message } = asFirnError(thrown);
        if (!this.#isClosed) log.warn({ code }, `a background check was given up, and will be made again: ${message}`);
      })
      .finally(() => {
        this.#round = undefined;
      });
  }

  readonly mend: Mend = (slice, upkeep) => {
    const run = () =>
      this.#examine((examiner) =>
        mend(examiner, slice, { ...this.#sliceOptions(examiner, true, 5, MEND_WAIT_MS), upkeep }),
      );
    const outcome = this.#mending.then(run);
    this.#mending = outcome.catch(() => {});
    return outcome;
  };

  /** `firn verify` has left no difference in a table. Returns whether the records should be committed at once. */
  foundEqual(targetTable: CheckedTable, began: number): boolean {
    this.#records.foundEqual(targetTable, began);
    return this.#records.isUrgent;
  }

  /** Cuts off what is under way, and waits until it no longer uses the target. */
  async close(): Promise<void> {
    this.#isClosed = true;
    for (const { inspector } of this.#examiners) await inspector.close();
    await this.idle();
  }

  /** Resolves once the comparisons that are under way have ended. */
  async idle(): Promise<void> {
    await Promise.all([this.#round, this.#mending]);
  }

  /** One round: gives a turn to the table that has waited longest, again and again, while time and budget last. */
  async #checkSlices(examiner: Examiner, until: number): Promise<void> {
    const { clock, mostRows = Number.POSITIVE_INFINITY } = this.#options;
    const stored = await examiner.target.peek();
    if (!stored) return;
    const { state } = stored.checkpoint;
    const large = stored.tables.filter(({ copied, inserts }) => copied + inserts > mostRows).map(({ table }) => table);
    const tables = this.#followingTables(state).filter(({ name }) => !large.includes(displayName(name)));
    while (!this.#budget.isSpent && !this.#isClosed && clock.now() < until) {
      const table = this.#longestWaiting(tables);
      if (!table) break;
      const [began, sourceMs] = [clock.now(), examiner.sourceTime.ms];
      this.#dueAt.set(table.id, began + REST_MS);
      try {
        await this.#checkSlice(examiner, state, table);
      } finally {
        this.#budget.spend(examiner.sourceTime.ms - sourceMs, clock.now() - began);
      }
      if (this.#records.isUrgent) await examiner.stream.commit({}, WAIT_MS);
    }
  }

  async #checkSlice(examiner: Examiner, state: State, table: TargetTable): Promise<void> {
    const { clock, log } = this.#options;
    const [began, name] = [clock.now(), displayName(table.name)];
    const start = this.checks.get(table.id)?.pass?.next;
    try {
      const compared = await ComparedTable.of(examiner, state, { targetTable: table.id, isBackground: true });
      if (compared.exemption) return;
      const sql = await compared.sqlSides();
      const canGoOn = !start || (start.kind === 'page' ? hasPages(compared) : sql?.canEvaluate(start));
      if (!canGoOn) return this.#records.abandonPass(table);
      const slice = await this.#compareFrom(start, examiner, compared, sql);
      if (!slice) return log.debug({ table: name }, 'too large to check in the background, as it cannot be split');

      const { report } = slice;
      if (report.repaired > 0)
        log.warn({ table: name, rows: report.repaired }, 'repaired rows that differed from the source');
      if (report.status === 'unchecked') return;
      this.#records.sliceDone(table, began, slice.next, driftOf(report, table, began));
      if (slice.next) this.#dueAt.set(table.id, clock.now());
    } catch (error) {
      const report = reportOfFailure(name, error);
      if (report.status === 'different')
        this.#records.sliceDone(table, began, undefined, driftOf(report, table, began));
      else log.debug({ table: name }, `not checked now: ${report.reason}`);
    }
  }

  /** Undefined if the table is too large for one slice, and cannot be split. */
  async #compareFrom(
    start: SliceStart | undefined,
    examiner: Examiner,
    compared: ComparedTable,
    sql: SqlSides | undefined,
  ): Promise<{ report: TableReport; next?: SliceStart } | undefined> {
    const { mode, sliceRows = SLICE_ROWS } = this.#options;
    const options = this.#sliceOptions(examiner, mode === 'repair', 1, WAIT_MS);
    if (start?.kind === 'page') return comparePage(compared, start, sliceRows.read, options);
    const slice = await sliceAt(compared, sql, start, sliceRows);
    if (slice) return { report: await compareSlice(compared, sql, slice.where, options), next: slice.next };
    return hasPages(compared) ? comparePage(compared, FIRST_PAGE, sliceRows.read, options) : undefined;
  }

  #followingTables(state: State): TargetTable[] {
    const [states, tables] = [tableStatesOf(state), storedTargetTables(state)];
    const filled = tables.filter(({ displaced, sources }) => !displaced && sources.length > 0);
    const ids = new Set(filled.map(({ id }) => id));
    for (const id of this.checks.keys()) if (!ids.has(id)) this.#records.forget(id);
    return filled.filter(({ sources }) => sources.every(({ name }) => !whyNotFollowing(states.get(name))));
  }

  /** After a start, that is the one which was found equal longest ago. */
  #longestWaiting(tables: readonly TargetTable[]): TargetTable | undefined {
    const dueAt = ({ id }: TargetTable) => this.#dueAt.get(id) ?? this.checks.get(id)?.equalAt ?? 0;
    const due = tables.filter((table) => dueAt(table) <= this.#options.clock.now());
    return due.sort((a, b) => dueAt(a) - dueAt(b))[0];
  }

  #sliceOptions(examiner: Examiner, repair: boolean, looks: number, waitMs: number): SliceOptions {
    const { scratch } = this.#options;
    return { scratch, limit: 0, repair, looks, waitMs, recheck: (request) => recheck(examiner, request) };
  }

  async #examine<T>(use: (examiner: Examiner) => Promise<T>): Promise<T> {
    const examiner = await this.#options.open();
    this.#examiners.add(examiner);
    if (this.#isClosed) await examiner.inspector.close();
    try {
      return await use(examiner);
    } finally {
      this.#examiners.delete(examiner);
      await examiner.inspector.close();
    }
  }
}

/** Whether it merged changes on the usual warehouse. After a copy, or while catching up, firn has better things to do. */
function isOrdinary({ tables, full }: Batch): boolean {
  return tables.length > 0 && !full && tables.every(({ counts }) => counts.copied === 0);
}

/** It names no row and no value, since anyone who can see the status can read it. */
function driftOf(report: TableReport, { sources }: TargetTable, since: number): Drift | undefined {
  if (report.status !== 'different') return undefined;
  const names = sources.map(({ name }) => name).join(' ');
  return {
    since,
    reason: `a background check of ${report.table} found: ${report.reason ?? describeDifferences(report)}`,
    fix: `Run firn verify ${names} to see the rows, and add --repair to mend them.`,
  };
}
