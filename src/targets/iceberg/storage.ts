import { createWriteStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import pMap from 'p-map';
import pRetry from 'p-retry';
import { asScratchError, FirnError, messageOf } from '../../core/error.ts';
import { type ObjectStore, withDeadline } from '../../storage/object-store.ts';
import type { ObjectStorePool } from '../../storage/open.ts';
import { damaged, failure, REQUESTS_AT_ONCE } from './failure.ts';
import { locate } from './location.ts';
import { type CatalogProperties, isSecretProperty } from './settings.ts';

/** Gives the storage properties for a file, its credentials among them. */
export type Access = (uri: string) => CatalogProperties;

type Operation = 'read' | 'write' | 'delete';
type Request<T> = (store: ObjectStore, key: string, signal: AbortSignal) => Promise<T>;

export interface TableStorageOptions {
  readonly stores: ObjectStorePool;
  readonly access: Access;
  /** Asks the catalog for new credentials. */
  renew(): Promise<Access>;
  /** Milliseconds for one file. */
  readonly timeout: number;
}

/** The files of one table, reached with the credentials that the catalog gave for it. Failures get `CATALOG_` codes. */
export class TableStorage {
  readonly #options: TableStorageOptions;
  #access: Access;

  constructor(options: TableStorageOptions) {
    this.#options = options;
    this.#access = options.access;
  }

  read(uri: string): Promise<Buffer> {
    return this.#call('read', uri, async (store, key, signal) => buffer(await store.get(key, signal)));
  }

  download(uri: string, path: string): Promise<void> {
    return this.#call('read', uri, async (store, key, signal) =>
      pipeline(await store.get(key, signal), createWriteStream(path, { mode: 0o600 }), { signal }),
    );
  }

  /** `content` is the bytes, or the path of a local file. */
  write(uri: string, content: Buffer | string): Promise<void> {
    return this.#call('write', uri, (store, key, signal) => store.put(key, content, signal));
  }

  async remove(uris: readonly string[]): Promise<void> {
    const remove: Request<void> = (store, key, signal) =>
      store.remove(key, signal).catch((error) => (store.statusOf(error) === 404 ? undefined : Promise.reject(error)));
    await pMap(uris, (uri) => this.#call('delete', uri, remove), { concurrency: REQUESTS_AT_ONCE });
  }

  /**
   * Credentials from the catalog can expire during a long batch, so a denied request is sent once more with new ones.
   */
  #call<T>(operation: Operation, uri: string, request: Request<T>): Promise<T> {
    return pRetry(() => this.#attempt(operation, uri, request), {
      retries: 1,
      minTimeout: 0,
      shouldRetry: async ({ error }) => {
        const isDenied = error instanceof FirnError && error.code === 'CATALOG_ACCESS_DENIED';
        if (isDenied) this.#access = await this.#options.renew();
        return isDenied;
      },
    });
  }

  async #attempt<T>(operation: Operation, uri: string, request: Request<T>): Promise<T> {
    const { stores, timeout } = this.#options;
    const properties = this.#access(uri);
    const failed = (status: number, reason: string | undefined) => {
      const secrets = Object.entries(properties).flatMap(([name, value]) => (isSecretProperty(name) ? value : []));
      return failure(status, `cannot ${operation} a file: ${reason}`, uri, secrets);
    };
    const location = locate(uri, properties);
    if (!location) throw failed(401, 'the catalog gave no credentials for it');

    let store: ObjectStore | undefined;
    try {
      const opened = await stores.get(location.bucket);
      store = opened;
      return await withDeadline(timeout, (signal) => request(opened, location.key, signal));
    } catch (error) {
      const { syscall, path, code } = error as NodeJS.ErrnoException;
      const isLocalDisk = syscall && (path || code === 'ENOSPC');
      if (isLocalDisk) throw asScratchError(error, path ?? uri);
      const status = store?.statusOf(error) ?? 0;
      if (status === 404 && operation === 'read') throw damaged(uri, 'is missing');
      throw failed(status, messageOf(error).split('\n')[0] || code);
    }
  }
}
