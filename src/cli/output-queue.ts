import { closeSync, mkdirSync, openSync, readSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { asScratchError } from '../core/error.ts';
import { print } from './shell.ts';

/** How many characters may wait in memory. */
const IN_MEMORY = 4 * 2 ** 20;

/**
 * Prints texts in order, and never makes their producer wait. What a slow reader, such as a pager, has not taken yet
 * waits in a file. So memory stays flat, and the producer does not hold a DuckDB file that the daemon needs.
 */
export class OutputQueue {
  readonly #folder: string;
  #printing = Promise.resolve();
  #charactersHeld = 0;
  #file: number | undefined;
  #fileSize = 0;

  constructor(folder: string) {
    this.#folder = folder;
  }

  add(text: string): void {
    const take = this.#charactersHeld > IN_MEMORY ? this.#holdInFile(text) : this.#holdInMemory(text);
    this.#printing = this.#printing.then(() => print(take()));
  }

  /** Resolves once all has been printed. */
  async end(): Promise<void> {
    await this.#printing;
    if (this.#file !== undefined) closeSync(this.#file);
  }

  #holdInMemory(text: string): () => string {
    this.#charactersHeld += text.length;
    return () => {
      this.#charactersHeld -= text.length;
      return text;
    };
  }

  #holdInFile(text: string): () => string {
    const [position, length] = [this.#fileSize, Buffer.byteLength(text)];
    const file = this.#append(text);
    this.#fileSize += length;
    return () => {
      const bytes = Buffer.alloc(length);
      readSync(file, bytes, 0, length, position);
      return bytes.toString();
    };
  }

  /** The file loses its name at once, so nothing is left of it however the process ends. */
  #append(text: string): number {
    const path = join(this.#folder, `output-${process.pid}`);
    try {
      if (this.#file === undefined) {
        mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
        this.#file = openSync(path, 'w+', 0o600);
        rmSync(path);
      }
      writeFileSync(this.#file, text);
      return this.#file;
    } catch (error) {
      throw asScratchError(error, path);
    }
  }
}
