import { createWriteStream } from 'node:fs';
import type { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { mapConcurrent } from '../../core/concurrency.ts';
import { asScratchError, messageOf } from '../../core/error.ts';
import { icebergError } from './errors.ts';
import { damaged, failure, LANES } from './failure.ts';
import { type CatalogProperties, isSecretProperty } from './settings.ts';

/** One kind of object store. It throws its SDK's own errors. */
export interface Store {
  get(uri: string, signal: AbortSignal): Promise<Readable>;
  /** `content` is the bytes, or a local file's path. */
  put(uri: string, content: Buffer | string, signal: AbortSignal): Promise<unknown>;
  remove(uri: string, signal: AbortSignal): Promise<unknown>;
  /** The HTTP status that an error amounts to; 0 for one that may pass. */
  statusOf(error: unknown): number;
}

async function storeOf(uri: string, properties: CatalogProperties): Promise<Store> {
  if (/^s3[an]?:\/\//.test(uri)) return (await import('./s3.ts')).s3Store(properties);
  if (/^(abfs|wasb)s?:\/\//.test(uri)) return (await import('./azure.ts')).azureStore(properties);
  if (uri.startsWith('gs://')) return (await import('./gcs.ts')).gcsStore(properties);
  throw icebergError('CATALOG_REFUSED', 'the catalog keeps its tables in a kind of storage that firn cannot reach', {
    place: uri,
    fix: 'Use a catalog on S3, Azure Storage or Google Cloud Storage.',
  });
}

/** The properties with which a file is reached. */
export type Access = (uri: string) => CatalogProperties;

/** The files of one table, reached with the credentials that the catalog gave for it. */
export class Storage {
  readonly #renew: () => Promise<Access>;
  readonly #timeout: number;
  #access: Access;

  /** `renew` asks the catalog again. */
  constructor(access: Access, renew: () => Promise<Access>, timeout: number) {
    this.#access = access;
    this.#renew = renew;
    this.#timeout = timeout;
  }

  read(uri: string): Promise<Buffer> {
    return this.#call('read', uri, async (store, signal) => buffer(await store.get(uri, signal)));
  }

  download(uri: string, path: string): Promise<void> {
    return this.#call('read', uri, async (store, signal) =>
      pipeline(await store.get(uri, signal), createWriteStream(path, { mode: 0o600 }), { signal }),
    );
  }

  async write(uri: string, content: Buffer | string): Promise<void> {
    await this.#call('write', uri, (store, signal) => store.put(uri, content, signal));
  }

  async remove(uris: readonly string[]): Promise<void> {
    await mapConcurrent(uris, LANES, (uri) =>
      this.#call('delete', uri, (store, signal) =>
        store.remove(uri, signal).catch((error) => (store.statusOf(error) === 404 ? undefined : Promise.reject(error))),
      ),
    );
  }

  async #call<T>(verb: string, uri: string, work: (store: Store, signal: AbortSignal) => Promise<T>): Promise<T> {
    for (let renewed = false; ; renewed = true) {
      const properties = this.#access(uri);
      const store = await storeOf(uri, properties);
      const signal = AbortSignal.timeout(Math.min(this.#timeout, 2 ** 31 - 1));
      try {
        return await work(store, signal);
      } catch (error) {
        const { syscall, path, code } = error as NodeJS.ErrnoException;
        if (syscall && (path || code === 'ENOSPC')) throw asScratchError(error, path ?? uri);
        const status = store.statusOf(error);
        if (status === 404 && verb === 'read') throw damaged(uri, 'is missing');
        // Credentials that the catalog hands out can lapse in the middle of a long batch.
        if ((status === 401 || status === 403) && !renewed) {
          this.#access = await this.#renew();
          continue;
        }
        const secrets = Object.entries(properties).flatMap(([name, value]) => (isSecretProperty(name) ? value : []));
        const reason = signal.aborted ? `no answer in ${this.#timeout / 1000} s` : messageOf(error).split('\n')[0];
        throw failure(status, `cannot ${verb} a file: ${reason || code}`, uri, secrets);
      }
    }
  }
}
