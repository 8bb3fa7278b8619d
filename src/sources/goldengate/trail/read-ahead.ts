import { copyShared } from '../../../core/bytes.ts';
import type { Workers } from '../../../core/workers.ts';
import type { RecordSettings } from '../../formats/record.ts';
import type { OpenFile } from './format-reader.ts';

/** With less than this to read in one file, a lone worker saves no time and takes a sixth more CPU. */
const BACKLOG_BYTES = 4 << 20;
/** Each can start a thread, and the main thread cannot take changes from more workers than this. */
const CHUNKS_AHEAD = 4;
/** A lone worker has little time to spare. With this many it goes on while a batch is sealed, which saves a tenth. */
const CHUNKS_AHEAD_OF_LONE_WORKER = 64;
/** A chunk of a gzip file can be very large. */
const MOST_HELD_BYTES = 32 << 20;
/** A table with fewer records in a chunk is not worth describing to a worker. */
const BUSY_RECORDS = 16;

/** The workers, and the settings that they need to decode a record as the main thread would. */
export interface ThreadSettings extends Pick<RecordSettings, 'timeZone' | 'placeholder' | 'schemaless'> {
  readonly workers: Workers;
}

/** A lone worker shares two cores with the main thread and the target, so only some formats gain from it. */
export const hasSeveralThreads = (workers: Workers): boolean => workers.threads >= 2;

/** Has a worker decode a chunk. */
export type Predecode<Predecoded> = (bytes: Buffer) => Promise<Predecoded>;

/** Undefined if a worker can do nothing for these tables. */
type PredecodeOf<Table, Predecoded> = (busy: readonly Table[]) => Predecode<Predecoded> | undefined;

interface Chunk<Predecoded> {
  readonly bytes: Buffer;
  readonly predecoded: Predecoded;
}

/**
 * Gives a file's content in order. In a backlog, worker threads decode the next chunks meanwhile. Near the end of a
 * file that grows, it only passes reads on.
 */
export class ReadAhead<Table, Predecoded> {
  readonly #file: OpenFile;
  readonly #chunksAhead: number;
  readonly #predecodeOf: PredecodeOf<Table, Predecoded>;
  readonly #ahead: Promise<Chunk<Predecoded>>[] = [];
  /** The changes of each table since the last `read`. */
  readonly #counts = new Map<Table, number>();
  /** The memory of chunks that are done with. */
  readonly #spares: ArrayBufferLike[] = [];
  /** The chunk that `read` gave last, if it was read ahead. */
  #current: Chunk<Predecoded> | undefined;
  /** The memory of that chunk and of those ahead. */
  #heldBytes = 0;
  #bytesSincePause = 0;

  constructor(file: OpenFile, workers: Workers, predecodeOf: PredecodeOf<Table, Predecoded>) {
    this.#file = file;
    this.#chunksAhead = hasSeveralThreads(workers) ? CHUNKS_AHEAD : CHUNKS_AHEAD_OF_LONE_WORKER;
    this.#predecodeOf = predecodeOf;
  }

  /** What has been decoded of the chunk that `read` gave last. */
  get predecoded(): Predecoded | undefined {
    return this.#current?.predecoded;
  }

  /** Takes the table of each record, to find those that the next chunks are likely to be about. */
  count(table: Table): void {
    this.#counts.set(table, (this.#counts.get(table) ?? 0) + 1);
  }

  /** As in `FileContent`. */
  async read(): Promise<Buffer | null> {
    const predecode = this.#isBacklog() && this.#predecodeOfBusyTables();
    this.#counts.clear();
    this.#releaseCurrent();
    if (predecode) await this.#readAhead(predecode);
    this.#current = await this.#ahead.shift();
    return this.#current ? this.#current.bytes : this.#readContent();
  }

  /** The size alone can miss a backlog, as the file may be compressed, or may have grown since it was opened. */
  #isBacklog(): boolean {
    const { size, buffer } = this.#file;
    return this.#bytesSincePause + Math.max(0, size - buffer.content.file.offset) > BACKLOG_BYTES;
  }

  #predecodeOfBusyTables(): Predecode<Predecoded> | undefined {
    const busy = [...this.#counts].filter(([, count]) => count >= BUSY_RECORDS).map(([table]) => table);
    return busy.length > 0 ? this.#predecodeOf(busy) : undefined;
  }

  async #readAhead(predecode: Predecode<Predecoded>): Promise<void> {
    try {
      while (this.#ahead.length < this.#chunksAhead && this.#heldBytes < MOST_HELD_BYTES) {
        const bytes = await this.#readContent();
        if (!bytes) return;
        const kept = this.#keep(bytes);
        this.#enqueue(predecode(kept).then((predecoded) => ({ bytes: kept, predecoded })));
      }
    } catch (error) {
      this.#enqueue(Promise.reject(error));
    }
  }

  async #readContent(): Promise<Buffer | null> {
    const bytes = await this.#file.buffer.content.read();
    this.#bytesSincePause = bytes ? this.#bytesSincePause + bytes.length : 0;
    return bytes;
  }

  /** A failure is thrown in its turn, after the records before it, or never if the scan ends first. */
  #enqueue(chunk: Promise<Chunk<Predecoded>>): void {
    chunk.catch(() => {});
    this.#ahead.push(chunk);
  }

  /** Copies the bytes to memory that is shared with the workers, so that sending them copies nothing. */
  #keep(bytes: Buffer): Buffer {
    const spare = this.#spares.pop();
    const memory = spare && spare.byteLength >= bytes.length ? spare : new SharedArrayBuffer(bytes.length);
    const kept = Buffer.from(memory, 0, bytes.length);
    copyShared(bytes, kept, 0);
    this.#heldBytes += memory.byteLength;
    return kept;
  }

  #releaseCurrent(): void {
    const memory = this.#current?.bytes.buffer;
    if (!memory) return;
    this.#current = undefined;
    this.#heldBytes -= memory.byteLength;
    this.#spares.push(memory);
  }
}
