import type { Checkpoint } from '../core/target.ts';

/** The part of a checkpoint that each batch moves. */
export type CommitPoint = Pick<Checkpoint, 'position' | 'sourceTime' | 'committedAt' | 'batches'>;

export const BEFORE_FIRST_BATCH: CommitPoint = { position: null, sourceTime: null, committedAt: null, batches: 0 };

/** Leaves out whatever else a store keeps beside the checkpoint. */
export function checkpointOf({ position, sourceTime, committedAt, batches, epoch, state }: Checkpoint): Checkpoint {
  return { position, sourceTime, committedAt, batches, epoch, state };
}
