import type { Codec } from '../batch/avro/codec.ts';
import type { Clock } from '../core/clock.ts';
import type { Log } from '../core/log.ts';
import type { Mapping, Source, Start } from '../core/source.ts';
import type { Target } from '../core/target.ts';
import type { SchemaPolicy } from '../schema/catalog.ts';
import type { BatchReport } from './status.ts';

/** Sizes are in bytes and times in milliseconds. */
export interface PipelineOptions extends SchemaPolicy {
  readonly source: Source;
  readonly mapping: Mapping;
  readonly target: Target;
  readonly clock: Clock;
  readonly log: Log;

  /** A folder for this pipeline's batches alone. */
  readonly scratch: string;
  readonly codec: Codec;
  readonly memory: number;
  readonly rollInterval: number;
  readonly maxBatchSize: number;
  readonly retries: number;
  readonly retryInterval: number;

  readonly onBadValue: 'record' | 'stop';
  readonly onBadRecord: 'record' | 'stop';
  /** `acceptOnce` lets through the changes of the first transaction that has any. */
  readonly onSchemaChange: 'evolve' | 'stop' | 'acceptOnce';
  readonly stopsOnMissingRow: boolean;
  readonly foldsInSql: boolean;

  readonly start: Start;
  readonly force: boolean;
  readonly once: boolean;
  /** Given, it receives the statements of the next batch, and nothing is written or acknowledged. */
  readonly dryRun?: (statements: readonly string[]) => void;
  readonly onBatch?: (report: BatchReport) => void;
}
