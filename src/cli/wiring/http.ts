import type { Settings } from '../../config/settings.ts';
import { systemClock as clock } from '../../core/clock.ts';
import type { Log } from '../../core/log.ts';
import type { PipelineStatus } from '../../core/status.ts';

/** DuckDB puts no deadline on a statement, so it is given as long as Snowflake is by default. */
const STATEMENT_MS = 30 * 60_000;

/** Starts the HTTP server, if the configuration has a port for it. */
export async function openHttp(
  settings: Settings,
  log: Log,
  status: () => PipelineStatus,
): Promise<{ close(): void } | undefined> {
  const { monitor, pipeline, delivery, source, target, snowflake } = settings;
  if (!monitor.http) return undefined;
  const { host, port, stuckAfter } = monitor.http;
  const { serveHttp } = await import('../../monitor/http.ts');
  const server = await serveHttp({
    host,
    port,
    patience: { stuckAfter, statement: snowflake?.connection.statementTimeout ?? STATEMENT_MS },
    about: { name: pipeline.name, source: source.kind, target: target.kind, rollInterval: delivery.rollInterval },
    clock,
    log,
    status,
  });
  log.info({ url: server.url }, 'serving the status page and metrics');
  return server;
}
