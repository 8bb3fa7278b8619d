import { sourceOf, type TargetTable } from '../../core/target-table.ts';
import { coercerFor } from '../../schema/coerce/column.ts';
import { quote } from '../../sql/engine.ts';
import { equals, TableSql } from '../../sql/plan/table-sql.ts';
import type { Warehouse } from '../verify/stored-table.ts';
import { decodeValueReject, isPiece } from './decode.ts';
import type { Rejects, StoredReject } from './rejects.ts';
import { type Remedy, refusal } from './replay.ts';

type Values = Record<string, string | null>;

/** Its message says why the rejects of one key stay. */
class CannotReplay extends Error {}

const NOT_WRITABLE = 'the rejects table does not hold the value in a form that can be written';

const oldestFirst = (a: StoredReject, b: StoredReject) =>
  a.batch - b.batch || (a.place ?? '').localeCompare(b.place ?? '', 'en', { numeric: true });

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

  const constant = (name: string, text: string | null, isCoerced: boolean): string => {
    const column = columns.find((each) => each.name === name);
    const source = sourceOf(
      targetTable,
      targetTable.mappedColumns.findIndex((mappedColumn) => mappedColumn.name === name),
    );
    if (!column || !source) throw new CannotReplay(`the target has no column ${name}`);
    if (text === null) return 'NULL';
    if (isCoerced) return table.constant(text, column);
    if (column.type.kind === 'binary' && source.type.kind !== 'binary') throw new CannotReplay(`${name} is binary`);
    const bytes = Buffer.from(text);
    const coerced = coercerFor(source, column.type, false)(bytes, 0, bytes.length);
    if (coerced?.reason) throw new CannotReplay(`a value of ${name} is still ${coerced.reason}`);
    return table.constant(coerced?.text ?? text, column);
  };

  const update = (
    { key }: StoredReject,
    values: Values,
    isCoerced: boolean,
    guards: readonly string[] = [],
  ): string => {
    const matchesKey = Object.entries<string | null>(JSON.parse(key ?? '{}')).map(([name, text]) =>
      equals(`t.${quote(name)}`, constant(name, text, isCoerced), text === null),
    );
    const assignments = Object.entries(values).map(
      ([name, text]) => `${quote(name)} = ${constant(name, text, isCoerced)}`,
    );
    const conditions = [...matchesKey, ...guards, ...table.current];
    return `UPDATE ${table.name} AS t SET ${assignments.join(', ')} WHERE ${conditions.join(' AND ')}`;
  };

  /** An update that found no row. Its original is JSON, with the values as they were staged. */
  const rowStatement = (reject: StoredReject): string => {
    if (isPiece(reject)) throw new CannotReplay(NOT_WRITABLE);
    return update(reject, JSON.parse(reject.original), true);
  };

  const valueStatement = (reject: StoredReject): string => {
    const value = decodeValueReject(reject);
    if (!value) throw new CannotReplay(NOT_WRITABLE);
    const column = reject.column ?? '';
    // Where firn stored NULL, any other value in the cell is newer than the reject.
    const guards = value.storedAs === 'null' ? [`t.${quote(column)} IS NULL`] : [];
    return update(reject, { [column]: value.text }, false, guards);
  };

  const rewrite = async (key: string) => {
    const all = (await rejects.of(key)).sort(oldestFirst);
    const isNewestOfColumn = (reject: StoredReject) =>
      all.findLast(({ column }) => column === reject.column) === reject;
    // Every statement is built before any runs, so that a reject which cannot be written leaves the row untouched.
    const steps = all
      .filter((reject) => reject.kind === 'row' || isNewestOfColumn(reject))
      .map((reject) => ({
        kind: reject.kind,
        sql: reject.kind === 'row' ? rowStatement(reject) : valueStatement(reject),
      }));
    for (const { kind, sql } of steps) {
      const { changed } = await target.query(sql);
      if (changed === 0 && kind === 'row') throw new CannotReplay('the target still has no row with its key');
    }
  };

  return {
    ...refusal('it names no key by which to find its row'),
    async keyed(keys) {
      const kept = new Map<string, string>();
      for (const key of keys) {
        await rewrite(key).catch((error) => {
          if (!(error instanceof CannotReplay)) throw error;
          kept.set(key, error.message);
        });
      }
      return kept;
    },
  };
}
