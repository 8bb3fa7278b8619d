import { tmpdir } from 'node:os';
import type { Settings } from '../config/settings.ts';
import { systemClock as clock } from '../core/clock.ts';
import type { Log } from '../core/log.ts';
import type { Mapping, Source, Start } from '../core/source.ts';
import type { PipelineStatus } from '../core/status.ts';
import type { ViewSteps } from '../core/steps.ts';
import type { Target } from '../core/target.ts';
import { chain, type Transform } from '../core/transform.ts';
import { CommandQueue } from '../pipeline/commands/command-queue.ts';
import type { PipelineOptions } from '../pipeline/options.ts';
import { openSource, openTarget } from './backends.ts';
import { removeDeadMembersScratch, scratchOf } from './wiring/member.ts';

export { openSource, openTarget };

export async function openMapping(settings: Settings, log: Log, acceptSchemaChange = false): Promise<Mapping> {
  const { createMapping } = await import('../transform/mapping.ts');
  const marksEveryCopy = settings.delivery.kind !== 'merge';
  const mapping = createMapping({ ...settings.mapping, acceptSchemaChange, marksEveryCopy }, log);
  const transforms: Transform[] = [mapping];
  if (settings.pipeline.shard) transforms.push((await import('../transform/shard.ts')).shardFilter);
  if (marksEveryCopy) transforms.push((await import('../targets/snowflake/ingest/inserts.ts')).onlyInserts);
  return { selection: mapping.selection, ...chain(transforms) };
}

/** The objects that show the current state of each change log, if the settings ask for them. */
export async function openViews(settings: Settings, target: Target, log: Log): Promise<ViewSteps | undefined> {
  const { delivery, pipeline, snowflake } = settings;
  if (!delivery.current) return undefined;
  const { CurrentStateViews } = await import('../sql/current-state/views.ts');
  const { duckdbViews, snowflakeObjects } = await import('../sql/current-state/objects.ts');
  const dialect = (await import('./wiring/instantiation.ts')).dialectOf(settings);
  const sql = snowflake
    ? snowflakeObjects(dialect, delivery.current, snowflake.connection.warehouse !== undefined)
    : duckdbViews(dialect);
  return new CurrentStateViews(target, { ...delivery.current, name: pipeline.name, sql, log });
}

export interface RunChoices extends Partial<Pick<PipelineOptions, 'force' | 'once' | 'dryRun' | 'onBatch'>> {
  readonly start?: Start;
  readonly acceptSchemaChange?: boolean;
}

export interface OpenPipeline {
  readonly source: Source;
  readonly target: Target;
  readonly commands: CommandQueue;
  /** Closes the source and the target when it ends. */
  run(stop: AbortSignal): Promise<void>;
  status(): PipelineStatus;
}

export async function openReplicat(settings: Settings, log: Log, choices: RunChoices): Promise<OpenPipeline> {
  const { Pipeline } = await import('../pipeline/pipeline.ts');
  const { pipeline, target: how } = settings;
  const mapping = await openMapping(settings, log, choices.acceptSchemaChange);
  // Only `firn run` has a start.
  const joins = settings.scale.shared && choices.start !== undefined && !choices.dryRun;
  const source = await openSource(settings, mapping.selection, log, joins);
  const target = await openTarget(settings, log);
  if (settings.scale.shared) await removeDeadMembersScratch(settings);
  const { delayedAcknowledgerOf, failoverWatchOf } = await import('../targets/snowflake/failover/guard.ts');
  const commands = new CommandQueue(clock);
  const replicat = new Pipeline({
    ...pipeline,
    source,
    mapping,
    target,
    commands,
    acknowledger: delayedAcknowledgerOf(settings, source, target, log),
    failover: failoverWatchOf(settings, target),
    initialLoad:
      settings.instantiation &&
      (await import('./wiring/instantiation.ts')).initialLoadSteps(settings, source, target, log, choices),
    views: await openViews(settings, target, log),
    clock,
    log,
    scratch: choices.dryRun ? tmpdir() : scratchOf(settings, 'batches'),
    // Snowpipe's and streaming's rows are read back from their segments, and sent as JSON.
    codec: settings.delivery.kind === 'merge' ? how.codec : 'null',
    rollInterval: settings.delivery.rollInterval,
    retries: how.retries,
    retryInterval: how.retryInterval,
    createsTables: how.createTable,
    dropsColumns: pipeline.dropColumns,
    dropsTables: pipeline.dropTables,
    wholeImages: how.fullImagesPromisedBy !== undefined,
    stopsOnMissingRow: how.detectMissingBaseRow,
    foldsInSql: how.foldInSql,
    onSchemaChange: pipeline.schema === 'stop' && choices.acceptSchemaChange ? 'acceptOnce' : pipeline.schema,
    start: choices.start ?? { kind: 'default' },
    force: choices.force ?? false,
    once: choices.once ?? false,
    dryRun: choices.dryRun,
    onBatch: choices.onBatch,
  });
  return {
    source,
    target,
    commands,
    status: () => replicat.status(),
    async run(stop) {
      try {
        await replicat.run(stop);
      } finally {
        commands.close();
        await source.close();
        await target.close();
      }
    },
  };
}
