import type { IncomingMessage } from 'node:http';
import WebSocket from 'ws';
import type { Clock } from '../../../core/clock.ts';
import { FirnError } from '../../../core/error.ts';
import { scrub } from '../../../core/secrets.ts';
import { type Begin, credentialsOf, nameOf, urlsOf } from './address.ts';
import type { DataStreamErrorCode } from './errors.ts';
import { dataStreamError } from './errors.ts';
import type { DataStreamSettings } from './settings.ts';

const MAX_MESSAGE_BYTES = 256 << 20;
/** The socket is paused while more than this waits to be read. */
const QUEUE_BYTES = 4 << 20;
const TICK_MS = 250;
/** HTTP statuses and WebSocket close codes that mean the server is unavailable, not that it refused the request. */
const BUSY = new Set([408, 429, 502, 503, 504]);
const LEAVING = new Set([1001, 1006, 1012, 1013]);
const CLIENT_CERTIFICATE = /alert (certificate|bad certificate|unknown ca|handshake failure|access denied)/;
const SERVER_CERTIFICATE = /CERT|SELF_SIGNED|UNABLE_TO_VERIFY|wrong version number|packet length too long/;

export interface ConnectionContext {
  readonly stream: DataStreamSettings;
  readonly clock: Clock;
  readonly signal: AbortSignal;
  onHeard(): void;
}

/** `refused`: the server turned down what was asked. `cut`: the connection was lost, for no stated reason. */
export class ConnectionFailure extends FirnError {
  readonly how: 'refused' | 'cut';

  constructor(how: ConnectionFailure['how'], code: DataStreamErrorCode, message: string, stream: DataStreamSettings) {
    super(dataStreamError.kind(code), scrub(message).slice(0, 500), { place: nameOf(stream) });
    this.how = how;
  }
}

/** One WebSocket connection, with back-pressure: the socket is paused while received messages wait to be read. */
export class StreamConnection {
  /** The server's clock at the handshake, in whole seconds, if it told. */
  serverTime: number | undefined;
  readonly #context: ConnectionContext;
  readonly #socket: WebSocket;
  readonly #queue: Buffer[] = [];
  #queuedBytes = 0;
  /** Bytes received outside pings and pongs. They grow while a large message is still on its way. */
  #dataBytes = 0;
  #pongs = 0;
  #opened = false;
  #failure: Error | undefined;
  #alarm = new AbortController();
  readonly #abort = () => this.#fail(new Error('the read was abandoned'));

  /** Connects. If the server refuses the start keyword, this tries the keyword's other spelling. */
  static async open(context: ConnectionContext, begin: Begin): Promise<StreamConnection> {
    const [url, otherSpelling] = urlsOf(context.stream, begin) as [string, string?];
    try {
      return await new StreamConnection(context, url).#ready();
    } catch (error) {
      if (!otherSpelling || !(error instanceof ConnectionFailure) || error.how !== 'refused') throw error;
      return new StreamConnection(context, otherSpelling).#ready().catch(() => Promise.reject(error));
    }
  }

