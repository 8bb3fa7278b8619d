import { mkdirSync, renameSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { loadSettings } from '../../../dist/config/settings.js';
import { collectGarbageLessOften } from '../../../dist/core/heap.js';
import { silentLog } from '../../../dist/core/log.js';
import { openPipeline } from '../../../dist/operations/run/pipeline.js';
import { usage } from './usage.mjs';

// A program: `run --once` as far as the staged files. It prints what it has used by then, and only afterwards applies
// the files to DuckDB, so that they can be checked.

collectGarbageLessOften();
const config = process.argv[2];
const pipeline = await openPipeline(loadSettings(config).settings, silentLog, { once: true });
const { target } = pipeline;
const [apply, close] = [target.apply.bind(target), target.close.bind(target)];
const staged = [];
const shelfOf = (batch) => join(dirname(config), batch.id);

target.apply = async (batch) => {
  mkdirSync(batch.folder, { recursive: true });
  renameSync(batch.folder, shelfOf(batch));
  staged.push(batch);
  return { times: { ddl: 0, upload: 0, load: 0, merge: 0 }, statements: 0, orphans: new Map() };
};
target.close = async () => {};
await pipeline.run(new AbortController().signal);
console.log(JSON.stringify({ ...usage(), endedAt: Date.now() }));

for (const batch of staged) {
  mkdirSync(dirname(batch.folder), { recursive: true });
  renameSync(shelfOf(batch), batch.folder);
  await apply(batch);
}
await close();
process.exit();
