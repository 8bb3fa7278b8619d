import type { Batch, Counts } from '../core/batch.ts';
import type { FirnError } from '../core/error.ts';
import { scrub } from '../core/secrets.ts';
import type { Activity, BatchReport, PipelineStatus } from '../core/status.ts';
import type { Applied, Checkpoint, TableStatus } from '../core/target.ts';
import { History } from './history.ts';
import type { PipelineOptions } from './options.ts';
import { reportOf } from './status.ts';

/** What the loop has done, kept for the log and for `status`. */
export class Progress {
  state: PipelineStatus['state'] = 'starting';
  pendingChanges: () => number = () => 0;
  /** Batches that this process has committed. */
  commits = 0;
  readonly #options: PipelineOptions;
  readonly #history = new History();
  readonly #startedAt: number;
  #checkpoint: PipelineStatus['checkpoint'] = null;
  #tables = new Map<string, TableStatus>();
  #lastBatch: BatchReport | null = null;
  /** The steps under way. Folding goes on while the target applies the batch before. */
  readonly #underWay: Record<'fold' | 'target', number | null> = { fold: null, target: null };
  #movedAt: number;
  /** When the first change was read, of the batch being filled and of the batch that has not committed yet. */
  #readAt: number | null = null;
  #shipped: { readonly readAt: number; readonly changes: number } | null = null;

  constructor(options: PipelineOptions) {
    this.#options = options;
    this.#startedAt = this.#movedAt = options.clock.now();
  }

  /** Notes that the loop waits for `work`, so that a wait without end shows. */
  async during<T>(step: 'fold' | 'target', work: Promise<T>): Promise<T> {
    const { clock } = this.#options;
    this.#underWay[step] = clock.now();
    try {
      return await work;
    } finally {
      this.#underWay[step] = null;
      this.#movedAt = clock.now();
      if (step === 'fold') this.#readAt = this.pendingChanges() > 0 ? (this.#readAt ?? this.#movedAt) : null;
    }
  }

  applying(batch: Batch, work: Promise<Applied>): Promise<Applied> {
    // A batch that is tried again keeps its age.
    const readAt = this.#shipped?.readAt ?? this.#readAt ?? this.#options.clock.now();
    this.#shipped = { readAt, changes: batch.changes };
    this.#readAt = null;
    return this.during('target', work);
  }

  claimed({ state: _, ...checkpoint }: Checkpoint, tables: readonly TableStatus[]): void {
    this.state = 'running';
    // The batch that failed may have committed after all. If not, its changes will be read and counted again.
    const { batches } = this.#checkpoint ?? checkpoint;
    this.#shipped = checkpoint.batches === batches ? this.#shipped && { ...this.#shipped, changes: 0 } : null;
    this.#checkpoint = checkpoint;
    this.#tables = new Map(tables.map((table) => [table.table, table]));
    const message = checkpoint.position === null ? 'starting with no checkpoint' : 'resuming from the checkpoint';
    this.#options.log.info({ position: this.#position() ?? undefined, epoch: checkpoint.epoch }, message);
  }

  committed(batch: Batch, applied: Applied, sealMs: number): void {
    const { clock, log, onBatch } = this.#options;
    const now = clock.now();
    const { position, sourceTime } = batch;
    const batches = applied.number ?? (this.#checkpoint?.batches ?? 0) + 1;
    this.commits++;
    this.#shipped = null;
    this.#checkpoint = { epoch: this.#checkpoint?.epoch ?? 0, position, sourceTime, committedAt: now * 1000, batches };
    const report = reportOf(batch, applied, { batch: batches, position: this.#position(), committedAt: now, sealMs });
    for (const [table, counts] of Object.entries(report.tables)) {
      const total = { ...counts, table, changedAt: now * 1000 };
      for (const name of Object.keys(counts) as (keyof Counts)[]) total[name] += this.#tables.get(table)?.[name] ?? 0;
      this.#tables.set(table, total);
    }
    for (const [table, rows] of applied.orphans)
      log.warn({ table, rows }, 'changes found no row, and went to the rejects table');

    const { tables, ...summary } = report;
    const { committedAt: _, ...line } = summary;
    const holdsRows = batch.tables.length + batch.rejects.length > 0;
    this.#history.committed(summary, holdsRows);
    if (!holdsRows) {
      log.debug({ position: line.position }, 'checkpoint committed');
      return;
    }
    this.#lastBatch = report;
    log.info({ ...line, tables: Object.keys(tables).length }, 'batch committed');
    onBatch?.(report);
  }

  failed(error: FirnError, attempt: number, waitMs: number): void {
    const { clock, log, retries } = this.#options;
    this.state = 'retrying';
    const place = error.place && scrub(error.place);
    this.#history.failed({ code: error.code, message: scrub(error.message), place, at: clock.now() });
    log.warn({ code: error.code, place: error.place, attempt, retries, waitMs }, `${error.message}; trying again`);
  }

  status(): PipelineStatus {
    return {
      state: this.state,
      startedAt: this.#startedAt,
      activity: this.#activity(),
      checkpoint: this.#checkpoint,
      position: this.#position(),
      tables: [...this.#tables.values()].sort((a, b) => (a.table < b.table ? -1 : 1)),
      pendingChanges: this.pendingChanges() + (this.#shipped?.changes ?? 0),
      pendingSince: this.#shipped?.readAt ?? this.#readAt,
      lastBatch: this.#lastBatch,
      source: this.#options.source.status(),
      ...this.#history.status(),
    };
  }

  #activity(): Activity {
    const { fold, target } = this.#underWay;
    const began = target ?? (fold === null ? null : Math.max(fold, this.#movedAt));
    if (began === null) return { step: 'read', since: this.#movedAt };
    // A target that cannot tell its statements apart is given the time of one for all its work.
    const statement = this.#options.target.lastStatement?.() ?? { running: target !== null, at: began };
    if (statement.running) return { step: 'statement', since: statement.at };
    return { step: target === null ? 'fold' : 'target', since: Math.max(began, statement.at) };
  }

  #position(): string | null {
    const position = this.#checkpoint?.position ?? null;
    return position === null ? null : this.#options.source.describe(position);
  }
}
