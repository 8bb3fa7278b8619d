import { FirnError } from '../../../../core/error.ts';
import { placeOf, type Transaction } from '../../../../core/event.ts';
import type { Workers } from '../../../../core/workers.ts';
import { RecordFault } from '../../../formats/fault.ts';
import { trailError } from '../errors.ts';
import { type FormatReader, type OpenFile, replaced, shortened } from '../format-reader.ts';
import type { Images } from '../packed-images.ts';
import type { FileIdentity, TrailPosition } from '../position.ts';
import { hasSeveralThreads, ReadAhead } from '../read-ahead.ts';
import type { ScanOptions } from '../scan.ts';
import type { TrailTransactions } from '../transactions.ts';
import { ChangeDecoder, type Origin } from './changes.ts';
import { type TableDefinition, TableDefinitions } from './definitions.ts';
import { type FileHeader, parseFileHeader } from './file-header.ts';
import { binaryPredecode, type PredecodedImages } from './predecoded.ts';
import { OPERATION, recordLength, TrailRecord } from './record.ts';
import { damaged, unsupported } from './tokens.ts';

const PLACE = { first: 0, middle: 1, last: 2, only: 3 };
const KNOWN = new Set<number>(Object.values(OPERATION));

type BinaryReaderOptions = Pick<ScanOptions, 'selection' | 'charset' | 'midTransaction' | 'threads'>;

/** Reads GoldenGate's binary trail files. */
export class BinaryReader implements FormatReader {
  readonly formats = new Set<string>();
  readonly #transactions: TrailTransactions;
  readonly #options: BinaryReaderOptions;
  readonly #definitions: TableDefinitions;
  readonly #changes: ChangeDecoder;
  #file!: OpenFile;
  /** It knows a table by its index in the file. */
  #ahead: ReadAhead<number, PredecodedImages> | undefined;
  #opened: { readonly header: FileHeader; readonly mark: FileIdentity } | undefined;
  #sequence: number | undefined;
  #transaction: Transaction | undefined;
  #onlyDdl = false;

  constructor(transactions: TrailTransactions, options: BinaryReaderOptions) {
    this.#transactions = transactions;
    this.#options = options;
    this.#definitions = new TableDefinitions(options.selection, options.charset);
    this.#changes = new ChangeDecoder(this.#definitions, options.selection);
  }

  enter(file: OpenFile): void {
    this.#file = file;
    this.#opened = undefined;
    const workers = this.#options.threads?.workers;
    // Workers take a sixth of the main thread's work. On two cores, what they add to the total cancels that gain.
    if (workers && hasSeveralThreads(workers)) file.buffer.chunks = this.#ahead = this.#readAheadOf(file, workers);
  }

  /** Reads the file from its start up to the position, because later changes need the table definitions before it. */
  async resume({ head, at: [offset, tail] }: TrailPosition): Promise<void> {
    const { buffer, path } = this.#file;
    for (;;) {
      this.#withPlace(() => {
        if (this.#readHeader() && this.#opened?.header.identity !== head) throw replaced(path, offset);
        while (this.#opened && buffer.offset < offset) {
          const record = this.#nextRecord();
          if (!record) return;
          if (record.operation === OPERATION.metadata) this.#definitions.add(record);
          buffer.at += record.length;
        }
      });
      if (buffer.offset >= offset) break;
      if (!(await buffer.fill())) throw shortened(path, offset);
    }
    if (buffer.offset > offset || buffer.tailDigest(this.#opened?.header.length ?? 0) !== tail) {
      throw replaced(path, offset);
    }
  }

  read(final: boolean): void {
    const { buffer, path } = this.#file;
    this.#withPlace(() => {
      if (!this.#readHeader()) return;
      for (let record = this.#nextRecord(); record; record = this.#nextRecord()) this.#apply(record);
      this.#advance(0);
    });
    const size = this.#opened?.header.size ?? 0;
    if (final && buffer.limit === Number.POSITIVE_INFINITY && buffer.offset + buffer.pending < size) {
      throw trailError('TRAIL_GAP', `The file has been shortened: its header says ${size} bytes`, { place: path });
    }
  }

  /** There is nothing to do, as every transaction of a binary trail ends with a marker. */
  commitIfUnmarked(): void {}

