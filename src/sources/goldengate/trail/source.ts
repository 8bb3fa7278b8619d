import { existsSync } from 'node:fs';
import type { Clock } from '../../../core/clock.ts';
import type { Position, SourceEvent } from '../../../core/event.ts';
import { type Finding, Findings } from '../../../core/finding.ts';
import type { ReadRequest, Source, SourceStatus } from '../../../core/source.ts';
import type { Workers } from '../../../core/workers.ts';
import { CommitTimes } from '../../formats/commit-time.ts';
import { JsonDecoder } from '../../formats/json-decoder.ts';
import type { DecoderSettings } from '../../formats/record.ts';
import type { UnmarkedPolicy } from '../unmarked.ts';
import { encodingOf } from './charset.ts';
import { HistoryNeeded, type TrailDuplicates } from './duplicates.ts';
import { trailError } from './errors.ts';
import { RereadNeeded } from './file-bytes.ts';
import { describeTrailPosition, parseTrailPosition, startOf, type TrailPosition } from './position.ts';
import { TrailScan } from './scan.ts';
import { locate, rebuildHistory } from './start.ts';
import { TrailFiles } from './trail-files.ts';

export interface TrailSettings extends Omit<DecoderSettings, 'state'> {
  /** A file, a folder, or a prefix such as `dirdat/tr`. */
  readonly path: string;
  readonly clock: Clock;
  /** Of JSON files, and of text that a binary trail holds in its database's character set. */
  readonly charset?: string;
  readonly pollMs?: number;
  readonly unmarked?: UnmarkedPolicy;
  readonly workers?: Workers;
}

/** Follows GoldenGate binary trails, and files of GoldenGate or Debezium JSON. */
export class TrailSource implements Source {
  readonly #settings: TrailSettings;
  readonly #charset: string | undefined;
  readonly #files: TrailFiles;
  #scan: TrailScan | undefined;
  #storedFile = '';

  constructor(settings: TrailSettings) {
    this.#settings = settings;
    this.#charset = settings.charset === undefined ? undefined : encodingOf(settings.charset);
    this.#files = new TrailFiles(settings.path);
    // Refuses an unknown zone now, not at the first record.
    new CommitTimes(settings.timeZone);
  }

