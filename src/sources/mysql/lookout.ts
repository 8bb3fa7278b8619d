import type { Connection } from './binlog/connection.ts';
import { errnoOf } from './binlog/failure.ts';
import { connect, type MysqlFacts, type MysqlServer } from './server.ts';
import type { WriteProbe } from './waiting-writes.ts';

export const LOCK_WAIT_TIMEOUT = 1205;

/** Finds out whether a session waits for a table that firn is reading. It connects when it is first needed. */
export class Lookout {
  readonly #connect: () => Promise<Connection>;
  #connection: Connection | undefined;

  constructor(server: MysqlServer, facts: MysqlFacts, signal: AbortSignal) {
    this.#connect = () => connect(server, signal, facts);
  }

  async connect(): Promise<Connection> {
    if (this.#connection) return this.#connection;
    const connection = await this.#connect();
    await connection.query('SET SESSION lock_wait_timeout = 1');
    this.#connection = connection;
    return connection;
  }

  /** Other users' sessions are hidden from firn's. But while DDL waits for the table, a new read waits behind it. */
  async isAwaited(table: string, areWritesWaiting?: WriteProbe): Promise<boolean> {
    try {
      const connection = await this.connect();
      await connection.query(`SELECT 1 FROM ${table} LIMIT 0`);
      return (await areWritesWaiting?.(connection)) ?? false;
    } catch (error) {
      if (errnoOf(error) === LOCK_WAIT_TIMEOUT) return true;
      this.#connection?.close();
      this.#connection = undefined;
      // Writes must not be kept waiting by a lookout that cannot see them.
      if (areWritesWaiting) return true;
      throw error;
    }
  }

  /**
   * After `isAwaited`: ends a connection of firn's. Closing it is not enough, as the server notices that only when it
   * has something to send.
   */
  async end(reader: Connection): Promise<void> {
    // The session may be gone already.
    await this.#connection?.query(`KILL ${reader.id}`).catch(() => {});
    reader.close();
  }
}
