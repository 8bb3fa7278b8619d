import { randomBytes } from 'node:crypto';
import pMap from 'p-map';
import type { z } from 'zod';
import type { Clock } from '../../core/clock.ts';
import { FirnError } from '../../core/error.ts';
import { displayName, type TableName } from '../../core/target-table.ts';
import { ObjectStorePool } from '../../storage/open.ts';
import { AvroReader } from './avro.ts';
import { icebergError } from './errors.ts';
import { REQUESTS_AT_ONCE } from './failure.ts';
import { CONFIG, LOADED_TABLE, type LoadedTable, type Schema, type Update } from './metadata.ts';
import { type Answer, Rest } from './rest.ts';
import type { CatalogProperties, CatalogSettings } from './settings.ts';
import { type Access, TableStorage } from './storage.ts';
import { IcebergTable, type TableCaches } from './table.ts';
import { identifierOf, namespaceOf } from './types.ts';

const [TRANSACTION, RENAME] = ['transactions/commit', 'tables/rename'];
/** Tells the writer to delete the metadata files that drop out of a table's log. */
const DELETES_METADATA = 'write.metadata.delete-after-commit.enabled';
/** Polaris's message for a location that another table has. It gives no error type of its own for that. */
const OVERLAP = /at location '([^']+)' because it conflicts with existing table or namespace/;

const succeeded = ({ status }: Answer) => status >= 200 && status < 300;
const pathOf = (name: TableName) => `namespaces/${namespaceOf(name.schema)}/tables/${identifierOf(name).name}`;

/** The operations of Iceberg's REST protocol that firn uses. */
export class Catalog {
  readonly #settings: CatalogSettings;
  readonly #rest: Rest;
  readonly #stores = new ObjectStorePool();
  readonly #caches: TableCaches = { listings: new Map(), avro: new AvroReader() };
  /** Optional endpoints that the catalog does not list, or has turned out to lack. */
  readonly #unsupported = new Set<string>();
  /** Optional endpoints that it lists, or has served. If one of these later seems to be missing, that is a failure. */
  readonly #supported = new Set<string>();
  #properties: CatalogProperties | undefined;

  constructor(settings: CatalogSettings, clock: Clock) {
    this.#settings = settings;
    this.#rest = new Rest(settings, clock);
    if (!settings.multiTableCommit) this.#unsupported.add(TRANSACTION);
  }

  /** False once the catalog is known to have no commit of several tables at once. */
  get mayTransact(): boolean {
    return !this.#unsupported.has(TRANSACTION);
  }

  /** Throws unless the warehouse is there, and firn may look into it. */
  async probe(): Promise<void> {
    this.#require('list the namespaces', await this.#call('GET', 'namespaces'));
  }

  async load(name: TableName): Promise<IcebergTable | null> {
    const loaded = await this.#load(name);
    return loaded && this.#open(name, loaded);
  }