  async *read({ position, start, state, once, signal }: ReadRequest): AsyncGenerator<readonly SourceEvent[]> {
    const { clock, selection, log, unmarked, workers, pollMs = 100 } = this.#settings;
    const context = { files: this.#files, clock, signal, charset: this.#charset };
    const stored = position === null ? undefined : parseTrailPosition(position);
    this.#storedFile = stored?.file ?? '';
    if (!stored?.file) await this.#warnIfEmpty(once);
    let { from, store } = stored ? { from: stored, store: false } : await locate(start, context);
    if (signal.aborted) return;
    if (store) yield [{ kind: 'commit', position: JSON.stringify(from), time: null, urgent: true }];
    const successor = this.#files.unreadSuccessor();
    if (successor) log.warn({ fix: successor.fix }, successor.message);

    const decoder = new JsonDecoder({ ...this.#settings, state });
    const midTransaction = !stored && start.kind === 'position' ? 'TRAIL_START' : 'TRAIL_GAP';
    const options = { ...context, selection, log, decoder, pollMs: once ? undefined : pollMs, midTransaction } as const;
    const threads = workers?.threads ? { ...this.#settings, workers } : undefined;
    for (let duplicates: TrailDuplicates | undefined; !signal.aborted; ) {
      const scan = new TrailScan({ ...options, from, duplicates, unmarked, threads });
      this.#scan = scan;
      try {
        yield* scan.events();
        if (!signal.aborted) this.#warnOfRest(scan);
        return;
      } catch (error) {
        if (!(error instanceof RereadNeeded)) throw error;
        if (scan.transactions.open) {
          yield [{ kind: 'abort' }];
          decoder.tracker.abort();
        }
        decoder.resendStateEntries();
        if (scan.transactions.position) from = parseTrailPosition(scan.transactions.position);
        duplicates =
          error instanceof HistoryNeeded
            ? await rebuildHistory(from, context, this.#settings, decoder.tracker)
            : undefined;
      }
    }
  }

  async acknowledge(position: Position): Promise<void> {
    this.#storedFile = parseTrailPosition(position).file;
  }

  describe(position: Position): string {
    return describeTrailPosition(parseTrailPosition(position));
  }

  async check({ position }: { readonly position: Position | null }): Promise<Finding[]> {
    const findings = new Findings('source');
    try {
      const files = this.#files;
      const from = position === null ? startOf('') : parseTrailPosition(position);
      await files.refresh(from.file ? 'TRAIL_GAP' : 'TRAIL_NOT_FOUND');
      const ahead = files.names.slice(from.file ? files.before(from.file).length : 0);
      for (const [index, next] of ahead.slice(1).entries()) {
        const missing = files.missingBetween(ahead[index] as string, next);
        if (missing) findings.report(trailError('TRAIL_GAP', `${missing} is missing from ${files.path}`));
      }
      const successor = this.#files.unreadSuccessor();
      if (successor) findings.add('warning', successor.message, successor.fix);
      if (ahead.length === 0 && !from.file) findings.add('warning', ...this.#noFiles());
      else findings.add('ok', `${files.path}: ${ahead.length} file(s) to read, ${await this.#sample(from, findings)}`);
    } catch (error) {
      findings.report(error);
    }
    return findings.all;
  }

  status(): SourceStatus {
    return {
      lastHeardAt: this.#scan?.lastHeardAt,
      backlogBytes: this.#scan?.backlogBytes,
      oldestFileNeeded: this.#storedFile || this.#files.names[0],
    };
  }

  async close(): Promise<void> {}

  /** Why the files just read cannot have been a complete set, or undefined if they may have been. */
  shortfall(): string | undefined {
    const scan = this.#scan;
    if (!scan?.file) return this.#noFiles()[0];
    const { path, buffer } = scan.file;
    if (scan.unfinished) return `${path} ends in the middle of the record at offset ${buffer.offset}`;
    if (scan.transactions.open) return `${path} ends in the middle of a transaction`;
    return this.#files.unreadSuccessor()?.message;
  }

  /** Reads the first records after a position, reports the first bad one, and names their format. */
  async #sample(from: TrailPosition, findings: Findings): Promise<string> {
    const decoder = new JsonDecoder(this.#settings);
    const options = { files: this.#files, charset: this.#charset, signal: new AbortController().signal };
    const scan = new TrailScan({
      ...this.#settings,
      ...options,
      from,
      decoder,
      pollMs: undefined,
      midTransaction: 'accept',
    });
    try {
      for await (const events of scan.events()) {
        const bad = events.find((event) => event.kind === 'badRecord');
        if (bad) findings.report(bad.error);
        break;
      }
    } catch (error) {
      if (!(error instanceof RereadNeeded)) throw error;
    }
    return [...scan.binary.formats, ...decoder.formats].join(' and ') || 'no new changes yet';
  }

  #noFiles(): [message: string, fix: string] {
    return [
      `There is no trail file at ${this.#files.path}`,
      'Check firn.source.path, or start whatever writes the trail.',
    ];
  }

  /** A daemon may start before the trail's writer does, but a single run over nothing is a mistyped path. */
  async #warnIfEmpty(once: boolean): Promise<void> {
    await this.#files.refresh();
    if (this.#files.names.length > 0) return;
    const [message, fix] = this.#noFiles();
    if (once && !existsSync(this.#files.path)) throw trailError('TRAIL_NOT_FOUND', message);
    this.#settings.log.warn({ fix }, message);
  }

  #warnOfRest({ unfinished, transactions, file }: TrailScan): void {
    const { log } = this.#settings;
    const place = `${file?.path}, offset ${file?.buffer.offset}`;
    if (unfinished) log.warn({ place }, 'The last record is unfinished, so its transaction is left for the next run');
    else if (transactions.open)
      log.warn({ place }, 'The last transaction is unfinished, so it is left for the next run');
    if (transactions.until) log.warn({ place }, 'The trail ends before the requested start');
  }
}
