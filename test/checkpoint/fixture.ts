import { existsSync, readdirSync } from 'node:fs';
import { FORMAT_VERSION } from '../../src/checkpoint/format.ts';

const FIXTURES = 'test/checkpoint/fixtures';
/** Writes the fixtures that this release's format lacks. Those that exist are never written again. */
const WRITES = process.env.FIRN_WRITE_FIXTURES === '1';
export const CURRENT = `format-${FORMAT_VERSION}`;
export const FORMATS = [...new Set([...readdirSync(FIXTURES), CURRENT])];

/** Returns the fixture's folder, after making it with `write` if fixtures are being written and it is missing. */
export async function fixtureAt(fixture: string, write: (path: string) => Promise<void>): Promise<string> {
  const path = `${FIXTURES}/${fixture}`;
  if (WRITES && fixture.startsWith(`${CURRENT}/`) && !existsSync(path)) await write(path);
  return path;
}
