import { mysqlError } from '../errors.ts';
import { Connection, quoteText, type Server } from './connection.ts';
import { BinlogDecoder } from './decoder.ts';
import type { BinlogEvent, DumpStart, Flavour } from './events.ts';
import { failureOf } from './failure.ts';
import { GtidSet } from './gtid.ts';
import type { PacketReader } from './packet-reader.ts';

export interface DumpOptions {
  readonly from: DumpStart;
  /** The replica id. The server ends any earlier dump with the same id. */
  readonly serverId: number;
  /** How often an idle server sends a heartbeat, in milliseconds. */
  readonly heartbeat?: number;
  /** Called whenever `next` may have something new. */
  wake(): void;
  /**
   * Runs on the dump's own connection before the dump starts. Behind a proxy, each connection may reach another
   * server.
   */
  onConnect?(connection: Connection): Promise<void>;
}

const COM_BINLOG_DUMP = 0x12;
const COM_BINLOG_DUMP_GTID = 0x1e;
/** Where a file's first event starts. */
const FIRST_OFFSET = 4;
/** Tells MariaDB that the reader knows GTIDs, so that it sends every event as it was logged. */
const KNOWS_GTIDS = 4;

/** A server's binary log, from some point on. The socket is not read while nobody takes events. */
export class BinlogStream {
  readonly #connection: Connection;
  readonly #packets: PacketReader;
  readonly #decoder: BinlogDecoder;
  #failure: unknown;

  private constructor(connection: Connection, packets: PacketReader, decoder: BinlogDecoder) {
    this.#connection = connection;
    this.#packets = packets;
    this.#decoder = decoder;
  }

  static async open(server: Server, options: DumpOptions): Promise<BinlogStream> {
    const { from, serverId } = options;
    const decoder = await BinlogDecoder.open();
    const connection = await Connection.open(server);
    try {
      await options.onConnect?.(connection);
      const heartbeatMs = Math.min(options.heartbeat ?? 10_000, server.timeout / 4);
      const settings = sessionVariables(connection.flavour, from, heartbeatMs);
      await connection.query(`SET ${settings.join(', ')}`);
      const command = dumpCommand(connection.flavour, from, serverId);
      return new BinlogStream(connection, connection.borrow(command, server.timeout, options.wake), decoder);
    } catch (error) {
      connection.close();
      throw error;
    }
  }

  /** The next event, if it has come. Once it has thrown, it always throws: nothing past a fault is handed out. */
  next(): BinlogEvent | undefined {
    if (this.#failure) throw this.#failure;
    const packets = this.#packets;
    try {
      let event = this.#decoder.unpacked();
      while (!event && packets.next()) {
        if (packets.isEof) throw failureOf('the server ended the dump');
        event = this.#decoder.decode(packets.data, packets.start + 1, packets.end) ?? this.#decoder.unpacked();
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
    this.#packets.release();
    this.#decoder.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }
}

/** The user variables by which a replica tells the server how to send the log. */
function sessionVariables(flavour: Flavour, from: DumpStart, heartbeatMs: number): string[] {
  const periodNs = Math.ceil(heartbeatMs) * 1e6;
  const settings = ['master', 'source'].map(
    (role) => `@${role}_binlog_checksum = 'CRC32', @${role}_heartbeat_period = ${periodNs}`,
  );
  if (flavour === 'mariadb') {
    settings.push(`@mariadb_slave_capability = ${KNOWS_GTIDS}`);
    // In strict mode the server refuses a GTID that it never had, instead of starting at the next.
    if ('gtids' in from) settings.push(`@slave_connect_state = ${quoteText(from.gtids)}, @slave_gtid_strict_mode = 1`);
  }
  return settings;
}

function dumpCommand(flavour: Flavour, from: DumpStart, serverId: number): Buffer {
  if (flavour === 'mysql' && 'gtids' in from) {
    const gtids = GtidSet.parse(flavour, from.gtids).encode();
    // The flags, and the length of a file's name, stay zero.
    const head = Buffer.alloc(23);
    head[0] = COM_BINLOG_DUMP_GTID;
    head.writeUInt32LE(serverId, 3);
    head.writeUInt32LE(FIRST_OFFSET, 11);
    head.writeUInt32LE(gtids.length, 19);
    return Buffer.concat([head, gtids]);
  }
  const { file, offset } = 'gtids' in from ? { file: '', offset: FIRST_OFFSET } : from;
  if (offset >= 2 ** 32) throw mysqlError('BINLOG_GAP', `no dump can start past 4 GB into ${file}`);
  const head = Buffer.alloc(11);
  head[0] = COM_BINLOG_DUMP;
  head.writeUInt32LE(offset, 1);
  head.writeUInt32LE(serverId, 7);
  return Buffer.concat([head, Buffer.from(file)]);
}
