import type { Clock } from '../../../core/clock.ts';
import type { SourceEvent } from '../../../core/event.ts';
import type { Log } from '../../../core/log.ts';
import type { Selection } from '../../../core/source.ts';
import type { JsonDecoder } from '../../formats/json-decoder.ts';
import { BinaryReader } from './binary/reader.ts';
import type { Bookmark } from './bookmark.ts';
import { Content, isBinaryTrail } from './content.ts';
import { trailError } from './errors.ts';
import { FileBytes } from './file-bytes.ts';
import { JsonReader } from './json-reader.ts';
import { type OpenFile, type Reader, shortened } from './reader.ts';
import { Repeats } from './repeats.ts';
import type { TrailFiles } from './trail-files.ts';
import { Transactions } from './transactions.ts';
import { Window } from './window.ts';

/** How long a trail must be quiet before a transaction with no end marker counts as whole. */
const QUIET_MS = 2000;
const SURVEY_MS = 2000;

export interface WalkPlan {
  readonly files: TrailFiles;
  readonly from: Bookmark;
  readonly selection: Selection;
  readonly decoder: JsonDecoder;
  readonly log: Log;
  readonly clock: Clock;
  readonly signal: AbortSignal;
  /** As `encodingOf` gives it. */
  readonly charset?: string;
  /** Without it the walk ends after what the files hold now. */
  readonly pollMs?: number;
  readonly stopAt?: { readonly file: string; readonly offset: number };
  /** Whether to accept a binary trail that begins in the middle of a transaction, or which error that is. */
  readonly midTransaction: 'accept' | 'TRAIL_GAP' | 'TRAIL_START';
  readonly repeats?: Repeats;
}

/** One pass over a trail's files, in order, from a bookmark. */
export class Walk {
  readonly transactions: Transactions;
  readonly json: JsonReader;
  readonly binary: BinaryReader;
  /** The file being read, or the last one that was. */
  file: OpenFile | undefined;
  /** The walk ended in the middle of a record. */
  unfinished = false;
  lastHeardAt: number | undefined;
  readonly #plan: WalkPlan;
  #reader: Reader | undefined;
  #earlier: Bookmark['earlier'];
  /** Bytes from the start of `file` to the end of the trail. */
  #extent = 0;
  #surveyedAt = Number.NEGATIVE_INFINITY;

  constructor(plan: WalkPlan) {
    const { from, decoder, log } = plan;
    this.#plan = plan;
    this.#earlier = from.earlier;
    this.transactions = new Transactions(from);
    this.json = new JsonReader(decoder, this.transactions, plan.repeats ?? new Repeats(from.at[3]), log);
    this.binary = new BinaryReader(this.transactions, plan);
  }

  get backlogBytes(): number {
    return Math.max(0, this.#extent - (this.file?.window.content.file.offset ?? 0));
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
    const { files, charset } = this.#plan;
    for (let name = await this.#firstFile(); name !== undefined; ) {
      const { path } = await files.find(name);
      const content = new Content(await FileBytes.open(path), charset);
      try {
        this.file = { path, name, window: new Window(content), earlier: this.#earlier, rolledOver: Boolean(this.file) };
        name = yield* this.#follow(this.file);
      } finally {
        await content.close();
      }
    }
  }

  async #firstFile(): Promise<string | undefined> {
    const { files, from, pollMs, clock, signal } = this.#plan;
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
    const { files, from, pollMs, stopAt, clock, signal } = this.#plan;
    const { window } = file;
    const bytes = window.content.file;
    const resumeAt = file.rolledOver ? 0 : from.at[0];
    const isLast = file.name === stopAt?.file;
    // The next file is known before the read that finds this one's end, as the writer may add to it until then.
    let next = isLast ? undefined : files.after(file.name);
    if (isLast) window.limit = stopAt.offset;
    else if (pollMs === undefined && next === undefined) bytes.limit = await bytes.size();

    let reader: Reader | undefined;
    let heardAt = clock.now();
    while (!signal.aborted) {
      if (await window.fill()) {
        reader ??= await this.#enter(file, resumeAt);
        if (clock.now() - this.#surveyedAt >= SURVEY_MS) await this.#survey(file);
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
      if (clock.now() - this.#surveyedAt >= SURVEY_MS) await this.#survey(file);
      if (window.pending === 0 && clock.now() - heardAt >= QUIET_MS) this.#reader?.settle();
      this.transactions.releaseOldFiles();
      yield;
      await clock.sleep(pollMs, signal);
    }
    return undefined;
  }

  async #enter(file: OpenFile, resumeAt: number): Promise<Reader> {
    const reader = isBinaryTrail(file.window.head) ? this.binary : this.json;
    if (reader !== this.#reader) this.#reader?.settle();
    this.#reader = reader;
    reader.enter(file);
    if (resumeAt > 0) await reader.resume(this.#plan.from);
    return reader;
  }

  async *#leave(file: OpenFile, reader: Reader | undefined, next?: string): AsyncGenerator<void, string | undefined> {
    const { files, stopAt } = this.#plan;
    const { window } = file;
    reader?.read(true);
    this.unfinished = window.pending > 0 || (file.name !== stopAt?.file && !(await window.content.end()));
    if (next === undefined && !this.unfinished) this.#reader?.settle();
    yield;
    if (next === undefined) return undefined;
    if (this.unfinished) {
      const message = `The file ends in the middle of a record, and ${next} follows it`;
      throw trailError('TRAIL_DAMAGED', message, { place: `${file.path}, offset ${window.offset}` });
    }
    const size = window.content.file.offset;
    this.#extent -= size;
    if (this.#earlier && size > 0) this.#earlier = [this.#earlier[0] + 1, this.#earlier[1] + size];
    if (files.missingBetween(file.name, next) === undefined) return next;
    // A listing made while files were being created can show the later one alone.
    await files.refresh('TRAIL_GAP');
    const following = files.after(file.name) ?? next;
    const missing = files.missingBetween(file.name, following);
    if (missing === undefined) return following;
    throw trailError('TRAIL_GAP', `${missing} is missing: ${following} follows ${file.name}`, { place: files.path });
  }

  /** Measures the backlog, and checks that no JSON records have turned up behind the walk. */
  async #survey(file: OpenFile): Promise<void> {
    const { files, clock, pollMs } = this.#plan;
    const sum = (sizes: number[]) => sizes.reduce((total, size) => total + size, 0);
    if (pollMs !== undefined) await files.refresh('TRAIL_GAP');
    const earlier = files.before(file.name);
    this.#extent = sum(await files.sizes(files.names.slice(earlier.length)));
    if (this.#reader !== this.binary) {
      const sizes = (await files.sizes(earlier)).filter((size) => size > 0);
      const [count, bytes] = this.#earlier ?? [sizes.length, sum(sizes)];
      if (sizes.length > count || sum(sizes) > bytes) {
        const message = `A file that sorts before ${file.name} has ${sizes.length > count ? 'appeared' : 'grown'} since firn passed it`;
        throw trailError('TRAIL_ORDER', message, { place: files.path });
      }
      file.earlier = this.#earlier = [sizes.length, sum(sizes)];
    }
    this.#surveyedAt = clock.now();
  }
}
