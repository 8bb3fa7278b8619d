import type { Settings } from '../config/settings.ts';
import { FirnError } from '../core/error.ts';
import type { State } from '../core/event.ts';
import type { Log } from '../core/log.ts';
import { storedTargetTables } from '../schema/schema-plan.ts';
import { Pauses, pauseName } from '../transform/pauses.ts';
import { withPipeline } from './control/client.ts';
import type { Sides } from './verify/compared-table.ts';
import { withSides, withWarehouse } from './verify/open.ts';
import { chosen } from './verify/verification.ts';

export interface PauseOptions {
  /** End the pause instead. */
  readonly resume: boolean;
  /** Accept the name of a table that firn has not met. */
  readonly force: boolean;
  readonly waitMs: number;
}

/** Pauses or resumes the table that the user typed, and returns its full name. */
export async function pauseTable(settings: Settings, log: Log, typed: string, options: PauseOptions): Promise<string> {
  const table = await withWarehouse(settings, log, (warehouse) =>
    withSides(settings, warehouse, async (sides) => {
      const state = (await warehouse.target.peek())?.checkpoint.state ?? new Map();
      return tableNamed(typed, state, sides, options);
    }),
  );
  const { resume, waitMs } = options;
  await withPipeline(settings, log, 'nothing', (ask) => ask('pause', { ...table, resume, waitMs }));
  return table.name;
}

async function tableNamed(typed: string, state: State, sides: Sides | undefined, { resume, force }: PauseOptions) {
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
    return unlessUnknown(() => pick(names)) ?? Promise.reject(new FirnError('USAGE', `${typed} is not paused`));
  }
  const met = sources.map(({ name }) => name);
  // The source is asked only when it has to be, as it may be down.
  const known = unlessUnknown(() => pick(met));
  if (known) return known;
  if (sides) return pick([...met, ...(await sides.inspector.tables(state)).map(pauseName)]);
  if (force) return { name: typed };
  throw new FirnError('NO_SUCH_TABLE', `${typed} is not the name of one table that firn has met`, {
    fix: 'Write it as schema.table. If firn stopped at its very first change, add --force.',
  });
}

function unlessUnknown<T>(find: () => T): T | undefined {
  try {
    return find();
  } catch (error) {
    if (error instanceof FirnError && error.code === 'NO_SUCH_TABLE') return undefined;
    throw error;
  }
}
