import type { SourceName } from '../../../core/table.ts';
import type { Workers } from '../../../core/workers.ts';
import type { JsonDecoder } from '../../formats/json-decoder.ts';
import type { DecodedRecord, RecordSettings } from '../../formats/record.ts';
import { PredecodedDebezium, predecodeDebeziumJob } from './debezium-predecoded.ts';
import type { FileContent } from './file-content.ts';
import { type Predecoded, PredecodedGoldenGate } from './predecoded.ts';
import { predecodeJob } from './predecoder.ts';

/** Reading ahead begins after this much has come without a pause. Less is not worth starting a thread for. */
const BACKLOG_BYTES = 4 << 20;
/** With this much in hand, a worker goes on while the main thread seals a batch. That saves a tenth of a backlog's time. */
const AHEAD_BYTES = 32 << 20;
/** A table with fewer records in a chunk is not worth describing to a worker. */
const BUSY_RECORDS = 16;

export interface ThreadSettings extends Pick<RecordSettings, 'timeZone' | 'placeholder' | 'schemaless'> {
  readonly workers: Workers;
}

/** Has a worker decode a chunk. */
type Predecode = (bytes: Buffer) => Promise<Predecoded>;

interface Chunk {
  readonly bytes: Buffer;
  readonly predecoded: Predecoded;
}

/**
 * Gives a file's content in order. In a backlog, a worker thread decodes the next chunks meanwhile,
 * which halves what reading costs the main thread. Near the end of a file that grows, it only passes reads on.
 */
export class ReadAhead {
  readonly #content: FileContent;
  readonly #decoder: JsonDecoder;
  readonly #settings: ThreadSettings;
  readonly #ahead: Promise<Chunk>[] = [];
  /** The changes of each table since the last `read`. */
  readonly #counts = new Map<SourceName, number>();
  /** The memory of chunks that are done with. */
  readonly #spares: ArrayBufferLike[] = [];
  /** The chunk that `read` gave last, if it was read ahead. */
  #current: Chunk | undefined;
  /** The memory of that chunk and of those ahead. */
  #heldBytes = 0;
  #bytesSincePause = 0;
  /** Of the last record. */
  #isDebezium = false;

  constructor(content: FileContent, decoder: JsonDecoder, settings: ThreadSettings) {
    this.#content = content;
    this.#decoder = decoder;
    this.#settings = settings;
  }

  /** What has been decoded of the chunk that `read` gave last. */
  get predecoded(): Predecoded | undefined {
    return this.#current?.predecoded;
  }

  /** Takes each record that is on one line, to find the tables that the next chunks are likely to be about. */
  count({ table, connectorName }: DecodedRecord): void {
    if (!table) return;
    this.#counts.set(table, (this.#counts.get(table) ?? 0) + 1);
    this.#isDebezium = connectorName !== undefined;
  }

  /** As in `FileContent`. */
  async read(): Promise<Buffer | null> {
    const predecode = this.#bytesSincePause > BACKLOG_BYTES && this.#predecodeOfBusyTables();
    this.#counts.clear();
    this.#releaseCurrent();
    if (predecode) await this.#readAhead(predecode);
    this.#current = await this.#ahead.shift();
    return this.#current ? this.#current.bytes : this.#readContent();
  }

  /** Undefined if no table is both busy and settled. */
  #predecodeOfBusyTables(): Predecode | undefined {
    const busy = [...this.#counts].flatMap(([name, count]) => (count >= BUSY_RECORDS ? name : []));
    return this.#isDebezium ? this.#debezium(busy) : this.#goldenGate(busy);
  }

  #goldenGate(names: readonly SourceName[]): Predecode | undefined {
    const { workers, timeZone } = this.#settings;
    const tables = names.flatMap((name) => this.#decoder.settled(name) ?? []);
    if (tables.length === 0) return undefined;
    return async (bytes) =>
      new PredecodedGoldenGate(bytes, tables, await workers.run(predecodeJob, { bytes, tables, timeZone }));
  }

  #debezium(names: readonly SourceName[]): Predecode | undefined {
    const { workers, placeholder, schemaless } = this.#settings;
    const described = names.flatMap((name) => this.#decoder.describeDebezium(name) ?? []);
    // Decoding these records is most of the work, so a lone worker would only take the main thread's place.
    if (described.length === 0 || workers.threads < 2) return undefined;
    const input = { tables: described.map(({ settled }) => settled), placeholder, schemaless };
    return async (bytes) =>
      new PredecodedDebezium(described, await workers.run(predecodeDebeziumJob, { ...input, bytes }));
  }

  async #readAhead(predecode: Predecode): Promise<void> {
    try {
      while (this.#heldBytes < AHEAD_BYTES) {
        const bytes = await this.#readContent();
        if (!bytes) return;
        const kept = this.#keep(bytes);
        this.#enqueue(predecode(kept).then((predecoded) => ({ bytes: kept, predecoded })));
      }
    } catch (error) {
      this.#bytesSincePause = 0;
      this.#enqueue(Promise.reject(error));
    }
  }

  async #readContent(): Promise<Buffer | null> {
    const bytes = await this.#content.read();
    this.#bytesSincePause = bytes ? this.#bytesSincePause + bytes.length : 0;
    return bytes;
  }

  /** A failure is thrown in its turn, after the records before it, or never if the scan ends first. */
  #enqueue(chunk: Promise<Chunk>): void {
    chunk.catch(() => {});
    this.#ahead.push(chunk);
  }

  /** Copies the bytes to memory that is shared with the workers, so that sending them copies nothing. */
  #keep(bytes: Buffer): Buffer {
    const spare = this.#spares.pop();
    const memory = spare && spare.byteLength >= bytes.length ? spare : new SharedArrayBuffer(bytes.length);
    const kept = Buffer.from(memory, 0, bytes.length);
    bytes.copy(kept);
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
