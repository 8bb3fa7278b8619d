import type { Segment } from '../../core/batch.ts';
import { FirnError, PartialBatchError } from '../../core/error.ts';
import { displayName } from '../../core/target-table.ts';
import type { Script } from '../script.ts';
import type { PlanContext } from './context.ts';
import { all, list } from './table-sql.ts';

/**
 * Applies a segment of a table with no key. SQL cannot delete some of several equal rows, so all of them go
 * and the ones that should stay are put back. Inserts run first: two spellings of one value do not cancel in memory.
 */
export function* applyMultiset(context: PlanContext, segment: Segment): Script {
  const { table, scratch } = context;
  const rows = { ...context.rows(segment), nullKeys: true };
  if (segment.ops.n > 0) yield table.insert(rows, [`s."op" = 'n'`]);
  if (segment.ops.d === 0) return;

  const key = rows.key.map((ordinal) => table.at(ordinal));
  const aliases = list(key.map(({ alias }) => alias));
  const typed = [
    ...key.map((column) => `${table.staged(column)} AS ${column.alias}`),
    'CAST(s."n" AS BIGINT) AS "n"',
    `${table.json(rows.key, [])} AS "row"`,
    'CAST(SUBSTR(s."expect", 2) AS BIGINT) AS "after"',
  ];
  const deletes = `(SELECT ${aliases}, SUM("n") AS "n", MIN("row") AS "row", MAX("after") AS "after" FROM (SELECT ${list(typed)} FROM ${rows.relation} AS s WHERE s."op" = 'd') AS d GROUP BY ${aliases})`;
  const matches = all(table.matches(rows));
  const present = `(SELECT TRUE AS "found", ${list(key.map(({ name, alias }) => `t.${name} AS ${alias}`))} FROM ${table.name} AS t)`;
  const same = all(key.map(({ alias }) => `(o.${alias} IS NOT DISTINCT FROM s.${alias})`));
  const counted = `(SELECT s."row", s."n", MAX(s."after") AS "after", COUNT(o."found") AS "have" FROM ${deletes} AS s LEFT JOIN ${present} AS o ON ${same} GROUP BY s."row", s."n")`;

  const result = yield `SELECT MIN("have" - "n") AS "least", MAX("have" - "n") AS "most" FROM ${counted} AS s`;
  const [least, most] = (result?.rows[0] ?? []).map(Number);
  if (least === undefined || least < 0) {
    const unmatched = `${counted} AS s WHERE s."have" < s."n"`;
    if (segment.expects) yield* stopAtUnmatched(context, unmatched);
    else
      yield* context.reject(
        'a delete or update in a table with no key found no such row',
        'NULL',
        's."row"',
        unmatched,
      );
  }
  const someStay = most === undefined || most > 0;
  if (someStay) {
    const copies = `SELECT 'n', ${list(table.columns.map(({ name }) => `t.${name}`))} FROM ${table.name} AS t INNER JOIN ${deletes} AS s ON ${matches}`;
    yield `INSERT INTO ${scratch} ${copies} QUALIFY ROW_NUMBER() OVER (PARTITION BY s."row" ORDER BY s."n") > s."n"`;
  }
  yield `DELETE FROM ${table.name} AS t USING ${deletes} AS s WHERE ${matches}`;
  if (someStay) {
    yield table.insertResolved(scratch, []);
    yield `DELETE FROM ${scratch}`;
  }
}

function* stopAtUnmatched({ table, place }: PlanContext, unmatched: string): Script {
  const result = yield `SELECT s."after", s."row" FROM ${unmatched} ORDER BY s."after" LIMIT 1`;
  const [transactions, row] = result?.rows[0] ?? [];
  if (!row) return;
  const message = `a delete or update of ${displayName(table.targetTable.name)}, which has no known key, found no row equal to ${row}`;
  const fix =
    'Declare the key in firn.table.<schema>.<table>.keys. If the table has none, set that to * and such changes go to the rejects.';
  throw new PartialBatchError(
    new FirnError('MISSING_ROW', message, { place: place ?? undefined, fix }),
    Number(transactions),
  );
}
