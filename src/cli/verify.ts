import { type Command, Option } from 'commander';
import { FirnError } from '../core/error.ts';
import type { Progress, TableReport } from '../operations/verify/comparison.ts';
import type { Difference } from '../operations/verify/differences.ts';
import { waitOption, wholeNumber } from './numbers.ts';
import { ProgressLine } from './progress-line.ts';
import { type ConfigOption, configOption, loadConfig, print } from './shell.ts';

interface VerifyFlags extends ConfigOption {
  readonly repair?: boolean;
  readonly against?: string;
  readonly json?: boolean;
  readonly limit: number;
  readonly wait: number;
  readonly settle?: number;
}

const DIFFERENCES_REMAIN = 4;

export function addVerifyCommand(program: Command): void {
  program
    .command('verify')
    .description('compare source and target, value by value')
    .argument('[table...]', 'schema.table, as the source names it; by default all')
    .addOption(configOption())
    .option('--repair', 'mend the rows that differ')
    .addOption(new Option('--against <db.schema>', 'compare with another copy in the target').conflicts('repair'))
    .option('--json', 'print one object')
    .option('--limit <rows>', 'how many differences to list for each table', wholeNumber, 100)
    .addOption(waitOption(600, 'for the replica to catch up'))
    .option('--settle <seconds>', 'with --against, how long a difference must last to count', wholeNumber)
    .action(run);
}

async function run(names: string[], flags: VerifyFlags): Promise<void> {
  const { settings, log } = await loadConfig(flags, 'warnings');
  const { verifyTables } = await import('../operations/verify/command.ts');
  const { limit, against, repair = false, wait, settle } = flags;
  const progress = new ProgressLine(process.stderr);
  const request = {
    onProgress: (now: Progress) => progress.show(describeProgress(now)),
    names,
    limit,
    against,
    repair,
    waitMs: wait * 1000,
    settleMs: settle === undefined ? undefined : settle * 1000,
  };
  const reports = await verifyTables(settings, log, request, (each, isLive) =>
    show(each, flags, isLive, progress),
  ).finally(() => progress.clear());
  const unchecked = reports.filter(({ status }) => status === 'unchecked').map(({ table }) => table);
  if (reports.some(({ status }) => status === 'different')) process.exitCode = DIFFERENCES_REMAIN;
  else if (unchecked.length > 0) throw new FirnError('VERIFY_INCOMPLETE', `not compared: ${unchecked.join(', ')}`);
}

async function show(
  each: AsyncIterable<TableReport>,
  { json }: VerifyFlags,
  isLive: boolean,
  progress: ProgressLine,
): Promise<TableReport[]> {
  const reports: TableReport[] = [];
  for await (const report of each) {
    reports.push(report);
    progress.clear();
    if (!json) for (const line of linesOf(report, isLive)) await print(line.replace(/\p{Cc}/gu, '?'));
  }
  const count = (status: TableReport['status']) => reports.filter((report) => report.status === status).length;
  if (json) await print(JSON.stringify({ ok: count('different') + count('unchecked') === 0, tables: reports }));
  else {
    const statuses = (['equal', 'partial', 'repaired', 'different', 'exempt', 'unchecked'] as const).filter(count);
    await print(
      `${counted(reports.length, 'table')}: ${statuses.map((status) => `${count(status)} ${status}`).join(', ') || 'nothing to compare'}`,
    );
  }
  return reports;
}

const counted = (count: number, noun: string) => `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;

const describeProgress = ({ table, step, rows }: Progress) =>
  `${table}: ${step}${rows > 0 ? `, ${rows.toLocaleString('en')}` : ''}`;

function* linesOf(report: TableReport, isLive: boolean): Generator<string> {
  const { table, status, reason, sourceRows, differences, inFlight, badValues, uncompared } = report;
  if (reason) return yield `${table}: ${status}: ${reason}`;
  const kinds = (['missing', 'extra', 'duplicated', 'differing'] as const).filter((kind) => report[kind] > 0);
  const found = kinds.map((kind) => `, ${report[kind]} ${kind}`).join('');
  yield `${table}: ${status}: ${counted(sourceRows, 'row')}${found}${report.repaired ? `, ${report.repaired} repaired` : ''}`;
  if (report.state === 'drifted') yield '  a background check had found it drifted';
  for (const difference of differences) yield `  ${describe(difference)}`;
  const unlisted = kinds.reduce((sum, kind) => sum + report[kind], 0) - differences.length;
  if (unlisted > 0) yield `  and ${unlisted} more; --limit lists them`;
  const why = isLive ? 'they kept changing' : 'firn is not running, and changes to them wait at the source';
  if (inFlight > 0) yield `  ${counted(inFlight, 'row')} not compared: ${why}`;
  if (badValues > 0) yield `  ${counted(badValues, 'row')} with a value that its column cannot hold`;
  if (uncompared.length > 0) yield `  columns not compared: ${uncompared.join(', ')}`;
}

function describe({ kind, key, copies, columns, repaired, unrepairable }: Difference): string {
  const spell = (value: string | null) => (value === null ? 'NULL' : JSON.stringify(value));
  const isPlain = copies.source <= 1 && copies.target <= 1;
  return [
    `${kind} ${JSON.stringify(key)}`,
    ...(isPlain ? [] : [`${copies.source} in the source, ${copies.target} in the target`]),
    ...columns.map(({ column, source, target }) => `${column} is ${spell(target)}, not ${spell(source)}`),
    ...(repaired ? ['repaired'] : unrepairable ? [`not repaired: ${unrepairable}`] : []),
  ].join('; ');
}
