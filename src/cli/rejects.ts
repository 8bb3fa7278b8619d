import { type Command, Option } from 'commander';
import { FirnError } from '../core/error.ts';
import { waitOption, wholeNumber } from './numbers.ts';
import { type ConfigOption, configOption, loadConfig, print } from './shell.ts';

interface ListFlags extends ConfigOption {
  readonly json?: boolean;
  readonly kind?: string;
  readonly limit: number;
}

interface ReplayFlags extends ConfigOption {
  readonly json?: boolean;
  readonly force?: boolean;
  readonly wait: number;
}

export function addRejectsCommand(program: Command): void {
  const rejects = program.command('rejects').description('list or replay what went to the rejects table');
  rejects
    .command('list')
    .description('show the newest rejects')
    .argument('[table...]')
    .addOption(configOption())
    .addOption(new Option('--kind <kind>', 'only this kind').choices(['value', 'row', 'record', 'skip', 'pause']))
    .option('--limit <rows>', 'how many to show', wholeNumber, 100)
    .option('--json', 'print an object per reject, with its whole original')
    .action(list);
  rejects
    .command('replay')
    .description('apply bad values and orphaned changes that the target can now take')
    .argument('[table...]')
    .addOption(configOption())
    .option('--force', 'write the rejected values themselves, where the source cannot be queried')
    .option('--json', 'print an object per table')
    .addOption(waitOption(600, 'for the replica to catch up'))
    .action(replayAll);
}

async function list(names: string[], flags: ListFlags): Promise<void> {
  const { settings, log } = await loadConfig(flags, 'warnings');
  const { listRejects } = await import('../operations/rejects/command.ts');
  const { found, total } = await listRejects(settings, log, { names, kind: flags.kind, limit: flags.limit });
  const shown = found.map((reject) => ({ ...reject, rejectedAt: new Date(reject.rejectedAt / 1000).toISOString() }));
  if (flags.json) {
    for (const reject of shown) await print(JSON.stringify(reject));
    if (total > shown.length) log.warn({ total }, `only the newest ${shown.length} are shown; --limit shows more`);
    return;
  }
  const columns = ['rejectedAt', 'kind', 'table', 'key', 'column', 'reason', 'original', 'place'] as const;
  const short = (text: string | null, most: number) =>
    text && text.length > most ? `${text.slice(0, most)}…` : (text ?? '');
  const rows = shown.map((reject) => columns.map((name) => short(reject[name], name === 'original' ? 60 : 200)));
  if (rows.length > 0) await print((await import('./grid.ts')).grid({ columns, rows }));
  await print(`${total > rows.length ? `the newest ${rows.length} of ` : ''}${total} reject${total === 1 ? '' : 's'}`);
}

async function replayAll(names: string[], flags: ReplayFlags): Promise<void> {
  const { settings, log } = await loadConfig(flags, 'warnings');
  const { replayRejects } = await import('../operations/rejects/command.ts');
  const results = await replayRejects(settings, log, { names, force: flags.force === true, waitMs: flags.wait * 1000 });
  for (const result of results) {
    const kept = Object.entries(result.kept).map(([reason, count]) => `\n  ${count} kept: ${reason}`);
    await print(flags.json ? JSON.stringify(result) : `${result.table}: ${result.replayed} replayed${kept.join('')}`);
  }
  if (results.length === 0 && !flags.json) await print('no bad value or orphaned change to replay');
  const kept = results.flatMap((result) => Object.values(result.kept)).reduce((sum, count) => sum + count, 0);
  if (kept > 0) throw new FirnError('REPLAY_INCOMPLETE', `${kept} reject${kept === 1 ? ' stays' : 's stay'}`);
}
