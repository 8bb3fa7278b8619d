import type { Settings } from '../../config/settings.ts';
import { asFirnError, messageOf } from '../../core/error.ts';
import { failureOf } from '../../core/status.ts';
import { controlPath, serveControl } from '../../monitor/control.ts';
import type { ProcessLog } from '../../monitor/log.ts';
import { commandHandlers } from '../control/handlers.ts';
import { assertNoTableIs } from '../trouble.ts';
import { startAlerts } from './alerts.ts';
import type { RunChoices } from './choices.ts';
import { openHttp } from './http.ts';
import { lastErrorMemo } from './last-error.ts';
import { openPipeline } from './pipeline.ts';
import { reloadOnHangUp } from './reload.ts';
import { leaveToRunningDaemon, runOnceHandler } from './running-daemon.ts';
import { runUntilStopped } from './shutdown.ts';

/** Runs the pipeline until it ends or a signal stops it, with the HTTP server, the control socket and alerts beside it. */
export async function runDaemon(settings: Settings, log: ProcessLog, choices: RunChoices): Promise<void> {
  if (await leaveToRunningDaemon(settings, log, choices)) return;
  const pipeline = await openPipeline(settings, log, choices);
  reloadOnHangUp(settings, pipeline, log);
  if (choices.dryRun) return runUntilStopped(pipeline, log);

  const status = () => ({ ...pipeline.status(), paused: pipeline.commands.pauses.names });
  // The port comes first: a second process that cannot have it must leave the first its socket and its checkpoint.
  const http = await openHttp(settings, log, status);
  const handlers = {
    status: async () => status(),
    ...runOnceHandler(pipeline),
    ...commandHandlers(pipeline, settings, log),
  };
  const control = await serveControl(controlPath(settings.pipeline), handlers).catch((error) => {
    log.warn({ code: asFirnError(error).code }, `${messageOf(error)}; other commands cannot reach this process`);
  });
  const lastError = lastErrorMemo(settings, log);
  await lastError.write(null);
  const alerts = await startAlerts(settings, log, status);
  try {
    await runUntilStopped(pipeline, log);
    await lastError.write(status().lastError);
    await alerts?.end(choices.once ? 'finished' : 'stopped');
  } catch (thrown) {
    const error = asFirnError(thrown);
    // The pipeline goes on in the process that replaced this one, which now does the reporting.
    const isReplaced = error.code === 'REPLACED';
    if (!isReplaced) await lastError.write(failureOf(error, Date.now()));
    await alerts?.end(isReplaced ? 'replaced' : error);
    throw thrown;
  } finally {
    http?.close();
    await control?.close();
  }
  if (choices.once) assertNoTableIs('blocked', status().tables);
}
