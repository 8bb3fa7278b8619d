import { FirnError } from '../../core/error.ts';
import type { State } from '../../core/event.ts';
import type { Checkpoint, Target } from '../../core/target.ts';
import type { Observer, Task } from '../../core/task.ts';
import { Evidence, type Findings } from './differences.ts';
import { type Case, Repair } from './repair.ts';
import type { Identity } from './shape.ts';
import { type Expected, type Sides, Subject } from './subject.ts';
import { Touches } from './touches.ts';

export interface RecheckRequest {
  readonly targetTable: string;
  readonly suspects: readonly Identity[];
  readonly repair: boolean;
  readonly waitMs: number;
}

/** The pipeline's changes, as a second look needs them. */
export interface Stream {
  /** Returns the ids of the transactions that came last before. */
  watch(observer: Observer): string[];
  unwatch(observer: Observer): void;
  /** Resolves once every change until the task is due is either in the target or has been shown to the observers. */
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
 * Looks at suspects again, and mends them if asked. The order is what makes it sound: watch the stream, read the
 * source, let the stream pass that read, and read the target. A row that the stream has not touched since the watch
 * began was the same all along on both sides, so a difference in it is real, and the row as read is still the newest.
 */
export async function recheck(examiner: Examiner, request: RecheckRequest): Promise<Findings> {
  const state = async (): Promise<State> => (await checkpointOf(examiner.target)).state;
  const subject = await Subject.of(examiner, await state(), request.targetTable);
  if (subject.exemption) throw new FirnError('VERIFY_INCOMPLETE', subject.exemption);
  const first = await look(examiner, subject, request);
  const mended = first.differences.filter(({ repaired }) => repaired).map(({ identity }) => identity);
  if (mended.length === 0) return first;

  const second = await look(examiner, subject, { ...request, suspects: mended, repair: false });
  const remaining = new Set(second.differences.map(({ identity }) => identity));
  const differences = first.differences.map((each) =>
    remaining.has(each.identity) ? { ...each, repaired: false, unrepairable: 'it still differs after a repair' } : each,
  );
  return { ...first, differences };
}

async function look(examiner: Examiner, subject: Subject, request: RecheckRequest): Promise<Findings> {
  const { stream, pieceBytes } = examiner;
  const { suspects, waitMs } = request;
  const [touches, evidence] = [new Touches(subject, suspects), new Evidence(subject.shape, pieceBytes)];
  const after = stream.watch(touches);
  try {
    const expected = await readSource(subject, suspects, after, evidence);
    await catchUp(examiner, waitMs);
    await evidence.addAll('target', subject.stored.rows(suspects));
    // A table that stopped following the stream meanwhile would show no touches. This throws for one.
    await Subject.of(examiner, (await checkpointOf(examiner.target)).state, request.targetTable);

    const repair = request.repair ? new Repair(subject, examiner.now(), examiner.stopsOnBadValue) : undefined;
    const deferred = [...evidence.deferred];
    const inFlight = new Set<Identity>();
    const cases = new Map<Identity, Case & { obstacle?: string }>();
    for (const identity of suspects) {
      const difference = evidence.deferred.has(identity) ? undefined : evidence.differenceOf(identity);
      if (!difference) continue;
      const found = { difference, expected: expected.get(identity), found: evidence.target.get(identity)?.row };
      if (touches.has(identity)) inFlight.add(identity);
      else cases.set(identity, { ...found, obstacle: repair?.obstacle(found) });
    }
    if (repair && [...cases.values()].some(({ obstacle }) => !obstacle)) {
      const events = () => {
        for (const identity of cases.keys()) if (touches.has(identity)) inFlight.add(identity);
        for (const identity of inFlight) cases.delete(identity);
        return repair.events([...cases.values()].filter(({ obstacle }) => !obstacle));
      };
      await stream.commit({ events }, waitMs);
    }
    const differences = [...cases].map(([identity, { difference, obstacle }]) => {
      return { ...difference, identity, ...(repair && { repaired: !obstacle, unrepairable: obstacle }) };
    });
    const unfit = [...expected].flatMap(([identity, { hasBadValue }]) => (hasBadValue ? [identity] : []));
    return { differences, inFlight: [...inFlight], isBlind: touches.isBlind, deferred, unfit };
  } finally {
    stream.unwatch(touches);
  }
}

async function readSource(
  subject: Subject,
  suspects: readonly Identity[],
  after: readonly string[],
  evidence: Evidence,
): Promise<Map<Identity, Expected>> {
  const [wanted, kept] = [new Set(suspects), new Map<Identity, Expected>()];
  for await (const chunk of subject.expected(suspects, after)) {
    for (const { row, change, hasBadValue } of chunk) {
      const identity = subject.shape.identity(row);
      if (!wanted.has(identity) || !evidence.add('source', identity, row)) continue;
      // An image is a slice of a buffer that holds many rows.
      kept.set(identity, { row, hasBadValue, change: { ...change, after: change.after && Buffer.from(change.after) } });
    }
  }
  return kept;
}
