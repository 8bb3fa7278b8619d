import { access, constants } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { Clock } from '../../core/clock.ts';
import type { Connection } from '../../core/connection.ts';
import { messageOf } from '../../core/error.ts';
import type { Finding } from '../../core/finding.ts';
import type { ExistingTable, TableName, TargetColumn } from '../../core/target-table.ts';
import { noWorkers, type Workers } from '../../core/workers.ts';
import { type Engine, quote } from '../../sql/engine.ts';
import type { NumberBounds } from '../../sql/types.ts';
import { commentKeeper } from './comments.ts';
import { DuckDbFile, type DuckDbFileOptions } from './connection.ts';
import { DATABASE, duckdbDialect, literal, parseType } from './dialect.ts';
import { parquetLoader } from './loader.ts';
import { duckdbReplacer } from './replacer.ts';

export interface DuckDbOptions extends DuckDbFileOptions {
  readonly number: NumberBounds;
  readonly clock: Clock;
  readonly workers?: Workers;
}

/** DuckDB's MERGE keeps the old values of every updated row in memory, outside its limit. */
const MERGE_BYTES = 1024 * 1024;
/** Past this many rows that may be there already, it is several times sooner to delete and insert them than to update. */
const MERGE_ROWS = 250;

export function duckdbEngine(options: DuckDbOptions, file = new DuckDbFile(options)): Engine {
  const dialect = duckdbDialect(options.number);
  return {
    dialect,
    governance: commentKeeper(dialect),
    loader: parquetLoader(options.clock, options.workers ?? noWorkers),
    replacer: duckdbReplacer(dialect),
    exclusive: true,
    // A DuckDB statement that streams from the table it writes can see its own changes.
    suitsMerge: ({ rawBytes, rows, ops }, readsTable) =>
      !readsTable && rawBytes <= MERGE_BYTES && rows - ops.n <= MERGE_ROWS,
    connect: (access) => file.connect(access),
    describe,
    async listTables(session, name) {
      const schemas = await session.run(`SELECT 1 FROM duckdb_schemas() WHERE ${inSchema(name.schema)}`);
      if (schemas.rows.length === 0) return null;
      const tables = await session.run(`SELECT table_name FROM duckdb_tables() WHERE ${inSchema(name.schema)}`);
      return tables.rows.map(([table]) => table ?? '');
    },
    // The file's lock goes with the process that held it, and its transaction too.
    async abortTransactions() {},
    check: () => checkWritable(options.path),
    ownObjects: () => [],
    close: async () => file.close(),
  };
}

const inSchema = (schema: string) =>
  `database_name = ${literal(DATABASE)} AND lower(schema_name) = lower(${literal(schema)})`;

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

async function checkWritable(path: string): Promise<Finding[]> {
  for (let nearest = path; ; nearest = dirname(nearest)) {
    const error = await access(nearest, constants.W_OK).then(
      () => null,
      (failure: NodeJS.ErrnoException) => failure,
    );
    if (error?.code === 'ENOENT') continue;
    if (error)
      return [
        {
          level: 'error',
          subject: 'target',
          message: error.message,
          fix: 'Point firn.duckdb.path at a writable place.',
        },
      ];
    return [
      {
        level: 'ok',
        subject: 'target',
        message: `DuckDB file ${path} ${nearest === path ? 'opens' : 'will be created'}`,
      },
    ];
  }
}
