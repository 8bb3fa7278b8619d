import type { DatabaseSource } from '../../core/database.ts';
import type { Position, SourceEvent } from '../../core/event.ts';
import type { Finding } from '../../core/finding.ts';
import type { ReadRequest, SourceStatus } from '../../core/source.ts';
import { CopyRequests } from '../database/requests.ts';
import { Connection } from './binlog/connection.ts';
import { Catalog } from './catalog.ts';
import { check } from './check.ts';
import { mysqlError } from './errors.ts';
import { sqlName } from './names.ts';
import { parsePosition, placeText } from './position.ts';
import { Reader, type ReaderOptions } from './reader.ts';
import { readFacts } from './server.ts';

export class MysqlSource implements DatabaseSource {
  readonly #options: ReaderOptions;
  readonly #requests = new CopyRequests();
  #reader: Reader | undefined;

  constructor(options: ReaderOptions) {
    this.#options = options;
  }

  async *read(request: ReadRequest): AsyncGenerator<readonly SourceEvent[]> {
    this.#reader?.close();
    this.#reader = new Reader(this.#options, request, this.#requests);
    yield* this.#reader.read();
  }

  /** The server keeps its log by age and size, and takes no acknowledgements. */
  async acknowledge(position: Position): Promise<void> {
    this.stored(position);
  }

  stored(position: Position): void {
    this.#reader?.stored(position);
  }

  describe(position: Position): string {
    return placeText(parsePosition(position));
  }

  check(stored: { readonly position: Position | null }): Promise<Finding[]> {
    return check(this.#options.server, this.#options, stored.position);
  }

  status(): SourceStatus {
    return this.#reader?.status() ?? {};
  }

  async resync(names: readonly string[]): ReturnType<DatabaseSource['resync']> {
    const connection = await Connection.open(this.#options.server);
    try {
      const { tables } = await new Catalog(connection, await readFacts(connection), this.#options).list();
      return this.#requests.addNamed(names, tables, sqlName, mysqlError.kind('MYSQL_NO_TABLE'));
    } finally {
      connection.close();
    }
  }

  /** firn makes nothing on the server. */
  async teardown(): Promise<string[]> {
    return [];
  }

  async close(): Promise<void> {
    this.#reader?.close();
  }
}
