import type { Settings } from '../../config/settings.ts';
import { systemClock as clock } from '../../core/clock.ts';
import { FirnError } from '../../core/error.ts';
import { type Log, silentLog } from '../../core/log.ts';
import type { TableName, TargetRules, TargetTable } from '../../core/target-table.ts';
import { type Ask, daemonOf, withPipeline } from '../control/client.ts';
import type { PassedRequest } from '../control/handlers.ts';
import { openMapping, openSource } from '../open.ts';
import { verifyAgainst } from './against.ts';
import { Backlog } from './backlog.ts';
import type { Sides } from './compared-table.ts';
import type { TableReport } from './comparison.ts';
import type { Findings } from './differences.ts';
import { examinerOf, queryable, scratchOf, withSides, withWarehouse } from './open.ts';
import { checkpointOf, type RecheckRequest, recheck } from './recheck.ts';
import { type VerifyOptions, verify } from './verification.ts';

/** The time that a running pipeline may take to apply a batch, on top of its interval. */
const APPLY_MS = 5000;

type Comparison = Pick<VerifyOptions, 'names' | 'limit' | 'repair' | 'waitMs' | 'onProgress'>;

export interface VerifyRequest extends Comparison {
  /** Another schema in the target, to compare with instead of the source. */
  readonly against?: string;
  /** With `against`, how long a difference must last to count. */
  readonly settleMs?: number;
}

/** Gives `consume` the reports as they are made. `isLive` is false if no pipeline is applying the source's changes. */
export function verifyTables<T>(
  settings: Settings,
  log: Log,
  { against, settleMs, ...comparison }: VerifyRequest,
  consume: (reports: AsyncIterable<TableReport>, isLive: boolean) => Promise<T>,
): Promise<T> {
  return withWarehouse(settings, log, async (warehouse) => {
    if (against === undefined) {
      return withSides(settings, warehouse, (given) => {
        const sides = queryable(settings, given);
        return withRechecks({ settings, log, sides }, comparison, (options, isLive) =>
          consume(verify(sides, options), isLive),
        );
      });
    }
    const { names, limit, onProgress } = comparison;
    const schema = schemaOf(against, settings, warehouse.target.rules);
    const usualSettleMs = (await daemonOf(settings)) ? settings.apply.rollInterval + APPLY_MS : 0;
    const options = {
      names,
      limit,
      onProgress,
      schema,
      settleMs: settleMs ?? usualSettleMs,
      clock,
      scratch: scratchOf(settings),
    };
    return consume(verifyAgainst(warehouse, options), true);
  });
}

/** Names are folded as the target folds them, unless they are in double quotes. */
function schemaOf(text: string, { target }: Settings, rules: TargetRules): Omit<TableName, 'name'> {
  const [, first, second] = /^("[^"]+"|[^."]+)(?:\.("[^"]+"|[^."]+))?$/.exec(text) ?? [];
  if (!first) throw new FirnError('USAGE', `--against ${text} is not DB.SCHEMA or SCHEMA`);
  const name = (part: string) => (part.startsWith('"') ? part.slice(1, -1) : rules.foldName(part.toLowerCase()));
  if (!second) return { schema: name(first) };
  if (rules.database !== null) return { database: name(first), schema: name(second) };
  if (name(first).toLowerCase() === target.traits.soleDatabase?.toLowerCase()) return { schema: name(second) };
  throw new FirnError('USAGE', `the target has no database ${first}`, { fix: 'Give the schema alone.' });
}

/**
 * Gives `use` the way to look again at rows that seem to differ: through the daemon, through a pipeline run here for a
 * repair, or by reading the changes that wait at the source.
 */
export async function withRechecks<T>(
  { settings, log, sides }: { settings: Settings; log: Log; sides: Sides },
  comparison: Comparison,
  use: (options: VerifyOptions, isLive: boolean) => Promise<T>,
): Promise<T> {
  await checkpointOf(sides.target);
  const options = { ...comparison, scratch: scratchOf(settings) };
  const live = async (ask: Ask) => {
    await ask('catchUp', comparison.waitMs);
    const recheck = (request: RecheckRequest) => ask('recheck', request) as Promise<Findings>;
    const onPassed = ({ id, sources }: TargetTable, at: number) =>
      ask('passed', { targetTable: { id, sources }, at, waitMs: comparison.waitMs } satisfies PassedRequest);
    return use({ ...options, looks: 3, recheck, onPassed }, true);
  };
  if (comparison.repair) return withPipeline(settings, log, 'on', live);
  const daemon = await daemonOf(settings);
  if (daemon) return live(daemon);
  const mapping = await openMapping(settings, silentLog);
  const backlog = new Backlog(await openSource(settings, mapping.selection, silentLog), mapping, sides.target);
  const examiner = examinerOf(settings, sides, backlog);
  return use({ ...options, looks: 1, recheck: (request) => recheck(examiner, request) }, false);
}
