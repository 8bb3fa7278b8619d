import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import { type AddressInfo, isIP } from 'node:net';
import type { Clock } from '../core/clock.ts';
import { FirnError, messageOf } from '../core/error.ts';
import type { Log } from '../core/log.ts';
import type { PipelineStatus } from '../core/status.ts';
import { type StuckLimits, Watchdog } from './health.ts';
import { Metrics, type Observation } from './metrics.ts';
import { PAGE_POLICY, page } from './page/document.ts';

export interface HttpOptions {
  readonly host: string;
  readonly port: number;
  readonly limits: StuckLimits;
  readonly about: Observation['about'];
  readonly clock: Clock;
  readonly log: Log;
  status(): PipelineStatus;
}

interface Reply {
  readonly code?: number;
  readonly type?: string;
  readonly body: string;
}

/** Serves metrics, probes and the status page. Nothing here changes the pipeline or queries the target. */
export async function serveHttp(options: HttpOptions): Promise<{ url: string; close(): void }> {
  const { host, port, log } = options;
  const routes = routesOf(options);
  const server = createServer(async (request, response) => {
    const isLocal = /^(127\.|::1$)/.test((server.address() as AddressInfo | null)?.address ?? '');
    const names = isLocal ? ['localhost', host.toLowerCase()] : null;
    const { code, type, body } = await answer(request, routes, names).catch((error): Reply => {
      log.warn({ error }, 'an HTTP request could not be answered');
      return { code: 500, body: 'see the log\n' };
    });
    response.writeHead(code ?? 200, {
      allow: 'GET, HEAD',
      'cache-control': 'no-store',
      'content-type': type ?? 'text/plain; charset=utf-8',
      'content-security-policy': PAGE_POLICY,
      'x-content-type-options': 'nosniff',
    });
    response.end(body);
  }).unref();
  try {
    await once(server.listen(port, host), 'listening');
  } catch (cause) {
    throw new FirnError('HTTP_UNAVAILABLE', `Cannot serve HTTP: ${messageOf(cause)}`, {
      place: 'firn.http.port',
      cause,
    });
  }
  server.on('error', (error) => log.warn({ error }, 'an HTTP connection could not be accepted'));
  return {
    url: `http://${host.includes(':') ? `[${host}]` : host}:${(server.address() as AddressInfo).port}/`,
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
}

type Routes = ReadonlyMap<string, (query: URLSearchParams) => Reply | Promise<Reply>>;

function routesOf({ about, limits, clock, status: current }: HttpOptions): Routes {
  const [metrics, watchdog] = [new Metrics(about.name), new Watchdog(limits)];
  const observe = (): Observation => {
    const [status, now] = [current(), clock.now()];
    return { about, status, now, health: watchdog.judge(status, now) };
  };
  const probe = (problem: string | null) => (problem ? { code: 503, body: `${problem}\n` } : { body: 'ok\n' });
  return new Map(
    Object.entries({
      '/': (query: URLSearchParams) => ({ type: 'text/html; charset=utf-8', body: page(observe(), query) }),
      '/metrics': async () => ({ type: metrics.contentType, body: await metrics.render(observe()) }),
      '/healthz': () => probe(observe().health.stuck),
      '/readyz': () => probe(observe().health.unready),
    }),
  );
}

/** `names` is what the server may be called beside its address, or null for anything. */
async function answer(
  { method, url = '/', headers }: IncomingMessage,
  routes: Routes,
  names: readonly string[] | null,
): Promise<Reply> {
  // Any web site can point a name of its own at 127.0.0.1, and then read this server through a visitor's browser.
  const name = (headers.host ?? 'localhost').replace(/:\d*$/, '').replace(/^\[|\]$/g, '');
  if (names && !names.includes(name.toLowerCase()) && !isIP(name)) {
    return { code: 403, body: 'On a loopback address, firn answers only as localhost or by its address.\n' };
  }
  if (method !== 'GET' && method !== 'HEAD') return { code: 405, body: 'read-only\n' };
  const path = url.replace(/\?.*/s, '');
  const route = routes.get(path);
  return route
    ? route(new URLSearchParams(url.slice(path.length)))
    : { code: 404, body: `Try ${[...routes.keys()].join(' ')}\n` };
}
