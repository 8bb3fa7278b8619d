import type { Counts } from './batch.ts';
import type { FirnError } from './error.ts';
import { scrub } from './secrets.ts';
import type { SourceStatus } from './source.ts';
import type { TableState } from './table-state.ts';
import type { Checkpoint, StepTimes, TableStatus } from './target.ts';

// Times here are milliseconds since 1970, except inside the checkpoint and in a table's `changedAt`.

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
  readonly fix?: string;
  readonly at: number;
}

export function failureOf({ code, message, place, fix }: FirnError, at: number): Failure {
  return { code, message: scrub(message), place: place && scrub(place), fix: scrub(fix), at };
}

/** The most urgent first. */
export const TABLE_STATES: readonly TableState['state'][] = [
  'blocked',
  'drifted',
  'paused',
  'copying',
  'waiting',
  'following',
  'skipped',
  'dropped',
];

/** A table's state as people see it. What it lacks, or what is not known, is null. */
export interface ShownState {
  readonly state: TableState['state'];
  readonly since: number | null;
  readonly reason: string | null;
  readonly fix: string | null;
}

export function byUrgency(a: Pick<ShownState, 'state'>, b: Pick<ShownState, 'state'>): number {
  return TABLE_STATES.indexOf(a.state) - TABLE_STATES.indexOf(b.state);
}

/** Whether the table is wrong in the target, and stays so until someone acts. */
export function isInTrouble({ state }: Pick<ShownState, 'state'>): boolean {
  return state === 'blocked' || state === 'drifted';
}

/** `table` is the name in the target, or the name at the source for as long as the target has no such table. */
export interface TableReport extends TableStatus, ShownState {
  /** The selected tables that go into it, by their names at the source. */
  readonly sources: readonly string[];
  /** When the last comparison that found it equal to its source began. Absent if none has. */
  readonly equalAt?: number;
  /** Of a copy that is being read. The estimate comes from the source's statistics. */
  readonly progress?: { readonly rows: number; readonly estimate: number | null };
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
  /** From the source's commit to the target's, for the last batch that held changes. */
  readonly lagMs: number | null;
  /** Every selected table, with its state and its counts since the pipeline began. */
  readonly tables: readonly TableReport[];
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
