import { existsSync, readdirSync } from 'node:fs';
import { FORMAT_VERSION } from '../../src/checkpoint/format.ts';
import { type Log, silentLog } from '../../src/core/log.ts';

const FIXTURES = 'test/checkpoint/fixtures';
/** Writes the fixtures that this release's format lacks. Those that exist are never written again. */
const WRITES = process.env.FIRN_WRITE_FIXTURES === '1';
const CURRENT = `format-${FORMAT_VERSION}`;
export const FORMATS = [...new Set([...readdirSync(FIXTURES), ...(WRITES ? [CURRENT] : [])])];
export const FIRST = `${FIXTURES}/format-1`;

/** A log that keeps the migrations that it is told of. */
export function migrationLog(): Log & { readonly migrations: object[] } {
  const migrations: object[] = [];
  const info: Log['info'] = (fields, message) => {
    if (message.startsWith('migrated the checkpoint')) migrations.push(fields);
  };
  return { ...silentLog, info, migrations };
}

/** What such a log holds after any number of starts from a fixture of this format. */
export function migrationsFrom(format: string): object[] {
  return format === CURRENT ? [] : [{ from: Number(format.replace('format-', '')), to: FORMAT_VERSION }];
}

/** Returns the fixture's folder, after making it with `write` if fixtures are being written and it is missing. */
export async function fixtureAt(fixture: string, write: (path: string) => Promise<void>): Promise<string> {
  const path = `${FIXTURES}/${fixture}`;
  if (WRITES && fixture.startsWith(`${CURRENT}/`) && !existsSync(path)) await write(path);
  return path;
}
