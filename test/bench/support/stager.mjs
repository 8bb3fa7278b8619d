import { mkdirSync, renameSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { readBlocks } from '../../../src/batch/avro/reader.ts';
import { rowGroupOf } from '../../../src/batch/parquet/row-group.ts';
import { RecordWriter } from '../../../src/batch/record-writer.ts';
import { loadSettings } from '../../../src/config/settings.ts';
import { fieldsOf, segmentsOf } from '../../../src/core/batch.ts';
import { collectGarbageLessOften } from '../../../src/core/heap.ts';
import { silentLog } from '../../../src/core/log.ts';
import { openPipeline } from '../../../src/operations/run/pipeline.ts';
import { usage } from './usage.mjs';

// A program: `run --once` as far as staged Avro files. It prints what it has used by then, and only afterwards applies
// the files to DuckDB, so that they can be checked.

collectGarbageLessOften();
const config = process.argv[2];
const pipeline = await openPipeline(loadSettings(config).settings, silentLog, { once: true });
const { target } = pipeline;
target.rules = { ...target.rules, readsParquet: false };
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
  for (const segment of segmentsOf(batch)) await rewriteAsParquet(segment);
  await apply(batch);
}
await close();
process.exit();

async function rewriteAsParquet(segment) {
  const [file, fields] = [`${segment.file}.parquet`, fieldsOf(segment)];
  const writer = new RecordWriter(file, fields, 'parquet');
  for await (const { cells, records } of readBlocks(segment.file))
    writer.addBlock({ records, data: rowGroupOf(cells, fields.length), rawBytes: cells.length });
  await writer.finish();
  Object.assign(segment, { file, bytes: writer.bytes });
}
