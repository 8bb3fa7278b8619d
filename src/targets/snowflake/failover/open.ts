import type { Connection } from '../../../core/connection.ts';
import { asFirnError, FirnError } from '../../../core/error.ts';
import type { Finding } from '../../../core/finding.ts';
import type { Log } from '../../../core/log.ts';
import type { Checkpoint } from '../../../core/target.ts';
import type { Account } from '../../../pipeline/delayed-acknowledger.ts';
import { storedTargetTables } from '../../../schema/schema-plan.ts';
import { CheckpointTable } from '../../../sql/checkpoint/checkpoint-table.ts';
import type { Dialect } from '../../../sql/engine.ts';
import { OwnTables } from '../../../sql/own-tables.ts';
import { perform } from '../../../sql/script.ts';
import { connectSnowflake } from '../connection.ts';
import { SNOWFLAKE_STORAGE } from '../iceberg-tables/settings.ts';
import type { SnowflakeConfig, SnowflakeSetup } from '../sections.ts';
import { stageName } from '../stage/open.ts';
import { auditFailover } from './audit.ts';

export async function checkFailover(setup: SnowflakeSetup, dialect: Dialect, session: Connection): Promise<Finding[]> {
  const { pipeline, failover, stage, iceberg, log } = setup;
  const own = new OwnTables(dialect, pipeline.name);
  const findings = await Promise.all(accountsOf(setup, own, log).map(checkAccount));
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
export function accountsOf({ snowflake, failover }: SnowflakeConfig, own: OwnTables, log: Log): Account[] {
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

export function ifAbsent(error: unknown): null {
  if (error instanceof FirnError && error.code === 'SNOWFLAKE_NOT_FOUND') return null;
  throw error;
}
