import type { Settings } from '../../config/settings.ts';
import { FirnError } from '../../core/error.ts';
import type { Log } from '../../core/log.ts';
import { displayName, type TargetTable } from '../../core/target-table.ts';
import { storedTargetTables } from '../../schema/schema-plan.ts';
import { OwnTables } from '../../sql/own-tables.ts';
import { withRechecks } from '../verify/command.ts';
import { withSides, withWarehouse } from '../verify/open.ts';
import { checkpointOf } from '../verify/recheck.ts';
import type { Warehouse } from '../verify/stored-table.ts';
import { Rejects } from './rejects.ts';
import { type Remedy, type Replayed, refusal, replay } from './replay.ts';
import { rereading } from './rereading.ts';
import { rewriting } from './rewriting.ts';

const UNPROVEN = 'the source cannot be queried, so a later change may have superseded it; --force writes it anyway';

type Opened = Awaited<ReturnType<typeof openRejects>>;
type RemedyOf = (targetTable: TargetTable, rejects: ReturnType<Rejects['replayable']>) => Promise<Remedy>;

/** The newest rejects of the named tables, or of all if none is named, and how many there are in all. */
export function listRejects(
  settings: Settings,
  log: Log,
  { names, kind, limit }: { names: readonly string[]; kind?: string; limit: number },
) {
  return withWarehouse(settings, log, async (warehouse) => {
    const { rejects, tables } = await openRejects(settings, warehouse, names);
    return { found: await rejects.list({ tables, kind }, limit), total: await rejects.count({ tables, kind }) };
  });
}

/** Reads the rejected rows from the source again. Where it cannot be queried, `force` writes the rejected values. */
export function replayRejects(
  settings: Settings,
  log: Log,
  { names, force, waitMs }: { names: readonly string[]; force: boolean; waitMs: number },
): Promise<Replayed[]> {
  return withWarehouse(settings, log, async (warehouse) => {
    const opened = await openRejects(settings, warehouse, names);
    const count = (kind: string) => opened.rejects.count({ tables: opened.tables, kind });
    if ((await count('value')) + (await count('row')) === 0) return [];
    return withSides(settings, warehouse, (sides) => {
      if (!sides) {
        return replayEach(opened, async (table, rejects) =>
          force ? rewriting(warehouse, table, rejects) : refusal(UNPROVEN),
        );
      }
      return withRechecks({ settings, log, sides }, { names: [], limit: 0, repair: true, waitMs }, (options) =>
        replayEach(opened, (table) => rereading(sides, table, options)),
      );
    });
  });
}

async function replayEach(
  { rejects, targetTables, batches, tables, present }: Opened,
  remedyOf: RemedyOf,
): Promise<Replayed[]> {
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
}

/** The rejects table, and those of the tables in it that the user named. */
async function openRejects(settings: Settings, { target, dialect }: Warehouse, names: readonly string[]) {
  const { state, batches } = await checkpointOf(target);
  const rejects = new Rejects(target, new OwnTables(dialect, settings.pipeline.name));
  const targetTables = storedTargetTables(state);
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

function asRefusal(error: unknown): Remedy {
  if (error instanceof FirnError && error.code === 'VERIFY_INCOMPLETE') return refusal(error.message);
  throw error;
}
