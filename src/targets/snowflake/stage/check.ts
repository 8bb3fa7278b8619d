import { randomBytes } from 'node:crypto';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Connection } from '../../../core/connection.ts';
import { asFirnError, FirnError } from '../../../core/error.ts';
import type { Finding } from '../../../core/finding.ts';
import type { Bucket } from '../../../storage/bucket.ts';
import { field, show } from './show.ts';

const subject = 'stage';

/** Writes, lists and removes one small file, in a folder that no batch uses. */
export async function checkBucket(bucket: Bucket, prefix: string): Promise<Finding[]> {
  const folder = `${prefix}check-${randomBytes(8).toString('hex')}`;
  const local = await mkdtemp(join(tmpdir(), 'firn-check-'));
  try {
    await writeFile(join(local, 'probe'), 'firn check\n');
    await bucket.put(`${folder}/probe`, join(local, 'probe'));
    await bucket.list(folder).finally(() => bucket.remove([`${folder}/probe`]));
    return [{ level: 'ok', subject, message: `firn can write, list and remove files in ${bucket.url}${prefix}` }];
  } catch (error) {
    const { code, message, fix } = asFirnError(error);
    return [{ level: 'error', subject, message: `${bucket.url}${prefix}: ${message} [${code}]`, fix }];
  } finally {
    await rm(local, { recursive: true, force: true });
  }
}

export async function checkIntegration(session: Connection, name: string, url: string): Promise<Finding[]> {
  const sql = `"${name.replaceAll('"', '""')}"`;
  const problem = (message: string, fix: string): Finding[] => [
    { level: 'error', subject, message: `storage integration ${name} ${message}`, fix },
  ];
  const rows = await show(session, `DESCRIBE INTEGRATION ${sql}`).catch((error) =>
    error instanceof FirnError && /^SNOWFLAKE_NOT_/.test(error.code) ? null : Promise.reject(error),
  );
  if (!rows)
    return problem(
      'does not exist, or the role cannot use it',
      `Create it, and GRANT USAGE ON INTEGRATION ${sql} to the role.`,
    );
  const properties = new Map(rows.map((row) => [field(row, 'property'), field(row, 'property_value') ?? '']));
  const covers = (property: string) =>
    (properties.get(property) ?? '')
      .split(',')
      .map((location) => location.trim())
      .some((location) => location === '*' || (location !== '' && url.startsWith(location.replace(/\/?$/, '/'))));
  if (properties.get('ENABLED')?.toLowerCase() !== 'true')
    return problem('is disabled', `ALTER STORAGE INTEGRATION ${sql} SET ENABLED = TRUE;`);
  if (!covers('STORAGE_ALLOWED_LOCATIONS'))
    return problem(`does not allow ${url}`, 'Add that URL to its STORAGE_ALLOWED_LOCATIONS.');
  if (covers('STORAGE_BLOCKED_LOCATIONS'))
    return problem(`blocks ${url}`, 'Take that URL out of its STORAGE_BLOCKED_LOCATIONS.');
  return [{ level: 'ok', subject, message: `storage integration ${name} allows ${url}` }];
}
