import type { Command } from 'commander';
import { FirnError } from '../core/error.ts';
import type { State } from '../core/event.ts';
import type { Sides } from '../operations/verify/subject.ts';
import { waitOption } from './numbers.ts';
import { type ConfigOption, configOption, openPipeline, print } from './shell.ts';

interface PauseFlags extends ConfigOption {
  readonly resume?: boolean;
  readonly force?: boolean;
  readonly wait: number;
}

export function addPauseCommand(program: Command): void {
  program
    .command('pause')
    .description("drop one table's changes until its resync, while the others keep replicating")
    .argument('<table>', 'schema.table, as the source names it')
    .addOption(configOption())
    .option('--resume', 'end the pause without a copy, for a source that cannot be queried')
    .option('--force', 'pause a table that firn has not met yet; spell it exactly as the source does')
    .addOption(waitOption(600, 'for the transaction in hand to end'))
    .action(pause);
}

async function pause(typed: string, flags: PauseFlags): Promise<void> {
  const { settings, log } = await openPipeline(flags, 'warnings');
  const { withPipeline, withSides, withWarehouse } = await import('./wiring/verify.ts');
  const { table, next } = await withWarehouse(settings, log, (warehouse) =>
    withSides(settings, warehouse, async (sides) => {
      const state = (await warehouse.target.peek())?.checkpoint.state ?? new Map();
      return { table: await tableNamed(typed, state, sides, flags), next: sides ? 'resync' : 'pause --resume' };
    }),
  );
  const request = { ...table, resume: flags.resume === true, waitMs: flags.wait * 1000 };
  await withPipeline(settings, log, 'nothing', (ask) => ask('pause', request));
  await print(flags.resume ? `resumed ${table.name}` : `paused ${table.name} until firn ${next} ${table.name}`);
}

async function tableNamed(typed: string, state: State, sides: Sides | undefined, { resume, force }: PauseFlags) {
  const [{ Pauses, pauseName }, { storedTargetTables }, { chosen }] = await Promise.all([
    import('../transform/pauses.ts'),
    import('../schema/schema-plan.ts'),
    import('../operations/verify/verification.ts'),
  ]);
  if (resume && sides) {
    throw new FirnError('USAGE', 'the changes that were dropped would leave wrong rows', {
      fix: `End the pause with firn resync ${typed}.`,
    });
  }
  const sources = storedTargetTables(state).flatMap(({ displaced, sources }) => (displaced ? [] : sources));
  const pick = (names: string[]) => {
    const [name = ''] = chosen([...new Set(names)], [typed], (each) => [each, each.slice(each.indexOf('.') + 1)]);
    return { name, id: sources.find((sourceRef) => sourceRef.name === name)?.id };
  };
  if (resume) {
    const { names } = new Pauses(state);
    return attempt(() => pick(names)) ?? Promise.reject(new FirnError('USAGE', `${typed} is not paused`));
  }
  const met = sources.map(({ name }) => name);
  // The source is asked only when it has to be, as it may be down.
  const known = attempt(() => pick(met));
  if (known) return known;
  if (sides) return pick([...met, ...(await sides.inspector.tables(state)).map(pauseName)]);
  if (force) return { name: typed };
  throw new FirnError('NO_SUCH_TABLE', `${typed} is not the name of one table that firn has met`, {
    fix: 'Write it as schema.table. If firn stopped at its very first change, add --force.',
  });
}

function attempt<T>(find: () => T): T | undefined {
  try {
    return find();
  } catch (error) {
    if (error instanceof FirnError && error.code === 'NO_SUCH_TABLE') return undefined;
    throw error;
  }
}
