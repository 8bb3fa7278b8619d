import type { Settings } from '../../config/settings.ts';
import { asFirnError, messageOf } from '../../core/error.ts';
import { controlPath, serveControl } from '../../monitor/control.ts';
import type { ProcessLog } from '../../monitor/log.ts';
import { commandHandlers } from '../control/handlers.ts';
import type { RunChoices } from './choices.ts';
import { openHttp } from './http.ts';
import { openPipeline } from './pipeline.ts';
import { reloadOnHangUp } from './reload.ts';
import { runUntilStopped } from './shutdown.ts';

/** Runs the pipeline until it ends or a signal stops it, with the HTTP server and the control socket beside it. */
export async function runDaemon(settings: Settings, log: ProcessLog, choices: RunChoices): Promise<void> {
  reloadOnHangUp(settings, log);
  const pipeline = await openPipeline(settings, log, choices);
  if (choices.dryRun) return runUntilStopped(pipeline, log);

  const status = () => ({ ...pipeline.status(), paused: pipeline.commands.pauses.names });
  // The port comes first: a second process that cannot have it must leave the first its socket and its checkpoint.
  const http = await openHttp(settings, log, status);
  const handlers = { status: async () => status(), ...commandHandlers(pipeline, settings, log) };
  const control = await serveControl(controlPath(settings.pipeline), handlers).catch((error) => {
    log.warn({ code: asFirnError(error).code }, `${messageOf(error)}; other commands cannot reach this process`);
  });
  try {
    await runUntilStopped(pipeline, log);
  } finally {
    http?.close();
    await control?.close();
  }
}
