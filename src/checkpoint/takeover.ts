import { FirnError } from '../core/error.ts';

/**
 * Who may claim a pipeline. Every checkpoint store follows this rule, each with an atomic operation of its own.
 *
 * A process that has just started always takes over. One that claims again, after a failure, does so only if no later
 * process has claimed since. Each claim raises the epoch, so a later process has stored an epoch at least as high as
 * ours. Another owner with a lower epoch is an earlier process: the target has been rewound, as by a failover.
 */
export class Takeover {
  readonly #heldEpoch: number | undefined;

  /** `heldEpoch` is the epoch that this process last stored. It is undefined before its first claim. */
  constructor(heldEpoch: number | undefined) {
    this.#heldEpoch = heldEpoch;
  }

  /** Throws `REPLACED` if the stored checkpoint belongs to a later process. */
  assertAllowed(stored: { readonly isOurs: boolean; readonly epoch: number }, place: string): void {
    if (this.#heldEpoch === undefined || stored.isOurs || stored.epoch < this.#heldEpoch) return;
    throw replacedError(place);
  }

  /** Above the stored epoch, and above our own, which is the higher one after a rewind. */
  nextEpoch(storedEpoch: number): number {
    return Math.max(storedEpoch, this.#heldEpoch ?? 0) + 1;
  }

  /** The same rule as SQL expressions, for a store that tests and claims in one statement. */
  inSql(stored: { readonly isOurs: string; readonly epoch: string }): { isAllowed: string; nextEpoch: string } {
    return {
      isAllowed: this.#heldEpoch === undefined ? 'TRUE' : `${stored.isOurs} OR ${stored.epoch} < ${this.#heldEpoch}`,
      nextEpoch: `GREATEST(${stored.epoch}, ${this.#heldEpoch ?? 0}) + 1`,
    };
  }
}

export function replacedError(place: string): FirnError {
  return new FirnError('REPLACED', 'another process has claimed this pipeline', { place });
}

/** A write found another checkpoint than it expected. The next claim tells whether this process may go on. */
export function checkpointMovedError(cause?: unknown): FirnError {
  return new FirnError('CHECKPOINT_MOVED', 'the checkpoint is not as this process left it', { cause });
}
