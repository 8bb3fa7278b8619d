import { CONFIG_ERRORS } from './config.ts';
import { DATASTREAM_ERRORS } from './datastream.ts';
import { DELIVERY_ERRORS } from './delivery.ts';
import { ICEBERG_ERRORS } from './iceberg.ts';
import { INSTANTIATION_ERRORS } from './instantiation.ts';
import { KAFKA_ERRORS } from './kafka.ts';
import { MAPPING_ERRORS } from './mapping.ts';
import { MYSQL_ERRORS } from './mysql.ts';
import { OPERATIONS_ERRORS } from './operations.ts';
import { PIPELINE_ERRORS } from './pipeline.ts';
import { POSTGRES_ERRORS } from './postgres.ts';
import { SNOWFLAKE_ERRORS } from './snowflake.ts';
import { STAGE_ERRORS } from './stage.ts';
import { TRAIL_ERRORS } from './trail.ts';
import { VERIFY_ERRORS } from './verify.ts';

/** Every error that firn raises. `docs/errors.md` is generated from it, and a code never changes its meaning. */
export const ERRORS = {
  ...CONFIG_ERRORS,
  ...TRAIL_ERRORS,
  ...POSTGRES_ERRORS,
  ...MAPPING_ERRORS,
  ...PIPELINE_ERRORS,
  ...SNOWFLAKE_ERRORS,
  ...OPERATIONS_ERRORS,
  ...VERIFY_ERRORS,
  ...STAGE_ERRORS,
  ...DELIVERY_ERRORS,
  ...DATASTREAM_ERRORS,
  ...KAFKA_ERRORS,
  ...MYSQL_ERRORS,
  ...INSTANTIATION_ERRORS,
  ...ICEBERG_ERRORS,
} as const;

export type ErrorCode = keyof typeof ERRORS;
