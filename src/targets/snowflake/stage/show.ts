import type { Connection, SqlResult } from '../../../core/connection.ts';

export interface StageName {
  /** The whole name, and that of its schema, quoted. */
  readonly sql: string;
  readonly schemaSql: string;
  /** The last part, as stored. */
  readonly name: string;
}

/** One row of a SHOW, DESCRIBE or LIST. */
export interface ShowRow {
  readonly columns: SqlResult['columns'];
  readonly values: SqlResult['rows'][number];
}

export async function show(session: Connection, sql: string): Promise<ShowRow[]> {
  const { columns, rows } = await session.run(sql);
  return rows.map((values) => ({ columns, values }));
}

export function field({ columns, values }: ShowRow, name: string): string | null {
  return values[columns.findIndex((column) => column.toLowerCase() === name)] ?? null;
}

/** LIKE ignores case and takes `_` for any character, so it only narrows the search. */
export async function findStage(
  session: Connection,
  stage: StageName,
  literal: (text: string) => string,
): Promise<ShowRow | undefined> {
  const stages = await show(session, `SHOW STAGES LIKE ${literal(stage.name)} IN SCHEMA ${stage.schemaSql}`);
  return stages.find((each) => field(each, 'name') === stage.name);
}
