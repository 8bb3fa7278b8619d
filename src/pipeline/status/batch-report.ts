import { type Batch, totalsOf } from '../../core/batch.ts';
import type { BatchReport } from '../../core/status.ts';
import type { Applied } from '../../core/target.ts';

export function reportOf(
  batch: Batch,
  applied: Applied,
  rest: Pick<BatchReport, 'batch' | 'position' | 'committedAt'> & { readonly sealMs: number },
): BatchReport {
  const { tables, ...totals } = totalsOf(batch, applied.orphans);
  return {
    batch: rest.batch,
    changes: batch.changes,
    ...totals,
    statements: applied.statements,
    ms: { seal: rest.sealMs, ...applied.times },
    lagMs: batch.sourceTime === null ? null : Math.max(0, Math.round(rest.committedAt - batch.sourceTime / 1000)),
    position: rest.position,
    committedAt: rest.committedAt,
    tables: Object.fromEntries(tables),
  };
}
