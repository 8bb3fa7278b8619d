import { access, constants } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { Finding } from '../../core/finding.ts';
import type { Engine } from '../../sql/engine.ts';
import type { NumberBounds } from '../../sql/types.ts';
import { commentKeeper } from './comments.ts';
import { DuckDbFile, type DuckDbFileOptions } from './connection.ts';
import { Descriptions, inSchema } from './descriptions.ts';
import { duckdbDialect } from './dialect.ts';
import { parquetLoader } from './loader.ts';
import { duckdbReplacer } from './replacer.ts';

export interface DuckDbOptions extends DuckDbFileOptions {
  readonly number: NumberBounds;
}

/** DuckDB's MERGE keeps the old values of every updated row in memory, outside its limit. */
const MERGE_BYTES = 1024 * 1024;
/** Past this many rows that may be there already, it is several times sooner to delete and insert them than to update. */
const MERGE_ROWS = 250;

export function duckdbEngine(options: DuckDbOptions, file = new DuckDbFile(options)): Engine {
  const dialect = duckdbDialect(options.number);
  const descriptions = new Descriptions(file);
  return {
    dialect,
    governance: commentKeeper(dialect),
    loader: parquetLoader(),
    replacer: duckdbReplacer(dialect),
    exclusive: true,
    // A DuckDB statement that streams from the table it writes can see its own changes.
    suitsMerge: ({ rawBytes, rows, ops }, readsTable) =>
      !readsTable && rawBytes <= MERGE_BYTES && rows - ops.n <= MERGE_ROWS,
    connect: (access) => file.connect(access),
    describe: (session, name) => descriptions.of(session, name),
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
