import type { Settings } from '../../../config/settings.ts';
import { systemClock as clock } from '../../../core/clock.ts';
import type { Log } from '../../../core/log.ts';
import type { Source } from '../../../core/source.ts';
import type { Target } from '../../../core/target.ts';
import { type Committed, DelayedAcknowledger } from '../../../pipeline/delayed-acknowledger.ts';
import { watchPrimary } from '../../../pipeline/primary-watch.ts';
import { OwnTables } from '../../../sql/own-tables.ts';
import { recordsOf } from '../../../sql/script.ts';
import { snowflakeDialect } from '../dialect.ts';
import { accountsOf, ifAbsent } from './open.ts';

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

async function historyOf(target: Target, own: OwnTables): Promise<Committed[]> {
  const columns = `"SOURCE_POSITION", ${own.dialect.toMicros('"COMMITTED_AT"')} AS "C"`;
  const sql = `SELECT ${columns} FROM ${own.sql('BATCHES')} ORDER BY "BATCH" DESC LIMIT ${HISTORY}`;
  const rows = (await target.query(sql).catch(ifAbsent))?.rows ?? [];
  return rows.flatMap(([position, at]) => (position ? [{ position, at: Number(at) / 1000 }] : [])).reverse();
}
