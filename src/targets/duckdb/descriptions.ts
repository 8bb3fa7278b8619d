import type { Connection } from '../../core/connection.ts';
import { messageOf } from '../../core/error.ts';
import type { ExistingTable, TableName, TargetColumn } from '../../core/target-table.ts';
import { quote } from '../../sql/engine.ts';
import type { DuckDbFile } from './connection.ts';
import { DATABASE, literal, parseType } from './dialect.ts';

/** Describing a table takes 1.5 ms, and reading the columns of all the tables a tenth of that for each. */
export const DESCRIBED_BEFORE_READING_ALL = 50;

export const inSchema = (schema: string) =>
  `database_name = ${literal(DATABASE)} AND lower(schema_name) = lower(${literal(schema)})`;

/**
 * Describes a file's tables. Once many have been asked for in a row, it reads all the plain ones at once: those with no
 * default and no constraint. That answer holds until the next other statement, as the file is locked meanwhile.
 */
export class Descriptions {
  readonly #file: DuckDbFile;
  /** The file's count of uses after the last description. */
  #uses = -1;
  #inARow = 0;
  /** By `keyOf`, the JSON of a plain table's column names and types. */
  #plain = new Map<string, string>();

  constructor(file: DuckDbFile) {
    this.#file = file;
  }

  async of(session: Connection, name: TableName): Promise<ExistingTable | null> {
    if (this.#uses !== this.#file.uses) {
      this.#inARow = 0;
      this.#plain.clear();
    }
    if (++this.#inARow === DESCRIBED_BEFORE_READING_ALL) this.#plain = await readPlainTables(session);
    const columns = this.#plain.get(keyOf(name.schema, name.name));
    const table = columns ? plainTable(name, JSON.parse(columns)) : await describe(session, name);
    this.#uses = this.#file.uses;
    return table;
  }
}

const keyOf = (...names: unknown[]) => JSON.stringify(names);

async function readPlainTables(session: Connection): Promise<Map<string, string>> {
  const { rows } = await session.run(`
    SELECT schema_name, table_name, to_json(list([column_name, data_type] ORDER BY column_index))
    FROM duckdb_columns() WHERE database_name = ${literal(DATABASE)}
    GROUP BY ALL HAVING bool_and(column_default IS NULL AND is_nullable AND NOT is_generated)`);
  return new Map(rows.map(([schema, table, columns]) => [keyOf(schema, table), columns as string]));
}

function plainTable(name: TableName, columns: readonly (readonly [name: string, type: string])[]): ExistingTable {
  return { name, columns: columns.map(([column, type]) => ({ name: column, type: parseType(type) })), primaryKey: [] };
}

/** Not in a transaction, which a missing table would abort. The catalog's views read every table, so they come last. */
async function describe(session: Connection, name: TableName): Promise<ExistingTable | null> {
  const path = literal([DATABASE, name.schema, name.name].map(quote).join('.'));
  const found = await session
    .run(`SELECT name, type, dflt_value, pk FROM pragma_table_info(${path})`)
    .catch((error) => {
      if (!/^Catalog Error: Table with name [\s\S]* does not exist/.test(messageOf(error))) throw error;
    });
  if (!found) return null;
  const { rows } = found;
  const names = async (sql: string) => (await session.run(sql)).rows.map(([column]) => column ?? '');
  const inTable = `${inSchema(name.schema)} AND lower(table_name) = lower(${literal(name.name)})`;
  // A generated column shows its expression as a default.
  const generated = rows.some(([, , fallback]) => fallback !== null)
    ? await names(`SELECT column_name FROM duckdb_columns() WHERE ${inTable} AND is_generated`)
    : [];
  const columns = rows.map(
    ([column, type, fallback]): TargetColumn => ({
      name: column ?? '',
      type: parseType(type ?? ''),
      default: fallback ?? undefined,
      generated: generated.includes(column ?? '') ? 'virtual' : undefined,
    }),
  );
  const key = rows.filter(([, , , pk]) => pk === 'true').map(([column]) => column ?? '');
  const inOrder = `SELECT unnest(constraint_column_names) FROM duckdb_constraints() WHERE ${inTable} AND constraint_type = 'PRIMARY KEY'`;
  return { name, columns, primaryKey: key.length > 1 ? await names(inOrder) : key };
}
