import type { Command } from 'commander';
import { asFirnError, FirnError } from '../core/error.ts';
import { byUrgency, TABLE_STATES } from '../core/status.ts';
import { formatCount, formatDuration } from '../monitor/format.ts';
import type { StatusReport } from '../operations/status.ts';
import { type ConfigOption, configOption, loadConfig, print } from './shell.ts';

const COUNTS = ['inserts', 'updates', 'deletes', 'truncates', 'copied', 'rejects'] as const;

export function addStatusCommand(program: Command): void {
  program
    .command('status')
    .description('show the checkpoint, the lag, the state and counts of each table, and the cost per hour')
    .addOption(configOption())
    .option('--json', 'print one object')
    .option('--check', 'exit 3 unless a daemon is running and no table is blocked or drifted')
    .action(status);
}

async function status(flags: ConfigOption & { json?: boolean; check?: boolean }): Promise<void> {
  const { settings, log } = await loadConfig(flags, 'warnings');
  const { assertHealthy, statusReport } = await import('../operations/status.ts');
  // Only the target can fail here, and it is read only if no daemon answers.
  const report = await statusReport(settings, log).catch((error) => {
    if (!flags.check) throw error;
    throw new FirnError('NOT_RUNNING', `no daemon is running, and ${asFirnError(error).message}`, { cause: error });
  });
  await print(flags.json ? JSON.stringify(report) : await textOf(report));
  if (flags.check) assertHealthy(report);
}

async function textOf(report: StatusReport): Promise<string> {
  const { lastError, source, usage } = report;
  const tables = report.tables.toSorted(byUrgency);
  const facts = {
    pipeline: report.name,
    state: report.running ? report.state : 'no daemon found here',
    position: report.position ?? 'none yet',
    batches: report.batches,
    'last commit': report.committedAt,
    'source time': report.sourceTime,
    lag: report.lagMs === null ? null : `${formatDuration(report.lagMs)} at the last commit`,
    pending: report.pendingChanges === undefined ? null : `${report.pendingChanges} changes`,
    unread: source?.backlogBytes === undefined ? null : `${source.backlogBytes} bytes`,
    'log held': source?.heldBytes === undefined ? null : `${source.heldBytes} bytes`,
    'last heard': source?.lastHeardAt && `${formatDuration(Date.now() - source.lastHeardAt)} ago`,
    copying: source?.copies?.map(({ table, rows }) => `${table} (${rows} rows)`).join(', ') || null,
    'oldest file': source?.oldestFileNeeded,
    paused: report.paused.join(', ') || null,
    tables: countByState(tables) || null,
    'last error': lastError && `${lastError.at} ${lastError.code}: ${lastError.message}`,
    '  fix': lastError?.fix,
  };
  const lines = Object.entries(facts).flatMap(([name, value]) =>
    value === null || value === undefined ? [] : `${name.padEnd(13)}${value}`,
  );
  const { grid } = await import('./grid.ts');
  const rows = tables.map((table) => [
    table.table,
    ...COUNTS.map((count) => String(table[count])),
    table.changedAt ?? '',
    table.equalAt ?? '',
    table.state,
  ]);
  if (rows.length) lines.push(grid({ columns: ['table', ...COUNTS, 'last change', 'found equal', 'state'], rows }));
  const hours = usage.map(({ hour, batches, statements, busyMs }) => [
    hour?.slice(0, 16).replace('T', ' ') ?? '',
    String(batches),
    String(statements),
    (busyMs / 1000).toFixed(1),
  ]);
  if (hours.length) lines.push(grid({ columns: ['hour (UTC)', 'batches', 'statements', 'busy seconds'], rows: hours }));
  // Last, where they stay on the screen however many tables there are.
  const reasons = tables.toReversed().flatMap(explain);
  return [...lines, ...reasons].join('\n');
}

function countByState(tables: StatusReport['tables']): string {
  return TABLE_STATES.flatMap((state) => {
    const count = tables.filter((table) => table.state === state).length;
    return count > 0 ? `${formatCount(count)} ${state}` : [];
  }).join(', ');
}

function explain({ table, state, since, reason, fix }: StatusReport['tables'][number]): string[] {
  if (reason === null) return [];
  const line = `${table} is ${state}${since ? ` since ${since}` : ''}: ${reason}`;
  return fix === null ? [line] : [line, `  fix: ${fix}`];
}