  #readAheadOf(file: OpenFile, workers: Workers): ReadAhead<number, PredecodedImages> {
    return new ReadAhead(file, workers, (busy) => {
      const { order } = this.#changes.images;
      const definitions = new Map(busy.map((index) => [index, this.#definitions.at(index)]));
      return order && binaryPredecode(definitions, order, workers);
    });
  }

  #readHeader(): boolean {
    if (this.#opened) return true;
    const { buffer, name, rolledOver } = this.#file;
    const header = parseFileHeader(buffer.bytes.subarray(buffer.at, buffer.end));
    if (!header) return false;
    if (this.#sequence !== undefined && header.sequence !== this.#sequence + 1) {
      const message = `The file's header gives the sequence number ${header.sequence}, and ${this.#sequence + 1} is next`;
      throw new RecordFault(message, trailError.kind('TRAIL_GAP'));
    }
    if (this.#sequence === undefined && header.sequence > 0) this.#transactions.beginsLate();
    this.#sequence = header.sequence;
    this.#opened = { header, mark: { file: name, sequence: header.sequence, head: header.identity } };
    this.formats.add('GoldenGate binary');
    this.#definitions.enter(header);
    this.#changes.images.enterFile();
    this.#advance(header.length);
    if (rolledOver && !this.#transactions.open) this.#transactions.commit();
    return true;
  }

  #nextRecord(): TrailRecord | undefined {
    const { bytes, at, end } = this.#file.buffer;
    const length = recordLength(bytes, at, end);
    return length === 0 ? undefined : new TrailRecord(bytes, at, length);
  }

  /** Definitions and restart markers may lie inside a transaction, and never begin or end one. */
  #apply(record: TrailRecord): void {
    const { operation, place } = record;
    const transactions = this.#transactions;
    if (operation === OPERATION.metadata) this.#definitions.add(record);
    else if (operation === OPERATION.restartAbend) transactions.abort();
    else if (operation !== OPERATION.restartOk) {
      const origin = { transaction: this.#join(record), file: this.#file.path, offset: this.#file.buffer.offset };
      this.#emit(record, origin);
      this.#file.buffer.at += record.length;
      if (place === PLACE.last || place === PLACE.only) this.#commit();
      return;
    }
    this.#advance(record.length);
  }

  /** The transaction that a record belongs to, which it may begin. */
  #join(record: TrailRecord): Transaction {
    const transactions = this.#transactions;
    const isDdl = record.operation === OPERATION.ddl;
    if (record.place > PLACE.only) throw damaged(`its place in its transaction is ${record.place}`);
    const begins = record.place === PLACE.first || record.place === PLACE.only;
    if (transactions.open && this.#transaction && !begins) {
      this.#onlyDdl &&= isDdl;
      return this.#transaction;
    }
    if (transactions.open) {
      if (!this.#onlyDdl)
        throw new RecordFault('A transaction begins before the one before it ends', trailError.kind('TRAIL_DAMAGED'));
      this.#commit();
    }
    const transaction = { time: record.time, ...record.identifiers };
    if (!begins && !isDdl) this.#joinMidway(transaction);
    else if (transactions.until) transactions.checkStart(transaction, this.#place());
    transactions.open = 'marked';
    transactions.time = transaction.time;
    this.#onlyDdl = isDdl;
    this.#transaction = transaction;
    return transaction;
  }

  #joinMidway({ time }: Transaction): void {
    const { midTransaction } = this.#options;
    const { until } = this.#transactions;
    if (midTransaction === 'accept') return;
    if (until && !this.#transaction && (until.kind !== 'time' || (time !== null && time < until.time))) {
      // Only a transaction's first record has its CSN, so a later transaction must show that this one is before the start.
      if (until.kind === 'time') this.#transactions.checkStart({ time }, this.#place());
      else this.#transactions.skipAsBeforeStart();
      return;
    }
    const fix = 'Restore the file in which it begins, or use --begin with a position that `firn trail dump` shows.';
    throw new RecordFault(
      'The record is in the middle of a transaction whose start is missing',
      trailError.kind(midTransaction),
      fix,
    );
  }

  #emit(record: TrailRecord, origin: Origin): void {
    const isDdl = record.operation === OPERATION.ddl;
    // Without its definition no later record of the table can be read either, so that is not just a bad record.
    const definition = !isDdl && KNOWN.has(record.operation) ? this.#definitions.at(record.tableIndex) : undefined;
    try {
      if (!isDdl && !definition) throw unsupported(`a record of type ${record.operation}`);
      const events = definition
        ? this.#changes.change(record, definition, origin, this.#predecoded(record, definition))
        : this.#changes.ddl(record, origin);
      for (const event of events) this.#transactions.add(event);
    } catch (fault) {
      if (!(fault instanceof RecordFault)) throw fault;
      const raw = record.bytes.toString('hex');
      this.#transactions.add({ kind: 'badRecord', error: this.#coded(fault), raw, table: definition?.table });
    }
  }

  /** The record's images, if a worker has read them. It also counts the record, for the chunks to come. */
  #predecoded({ tableIndex }: TrailRecord, definition: TableDefinition): Images | undefined {
    if (!this.#ahead || !definition.wanted) return undefined;
    this.#ahead.count(tableIndex);
    const { predecoded } = this.#ahead;
    if (!predecoded?.isCurrent(tableIndex, definition, this.#changes.images.order)) return undefined;
    return predecoded.imagesAt(this.#file.buffer.at - this.#file.buffer.chunkStart);
  }

  /** Computing a position takes a checksum of many bytes, so it is done at the commit and not for each record. */
  #commit(): void {
    this.#advance(0);
    this.#transactions.commit();
  }

  #advance(length: number): void {
    const { buffer } = this.#file;
    buffer.at += length;
    if (!this.#opened) return;
    this.#transactions.mark(this.#opened.mark, buffer.offset, buffer.tailDigest(this.#opened.header.length), 0, 0);
  }

  /**
   * Adds the file and offset to a `RecordFault`. The buffer stays at a record until it is used, so the offset is that
   * record's.
   */
  #withPlace(work: () => void): void {
    try {
      work();
    } catch (fault) {
      throw fault instanceof RecordFault ? this.#coded(fault) : fault;
    }
  }

  #coded({ kind, message, fix }: RecordFault): FirnError {
    return new FirnError(kind, message, { place: this.#place(), fix });
  }

  #place(): string {
    return placeOf({ file: this.#file.path, offset: this.#file.buffer.offset });
  }
}
