import { SnowflakeError } from './errors.ts';
import type { Formats } from './values.ts';

/** The session parameters that the stand-in knows, with Snowflake's defaults. */
export const DEFAULT_PARAMETERS = {
  ABORT_DETACHED_QUERY: false,
  AUTOCOMMIT: true,
  BINARY_INPUT_FORMAT: 'HEX',
  BINARY_OUTPUT_FORMAT: 'HEX',
  CLIENT_PREFETCH_THREADS: 4,
  CLIENT_SESSION_KEEP_ALIVE: false,
  CLIENT_SESSION_KEEP_ALIVE_HEARTBEAT_FREQUENCY: 3600,
  DATE_INPUT_FORMAT: 'AUTO',
  DATE_OUTPUT_FORMAT: 'YYYY-MM-DD',
  DEFAULT_NULL_ORDERING: 'LAST',
  ERROR_ON_NONDETERMINISTIC_MERGE: true,
  ERROR_ON_NONDETERMINISTIC_UPDATE: false,
  ICEBERG_DEFAULT_DDL_COLLATION: '',
  JS_TREAT_INTEGER_AS_BIGINT: false,
  JSON_INDENT: 2,
  LOCK_TIMEOUT: 43_200,
  OPT_OUT_ERROR_LOGGING: false,
  QUERY_TAG: '',
  QUOTED_IDENTIFIERS_IGNORE_CASE: false,
  ROWS_PER_RESULTSET: 0,
  STATEMENT_QUEUED_TIMEOUT_IN_SECONDS: 0,
  STATEMENT_TIMEOUT_IN_SECONDS: 172_800,
  STRICT_JSON_OUTPUT: false,
  TIME_INPUT_FORMAT: 'AUTO',
  TIME_OUTPUT_FORMAT: 'HH24:MI:SS',
  TIMESTAMP_DAY_IS_ALWAYS_24H: false,
  TIMESTAMP_INPUT_FORMAT: 'AUTO',
  TIMESTAMP_LTZ_OUTPUT_FORMAT: '',
  TIMESTAMP_NTZ_OUTPUT_FORMAT: 'YYYY-MM-DD HH24:MI:SS.FF3',
  TIMESTAMP_OUTPUT_FORMAT: 'YYYY-MM-DD HH24:MI:SS.FF3 TZHTZM',
  TIMESTAMP_TYPE_MAPPING: 'TIMESTAMP_NTZ',
  TIMESTAMP_TZ_OUTPUT_FORMAT: '',
  TIMEZONE: 'America/Los_Angeles',
  TRANSACTION_ABORT_ON_ERROR: false,
  TWO_DIGIT_CENTURY_START: 1970,
  USE_CACHED_RESULT: true,
  WEEK_START: 0,
};

export type SessionParameters = typeof DEFAULT_PARAMETERS;

export function isParameter(name: string): name is keyof SessionParameters {
  return Object.hasOwn(DEFAULT_PARAMETERS, name);
}

/** Sets a parameter from its text, or with no text back to its default. */
export function setParameter(parameters: SessionParameters, name: string, text?: string): void {
  if (!isParameter(name)) throw new SnowflakeError('001006', `invalid parameter '${name}'`);
  const initial = DEFAULT_PARAMETERS[name];
  const given = text ?? String(initial);
  const plain = typeof initial === 'string';
  const valid = plain || (typeof initial === 'number' ? /^\d+$/ : /^(true|false)$/i).test(given);
  if (!valid) throw new SnowflakeError('001008', `invalid value [${given}] for parameter '${name}'`);
  Object.assign(parameters, { [name]: plain ? given : JSON.parse(given.toLowerCase()) });
}

export function outputFormats(parameters: SessionParameters): Formats {
  return {
    DATE: parameters.DATE_OUTPUT_FORMAT,
    TIME: parameters.TIME_OUTPUT_FORMAT,
    TIMESTAMP_NTZ: parameters.TIMESTAMP_NTZ_OUTPUT_FORMAT || parameters.TIMESTAMP_OUTPUT_FORMAT,
    TIMESTAMP_LTZ: parameters.TIMESTAMP_LTZ_OUTPUT_FORMAT || parameters.TIMESTAMP_OUTPUT_FORMAT,
    TIMESTAMP_TZ: parameters.TIMESTAMP_TZ_OUTPUT_FORMAT || parameters.TIMESTAMP_OUTPUT_FORMAT,
  };
}
