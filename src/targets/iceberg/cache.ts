import { mkdir, readdir, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { isAlive } from '../../config/process.ts';
import { mapConcurrent } from '../../core/concurrency.ts';
import { asScratchError } from '../../core/error.ts';
import { damaged, REQUESTS_AT_ONCE } from './failure.ts';
import type { TableFile } from './manifest.ts';
import type { TableStorage } from './storage.ts';

/**
 * Starts the name of each folder of this process. The id is not enough: in a container, a dead process had the same.
 */
const THIS_PROCESS = `${process.pid}-${Math.round(performance.timeOrigin)}-`;

function isAbandoned(folder: string): boolean {
  const pid = Number(/^(\d+)-/.exec(folder)?.[1]);
  if (Number.isNaN(pid) || folder.startsWith(THIS_PROCESS)) return false;
  return pid === process.pid || !isAlive(pid);
}

/** Local copies of table files, which never change. Each cache has a folder of its own, since DuckDB reads by path. */
export class FileCache {
  readonly folder: string;
  readonly #root: string;
  readonly #limit: number;
  /** By URI, the least recently used first. */
  readonly #cached = new Map<string, { readonly path: string; readonly bytes: number }>();
  /** By URI, the paths of drafts: files that were written locally, and are not uploaded yet. */
  readonly #drafts = new Map<string, string>();
  #count = 0;
  #isOpen = false;

  constructor(root: string, id: string, limit: number) {
    this.#root = root;
    this.#limit = limit;
    this.folder = join(root, THIS_PROCESS + id);
  }

  /** Makes the folder, and removes those of processes that have died. */
  async open(): Promise<void> {
    if (this.#isOpen) return;
    try {
      await mkdir(this.folder, { recursive: true, mode: 0o700 });
      for (const name of await readdir(this.#root)) {
        if (isAbandoned(name)) await rm(join(this.#root, name), { recursive: true, force: true });
      }
      this.#isOpen = true;
    } catch (error) {
      throw asScratchError(error, this.#root);
    }
  }

  /** The path at which to write the file that will be `uri`. It is kept until it is uploaded, or until `dropDrafts`. */
  draft(uri: string): string {
    const path = this.#newPath();
    this.#drafts.set(uri, path);
    return path;
  }

  isDraft(uri: string): boolean {
    return this.#drafts.has(uri);
  }

  /** Uploads the drafts among `files`. */
  async upload(storage: TableStorage, files: readonly TableFile[]): Promise<void> {
    await mapConcurrent(files, REQUESTS_AT_ONCE, async ({ file_path: uri, file_size_in_bytes: bytes }) => {
      const path = this.#drafts.get(uri);
      if (!path) return;
      await storage.write(uri, path);
      this.#drafts.delete(uri);
      this.#cached.set(uri, { path, bytes });
    });
  }

  /** Downloads what is not cached. The paths are valid until the next `trim`. `examine` checks each download first. */
  fetch(storage: TableStorage, files: readonly TableFile[], examine: (path: string, file: TableFile) => Promise<void>) {
    return mapConcurrent(files, REQUESTS_AT_ONCE, async (file) => {
      const { file_path: uri, file_size_in_bytes: bytes } = file;
      const [draft, cached] = [this.#drafts.get(uri), this.#cached.get(uri)];
      if (draft) return draft;
      const path = cached?.path ?? this.#newPath();
      this.#cached.delete(uri);
      this.#cached.set(uri, { path, bytes });
      if (cached) return path;
      try {
        await storage.download(uri, path);
        const { size } = await stat(path);
        if (size !== bytes) throw damaged(uri, `has ${size} bytes in place of ${bytes}`);
        await examine(path, file);
        return path;
      } catch (error) {
        await this.forget([file]);
        throw error;
      }
    });
  }

  async dropDrafts(): Promise<void> {
    for (const path of this.#drafts.values()) await rm(path, { force: true });
    this.#drafts.clear();
  }

  async forget(files: readonly Pick<TableFile, 'file_path'>[]): Promise<void> {
    for (const { file_path: uri } of files) {
      const path = this.#cached.get(uri)?.path;
      this.#cached.delete(uri);
      if (path) await rm(path, { force: true });
    }
  }

  /** Evicts the least recently used files until the rest and `wanted` fit in the limit. It evicts none of `wanted`. */
  async trim(wanted: readonly TableFile[] = []): Promise<void> {
    const sizes = new Map(wanted.map((file) => [file.file_path, file.file_size_in_bytes]));
    const others = [...this.#cached].filter(([uri]) => !sizes.has(uri));
    let total = [...sizes.values(), ...others.map(([, { bytes }]) => bytes)].reduce((sum, bytes) => sum + bytes, 0);
    for (const [uri, { bytes }] of others) {
      if (total <= this.#limit) return;
      await this.forget([{ file_path: uri }]);
      total -= bytes;
    }
  }

  async close(): Promise<void> {
    this.#cached.clear();
    if (!this.#isOpen) return;
    this.#isOpen = false;
    await rm(this.folder, { recursive: true, force: true });
  }

  #newPath(): string {
    return join(this.folder, `${this.#count++}.parquet`);
  }
}
