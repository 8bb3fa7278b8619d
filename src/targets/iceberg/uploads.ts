import pMap from 'p-map';
import type { FileCache } from './cache.ts';
import { REQUESTS_AT_ONCE } from './failure.ts';
import type { TableFile } from './manifest.ts';
import { type Edit, type Proposal, propose } from './snapshot.ts';
import type { TableStorage } from './storage.ts';
import type { IcebergTable } from './table.ts';

/**
 * Tracks the files that one piece of work uploads, and deletes the unused ones when it ends. A file is unused if no
 * commit has named it, or only commits that were refused. A commit that failed may have taken effect, so its files
 * stay.
 */
export class Uploads {
  readonly #cache: FileCache;
  /** By URI, the uploaded files that no table can refer to. */
  readonly #unused = new Map<string, TableStorage>();

  static async during<T>(cache: FileCache, work: (uploads: Uploads) => Promise<T>): Promise<T> {
    const uploads = new Uploads(cache);
    try {
      return await work(uploads);
    } finally {
      // A file that is left behind does no harm, and must not hide how the work ended.
      await uploads.#deleteUnused().catch(() => {});
    }
  }

  private constructor(cache: FileCache) {
    this.#cache = cache;
  }

  /**
   * Uploads the drafts among `files`. The others are in the storage already, and other work may have committed them.
   */
  async add({ storage }: IcebergTable, files: readonly TableFile[]): Promise<void> {
    for (const { file_path: uri } of files) if (this.#cache.isDraft(uri)) this.#unused.set(uri, storage);
    await this.#cache.upload(storage, files);
  }

  async propose(table: IcebergTable, edit: Edit, now: number): Promise<Proposal> {
    await this.add(table, edit.adds);
    return propose(table, edit, now, (uri, bytes) => {
      this.#unused.set(uri, table.storage);
      return table.storage.write(uri, bytes);
    });
  }

  /** Sends a commit that refers to `uris`. `request` must return null only if it is known to have changed nothing. */
  async send<T>(uris: readonly string[], request: () => Promise<T | null>): Promise<T | null> {
    const named = new Set(uris);
    const committed = [...this.#unused].filter(([uri]) => named.has(uri));
    for (const [uri] of committed) this.#unused.delete(uri);
    const result = await request();
    if (result === null) for (const [uri, storage] of committed) this.#unused.set(uri, storage);
    return result;
  }

  async #deleteUnused(): Promise<void> {
    await this.#cache.forget([...this.#unused.keys()].map((uri) => ({ file_path: uri })));
    await pMap(this.#unused, ([uri, storage]) => storage.remove([uri]), { concurrency: REQUESTS_AT_ONCE });
  }
}
