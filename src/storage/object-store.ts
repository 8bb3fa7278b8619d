import type { Readable } from 'node:stream';

/** An upload holds at most `PARTS_AT_ONCE` parts in memory. */
export const PART_BYTES = 8 * 1024 * 1024;
export const PARTS_AT_ONCE = 2;

export interface StoredFile {
  readonly key: string;
  /** Milliseconds since 1970. */
  readonly modifiedAt: number;
}

/**
 * One bucket of S3 or Google Cloud Storage, or one container of Azure Storage. Keys start at its root.
 *
 * It throws its SDK's own errors. Each caller gives them its own error codes, by `statusOf`.
 */
export interface ObjectStore {
  /** Its root as Snowflake spells it, with the final slash. */
  readonly url: string;
  get(key: string, signal: AbortSignal): Promise<Readable>;
  /** `content` is the bytes, or the path of a local file. The object appears only once all of it has arrived. */
  put(key: string, content: Buffer | string, signal: AbortSignal): Promise<void>;
  list(prefix: string, signal: AbortSignal): Promise<StoredFile[]>;
  /** A key that is already gone is no error. */
  remove(key: string, signal: AbortSignal): Promise<void>;
  /** Removes a folder if it is empty. Only for a service whose folders outlive their files. */
  removeFolder?(folder: string, signal: AbortSignal): Promise<void>;
  /** Discards the parts of unfinished uploads whose key passes `test`. Only for a service that would keep them. */
  abandonUploads?(prefix: string, test: (key: string) => boolean, signal: AbortSignal): Promise<void>;
  /** The HTTP status that an error amounts to. Undefined if there was no answer, or if a retry may succeed. */
  statusOf(error: unknown): number | undefined;
  close?(): void;
}

/** Runs a request that must end within `timeout` milliseconds. It also gives up on a call that ignores the signal. */
export async function withDeadline<T>(timeout: number, request: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const deadline = new AbortController();
  const timer = setTimeout(() => deadline.abort(), Math.min(timeout, 2 ** 31 - 1));
  const expired = new Promise<never>((_, reject) => {
    deadline.signal.onabort = () => reject(new Error(`no answer in ${timeout / 1000} s`));
  });
  try {
    return await Promise.race([expired, request(deadline.signal)]);
  } finally {
    clearTimeout(timer);
  }
}
