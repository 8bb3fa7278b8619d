import type { Checkpoint, TableStatus } from '../../core/target.ts';

/**
 * The lag of the last batch that held changes, in milliseconds, from what the target stores. An idle pipeline goes on
 * committing its position, so the checkpoint's own time may be much later than that batch's.
 */
export function storedLag(
  checkpoint: Pick<Checkpoint, 'sourceTime' | 'committedAt'> | null,
  tables: readonly TableStatus[],
): number | null {
  const { sourceTime = null, committedAt = null } = checkpoint ?? {};
  if (sourceTime === null || committedAt === null) return null;
  const lastChangeAt = tables.reduce((latest, { changedAt }) => Math.max(latest, changedAt ?? 0), 0);
  const appliedAt = lastChangeAt >= sourceTime ? lastChangeAt : committedAt;
  return Math.max(0, Math.round((appliedAt - sourceTime) / 1000));
}