  private constructor(context: ConnectionContext, url: string) {
    const { stream, signal } = context;
    signal.throwIfAborted();
    this.#context = context;
    const socket = new WebSocket(url, {
      ...credentialsOf(stream),
      handshakeTimeout: stream.timeoutMs,
      maxPayload: MAX_MESSAGE_BYTES,
      // The decoder checks each record, so that one bad byte is a bad record and not a lost connection.
      skipUTF8Validation: true,
    });
    this.#socket = socket;
    signal.addEventListener('abort', this.#abort);
    socket.once('upgrade', (response) => socket.once('open', () => this.#onOpen(response)));
    socket.on('unexpected-response', (_, response) => this.#fail(this.#refusal(response)));
    socket.on('error', (error) => this.#fail(this.#named(error)));
    socket.on('close', (code, reason) => {
      const message = `The server ended the connection with code ${code} ${reason}`.trim();
      this.#fail(
        new ConnectionFailure(LEAVING.has(code) ? 'cut' : 'refused', 'DATASTREAM_UNAVAILABLE', message, stream),
      );
    });
    socket.on('message', (message: Buffer) => {
      this.#queue.push(message);
      this.#queuedBytes += message.length;
      if (this.#queuedBytes > QUEUE_BYTES) socket.pause();
      this.#wake();
    });
    socket.on('ping', (payload) => {
      this.#dataBytes -= 2 + payload.length;
    });
    socket.on('pong', (payload) => {
      this.#dataBytes -= 2 + payload.length;
      this.#pongs++;
      this.#wake();
    });
  }

  /**
   * The next message, or undefined once the server has been quiet for `quietMs`.
   *
   * Quiet time is counted only in this method, where the socket is never paused. It is counted in ticks and not by the
   * clock, so that a stalled process does not blame the server. Quiet is then confirmed with a ping: the pong arrives
   * after any data that the network has delayed.
   */
  async next(quietMs: number): Promise<Buffer | undefined> {
    const { clock, stream, signal } = this.#context;
    const tick = Math.min(TICK_MS, stream.quietMs / 4);
    let waited = 0;
    let pongsAtPing: number | undefined;
    for (let bytes = this.#dataBytes; ; waited += tick) {
      signal.throwIfAborted();
      const message = this.#take();
      if (message) return message;
      if (this.#failure) throw this.#failure;
      if (bytes !== this.#dataBytes) {
        bytes = this.#dataBytes;
        waited = 0;
        pongsAtPing = undefined;
      }
      if (pongsAtPing === undefined) {
        if (waited >= quietMs) {
          pongsAtPing = this.#pongs;
          this.#socket.ping();
        }
      } else if (this.#pongs > pongsAtPing) return undefined;
      else if (waited >= quietMs + stream.timeoutMs) {
        throw new ConnectionFailure('cut', 'DATASTREAM_UNAVAILABLE', 'The server does not answer a ping', stream);
      }
      this.#alarm = new AbortController();
      await clock.sleep(tick, this.#alarm.signal);
    }
  }

  close(): void {
    this.#context.signal.removeEventListener('abort', this.#abort);
    this.#socket.terminate();
  }

  async #ready(): Promise<this> {
    const { clock, stream } = this.#context;
    await clock.sleep(stream.timeoutMs, this.#alarm.signal);
    if (this.#opened) return this;
    this.#fail(
      new ConnectionFailure('cut', 'DATASTREAM_UNAVAILABLE', 'The server does not answer the handshake', stream),
    );
    throw this.#failure;
  }

  #onOpen(response: IncomingMessage): void {
    this.#opened = true;
    this.serverTime = Date.parse(response.headers.date ?? '') || undefined;
    this.#context.onHeard();
    response.socket.on('data', (chunk: Buffer) => {
      this.#dataBytes += chunk.length;
      this.#context.onHeard();
    });
    this.#wake();
  }

  #take(): Buffer | undefined {
    const message = this.#queue.shift();
    this.#queuedBytes -= message?.length ?? 0;
    if (this.#socket.isPaused && this.#queuedBytes <= QUEUE_BYTES / 2) this.#socket.resume();
    return message;
  }

  #wake(): void {
    this.#alarm.abort('woken');
  }

  /** What has arrived whole is still read before the failure is thrown. */
  #fail(failure: Error): void {
    this.#failure ??= failure;
    this.close();
    this.#wake();
  }

  #refusal({ statusCode = 0, statusMessage, headers }: IncomingMessage): FirnError {
    const { stream } = this.#context;
    const message = scrub(`The server answered ${statusCode} ${statusMessage}`);
    const place = nameOf(stream);
    if (statusCode === 401 || statusCode === 403) {
      const digestOnly = /^digest(?!.*\bbasic\b)/i.test(headers['www-authenticate'] ?? '');
      const fix = digestOnly ? 'It asks for Digest authentication, which firn lacks. Allow Basic.' : undefined;
      return dataStreamError('DATASTREAM_LOGIN', message, { place, fix });
    }
    if (BUSY.has(statusCode)) return dataStreamError('DATASTREAM_UNAVAILABLE', message, { place });
    return new ConnectionFailure(
      'refused',
      statusCode >= 500 ? 'DATASTREAM_UNAVAILABLE' : 'DATASTREAM_REFUSED',
      message,
      stream,
    );
  }

  #named(cause: NodeJS.ErrnoException): FirnError {
    const { stream } = this.#context;
    const message = cause.message.trim() || String(cause.code);
    const error = (code: DataStreamErrorCode) =>
      dataStreamError(code, scrub(message), { place: nameOf(stream), cause });
    if (cause.code === 'WS_ERR_UNSUPPORTED_MESSAGE_LENGTH') return error('DATASTREAM_PROTOCOL');
    if (this.#opened) return new ConnectionFailure('cut', 'DATASTREAM_UNAVAILABLE', message, stream);
    if (CLIENT_CERTIFICATE.test(message)) return error('DATASTREAM_LOGIN');
    return error(SERVER_CERTIFICATE.test(`${cause.code} ${message}`) ? 'DATASTREAM_TLS' : 'DATASTREAM_UNAVAILABLE');
  }
}
