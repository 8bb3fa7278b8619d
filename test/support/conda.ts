import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { requirePrograms } from './tools.ts';

const INSTALL = fileURLToPath(new URL('conda.sh', import.meta.url));

/** The `bin` folder of a conda-forge package such as `postgresql=18`, installed on first use by one test worker. */
export function condaBin(spec: string): string {
  try {
    return execFileSync('sh', [INSTALL, spec], { encoding: 'utf8', stdio: 'pipe' }).trim();
  } catch (cause) {
    // A package that is already installed needs neither program, so they are looked for only now.
    requirePrograms('micromamba', 'flock');
    throw new Error(`${spec} could not be installed`, { cause });
  }
}
