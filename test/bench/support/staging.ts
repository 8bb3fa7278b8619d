import { execFile, execFileSync } from 'node:child_process';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import type { Measured } from '../measure.ts';
import type { Site } from './backlog.ts';

const BUILT = resolve('node_modules/.cache/firn-bench');

/** Bundles the program as `npm run build` bundles firn, so that it starts as fast. */
function buildStager(): string {
  const entries = [`cli/stager=${fileURLToPath(new URL('stager.mjs', import.meta.url))}`, 'worker=src/worker.ts'];
  rmSync(BUILT, { recursive: true, force: true });
  execFileSync('npm', ['run', '--silent', 'bundle', '--', ...entries, `--outdir=${BUILT}`]);
  writeFileSync(join(BUILT, 'package.json'), '{ "type": "module" }');
  return join(BUILT, 'cli/stager.js');
}

/** Times firn's share of a Snowflake run, whose default codec this has: from a process's start to its last Avro file. */
export async function measureStaging({ folder, config }: Site, codec = 'snappy'): Promise<Measured> {
  const properties = `${readFileSync(config, 'utf8')}\nfirn.name=bench\nfirn.avro.codec=${codec}\n`;
  const args = [buildStager(), folder.write('staged.properties', properties)];
  const started = Date.now();
  const env = { ...process.env, NODE_EXTRA_CA_CERTS: undefined };
  const { endedAt, ...used } = JSON.parse((await promisify(execFile)(process.execPath, args, { env })).stdout);
  rmSync(folder.path('firn-tmp'), { recursive: true, force: true });
  return { ...used, seconds: (endedAt - started) / 1000, logs: [] };
}
