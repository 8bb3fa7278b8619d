import type { FirnError } from '../../core/error.ts';
import { scrub } from '../../core/secrets.ts';
import { displayName, type TableName } from '../../core/target-table.ts';
import { icebergError } from './errors.ts';

/** How many requests to the catalog or the storage are under way at once. */
export const REQUESTS_AT_ONCE = 8;
/** How often a commit is made anew after another writer has got in first. */
export const ATTEMPTS = 6;

/**
 * The error for a failed request, by its HTTP status, which is 0 if there was no answer. `secrets` are short-lived
 * credentials. They are hidden here, since `scrub` would have to remember each of them for ever.
 */
export function failure(status: number, message: string, place: string, secrets: readonly string[] = []): FirnError {
  const hidden = secrets.reduce((text, secret) => (secret ? text.replaceAll(secret, '***') : text), message);
  const isOutage = status < 300 || status === 408 || status === 429 || status >= 500;
  const code = status === 401 || status === 403 ? 'CATALOG_ACCESS_DENIED' : 'CATALOG_REFUSED';
  return icebergError(isOutage ? 'CATALOG_UNAVAILABLE' : code, scrub(hidden).slice(0, 1000), { place });
}

export const unfit = (table: TableName, how: string): FirnError =>
  icebergError('CATALOG_TABLE_UNFIT', `${displayName(table)} ${how}`);

export const damaged = (file: string, how: string): FirnError =>
  icebergError('CATALOG_TABLE_DAMAGED', `a file of an Iceberg table ${how}`, { place: file });

export const contended = (table: TableName): FirnError =>
  icebergError('CATALOG_CONTENDED', `another writer is changing ${displayName(table)}`);
