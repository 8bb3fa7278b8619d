import { FirnError } from '../../core/error.ts';
import type { State } from '../../core/event.ts';
import type { Checkpoint, Target } from '../../core/target.ts';
import type { Observer, Task } from '../../core/task.ts';
import { ChangeWatcher } from './change-watcher.ts';
import { ComparedTable, type ExpectedRow, type Sides } from './compared-table.ts';
import { type Findings, SuspectRows } from './differences.ts';
import { type Mismatch, Repair } from './repair.ts';
import type { Identity } from './shape.ts';

export interface RecheckRequest {
  readonly targetTable: string;
  readonly suspects: readonly Identity[];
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
  readonly stopsOnBadValue: boolean;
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
  const state = async (): Promise<State> => (await checkpointOf(examiner.target)).state;
  const compared = await ComparedTable.of(examiner, await state(), request.targetTable);
  if (compared.exemption) throw new FirnError('VERIFY_INCOMPLETE', compared.exemption);
  const first = await look(examiner, compared, request);
  const repaired = first.differences.filter((each) => each.repaired).map(({ identity }) => identity);
  if (repaired.length === 0) return first;

  const second = await look(examiner, compared, { ...request, suspects: repaired, repair: false });
  const remaining = new Set(second.differences.map(({ identity }) => identity));
  const differences = first.differences.map((each) =>
    remaining.has(each.identity) ? { ...each, repaired: false, unrepairable: 'it still differs after a repair' } : each,
  );
  return { ...first, differences };
}

async function look(examiner: Examiner, compared: ComparedTable, request: RecheckRequest): Promise<Findings> {
  const { stream, pieceBytes } = examiner;
  const { suspects, waitMs } = request;
  const watcher = new ChangeWatcher(compared, suspects);
  const rows = new SuspectRows(compared.shape, pieceBytes);
  const after = stream.watch(watcher);
  try {
    const expected = await readSource(compared, suspects, after, rows);
    await catchUp(examiner, waitMs);
    await rows.addAll('target', compared.stored.rows(suspects));
    // This throws if the table has stopped following the stream meanwhile, as the watcher would then have seen nothing.
    await ComparedTable.of(examiner, (await checkpointOf(examiner.target)).state, request.targetTable);

    const repair = request.repair ? new Repair(compared, examiner.now(), examiner.stopsOnBadValue) : undefined;
    const mismatches = mismatchesAmong(suspects, rows, expected);
    const inFlight: Identity[] = [];
    const setAsideChanged = () => {
      for (const identity of mismatches.keys()) {
        if (!watcher.has(identity)) continue;
        mismatches.delete(identity);
        inFlight.push(identity);
      }
    };
    setAsideChanged();

    const reasons = new Map([...mismatches].map(([identity, each]) => [identity, repair?.whyUnrepairable(each)]));
    const repairable = () => [...mismatches].flatMap(([identity, each]) => (reasons.get(identity) ? [] : [each]));
    if (repair && repairable().length > 0) {
      // The stream calls this when it applies the repair. Rows that it has changed by then must be left alone.
      const events = () => {
        setAsideChanged();
        return repair.events(repairable());
      };
      await stream.commit({ events }, waitMs);
    }
    const differences = [...mismatches].map(([identity, { difference }]) => {
      const unrepairable = reasons.get(identity);
      return { ...difference, identity, ...(repair && { repaired: !unrepairable, unrepairable }) };
    });
    const unfit = [...expected].flatMap(([identity, { hasBadValue }]) => (hasBadValue ? [identity] : []));
    return { differences, inFlight, isBlind: watcher.isBlind, deferred: [...rows.deferred], unfit };
  } finally {
    stream.unwatch(watcher);
  }
}

function mismatchesAmong(
  suspects: readonly Identity[],
  rows: SuspectRows,
  expected: ReadonlyMap<Identity, ExpectedRow>,
): Map<Identity, Mismatch> {
  const mismatches = new Map<Identity, Mismatch>();
  for (const identity of suspects) {
    const difference = rows.deferred.has(identity) ? undefined : rows.differenceOf(identity);
    if (difference)
      mismatches.set(identity, { difference, expected: expected.get(identity), found: rows.target.get(identity)?.row });
  }
  return mismatches;
}

async function readSource(
  compared: ComparedTable,
  suspects: readonly Identity[],
  after: readonly string[],
  rows: SuspectRows,
): Promise<Map<Identity, ExpectedRow>> {
  const [wanted, kept] = [new Set(suspects), new Map<Identity, ExpectedRow>()];
  for await (const chunk of compared.expected(suspects, after)) {
    for (const { row, change, hasBadValue } of chunk) {
      const identity = compared.shape.identity(row);
      if (!wanted.has(identity) || !rows.add('source', identity, row)) continue;
      // The image is copied, since it is a slice of a buffer that holds many rows and would keep that in memory.
      kept.set(identity, { row, hasBadValue, change: { ...change, after: change.after && Buffer.from(change.after) } });
    }
  }
  return kept;
}
