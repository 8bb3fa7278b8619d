/** Works out the generated columns that the stream does not carry: stored ones before PostgreSQL 18, and virtual ones. */
import { groupBy } from '../../core/group-by.ts';
import type { Generation } from './catalog.ts';
import { sentBytesSql } from './charset.ts';
import type { PostgresDefinition } from './definition.ts';
import { postgresError } from './errors.ts';
import type { RawCell, RawRows } from './raw-row.ts';
import type { TableQuery } from './table-query.ts';

/** A row whose generated cell is to be set, and what to send for it: its key, and then the expression's inputs. */
interface Request {
  readonly row: RawCell[];
  readonly cells: readonly RawCell[];
  /** The table's current row must be read too. */
  readonly readsTable: boolean;
}

export function hasGeneratedColumns({ columns }: PostgresDefinition): boolean {
  return columns.some(({ generation, wanted }) => generation && wanted);
}

/** Sets the generated cells of the changes, with at most two queries for each column. */
export async function addGeneratedCells(
  query: TableQuery,
  definition: PostgresDefinition,
  changes: readonly RawRows[],
): Promise<void> {
  for (const [place, { num, generation, wanted }] of definition.columns.entries()) {
    if (!generation || !wanted) continue;
    if (query.column(num).generation !== generation.digest) {
      throw postgresError('POSTGRES_REFUSED', 'the expression of a generated column changed');
    }
    const requests = requestsFor(definition, generation, changes);
    for (const [readsTable, group] of groupBy(requests, (request) => request.readsTable)) {
      const inputs = generation.inputs.map((input, index) => ({ num: input, place: definition.key.length + index }));
      const values = readsTable ? storedOrComputedSql(query, num, inputs) : computedSql(query, num, inputs);
      const results = await query.run<{ n: number; hex: string | null }>(
        `SELECT n, ${sentBytesSql('value')} AS hex FROM (${values} OFFSET 0) result`,
        group.map(({ cells }) => cells),
      );
      for (const { n, hex } of results)
        (group[n] as Request).row[place] = hex === null ? null : Buffer.from(hex, 'hex');
    }
  }
}

function requestsFor(definition: PostgresDefinition, generation: Generation, changes: readonly RawRows[]): Request[] {
  const { columns, key, full } = definition;
  const places = [...key, ...generation.inputs].map((num) => columns.findIndex((column) => column.num === num));
  const isInOldRow = (index: number) => full || index < key.length;
  const requests: Request[] = [];
  for (const { before, after } of changes) {
    if (before && full) requests.push({ row: before, cells: places.map((place) => before[place]), readsTable: false });
    if (!after) continue;
    const cells = places.map((place, index) =>
      after[place] === undefined && isInOldRow(index) ? before?.[place] : after[place],
    );
    const leftOut = cells.slice(key.length).filter((cell) => cell === undefined).length;
    // Under a new key it is read again, because an earlier look under the old key may have come too late.
    const isUnchanged = leftOut > 0 && leftOut === generation.inputs.length && !before;
    const readsTable = key.length > 0 && (leftOut > 0 || !generation.isCertain);
    if (!isUnchanged) requests.push({ row: after, cells, readsTable });
  }
  return requests;
}

type Inputs = readonly { readonly num: number; readonly place: number }[];

function computedSql(query: TableQuery, num: number, inputs: Inputs): string {
  const cells = inputs.map((input) => `${query.cell(input.place, input.num)} AS ${query.column(input.num).name}`);
  return `SELECT sent.n, ${expressionSql(query, num, cells.join())} AS value FROM sent`;
}

/**
 * Takes the stored value if the table's row still has these inputs, which is so for each row's last change. An input
 * that the stream left out comes from that row too. If the row is gone, a later change will delete or move it.
 */
function storedOrComputedSql(query: TableQuery, num: number, inputs: Inputs): string {
  const stored = inputs.map((input) => `, ${query.column(input.num).name} AS c${input.num}`);
  const cells = inputs.map(
    ({ num, place }) =>
      `CASE WHEN ${query.isLeftOut(place)} THEN live.c${num} ELSE ${query.cell(place, num)} END AS ${query.column(num).name}`,
  );
  const isSame = `live.found AND ROW(${inputs.map((input) => `live.c${input.num}`)})::text = ROW(input.*)::text`;
  return `
    SELECT sent.n, CASE WHEN ${isSame} THEN live.value ELSE ${expressionSql(query, num, 'input.*')} END AS value
    FROM sent LEFT JOIN LATERAL (
      SELECT true AS found, ${query.column(num).name} AS value ${stored.join('')} FROM ${query.rowsWithKey} LIMIT 1
    ) live ON true, LATERAL (SELECT ${cells}) input
    WHERE live.found OR NOT sent.cells @> 'false'`;
}

function expressionSql(query: TableQuery, num: number, inputs: string): string {
  const { expression, type } = query.column(num);
  return `(SELECT (${expression})::${type} FROM (SELECT ${inputs}) inputs)`;
}
