import type { Micros, Position, SourceEvent, StateEntry, Transaction } from '../../../core/event.ts';
import { type FileIdentity, prefixOf, type StartFilter, suffixOf, type TrailPosition } from './position.ts';
import { reaches } from './start-filter.ts';

/**
 * Collects the events of one scan, adds a commit with its position after each transaction, and drops transactions that
 * lie before the requested start.
 */
export class TrailTransactions {
  /** `marked`: the trail will say where it ends. `grouped`: only what follows can show that. */
  open: 'marked' | 'grouped' | undefined;
  time: Micros | null = null;
  until: StartFilter | undefined;
  /** The position of the last commit. */
  position: Position | undefined;
  #events: SourceEvent[] = [];
  #startChecked = false;
  #hasEvents = false;
  #file: FileIdentity | undefined;
  #prefix = '';
  #offset = 0;
  #tail = 0;
  #line = 0;
  #pos = 0;
  #committedFile: string | undefined;
  /** The file of the last position that the pipeline has had reason to store. */
  #storedFile: string | undefined;

  constructor(from: TrailPosition) {
    this.until = from.until;
    this.#storedFile = this.#committedFile = from.file || undefined;
  }

  take(): SourceEvent[] {
    const events = this.#events;
    this.#events = [];
    return events;
  }

  /** Tests a transaction against the requested start, once. After one transaction passes, all later ones do. */
  checkStart(transaction: Transaction, place: string): void {
    if (!this.until || this.#startChecked) return;
    this.#startChecked = true;
    if (!reaches(transaction, this.until, place)) return;
    this.until = undefined;
    if (this.#file) this.#prefix = prefixOf(this.#file, undefined);
  }

  /** Counts the open transaction as before the start. */
  skipAsBeforeStart(): void {
    this.#startChecked = true;
  }

  /** The decoder gives each state entry only once, so it is kept even from a transaction before the start. */
  addStateEntry(entry: StateEntry): void {
    this.#events.push(entry);
  }

  add(event: SourceEvent): void {
    if (this.until && this.#startChecked) return;
    this.#events.push(event);
    this.#hasEvents = true;
  }

  /** Records where the last record ended, which becomes the position of the next commit. */
  mark(file: FileIdentity, offset: number, tail: number, line: number, pos: number): void {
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

  /**
   * Call this when the trail is idle. If the stored position is still in an earlier file, it asks the pipeline to store
   * the current one, so that the earlier file can be purged.
   */
  releaseOldFiles(): void {
    if (this.open || !this.position || !this.#storedFile || this.#storedFile === this.#committedFile) return;
    this.#storedFile = this.#committedFile;
    this.#events.push({ kind: 'commit', position: this.position, time: null, urgent: true });
  }

  #close(): void {
    this.open = undefined;
    this.time = null;
    this.#startChecked = this.#hasEvents = false;
  }
}
