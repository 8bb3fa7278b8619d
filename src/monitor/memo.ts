import { mkdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Log } from '../core/log.ts';

/**
 * A small JSON file under `firn.dir`, by which a process tells later ones what it has reported. Replication never
 * depends on it, so a file that cannot be read counts as absent, and a failure to write it is only logged.
 */
export class Memo<T> {
  readonly #path: string;
  readonly #log: Log;

  constructor({ dir, name }: { readonly dir: string; readonly name: string }, topic: string, log: Log) {
    this.#path = join(dir, '.control', `${name}.${topic}.json`);
    this.#log = log;
  }

  read(): Promise<T | null> {
    return readFile(this.#path, 'utf8')
      .then(JSON.parse)
      .catch(() => null);
  }

  /** Null removes the file. */
  async write(content: T | null): Promise<void> {
    const draft = `${this.#path}.${process.pid}`;
    try {
      if (content === null) return await rm(this.#path, { force: true });
      await mkdir(dirname(this.#path), { recursive: true, mode: 0o700 });
      await writeFile(draft, JSON.stringify(content), { mode: 0o600 });
      await rename(draft, this.#path);
    } catch (error) {
      this.#log.debug({ error }, `${this.#path} could not be written`);
    }
  }
}
