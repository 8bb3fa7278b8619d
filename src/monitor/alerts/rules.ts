import type { FirnError } from '../../core/error.ts';
import type { KeptLog } from '../../core/kept-log.ts';
import { isInTrouble, type PipelineStatus, type TableReport } from '../../core/status.ts';
import { formatBytes, formatDuration } from '../format.ts';
import { Watchdog } from '../health.ts';
import type { Alert } from './alert.ts';

/** With nothing to commit, a pipeline has to run this long without a failure to count as working. */
const STEADY_MS = 60_000;
/** The shares of the log's limit at which the alert fires, and under which it clears. The gap keeps it from flapping. */
const LOG_SHARE = { fires: 0.75, clears: 0.5 };
/** Stands in for the limit of a server that has none, and so keeps its log until the disk is full. */
const UNLIMITED_LOG_BYTES = 10 * 2 ** 30;

export const STOPPED: Alert = { kind: 'stopped', detail: 'Nothing is replicated until it is started again.' };

/** Made from the table of errors alone, since the error's own message may quote a value. */
export function failureAlert({ code, kind }: FirnError): Alert {
  return { kind: 'failed', code, detail: `${code}: ${kind.cause} firn status and the log say more.` };
}

/** Decides which alerts hold. An open alert stays open until the pipeline shows that it is over. */
export class AlertRules {
  readonly #maxLagMs: number;
  readonly #watchdog: Watchdog;
  /** When the pipeline was last seen to work, or else was started. */
  #workedAt = 0;

  constructor(maxLagMs: number) {
    this.#maxLagMs = maxLagMs;
    this.#watchdog = new Watchdog({ stuckAfter: maxLagMs, statement: 0 });
  }

  /** `keptLog` is undefined while the source has not told. */
  holding(open: readonly Alert[], status: PipelineStatus, keptLog: KeptLog | undefined, now: number): Alert[] {
    const still = (kind: Alert['kind']) => open.filter((alert) => alert.kind === kind);
    const works = isWorking(status, now);
    this.#workedAt = works ? now : Math.max(this.#workedAt, status.startedAt);
    const behind = this.#behind(status, now);
    return [
      ...(status.checkpoint === null ? still('stopped') : []),
      ...(works ? [] : still('failed')),
      ...(behind ? [{ kind: 'behind', detail: behind } as const] : works ? [] : still('behind')),
      ...tableAlerts([...still('blocked'), ...still('drifted')], status),
      ...(keptLog ? logAlerts(keptLog, still('sourceLog').length > 0, status, now) : still('sourceLog')),
    ];
  }

  #behind(status: PipelineStatus, now: number): string | undefined {
    const { pendingSince, lastBatch, lastError } = status;
    const isTooLong = (ms: number) => ms > this.#maxLagMs;
    if (pendingSince !== null && isTooLong(now - pendingSince))
      return `A change has waited ${formatDuration(now - pendingSince)} for the target.`;
    // The lag keeps its value until the next batch, so it says nothing about a pipeline that has been idle since.
    if (lastBatch?.lagMs && isTooLong(lastBatch.lagMs) && !isTooLong(now - lastBatch.committedAt))
      return `The lag is ${formatDuration(lastBatch.lagMs)}.`;
    if (status.state === 'retrying' && isTooLong(now - this.#workedAt))
      return `It has been trying again for ${formatDuration(now - this.#workedAt)}, last after ${lastError?.code}.`;
    const { stuck } = this.#watchdog.judge(status, now);
    return stuck === null ? undefined : `It is stuck: ${stuck}.`;
  }
}

/** A start or a retry reaches `running` even when it is about to fail again, so that alone proves nothing. */
function isWorking({ state, startedAt, lastError, lastBatch }: PipelineStatus, now: number): boolean {
  if (state === 'starting' || state === 'retrying') return false;
  const since = lastError?.at ?? startedAt;
  return (lastBatch?.committedAt ?? 0) > since || now - since > STEADY_MS;
}

/** A table that is being caught up is not right yet, and may well be blocked again. */
function tableAlerts(open: readonly Alert[], { checkpoint, tables }: PipelineStatus): readonly Alert[] {
  if (checkpoint === null) return open;
  const recovering = tables.filter(({ state }) => state === 'waiting' || state === 'copying');
  const recoveringNames = new Set(recovering.map(alertName));
  const alerts = open.filter(({ table = '' }) => recoveringNames.has(table));
  for (const table of tables.filter(isInTrouble)) {
    const kind = table.state === 'blocked' ? 'blocked' : 'drifted';
    alerts.push({ kind, table: alertName(table), detail: 'firn status has the reason and the fix.' });
  }
  return alerts;
}

/** The name at the source, which does not change when the table first reaches the target. */
function alertName({ table, sources: [source = table, ...others] }: TableReport): string {
  return others.length === 0 ? source : table;
}

function logAlerts({ bytes, limit }: KeptLog, isOpen: boolean, { checkpoint }: PipelineStatus, now: number): Alert[] {
  const alertAt = (share: number, detail: string): Alert[] =>
    share >= (isOpen ? LOG_SHARE.clears : LOG_SHARE.fires) ? [{ kind: 'sourceLog', detail }] : [];
  const held = `The source keeps ${formatBytes(bytes)} of log for it`;
  if (!limit) return alertAt(bytes / UNLIMITED_LOG_BYTES, `${held}, and has no limit but its disk.`);
  if ('bytes' in limit) return alertAt(bytes / limit.bytes, `${held}, and gives it up at ${formatBytes(limit.bytes)}.`);
  const age = now - (checkpoint?.sourceTime ?? now * 1000) / 1000;
  const detail = `The checkpoint is ${formatDuration(age)} old, and the source keeps its log for ${formatDuration(limit.ageMs)}.`;
  return alertAt(age / limit.ageMs, detail);
}
