import { mkdir, mkdtemp, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { asScratchError } from '../../core/error.ts';
import { type Difference, type Findings, KINDS } from './differences.ts';
import { DigestComparison } from './digest-comparison.ts';
import type { Identity, RowShape, Rows } from './shape.ts';

export interface TableReport extends Record<Difference['kind'], number> {
  readonly table: string;
  /** `exempt`: it is not meant to be equal. `unchecked`: it could not be compared now. */
  status: 'equal' | 'repaired' | 'different' | 'exempt' | 'unchecked';
  reason?: string;
  sourceRows: number;
  targetRows: number;
  repaired: number;
  /** Rows with a change on its way, about which nothing can be said. */
  inFlight: number;
  /** Rows with a value that the target cannot hold, and that are compared as firn stores them. */
  badValues: number;
  uncompared: readonly string[];
  /** The first differences found, up to the limit. */
  readonly differences: Difference[];
}

export function reportOn(table: string, status: TableReport['status'] = 'equal', reason?: string): TableReport {
  const counts = { sourceRows: 0, targetRows: 0, missing: 0, extra: 0, duplicated: 0, differing: 0, repaired: 0 };
  return { table, status, reason, ...counts, inFlight: 0, badValues: 0, uncompared: [], differences: [] };
}

export type Look = (suspects: readonly Identity[]) => Promise<Findings>;

export interface Comparison {
  readonly shape: RowShape;
  readonly source: Rows;
  readonly target: Rows;
  readonly look: Look;
  /** How often a row that keeps changing is looked at. */
  readonly looks: number;
  /** How many differences to list. */
  readonly limit: number;
  readonly scratch: string;
}

/** A request to the daemon holds a megabyte, in which JSON may double each character. */
const [CHUNK_CHARACTERS, CHUNK_SUSPECTS] = [400_000, 20_000];

/** Reads both sides once, and then rechecks each row that does not match. */
export async function compare(comparison: Comparison, report: TableReport): Promise<TableReport> {
  const { shape, scratch, limit } = comparison;
  const folder = await folderIn(scratch).catch((error) => Promise.reject(asScratchError(error, scratch)));
  let isUnchecked = false;
  try {
    const digests = new DigestComparison(folder, shape);
    report.sourceRows = await digests.add('+', comparison.source);
    report.targetRows = await digests.add('-', comparison.target);
    for await (const findings of examine(digests.suspects(), comparison.look, comparison.looks)) {
      const { differences, inFlight, isBlind } = findings;
      if (isBlind && inFlight.length > 0) isUnchecked = true;
      report.inFlight += inFlight.length;
      for (const { identity: _, ...difference } of differences) {
        report[difference.kind]++;
        if (difference.repaired) report.repaired++;
        if (report.differences.length < limit) report.differences.push(difference);
      }
    }
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
  const found = KINDS.reduce((sum, kind) => sum + report[kind], 0);
  if (found > 0) report.status = found > report.repaired ? 'different' : 'repaired';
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
