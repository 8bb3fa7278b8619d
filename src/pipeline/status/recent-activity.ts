import { type BatchSummary, type Failure, HOUR, type PipelineStatus, type Usage } from '../../core/status.ts';

const KEPT = { batches: 120, errors: 20, hours: 24 };

/** What this process has done lately, in bounded memory. */
export class RecentActivity {
  #batches: readonly BatchSummary[] = [];
  #errors: readonly Failure[] = [];
  #usage: readonly Usage[] = [];
  #retries = 0;
  #totals: PipelineStatus['totals'] = {
    batches: 0,
    changes: 0,
    rows: 0,
    bytes: 0,
    rejects: 0,
    statements: 0,
    ms: { seal: 0, ddl: 0, upload: 0, load: 0, merge: 0 },
  };

  /** A commit of the checkpoint alone is no batch to show, but it does wake the warehouse. */
  committed(batch: BatchSummary, holdsRows: boolean): void {
    const { ms, ...counts } = this.#totals;
    const batches = holdsRows ? 1 : 0;
    this.#totals = { ...sum(counts, { ...batch, batches }), ms: sum(ms, batch.ms) };
    if (holdsRows) this.#batches = [...this.#batches, batch].slice(-KEPT.batches);

    const hour = batch.committedAt - (batch.committedAt % HOUR);
    const { ddl, upload, load, merge } = batch.ms;
    const cost = { batches, statements: batch.statements, busyMs: ddl + upload + load + merge };
    const earlier = this.#usage.find((usage) => usage.hour === hour);
    const others = this.#usage.filter((usage) => usage !== earlier && usage.hour > hour - KEPT.hours * HOUR);
    this.#usage = [...others, { hour, ...(earlier ? sum(cost, earlier) : cost) }];
  }

  failed(failure: Failure): void {
    this.#retries++;
    this.#errors = [...this.#errors, failure].slice(-KEPT.errors);
  }

  status(): Pick<PipelineStatus, 'retries' | 'totals' | 'usage' | 'recentBatches' | 'recentErrors' | 'lastError'> {
    return {
      retries: this.#retries,
      totals: this.#totals,
      usage: this.#usage,
      recentBatches: this.#batches,
      recentErrors: this.#errors,
      lastError: this.#errors.at(-1) ?? null,
    };
  }
}

function sum<K extends string>(a: Record<K, number>, b: Record<NoInfer<K>, number>): Record<K, number> {
  const total = { ...a };
  for (const name in total) total[name] += b[name];
  return total;
}
