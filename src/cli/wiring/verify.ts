import { dirname, join } from 'node:path';
import type { Settings } from '../../config/settings.ts';
import { systemClock as clock } from '../../core/clock.ts';
import { FirnError } from '../../core/error.ts';
import type { Inspector } from '../../core/inspector.ts';
import { type Log, silentLog } from '../../core/log.ts';
import type { Selection } from '../../core/source.ts';
import type { Target } from '../../core/target.ts';
import { askDaemon, controlPath, type Handlers } from '../../monitor/control.ts';
import { Backlog } from '../../operations/verify/backlog.ts';
import type { Findings } from '../../operations/verify/differences.ts';
import {
  catchUp,
  checkpointOf,
  type Examiner,
  type RecheckRequest,
  recheck,
  type Stream,
} from '../../operations/verify/recheck.ts';
import type { Warehouse } from '../../operations/verify/stored-table.ts';
import type { Sides } from '../../operations/verify/subject.ts';
import type { VerifyOptions } from '../../operations/verify/verification.ts';
import { duckdbDialect } from '../../targets/duckdb/dialect.ts';
import { snowflakeDialect } from '../../targets/snowflake/dialect.ts';
import { type OpenPipeline, openMapping, openReplicat, openSource, openTarget } from '../wiring.ts';

/** Sends a command to the pipeline, wherever that runs. */
export type Ask = (command: string, args: unknown) => Promise<unknown>;

export interface PauseRequest {
  readonly name: string;
  readonly id?: string;
  readonly resume: boolean;
  readonly waitMs: number;
}

/** Undefined for a source that cannot be queried. It connects only when first asked something. */
export async function openInspector(settings: Settings, selection: Selection): Promise<Inspector | undefined> {
  const { postgres, mysql } = settings;
  if (mysql) return (await import('../../sources/mysql/open.ts')).openMysqlInspector(settings, mysql, selection);
  if (!postgres) return undefined;
  const { PostgresInspector } = await import('../../sources/postgres/inspector.ts');
  return new PostgresInspector({ ...postgres, folder: dirname(settings.file) }, selection);
}

export function warehouseOf({ pipeline, snowflake }: Settings, target: Target): Warehouse {
  const dialect = snowflake ? snowflakeDialect(snowflake.connection, pipeline.number) : duckdbDialect(pipeline.number);
  return { target, dialect, pieceBytes: Math.ceil(pipeline.memory / 8) };
}

export async function withWarehouse<T>(settings: Settings, log: Log, use: (warehouse: Warehouse) => Promise<T>) {
  const target = await openTarget(settings, log);
  return use(warehouseOf(settings, target)).finally(() => target.close());
}

/** The mapping is a second one, and silent: the pipeline's own has state, and has given its warnings already. */
export async function withSides<T>(
  settings: Settings,
  warehouse: Warehouse,
  use: (sides: Sides | undefined) => Promise<T>,
): Promise<T> {
  const mapping = await openMapping(settings, silentLog);
  const inspector = await openInspector(settings, mapping.selection);
  return use(inspector && { ...warehouse, mapping, inspector }).finally(() => inspector?.close());
}

export function queryable(settings: Settings, sides: Sides | undefined): Sides {
  if (sides) return sides;
  throw new FirnError('NOT_QUERYABLE', `a ${settings.source.kind} source cannot be queried`);
}

function examinerOf(settings: Settings, sides: Sides, stream: Stream): Examiner {
  return { ...sides, stream, stopsOnBadValue: settings.pipeline.onBadValue === 'stop', now: clock.now };
}

