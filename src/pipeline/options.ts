import type { Clock } from '../core/clock.ts';
import type { Codec, Encoding } from '../core/copy-block.ts';
import type { Log } from '../core/log.ts';
import type { Mapping, Source, Start, TakeoverSurvey } from '../core/source.ts';
import type { BatchReport } from '../core/status.ts';
import type { CheckSteps, InitialLoadSteps, LiveSteps, PrivacySteps, ViewSteps } from '../core/steps.ts';
import type { Target } from '../core/target.ts';
import type { Transform } from '../core/transform.ts';
import type { Workers } from '../core/workers.ts';
import type { SchemaPolicy } from '../schema/catalog.ts';
import type { Acknowledger } from './acknowledger.ts';
import type { CommandQueue } from './commands/command-queue.ts';
import type { FailoverWatch } from './failover-watch.ts';

/** Sizes are in bytes and times in milliseconds. */
export interface PipelineOptions extends SchemaPolicy {
  readonly source: Source;
  readonly ddlFollower?: Transform;
  readonly mapping: Transform & Partial<Pick<Mapping, 'selection'>>;
  readonly target: Target;
  readonly clock: Clock;
  readonly log: Log;

  /** Given, other commands can reach the pipeline through it. */
  readonly commands?: CommandQueue;
  /** By default the source is acknowledged as soon as the target has committed. */
  readonly acknowledger?: Acknowledger;
  readonly failover?: FailoverWatch;
  readonly initialLoad?: InitialLoadSteps;
  readonly privacy?: PrivacySteps;
  readonly views?: ViewSteps;
  readonly live?: LiveSteps;
  readonly checks?: CheckSteps;
  readonly surveyTakeover?: TakeoverSurvey;

  /** Without them, everything runs on the main thread. */
  readonly workers?: Workers;

  /** A folder for this pipeline's batches alone. */
  readonly scratch: string;
  readonly codec: Codec;
  readonly memory: number;
  readonly rollInterval: number;
  readonly maxBatchSize: number;
  readonly retries: number;
  readonly retryInterval: number;

  readonly onBadValue: 'keep' | 'record' | 'stop';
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

export function encodingOf({ target, codec }: PipelineOptions): Encoding {
  return target.rules.readsParquet ? 'parquet' : codec;
}
