import type { CopiedRows } from '../batch/unkeyed.ts';
import type { BlockEncoder, Encoding } from '../core/copy-block.ts';
import type { Workers } from '../core/workers.ts';
import type { Binding } from '../schema/binding.ts';

/**
 * Names the encoder whose blocks can go into a staged file as they are. A block holds the file's id and was checked
 * against one version of the table, so there is one encoder for each id and binding. It serves that id in any batch.
 */
export class BlockEncoders {
  readonly #workers: Workers;
  readonly #encoding: Encoding;
  readonly #known = new WeakMap<Binding, Map<number, BlockEncoder | undefined>>();

  constructor(workers: Workers, encoding: Encoding) {
    this.#workers = workers;
    this.#encoding = encoding;
  }

  /** Undefined if the table's rows need more than a worker can do. */
  of(file: CopiedRows, binding: Binding): BlockEncoder | undefined {
    const byId = this.#known.get(binding) ?? new Map<number, BlockEncoder | undefined>();
    this.#known.set(binding, byId);
    if (!byId.has(file.id)) {
      const row = binding.plainRowFormat();
      const format = row && { ...row, before: file.header, encoding: this.#encoding };
      byId.set(file.id, format && { workers: this.#workers, format });
    }
    return byId.get(file.id);
  }
}
