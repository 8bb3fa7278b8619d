import type { Log } from '../../../core/log.ts';
import { badRecordOf, type JsonDecoder } from '../../formats/json-decoder.ts';
import { Decoded, placeOfRecord, type RecordContext } from '../../formats/record.ts';
import type { Bookmark, FileMark } from './bookmark.ts';
import { JsonFraming } from './json-framing.ts';
import { type OpenFile, type Reader, replaced, shortened } from './reader.ts';
import type { Repeats } from './repeats.ts';
import type { Transactions } from './transactions.ts';
import { HEAD_BYTES } from './window.ts';

/** Reads JSON files, and finds the ends of transactions from whatever their records say. */
export class JsonReader implements Reader {
  /** How many records were dropped as repeats. */
  repeated = 0;
  readonly #decoder: JsonDecoder;
  readonly #transactions: Transactions;
  readonly #repeats: Repeats;
  readonly #log: Log;
  #file!: OpenFile;
  #framing!: JsonFraming;
  /** Kept once the offset has passed the bytes that identify the file. */
  #fileMark: FileMark | undefined;
  #group: string | undefined;
  #heldDelete: Decoded | undefined;
  #dropping = false;
  #warnedOfPos = false;

  constructor(decoder: JsonDecoder, transactions: Transactions, repeats: Repeats, log: Log) {
    this.#decoder = decoder;
    this.#transactions = transactions;
    this.#repeats = repeats;
    this.#log = log;
  }

  enter(file: OpenFile): void {
    this.#file = file;
    this.#framing = new JsonFraming(file, this.#decoder.tape);
    this.#fileMark = undefined;
    this.#warnedOfPos = false;
    if (file.rolledOver) this.#passBy();
  }

  async resume({ head, sequence, at: [offset, tail, line] }: Bookmark): Promise<void> {
    const { window, path } = this.#file;
    if (!(await window.skipTo(offset))) throw shortened(path, offset);
    const same = sequence === undefined && window.headDigest() === head && window.tailDigest(0) === tail;
    if (!same) throw replaced(path, offset);
    this.#framing.resumeAt(line);
  }

  read(final: boolean): void {
    const framing = this.#framing;
    while (framing.next(final)) {
      const context = {
        file: this.#file.path,
        offset: framing.offset,
        line: framing.line,
        heldDelete: this.#heldDelete,
      };
      const record = framing.broken ? new Decoded() : this.#decoder.decodeTape(context);
      if (framing.broken) record.event = badRecordOf(framing.broken.fault, framing.broken.raw, context);
      const saysNothing = !record.event && !record.transaction && !record.boundary;
      if (saysNothing || (record.pos > 0 && this.#isRepeat(record, context))) this.#passBy();
      else this.#accept(record, context);
    }
  }

  settle(): void {
    if (this.#transactions.open !== 'grouped') return;
    this.#release();
    this.#transactions.commit();
  }

  #accept(record: Decoded, context: RecordContext): void {
    const transactions = this.#transactions;
    const { boundary, transaction, event } = record;
    if (record.joined) this.#heldDelete = undefined;
    this.#release();
    if (transactions.open && !record.joined && this.#beginsAnother(record)) transactions.commit();

    if (transaction) {
      if (transactions.until) transactions.judge(transaction, placeOfRecord(context));
      transactions.time = transaction.time;
      this.#group = record.group;
    }
    if (record.note) transactions.note(record.note);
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

  /** A record too broken to say where it belongs stays with the open transaction. */
  #beginsAnother({ boundary, transaction, group }: Decoded): boolean {
    if (boundary === 'first' || boundary === 'only') return true;
    if (this.#transactions.open === 'marked') return false;
    return this.#group === undefined || (transaction !== undefined && group !== this.#group);
  }

  #release(): void {
    if (this.#heldDelete?.event) this.#transactions.add(this.#heldDelete.event);
    this.#heldDelete = undefined;
  }

  #passBy(): void {
    this.#mark();
    if (!this.#transactions.open) this.#transactions.commit();
  }

  #mark(): void {
    const { window, name, earlier } = this.#file;
    let mark = this.#fileMark;
    if (!mark || mark.earlier !== earlier) mark = { file: name, head: window.headDigest(), earlier };
    if (window.offset >= HEAD_BYTES) this.#fileMark = mark;
    this.#transactions.mark(mark, window.offset, window.tailDigest(0), this.#framing.nextLine, this.#repeats.last);
  }

  #isRepeat(record: Decoded, context: RecordContext): boolean {
    const verdict = this.#repeats.judge(record);
    if (verdict === 'repeat') {
      if (!this.#dropping)
        this.#log.info({ place: placeOfRecord(context) }, 'Dropping records that were written twice');
      this.repeated++;
    } else if (verdict === 'backward' && !this.#warnedOfPos) {
      this.#warnedOfPos = true;
      const message = 'pos goes backward, but firn has not seen this record before, so it is applied';
      this.#log.warn({ place: placeOfRecord(context) }, message);
    }
    this.#dropping = verdict === 'repeat';
    return this.#dropping;
  }
}
