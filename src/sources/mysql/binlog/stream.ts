import { mysqlError } from '../errors.ts';
import { Connection, quoteText, type Server } from './connection.ts';
import { Decoder } from './decoder.ts';
import type { BinlogEvent, DumpStart, Flavour } from './events.ts';
import { failureOf } from './failure.ts';
import { GtidSet } from './gtid.ts';
import type { Wire } from './wire.ts';

export interface DumpOptions {
  readonly from: DumpStart;
  /** The server ends an earlier dump that has the same. */
  readonly serverId: number;
  /** How often an idle server speaks, in milliseconds. */
  readonly heartbeat?: number;
  /** Called whenever `next` may have something new. */
  wake(): void;
  /** Runs first on the dump's own connection, which behind a proxy may lead to another server than the last did. */
  greet?(connection: Connection): Promise<void>;
}

const COM_BINLOG_DUMP = 0x12;
const COM_BINLOG_DUMP_GTID = 0x1e;
/** Where a file's first event starts. */
const FIRST = 4;
/** Tells MariaDB that the reader knows GTIDs, so that it sends every event as it was logged. */
const KNOWS_GTIDS = 4;

/** A server's binary log, from some point on. The socket is not read while nobody takes events. */
export class BinlogStream {
  readonly #connection: Connection;
  readonly #wire: Wire;
  readonly #decoder: Decoder;
  #failure: unknown;

  private constructor(connection: Connection, wire: Wire, decoder: Decoder) {
    this.#connection = connection;
    this.#wire = wire;
    this.#decoder = decoder;
  }

  static async open(server: Server, options: DumpOptions): Promise<BinlogStream> {
    const { from, serverId } = options;
    const decoder = await Decoder.open();
    const connection = await Connection.open(server);
    try {
      await options.greet?.(connection);
      const period = Math.ceil(Math.min(options.heartbeat ?? 10_000, server.timeout / 4)) * 1e6;
      const settings = ['master', 'source'].map(
        (role) => `@${role}_binlog_checksum = 'CRC32', @${role}_heartbeat_period = ${period}`,
      );
      if (connection.flavour === 'mariadb') {
        settings.push(`@mariadb_slave_capability = ${KNOWS_GTIDS}`);
        // In strict mode the server refuses a GTID that it never had, instead of starting at the next.
        if ('gtids' in from)
          settings.push(`@slave_connect_state = ${quoteText(from.gtids)}, @slave_gtid_strict_mode = 1`);
      }
      await connection.query(`SET ${settings.join(', ')}`);
      const command = commandOf(connection.flavour, from, serverId);
      return new BinlogStream(connection, connection.borrow(command, server.timeout, options.wake), decoder);
    } catch (error) {
      connection.close();
      throw error;
    }
  }

  /** The next event, if it has come. Once it has thrown, it always throws: nothing past a fault is handed out. */
  next(): BinlogEvent | undefined {
    if (this.#failure) throw this.#failure;
    const wire = this.#wire;
    try {
      let event = this.#decoder.unpacked();
      while (!event && wire.next()) {
        if (wire.isLast) throw failureOf('the server ended the dump');
        event = this.#decoder.decode(wire.data, wire.start + 1, wire.end) ?? this.#decoder.unpacked();
      }
      return event;
    } catch (error) {
      this.#failure = error;
      throw error;
    }
  }

  close(): void {
    this.#failure ??= failureOf('the connection was closed');
    this.#connection.close();
    this.#wire.release();
    this.#decoder.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }
}

function commandOf(flavour: Flavour, from: DumpStart, serverId: number): Buffer {
  if (flavour === 'mysql' && 'gtids' in from) {
    const gtids = GtidSet.parse(flavour, from.gtids).encode();
    // The flags, and the length of a file's name, stay zero.
    const head = Buffer.alloc(23);
    head[0] = COM_BINLOG_DUMP_GTID;
    head.writeUInt32LE(serverId, 3);
    head.writeUInt32LE(FIRST, 11);
    head.writeUInt32LE(gtids.length, 19);
    return Buffer.concat([head, gtids]);
  }
  const { file, offset } = 'gtids' in from ? { file: '', offset: FIRST } : from;
  if (offset >= 2 ** 32) throw mysqlError('BINLOG_GAP', `no dump can start past 4 GB into ${file}`);
  const head = Buffer.alloc(11);
  head[0] = COM_BINLOG_DUMP;
  head.writeUInt32LE(offset, 1);
  head.writeUInt32LE(serverId, 7);
  return Buffer.concat([head, Buffer.from(file)]);
}
