import type { Connection } from '../../core/connection.ts';
import { FirnError } from '../../core/error.ts';
import type { TableName } from '../../core/target-table.ts';
import { type Dialect, quote } from '../../sql/engine.ts';
import { recordsOf } from '../../sql/script.ts';

/** A row by lower-case column name. */
export type Shown = ReturnType<typeof recordsOf>[number];

export async function show(session: Connection, sql: string): Promise<Shown[]> {
  return recordsOf(await session.run(sql));
}

/** What SHOW TABLES says of one table. */
export async function showTable(session: Connection, dialect: Dialect, table: TableName): Promise<Shown | undefined> {
  return (await showTablesLike(session, dialect, table)).find(({ name }) => name === table.name);
}

/** The tables of a schema whose names match a pattern of LIKE, in any letter case. */
export function showTablesLike(session: Connection, dialect: Dialect, pattern: TableName): Promise<Shown[]> {
  const schema = `${quote(pattern.database ?? dialect.rules.database ?? '')}.${quote(pattern.schema)}`;
  return show(session, `SHOW TABLES LIKE ${dialect.literal(pattern.name.replaceAll('\\', '_'))} IN SCHEMA ${schema}`);
}

/** Null if the object does not exist or the role may not see it, which Snowflake does not tell apart. */
export function showIfAllowed(session: Connection, sql: string): Promise<Shown[] | null> {
  return show(session, sql).catch((error) => {
    const code = error instanceof FirnError && error.code;
    return code === 'SNOWFLAKE_NOT_FOUND' || code === 'SNOWFLAKE_NOT_ALLOWED' ? null : Promise.reject(error);
  });
}