/** The daemon's side of verify, rejects replay, skip and pause. */
export function commandHandlers({ commands, target }: OpenPipeline, settings: Settings, log: Log): Handlers {
  const examine = <T>(use: (examiner: Examiner) => Promise<T>) =>
    withSides(settings, warehouseOf(settings, target), (sides) =>
      use(examinerOf(settings, queryable(settings, sides), commands)),
    );
  return {
    catchUp: (waitMs) => examine((examiner) => catchUp(examiner, Number(waitMs))),
    async recheck(request) {
      const findings = await examine((examiner) => recheck(examiner, request as RecheckRequest));
      const rows = findings.differences.filter(({ repaired }) => repaired).length;
      if (rows > 0) log.warn({ rows }, 'repaired rows that differed from the source');
      return findings;
    },
    async skip(args) {
      const { position, waitMs, thenHold } = args as { position: string; waitMs: number; thenHold?: boolean };
      const skipped = await commands.skip(position, waitMs, thenHold);
      log.warn({ ...skipped }, 'skipped a transaction; its records are in the rejects table');
      return skipped;
    },
    async pause(args) {
      const { name, id, resume, waitMs } = args as PauseRequest;
      await commands.commit(
        { events: () => (resume ? [commands.pauses.resume(name)] : commands.pauses.pause(name, id)) },
        waitMs,
      );
      log.warn({ table: name }, resume ? 'a paused table goes on' : 'a table is paused; its changes are dropped');
    },
  };
}

/** Undefined if no daemon is running. */
export async function daemonOf(settings: Settings): Promise<Ask | undefined> {
  const path = controlPath(settings.pipeline);
  if ((await askDaemon(path, 'status')) === null) return undefined;
  return async (command, args) => {
    const answer = await askDaemon(path, command, args);
    if (answer === null) throw new FirnError('REQUEST_INTERRUPTED', 'the running firn has stopped');
    return answer;
  };
}

/**
 * Reaches the running daemon. With none it claims the checkpoint and runs the pipeline here, for as long as `use` takes.
 * `reads` says how much of the source that run reads.
 */
export async function withPipeline<T>(
  settings: Settings,
  log: Log,
  reads: 'nothing' | 'once' | 'on',
  use: (ask: Ask, isAlone: boolean) => Promise<T>,
): Promise<T> {
  const daemon = await daemonOf(settings);
  if (daemon) return use(daemon, false);
  const pipeline = await openReplicat(settings, log, { once: reads === 'once' });
  pipeline.commands.holdsSource = reads === 'nothing';
  const handlers = commandHandlers(pipeline, settings, log);
  const stop = new AbortController();
  const running = pipeline.run(stop.signal);
  try {
    const result = use(async (command, args) => handlers[command]?.(args), true);
    return await Promise.race([result, running.then(() => result)]);
  } finally {
    stop.abort();
    // What stopped the pipeline says more than the request that it cut short.
    await running;
  }
}

type Wishes = Pick<VerifyOptions, 'names' | 'limit' | 'repair' | 'waitMs'>;

export const scratchOf = ({ pipeline }: Settings): string => join(pipeline.dir, `${pipeline.name}.verify`);

/** Provides the second look at suspects: by the daemon, by a run of its own for a repair, or from the backlog. */
export async function withRechecks<T>(
  { settings, log, sides }: { settings: Settings; log: Log; sides: Sides },
  wishes: Wishes,
  use: (options: VerifyOptions, isLive: boolean) => Promise<T>,
): Promise<T> {
  await checkpointOf(sides.target);
  const options = { ...wishes, scratch: scratchOf(settings) };
  const live = async (ask: Ask) => {
    await ask('catchUp', wishes.waitMs);
    return use({ ...options, looks: 3, recheck: (request) => ask('recheck', request) as Promise<Findings> }, true);
  };
  if (wishes.repair) return withPipeline(settings, log, 'on', live);
  const daemon = await daemonOf(settings);
  if (daemon) return live(daemon);
  const mapping = await openMapping(settings, silentLog);
  const backlog = new Backlog(await openSource(settings, mapping.selection, silentLog), mapping, sides.target);
  const examiner = examinerOf(settings, sides, backlog);
  return use({ ...options, looks: 1, recheck: (request) => recheck(examiner, request) }, false);
}
