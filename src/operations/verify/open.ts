import { join } from 'node:path';
import type { Settings } from '../../config/settings.ts';
import { systemClock as clock } from '../../core/clock.ts';
import { FirnError } from '../../core/error.ts';
import { type Log, silentLog } from '../../core/log.ts';
import type { Mapping } from '../../core/source.ts';
import type { Target } from '../../core/target.ts';
import { dialectOf, openInspector, openMapping, openTarget } from '../open.ts';
import type { Sides } from './compared-table.ts';
import type { Examiner, Stream } from './recheck.ts';
import { Stopwatch } from './stopwatch.ts';
import type { Warehouse } from './stored-table.ts';

export function warehouseOf(settings: Settings, target: Target): Warehouse {
  return { target, dialect: dialectOf(settings), pieceBytes: Math.ceil(settings.pipeline.memory / 8) };
}

export async function withWarehouse<T>(settings: Settings, log: Log, use: (warehouse: Warehouse) => Promise<T>) {
  const target = await openTarget(settings, log);
  return use(warehouseOf(settings, target)).finally(() => target.close());
}

/** Comparisons have a silent mapping of their own, as the pipeline's has state. */
export const openComparedMapping = (settings: Settings): Promise<Mapping> => openMapping(settings, silentLog);

/**
 * The mapping of a running pipeline's comparisons. It is opened when the pipeline's own is, so that an edit to the
 * parameter file cannot make them expect, or repair to, rows that the pipeline would not write.
 */
export interface RunningRules {
  mapping: Mapping;
}

/** Undefined if the source cannot be queried. */
export async function openSides(
  settings: Settings,
  warehouse: Warehouse,
  rules?: RunningRules,
): Promise<Sides | undefined> {
  const mapping = rules?.mapping ?? (await openComparedMapping(settings));
  const inspector = await openInspector(settings, mapping.selection);
  return inspector && { ...warehouse, mapping, inspector, sourceTime: new Stopwatch(), current: settings.current };
}

export async function withSides<T>(
  settings: Settings,
  warehouse: Warehouse,
  use: (sides: Sides | undefined) => Promise<T>,
  rules?: RunningRules,
): Promise<T> {
  const sides = await openSides(settings, warehouse, rules);
  return use(sides).finally(() => sides?.inspector.close());
}

export const scratchOf = ({ pipeline }: Settings): string => join(pipeline.dir, `${pipeline.name}.verify`);

export function queryable(settings: Settings, sides: Sides | undefined): Sides {
  if (sides) return sides;
  throw new FirnError('NOT_QUERYABLE', `a ${settings.source.kind} source cannot be queried`);
}

export function examinerOf(settings: Settings, sides: Sides, stream: Stream): Examiner {
  return { ...sides, stream, onBadValue: settings.pipeline.onBadValue, now: clock.now };
}
