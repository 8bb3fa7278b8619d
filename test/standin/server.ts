import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import type { Faults } from './faults.ts';

export interface Request {
  method: string;
  url: URL;
  headers: IncomingHttpHeaders;
  body: Buffer;
}

/** Cut the connection instead of answering. */
export const DROP = Symbol('drop');

export type Reply = { status?: number; json: unknown } | { text: string } | typeof DROP;
export type Route = [path: RegExp, handle: (request: Request) => Reply | Promise<Reply>];

export interface Server {
  port: number;
  close(): Promise<void>;
}

export async function serve(port: number, routes: Route[], faults: Faults): Promise<Server> {
  async function answer(message: IncomingMessage): Promise<Reply> {
    if (faults.down) {
      faults.refused++;
      return DROP;
    }
    const { headers, method = 'GET' } = message;
    const url = new URL(message.url ?? '/', 'http://127.0.0.1');
    const raw = await buffer(message);
    const handle = routes.find(([path]) => path.test(url.pathname))?.[1];
    if (!handle) return { status: 404, json: { success: false, message: `The stand-in has no ${url.pathname}` } };
    return handle({ method, url, headers, body: headers['content-encoding'] === 'gzip' ? gunzipSync(raw) : raw });
  }

  async function respond(message: IncomingMessage, response: ServerResponse): Promise<void> {
    // Not a 500, which the driver would retry for hours.
    const reply = await answer(message).catch(
      (error): Reply => ({ status: 400, json: { success: false, message: String(error) } }),
    );
    if (reply === DROP || faults.down) response.destroy();
    else if ('text' in reply) response.writeHead(200, { 'content-type': 'text/plain' }).end(reply.text);
    else
      response.writeHead(reply.status ?? 200, { 'content-type': 'application/json' }).end(JSON.stringify(reply.json));
  }

  const server = createServer({ keepAliveTimeout: 0 }, respond).listen(port, '127.0.0.1');
  await once(server, 'listening');
  return {
    port: (server.address() as AddressInfo).port,
    async close() {
      server.close().closeAllConnections();
      await once(server, 'close');
    },
  };
}
