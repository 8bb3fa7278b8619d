import { fieldsOf, type Segment, segmentsOf } from '../../core/batch.ts';
import type { Clock } from '../../core/clock.ts';
import { mapConcurrent } from '../../core/concurrency.ts';
import { FirnError, messageOf } from '../../core/error.ts';
import { noWorkers, type Workers } from '../../core/workers.ts';
import type { Loader } from '../../sql/engine.ts';
import { literal } from './dialect.ts';
import { type InlineRecord, inlineRelation, inlineStatements, recordsOf, segmentsToInline } from './inline-rows.ts';
import { parquetJob } from './parquet.ts';

/** A smaller file is rewritten in less time than a thread takes to start. */
const WORKER_BYTES = 8 * 1024 * 1024;

const parquetOf = (segment: Segment) => segment.file.replace(/\.avro$/, '.parquet');

/** Rewrites a batch's files as Parquet, which the statements then read where they lie. Tiny ones go into the statements. */
export function parquetLoader(clock: Clock, workers: Workers): Loader {
  const inlined = new WeakMap<Segment, readonly InlineRecord[]>();

  async function inline(segment: Segment): Promise<number> {
    const records = recordsOf(segment);
    inlined.set(segment, records);
    return records.length;
  }

  function rewrite(segment: Segment): Promise<number> {
    const files = { from: segment.file, to: parquetOf(segment), fields: fieldsOf(segment) };
    // A lone worker shares two cores with the main thread and DuckDB, so moving this work there only adds a thread's cost.
    const isWorthAThread = workers.threads > 1 && segment.rawBytes >= WORKER_BYTES;
    return (isWorthAThread ? workers : noWorkers).run(parquetJob, files);
  }

  return {
    async prepare() {},
    async load(_, batch, times) {
      const started = clock.now();
      const segments = segmentsOf(batch);
      const tiny = segmentsToInline(segments);
      await mapConcurrent(segments, Math.max(workers.threads, 1), (segment) =>
        requireAllRows(segment, tiny.has(segment) ? inline(segment) : rewrite(segment)),
      );
      times.load = clock.now() - started;
    },
    explain: () => [],
    relation(segment) {
      const records = inlined.get(segment);
      return records ? inlineRelation(segment, records) : parquetRelation(segment);
    },
    plainStatements(table, segment) {
      const records = inlined.get(segment);
      return records && inlineStatements(table, segment, records);
    },
    async clean() {},
  };
}

/** DuckDB takes the path for a pattern, and a folder named like `c0=1` for a column. */
function parquetRelation(segment: Segment): string {
  return `read_parquet(${literal(parquetOf(segment).replace(/[[*?]/g, '[$&]'))}, hive_partitioning = false)`;
}

/** `loading` gives the number of rows that the segment's file had. */
async function requireAllRows(segment: Segment, loading: Promise<number>): Promise<void> {
  const place = segment.file;
  const rows = await loading.catch((error) =>
    Promise.reject(new FirnError('SCRATCH_FAILED', messageOf(error), { place, cause: error })),
  );
  if (rows !== segment.rows)
    throw new FirnError('LOAD_INCOMPLETE', `a staged file has ${rows} rows in place of ${segment.rows}`, { place });
}
