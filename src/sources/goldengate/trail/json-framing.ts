import { JsonSyntaxFault, SAVE_AS_UTF8 } from '../../formats/fault.ts';
import { placeOfRecord } from '../../formats/record.ts';
import type { Tape } from '../../formats/tape.ts';
import { trailError } from './errors.ts';
import type { OpenFile } from './reader.ts';
import { MAX_RECORD_BYTES } from './window.ts';

const LINE_FEED = 0x0a;
/** White space, and the punctuation of a top-level array. */
const BETWEEN = new Uint8Array(256);
for (const byte of Buffer.from(' \t\r\n[],')) BETWEEN[byte] = 1;
/** A line that begins with one of these goes on with the record before it. */
const CONTINUES = new Set(Buffer.from(' \t"}],'));
const BOM = Buffer.from('\uFEFF');

/** UTF-8 text never holds these bytes. The rest of a file is checked record by record. */
function mayBeUtf8(head: Buffer): boolean {
  return head.subarray(0, 2).every((byte) => byte !== 0x00 && byte !== 0xfe && byte !== 0xff);
}

/** Finds the records of a JSON file: one a line, pretty-printed, or in an array. */
export class JsonFraming {
  /** Where the record last found begins. */
  offset = 0;
  line = 1;
  /** The line at the window's offset. */
  nextLine = 1;
  /** Set if the record last found is a line that is not JSON. */
  broken: { readonly fault: JsonSyntaxFault; readonly raw: Buffer } | undefined;
  readonly #file: OpenFile;
  readonly #tape: Tape;
  #foundAny = false;

  constructor(file: OpenFile, tape: Tape) {
    // Checked before a checkpoint is compared with the file, so that the error names the real cause.
    if (!mayBeUtf8(file.window.head)) {
      const message = 'The file is not UTF-8 (it may be UTF-16 or binary)';
      throw trailError('TRAIL_FORMAT', message, { place: file.path, fix: SAVE_AS_UTF8 });
    }
    this.#file = file;
    this.#tape = tape;
  }

  resumeAt(line: number): void {
    this.nextLine = line;
    this.#foundAny = true;
  }

  /** Puts the next record on the tape and moves the window past it. False if no whole record is there yet. */
  next(final: boolean): boolean {
    const { window } = this.#file;
    if (!this.#skipToRecord(final)) return false;
    this.offset = window.offset;
    this.line = this.nextLine;
    this.broken = undefined;
    const first = window.bytes[window.at];
    if (first !== 0x7b && !this.#foundAny && !this.#startsWith(Buffer.from('null'))) {
      const message = 'The file is neither a GoldenGate binary trail nor JSON change records';
      const converted = this.#file.window.content.converted;
      const fix = converted ? 'If it is JSON, check that firn.source.charset names its encoding.' : undefined;
      throw trailError('TRAIL_FORMAT', message, { place: this.#place(), fix });
    }
    try {
      if (first !== 0x7b && first !== 0x6e) throw new JsonSyntaxFault('it is not an object', window.at, false);
      window.at = this.#tape.parse(window.bytes, window.at, Math.min(window.end, window.at + MAX_RECORD_BYTES));
      this.nextLine += this.#tape.lines;
    } catch (fault) {
      if (!(fault instanceof JsonSyntaxFault)) throw fault;
      if (fault.unfinished ? this.#wait() : !this.#takeLine(fault, final)) return false;
    }
    this.#foundAny = true;
    return true;
  }

  #skipToRecord(final: boolean): boolean {
    const { window } = this.#file;
    while (window.at < window.end) {
      const byte = window.bytes[window.at] as number;
      if (byte === LINE_FEED) this.nextLine++;
      if (BETWEEN[byte] === 1) window.at++;
      else if (byte === 0x7b) return true;
      else if (this.#startsWith(BOM)) {
        if (window.pending < BOM.length) return false;
        window.at += BOM.length;
      } else if (byte !== 0x2f || !(this.#startsWith(Buffer.from('/*')) || this.#startsWith(Buffer.from('//')))) {
        return true;
      } else if (!this.#skipComment(final)) return false;
    }
    return false;
  }

  /** Whether what is pending agrees with `text` as far as it goes. */
  #startsWith(text: Buffer): boolean {
    const start = this.#pending().subarray(0, text.length);
    return start.equals(text.subarray(0, start.length));
  }

  #skipComment(final: boolean): boolean {
    const pending = this.#pending();
    const close = pending[1] === 0x2a ? '*/' : '\n';
    const found = pending.indexOf(close, 2);
    if (found < 0 && !(final && pending[1] === 0x2f)) return !this.#wait();
    const length = found < 0 ? pending.length : found + close.length;
    for (let at = 0; at < length; at++) if (pending[at] === LINE_FEED) this.nextLine++;
    this.#file.window.at += length;
    return true;
  }

  /** Takes a broken record as far as the end of its line, if that is plainly where it ends. */
  #takeLine(fault: JsonSyntaxFault, final: boolean): boolean {
    const { window } = this.#file;
    const pending = this.#pending();
    const feed = pending.subarray(0, MAX_RECORD_BYTES).indexOf(LINE_FEED);
    const before = window.offset === 0 ? LINE_FEED : window.bytes[window.at - 1];
    const beginsLine = before === LINE_FEED || before === BOM.at(-1);
    if (beginsLine && feed < 0 && this.#wait() && !final) return false;
    const raw = pending.subarray(0, feed < 0 ? undefined : feed);
    const opensOnly = raw.length < 8 && raw.toString().trim() === '{';
    if (!beginsLine || opensOnly || (feed >= 0 && CONTINUES.has(pending[feed + 1] ?? 0))) {
      const lines = pending.subarray(0, fault.at - window.at).filter((byte) => byte === LINE_FEED).length;
      const place = this.#place(this.nextLine + lines, window.offset + fault.at - window.at);
      throw trailError('TRAIL_DAMAGED', fault.message, { place });
    }
    this.broken = { fault, raw };
    window.at += raw.length;
    return true;
  }

  #wait(): true {
    if (this.#file.window.pending < MAX_RECORD_BYTES) return true;
    const message = `A record is longer than ${MAX_RECORD_BYTES >> 20} MB, or is never closed`;
    throw trailError('TRAIL_DAMAGED', message, { place: this.#place() });
  }

  #pending(): Buffer {
    const { bytes, at, end } = this.#file.window;
    return bytes.subarray(at, end);
  }

  #place(line = this.nextLine, offset = this.#file.window.offset): string {
    return placeOfRecord({ file: this.#file.path, line, offset });
  }
}
