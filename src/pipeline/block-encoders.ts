import type { CopiedRows } from '../batch/unkeyed.ts';
import type { BlockEncoder, Codec } from '../core/copy-block.ts';
import type { Workers } from '../core/workers.ts';
import type { Binding } from '../schema/binding.ts';

/**
 * Names the encoder whose blocks can go into a staged file as they are. A block holds the file's id and was checked
 * against one version of the table, so a new file or a new binding gets a new encoder.
 */
export class BlockEncoders {
  readonly #workers: Workers;
  readonly #codec: Codec;
  readonly #known = new WeakMap<CopiedRows, { readonly binding: Binding; readonly encoder?: BlockEncoder }>();
  /** A source may keep an encoder for long, which must not keep a file's rows in memory. */
  readonly #files = new WeakMap<BlockEncoder, WeakRef<CopiedRows>>();

  constructor(workers: Workers, codec: Codec) {
    this.#workers = workers;
    this.#codec = codec;
  }

  /** Undefined if the table's rows need more than a worker can do. */
  of(rows: CopiedRows, binding: Binding): BlockEncoder | undefined {
    const known = this.#known.get(rows);
    if (known?.binding === binding) return known.encoder;
    const row = binding.plainRowFormat();
    const encoder = row && { workers: this.#workers, format: { ...row, before: rows.header, codec: this.#codec } };
    this.#known.set(rows, { binding, encoder });
    if (encoder) this.#files.set(encoder, new WeakRef(rows));
    return encoder;
  }

  /** The file for which the encoder was made, if that was under this binding. */
  fileOf(encoder: BlockEncoder, binding: Binding): CopiedRows | undefined {
    const rows = this.#files.get(encoder)?.deref();
    const known = rows && this.#known.get(rows);
    return known?.encoder === encoder && known.binding === binding ? rows : undefined;
  }
}
