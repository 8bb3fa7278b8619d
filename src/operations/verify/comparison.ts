import { mkdir, mkdtemp, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { asScratchError } from '../../core/error.ts';
import { type Difference, type Findings, KINDS } from './differences.ts';
import { DigestComparison } from './digest-comparison.ts';
import type { Identity, RowShape, Rows } from './shape.ts';

export interface TableReport extends Record<Difference['kind'], number> {
  readonly table: string;
  /**
   * `partial`: nothing differs in what was compared, but some rows or columns were not. `exempt`: it is not meant to be
   * equal. `unchecked`: it could not be compared now.
   */
  status: 'equal' | 'partial' | 'repaired' | 'different' | 'exempt' | 'unchecked';
  /** Its state, as `firn status` shows it. */
  state?: string;
  reason?: string;
  sourceRows: number;
  targetRows: number;
  repaired: number;
  /** Rows with a change on its way, about which nothing can be said. */
  inFlight: number;
  /** Rows that differ, and whose source has a value that their column cannot hold. */
  badValues: number;
  uncompared: readonly string[];
  /** The first differences found, up to the limit. */
  readonly differences: Difference[];
}

/** Whether no difference is known to remain in a table that was compared. */
export const hasPassed = ({ status }: TableReport): boolean => ['equal', 'partial', 'repaired'].includes(status);

/** Such as `1 missing, 2 differing`. */
export function describeDifferences(report: TableReport): string {
  return KINDS.flatMap((kind) => (report[kind] > 0 ? `${report[kind]} ${kind}` : [])).join(', ');
}

export function reportOn(table: string, status: TableReport['status'] = 'equal', reason?: string): TableReport {
  const counts = { sourceRows: 0, targetRows: 0, missing: 0, extra: 0, duplicated: 0, differing: 0, repaired: 0 };
  return { table, status, reason, ...counts, inFlight: 0, badValues: 0, uncompared: [], differences: [] };
}

export type Look = (suspects: readonly Identity[]) => Promise<Findings>;

/** Where a comparison has got to. `rows` is how many that step has dealt with. */
export interface Progress {
  readonly table: string;
  readonly step: 'checksums' | 'source rows' | 'target rows' | 'rechecking';
  readonly rows: number;
}

export interface Choices {
  /** As the user typed them. None: every table. */
  readonly names: readonly string[];
  /** How many differences to list. */
  readonly limit: number;
  readonly scratch: string;
  onProgress?(progress: Progress): void;
}

export interface Comparison extends Omit<Choices, 'names'> {
  readonly shape: RowShape;
  readonly source: Rows;
  readonly target: Rows;
  readonly look: Look;
  /** How often a row that keeps changing is looked at. */
  readonly looks: number;
}

/** A request to the daemon holds a megabyte, in which JSON may double each character. */
const [CHUNK_CHARACTERS, CHUNK_SUSPECTS] = [400_000, 20_000];

/** Reads both sides once, and then rechecks each row that does not match. */
export async function compare(comparison: Comparison, report: TableReport): Promise<TableReport> {
  const { shape, scratch, limit } = comparison;
  const folder = await folderIn(scratch).catch((error) => Promise.reject(asScratchError(error, scratch)));
  const progress = (step: Progress['step']) => (rows: number) =>
    comparison.onProgress?.({ table: report.table, step, rows });
  let isUnchecked = false;
  try {
    const digests = new DigestComparison(folder, shape);
    report.sourceRows = await digests.add('+', comparison.source, progress('source rows'));
    report.targetRows = await digests.add('-', comparison.target, progress('target rows'));
    let rechecked = 0;
    const look: Look = (suspects) => {
      rechecked += suspects.length;
      progress('rechecking')(rechecked);
      return comparison.look(suspects);
    };
    for await (const findings of examine(digests.suspects(), look, comparison.looks)) {
      const { differences, inFlight, isBlind } = findings;
      const unfit = new Set(findings.unfit);
      if (isBlind && inFlight.length > 0) isUnchecked = true;
      report.inFlight += inFlight.length;
      for (const { identity, ...difference } of differences) {
        report[difference.kind]++;
        if (difference.repaired) report.repaired++;
        if (unfit.has(identity)) report.badValues++;
        if (report.differences.length < limit) report.differences.push(difference);
      }
    }
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
  const found = KINDS.reduce((sum, kind) => sum + report[kind], 0);
  if (found > 0) report.status = found > report.repaired ? 'different' : 'repaired';
  else if (report.inFlight > 0 || report.uncompared.length > 0) report.status = 'partial';
  if (!isUnchecked || report.status === 'different') return report;
  return {
    ...report,
    status: 'unchecked',
    reason: 'some rows do not match, and a copy or a change to the whole table is under way',
  };
}

/** Named for this process, so that a later one can remove what an interrupted comparison left. */
async function folderIn(scratch: string): Promise<string> {
  await mkdir(scratch, { recursive: true, mode: 0o700 });
  for (const name of await readdir(scratch)) {
    if (hasEnded(Number.parseInt(name, 10))) await rm(join(scratch, name), { recursive: true, force: true });
  }
  return mkdtemp(join(scratch, `${process.pid}-`));
}

function hasEnded(pid: number): boolean {
  try {
    return !process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ESRCH';
  }
}

/**
 * Rechecks suspects a chunk at a time. A row that keeps changing is tried `looks` times before it is reported as in
 * flight. Deferred rows are tried until none is left.
 */
export async function* examine(
  suspects: AsyncIterable<Identity> | Iterable<Identity>,
  look: Look,
  looks: number,
): AsyncGenerator<Findings> {
  async function* settle(chunk: readonly Identity[], left: number): AsyncGenerator<Findings> {
    const changing: Identity[] = [];
    for (let open = chunk; open.length > 0; ) {
      const findings = await look(open);
      if (left > 1) changing.push(...findings.inFlight);
      yield left > 1 ? { ...findings, inFlight: [] } : findings;
      open = findings.deferred;
    }
    if (changing.length > 0) yield* settle(changing, left - 1);
  }
  let [chunk, characters] = [[] as Identity[], 0];
  for await (const identity of suspects) {
    characters += identity.length + 3;
    if (chunk.push(identity) < CHUNK_SUSPECTS && characters < CHUNK_CHARACTERS) continue;
    yield* settle(chunk, looks);
    [chunk, characters] = [[], 0];
  }
  yield* settle(chunk, looks);
}
