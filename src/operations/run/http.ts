import type { Settings } from '../../config/settings.ts';
import { systemClock as clock } from '../../core/clock.ts';
import type { Log } from '../../core/log.ts';
import type { PipelineStatus } from '../../core/status.ts';
import type { StuckLimits } from '../../monitor/health.ts';

/** How long a statement may take, on a target that puts no deadline on it, before the pipeline counts as stuck. */
const STATEMENT_MS = 30 * 60_000;

export function stuckLimitsOf({ monitor, target }: Settings): StuckLimits {
  return { stuckAfter: monitor.stuckAfter, statement: target.traits.statementTimeout ?? STATEMENT_MS };
}

/** Starts the HTTP server, if the configuration has a port for it. */
export async function openHttp(
  settings: Settings,
  log: Log,
  status: () => PipelineStatus,
): Promise<{ close(): void } | undefined> {
  const { monitor, pipeline, apply, source, target } = settings;
  if (!monitor.http) return undefined;
  const { host, port } = monitor.http;
  const { serveHttp } = await import('../../monitor/http.ts');
  const server = await serveHttp({
    host,
    port,
    limits: stuckLimitsOf(settings),
    about: { name: pipeline.name, source: source.kind, target: target.kind, rollInterval: apply.rollInterval },
    clock,
    log,
    status,
  });
  log.info({ url: server.url }, 'serving the status page and metrics');
  return server;
}
