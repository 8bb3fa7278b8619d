import { FirnError } from '../../core/error.ts';
import type { Condition } from '../../core/slice.ts';
import type { Checkpoint, Target } from '../../core/target.ts';
import type { Observer, Task } from '../../core/task.ts';
import { ChangeWatcher } from './change-watcher.ts';
import { ComparedTable, type Sides, type Subject } from './compared-table.ts';
import { type Findings, SuspectRows } from './differences.ts';
import { awaitingRefresh } from './refresh-lag.ts';
import { type BadValuePolicy, type HeldRow, type Mismatch, Repair } from './repair.ts';
import type { Identity } from './shape.ts';

export interface RecheckRequest extends Subject {
  readonly suspects: readonly Identity[];
  /** Conditions that every suspect meets on both sides. They spare a table with no key from being read whole. */
  readonly within?: readonly Condition[];
  readonly repair: boolean;
  readonly waitMs: number;
}

/** The pipeline's stream of changes, as a recheck uses it. */
export interface Stream {
  /** Starts showing changes to the observer. Returns the ids of the last transactions before that point. */
  watch(observer: Observer): string[];
  unwatch(observer: Observer): void;
  /** Resolves once the task is due, and every change before it is in the target or has been shown to the observers. */
  commit(task: Task, waitMs: number): Promise<void>;
}

export interface Examiner extends Sides {
  readonly stream: Stream;
  readonly onBadValue: BadValuePolicy;
  now(): number;
}

export async function checkpointOf(target: Target): Promise<Checkpoint> {
  const stored = await target.peek();
  if (!stored) throw new FirnError('NEVER_RUN', 'this pipeline has never run');
  return stored.checkpoint;
}

/** Waits until the stream has passed all that the source has committed. */
export async function catchUp({ inspector, stream }: Examiner, waitMs: number): Promise<void> {
  const mark = await inspector.mark();
  await stream.commit({ isDue: (position) => position !== null && inspector.reached(position, mark) }, waitMs);
}

/**
 * Compares suspect rows again, and repairs them if asked. It is correct only in this order: watch the stream, read the
 * source, let the stream pass that read, and read the target. A row that the stream has not changed since the watch
 * began was the same all along on both sides. So a difference in it is real, and the row as read is still the newest.
 */
export async function recheck(examiner: Examiner, request: RecheckRequest): Promise<Findings> {
  const compared = await comparedNow(examiner, request);
  if (compared.exemption) throw new FirnError('VERIFY_INCOMPLETE', compared.exemption);
  const first = await look(examiner, compared, request);
  const repaired = first.differences.filter((each) => each.repaired).map(({ identity }) => identity);
  if (repaired.length === 0) return first;

  // The repair may have widened a column, or added a raw one.
  const afterwards = await comparedNow(examiner, request);
  const second = await look(examiner, afterwards, { ...request, suspects: repaired, repair: false });
  const remaining = new Set(second.differences.map(({ identity }) => identity));
  const differences = first.differences.map((each) =>
    remaining.has(each.identity) ? { ...each, repaired: false, unrepairable: 'it still differs after a repair' } : each,
  );
  return { ...first, differences };
}

export async function comparedNow(sides: Sides, subject: Subject): Promise<ComparedTable> {
  return ComparedTable.of(sides, (await checkpointOf(sides.target)).state, subject);
}

