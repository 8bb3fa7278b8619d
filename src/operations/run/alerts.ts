import type { Settings } from '../../config/settings.ts';
import { systemClock as clock } from '../../core/clock.ts';
import type { Log } from '../../core/log.ts';
import type { PipelineStatus } from '../../core/status.ts';
import type { Alert } from '../../monitor/alerts/alert.ts';
import { Alerter } from '../../monitor/alerts/alerter.ts';
import { Announcer } from '../../monitor/alerts/announcer.ts';
import { AlertRules } from '../../monitor/alerts/rules.ts';
import { Memo } from '../../monitor/memo.ts';
import { readKeptLog } from '../kept-log.ts';

/** By default, how far beyond two batch intervals a pipeline may fall behind. The Prometheus rule allows the same. */
const LAG_MARGIN_MS = 10 * 60_000;

/** Starts sending alerts, if the configuration has a webhook. */
export async function startAlerts(
  settings: Settings,
  log: Log,
  status: () => PipelineStatus,
): Promise<Alerter | undefined> {
  const { monitor, pipeline, apply } = settings;
  if (!monitor.alerts) return undefined;
  const { webhook, maxLag = 2 * apply.rollInterval + LAG_MARGIN_MS } = monitor.alerts;
  const { post } = await import('../../monitor/alerts/webhook.ts');
  const memo = new Memo<Alert[]>(pipeline, 'alerts', log);
  const announcer = new Announcer(
    { pipeline: pipeline.name, memo, log, send: (message, signal) => post(webhook, message, signal) },
    (await memo.read()) ?? [],
  );
  const alerter = new Alerter({
    announcer,
    rules: new AlertRules(maxLag),
    clock,
    log,
    status,
    keptLog: (position, signal) => readKeptLog(settings, position, signal),
  });
  alerter.start();
  return alerter;
}
