import type { Counts } from '../../core/batch.ts';
import type { FirnError } from '../../core/error.ts';
import { scrub } from '../../core/secrets.ts';
import type { Activity, BatchReport, PipelineStatus } from '../../core/status.ts';
import type { Applied, Checkpoint, TableStatus } from '../../core/target.ts';
import type { RolledBatch } from '../batcher.ts';
import type { PipelineOptions } from '../options.ts';
import type { Attempt } from '../retry-policy.ts';
import type { StartPoint } from '../start.ts';
import { reportOf } from './batch-report.ts';
import { RecentActivity } from './recent-activity.ts';

/** What the loop has done, kept for the log and for `status`. */
export class StatusTracker {
  #state: PipelineStatus['state'] = 'starting';
  #stop: AbortSignal | undefined;
  #attempt = { beganAt: 0, connected: false, applied: false, committed: false };
  #hasEverCommitted = false;
  /** Counts the changes in the batch being filled. */
  #openChanges: () => number = () => 0;
  readonly #options: PipelineOptions;
  readonly #recent = new RecentActivity();
  readonly #startedAt: number;
  #checkpoint: PipelineStatus['checkpoint'] = null;
  #tables = new Map<string, TableStatus>();
  #lastBatch: BatchReport | null = null;
  /** The steps under way. Folding goes on while the target applies the batch before. */
  readonly #underWay: Record<'fold' | 'target', number | null> = { fold: null, target: null };
  #movedAt: number;
  /** When the first change was read, of the batch being filled and of the batch that has not committed yet. */
  #readAt: number | null = null;
  #inFlight: { readonly readAt: number; readonly changes: number } | null = null;

  constructor(options: PipelineOptions) {
    this.#options = options;
    this.#startedAt = this.#movedAt = options.clock.now();
  }

  beginAttempt(stop: AbortSignal): void {
    this.#stop = stop;
    this.#attempt = { beganAt: this.#options.clock.now(), connected: false, applied: false, committed: false };
  }

  attempt(): Attempt {
    const { beganAt, ...outcome } = this.#attempt;
    return { ...outcome, lastedMs: this.#options.clock.now() - beganAt };
  }

  startsAt({ position }: StartPoint): void {
    const { force, log } = this.#options;
    if (force && position !== null && !this.#hasEverCommitted)
      log.warn({}, '--force has no effect, as the start option is the one this pipeline began with');
  }

  countsOpenChangesWith(count: () => number): void {
    this.#openChanges = count;
  }

  beginFolding(): void {
    this.#underWay.fold = this.#options.clock.now();
  }

  endFolding(): void {
    this.#underWay.fold = null;
    this.#movedAt = this.#options.clock.now();
    this.#readAt = this.#openChanges() > 0 ? (this.#readAt ?? this.#movedAt) : null;
  }

  /** The batch being filled has rolled. Returns when its first change was read. */
  takeReadAt(): number | null {
    const readAt = this.#readAt;
    this.#readAt = null;
    return readAt;
  }

  /** Records that the loop waits for the target, so that a wait without end shows. */
  async awaitTarget<T>(work: Promise<T>): Promise<T> {
    const { clock } = this.#options;
    this.#underWay.target = clock.now();
    try {
      return await work;
    } finally {
      this.#underWay.target = null;
      this.#movedAt = clock.now();
    }
  }

  awaitApply({ batch, readAt }: RolledBatch, apply: () => Promise<Applied>): Promise<Applied> {
    this.#attempt.applied = true;
    // A batch that is tried again keeps its age.
    this.#inFlight = { readAt: this.#inFlight?.readAt ?? readAt ?? this.#options.clock.now(), changes: batch.changes };
    return this.awaitTarget(apply());
  }

  claimed({ state: _, ...checkpoint }: Checkpoint, tables: readonly TableStatus[]): void {
    this.#state = 'running';
    this.#attempt.connected = true;
    // The batch that failed may have committed after all. If not, its changes will be read and counted again.
    const { batches } = this.#checkpoint ?? checkpoint;
    this.#inFlight = checkpoint.batches === batches ? this.#inFlight && { ...this.#inFlight, changes: 0 } : null;
    this.#checkpoint = checkpoint;
    this.#tables = new Map(tables.map((table) => [table.table, table]));
    const message = checkpoint.position === null ? 'starting with no checkpoint' : 'resuming from the checkpoint';
    this.#options.log.info({ position: this.#position() ?? undefined, epoch: checkpoint.epoch }, message);
  }

  committed({ batch, sealMs }: RolledBatch, applied: Applied): void {
    const { clock, log, onBatch } = this.#options;
    const now = clock.now();
    const { position, sourceTime } = batch;
    const batches = applied.number ?? (this.#checkpoint?.batches ?? 0) + 1;
    this.#hasEverCommitted = this.#attempt.committed = true;
    this.#inFlight = null;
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
    this.#recent.committed(summary, holdsRows);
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
    this.#state = 'retrying';
    const place = error.place && scrub(error.place);
    this.#recent.failed({ code: error.code, message: scrub(error.message), place, at: clock.now() });
    log.warn({ code: error.code, place: error.place, attempt, retries, waitMs }, `${error.message}; trying again`);
  }

  stopped(): void {
    this.#state = 'stopped';
  }

  status(): PipelineStatus {
    return {
      state: this.#stop?.aborted && this.#state !== 'stopped' ? 'stopping' : this.#state,
      startedAt: this.#startedAt,
      activity: this.#activity(),
      checkpoint: this.#checkpoint,
      position: this.#position(),
      tables: [...this.#tables.values()].sort((a, b) => (a.table < b.table ? -1 : 1)),
      pendingChanges: this.#openChanges() + (this.#inFlight?.changes ?? 0),
      pendingSince: this.#inFlight?.readAt ?? this.#readAt,
      lastBatch: this.#lastBatch,
      source: this.#options.source.status(),
      ...this.#recent.status(),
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
