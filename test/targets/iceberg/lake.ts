import { writeFileSync } from 'node:fs';
import { DeleteObjectCommand, GetObjectCommand, PutObjectCommand, paginateListObjectsV2 } from '@aws-sdk/client-s3';
import { eventually } from '../../support/firn.ts';
import { Folder } from '../../support/folder.ts';
import { PythonWorker } from '../../support/python.ts';
import { S3_KEYS, type Seaweed, startS3 } from '../../support/seaweedfs.ts';

export const WAREHOUSE = 'lake';
export const PYICEBERG = ['pyiceberg==0.12.0', 'pyarrow==27.0.0'];

export type Row = (string | null)[];

export interface Metadata {
  readonly snapshots: readonly { readonly summary: Record<string, string>; readonly 'snapshot-id': number }[];
}

/** SeaweedFS's Iceberg catalog with one warehouse, and pyiceberg to read and write it as another engine would. */
export class Lake implements AsyncDisposable {
  readonly server: Seaweed;
  /** The catalog properties that reach its storage. */
  readonly storage: Readonly<Record<string, string>>;
  readonly #folder = new Folder();
  #python: Promise<PythonWorker> | undefined;
  #files = 0;

  static async start(): Promise<Lake> {
    const server = await startS3({ catalog: true });
    await eventually(async () => {
      await fetch(`${server.endpoint}/buckets`, { method: 'PUT', body: JSON.stringify({ name: WAREHOUSE }) });
      const answer = await fetch(`${server.catalog}/v1/${WAREHOUSE}/namespaces`);
      if (!answer.ok) throw new Error(await answer.text());
    });
    return new Lake(server);
  }

  private constructor(server: Seaweed) {
    this.server = server;
    this.storage = {
      's3.endpoint': server.endpoint,
      's3.region': 'us-east-1',
      's3.access-key-id': S3_KEYS.accessKeyId,
      's3.secret-access-key': S3_KEYS.secretAccessKey,
    };
  }

  /** firn's properties for a catalog at `uri`. `catalog` is what goes into the second file. */
  properties(catalog: Record<string, string> = { prefix: WAREHOUSE, ...this.storage }, uri = this.server.catalog) {
    const file = this.#folder.path(`catalog-${this.#files++}.properties`);
    const lines = Object.entries({ type: 'rest', ...catalog }).map(([name, value]) => `${name}=${value}\n`);
    writeFileSync(file, lines.join(''), { mode: 0o600 });
    const handler = 'gg.eventhandler.iceberg';
    return `gg.target=iceberg\n${handler}.restCatalogUri=${uri}\n${handler}.restCatalogProperties=${file}\n`;
  }

  /** What pyiceberg reads, each value as text. `filter` is its own row filter, which it also prunes files by. */
  read(table: string, filter?: string): Promise<Row[]> {
    return this.python('read', { table, filter });
  }

  async python<T>(action: string, request: object): Promise<T> {
    this.#python ??= PythonWorker.start(new URL('other_engine.py', import.meta.url), PYICEBERG);
    const catalog = { uri: this.server.catalog, prefix: WAREHOUSE, ...this.storage };
    const { result, error } = await (await this.#python).ask<{ result: T; error?: string }>({
      action,
      catalog,
      request,
    });
    if (error) throw new Error(error);
    return result;
  }

  async metadata(table: string): Promise<Metadata> {
    return ((await (await fetch(this.#urlOf(table))).json()) as { metadata: Metadata }).metadata;
  }

  /** One update in the REST protocol's terms. */
  async commit(table: string, update: object): Promise<void> {
    const body = JSON.stringify({ requirements: [], updates: [update] });
    const answer = await fetch(this.#urlOf(table), { method: 'POST', body });
    if (!answer.ok) throw new Error(await answer.text());
  }

  /** The keys of the files under a table's location. */
  async files(table: string): Promise<string[]> {
    const keys: string[] = [];
    const request = { Bucket: WAREHOUSE, Prefix: `${table.replace('.', '/')}/` };
    for await (const { Contents = [] } of paginateListObjectsV2({ client: this.server.client }, request))
      keys.push(...Contents.map(({ Key = '' }) => Key));
    return keys;
  }

  async get(Key: string): Promise<Buffer> {
    const { Body } = await this.server.client.send(new GetObjectCommand({ Bucket: WAREHOUSE, Key }));
    return Buffer.from((await Body?.transformToByteArray()) ?? []);
  }

  async put(Key: string, Body: Buffer): Promise<void> {
    await this.server.client.send(new PutObjectCommand({ Bucket: WAREHOUSE, Key, Body }));
  }

  async remove(Key: string): Promise<void> {
    await this.server.client.send(new DeleteObjectCommand({ Bucket: WAREHOUSE, Key }));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await (await this.#python)?.[Symbol.asyncDispose]();
    await this.server[Symbol.asyncDispose]();
    this.#folder[Symbol.dispose]();
  }

  #urlOf(table: string): string {
    return `${this.server.catalog}/v1/${WAREHOUSE}/namespaces/${table.replace('.', '/tables/')}`;
  }
}
