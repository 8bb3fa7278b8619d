import type { Settings } from '../config/settings.ts';
import { asFirnError, FirnError } from '../core/error.ts';
import type { Micros, Position } from '../core/event.ts';
import type { Log } from '../core/log.ts';
import { scrub } from '../core/secrets.ts';
import type { SourceStatus } from '../core/source.ts';
import { HOUR, type PipelineStatus } from '../core/status.ts';
import { askDaemon, controlPath } from '../monitor/control.ts';
import { storedLag } from '../pipeline/status/lag.ts';
import { TableReports } from '../pipeline/status/table-reports.ts';
import { Pauses } from '../transform/pauses.ts';
import { readKeptLog } from './kept-log.ts';
import { openMapping, openSource, openTarget } from './open.ts';
import { lastErrorMemo } from './run/last-error.ts';
import { assertNoTableIs } from './trouble.ts';

const DAEMON_TIMEOUT = 10_000;
const SOURCE_TIMEOUT = 5000;
const HOURS_SHOWN = 24;

/** The target alone tells only what has been committed. */
type Known = Pick<PipelineStatus, 'state' | 'checkpoint' | 'position' | 'lagMs' | 'tables' | 'usage'> &
  Partial<PipelineStatus>;

/** What `firn status --json` prints. */
export type StatusReport = ReturnType<typeof reportOf>;

/** Asks the daemon, or else the target. */
export async function statusReport(settings: Settings, log: Log): Promise<StatusReport> {
  const live = await fromDaemon(settings, log);
  return reportOf(settings.pipeline.name, live !== null, live ?? (await fromStores(settings, log)));
}

/** What `firn status --check` asks: a daemon is running, and no table is blocked or drifted. */
export function assertHealthy({ running, state, epoch, tables }: StatusReport): void {
  if (!running) throw new FirnError('NOT_RUNNING', 'no daemon is running');
  // The epoch is above 0 from the first claim on.
  if (epoch === 0) throw new FirnError('NOT_RUNNING', `the daemon is ${state}, and has not reached the target yet`);
  assertNoTableIs('blocked', tables);
  assertNoTableIs('drifted', tables);
}

async function fromDaemon(settings: Settings, log: Log): Promise<Known | null> {
  try {
    return (await askDaemon(controlPath(settings.pipeline), 'status', null, DAEMON_TIMEOUT)) as PipelineStatus | null;
  } catch (error) {
    log.warn({ error }, 'a running firn could not be asked, so this is what the target holds');
    return null;
  }
}

/** What the target, the source and `firn.dir` tell of a pipeline that is not running. */
async function fromStores(settings: Settings, log: Log): Promise<Known> {
  const lastError = await lastErrorMemo(settings, log).read();
  const stored = await fromTarget(settings, log).catch((error) => {
    // The target may be the very reason why firn is down.
    if (lastError) log.warn({ code: lastError.code, place: lastError.place }, `last error: ${lastError.message}`);
    throw error;
  });
  const source = await heldAtSource(settings, stored.checkpoint?.position ?? null, log);
  return { ...stored, lastError, source };
}

async function fromTarget(settings: Settings, log: Log): Promise<Known> {
  const target = await openTarget(settings, log);
  const read = async () => {
    const found = await target.peek();
    return found && { ...found, usage: (await target.usage?.(firstHourShown() * 1000)) ?? [] };
  };
  const stored = await read().finally(() => target.close());
  if (!stored) return { state: 'stopped', checkpoint: null, position: null, lagMs: null, tables: [], usage: [] };

  const { checkpoint, tables, usage } = stored;
  const { selection } = await openMapping(settings, log);
  const source = await openSource(settings, selection, log);
  const position = checkpoint.position && source.describe(checkpoint.position);
  await source.close();
  return {
    state: 'stopped',
    checkpoint,
    position,
    lagMs: storedLag(checkpoint, tables),
    tables: new TableReports(checkpoint.state, selection).list(tables),
    usage,
    paused: new Pauses(checkpoint.state).names,
  };
}

async function heldAtSource(
  settings: Settings,
  position: Position | null,
  log: Log,
): Promise<SourceStatus | undefined> {
  try {
    const kept = await readKeptLog(settings, position, AbortSignal.timeout(SOURCE_TIMEOUT));
    return kept && { heldBytes: kept.bytes };
  } catch (thrown) {
    const { code, message } = asFirnError(thrown);
    log.warn({ code }, `the source could not be asked how much log it keeps: ${message}`);
    return undefined;
  }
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
    lagMs: known.lagMs,
    lastError: lastError && { ...lastError, message: scrub(lastError.message), at: isoTime(lastError.at * 1000) },
    tables: tables.map((table) => ({
      ...table,
      changedAt: isoTime(table.changedAt),
      since: timeOf(table.since),
      equalAt: timeOf(table.equalAt ?? null),
    })),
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
