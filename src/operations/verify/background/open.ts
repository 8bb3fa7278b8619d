import type { Settings } from '../../../config/settings.ts';
import { systemClock as clock } from '../../../core/clock.ts';
import type { Log } from '../../../core/log.ts';
import type { Target } from '../../../core/target.ts';
import type { RunChoices } from '../../run/choices.ts';
import { examinerOf, openSides, queryable, type RunningRules, scratchOf, warehouseOf } from '../open.ts';
import type { Stream } from '../recheck.ts';
import { BackgroundChecks } from './checks.ts';

const MOST_ROWS_DOWNLOADED = 100_000;

/** Undefined if the source cannot be queried, or nothing is to be written. */
export function openChecks(
  settings: Settings,
  { target, stream, rules, log }: { target: Target; stream: Stream; rules: RunningRules; log: Log },
  { start, once, dryRun, checks }: RunChoices,
): BackgroundChecks | undefined {
  if (!settings.source.connector.openInspector || dryRun) return undefined;
  const isDaemon = start !== undefined && !once;
  // A target that only appends needs no warehouse for its batches, so a check would wake one.
  const mode = isDaemon && settings.target.can('updates') ? settings.verify.background : 'off';
  // A lake has no engine of its own: any query downloads the whole table into `firn.dir`.
  const mostRows = settings.target.can('sqlMerge') ? undefined : MOST_ROWS_DOWNLOADED;
  const open = async () => {
    const sides = await openSides(settings, warehouseOf(settings, target), rules);
    return examinerOf(settings, queryable(settings, sides), stream);
  };
  return new BackgroundChecks({ mode, mostRows, scratch: scratchOf(settings), clock, log, open, ...checks });
}
