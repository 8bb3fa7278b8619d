import type { Settings } from '../../../config/settings.ts';
import { systemClock as clock } from '../../../core/clock.ts';
import type { Connection } from '../../../core/connection.ts';
import { asFirnError, FirnError } from '../../../core/error.ts';
import type { Finding } from '../../../core/finding.ts';
import type { Log } from '../../../core/log.ts';
import type { Source } from '../../../core/source.ts';
import type { Checkpoint, Target } from '../../../core/target.ts';
import { type Account, type Committed, DelayedAcknowledger } from '../../../pipeline/delayed-acknowledger.ts';
import { watchPrimary } from '../../../pipeline/primary-watch.ts';
import { storedTargetTables } from '../../../schema/schema-plan.ts';
import { CheckpointTable } from '../../../sql/checkpoint/checkpoint-table.ts';
import type { Dialect } from '../../../sql/engine.ts';
import { OwnTables } from '../../../sql/own-tables.ts';
import { perform, recordsOf } from '../../../sql/script.ts';
import { connectSnowflake } from '../connection.ts';
import { snowflakeDialect } from '../dialect.ts';
import { SNOWFLAKE_STORAGE } from '../iceberg-tables/settings.ts';
import { stageName } from '../stage/open.ts';
import { auditFailover } from './audit.ts';

/** A secondary that is further behind than this many batches releases nothing until it has caught up with them. */
const HISTORY = 10_000;

/** The source, with its acknowledgements held back and its reads ended by a failover, as far as the settings ask. */
export function heldBack(source: Source, target: Target, settings: Settings, log: Log): Source {
  const { group, pollInterval: interval } = settings.failover;
  const held = hold(source, target, settings, log);
  if (!group) return held;
  const primary = async () =>
    recordsOf(await target.query('SHOW FAILOVER GROUPS')).find(({ name }) => name === group)?.primary ?? undefined;
  return watchPrimary(held, { primary, interval, clock });
}

function hold(source: Source, target: Target, settings: Settings, log: Log): Source {
  const { snowflake, pipeline, failover } = settings;
  if (!snowflake || (failover.holdBack === undefined && failover.accounts.length === 0)) return source;
  const own = new OwnTables(snowflakeDialect(snowflake.connection, pipeline.number), pipeline.name);
  return new DelayedAcknowledger(source, {
    time: failover.holdBack,
    accounts: accountsOf(settings, own, log),
    pollInterval: failover.pollInterval,
    history: () => historyOf(target, own),
    clock,
    log,
  }).source;
}

export async function checkFailover(
  settings: Settings,
  dialect: Dialect,
  session: Connection,
  log: Log,
): Promise<Finding[]> {
  const { pipeline, failover, stage, iceberg } = settings;
  const own = new OwnTables(dialect, pipeline.name);
  const findings = await Promise.all(accountsOf(settings, own, log).map(checkAccount));
  if (!failover.group) return findings;
  const targetTables = storedTargetTables((await checkpointOf(session, own))?.state ?? new Map());
  const databases = [dialect.rules.database ?? '', ...targetTables.flatMap(({ name }) => name.database ?? [])];
  const audit = await auditFailover(session, {
    group: failover.group,
    databases: [...new Set(databases)],
    integration: stage.external?.integration,
    volume: iceberg?.volume === SNOWFLAKE_STORAGE ? undefined : iceberg?.volume,
    stage: stage.external ? undefined : stageName(dialect, pipeline.name, 'STAGE'),
    replicatesFiles: failover.stageFiles,
    retainsFiles: stage.retention !== undefined,
    maxBatchSize: pipeline.maxBatchSize,
    holdBack: failover.holdBack,
    asksAccounts: failover.accounts.length > 0,
  });
  return [...audit, ...findings];
}

/** Each is asked in a new session, since only that is sure to see the last refresh. */
function accountsOf({ snowflake, failover }: Settings, own: OwnTables, log: Log): Account[] {
  if (!snowflake) return [];
  return failover.accounts.map((accessUrl) => ({
    name: accessUrl,
    async position() {
      const account = new URL(accessUrl).hostname.split('.')[0] ?? '';
      const session = await connectSnowflake({ ...snowflake.connection, accessUrl, account }, log);
      return (await checkpointOf(session, own).finally(() => session.close()))?.position ?? null;
    },
  }));
}

async function checkAccount({ name, position }: Account): Promise<Finding> {
  const subject = 'failover';
  try {
    if (await position()) return { level: 'ok', subject, message: `${name} has a checkpoint` };
    const fix = 'Refresh the failover group there once firn has run. Until then the source keeps all its log.';
    return { level: 'warning', subject, message: `${name} shows no checkpoint`, fix };
  } catch (error) {
    const { code, message, fix } = asFirnError(error);
    return { level: 'error', subject, message: `${name}: ${message} [${code}]`, fix };
  }
}

function checkpointOf(session: Connection, own: OwnTables): Promise<Checkpoint | null> {
  return perform(session, new CheckpointTable(own).read()).catch(ifAbsent);
}

async function historyOf(target: Target, own: OwnTables): Promise<Committed[]> {
  const columns = `"SOURCE_POSITION", ${own.dialect.toMicros('"COMMITTED_AT"')} AS "C"`;
  const sql = `SELECT ${columns} FROM ${own.sql('BATCHES')} ORDER BY "BATCH" DESC LIMIT ${HISTORY}`;
  const rows = (await target.query(sql).catch(ifAbsent))?.rows ?? [];
  return rows.flatMap(([position, at]) => (position ? [{ position, at: Number(at) / 1000 }] : [])).reverse();
}

function ifAbsent(error: unknown): null {
  if (error instanceof FirnError && error.code === 'SNOWFLAKE_NOT_FOUND') return null;
  throw error;
}