  async has(name: TableName): Promise<boolean> {
    return Boolean(await this.#load(name));
  }

  async existing(name: TableName): Promise<IcebergTable> {
    const table = await this.load(name);
    if (!table) throw new FirnError('TABLE_VANISHED', `${displayName(name)} no longer exists`);
    return table;
  }

  /** A role may lack the right to create a namespace that is already there. */
  async createNamespace(schema: string): Promise<void> {
    const namespace = namespaceOf(schema);
    if (succeeded(await this.#call('GET', `namespaces/${namespace}`))) return;
    const answer = await this.#call('POST', 'namespaces', { namespace: [namespace], properties: {} });
    if (answer.status !== 409) this.#require(`create the namespace ${namespace}`, answer);
  }

  /**
   * Leaves a table that exists as it is. The catalog numbers the columns anew, from 1 in their order. `taken` is the
   * location of a table that had the name before, and kept it through a rename.
   */
  async create(name: TableName, schema: Schema, own: CatalogProperties = {}, taken?: string): Promise<IcebergTable> {
    const found = await this.load(name);
    if (found) return found;
    await this.createNamespace(name.schema);
    const ask = (beside: string | undefined) =>
      this.#call('POST', `namespaces/${namespaceOf(name.schema)}/tables`, {
        name: identifierOf(name).name,
        ...(beside && { location: `${beside.replace(/\/+$/, '')}_${randomBytes(4).toString('hex')}` }),
        schema: { type: 'struct', ...schema },
        properties: { 'format-version': '2', [DELETES_METADATA]: 'true', ...own },
      });
    let answer = await ask(taken);
    const overlap = OVERLAP.exec(answer.detail)?.[1];
    if (overlap) answer = await ask(overlap);
    if (answer.status !== 409) this.#require(`create ${displayName(name)}`, answer);
    return this.existing(name);
  }

  /** Null if a requirement failed, and so nothing was changed. After an error, either may be the case. */
  async commit(table: IcebergTable, { requirements, updates, version }: Update): Promise<IcebergTable | null> {
    const what = `commit to ${displayName(table.name)}`;
    const body = { identifier: identifierOf(table.name), requirements, updates };
    const answer = await this.#call('POST', pathOf(table.name), body);
    if (isConflict(answer)) return this.#loadIfCommitted(table, version);
    const next = table.with(this.#parse(what, answer, LOADED_TABLE).metadata);
    await this.#dropOldMetadata(table, next);
    return next;
  }

  /**
   * Commits to several tables in one request. Null means that nothing was committed. Otherwise the first table has its
   * part; a catalog that commits the tables in turn may have stopped before any of the others.
   */
  async transact(parts: readonly (Update & { table: IcebergTable })[]): Promise<IcebergTable[] | null> {
    const changes = parts.map(({ table, requirements, updates }) => ({
      identifier: identifierOf(table.name),
      requirements,
      updates,
    }));
    const answer = await this.#callOptional(TRANSACTION, { 'table-changes': changes });
    if (!answer) return null;
    if (isConflict(answer)) {
      const [first, ...others] = await pMap(parts, ({ table, version }) => this.#loadIfCommitted(table, version), {
        concurrency: REQUESTS_AT_ONCE,
      });
      if (!first && !others.some(Boolean)) return null;
      // Loaded again, since a commit that is still under way may have reached the first only after the look at it.
      if (!first && parts[0] && !(await this.#loadIfCommitted(parts[0].table, parts[0].version))) {
        const details = { place: this.#settings.uri, fix: 'Set firn.iceberg.multiTableCommit=false.' };
        throw icebergError(
          'CATALOG_REFUSED',
          'the catalog committed a batch to a table without its checkpoint',
          details,
        );
      }
    } else this.#require('commit the batch', answer);
    const tables: IcebergTable[] = [];
    for (const { table } of parts) {
      const next = await this.existing(table.name);
      await this.#dropOldMetadata(table, next);
      tables.push(next);
    }
    return tables;
  }

  /** False if the catalog cannot rename. */
  async rename(from: TableName, to: TableName): Promise<boolean> {
    await this.createNamespace(to.schema);
    const answer = await this.#callOptional(RENAME, { source: identifierOf(from), destination: identifierOf(to) });
    if (answer) this.#require(`rename ${displayName(from)}`, answer);
    return answer !== null;
  }

  /** Whether there was such a table. `purge` asks for its files to be deleted too, which a catalog may forbid. */
  async drop(name: TableName, purge = false): Promise<boolean> {
    if (!(await this.#load(name))) return false;
    const answer = await this.#call('DELETE', `${pathOf(name)}?purgeRequested=${purge}`);
    if (purge && (answer.status === 400 || answer.status === 403)) return this.drop(name);
    if (answer.status !== 404) this.#require(`drop ${displayName(name)}`, answer);
    return true;
  }

  /**
   * After a conflict: the table, if it has the proposed snapshot anyway. A gateway that repeats a commit gets a
   * conflict with that same commit, whose files must not then be deleted.
   */
  async #loadIfCommitted({ name }: IcebergTable, version: string | undefined): Promise<IcebergTable | null> {
    const table = version === undefined ? null : await this.load(name);
    return table?.has(version) ? table : null;
  }

  async #load(name: TableName): Promise<LoadedTable | null> {
    const answer = await this.#call('GET', pathOf(name));
    if (answer.status === 404 && /NoSuch(Table|Namespace)/i.test(answer.type)) return null;
    return this.#parse(`load ${displayName(name)}`, answer, LOADED_TABLE);
  }

  #open(name: TableName, loaded: LoadedTable): IcebergTable {
    const renew = async () => this.#accessOf((await this.#load(name)) ?? loaded);
    const storage = new TableStorage({
      stores: this.#stores,
      access: this.#accessOf(loaded),
      renew,
      timeout: this.#settings.timeout,
    });
    return new IcebergTable(name, loaded.metadata, storage, this.#caches);
  }

  #accessOf({ config, 'storage-credentials': all }: LoadedTable): Access {
    const longestFirst = all.toSorted((a, b) => b.prefix.length - a.prefix.length);
    // A session token goes only with the key that it came with.
    const { 's3.session-token': _, ...tokenless } = this.#properties ?? {};
    return (uri) => {
      const given = { ...config, ...longestFirst.find(({ prefix }) => uri.startsWith(prefix))?.config };
      return { ...(given['s3.access-key-id'] ? tokenless : this.#properties), ...given };
    };
  }

  /** Not every catalog does this itself. A file that is left behind does no harm. */
  async #dropOldMetadata(before: IcebergTable, { metadata, storage }: IcebergTable): Promise<void> {
    if (metadata.properties[DELETES_METADATA] !== 'true' || metadata['metadata-log'].length === 0) return;
    const logged = new Set(metadata['metadata-log'].map((entry) => entry['metadata-file']));
    const old = before.metadata['metadata-log'].map((entry) => entry['metadata-file']);
    await storage.remove(old.filter((file) => !logged.has(file))).catch(() => {});
  }

  /** Null if the catalog lacks the endpoint. If the catalog does not list its endpoints, only trying tells. */
  async #callOptional(path: string, body: object): Promise<Answer | null> {
    if (this.#unsupported.has(path)) return null;
    const answer = await this.#call('POST', path, body);
    const { status, type } = answer;
    if (succeeded(answer)) this.#supported.add(path);
    if (this.#supported.has(path)) return answer;
    if (![405, 406, 501].includes(status) && (status !== 404 || /NoSuch/i.test(type))) return answer;
    this.#unsupported.add(path);
    return null;
  }

  async #call(method: 'GET' | 'POST' | 'DELETE', path: string, body?: object): Promise<Answer> {
    this.#properties ??= await this.#configure();
    const { prefix } = this.#properties;
    return this.#rest.call(method, prefix ? `${prefix}/${path}` : path, body);
  }

  async #configure(): Promise<CatalogProperties> {
    const { properties } = this.#settings;
    const query = properties.warehouse ? `?${new URLSearchParams({ warehouse: properties.warehouse })}` : '';
    const answer = await this.#rest.call('GET', `config${query}`);
    const { defaults, overrides, endpoints } = this.#parse("read the catalog's configuration", answer, CONFIG);
    for (const path of endpoints?.length ? [TRANSACTION, RENAME] : [])
      (endpoints?.some((endpoint) => endpoint.endsWith(`/${path}`)) ? this.#supported : this.#unsupported).add(path);
    return { ...defaults, ...properties, ...overrides };
  }

  #require(what: string, answer: Answer): void {
    if (!succeeded(answer)) throw this.#rest.refusal(what, answer);
  }

  #parse<T>(what: string, answer: Answer, shape: z.ZodType<T>): T {
    this.#require(what, answer);
    const { data, error } = shape.safeParse(answer.body);
    if (data) return data;
    const where = error?.issues[0]?.path.join('.');
    const message = `cannot ${what}: the answer is not that of an Iceberg catalog${where ? `, at ${where}` : ''}`;
    throw icebergError('CATALOG_REFUSED', message, { place: this.#settings.uri });
  }
}

/** A catalog may answer 400 when a commit to another branch has taken the snapshot's sequence number. */
const isConflict = ({ status, detail }: Answer) =>
  status === 409 || (status === 400 && /sequence number/i.test(detail));
