import { tmpdir } from 'node:os';
import type { Settings } from '../config/settings.ts';
import { systemClock as clock } from '../core/clock.ts';
import type { Log } from '../core/log.ts';
import type { Mapping, Source, Start } from '../core/source.ts';
import type { Target } from '../core/target.ts';
import { CommandQueue } from '../pipeline/command-queue.ts';
import type { PipelineOptions } from '../pipeline/options.ts';
import type { PipelineStatus } from '../pipeline/status.ts';
import { deliverable } from '../targets/snowflake/ingest/open.ts';
import { openSource, openTarget } from './backends.ts';
import { removeDeadMembersScratch, scratchOf } from './wiring/member.ts';

export { openSource, openTarget };

export async function openMapping(settings: Settings, log: Log, acceptSchemaChange = false): Promise<Mapping> {
  const { createMapping } = await import('../transform/mapping.ts');
  const marksEveryCopy = settings.delivery.kind !== 'merge';
  const mapping = createMapping({ ...settings.mapping, acceptSchemaChange, marksEveryCopy }, log);
  if (!settings.pipeline.shard) return deliverable(settings, mapping);
  return deliverable(settings, (await import('../transform/shard.ts')).withinRanges(mapping));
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
  const ends = {
    source: await openSource(settings, mapping.selection, log, joins),
    target: await openTarget(settings, log),
  };
  const { source, target } = settings.instantiation
    ? (await import('./wiring/instantiation.ts')).instantiating(ends, settings, log, choices)
    : ends;
  if (settings.scale.shared) await removeDeadMembersScratch(settings);
  const { heldBack } = await import('../targets/snowflake/failover/guard.ts');
  const commands = new CommandQueue(heldBack(source, target, settings, log), mapping, clock);
  const replicat = new Pipeline({
    ...pipeline,
    source: commands.source,
    mapping: commands.mapping,
    target,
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
