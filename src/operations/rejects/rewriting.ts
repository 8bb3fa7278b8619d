import type { TargetTable } from '../../core/target-table.ts';
import { coercerFor } from '../../schema/coerce/column.ts';
import { quote } from '../../sql/engine.ts';
import { equals, TableSql } from '../../sql/plan/table-sql.ts';
import type { Warehouse } from '../verify/stored-table.ts';
import type { Rejects, StoredReject } from './rejects.ts';
import { type Remedy, refusal } from './replay.ts';

/** The reasons for which a reject's original is the value itself, whole. Others keep hexadecimal, or a part. */
const WHOLE_VALUE =
  /^(too large for|rounded to fit|longer than|not a (number|date|time) that|\S+ cannot hold its time)/;

/** Why the rejects of one key stay. */
class Obstacle extends Error {}

/**
 * Replays by writing the rejects' own values into the rows that have their keys, oldest first. Nothing shows whether a
 * later change has superseded them, so the user must ask for it by force.
 */
export async function rewriting(
  { target, dialect }: Warehouse,
  targetTable: TargetTable,
  rejects: ReturnType<Rejects['replayable']>,
): Promise<Remedy> {
  if (targetTable.mode === 'append') return refusal('a change log is never rewritten');
  const table = new TableSql(dialect, targetTable);
  const columns = (await target.describe(targetTable.name))?.columns ?? [];

  const constant = (name: string, text: string | null, isFitted: boolean): string => {
    const column = columns.find((each) => each.name === name);
    const source = targetTable.mappedColumns.find((mappedColumn) => mappedColumn.name === name)?.source;
    if (!column || !source) throw new Obstacle(`the target has no column ${name}`);
    if (text === null) return 'NULL';
    if (isFitted) return table.constant(text, column);
    if (column.type.kind === 'binary' && source.type.kind !== 'binary') throw new Obstacle(`${name} is binary`);
    const bytes = Buffer.from(text);
    const coerced = coercerFor(source, column.type, false)(bytes, 0, bytes.length);
    if (coerced?.reason) throw new Obstacle(`a value of ${name} is still ${coerced.reason}`);
    return table.constant(coerced?.text ?? text, column);
  };

  const statementOf = ({ kind, key, column, reason, original }: StoredReject): string => {
    const isRow = kind === 'row';
    if (/\(part \d+ of \d+\)$/.test(reason) || !(isRow || WHOLE_VALUE.test(reason)))
      throw new Obstacle('the rejects table does not hold the value in a form that can be written');
    const values: Record<string, string | null> = isRow ? JSON.parse(original) : { [column ?? '']: original };
    const conditions = Object.entries<string | null>(JSON.parse(key ?? '{}')).map(([name, text]) =>
      equals(`t.${quote(name)}`, constant(name, text, isRow), text === null),
    );
    // firn stored NULL in place of the value, so anything else there is newer.
    if (!isRow && !reason.startsWith('rounded')) conditions.push(`t.${quote(column ?? '')} IS NULL`);
    const assignments = Object.entries(values).map(([name, text]) => `${quote(name)} = ${constant(name, text, isRow)}`);
    return `UPDATE ${table.name} AS t SET ${assignments.join(', ')} WHERE ${[...conditions, ...table.current].join(' AND ')}`;
  };

  const rewrite = async (key: string) => {
    const all = (await rejects.of(key)).sort(
      (a, b) => a.batch - b.batch || (a.place ?? '').localeCompare(b.place ?? '', 'en', { numeric: true }),
    );
    const isLast = (reject: StoredReject) =>
      reject.kind === 'row' || all.findLast(({ column }) => column === reject.column) === reject;
    for (const [reject, statement] of all.filter(isLast).map((each) => [each, statementOf(each)] as const)) {
      const { changed } = await target.query(statement);
      if (changed === 0 && reject.kind === 'row') throw new Obstacle('the target still has no row with its key');
    }
  };

  return {
    ...refusal('it names no key by which to find its row'),
    async keyed(keys) {
      const obstacles = new Map<string, string>();
      for (const key of keys) {
        await rewrite(key).catch((error) => {
          if (!(error instanceof Obstacle)) throw error;
          obstacles.set(key, error.message);
        });
      }
      return obstacles;
    },
  };
}
