import { mkdirSync, renameSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { loadSettings } from '../../../src/config/settings.ts';
import type { Batch } from '../../../src/core/batch.ts';
import { silentLog } from '../../../src/core/log.ts';
import { openPipeline } from '../../../src/operations/run/pipeline.ts';

// A program: `run --once` as far as the staged files. It prints what it has used by then, and only afterwards applies
// the files to DuckDB, so that they can be checked.

const config = process.argv[2] as string;
const pipeline = await openPipeline(loadSettings(config).settings, silentLog, { once: true });
const { target } = pipeline;
const [apply, close] = [target.apply.bind(target), target.close.bind(target)];
const staged: Batch[] = [];
const shelfOf = (batch: Batch) => join(dirname(config), batch.id);

target.apply = async (batch) => {
  mkdirSync(batch.folder, { recursive: true });
  renameSync(batch.folder, shelfOf(batch));
  staged.push(batch);
  return { times: { ddl: 0, upload: 0, load: 0, merge: 0 }, statements: 0, orphans: new Map() };
};
target.close = async () => {};
await pipeline.run(new AbortController().signal);
console.log(JSON.stringify({ ...process.resourceUsage(), endedAt: Date.now() }));

for (const batch of staged) {
  mkdirSync(dirname(batch.folder), { recursive: true });
  renameSync(shelfOf(batch), batch.folder);
  await apply(batch);
}
await close();
process.exit();
