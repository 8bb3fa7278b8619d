import { FirnError } from '../../core/error.ts';
import type { Condition, MendOutcome, Slice, Upkeep } from '../../core/slice.ts';
import { keyOf } from '../../core/source.ts';
import { stateName } from '../../core/table-state.ts';
import { tableStatesOf } from '../../pipeline/status/table-states.ts';
import { storedTargetTables } from '../../schema/schema-plan.ts';
import { countRows } from './checksums.ts';
import { ComparedTable, hasSource } from './compared-table.ts';
import { describeDifferences } from './comparison.ts';
import { checkpointOf, comparedNow, type Examiner } from './recheck.ts';
import { replaceSlice } from './replace-slice.ts';
import { compareSlice, type SliceOptions } from './slice-comparison.ts';

/** A copy is sooner than a repair of more rows than this, if they are also more than a share of the table. */
const [MANY_ROWS, LARGE_SHARE] = [20_000, 0.1];
/** A slice in which more rows than this differ is replaced as a whole, where it can be. */
const FEW_ROWS = 1000;

type MendOptions = SliceOptions & { readonly upkeep?: Upkeep };

/** Ends a comparison that is no longer worth finishing. */
class TooManyDifferences extends Error {}

/** Compares a slice with every target table that it fills, and replaces the rows that differ. */
export async function mend(examiner: Examiner, slice: Slice, options: MendOptions): Promise<MendOutcome> {
  const { state } = await checkpointOf(examiner.target);
  const targetTables = storedTargetTables(state).filter((targetTable) => hasSource(targetTable, slice.table));
  if (targetTables.length === 0) return needsCopy('the target has no table for it');
  if (tableStatesOf(state).get(stateName(slice.table))?.state === 'paused') return needsCopy('it is paused');
  let [repaired, busy] = [0, 0];
  for (const { id } of targetTables) {
    const compared = await ComparedTable.of(examiner, state, { targetTable: id, isDoubted: true });
    const outcome = await mendTable(examiner, compared, slice, options);
    if (outcome.kind === 'needsCopy') return outcome;
    repaired += outcome.repaired;
    busy += outcome.busy;
  }
  return { kind: 'mended', repaired, busy };
}

async function mendTable(
  examiner: Examiner,
  compared: ComparedTable,
  slice: Slice,
  options: MendOptions,
): Promise<MendOutcome> {
  const obstacle = whyNotMendable(compared);
  if (obstacle) return needsCopy(obstacle);
  const sql = await compared.sqlSides();
  const where = slice.where.filter((condition) => sql?.canEvaluate(condition));
  const isKeyless = compared.shape.key.length === 0;
  const { upkeep, waitMs } = options;
  const counts = upkeep ? await sql?.countExactly(where) : undefined;
  const repair = (limit: number) => repairUpTo(limit, compared, where, { ...options, isExact: !!counts });

  // With no bounds to go by, replacing the source's rows would be a copy that cannot resume.
  const canReplace = upkeep && sql && counts && (where.length > 0 || counts.source === 0);
  let replaced = 0;
  if (canReplace) {
    const isOneSided = Math.min(counts.source, counts.target) === 0 && counts.source + counts.target > FEW_ROWS;
    // With no key, each round of repairs reads the slice again.
    const outcome = isOneSided ? undefined : await repair(isKeyless ? FEW_ROWS : Infinity);
    if (outcome) return outcome;
    if (await replaceSlice({ examiner, compared, sql, upkeep, waitMs }, where))
      replaced = Math.max(counts.source, counts.target);
  }

  // However much of a partition differs, a copy would replace the other partitions too.
  const limit = upkeep && !isKeyless ? Infinity : await worthRepairing(compared);
  const outcome = (await repair(limit)) ?? needsCopy('much of it differs');
  return outcome.kind === 'mended' ? { ...outcome, repaired: Math.max(outcome.repaired, replaced) } : outcome;
}

function whyNotMendable(compared: ComparedTable): string | undefined {
  const { exemption, uncompared, targetTable, sourceRows } = compared;
  if (exemption) return exemption;
  if (targetTable.mode === 'append') return 'a change log is never rewritten';
  // In these cases the target may hold rows on purpose that the source lacks, and a repair would delete them.
  if (targetTable.sources.length > 1) return 'other tables fill its target table too';
  if ([...sourceRows.keys()].some(({ target }) => target?.keepsTruncated)) return 'its MAP ignores truncates';
  if (uncompared.length > 0) return `its columns ${uncompared.join(', ')} cannot be compared`;
  return hasWatchedKey(compared) ? undefined : 'its rows are found by other columns than its key';
}

async function worthRepairing({ stored }: ComparedTable): Promise<number> {
  return Math.max(MANY_ROWS, LARGE_SHARE * (await countRows(stored.sqlTable([]), [])));
}

/** Compares the rows, and repairs them one by one. Undefined if there are still more to look at after `limit` repairs. */
async function repairUpTo(
  limit: number,
  { sides, subject }: ComparedTable,
  where: readonly Condition[],
  options: SliceOptions,
): Promise<MendOutcome | undefined> {
  let allowed = limit;
  const recheck: SliceOptions['recheck'] = async (request) => {
    if (allowed <= 0 && request.suspects.length > 0) throw new TooManyDifferences();
    const findings = await options.recheck(request);
    allowed -= findings.differences.length;
    return findings;
  };
  // Rows that have just been written may have widened a column, or added a raw one.
  const compared = await comparedNow(sides, subject);
  const report = await compareSlice(compared, await compared.sqlSides(), where, { ...options, recheck }).catch(
    (error) => (error instanceof TooManyDifferences ? undefined : Promise.reject(error)),
  );
  if (!report) return undefined;
  if (report.status === 'unchecked') throw new FirnError('VERIFY_INCOMPLETE', report.reason ?? '');
  if (report.status === 'different') return needsCopy(`not all could be repaired of ${describeDifferences(report)}`);
  return { kind: 'mended', repaired: report.repaired, busy: report.inFlight };
}

/**
 * A wrong row whose key changes can slip past a comparison. The source watches for that in `keyOf`. With no key nothing
 * slips: an update deletes one whole row and inserts another, so it carries no wrong value along.
 */
function hasWatchedKey({ sides, sources, shape, ordinals, targetTable }: ComparedTable): boolean {
  const { selection } = sides.mapping;
  const watched = sources.flatMap((table) => keyOf(table, selection).map((column) => table.columns[column]?.name));
  const names = shape.key.map((index) => targetTable.mappedColumns[ordinals[index] as number]?.source?.name);
  return names.every((name) => watched.includes(name));
}

const needsCopy = (reason: string): MendOutcome => ({ kind: 'needsCopy', reason });
