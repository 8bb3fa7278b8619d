import { messageOf } from '../core/error.ts';
import { scrub } from '../core/secrets.ts';
import type { Bucket, StoredFile } from '../targets/snowflake/stage/stage.ts';
import { type StorageErrorCode, storageError } from './errors.ts';

/** A file's upload holds at most `PARTS_AT_ONCE` parts in memory. */
export const PART_BYTES = 8 * 1024 * 1024;
export const PARTS_AT_ONCE = 2;

/** One cloud's SDK, in the shape of a bucket. It throws the SDK's own errors. */
export interface Storage {
  readonly url: string;
  put(key: string, file: string, signal: AbortSignal): Promise<void>;
  list(prefix: string, signal: AbortSignal): Promise<StoredFile[]>;
  remove(keys: readonly string[], signal: AbortSignal): Promise<void>;
  abandonUploads?(prefix: string, test: (key: string) => boolean, signal: AbortSignal): Promise<void>;
  /** The HTTP status that an error amounts to. Undefined for one that may pass. */
  statusOf(error: unknown): number | undefined;
  close?(): void;
}

/** Gives every call a deadline, and every failure a code. */
export function guarded(storage: Storage, timeout: number): Bucket {
  let hasWorked = false;

  async function call<T>(verb: string, key: string, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const deadline = new AbortController();
    const timer = setTimeout(() => deadline.abort(), Math.min(timeout, 2 ** 31 - 1));
    // Not every SDK call heeds a signal.
    const late = new Promise<never>((_, reject) => {
      deadline.signal.onabort = () => reject(new Error(`no answer in ${timeout / 1000} s`));
    });
    try {
      const result = await Promise.race([late, work(deadline.signal)]);
      hasWorked = true;
      return result;
    } catch (error) {
      // The SDK's error is not kept as the cause, since it can hold the signed request.
      const reason = scrub(messageOf(error).split('\n')[0] || (error as Error).name);
      const code = codeOf(storage.statusOf(error), hasWorked);
      throw storageError(code, `Cannot ${verb}: ${reason}`, { place: storage.url + key });
    } finally {
      clearTimeout(timer);
    }
  }

  return {
    url: storage.url,
    put: (key, file) => call('upload a file', key, (signal) => storage.put(key, file, signal)),
    list: (prefix) => call('list the staged files', prefix, (signal) => storage.list(prefix, signal)),
    async remove(keys) {
      if (keys[0]) await call('remove staged files', keys[0], (signal) => storage.remove(keys, signal));
    },
    async abandonUploads(prefix, test) {
      const abandon = storage.abandonUploads;
      if (abandon) await call('abort unfinished uploads', prefix, (signal) => abandon(prefix, test, signal));
    },
    close: () => storage.close?.(),
  };
}

function codeOf(status: number | undefined, hasWorked: boolean): StorageErrorCode {
  // Credentials that have worked and now cannot be had are most likely a token service's outage.
  if (status === 401) return hasWorked ? 'STAGE_UNREACHABLE' : 'STAGE_ACCESS_DENIED';
  if (status === 403) return 'STAGE_ACCESS_DENIED';
  if (status === 404) return 'STAGE_NOT_FOUND';
  const isFinal = status !== undefined && status >= 300 && status < 500 && status !== 408 && status !== 429;
  return isFinal ? 'STAGE_REQUEST_REFUSED' : 'STAGE_UNREACHABLE';
}
