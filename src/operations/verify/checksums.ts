import type { Condition, InBuckets } from '../../core/slice.ts';
import type { SqlTable } from '../../core/sql-table.ts';
import { bucketSql, conditionSql, rowHashSql } from '../../sql/slice.ts';

/** What to sum. Columns go by the source's names. */
export interface ChecksumRequest {
  readonly source: SqlTable;
  readonly target: SqlTable;
  readonly columns: readonly string[];
  /** The columns that put a row in its bucket. */
  readonly splitBy: readonly string[];
  readonly where: readonly Condition[];
}

export interface ChecksumResult {
  readonly sourceRows: number;
  readonly targetRows: number;
  /** Outside this part of the slice, both sides have the same rows. Undefined if they do everywhere. */
  readonly differing: readonly Condition[] | undefined;
}

interface Sum {
  readonly rows: number;
  readonly hashes: string;
}

const ROWS_PER_BUCKET = 500;
/** The most sums that a statement returns, which bounds the memory. */
const MAX_BUCKETS = 65_521;
/** The longest list of buckets that a statement names. Past it, most of the table differs, and all of it is read. */
const MAX_LISTED = 10_000;
/** Reading this many rows is sooner than another round of sums. */
const FEW_ROWS = 5000;
const MAX_ROUNDS = 3;

/**
 * Finds where two tables differ without reading their rows. Each side adds up a hash of every row, bucket by bucket.
 * The buckets that differ are split and summed again, so a table of any size takes at most `MAX_ROUNDS` statements on
 * each side, and one to count the target's rows.
 */
export async function compareChecksums(request: ChecksumRequest): Promise<ChecksumResult> {
  const { target, splitBy, where } = request;
  const estimate = await countRows(target, where);
  let modulus = primeUpTo(Math.min(estimate / ROWS_PER_BUCKET, MAX_BUCKETS));
  let [source, stored] = await sumBoth(request, where, modulus);
  const totals = { sourceRows: rowsIn(source), targetRows: rowsIn(stored) };
  let differing = where;
  for (let round = 1; ; round++) {
    const remainders = [...new Set([...source.keys(), ...stored.keys()])].filter(
      (bucket) => !isSame(source.get(bucket), stored.get(bucket)),
    );
    if (remainders.length === 0) return { ...totals, differing: undefined };
    if (remainders.length > MAX_LISTED) return { ...totals, differing };
    differing = [...where, { kind: 'buckets', columns: splitBy, modulus, remainders } satisfies InBuckets];

    const rows = Math.max(rowsIn(source, remainders), rowsIn(stored, remainders));
    if (rows <= FEW_ROWS || round === MAX_ROUNDS) return { ...totals, differing };
    // A multiple of the modulus splits each bucket without mixing it with another.
    modulus *= primeUpTo(Math.min(rows / 10, MAX_BUCKETS) / remainders.length);
    [source, stored] = await sumBoth(request, differing, modulus);
  }
}

export async function countRows(table: SqlTable, where: readonly Condition[]): Promise<number> {
  const rows = await table.query(`SELECT COUNT(*) AS n ${fromSql(table, where)}`);
  return Number(rows[0]?.[0]);
}

/** Both sides work at once, which also keeps their snapshots close in time. */
async function sumBoth(request: ChecksumRequest, where: readonly Condition[], modulus: number) {
  const sums = [request.source, request.target].map((side) => sumsOf(side, request, where, modulus));
  // A failure on one side must not leave the other's statement running unseen.
  await Promise.allSettled(sums);
  return (await Promise.all(sums)) as [Map<number, Sum>, Map<number, Sum>];
}

async function sumsOf(
  table: SqlTable,
  { columns, splitBy }: ChecksumRequest,
  where: readonly Condition[],
  modulus: number,
): Promise<Map<number, Sum>> {
  const selected = `${bucketSql(table, splitBy, modulus)} AS b, COUNT(*) AS n, SUM(${rowHashSql(table, columns)}) AS h`;
  const rows = await table.query(`SELECT ${selected} ${fromSql(table, where)} GROUP BY 1`);
  return new Map(
    rows.map(([bucket, count, hashes]) => [Number(bucket), { rows: Number(count), hashes: hashes ?? '' }]),
  );
}

const fromSql = (table: SqlTable, where: readonly Condition[]) =>
  table.from(where.map((condition) => conditionSql(table, condition)));

const isSame = (a: Sum | undefined, b: Sum | undefined) => a?.rows === b?.rows && a?.hashes === b?.hashes;

function rowsIn(sums: ReadonlyMap<number, Sum>, buckets: readonly number[] = [...sums.keys()]): number {
  return buckets.reduce((rows, bucket) => rows + (sums.get(bucket)?.rows ?? 0), 0);
}

/** A prime spreads keys evenly even if they rise in steps. At least 2. */
export function primeUpTo(limit: number): number {
  const isPrime = (n: number) => {
    for (let divisor = 2; divisor * divisor <= n; divisor++) if (n % divisor === 0) return false;
    return true;
  };
  let candidate = Math.max(Math.floor(limit), 2);
  while (!isPrime(candidate)) candidate--;
  return candidate;
}
