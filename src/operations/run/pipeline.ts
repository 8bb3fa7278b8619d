import { tmpdir } from 'node:os';
import type { Settings } from '../../config/settings.ts';
import { systemClock as clock } from '../../core/clock.ts';
import type { Log } from '../../core/log.ts';
import type { Source } from '../../core/source.ts';
import type { PipelineStatus } from '../../core/status.ts';
import type { Target } from '../../core/target.ts';
import { CommandQueue } from '../../pipeline/commands/command-queue.ts';
import { Pipeline } from '../../pipeline/pipeline.ts';
import { workerPool } from '../../pipeline/worker-pool.ts';
import { ddlFollower } from '../../transform/ddl-follower.ts';
import { ReplaceableMapping } from '../../transform/replaceable.ts';
import { openLive, openMapping, openSource, openTarget, openViews } from '../open.ts';
import { PrivacyGuard } from '../privacy/guard.ts';
import type { BackgroundChecks } from '../verify/background/checks.ts';
import { openChecks } from '../verify/background/open.ts';
import { openComparedMapping, type RunningRules } from '../verify/open.ts';
import type { RunChoices } from './choices.ts';
import { IdleCheck } from './idle.ts';
import { removeDeadMembersScratch, scratchOf } from './scratch.ts';
import { takeoverSurvey } from './takeover.ts';
import { SqlTargetLookup } from './target-lookup.ts';

export interface OpenPipeline {
  readonly source: Source;
  readonly target: Target;
  readonly commands: CommandQueue;
  readonly mapping: ReplaceableMapping;
  readonly rules: RunningRules;
  readonly checks: BackgroundChecks | undefined;
  /** Closes the source and the target when it ends. */
  run(stop: AbortSignal): Promise<void>;
  status(): PipelineStatus;
}

/** Puts a pipeline together from its settings. Nothing is read or claimed until `run`. */
export async function openPipeline(settings: Settings, log: Log, choices: RunChoices): Promise<OpenPipeline> {
  const { pipeline, apply } = settings;
  const mapping = new ReplaceableMapping(await openMapping(settings, log, choices.acceptSchemaChange));
  const rules = { mapping: await openComparedMapping(settings) };
  // Only `firn run` takes partitions from the other processes.
  const sharesPartitions = settings.scale.shared && choices.start !== undefined && !choices.dryRun;
  const targetLookup = new SqlTargetLookup(settings, () => target);
  const workers = workerPool(pipeline.threads);
  const source = await openSource(settings, mapping.selection, log, sharesPartitions, targetLookup, workers);
  const target: Target = await openTarget(settings, log);
  if (settings.scale.shared) await removeDeadMembersScratch(settings);
  const commands = new CommandQueue(clock);
  const checks = openChecks(settings, { target, stream: commands, rules, log }, choices);
  const live = await openLive(settings, target, log);
  const failover = await settings.target.connector.failoverSteps?.(settings, { pipeline, source, target, log });
  // A run that holds back acknowledgements has some to release, even with nothing to apply.
  const idleCheck = failover?.acknowledger ? undefined : IdleCheck.of(settings, choices, target, log);
  const loop = new Pipeline({
    ...pipeline,
    source,
    ddlFollower: ddlFollower(mapping.selection, log),
    mapping,
    target,
    commands,
    ...failover,
    initialLoad:
      settings.instantiation &&
      (await import('../initial-load/open.ts')).initialLoadSteps(settings, source, target, log, choices),
    privacy: new PrivacyGuard({ settings, mapping, source, target, choices, clock, log }),
    views: await openViews(settings, target, log),
    live,
    checks,
    surveyTakeover: settings.target.can('updates') ? takeoverSurvey(settings, target) : undefined,
    clock,
    log,
    workers,
    scratch: choices.dryRun ? tmpdir() : scratchOf(settings, 'batches'),
    codec: apply.codec,
    rollInterval: apply.rollInterval,
    retries: apply.retries,
    retryInterval: apply.retryInterval,
    createsTables: apply.createTable,
    dropsColumns: pipeline.dropColumns,
    dropsTables: pipeline.dropTables,
    wholeImages: apply.fullImagesPromisedBy !== undefined,
    stopsOnMissingRow: apply.detectMissingBaseRow,
    foldsInSql: apply.foldInSql,
    onSchemaChange: pipeline.schema === 'stop' && choices.acceptSchemaChange ? 'acceptOnce' : pipeline.schema,
    acceptsDoubtfulDdl: choices.acceptSchemaChange,
    start: choices.start ?? { kind: 'default' },
    force: choices.force ?? false,
    once: choices.once ?? false,
    dryRun: choices.dryRun,
    onBatch: choices.onBatch,
  });
  return {
    source,
    mapping,
    target,
    commands,
    rules,
    checks,
    status: () => loop.status(),
    async run(stop) {
      try {
        const idleAt = await idleCheck?.idleCheckpoint(stop);
        if (idleAt) return loop.endIdle(idleAt);
        await loop.run(stop);
        if (!stop.aborted) await idleCheck?.prepareNextRun();
      } finally {
        commands.close();
        await live?.close();
        await checks?.close();
        await source.close();
        await target.close();
      }
    },
  };
}
