import pMap from 'p-map';
import { messageOf } from '../core/error.ts';
import { scrub } from '../core/secrets.ts';
import { type StorageErrorCode, storageError } from './errors.ts';
import { type ObjectStore, type StoredFile, withDeadline } from './object-store.ts';

const REMOVALS = { concurrency: 16 };

/** An object store as a stage uses it: every call has a deadline, and every failure has a `STAGE_` code. */
export class Bucket {
  /** Its root as Snowflake spells it, with the final slash. */
  readonly url: string;
  readonly #store: ObjectStore;
  readonly #timeout: number;
  #hasWorked = false;

  /** `timeout` is in milliseconds, for one upload, listing or removal. */
  constructor(store: ObjectStore, timeout: number) {
    this.url = store.url;
    this.#store = store;
    this.#timeout = timeout;
  }

  /** Uploads a local file. The service checks a checksum of every part, and shows no file until it has them all. */
  put(key: string, file: string): Promise<void> {
    return this.#call('upload a file', key, (signal) => this.#store.put(key, file, signal));
  }

  list(prefix: string): Promise<StoredFile[]> {
    return this.#call('list the staged files', prefix, (signal) => this.#store.list(prefix, signal));
  }

  /** Removes files, and the folders that this leaves empty. A key that is already gone is no error. */
  async remove(keys: readonly string[]): Promise<void> {
    if (!keys[0]) return;
    const folders = new Set(keys.flatMap((key) => /^(.+)\/[^/]*$/.exec(key)?.[1] ?? []));
    await this.#call('remove staged files', keys[0], async (signal) => {
      await pMap(keys, (key) => this.#store.remove(key, signal), REMOVALS);
      await pMap(folders, (folder) => this.#store.removeFolder?.(folder, signal), REMOVALS);
    });
  }

  /** Discards the parts of unfinished uploads whose key passes `test`, where the service would keep them for ever. */
  async abandonUploads(prefix: string, test: (key: string) => boolean): Promise<void> {
    const abandon = this.#store.abandonUploads;
    if (abandon) await this.#call('abort unfinished uploads', prefix, (signal) => abandon(prefix, test, signal));
  }

  close(): void {
    this.#store.close?.();
  }

  async #call<T>(action: string, key: string, request: (signal: AbortSignal) => Promise<T>): Promise<T> {
    try {
      const result = await withDeadline(this.#timeout, request);
      this.#hasWorked = true;
      return result;
    } catch (error) {
      // The SDK's error is not kept as the cause, since it can hold the signed request.
      const reason = scrub(messageOf(error).split('\n')[0] || (error as Error).name);
      const code = codeOf(this.#store.statusOf(error), this.#hasWorked);
      throw storageError(code, `Cannot ${action}: ${reason}`, { place: this.url + key });
    }
  }
}

function codeOf(status: number | undefined, hasWorked: boolean): StorageErrorCode {
  // Credentials that have worked and now cannot be had are most likely a token service's outage.
  if (status === 401) return hasWorked ? 'STAGE_UNREACHABLE' : 'STAGE_ACCESS_DENIED';
  if (status === 403) return 'STAGE_ACCESS_DENIED';
  if (status === 404) return 'STAGE_NOT_FOUND';
  const isFinal = status !== undefined && status >= 300 && status < 500 && status !== 408 && status !== 429;
  return isFinal ? 'STAGE_REQUEST_REFUSED' : 'STAGE_UNREACHABLE';
}
