import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Settings } from '../../../config/settings.ts';
import { systemClock as clock } from '../../../core/clock.ts';
import type { Log } from '../../../core/log.ts';
import type { Target } from '../../../core/target.ts';
import type { Dialect, Engine } from '../../../sql/engine.ts';
import type { SnowflakeOptions } from '../settings.ts';
import type { Outlet } from './outlet.ts';

/** The target that the configured delivery calls for. `merging` makes the one that stages and merges. */
export async function deliver(settings: Settings, log: Log, engine: Engine, merging: () => Target): Promise<Target> {
  const { delivery, snowflake } = settings;
  return snowflake && delivery.kind !== 'merge' ? ingesting(settings, snowflake.connection, engine, log) : merging();
}

async function ingesting(settings: Settings, connection: SnowflakeOptions, engine: Engine, log: Log): Promise<Target> {
  const { IngestTarget } = await import('./target.ts');
  const { name, dir } = settings.pipeline;
  const outlet = await openOutlet(settings, connection, engine.dialect, log);
  const scratch = join(dir, `${name}.state`);
  return new IngestTarget({ name, engine, outlet, mapping: mappingDigest(settings), scratch, clock, log });
}

async function openOutlet(
  settings: Settings,
  connection: SnowflakeOptions,
  dialect: Dialect,
  log: Log,
): Promise<Outlet> {
  const { Rest } = await import('./rest.ts');
  const { delivery, pipeline } = settings;
  const { external } = settings.stage;
  const common = { rest: new Rest(connection, clock), name: pipeline.name, timeout: delivery.timeout, clock };
  if (delivery.kind === 'streaming' || !external) {
    const { Channels } = await import('../streaming/channels.ts');
    return new Channels({ ...common, database: connection.database });
  }
  const [{ Pipes }, { ExternalStage }, { externalStageOptions, stageName }] = await Promise.all([
    import('../snowpipe/pipes.ts'),
    import('../stage/external.ts'),
    import('../stage/open.ts'),
  ]);
  const options = await externalStageOptions(settings, external, dialect, log);
  const { bucket } = options;
  const prefix = `${options.prefix}pipes/`;
  return new Pipes({
    ...common,
    ...delivery.snowpipe,
    dialect,
    stage: new ExternalStage({ ...options, prefix, stage: stageName(dialect, pipeline.name, 'STAGE_PIPES') }),
    bucket,
    prefix,
    stageVersion: JSON.stringify([bucket.url, prefix, external.integration]),
    scratch: join(pipeline.dir, `${pipeline.name}.pipes`),
  });
}

/** Leaves out the hash key, which is a secret and selects no rows, and the place of the parameter file. */
function mappingDigest({ mapping: { params, hashKey: _, ...rest }, pipeline }: Settings): string {
  const spelled = JSON.stringify([rest, pipeline.onBadRecord], (_, value) =>
    value instanceof RegExp ? String(value) : value,
  );
  const hash = createHash('sha256').update(spelled);
  try {
    if (params) hash.update(readFileSync(params));
  } catch {
    // The mapping reports a file that cannot be read.
  }
  return hash.digest('hex').slice(0, 16);
}
