import { FirnError } from '../core/error.ts';
import type { Log } from '../core/log.ts';

/**
 * The version of all that firn keeps in a target: its own tables and columns, the position, and the state entries.
 * Every kind of target shares it. docs/internals/stored-formats.md says when it must rise.
 *
 * Format 2 only adds to format 1. So the whole migration is that a claim stores this number, in the same atomic
 * operation that takes the pipeline over. From then on, the releases that would misread the additions refuse to run.
 */
export const FORMAT_VERSION = 2;

export function assertReadable(format: number): void {
  if (format <= FORMAT_VERSION) return;
  const message = `the checkpoint has format ${format}, and this release reads up to ${FORMAT_VERSION}`;
  throw new FirnError('FORMAT_NEWER', message);
}

/** Call it once a claim has committed, with the format that the checkpoint had before. */
export function logMigration(log: Log, from: number): void {
  if (from === FORMAT_VERSION) return;
  const message = `migrated the checkpoint from format ${from} to ${FORMAT_VERSION}, which earlier releases cannot read`;
  log.info({ from, to: FORMAT_VERSION }, message);
}
