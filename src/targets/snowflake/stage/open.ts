import { systemClock as clock } from '../../../core/clock.ts';
import type { Connection } from '../../../core/connection.ts';
import { OWN_SCHEMA } from '../../../core/target-table.ts';
import { type Dialect, quote } from '../../../sql/engine.ts';
import { Bucket } from '../../../storage/bucket.ts';
import { openObjectStore } from '../../../storage/open.ts';
import type { SnowflakeSetup } from '../sections.ts';
import { ExternalStage, type ExternalStageOptions } from './external.ts';
import { InternalStage } from './internal.ts';
import { Retention } from './retention.ts';
import type { StageName } from './show.ts';
import type { ExternalStageSettings, Stage } from './stage.ts';

export async function openStage(
  setup: SnowflakeSetup,
  dialect: Dialect,
  connect: () => Promise<Connection>,
): Promise<Stage> {
  const { pipeline, stage, snowflake } = setup;
  if (stage.external) return new ExternalStage(await externalStageOptions(setup, stage.external, dialect));
  return new InternalStage({
    stage: stageName(dialect, pipeline.name, 'STAGE').sql,
    prefix: pipeline.name,
    retention: new Retention(stage.retention, clock, setup.scale.shared),
    directory: setup.failover.stageFiles,
    putThreads: snowflake.putThreads,
    maxConnections: snowflake.maxConnections,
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
  { pipeline, stage, snowflake, scale, log }: SnowflakeSetup,
  external: ExternalStageSettings,
  dialect: Dialect,
): Promise<ExternalStageOptions> {
  // A pipeline's name is unique only in its database, and two of one name must not sweep each other's files.
  const database = (dialect.rules.database ?? '').replace(/[^\w-]/g, (sign) => `=${Buffer.from(sign).toString('hex')}`);
  return {
    stage: stageName(dialect, pipeline.name, 'STAGE_EXTERNAL'),
    bucket: await openBucket(external),
    settings: external,
    prefix: `${external.path}${database}/${pipeline.name}/`,
    retention: new Retention(stage.retention, clock, scale.shared),
    uploadsAtOnce: snowflake.putThreads,
    literal: dialect.literal,
    log,
  };
}

export async function openBucket({ bucket, timeout }: ExternalStageSettings): Promise<Bucket> {
  return new Bucket(await openObjectStore(bucket), timeout);
}
