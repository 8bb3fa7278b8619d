import { dirname } from 'node:path';
import type { InspectorContext } from '../config/connector.ts';
import type { Settings } from '../config/settings.ts';
import { systemClock } from '../core/clock.ts';
import type { Inspector } from '../core/inspector.ts';
import type { Log } from '../core/log.ts';
import type { Mapping, Selection, Source } from '../core/source.ts';
import type { LiveSteps, ViewSteps } from '../core/steps.ts';
import type { TargetLookup } from '../core/stored-rows.ts';
import type { Target } from '../core/target.ts';
import { chain, type Transform } from '../core/transform.ts';
import { noWorkers } from '../core/workers.ts';
import type { Dialect } from '../sql/engine.ts';
import { scratchOf } from './run/scratch.ts';

// Opens the parts of a pipeline from its settings. A backend is reached only through its connector.

/** With `sharesPartitions` it reads only the partitions that this process is dealt. Otherwise it reads them all. */
export function openSource(
  settings: Settings,
  selection: Selection,
  log: Log,
  sharesPartitions = false,
  targetLookup?: TargetLookup,
  workers = noWorkers,
): Promise<Source> {
  const { source, target, pipeline } = settings;
  const context = {
    ...inspectorContext(settings, selection),
    pipeline,
    targetId: target.traits.id,
    sharesPartitions,
    targetLookup,
    workers,
    log,
  };
  return source.connector.open(settings, context);
}

/** Undefined for a source that cannot be queried. */
export async function openInspector(settings: Settings, selection: Selection): Promise<Inspector | undefined> {
  return settings.source.connector.openInspector?.(settings, inspectorContext(settings, selection));
}

function inspectorContext({ file, mapping }: Settings, selection: Selection): InspectorContext {
  return { folder: dirname(file), selection, namesTables: Boolean(mapping.tables?.length || mapping.params) };
}

export function openTarget(settings: Settings, log: Log): Promise<Target> {
  const { target, pipeline, mapping, scale, apply, monitor } = settings;
  return target.connector.open(settings, {
    pipeline,
    mapping,
    scale,
    deleteInsert: apply.deleteInsert,
    live: settings.live,
    batchRetention: monitor.retention,
    spill: scratchOf(settings, 'spill'),
    log,
  });
}

export function dialectOf(settings: Settings): Dialect {
  return settings.target.connector.dialect(settings, settings.pipeline);
}

/** The steps between source and target, in order: the user's mapping, the shard's filter, and the target's own. */
export async function openMapping(settings: Settings, log: Log, acceptSchemaChange = false): Promise<Mapping> {
  const { pipeline, target } = settings;
  const { createMapping } = await import('../transform/mapping.ts');
  const mapping = createMapping(
    { ...settings.mapping, acceptSchemaChange, marksEveryCopy: !target.can('updates') },
    log,
  );
  const transforms: Transform[] = [mapping];
  if (pipeline.shard) transforms.push((await import('../transform/shard.ts')).shardFilter);
  transforms.push(...((await target.connector.transforms?.(settings)) ?? []));
  return { selection: mapping.selection, protection: mapping.protection, ...chain(transforms) };
}

/** The live views, if the settings ask for them. */
export async function openLive(settings: Settings, target: Target, log: Log): Promise<LiveSteps | undefined> {
  const { live, pipeline } = settings;
  return live ? settings.target.connector.liveSteps?.(settings, { pipeline, target, log }) : undefined;
}

/** The objects that show the current state of each change log, if the settings ask for them. */
export async function openViews(settings: Settings, target: Target, log: Log): Promise<ViewSteps | undefined> {
  const { current, pipeline } = settings;
  const sql = current && (await settings.target.connector.currentSql?.(settings, dialectOf(settings)));
  if (!current || !sql) return undefined;
  const { CurrentStateViews } = await import('../sql/current-state/views.ts');
  const settledDoubts = { unseenKey: current.unseenKeysFree, takenKey: settings.mapping.listedKeys === 'real' };
  return new CurrentStateViews(target, {
    ...current,
    settledDoubts,
    name: pipeline.name,
    sql,
    clock: systemClock,
    log,
  });
}
