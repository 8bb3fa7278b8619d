import type { SourceEvent } from '../../../core/event.ts';
import type { Log } from '../../../core/log.ts';
import type { SourceName } from '../../../core/table.ts';
import type { Stream } from '../../formats/connector/stream.ts';
import { RecordFault } from '../../formats/fault.ts';
import { badRecordOf, type JsonDecoder } from '../../formats/json-decoder.ts';
import { DecodedRecord, placeOfRecord, type RecordContext } from '../../formats/record.ts';
import type { TrailDuplicates } from './duplicates.ts';
import { trailError } from './errors.ts';
import { type FormatReader, type OpenFile, replaced, shortened } from './format-reader.ts';
import { JsonFraming } from './json-framing.ts';
import { debeziumPredecode, goldenGatePredecode } from './json-jobs.ts';
import type { FileIdentity, TrailPosition } from './position.ts';
import type { Predecoded } from './predecoded.ts';
import { ReadAhead, type ThreadSettings } from './read-ahead.ts';
import { HEAD_BYTES } from './read-buffer.ts';
import type { TrailTransactions } from './transactions.ts';

/** Reads JSON files, and finds the ends of transactions from whatever their records say. */
export class JsonReader implements FormatReader {
  /** How many records were dropped as repeats. */
  repeated = 0;
  readonly #decoder: JsonDecoder;
  readonly #transactions: TrailTransactions;
  readonly #duplicates: TrailDuplicates;
  readonly #log: Log;
  readonly #threads: ThreadSettings | undefined;
  /** By connector. */
  readonly #streams = new Map<string, Stream>();
  #file!: OpenFile;
  #framing!: JsonFraming;
  #ahead: ReadAhead<SourceName, Predecoded> | undefined;
  /** Of the last record that `#ahead` has counted. */
  #isDebezium = false;
  /** Of the bytes before the end of the last record. */
  #tailDigest = 0;
  /** Kept once the offset has passed the bytes that identify the file. */
  #fileIdentity: FileIdentity | undefined;
  #group: string | undefined;
  #heldDelete: DecodedRecord | undefined;
  #dropping = false;
  #warnedOfPos = false;

  constructor(
    decoder: JsonDecoder,
    transactions: TrailTransactions,
    duplicates: TrailDuplicates,
    log: Log,
    threads?: ThreadSettings,
  ) {
    this.#decoder = decoder;
    this.#transactions = transactions;
    this.#duplicates = duplicates;
    this.#log = log;
    this.#threads = threads;
  }

