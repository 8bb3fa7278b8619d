import type { Counts } from './batch.ts';
import type { SourceStatus } from './source.ts';
import type { Checkpoint, StepTimes, TableStatus } from './target.ts';

// Times here are milliseconds since 1970, except inside the checkpoint and the tables.

export const HOUR = 3_600_000;

/** What one batch took, or the sum over many. */
export interface BatchWork {
  /** Source changes in, and staged rows out. */
  readonly changes: number;
  readonly rows: number;
  readonly bytes: number;
  readonly rejects: number;
  readonly statements: number;
  /** `seal` is the writing of the Avro files when the batch rolls. */
  readonly ms: StepTimes & { readonly seal: number };
}

export interface BatchSummary extends BatchWork {
  readonly batch: number;
  /** From the source's commit of the last transaction to the target's. Null if the source gives no times. */
  readonly lagMs: number | null;
  /** As people write it. */
  readonly position: string | null;
  readonly committedAt: number;
}

export interface BatchReport extends BatchSummary {
  readonly tables: Readonly<Record<string, Counts>>;
}

/** What the batches committed in one hour of the clock asked of the target. */
export interface Usage {
  readonly hour: number;
  readonly batches: number;
  readonly statements: number;
  readonly busyMs: number;
}

export interface Failure {
  readonly code: string;
  readonly message: string;
  readonly place?: string;
  readonly at: number;
}

/** What the loop is waiting for, and when that last showed a sign of life. */
export interface Activity {
  /** `statement`: the target is running one. `target`: connecting, staging, or anything else between statements. */
  readonly step: 'read' | 'fold' | 'target' | 'statement';
  readonly since: number;
}

export interface PipelineStatus {
  readonly state: 'starting' | 'running' | 'retrying' | 'stopping' | 'stopped';
  readonly startedAt: number;
  readonly activity: Activity;
  /** Null until the target has been reached. */
  readonly checkpoint: Omit<Checkpoint, 'state'> | null;
  /** The checkpoint's position, as people write it. */
  readonly position: string | null;
  /** Counts since the pipeline began. */
  readonly tables: readonly TableStatus[];
  /** Changes that have been read and not yet committed, and when the first of them was read. */
  readonly pendingChanges: number;
  readonly pendingSince: number | null;
  readonly source: SourceStatus;
  /** The source tables whose changes are being dropped. */
  readonly paused?: readonly string[];

  // The rest covers this process alone. Lists are bounded, and end with the newest.
  readonly retries: number;
  readonly totals: BatchWork & { readonly batches: number };
  readonly usage: readonly Usage[];
  readonly recentBatches: readonly BatchSummary[];
  readonly recentErrors: readonly Failure[];
  readonly lastBatch: BatchReport | null;
  readonly lastError: Failure | null;
}
