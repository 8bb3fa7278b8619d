import { type Command, Option } from 'commander';
import type { Settings } from '../config/settings.ts';
import { FirnError } from '../core/error.ts';
import { displayName, type TargetTable } from '../core/target-table.ts';
import type { Rejects } from '../operations/rejects/rejects.ts';
import { type Remedy, type Replayed, refusal, replay } from '../operations/rejects/replay.ts';
import type { Warehouse } from '../operations/verify/stored-table.ts';
import { waitOption, wholeNumber } from './numbers.ts';
import { type ConfigOption, configOption, openPipeline, print } from './shell.ts';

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

const UNPROVEN = 'the source cannot be queried, so a later change may have superseded it; --force writes it anyway';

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

/** The rejects table, and those of the tables in it that the user named. */
async function open(settings: Settings, { target, dialect }: Warehouse, names: readonly string[]) {
  const [{ Rejects }, { OwnTables }, { checkpointOf }, { storedTargetTables }] = await Promise.all([
    import('../operations/rejects/rejects.ts'),
    import('../sql/own-tables.ts'),
    import('../operations/verify/recheck.ts'),
    import('../schema/schema-plan.ts'),
  ]);
  const { state, batches } = await checkpointOf(target);
  const [rejects, targetTables] = [
    new Rejects(target, new OwnTables(dialect, settings.pipeline.name)),
    storedTargetTables(state),
  ];
  const present = await rejects.tables();
  // A table goes by the source's name in some rejects, and by the target's in others.
  const aliases = [
    ...targetTables.map(({ name, sources }) => [displayName(name), ...sources.map((sourceRef) => sourceRef.name)]),
    ...present.map((name) => [name]),
  ];
  const tables = names.flatMap((typed) => {
    const found = aliases.filter((all) =>
      all.some((name) => `.${name}`.toLowerCase().endsWith(`.${typed}`.toLowerCase())),
    );
    if (found.length === 0) throw new FirnError('NO_SUCH_TABLE', `${typed} names no replicated table`);
    return found.flat();
  });
  return { rejects, targetTables, batches, tables: names.length > 0 ? tables : undefined, present };
}

async function list(names: string[], flags: ListFlags): Promise<void> {
  const { settings, log } = await openPipeline(flags, 'warnings');
  const { withWarehouse } = await import('./wiring/verify.ts');
  const [found, total] = await withWarehouse(settings, log, async (warehouse) => {
    const { rejects, tables } = await open(settings, warehouse, names);
    const filter = { tables, kind: flags.kind };
    return [await rejects.list(filter, flags.limit), await rejects.count(filter)] as const;
  });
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
  const { settings, log } = await openPipeline(flags, 'warnings');
  const { withRechecks, withSides, withWarehouse } = await import('./wiring/verify.ts');
  const results = await withWarehouse(settings, log, async (warehouse) => {
    const { rejects, targetTables, batches, tables, present } = await open(settings, warehouse, names);
    const each = async (
      remedyOf: (targetTable: TargetTable, own: ReturnType<Rejects['replayable']>) => Promise<Remedy>,
    ) => {
      const done: Replayed[] = [];
      for (const table of present.filter((name) => tables?.includes(name) ?? true)) {
        const own = rejects.replayable(table, batches);
        const targetTable = targetTables.find(({ name }) => displayName(name) === table);
        const remedy = targetTable
          ? await remedyOf(targetTable, own).catch(asRefusal)
          : refusal('the pipeline no longer fills it');
        done.push(await replay(table, own, remedy));
      }
      return done.filter(({ replayed, kept }) => replayed > 0 || Object.keys(kept).length > 0);
    };
    if ((await rejects.count({ tables, kind: 'value' })) + (await rejects.count({ tables, kind: 'row' })) === 0)
      return [];
    return withSides(settings, warehouse, async (sides) => {
      if (!sides) {
        const { rewriting } = await import('../operations/rejects/rewriting.ts');
        return each(async (targetTable, own) =>
          flags.force ? rewriting(warehouse, targetTable, own) : refusal(UNPROVEN),
        );
      }
      const { rereading } = await import('../operations/rejects/rereading.ts');
      const wishes = { names: [], limit: 0, repair: true, waitMs: flags.wait * 1000 };
      return withRechecks({ settings, log, sides }, wishes, (options) =>
        each((targetTable) => rereading(sides, targetTable, options)),
      );
    });
  });
  for (const result of results) {
    const kept = Object.entries(result.kept).map(([reason, count]) => `\n  ${count} kept: ${reason}`);
    await print(flags.json ? JSON.stringify(result) : `${result.table}: ${result.replayed} replayed${kept.join('')}`);
  }
  if (results.length === 0 && !flags.json) await print('no bad value or orphaned change to replay');
  const kept = results.flatMap((result) => Object.values(result.kept)).reduce((sum, count) => sum + count, 0);
  if (kept > 0) throw new FirnError('REPLAY_INCOMPLETE', `${kept} reject${kept === 1 ? ' stays' : 's stay'}`);
}

function asRefusal(error: unknown): Remedy {
  if (error instanceof FirnError && error.code === 'VERIFY_INCOMPLETE') return refusal(error.message);
  throw error;
}
