import type { Command } from 'commander';
import type { Settings } from '../config/settings.ts';
import type { Micros } from '../core/event.ts';
import type { Log } from '../core/log.ts';
import { scrub } from '../core/secrets.ts';
import { HOUR, type PipelineStatus } from '../core/status.ts';
import { spanOf } from '../monitor/figures.ts';
import { type ConfigOption, configOption, openPipeline, print } from './shell.ts';

const DAEMON_TIMEOUT = 10_000;
const HOURS_SHOWN = 24;
const COUNTS = ['inserts', 'updates', 'deletes', 'truncates', 'copied', 'rejects'] as const;

/** The target alone tells only what has been committed. */
type Known = Pick<PipelineStatus, 'state' | 'checkpoint' | 'position' | 'tables' | 'usage'> & Partial<PipelineStatus>;
type Report = ReturnType<typeof reportOf>;

export function addStatusCommand(program: Command): void {
  program
    .command('status')
    .description('show the checkpoint, the lag, counts per table and the cost per hour')
    .addOption(configOption())
    .option('--json', 'print one object')
    .action(async (options: ConfigOption & { json?: boolean }) => {
      const { settings, log } = await openPipeline(options, 'warnings');
      const live = await fromDaemon(settings, log);
      const report = reportOf(settings.pipeline.name, live !== null, live ?? (await fromTarget(settings, log)));
      await print(options.json ? JSON.stringify(report) : await textOf(report));
    });
}

async function fromDaemon(settings: Settings, log: Log): Promise<Known | null> {
  const { askDaemon, controlPath } = await import('../monitor/control.ts');
  try {
    return (await askDaemon(controlPath(settings.pipeline), 'status', null, DAEMON_TIMEOUT)) as PipelineStatus | null;
  } catch (error) {
    log.warn({ error }, 'a running firn could not be asked, so this is what the target holds');
    return null;
  }
}

async function fromTarget(settings: Settings, log: Log): Promise<Known> {
  const { openMapping, openSource, openTarget } = await import('./wiring.ts');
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
  const { Pauses } = await import('../transform/pauses.ts');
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

async function textOf(report: Report): Promise<string> {
  const { lastError, source, tables, usage } = report;
  const facts = {
    pipeline: report.name,
    state: report.running ? report.state : 'no daemon found here',
    position: report.position ?? 'none yet',
    batches: report.batches,
    'last commit': report.committedAt,
    'source time': report.sourceTime,
    lag: report.lagMs === null ? null : `${spanOf(report.lagMs)} at the last commit`,
    pending: report.pendingChanges === undefined ? null : `${report.pendingChanges} changes`,
    unread: source?.backlogBytes === undefined ? null : `${source.backlogBytes} bytes`,
    'log held': source?.heldBytes === undefined ? null : `${source.heldBytes} bytes`,
    'last heard': source?.lastHeardAt && `${spanOf(Date.now() - source.lastHeardAt)} ago`,
    copying: source?.copies?.map(({ table, rows }) => `${table} (${rows} rows)`).join(', ') || null,
    'oldest file': source?.oldestFileNeeded,
    paused: report.paused.join(', ') || null,
    'last error': lastError && `${lastError.at} ${lastError.code}: ${lastError.message}`,
  };
  const lines = Object.entries(facts).flatMap(([name, value]) =>
    value === null || value === undefined ? [] : `${name.padEnd(13)}${value}`,
  );
  const { grid } = await import('./grid.ts');
  const rows = tables.map((table) => [
    table.table,
    ...COUNTS.map((count) => String(table[count])),
    table.changedAt ?? '',
  ]);
  if (rows.length) lines.push(grid({ columns: ['table', ...COUNTS, 'last change'], rows }));
  const hours = usage.map(({ hour, batches, statements, busyMs }) => [
    hour?.slice(0, 16).replace('T', ' ') ?? '',
    String(batches),
    String(statements),
    (busyMs / 1000).toFixed(1),
  ]);
  if (hours.length) lines.push(grid({ columns: ['hour (UTC)', 'batches', 'statements', 'busy seconds'], rows: hours }));
  return lines.join('\n');
}

function isoTime(time: Micros | null): string | null {
  return time === null ? null : new Date(time / 1000).toISOString();
}
