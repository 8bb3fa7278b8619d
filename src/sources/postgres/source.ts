import type { DatabaseSource } from '../../core/database.ts';
import type { Position, SourceEvent } from '../../core/event.ts';
import type { Finding } from '../../core/finding.ts';
import type { ReadRequest, SourceStatus } from '../../core/source.ts';
import { CopyRequests } from '../database/requests.ts';
import { Catalog } from './catalog.ts';
import { check } from './check.ts';
import { postgresError } from './errors.ts';
import { lsnText, parsePosition } from './position.ts';
import { Reader, type ReaderOptions } from './reader.ts';
import { quoteName, Session } from './session.ts';
import { dropSlot, readSlot, vacate } from './slot.ts';

export class PostgresSource implements DatabaseSource {
  readonly #options: ReaderOptions;
  readonly #requests = new CopyRequests();
  #reader: Reader | undefined;

  constructor(options: ReaderOptions) {
    this.#options = options;
  }

  async *read(request: ReadRequest): AsyncGenerator<readonly SourceEvent[]> {
    await this.#reader?.close();
    this.#reader = new Reader(this.#options, request, this.#requests);
    yield* this.#reader.read();
  }

  async acknowledge(position: Position): Promise<void> {
    this.#reader?.acknowledge(parsePosition(position).lsn);
  }

  stored(position: Position): void {
    this.#reader?.stored(parsePosition(position).lsn);
  }

  describe(position: Position): string {
    return lsnText(parsePosition(position).lsn);
  }

  check(stored: { readonly position: Position | null }): Promise<Finding[]> {
    return check(this.#options.server, this.#options.selection, stored.position);
  }

  status(): SourceStatus {
    return this.#reader?.status() ?? {};
  }

  async resync(names: readonly string[]): ReturnType<DatabaseSource['resync']> {
    const selected = await this.#withCatalog((catalog) => catalog.selected());
    return this.#requests.addNamed(names, selected, ({ id }) => String(id), postgresError.kind('POSTGRES_NO_TABLE'));
  }

  teardown(): Promise<string[]> {
    const { server } = this.#options;
    return this.#withCatalog(async (catalog) => {
      const dropped: string[] = [];
      if ((await readSlot(catalog.session, server.slot))?.suits) {
        await vacate(catalog.session, server, false);
        await dropSlot(catalog.session, server.slot);
        dropped.push(`replication slot ${server.slot}`);
      }
      if ((await catalog.survey([])).publication?.madeByFirn) {
        await catalog.session.query(`DROP PUBLICATION ${quoteName(server.publication)}`);
        dropped.push(`publication ${server.publication}`);
      }
      return dropped;
    });
  }

  async close(): Promise<void> {
    await this.#reader?.close();
  }

  async #withCatalog<T>(use: (catalog: Catalog) => Promise<T>): Promise<T> {
    const { server, selection } = this.#options;
    const session = await Session.open(server);
    return use(new Catalog(session, server.publication, selection)).finally(session.close);
  }
}
