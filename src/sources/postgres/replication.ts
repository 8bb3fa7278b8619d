import { once } from 'node:events';
import { frameOf } from './frames.ts';
import { type Lsn, lsnText } from './position.ts';
import { type PostgresServer, type PostgresSession, quoteName, quoteText, TERMINATE } from './session.ts';
import { type Pace, Wire } from './wire.ts';

/** PostgreSQL counts microseconds from the year 2000. */
export const EPOCH = 946_684_800_000_000;

/**
 * The server is the slower side, so it gets room to go on while a batch is sealed. It sends each message as a packet,
 * and waking a reader for each costs both sides more than the message does.
 */
const STREAMING: Pace = { readAhead: 16 * 1024 * 1024, gatherMs: 4 };

/** How often to send a status update, so that neither side takes the other for dead. A `senderTimeout` of 0 means none. */
function statusInterval(senderTimeout: number, timeout: number): number {
  return Math.min(10_000, timeout / 4, senderTimeout / 4 || Number.POSITIVE_INFINITY);
}

/** The open stream of a slot. It keeps the server informed on a timer, whether or not anyone is reading. */
export class ReplicationConnection {
  readonly wire: Wire;
  /** Every commit that starts before this has been read. */
  received: Lsn;
  readonly #session: PostgresSession;
  readonly #timer: NodeJS.Timeout;
  #flushed: Lsn = 0n;
  #closed: Promise<void> | undefined;

  /** The stream comes in the database's own encoding, so the command must be in that too. See `Charset`. */
  static async start(
    session: PostgresSession,
    server: PostgresServer,
    from: Lsn,
    senderTimeout: number,
    wake: () => void,
  ) {
    const options = `proto_version '1', publication_names ${quoteText(quoteName(server.publication))}`;
    const command = `START_REPLICATION SLOT ${quoteName(server.slot)} LOGICAL ${lsnText(from)} (${options})`;
    const { hex } = await session.row<{ hex: string }>(`
      SELECT encode(convert_to(${quoteText(command)}, getdatabaseencoding()), 'hex') AS hex, set_config('client_encoding', getdatabaseencoding(), false)`);
    const wire = new Wire(session, Buffer.from(hex, 'hex'), wake, STREAMING);
    return new ReplicationConnection(session, wire, server, from, senderTimeout);
  }

  private constructor(session: PostgresSession, wire: Wire, server: PostgresServer, from: Lsn, senderTimeout: number) {
    this.#session = session;
    // It outlives the read, so as to deliver the last acknowledgement.
    session.ignoreSignal();
    this.received = from;
    this.wire = wire;
    this.#timer = setInterval(
      () => {
        this.wire.failIfSilent(server.timeout);
        this.report(true);
      },
      statusInterval(senderTimeout, server.timeout),
    );
  }

  /**
   * The target has stored everything before `lsn`, so the server may forget it. A connection that reports a flush
   * position can count as a synchronous standby, and the application's commits would then wait for firn's next batch.
   * So the position is taken back in the same packet. The slot has moved by then, and never moves back.
   */
  acknowledge(lsn: Lsn): void {
    if (lsn <= this.#flushed) return;
    this.#flushed = lsn;
    this.wire.send(Buffer.concat([this.#status(lsn, false), this.#status(0n, false)]));
  }

  /** Sends no flush position: a server that is shutting down waits for ever on one that is behind. */
  report(askForReply = false): void {
    this.wire.send(this.#status(0n, askForReply));
  }

  /** Waits briefly for the server to hang up, which shows that it has read the last acknowledgement. */
  close(): Promise<void> {
    this.#closed ??= this.#terminate();
    return this.#closed;
  }

  async #terminate(): Promise<void> {
    clearInterval(this.#timer);
    const { socket } = this.#session;
    this.wire.ignoreRest();
    this.wire.send(TERMINATE);
    if (!socket.destroyed) await once(socket, 'close', { signal: AbortSignal.timeout(2000) }).catch(() => {});
    this.#session.close();
  }

  #status(flushed: Lsn, askForReply: boolean): Buffer {
    const status = Buffer.alloc(34);
    status.write('r');
    status.writeBigUInt64BE(this.received, 1);
    status.writeBigUInt64BE(flushed, 9);
    status.writeBigUInt64BE(flushed, 17);
    status.writeBigInt64BE(BigInt(Date.now() * 1000 - EPOCH), 25);
    status[33] = askForReply ? 1 : 0;
    return frameOf('d', status);
  }
}
