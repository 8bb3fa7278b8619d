import { FirnError, messageOf } from '../../core/error.ts';
import { scrub } from '../../core/secrets.ts';
import type { SnowflakeErrorCode } from './errors.ts';
import { snowflakeError } from './errors.ts';

/** What the driver's errors may carry. Snowflake's codes arrive as text, and the driver's own as numbers. */
interface DriverError {
  readonly code?: string | number;
  readonly sqlState?: string;
  readonly cause?: unknown;
  readonly response?: { readonly statusCode?: number; readonly status?: number };
}

type Rules = readonly (readonly [code: RegExp, means: SnowflakeErrorCode])[];

const LOGIN_RULES: Rules = [
  [/^(390186|390189|390201)$/, 'SNOWFLAKE_NOT_ALLOWED'],
  [/^39\d{4}$/, 'SNOWFLAKE_LOGIN_REFUSED'],
  // The driver's checks of its options.
  [/^404\d{3}$/, 'SNOWFLAKE_URL_REFUSED'],
];

const STATEMENT_RULES: Rules = [
  [/^(39\d{4}|40[67]\d{3})$/, 'SNOWFLAKE_SESSION_LOST'],
  [/^40[12]\d{3}$/, 'SNOWFLAKE_UNREACHABLE'],
  [/^(002003|002043)$/, 'SNOWFLAKE_NOT_FOUND'],
  [/^(000606|003001|090105|090106)$/, 'SNOWFLAKE_NOT_ALLOWED'],
  [/^(000603|000604|000625|000630|090073)$/, 'SNOWFLAKE_INTERRUPTED'],
];

/** The session has no warehouse, database or schema. That is no fault of the table whose statement met it. */
const SESSION_FAULT = /^(000606|090105|090106)$/;

/** A file that COPY names is gone, so the batch is staged again. */
const STAGED_FILE_MISSING = '091016';

/** Snowflake documents no code for a write to a secondary or to a quiesced primary, so its words must do. */
const READ_ONLY = /read.only (secondary|mode|state)|secondary database|(database|group) \S+ is (in )?read.only/i;

/** For codes that are not listed, the standard SQLSTATE tells the kind. */
const STATE_RULES: Rules = [
  [/^08/, 'SNOWFLAKE_SESSION_LOST'],
  [/^42501$/, 'SNOWFLAKE_NOT_ALLOWED'],
  [/^(40|57|XX)/, 'SNOWFLAKE_INTERRUPTED'],
];

export function loginFailure(error: unknown, url: string): FirnError {
  const status = statusOf(error) ?? 0;
  const byStatus =
    status === 401 ? 'SNOWFLAKE_LOGIN_REFUSED' : [403, 404].includes(status) ? 'SNOWFLAKE_URL_REFUSED' : undefined;
  const code = match(LOGIN_RULES, codeOf(error)) ?? byStatus ?? 'SNOWFLAKE_UNREACHABLE';
  return snowflakeError(code, `Cannot log in to Snowflake: ${describe(error)}`, { place: url });
}

/** The driver's error is not kept as the cause, since it can hold the request and its session token. */
export function statementFailure(error: unknown, queryId: string | undefined, isTransfer: boolean): FirnError {
  const code = codeOf(error);
  if (code === STAGED_FILE_MISSING)
    return new FirnError('LOAD_INCOMPLETE', describe(error), { place: queryId && `query ${queryId}` });
  const fromServer = code !== '' && typeof (error as DriverError).code === 'string';
  const otherwise = fromServer
    ? 'SNOWFLAKE_SQL_FAILED'
    : isTransfer
      ? 'SNOWFLAKE_TRANSFER_FAILED'
      : 'SNOWFLAKE_UNREACHABLE';
  const kind = match(STATEMENT_RULES, code) ?? match(STATE_RULES, (error as DriverError).sqlState ?? '') ?? otherwise;
  // Codes that begin with 100 quote the data, which may say anything.
  const isReadOnly = fromServer && !code.startsWith('100') && READ_ONLY.test(messageOf(error));
  const entry = snowflakeError.kind(isReadOnly ? 'SNOWFLAKE_READ_ONLY' : kind);
  return new FirnError(SESSION_FAULT.test(code) ? { ...entry, blocksTable: undefined } : entry, describe(error), {
    place: queryId && `query ${queryId}`,
  });
}

function match(rules: Rules, code: string): SnowflakeErrorCode | undefined {
  return rules.find(([pattern]) => pattern.test(code))?.[1];
}

function codeOf(error: unknown): string {
  const code = String((error as DriverError).code);
  return /^\d+$/.test(code) ? code.padStart(6, '0') : '';
}

function statusOf(error: unknown): number | undefined {
  const { response } = error as DriverError;
  return response?.statusCode ?? response?.status;
}

function describe(error: unknown): string {
  const { cause } = error as DriverError;
  const status = statusOf(error);
  const details = [codeOf(error), status && `HTTP ${status}`, cause && messageOf(cause)].filter(Boolean).join(', ');
  return scrub(`${messageOf(error).replace(/\s*\n\s*/g, ' ')}${details && ` (${details})`}`);
}