  enter(file: OpenFile): void {
    this.#file = file;
    this.#framing = new JsonFraming(file, this.#decoder.json);
    this.#fileIdentity = undefined;
    this.#warnedOfPos = false;
    this.#tailDigest = file.buffer.tailDigest(0);
    if (this.#threads) file.buffer.chunks = this.#ahead = this.#readAheadOf(file, this.#threads);
    if (file.rolledOver) this.#skipRecord();
  }

  async resume({ head, sequence, at: [offset, tail, line] }: TrailPosition): Promise<void> {
    const { buffer, path } = this.#file;
    if (!(await buffer.skipTo(offset))) throw shortened(path, offset);
    const same = sequence === undefined && buffer.headDigest() === head && buffer.tailDigest(0) === tail;
    if (!same) throw replaced(path, offset);
    this.#framing.resumeAt(line);
  }

  read(final: boolean): void {
    const framing = this.#framing;
    const { buffer, path } = this.#file;
    const predecoded = this.#ahead?.predecoded;
    while (framing.findNext(final)) {
      const context = { file: path, offset: framing.offset, line: framing.line, heldDelete: this.#heldDelete };
      let record: DecodedRecord;
      if (predecoded?.seek(buffer.at - buffer.chunkStart)) {
        record = predecoded.record(context);
        framing.pass(predecoded.length);
        this.#tailDigest = predecoded.tailDigest;
      } else if (framing.parse(final)) {
        record = this.#decodeParsed(context);
        this.#tailDigest = buffer.tailDigest(0);
      } else return;
      if (framing.line === framing.nextLine) this.#count(record);
      const saysNothing = !record.event && !record.transaction && !record.boundary && !record.notification;
      if (saysNothing || this.#isDuplicate(record, context)) this.#skipRecord();
      else this.#accept(record, context);
    }
  }

  commitIfUnmarked(): void {
    if (this.#transactions.open === 'marked') return;
    if (this.#transactions.open) {
      this.#release();
      this.#transactions.commit(true);
    }
    const due = this.#decoder.tracker.eventsAtEnd();
    if (due.length === 0) return;
    this.#addAll(due);
    this.#transactions.commit();
  }

  #readAheadOf(file: OpenFile, threads: ThreadSettings): ReadAhead<SourceName, Predecoded> {
    return new ReadAhead(file, threads.workers, (busy) =>
      (this.#isDebezium ? debeziumPredecode : goldenGatePredecode)(busy, this.#decoder, threads),
    );
  }

  /** Takes a record that is on one line, as workers decode no others. */
  #count({ table, connectorName }: DecodedRecord): void {
    if (!table) return;
    this.#ahead?.count(table);
    this.#isDebezium = connectorName !== undefined;
  }

  #decodeParsed(context: RecordContext): DecodedRecord {
    const { broken } = this.#framing;
    if (!broken) return this.#decoder.decodeParsed(context);
    const record = new DecodedRecord();
    record.event = badRecordOf(broken.fault, broken.raw, context);
    return record;
  }

  #accept(record: DecodedRecord, context: RecordContext): void {
    const transactions = this.#transactions;
    const { boundary, transaction, event } = record;
    if (record.joined) this.#heldDelete = undefined;
    this.#release();
    if (transactions.open && !record.joined && this.#beginsAnother(record)) transactions.commit();
    if (!transactions.open) this.#decoder.tracker.commit();

    if (transaction) {
      if (transactions.until) transactions.checkStart(transaction, placeOfRecord(context));
      transactions.time = transaction.time;
      this.#group = record.group;
    }
    if (record.stateEntry) transactions.addStateEntry(record.stateEntry);
    if (record.connectorName !== undefined) this.#track(record, record.connectorName);
    if (record.pairing !== undefined) this.#heldDelete = record;
    else if (event) transactions.add(event);
    this.#mark();

    if (boundary === 'first' || boundary === 'middle') transactions.open = 'marked';
    else if (boundary) transactions.commit();
    else if (transactions.open === 'marked') return;
    else if (this.#heldDelete || (transaction ? record.group !== undefined : transactions.open)) {
      transactions.open = 'grouped';
    } else transactions.commit();
  }

  #track(record: DecodedRecord, origin: string): void {
    if (!this.#streams.has(origin)) this.#streams.set(origin, { origin, partition: 0, isInterleaved: false });
    this.#addAll(this.#decoder.tracker.eventsBefore(record, this.#streams.get(origin) as Stream));
  }

  #addAll(events: readonly SourceEvent[]): void {
    for (const event of events) {
      if (event.kind === 'state') this.#transactions.addStateEntry(event);
      else this.#transactions.add(event);
    }
  }

  /** A record too broken to say where it belongs stays with the open transaction. */
  #beginsAnother({ boundary, transaction, group }: DecodedRecord): boolean {
    if (boundary === 'first' || boundary === 'only') return true;
    if (this.#transactions.open === 'marked') return false;
    return this.#group === undefined || (transaction !== undefined && group !== this.#group);
  }

  /** Emits the delete that was held back in case it was the first half of a key change. */
  #release(): void {
    if (this.#heldDelete?.event) this.#transactions.add(this.#heldDelete.event);
    this.#heldDelete = undefined;
  }

  /** Moves the position past a record that gives no event. */
  #skipRecord(): void {
    this.#mark();
    if (!this.#transactions.open) this.#transactions.commit();
  }

  #mark(): void {
    const { buffer, name, earlier } = this.#file;
    let mark = this.#fileIdentity;
    if (!mark || mark.earlier !== earlier) mark = { file: name, head: buffer.headDigest(), earlier };
    if (buffer.offset >= HEAD_BYTES) this.#fileIdentity = mark;
    this.#transactions.mark(mark, buffer.offset, this.#tailDigest, this.#framing.nextLine, this.#duplicates.mark);
  }

  /** A record that may be a duplicate, and would do harm if it were, is made a bad record. */
  #isDuplicate(record: DecodedRecord, context: RecordContext): boolean {
    if (record.pos === 0 && record.connectorName === undefined) return false;
    const verdict = record.pos > 0 ? this.#duplicates.goldenGate.check(record) : this.#duplicates.checkDebezium(record);
    if (verdict === 'doubtful') {
      const message = 'pos and op_ts go back to before the oldest record that firn can find, so this may be a repeat';
      const fix = 'Restore the earlier files, or use --begin with the position of the first new record and --force.';
      throw trailError('TRAIL_GAP', message, { place: placeOfRecord(context), fix });
    }
    if (verdict instanceof RecordFault) this.#decoder.refuse(record, verdict, context);
    else if (verdict === 'duplicate') {
      if (!this.#dropping)
        this.#log.info({ place: placeOfRecord(context) }, 'Dropping records that were written twice');
      this.repeated++;
    } else if (verdict === 'backward' && !this.#warnedOfPos) {
      this.#warnedOfPos = true;
      const message = 'pos goes backward, but firn has not seen this record before, so it is applied';
      this.#log.warn({ place: placeOfRecord(context) }, message);
    }
    this.#dropping = verdict === 'duplicate';
    return this.#dropping;
  }
}
