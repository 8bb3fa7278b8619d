import { type Cells, MISSING } from '../../../core/image.ts';
import type { RowChange } from '../../../core/steps.ts';
import type { TargetTable } from '../../../core/target-table.ts';
import { withZone } from '../ingest/json-lines.ts';

/**
 * What a journal row does.
 *
 * - `i`: replaces any row with its key. In a table with no key it adds a row.
 * - `u`: updates the row with its key, or adds it. `p`: updates it only if it is there.
 * - `d`: deletes the row with its key, or one equal row. `t`: empties the table.
 * - `c`: ends a group of whole transactions.
 */
type JournalOp = 'i' | 'u' | 'p' | 'd' | 't' | 'c';

/** A journal row before it has its number: the members of a JSON object, without the braces. */
export type JournalRow = string;

/** Half of what one request of Snowpipe Streaming may hold, as a character may take three bytes. */
const MAX_ROW_LENGTH = 650_000;

export const truncateRow = (shape: string): JournalRow => `"OP":"t","SHAPE":"${shape}"`;

export const commitRow = (sourceTime: string | null): JournalRow =>
  `"OP":"c","SOURCE_TIME":${JSON.stringify(sourceTime)}`;

/** The rows that have the effect which a merge of the change would have. Undefined if no rows can. */
export function rowsOf(change: RowChange, shape: string): JournalRow[] | undefined {
  const steps = stepsOf(change);
  const rows = steps?.map(([op, cells]) => encode(op, cells, shape, change.targetTable));
  return rows?.every(isLoadable) ? rows : undefined;
}

function stepsOf({ targetTable, key, old, row, mayInsert, mayDiffer }: RowChange): [JournalOp, Cells][] | undefined {
  if (key.length !== targetTable.key.length || key.some((ordinal, at) => ordinal !== targetTable.key[at])) return;
  if (key.length === 0 && old && (mayDiffer || !isWhole(targetTable, old))) return;
  if (!row) return old ? [['d', old]] : [];
  if ((!old || mayInsert) && needsDefault(targetTable, row)) return;
  if (!old) return [['i', row]];
  if (key.length > 0 && key.every((ordinal) => old.cell(ordinal) === row.cell(ordinal)))
    return [[mayInsert ? 'u' : 'p', row]];
  // The values that a key change leaves out are under the old key, where the view does not look for them.
  if (key.length > 0 && !(mayInsert && givesEveryColumn(targetTable, row))) return;
  return [
    ['d', old],
    ['i', row],
  ];
}

function needsDefault({ mappedColumns }: TargetTable, row: Cells): boolean {
  return mappedColumns.some((column, ordinal) => column.default && !column.state && row.tag(ordinal) === MISSING);
}

function isWhole({ mappedColumns }: TargetTable, row: Cells): boolean {
  return mappedColumns.every(({ state }, ordinal) => state || row.tag(ordinal) !== MISSING);
}

function givesEveryColumn({ mappedColumns, extras }: TargetTable, row: Cells): boolean {
  return (
    extras.length === 0 &&
    mappedColumns.every(({ state }, ordinal) => state === 'dropped' || row.tag(ordinal) !== MISSING)
  );
}

/** `CELLS` is JSON text with a member for each value. `MASK` has a `1` for each column that keeps its old value. */
function encode(op: JournalOp, row: Cells, shape: string, { mappedColumns }: TargetTable): JournalRow {
  const cells: Record<string, string> = {};
  let mask = '';
  for (const [ordinal, { type }] of mappedColumns.entries()) {
    const cell = row.cell(ordinal);
    // The view casts in its reader's session, which would take a bare time to be in its own zone.
    if (typeof cell === 'string') cells[`c${ordinal}`] = type.kind === 'timestamptz' ? withZone(cell) : cell;
    mask += cell === undefined ? '1' : '0';
  }
  const members = `"OP":"${op}","SHAPE":"${shape}","CELLS":${JSON.stringify(JSON.stringify(cells))}`;
  return op === 'i' ? members : `${members},"MASK":"${mask}"`;
}

/** Snowflake does not promise that its JSON parser keeps a NUL. */
function isLoadable(row: JournalRow): boolean {
  return row.length <= MAX_ROW_LENGTH && !row.includes('\\u0000');
}
