import type { Settings } from '../../../config/settings.ts';
import { systemClock as clock } from '../../../core/clock.ts';
import type { Connection } from '../../../core/connection.ts';
import type { Log } from '../../../core/log.ts';
import { OWN_SCHEMA } from '../../../core/target-table.ts';
import { type Dialect, quote } from '../../../sql/engine.ts';
import { guarded, type Storage } from '../../../storage/transfer.ts';
import { ExternalStage, type ExternalStageOptions } from './external.ts';
import { InternalStage } from './internal.ts';
import { Retention } from './retention.ts';
import type { StageName } from './show.ts';
import type { Bucket, BucketSettings, ExternalStageSettings, Stage } from './stage.ts';

export async function openStage(
  settings: Settings,
  dialect: Dialect,
  connect: () => Promise<Connection>,
  log: Log,
): Promise<Stage> {
  const { pipeline, stage, snowflake } = settings;
  if (stage.external) return new ExternalStage(await externalStageOptions(settings, stage.external, dialect, log));
  return new InternalStage({
    stage: stageName(dialect, pipeline.name, 'STAGE').sql,
    prefix: pipeline.name,
    retention: new Retention(stage.retention, clock, settings.scale.shared),
    directory: settings.failover.stageFiles,
    putThreads: snowflake?.putThreads ?? 1,
    maxConnections: snowflake?.maxConnections ?? 1,
    literal: dialect.literal,
    connect,
  });
}

export function stageName(dialect: Dialect, pipeline: string, suffix: string): StageName {
  const name = `${dialect.rules.foldName(pipeline)}_${suffix}`;
  const schemaSql = `${quote(dialect.rules.database ?? '')}.${quote(OWN_SCHEMA)}`;
  return { name, schemaSql, sql: `${schemaSql}.${quote(name)}` };
}

export async function externalStageOptions(
  { pipeline, stage, snowflake, scale }: Settings,
  external: ExternalStageSettings,
  dialect: Dialect,
  log: Log,
): Promise<ExternalStageOptions> {
  // A pipeline's name is unique only in its database, and two of one name must not sweep each other's files.
  const database = (dialect.rules.database ?? '').replace(/[^\w-]/g, (sign) => `=${Buffer.from(sign).toString('hex')}`);
  return {
    stage: stageName(dialect, pipeline.name, 'STAGE_EXTERNAL'),
    bucket: await openBucket(external),
    settings: external,
    prefix: `${external.path}${database}/${pipeline.name}/`,
    retention: new Retention(stage.retention, clock, scale.shared),
    lanes: snowflake?.putThreads ?? 1,
    literal: dialect.literal,
    log,
  };
}

export async function openBucket({ bucket, timeout }: ExternalStageSettings): Promise<Bucket> {
  return guarded(await openStorage(bucket), timeout);
}

async function openStorage(bucket: BucketSettings): Promise<Storage> {
  switch (bucket.kind) {
    case 's3':
      return (await import('../../../storage/s3.ts')).s3Storage(bucket);
    case 'abs':
      return (await import('../../../storage/azure.ts')).azureStorage(bucket);
    case 'gcs':
      return (await import('../../../storage/gcs.ts')).gcsStorage(bucket);
  }
}
