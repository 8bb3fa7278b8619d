import type { BlockEncoder, BlockFormat, CopiedChunk, CopyBlock, EncodedBlock } from '../../core/copy-block.ts';
import type { Change } from '../../core/event.ts';
import type { Table } from '../../core/table.ts';
import type { Job } from '../../core/workers.ts';

/** Whole rows as the server sent them. Two such runs of bytes, joined, are whole rows too. */
export interface RawRows {
  readonly bytes: Buffer;
  readonly count: number;
  /** Where the last row starts in `bytes`. */
  readonly lastStart: number;
}

/** Gives undefined for rows that it cannot encode as they are. `Layout` is what its source knows of the columns. */
export type EncodeJob<Layout> = Job<
  { readonly bytes: Uint8Array; readonly layout: Layout; readonly format: BlockFormat },
  EncodedBlock | undefined
>;

/** How to read one table's `RawRows`. */
export interface RawFormat<Layout> extends Pick<CopyBlock, 'table' | 'transaction' | 'file'> {
  /** On the main thread. It may change `bytes`. */
  decode(bytes: Buffer, table: Table): Change[];
  /** On a worker thread. Absent if only the main thread can decode this table. */
  readonly encoding?: { readonly job: EncodeJob<Layout>; readonly layout: Layout };
}

/** A read is sent in blocks only past this size. */
const SMALL_READ_BYTES = 64 * 1024;
/** A read that never fills a block starts no thread, which would cost more than decoding it. */
const BLOCK_BYTES = 1024 * 1024;
/** Blocks that are read ahead for each thread: the one that it works on, its next, and those being compressed. */
const BLOCKS_PER_THREAD = 4;

/**
 * Turns what a server sends for a copy into chunks of events, in the same order. Once the batch has named an encoder,
 * the next few blocks are on worker threads while the main thread reads on. Each chunk ends with an ordinary change,
 * from which a copy in slices learns the last key that it has passed.
 */
export async function* copiedChunks<Layout>(
  pieces: AsyncIterable<RawRows>,
  format: RawFormat<Layout>,
): AsyncGenerator<CopiedChunk> {
  const blocks = new BlockMaker(format);
  const ahead: Promise<CopiedChunk>[] = [];
  let bytesRead = 0;
  for await (const piece of pieces) {
    bytesRead += piece.bytes.length;
    if (!format.encoding || bytesRead <= SMALL_READ_BYTES) yield format.decode(piece.bytes, format.table);
    else if (blocks.add(piece)) ahead.push(blocks.take());
    while (ahead.length > blocks.threads * BLOCKS_PER_THREAD) yield await (ahead.shift() as Promise<CopiedChunk>);
  }
  if (!blocks.isEmpty) ahead.push(blocks.take());
  for (const chunk of ahead) yield await chunk;
}

class BlockMaker<Layout> {
  readonly #format: RawFormat<Layout>;
  #encoder: BlockEncoder | undefined;
  #pieces: RawRows[] = [];
  #bytes = 0;
  #hasFilledBlock = false;

  constructor(format: RawFormat<Layout>) {
    this.#format = format;
  }

  get threads(): number {
    return this.#encoder?.workers.threads ?? 0;
  }

  get isEmpty(): boolean {
    return this.#pieces.length === 0;
  }

  /** Says whether to `take` a block now. Only a block for a worker is worth waiting for. */
  add(piece: RawRows): boolean {
    this.#pieces.push(piece);
    this.#bytes += piece.bytes.length;
    const isFull = this.#bytes >= BLOCK_BYTES;
    this.#hasFilledBlock ||= isFull;
    return isFull || !this.#encoder;
  }

  take(): Promise<CopiedChunk> {
    const chunk = this.#chunkOf(this.#pieces);
    this.#pieces = [];
    this.#bytes = 0;
    // A failure is thrown in its turn, or never if the read is abandoned first.
    chunk.catch(() => {});
    return chunk;
  }

  async #chunkOf(pieces: readonly RawRows[]): Promise<CopiedChunk> {
    const { table, transaction, file, decode } = this.#format;
    const { bytes, lastStart } = pieces.at(-1) as RawRows;
    const lastRow = decode(bytes.subarray(lastStart), table);
    const parts = [...pieces.slice(0, -1).map((piece) => piece.bytes), bytes.subarray(0, lastStart)];
    const count = pieces.reduce((sum, piece) => sum + piece.count, 0) - 1;
    if (count === 0) return lastRow;
    const block: CopyBlock = {
      kind: 'copyBlock',
      table,
      transaction,
      file,
      offset: null,
      count,
      rows: (as) => parts.flatMap((part) => decode(part, as)),
      encoded: await this.#encode(parts),
      encodeNextWith: (encoder) => {
        this.#encoder = encoder;
      },
    };
    return [block, ...lastRow];
  }

  /** The worker gets a copy of the bytes, as the main thread needs them if it cannot use the result. */
  async #encode(parts: readonly Buffer[]): Promise<CopyBlock['encoded']> {
    const [encoder, { encoding }] = [this.#encoder, this.#format];
    if (!encoder || !encoding || !this.#hasFilledBlock) return undefined;
    const bytes = Buffer.allocUnsafeSlow(parts.reduce((sum, part) => sum + part.length, 0));
    let at = 0;
    for (const part of parts) at += part.copy(bytes, at);
    const input = { bytes, layout: encoding.layout, format: encoder.format };
    const block = await encoder.workers.run(encoding.job, input, [bytes.buffer]);
    return block && { by: encoder, block };
  }
}
