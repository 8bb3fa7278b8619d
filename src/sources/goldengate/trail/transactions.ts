import type { Micros, Position, SourceEvent, StateEntry, Transaction } from '../../../core/event.ts';
import { type Bookmark, type FileMark, prefixOf, type StartFilter, suffixOf } from './bookmark.ts';
import { reaches } from './start-filter.ts';

/** Collects the events of one walk, ends transactions with their positions, and drops those before the start. */
export class Transactions {
  /** `marked`: the trail will say where it ends. `grouped`: only what follows can show that. */
  open: 'marked' | 'grouped' | undefined;
  time: Micros | null = null;
  until: StartFilter | undefined;
  /** Of the last commit. */
  position: Position | undefined;
  #events: SourceEvent[] = [];
  #judged = false;
  #hasEvents = false;
  #file: FileMark | undefined;
  #prefix = '';
  #offset = 0;
  #tail = 0;
  #line = 0;
  #pos = 0;
  #committedFile: string | undefined;
  /** The file of the last position that the pipeline has had reason to store. */
  #storedFile: string | undefined;

  constructor(from: Bookmark) {
    this.until = from.until;
    this.#storedFile = this.#committedFile = from.file || undefined;
  }

  take(): SourceEvent[] {
    const events = this.#events;
    this.#events = [];
    return events;
  }

  /** The first record of a transaction decides for all of it, and the first transaction to pass for all later ones. */
  judge(transaction: Transaction, place: string): void {
    if (!this.until || this.#judged) return;
    this.#judged = true;
    if (!reaches(transaction, this.until, place)) return;
    this.until = undefined;
    if (this.#file) this.#prefix = prefixOf(this.#file, undefined);
  }

  /** Counts the open transaction as before the start. */
  passOver(): void {
    this.#judged = true;
  }

  /** A note is given only once, so it is kept even from a transaction before the start. */
  note(note: StateEntry): void {
    this.#events.push(note);
  }

  add(event: SourceEvent): void {
    if (this.until && this.#judged) return;
    this.#events.push(event);
    this.#hasEvents = true;
  }

  /** Notes where the last record ended, which is where the next commit resumes. */
  mark(file: FileMark, offset: number, tail: number, line: number, pos: number): void {
    if (file !== this.#file) this.#prefix = prefixOf(file, this.until);
    this.#file = file;
    this.#offset = offset;
    this.#tail = tail;
    this.#line = line;
    this.#pos = pos;
  }

  marked(): Position | undefined {
    return this.#file && this.#prefix + suffixOf(this.#offset, this.#tail, this.#line, this.#pos);
  }

  commit(): void {
    this.position = this.marked();
    this.#events.push({ kind: 'commit', position: this.position ?? null, time: this.time });
    this.#committedFile = this.#file?.file;
    if (this.#hasEvents) this.#storedFile = this.#committedFile;
    this.#close();
  }

  abort(): void {
    this.#events.push({ kind: 'abort' });
    this.#close();
  }

  /** At rest: if no change will carry the position out of an old file, has it stored, so that the file can be purged. */
  releaseOldFiles(): void {
    if (this.open || !this.position || !this.#storedFile || this.#storedFile === this.#committedFile) return;
    this.#storedFile = this.#committedFile;
    this.#events.push({ kind: 'commit', position: this.position, time: null, urgent: true });
  }

  #close(): void {
    this.open = undefined;
    this.time = null;
    this.#judged = this.#hasEvents = false;
  }
}
