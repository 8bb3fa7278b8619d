import type { BatchReport, PipelineStatus, TableReport } from '../../src/core/status.ts';
import type { Observation } from '../../src/monitor/metrics.ts';

export const NOW = Date.UTC(2026, 0, 1, 12);

const work = {
  changes: 9,
  rows: 3,
  bytes: 500,
  rejects: 0,
  statements: 7,
  ms: { seal: 1, ddl: 2, upload: 3, load: 4, merge: 5 },
};
const batch: BatchReport = { ...work, batch: 1, lagMs: 900, position: '1:2', committedAt: NOW - 1000, tables: {} };

export function tableReport(table: string, rest: Partial<TableReport> = {}): TableReport {
  const counts = { inserts: 9, updates: 0, deletes: 0, truncates: 0, copied: 0, rejects: 0 };
  const state = { state: 'following', since: null, reason: null, fix: null } as const;
  return { table, sources: [table], ...counts, changedAt: batch.committedAt * 1000, ...state, ...rest };
}

/** A healthy pipeline whose source tells all that a source can. */
export function observationOf(status: Partial<PipelineStatus> = {}): Observation {
  const committedAt = batch.committedAt * 1000;
  return {
    about: { name: 'shop', source: 'trail', target: 'duckdb', rollInterval: 180_000 },
    now: NOW,
    health: { stuck: null, unready: null },
    status: {
      state: 'running',
      startedAt: NOW - 60_000,
      activity: { step: 'read', since: NOW },
      checkpoint: { position: '1:2', sourceTime: committedAt - 900_000, committedAt, batches: 1, epoch: 1 },
      position: '1:2',
      lagMs: batch.lagMs,
      tables: [tableReport('shop.orders')],
      pendingChanges: 0,
      pendingSince: null,
      source: {
        lastHeardAt: NOW,
        backlogBytes: 0,
        heldBytes: 4096,
        oldestFileNeeded: 'tr000000001',
        copies: [{ table: 'shop.items', rows: 250, estimate: 1000 }],
      },
      paused: ['shop.audit'],
      retries: 0,
      totals: { ...work, batches: 1 },
      usage: [],
      recentBatches: [batch],
      recentErrors: [],
      lastBatch: batch,
      lastError: null,
      ...status,
    },
  };
}