async function look(examiner: Examiner, compared: ComparedTable, request: RecheckRequest): Promise<Findings> {
  const { stream, pieceBytes } = examiner;
  const { suspects, waitMs } = request;
  const watcher = new ChangeWatcher(compared, suspects);
  const rows = new SuspectRows(compared.shape, pieceBytes);
  const after = stream.watch(watcher);
  try {
    const source = await readSource(compared, request, after, rows);
    await catchUp(examiner, waitMs);
    const unrefreshed = await readTarget(compared, request, rows);
    // This throws if the table has stopped following the stream meanwhile, as the watcher would then have seen nothing.
    const isAltered = !compared.hasColumnsOf(await comparedNow(examiner, request));

    const mismatches = mismatchesAmong(suspects, rows, source);
    const inFlight: Identity[] = [];
    const setAsideChanged = () => {
      for (const identity of mismatches.keys()) {
        if (!isAltered && !watcher.has(identity) && !unrefreshed.has(identity)) continue;
        mismatches.delete(identity);
        inFlight.push(identity);
      }
    };
    setAsideChanged();

    const repair = request.repair ? new Repair(compared, examiner.now(), examiner.onBadValue) : undefined;
    const reasons = await repair?.obstacles(mismatches);
    const repairable = () => [...mismatches].flatMap(([identity, each]) => (reasons?.has(identity) ? [] : [each]));
    if (repair && repairable().length > 0) {
      // The stream calls this when it applies the repair. Rows that it has changed by then must be left alone.
      const events = () => {
        setAsideChanged();
        return repair.events(repairable());
      };
      await stream.commit({ events }, waitMs);
    }
    const differences = [...mismatches].map(([identity, { difference }]) => {
      const unrepairable = reasons?.get(identity);
      return { ...difference, identity, ...(repair && { repaired: !unrepairable, unrepairable }) };
    });
    const unfit = [...source.held].flatMap(([identity, { recorded }]) => (recorded ? [identity] : []));
    return { differences, inFlight, isBlind: watcher.isBlind || isAltered, deferred: [...rows.deferred], unfit };
  } finally {
    stream.unwatch(watcher);
  }
}

/** What the source has for some suspects. */
interface SourceReading {
  readonly held: Map<Identity, HeldRow>;
  /** In a table with no key: the suspects that are a source row with its bad values made NULL or rounded. */
  readonly standIns: Set<Identity>;
}

function mismatchesAmong(
  suspects: readonly Identity[],
  rows: SuspectRows,
  { held, standIns }: SourceReading,
): Map<Identity, Mismatch> {
  const mismatches = new Map<Identity, Mismatch>();
  for (const identity of suspects) {
    const difference = rows.deferred.has(identity) ? undefined : rows.differenceOf(identity);
    const [expected, found] = [held.get(identity), rows.target.get(identity)?.row];
    if (difference) mismatches.set(identity, { difference, expected, found, isStandIn: standIns.has(identity) });
  }
  return mismatches;
}

async function readSource(
  compared: ComparedTable,
  { suspects, within }: RecheckRequest,
  after: readonly string[],
  rows: SuspectRows,
): Promise<SourceReading> {
  const { shape, sourceRows } = compared;
  const [wanted, held, standIns] = [new Set(suspects), new Map<Identity, HeldRow>(), new Set<Identity>()];
  const isKeyless = shape.key.length === 0;
  for await (const chunk of compared.expected({ wanted: suspects, where: within, after })) {
    for (const { row, change } of chunk) {
      const identity = shape.identity(row);
      if (!isKeyless && !wanted.has(identity)) continue;
      const recorded = sourceRows.get(change.table)?.recordedRowOf(change);
      if (isKeyless && recorded && wanted.has(shape.identity(recorded))) standIns.add(shape.identity(recorded));
      if (!wanted.has(identity) || !rows.add('source', identity, row)) continue;
      // The image is copied, since it is a slice of a buffer that holds many rows and would keep that in memory.
      held.set(identity, { row, recorded, change: { ...change, after: change.after && Buffer.from(change.after) } });
    }
  }
  return { held, standIns };
}

/** Returns the suspects that a current state lacks only because the target has not refreshed it yet. */
async function readTarget(
  compared: ComparedTable,
  { suspects, within = [] }: RecheckRequest,
  rows: SuspectRows,
): Promise<Set<Identity>> {
  const { currentState, sides, stored } = compared;
  const isRefreshed = currentState && sides.current?.kind !== 'view';
  const unrefreshed = isRefreshed ? await awaitingRefresh(compared, currentState, suspects) : [];
  const conditions = within.length > 0 ? (await compared.sqlSides())?.targetConditions(within) : [];
  await rows.addAll('target', stored.rowsOf(suspects, conditions));
  return new Set(unrefreshed);
}
