import type { Clock } from '../../../core/clock.ts';
import type { SourceEvent } from '../../../core/event.ts';
import type { Log } from '../../../core/log.ts';
import type { Selection } from '../../../core/source.ts';
import type { JsonDecoder } from '../../formats/json-decoder.ts';
import type { UnmarkedPolicy } from '../unmarked.ts';
import { BinaryReader } from './binary/reader.ts';
import { TrailDuplicates } from './duplicates.ts';
import { trailError } from './errors.ts';
import { FileBytes } from './file-bytes.ts';
import { FileContent, isBinaryTrail } from './file-content.ts';
import { type FormatReader, type OpenFile, shortened } from './format-reader.ts';
import { JsonReader } from './json-reader.ts';
import { refuseOtherFormat } from './other-formats.ts';
import type { TrailPosition } from './position.ts';
import type { ThreadSettings } from './read-ahead.ts';
import { ReadBuffer } from './read-buffer.ts';
import type { TrailFiles } from './trail-files.ts';
import { TrailTransactions } from './transactions.ts';

/** How long a trail must be quiet before a transaction with no end marker counts as whole. */
const QUIET_MS = 2000;
const FILE_CHECK_MS = 2000;

export interface ScanOptions {
  readonly files: TrailFiles;
  readonly from: TrailPosition;
  readonly selection: Selection;
  readonly decoder: JsonDecoder;
  readonly log: Log;
  readonly clock: Clock;
  readonly signal: AbortSignal;
  /** As `encodingOf` gives it. */
  readonly charset?: string;
  /** How often to look for more. Without it, the scan ends after what the files hold now. */
  readonly pollMs?: number;
  readonly stopAt?: { readonly file: string; readonly offset: number };
  /** Whether to accept a binary trail that begins in the middle of a transaction, or which error that is. */
  readonly midTransaction: 'accept' | 'TRAIL_GAP' | 'TRAIL_START';
  readonly duplicates?: TrailDuplicates;
  /** Absent: as `split`. */
  readonly unmarked?: UnmarkedPolicy;
  /** With these, a backlog is decoded on worker threads. That reads ahead, so it does not go with `stopAt`. */
  readonly threads?: ThreadSettings;
}

/** Reads a trail's files in order, from a position. */
export class TrailScan {
  readonly transactions: TrailTransactions;
  readonly json: JsonReader;
  readonly binary: BinaryReader;
  /** The file being read, or the last one that was. */
  file: OpenFile | undefined;
  /** The scan ended in the middle of a record. */
  unfinished = false;
  lastHeardAt: number | undefined;
  readonly #options: ScanOptions;
  #reader: FormatReader | undefined;
  #earlier: TrailPosition['earlier'];
  /** Bytes from the start of `file` to the end of the trail. */
  #extent = 0;
  #filesCheckedAt = Number.NEGATIVE_INFINITY;

  constructor(options: ScanOptions) {
    const { from, decoder, log } = options;
    this.#options = options;
    this.#earlier = from.earlier;
    this.transactions = new TrailTransactions(from, options.unmarked);
    this.json = new JsonReader(
      decoder,
      this.transactions,
      options.duplicates ?? new TrailDuplicates(options.selection, from),
      log,
      options.threads,
    );
    this.binary = new BinaryReader(this.transactions, options);
  }

  get backlogBytes(): number {
    return Math.max(0, this.#extent - (this.file?.buffer.content.file.offset ?? 0));
  }

  async *events(): AsyncGenerator<readonly SourceEvent[]> {
    try {
      for await (const _ of this.#steps()) {
        const events = this.transactions.take();
        if (events.length > 0) yield events;
      }
    } catch (error) {
      const events = this.transactions.take();
      if (events.length > 0) yield events;
      throw error;
    }
  }

  /** Yields whenever there may be events to take. */
  async *#steps(): AsyncGenerator<void> {
    const { files, charset } = this.#options;
    for (let name = await this.#firstFile(); name !== undefined; ) {
      const { path } = await files.find(name);
      const content = new FileContent(await FileBytes.open(path), charset);
      try {
        this.file = {
          path,
          name,
          buffer: new ReadBuffer(content),
          earlier: this.#earlier,
          rolledOver: Boolean(this.file),
          size: await content.file.size(),
        };
        name = yield* this.#follow(this.file);
      } finally {
        await content.close();
      }
    }
  }

