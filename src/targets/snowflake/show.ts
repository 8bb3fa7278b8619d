import type { Connection } from '../../core/connection.ts';
import { FirnError } from '../../core/error.ts';
import { recordsOf } from '../../sql/script.ts';

/** A row by lower-case column name. */
export type Shown = ReturnType<typeof recordsOf>[number];

export async function show(session: Connection, sql: string): Promise<Shown[]> {
  return recordsOf(await session.run(sql));
}

/** Null if the object does not exist or the role may not see it, which Snowflake does not tell apart. */
export function showIfAllowed(session: Connection, sql: string): Promise<Shown[] | null> {
  return show(session, sql).catch((error) => {
    const code = error instanceof FirnError && error.code;
    return code === 'SNOWFLAKE_NOT_FOUND' || code === 'SNOWFLAKE_NOT_ALLOWED' ? null : Promise.reject(error);
  });
}
