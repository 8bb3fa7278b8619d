import type { Settings } from '../config/settings.ts';
import type { Micros } from '../core/event.ts';
import type { Log } from '../core/log.ts';
import { scrub } from '../core/secrets.ts';
import { HOUR, type PipelineStatus } from '../core/status.ts';
import { askDaemon, controlPath } from '../monitor/control.ts';
import { Pauses } from '../transform/pauses.ts';
import { openMapping, openSource, openTarget } from './open.ts';

const DAEMON_TIMEOUT = 10_000;
const HOURS_SHOWN = 24;

/** The target alone tells only what has been committed. */
type Known = Pick<PipelineStatus, 'state' | 'checkpoint' | 'position' | 'tables' | 'usage'> & Partial<PipelineStatus>;

/** What `firn status --json` prints. */
export type StatusReport = ReturnType<typeof reportOf>;

/** Asks the daemon, or else the target. */
export async function statusReport(settings: Settings, log: Log): Promise<StatusReport> {
  const live = await fromDaemon(settings, log);
  return reportOf(settings.pipeline.name, live !== null, live ?? (await fromTarget(settings, log)));
}

async function fromDaemon(settings: Settings, log: Log): Promise<Known | null> {
  try {
    return (await askDaemon(controlPath(settings.pipeline), 'status', null, DAEMON_TIMEOUT)) as PipelineStatus | null;
  } catch (error) {
    log.warn({ error }, 'a running firn could not be asked, so this is what the target holds');
    return null;
  }
}

async function fromTarget(settings: Settings, log: Log): Promise<Known> {
  const target = await openTarget(settings, log);
  const read = async () => {
    const found = await target.peek();
    if (!found) return { checkpoint: null, tables: [], usage: [] };
    return { ...found, usage: (await target.usage?.(firstHourShown() * 1000)) ?? [] };
  };
  const stored = await read().finally(() => target.close());
  const { checkpoint } = stored;
  if (!checkpoint?.position) return { ...stored, state: 'stopped', position: null };
  const source = await openSource(settings, (await openMapping(settings, log)).selection, log);
  const position = source.describe(checkpoint.position);
  await source.close();
  return { ...stored, state: 'stopped', position, paused: new Pauses(checkpoint.state).names };
}

function firstHourShown(): number {
  return (Math.floor(Date.now() / HOUR) - (HOURS_SHOWN - 1)) * HOUR;
}

function reportOf(name: string, running: boolean, known: Known) {
  const { state, position, checkpoint, lastError, tables, usage, pendingChanges, retries, lastBatch, source } = known;
  const timeOf = (time: number | null | undefined) => (typeof time === 'number' ? isoTime(time * 1000) : time);
  const { sourceTime = null, committedAt = null, batches = 0, epoch = 0 } = checkpoint ?? {};
  return {
    name,
    running,
    state,
    position,
    batches,
    epoch,
    sourceTime: isoTime(sourceTime),
    committedAt: isoTime(committedAt),
    lagMs:
      sourceTime === null || committedAt === null ? null : Math.max(0, Math.round((committedAt - sourceTime) / 1000)),
    lastError: lastError && { ...lastError, message: scrub(lastError.message), at: isoTime(lastError.at * 1000) },
    tables: tables.map((table) => ({ ...table, changedAt: isoTime(table.changedAt) })),
    usage: usage
      .filter(({ hour }) => hour >= firstHourShown())
      .map((each) => ({ ...each, hour: isoTime(each.hour * 1000) })),
    paused: known.paused ?? [],
    startedAt: timeOf(known.startedAt),
    pendingChanges,
    pendingSince: timeOf(known.pendingSince),
    retries,
    lastBatch,
    source,
  };
}

function isoTime(time: Micros | null): string | null {
  return time === null ? null : new Date(time / 1000).toISOString();
}