  async #firstFile(): Promise<string | undefined> {
    const { files, from, pollMs, clock, signal } = this.#options;
    await files.refresh(from.file ? 'TRAIL_GAP' : 'TRAIL_NOT_FOUND');
    if (from.file) {
      if (files.names.includes(from.file)) return from.file;
      throw trailError('TRAIL_GAP', `${from.file}, where firn left off, is missing`, { place: files.path });
    }
    while (files.names.length === 0 && pollMs !== undefined && !signal.aborted) {
      await clock.sleep(pollMs, signal);
      await files.refresh();
    }
    return files.names[0];
  }

  /** Reads one file to its end, and returns the name of the next. */
  async *#follow(file: OpenFile): AsyncGenerator<void, string | undefined> {
    const { files, from, pollMs, stopAt, clock, signal } = this.#options;
    const { buffer } = file;
    const bytes = buffer.content.file;
    const resumeAt = file.rolledOver ? 0 : from.at[0];
    const isLast = file.name === stopAt?.file;
    // Look for the next file before the final read of this one, as the writer may add to this one until the next
    // exists.
    let next = isLast ? undefined : files.after(file.name);
    if (isLast) buffer.limit = stopAt.offset;
    else if (pollMs === undefined && next === undefined) bytes.limit = await bytes.size();

    let reader: FormatReader | undefined;
    let heardAt = clock.now();
    while (!signal.aborted) {
      if (await buffer.fill()) {
        reader ??= await this.#enter(file, resumeAt);
        if (this.#isFileCheckDue()) await this.#checkFiles(file);
        this.lastHeardAt = heardAt = clock.now();
        reader.read(false);
        yield;
        continue;
      }
      if (!reader && resumeAt > 0) throw shortened(file.path, resumeAt);
      if (next !== undefined) await bytes.checkFinished(() => files.pathsAfter(file.name));
      if (next !== undefined || pollMs === undefined) return yield* this.#leave(file, reader, next);
      await files.refresh('TRAIL_GAP');
      next = files.after(file.name);
      if (next !== undefined) continue;
      await bytes.checkStillThere();
      if (this.#isFileCheckDue()) await this.#checkFiles(file);
      if (buffer.pending === 0 && clock.now() - heardAt >= QUIET_MS) this.#endAtSilence();
      this.transactions.releaseOldFiles();
      if (clock.now() - heardAt >= QUIET_MS) files.requireNoSuccessor();
      yield;
      await clock.sleep(pollMs, signal);
    }
    return undefined;
  }

  #endAtSilence(): void {
    const { open, unmarked } = this.transactions;
    if (!open || unmarked.endAtSilence) this.#reader?.commitIfUnmarked();
  }

  async #enter(file: OpenFile, resumeAt: number): Promise<FormatReader> {
    const reader = isBinaryTrail(file.buffer.head) ? this.binary : this.json;
    if (reader !== this.#reader) this.#reader?.commitIfUnmarked();
    refuseOtherFormat(file.buffer.head, file.path);
    this.#reader = reader;
    reader.enter(file);
    if (resumeAt > 0) await reader.resume(this.#options.from);
    return reader;
  }

  async *#leave(
    file: OpenFile,
    reader: FormatReader | undefined,
    next?: string,
  ): AsyncGenerator<void, string | undefined> {
    const { stopAt } = this.#options;
    const { buffer } = file;
    reader?.read(true);
    this.unfinished = buffer.pending > 0 || (file.name !== stopAt?.file && !(await buffer.content.end()));
    if (next === undefined && !this.unfinished) this.#endAtSilence();
    yield;
    if (next === undefined) return undefined;
    if (this.unfinished) {
      const message = `The file ends in the middle of a record, and ${next} follows it`;
      throw trailError('TRAIL_DAMAGED', message, { place: `${file.path}, offset ${buffer.offset}` });
    }
    const size = buffer.content.file.offset;
    this.#extent -= size;
    if (this.#earlier && size > 0) this.#earlier = [this.#earlier[0] + 1, this.#earlier[1] + size];
    return await this.#confirmNext(file, next);
  }

  /** Returns the file that follows, and throws if the numbering shows that one is missing in between. */
  async #confirmNext(file: OpenFile, next: string): Promise<string> {
    const { files } = this.#options;
    if (files.missingBetween(file.name, next) === undefined) return next;
    // A listing made while files were being created can show the later one alone.
    await files.refresh('TRAIL_GAP');
    const following = files.after(file.name) ?? next;
    const missing = files.missingBetween(file.name, following);
    if (missing === undefined) return following;
    throw trailError('TRAIL_GAP', `${missing} is missing: ${following} follows ${file.name}`, { place: files.path });
  }

  #isFileCheckDue(): boolean {
    return this.#options.clock.now() - this.#filesCheckedAt >= FILE_CHECK_MS;
  }

  /** Measures the backlog, and checks the order of JSON files. */
  async #checkFiles(file: OpenFile): Promise<void> {
    const { files, clock, pollMs } = this.#options;
    if (pollMs !== undefined) await files.refresh('TRAIL_GAP');
    const earlier = files.before(file.name);
    this.#extent = sum(await files.sizes(files.names.slice(earlier.length)));
    if (this.#reader !== this.binary) await this.#checkEarlierFiles(file, earlier);
    this.#filesCheckedAt = clock.now();
  }

  /** Throws if records were added to files that the scan has passed, as it would never read them. */
  async #checkEarlierFiles(file: OpenFile, earlier: readonly string[]): Promise<void> {
    const { files } = this.#options;
    const sizes = (await files.sizes(earlier)).filter((size) => size > 0);
    const [count, bytes] = this.#earlier ?? [sizes.length, sum(sizes)];
    if (sizes.length > count || sum(sizes) > bytes) {
      const what = sizes.length > count ? 'appeared' : 'grown';
      const message = `A file that sorts before ${file.name} has ${what} since firn passed it`;
      throw trailError('TRAIL_ORDER', message, { place: files.path });
    }
    file.earlier = this.#earlier = [sizes.length, sum(sizes)];
  }
}

function sum(sizes: readonly number[]): number {
  return sizes.reduce((total, size) => total + size, 0);
}
