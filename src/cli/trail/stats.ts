import CliTable from 'cli-table3';
import { visible } from '../../core/visible.ts';
import { trailError } from '../../sources/goldengate/trail/errors.ts';
import type { Inspection } from '../../sources/goldengate/trail/inspection.ts';
import { type Problem, statsOf, type TrailStats } from '../../sources/goldengate/trail/stats.ts';

const CONSEQUENCES: Record<Problem['scope'], string> = {
  file: 'firn stops',
  record: 'bad record',
  value: 'bad value',
};

/** Prints the report, and then throws if a fault hid part of the trail from it. */
export async function stats(inspection: Inspection, json: boolean): Promise<void> {
  const report = await statsOf(inspection);
  process.stdout.write(`${json ? JSON.stringify(report) : textOf(report).join('\n')}\n`);
  const broken = report.problems.find((problem) => problem.scope === 'file');
  if (!broken) return;
  const details = { place: broken.firstAt ?? undefined, fix: broken.fix ?? undefined };
  throw trailError('TRAIL_DAMAGED', `The counts are incomplete. ${broken.message}`, details);
}

function textOf(report: TrailStats): string[] {
  const { largestLob: lob, problems } = report;
  const table = new CliTable({
    head: ['Table', 'Key', 'Inserts', 'Updates', 'Deletes', 'Truncates', 'Key updates', 'Partial'],
    colAligns: ['left', 'left', 'right', 'right', 'right', 'right', 'right', 'right'],
    style: { head: [], border: [], compact: true },
  });
  for (const row of report.tables) {
    const key = row.key === null ? '(not stated)' : row.key.join(', ') || '(none)';
    const counts = [row.inserts + row.reads, row.updates, row.deletes, row.truncates];
    table.push([visible(row.table), visible(key), ...counts, row.keyUpdates, row.partialUpdates]);
  }
  const percent = (share: number) => `${(share * 100).toFixed(1)}% of updates`;
  const facts: [string, unknown][] = [
    ['Format', report.formats.join(', ')],
    ['Files', report.files],
    ['Changes', `${report.changes} in ${report.transactions} transactions`],
    ['Committed', report.firstCommit && `${report.firstCommit} to ${report.lastCommit}`],
    ['Key updates', percent(report.keyUpdateShare)],
    ['Partial images', percent(report.partialImageShare)],
    ['Largest LOB', lob && `${lob.bytes} bytes, in ${lob.table}.${lob.column}`],
    ['DDL statements', report.ddlStatements],
    ['Written twice', report.repeatedRecords && `${report.repeatedRecords} records, not counted`],
    ['Abandoned', report.abandonedTransactions && `${report.abandonedTransactions} transactions`],
    ['Unfinished', report.unfinished && `the last ${report.unfinished}`],
  ];
  return [
    ...facts.flatMap(([label, value]) => (value ? [visible(`${label.padEnd(16)}${value}`)] : [])),
    table.toString(),
    ...report.warnings.map((warning) => visible(`Warning: ${warning}`)),
    problems.length === 0 ? 'firn can read every record.' : 'What firn could not apply:',
    ...problems
      .flatMap(({ count, scope, table, message, firstAt, fix }) => [
        `  ${count} x ${CONSEQUENCES[scope]}${table ? ` in ${table}` : ''}: ${message}`,
        ...(firstAt ? [`      first at ${firstAt}`] : []),
        ...(fix ? [`      ${fix}`] : []),
      ])
      .map(visible),
  ];
}
