import type { ErrorEntries } from './core/errors/entry.ts';
import { CORE_ERRORS } from './core/errors/table.ts';
import { DATASTREAM_ERRORS } from './sources/goldengate/datastream/errors.ts';
import { TRAIL_ERRORS } from './sources/goldengate/trail/errors.ts';
import { KAFKA_ERRORS } from './sources/kafka/errors.ts';
import { MYSQL_ERRORS } from './sources/mysql/errors.ts';
import { POSTGRES_ERRORS } from './sources/postgres/errors.ts';
import { STORAGE_ERRORS } from './storage/errors.ts';
import { DUCKDB_ERRORS } from './targets/duckdb/errors.ts';
import { ICEBERG_ERRORS } from './targets/iceberg/errors.ts';
import { SNOWFLAKE_ERRORS } from './targets/snowflake/errors.ts';

/** Every error that firn raises. The reference of errors is generated from it. */
export const ERRORS: ErrorEntries = {
  ...CORE_ERRORS,
  ...DATASTREAM_ERRORS,
  ...TRAIL_ERRORS,
  ...KAFKA_ERRORS,
  ...MYSQL_ERRORS,
  ...POSTGRES_ERRORS,
  ...STORAGE_ERRORS,
  ...DUCKDB_ERRORS,
  ...ICEBERG_ERRORS,
  ...SNOWFLAKE_ERRORS,
};
