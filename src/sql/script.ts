import type { Connection, SqlResult } from '../core/connection.ts';

/** Well below 1 MB, the size of the largest statement that every engine can retry. */
const STATEMENT_BYTES = 500_000;
/** DuckDB takes 6 kB of memory to parse each constant. */
const STATEMENT_ROWS = 1000;

/**
 * Statements in order, each yielded for its result. A dry run answers `undefined`, so that the same code gives both
 * what runs and what is printed.
 */
export type Script<T = void> = Generator<string, T, SqlResult | undefined>;

export async function perform<T>(session: Connection, script: Script<T>): Promise<T> {
  let step = script.next();
  while (!step.done) step = script.next(await session.run(step.value));
  return step.value;
}

export function* each(statements: readonly string[]): Script {
  for (const sql of statements) yield sql;
}

/** A result's rows as objects, by lower-case column name. */
export function recordsOf(result: SqlResult): Record<string, string | null | undefined>[] {
  const names = result.columns.map((name) => name.toLowerCase());
  return result.rows.map((row) => Object.fromEntries(names.map((name, index) => [name, row[index]])));
}

/** Joins the rows of a VALUES list into as few lists as stay within a statement's limits. */
export function chunked(rows: readonly string[]): string[] {
  const lists: string[] = [];
  for (const [index, row] of rows.entries()) {
    const last = lists.at(-1);
    if (last === undefined || index % STATEMENT_ROWS === 0 || last.length + row.length > STATEMENT_BYTES)
      lists.push(row);
    else lists[lists.length - 1] = `${last}, ${row}`;
  }
  return lists;
}
