import type { FailoverContext, FailoverSteps } from '../../../config/connector.ts';
import { systemClock as clock } from '../../../core/clock.ts';
import type { Target } from '../../../core/target.ts';
import type { Acknowledger } from '../../../pipeline/acknowledger.ts';
import { type Committed, DelayedAcknowledger } from '../../../pipeline/delayed-acknowledger.ts';
import { FailoverWatch } from '../../../pipeline/failover-watch.ts';
import { OwnTables } from '../../../sql/own-tables.ts';
import { recordsOf } from '../../../sql/script.ts';
import { snowflakeDialect } from '../dialect.ts';
import { snowflakeError } from '../errors.ts';
import type { SnowflakeConfig } from '../sections.ts';
import { accountsOf, ifAbsent } from './open.ts';

/** A secondary that is further behind than this many batches releases nothing until it has caught up with them. */
const HISTORY = 10_000;

export function failoverSteps(config: SnowflakeConfig, context: FailoverContext): FailoverSteps {
  return { acknowledger: delayedAcknowledgerOf(config, context), failover: failoverWatchOf(config, context.target) };
}

/** Given a failover group, watches which of its accounts is the primary. */
function failoverWatchOf({ failover }: SnowflakeConfig, target: Target): FailoverWatch | undefined {
  const { group, pollInterval: interval } = failover;
  if (!group) return undefined;
  return new FailoverWatch({
    primary: async () =>
      recordsOf(await target.query('SHOW FAILOVER GROUPS')).find(({ name }) => name === group)?.primary ?? undefined,
    failedOver: (now, was) => snowflakeError('FAILED_OVER', `the primary is now ${now}, and was ${was}`),
    interval,
    clock,
  });
}

/** Holds acknowledgements back for the secondaries, if the settings ask for that. */
function delayedAcknowledgerOf(
  config: SnowflakeConfig,
  { pipeline, source, target, log }: FailoverContext,
): Acknowledger | undefined {
  const { snowflake, failover } = config;
  if (failover.holdBack === undefined && failover.accounts.length === 0) return undefined;
  const own = new OwnTables(snowflakeDialect(snowflake.connection, pipeline.number), pipeline.name);
  return new DelayedAcknowledger(source, {
    time: failover.holdBack,
    accounts: accountsOf(config, own, log),
    pollInterval: failover.pollInterval,
    history: () => historyOf(target, own),
    clock,
    log,
  });
}

async function historyOf(target: Target, own: OwnTables): Promise<Committed[]> {
  const columns = `"SOURCE_POSITION", ${own.dialect.toMicros('"COMMITTED_AT"')} AS "C"`;
  const sql = `SELECT ${columns} FROM ${own.sql('BATCHES')} ORDER BY "BATCH" DESC LIMIT ${HISTORY}`;
  const rows = (await target.query(sql).catch(ifAbsent))?.rows ?? [];
  return rows.flatMap(([position, at]) => (position ? [{ position, at: Number(at) / 1000 }] : [])).reverse();
}
