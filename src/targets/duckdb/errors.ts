import { errorFactory } from '../../core/error.ts';
import type { ErrorEntries } from '../../core/errors/entry.ts';

export const DUCKDB_ERRORS = {
  DUCKDB_UNAVAILABLE: {
    exit: 1,
    cause: 'DuckDB could not read or write its file, or ran out of memory.',
    fix: 'Check the disk that holds firn.duckdb.path, or raise firn.duckdb.memory.',
  },
  DUCKDB_TRANSACTION_TOO_LARGE: {
    exit: 3,
    blocksTable: true,
    cause:
      'One transaction writes more large values than DuckDB can commit within its memory, to a table that firn cannot rewrite: it has a foreign key, a trigger or a generated key.',
    fix: "Raise firn.duckdb.memory above the size of the transaction's rows, or drop the foreign key or trigger.",
  },
  DUCKDB_FILE: {
    exit: 2,
    cause: 'firn.duckdb.path is not a DuckDB database that firn can open.',
    fix: 'Point firn.duckdb.path at a DuckDB file, or at a new file in a writable folder.',
  },
  DUCKDB_STATEMENT: {
    exit: 3,
    blocksTable: true,
    refusesRows: true,
    cause: 'DuckDB refused a statement: a mistake in it, or a constraint or type of a table that firn did not make.',
    fix: 'Correct the statement, or change the target table so that it takes the rows.',
  },
} as const satisfies ErrorEntries;

export const duckdbError = errorFactory(DUCKDB_ERRORS);
