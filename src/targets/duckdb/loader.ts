import { statSync } from 'node:fs';
import { type Segment, segmentsOf } from '../../core/batch.ts';
import { FirnError } from '../../core/error.ts';
import type { Loader } from '../../sql/engine.ts';
import { literal } from './dialect.ts';
import { type InlineRecord, inlineRelation, inlineStatements, recordsOf, segmentsToInline } from './inline-rows.ts';

/** The statements read a batch's Parquet files where they lie. The rows of tiny ones go into the statements. */
export function parquetLoader(): Loader {
  const inlined = new WeakMap<Segment, readonly InlineRecord[]>();
  return {
    async prepare() {},
    async load(_, batch) {
      const segments = segmentsOf(batch);
      const tiny = segmentsToInline(segments);
      for (const segment of segments) {
        if (tiny.has(segment)) inlined.set(segment, recordsOf(segment));
        else requireWholeFile(segment);
      }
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
function parquetRelation({ file }: Segment): string {
  return `read_parquet(${literal(file.replace(/[[*?]/g, '[$&]'))}, hive_partitioning = false)`;
}

/** DuckDB's own error would count as a fault of the table, which no retry mends. */
function requireWholeFile({ file, bytes }: Segment): void {
  if (statSync(file, { throwIfNoEntry: false })?.size !== bytes)
    throw new FirnError('SCRATCH_FAILED', 'a staged file is gone or cut short', { place: file });
}
