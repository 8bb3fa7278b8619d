import type { Socket } from 'node:net';
import type { FirnError } from '../../core/error.ts';
import { failureOf, serverError, unknownInput } from './failure.ts';
import { Frames, frameEnd, frameOf, HEADER } from './frames.ts';
import type { PostgresSession } from './session.ts';

export const COPY_DATA = 0x64;
/** About the most that one take holds. The event loop turns between takes, so that the target's work goes on. */
const SLICE = 256 * 1024;

export interface Pace {
  /** Bytes read ahead of the consumer. */
  readonly readAhead: number;
  /** For how many milliseconds to stop listening once the consumer has caught up. */
  readonly gatherMs: number;
}

const COPYING: Pace = { readAhead: 1024 * 1024, gatherMs: 0 };

/**
 * Borrows a session's socket for one COPY or replication command. The driver would make an object and an event of
 * every row; this hands over whole buffers, and stops reading when nobody takes them. Its timers watch
 * a real socket, so they run on the system's time.
 */
export class Wire {
  /** When bytes last came, or reading last resumed. */
  heardAt = Date.now();
  readonly #socket: Socket;
  readonly #frames = new Frames();
  readonly #driver: ((data: Buffer) => void)[];
  readonly #wake: () => void;
  readonly #pace: Pace;
  #failure: FirnError | undefined;
  /** Read, and not yet moved to `#frames`. */
  #ahead: Buffer[] = [];
  #aheadBytes = 0;
  #full = false;
  #gathering = false;
  #delivering = false;

  /** `wake` is called whenever `take` may have something new. */
  constructor(session: PostgresSession, command: string | Buffer, wake: () => void, pace = COPYING) {
    this.#pace = pace;
    this.#socket = session.socket;
    this.#wake = wake;
    this.#driver = this.#socket.listeners('data') as ((data: Buffer) => void)[];
    this.#socket.removeAllListeners('data').on('data', this.#receive).on('error', this.fail).on('close', this.#closed);
    if (this.#socket.destroyed) this.#closed();
    this.send(frameOf('Q', Buffer.concat([Buffer.from(command), Buffer.alloc(1)])));
  }

  /** Fails the wire if firn has listened for `ms` and heard nothing. */
  failIfSilent(ms: number): void {
    // Timers run before sockets are read, so after a long stall the answer may be waiting unread.
    setImmediate(() => {
      if (!this.#full && Date.now() - this.heardAt > ms) this.fail(`silent for ${ms / 1000} s`);
    });
  }

  send(frame: Buffer): void {
    if (this.#socket.writable) this.#socket.write(frame);
  }

  /** Whole frames, if any have come. It throws only once all that came before a fault has been taken. */
  take(): Buffer | undefined {
    const data = this.#frames.take();
    if (this.#ahead.length > 0) this.#deliverSoon();
    else if (!data && this.#failure) throw this.#failure;
    return data;
  }

  readonly fail = (error: unknown): void => {
    this.#failure ??= failureOf(error);
    this.#wake();
  };

  /** Gives the socket back to the driver. The server must be ready for a query. */
  release(): void {
    this.#socket.off('data', this.#receive).off('error', this.fail).off('close', this.#closed);
    for (const listener of this.#driver) this.#socket.on('data', listener);
  }

  /** Throws away whatever else comes, so that the server is never blocked from reading what firn has sent. */
  ignoreRest(): void {
    this.#full = false;
    this.#socket.off('data', this.#receive).resume();
  }

  readonly #receive = (piece: Buffer): void => {
    this.heardAt = Date.now();
    this.#ahead.push(piece);
    this.#aheadBytes += piece.length;
    if (this.#aheadBytes >= this.#pace.readAhead) {
      this.#full = true;
      this.#socket.pause();
    }
    this.#deliverSoon();
  };

  /** Not at once, as the rest of what the socket holds is read in this turn of the event loop. */
  #deliverSoon(): void {
    if (this.#delivering) return;
    this.#delivering = true;
    setImmediate(() => {
      this.#delivering = false;
      this.#deliver();
      this.#wake();
    });
  }

  #deliver(): void {
    let count = 0;
    for (; count < this.#ahead.length && this.#frames.surplus < SLICE; count++) {
      const piece = this.#ahead[count] as Buffer;
      this.#frames.push(piece);
      this.#aheadBytes -= piece.length;
    }
    this.#ahead.splice(0, count);
    if (this.#full && this.#aheadBytes < this.#pace.readAhead) {
      this.#full = false;
      this.heardAt = Date.now();
      this.#socket.resume();
    } else if (this.#pace.gatherMs > 0 && this.#frames.surplus < SLICE / 2 && this.#frames.surplus >= 0) this.#gather();
  }

  #gather(): void {
    if (this.#gathering) return;
    this.#gathering = true;
    this.#socket.pause();
    setTimeout(() => {
      this.#gathering = false;
      if (!this.#full) this.#socket.resume();
    }, this.#pace.gatherMs);
  }

  readonly #closed = (): void => this.fail('the connection was closed');
}

/** Reads a frame other than CopyData, and says whether the command is over. */
export function endsCommand(data: Buffer, at: number): boolean {
  const type = String.fromCharCode(data[at] as number);
  if (type === 'E') throw serverError(data.subarray(at + HEADER, frameEnd(data, at)));
  // Ready; then the start and end of a copy, a command's tag, a notice and a changed setting.
  if (!'ZHWcCNS'.includes(type)) throw unknownInput(`a frame of type ${JSON.stringify(type)}`);
  return type === 'Z';
}
