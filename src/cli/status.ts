import type { Command } from 'commander';
import { formatDuration } from '../monitor/format.ts';
import type { StatusReport } from '../operations/status.ts';
import { type ConfigOption, configOption, loadConfig, print } from './shell.ts';

const COUNTS = ['inserts', 'updates', 'deletes', 'truncates', 'copied', 'rejects'] as const;

export function addStatusCommand(program: Command): void {
  program
    .command('status')
    .description('show the checkpoint, the lag, counts per table and the cost per hour')
    .addOption(configOption())
    .option('--json', 'print one object')
    .action(async (options: ConfigOption & { json?: boolean }) => {
      const { settings, log } = await loadConfig(options, 'warnings');
      const { statusReport } = await import('../operations/status.ts');
      const report = await statusReport(settings, log);
      await print(options.json ? JSON.stringify(report) : await textOf(report));
    });
}

async function textOf(report: StatusReport): Promise<string> {
  const { lastError, source, tables, usage } = report;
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
