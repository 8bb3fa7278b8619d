import pMap from 'p-map';
import type { FileCache } from './cache.ts';
import { LANES } from './failure.ts';
import type { TableFile } from './manifest.ts';
import { type Edit, type Proposal, propose } from './snapshot.ts';
import type { TableStorage } from './storage.ts';
import type { IcebergTable } from './table.ts';

/**
 * The files that one piece of work puts in the storage. When it ends, however it ends, those are deleted that no request
 * has named, or only requests that were refused. After a request that failed they may be in a table, and so they stay.
 */
export class Uploads {
  readonly #cache: FileCache;
  /** By URI, the files that nothing can refer to. */
  readonly #loose = new Map<string, TableStorage>();

  static async during<T>(cache: FileCache, work: (uploads: Uploads) => Promise<T>): Promise<T> {
    const uploads = new Uploads(cache);
    try {
      return await work(uploads);
    } finally {
      // A file that is left behind does no harm, and must not hide how the work ended.
      await uploads.#sweep().catch(() => {});
    }
  }

  private constructor(cache: FileCache) {
    this.#cache = cache;
  }

  /** Passes over files that are in the storage already, which other work may have committed. */
  async add({ storage }: IcebergTable, files: readonly TableFile[]): Promise<void> {
    for (const { file_path: uri } of files) if (this.#cache.isDraft(uri)) this.#loose.set(uri, storage);
    await this.#cache.upload(storage, files);
  }

  async propose(table: IcebergTable, edit: Edit, now: number): Promise<Proposal> {
    await this.add(table, edit.adds);
    return propose(table, edit, now, (uri, bytes) => {
      this.#loose.set(uri, table.storage);
      return table.storage.write(uri, bytes);
    });
  }

  /** `request` names `uris`. It gives null only if it is known to have changed nothing. */
  async send<T>(uris: readonly string[], request: () => Promise<T | null>): Promise<T | null> {
    const named = new Set(uris);
    const taken = [...this.#loose].filter(([uri]) => named.has(uri));
    for (const [uri] of taken) this.#loose.delete(uri);
    const result = await request();
    if (result === null) for (const [uri, storage] of taken) this.#loose.set(uri, storage);
    return result;
  }

  async #sweep(): Promise<void> {
    await this.#cache.forget([...this.#loose.keys()].map((uri) => ({ file_path: uri })));
    await pMap(this.#loose, ([uri, storage]) => storage.remove([uri]), { concurrency: LANES });
  }
}
