import { execFile } from 'node:child_process';
import { readFileSync, rmSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { buildSync } from 'esbuild';
import type { Measured } from '../measure.ts';
import type { Site } from './backlog.ts';

const BUILT = 'node_modules/.cache/firn-bench';

/** Times firn's share of a Snowflake run, whose default codec this has: from a process's start to its last Avro file. */
export async function measureStaging({ folder, config }: Site, codec = 'deflate'): Promise<Measured> {
  const entryPoints = [fileURLToPath(new URL('stager.ts', import.meta.url))];
  const target = 'es2022';
  buildSync({
    entryPoints,
    outdir: BUILT,
    outExtension: { '.js': '.mjs' },
    // Without splitting, every driver would be loaded, configured or not.
    splitting: true,
    bundle: true,
    packages: 'external',
    format: 'esm',
    platform: 'node',
    target,
  });
  const properties = `${readFileSync(config, 'utf8')}\nfirn.name=bench\nfirn.avro.codec=${codec}\n`;
  const args = [`${BUILT}/stager.mjs`, folder.write('staged.properties', properties)];
  const started = Date.now();
  const used = JSON.parse((await promisify(execFile)(process.execPath, args)).stdout);
  rmSync(folder.path('firn-tmp'), { recursive: true, force: true });
  const cpuSeconds = (used.userCPUTime + used.systemCPUTime) / 1e6;
  return { seconds: (used.endedAt - started) / 1000, cpuSeconds, peakMb: used.maxRSS / 1024, logs: [] };
}
