import type { Connection } from '../../core/connection.ts';
import type { TableName } from '../../core/target-table.ts';
import { type Dialect, quote } from '../../sql/engine.ts';
import type { Renamer } from '../../sql/shadows/replacer.ts';
import { carryComments, isObject } from './comments.ts';

export async function allTables(session: Connection): Promise<TableName[]> {
  const { rows } = await session.run(
    'SELECT schema_name, table_name FROM duckdb_tables() WHERE database_name = current_database()',
  );
  return rows.map(([schema, name]) => ({ schema: schema ?? '', name: name ?? '' }));
}

/** In a table's definition, all that comes before its columns. */
const DEFINITION_HEAD = /^(?:"[^"]*"|[^"(])*/;

/** False for a table with a trigger, or at either end of a foreign key. Its rows cannot be deleted and inserted unnoticed. */
export async function isReplaceable(session: Connection, dialect: Dialect, table: TableName): Promise<boolean> {
  const foreignKeys = `SELECT database_name, schema_name, unnest([table_name, referenced_table]) AS table_name
    FROM duckdb_constraints() WHERE constraint_type = 'FOREIGN KEY'`;
  const ties = `${foreignKeys} UNION ALL SELECT database_name, schema_name, table_name FROM duckdb_triggers()`;
  return (await session.run(`SELECT 1 FROM (${ties}) WHERE ${isObject(dialect, table)}`)).rows.length === 0;
}

/** The statement that makes an empty table with the columns and constraints of another. */
export async function createLike(
  session: Connection,
  dialect: Dialect,
  table: TableName,
  draft: TableName,
): Promise<string> {
  const { rows } = await session.run(`SELECT sql FROM duckdb_tables() WHERE ${isObject(dialect, table)}`);
  return `CREATE OR REPLACE TABLE ${dialect.table(draft)} ${rows[0]?.[0]?.replace(DEFINITION_HEAD, '')}`;
}

/** The statements that put a table of the same schema in the place of another, with that one's indexes and comments. */
export async function replaceWith(
  session: Connection,
  dialect: Dialect,
  table: TableName,
  successor: TableName,
): Promise<string[]> {
  const { rows } = await session.run(
    `SELECT sql, index_name, comment FROM duckdb_indexes() WHERE ${isObject(dialect, table)}`,
  );
  const indexes = rows.flatMap(([sql, name, comment]) => [
    sql ?? '',
    ...(comment
      ? [`COMMENT ON INDEX ${dialect.table({ ...table, name: name ?? '' })} IS ${dialect.literal(comment)}`]
      : []),
  ]);
  return [
    `DROP TABLE ${dialect.table(table)}`,
    `ALTER TABLE ${dialect.table(successor)} RENAME TO ${quote(table.name)}`,
    ...(await carryComments(session, dialect, table, table)),
    ...indexes,
  ];
}

/** Drops the table and renames its shadow, in the batch's transaction. Views find a table by its name, so they stay. */
export function duckdbReplacer(dialect: Dialect): Renamer {
  /** The columns with their defaults and constraints, and the number of indexes. */
  async function definitionOf(session: Connection, table: TableName): Promise<string | undefined> {
    const { rows } = await session.run(
      `SELECT sql, index_count FROM duckdb_tables() WHERE ${isObject(dialect, table)}`,
    );
    const [sql, indexes] = rows[0] ?? [];
    return sql?.replace(DEFINITION_HEAD, `${indexes} `);
  }

  return {
    kind: 'rename',
    allTables,
    async statements(session, table, shadow) {
      if (shadow.schema.toLowerCase() !== table.schema.toLowerCase()) return null;
      if ((await definitionOf(session, table)) !== (await definitionOf(session, shadow))) return null;
      return replaceWith(session, dialect, table, shadow);
    },
  };
}
