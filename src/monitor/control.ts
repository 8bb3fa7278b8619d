import { once } from 'node:events';
import { lstat, mkdir, rename, rm } from 'node:fs/promises';
import { connect, createServer, type Socket } from 'node:net';
import { dirname, join } from 'node:path';
import { digestOf } from '../core/digest.ts';
import { asFirnError, type ErrorKind, FirnError, messageOf } from '../core/error.ts';
import { scrub } from '../core/secrets.ts';

export type Handlers = Readonly<Record<string, (args: unknown) => Promise<unknown>>>;

export interface Control {
  close(): Promise<void>;
}

interface Reply {
  readonly result?: unknown;
  readonly error?: { kind: ErrorKind; message: string; place?: string; fix: string };
}

/** A socket's path holds 104 bytes on macOS and 108 on Linux, and is cut short in silence. Some go to a suffix. */
const MAX_PATH_BYTES = 94;
const MAX_REQUEST_LENGTH = 1 << 20;
const IS_WINDOWS = process.platform === 'win32';

/** In the scratch folder, where a service with a private /tmp can still be found, unless that path is too long. */
export function controlPath({ dir, name }: { readonly dir: string; readonly name: string }): string {
  const path = join(dir, '.control', `${name}.sock`);
  const digest = digestOf(path, 24);
  if (IS_WINDOWS) return `\\\\.\\pipe\\firn-${digest}`;
  return Buffer.byteLength(path) <= MAX_PATH_BYTES ? path : `/tmp/firn-${process.getuid?.()}/${digest}.sock`;
}

/** Answers one JSON line on each connection. It takes the path over from an earlier process, dead or alive. */
export async function serveControl(path: string, handlers: Handlers): Promise<Control> {
  const clients = new Set<Socket>();
  const server = createServer((socket) => {
    clients.add(socket);
    socket.on('close', () => clients.delete(socket)).on('error', () => {});
    void answer(socket, handlers);
  }).unref();
  let inode: number | undefined;
  try {
    if (IS_WINDOWS) await once(server.listen(path), 'listening');
    else {
      await mkdir(dirname(path), { recursive: true, mode: 0o700 });
      await requirePrivate(dirname(path));
      // Closing a server removes the path it was bound to, which by then may be a successor's. So bind elsewhere.
      const bound = `${path}.${process.pid}`;
      await rm(bound, { force: true });
      await once(server.listen(bound), 'listening');
      inode = (await lstat(bound)).ino;
      await rename(bound, path);
    }
  } catch (error) {
    server.close();
    throw unavailable(error, path);
  }
  return {
    async close() {
      const current = await lstat(path).catch(() => undefined);
      if (current && current.ino === inode) await rm(path, { force: true }).catch(() => {});
      for (const client of clients) client.destroySoon();
      server.close();
    },
  };
}

/** The daemon's answer, or null if none is running. What its handler throws is thrown here. */
export async function askDaemon(path: string, command: string, args?: unknown, timeoutMs?: number): Promise<unknown> {
  let socket: Socket;
  try {
    if (!IS_WINDOWS) {
      await lstat(path);
      await requirePrivate(dirname(path));
    }
    socket = connect(path);
    await once(socket, 'connect');
  } catch (error) {
    if (['ENOENT', 'ENOTDIR', 'ECONNREFUSED'].includes((error as NodeJS.ErrnoException).code ?? '')) return null;
    throw unavailable(error, path);
  }
  socket.on('error', () => {}).setTimeout(timeoutMs ?? 0, () => socket.destroy());
  socket.write(`${JSON.stringify({ command, args })}\n`);
  const line = await readLine(socket, Number.POSITIVE_INFINITY);
  socket.destroy();
  if (line === undefined)
    throw new FirnError('DAEMON_SILENT', `The running firn did not answer ${command}`, { place: path });
  const { result, error }: Reply = JSON.parse(line);
  if (error) throw new FirnError(error.kind, error.message, error);
  return result ?? {};
}

async function answer(socket: Socket, handlers: Handlers): Promise<void> {
  const line = await readLine(socket, MAX_REQUEST_LENGTH);
  if (line === undefined) return void socket.destroy();
  try {
    const { command, args } = JSON.parse(line);
    const handler = Object.hasOwn(handlers, command) ? handlers[command] : undefined;
    if (!handler) throw new FirnError('USAGE', `The running firn does not offer ${command}`);
    socket.end(`${JSON.stringify({ result: await handler(args) } satisfies Reply)}\n`);
  } catch (thrown) {
    const { kind, message, place, fix } = asFirnError(thrown);
    const error = { kind, message: scrub(message), place: place && scrub(place), fix: scrub(fix) };
    socket.end(`${JSON.stringify({ error } satisfies Reply)}\n`);
  }
}

function readLine(socket: Socket, maxLength: number): Promise<string | undefined> {
  return new Promise((resolve) => {
    let text = '';
    const take = (chunk: string) => {
      text += chunk;
      const isWhole = chunk.includes('\n');
      if (!isWhole && text.length <= maxLength) return;
      socket.off('data', take);
      resolve(isWhole ? text.slice(0, text.indexOf('\n')) : undefined);
    };
    socket.setEncoding('utf8').on('data', take);
    socket.on('close', () => resolve(undefined));
  });
}

/** The folder's permissions are the socket's only protection. Root may ask any user's daemon. */
async function requirePrivate(folder: string): Promise<void> {
  const stats = await lstat(folder);
  const user = process.getuid?.();
  if (!stats.isDirectory() || (stats.mode & 0o077) !== 0 || (stats.uid !== user && user !== 0)) {
    throw new Error(`${folder} is not a folder private to this user`);
  }
}

function unavailable(cause: unknown, path: string): FirnError {
  return new FirnError('CONTROL_UNAVAILABLE', `Cannot use the control socket: ${messageOf(cause)}`, {
    place: path,
    cause,
  });
}
