import { FirnError, messageOf } from '../../core/error.ts';
import type { PostgresErrorCode } from './errors.ts';
import { postgresError } from './errors.ts';

/** By SQLSTATE; the first match wins. */
const BY_STATE: readonly (readonly [RegExp, PostgresErrorCode])[] = [
  [/^(28|3D000)/, 'POSTGRES_LOGIN'],
  [/^42501/, 'POSTGRES_SETUP'],
  [/^55006/, 'POSTGRES_SLOT_BUSY'],
  // Lost connections, conflicts, shortages, shutdowns and locks; and objects dropped while firn was reading them.
  [/^(08|25P0[34]|40|53|57|55P03|72000|42P01|42703|3F000)/, 'POSTGRES_UNREACHABLE'],
];
const TLS_FAULT = /CERT|SELF_SIGNED|UNABLE_TO_|ERR_TLS|ERR_SSL|ERR_OSSL|does not support SSL/;

/** The SQLSTATE behind an error, if the server sent one. */
export function stateOf(error: unknown): string | undefined {
  const cause = error instanceof FirnError ? error.cause : error;
  return cause instanceof Error && 'severity' in cause && 'code' in cause ? String(cause.code) : undefined;
}

export function failureOf(error: unknown): FirnError {
  if (error instanceof FirnError) return error;
  const state = stateOf(error);
  const system = error instanceof Error && 'code' in error ? String(error.code) : '';
  const message = messageOf(error) || system;
  let code: PostgresErrorCode = 'POSTGRES_UNREACHABLE';
  if (state) code = BY_STATE.find(([pattern]) => pattern.test(state))?.[1] ?? 'POSTGRES_REFUSED';
  else if (TLS_FAULT.test(`${system} ${message}`)) code = 'POSTGRES_TLS';
  else if (/SASL|password/.test(message)) code = 'POSTGRES_LOGIN';
  if (state && /wal_level/.test(message)) code = 'POSTGRES_SETUP';
  return postgresError(code, `PostgreSQL: ${message}`, { cause: error });
}

/** Reads the fields of an ErrorResponse. */
export function serverError(body: Buffer): FirnError {
  const fields = body.toString().split('\0');
  const field = (letter: string) => fields.find((each) => each.startsWith(letter))?.slice(1);
  return failureOf(Object.assign(new Error(field('M')), { severity: field('S'), code: field('C') }));
}

export function unknownInput(what: string, place?: string): FirnError {
  return postgresError('POSTGRES_PROTOCOL', `PostgreSQL sent ${what}`, { place });
}
