import { FirnError } from '../core/error.ts';

/**
 * The version of all that firn keeps in a target: its own tables, and the positions and notes in them. Every kind of
 * target shares it, since the notes are the same in each. docs/internals/stored-formats.md says when it must rise.
 */
export const FORMAT_VERSION = 1;

export function assertReadable(format: number): void {
  if (format <= FORMAT_VERSION) return;
  const message = `the checkpoint has format ${format}, and this release reads up to ${FORMAT_VERSION}`;
  throw new FirnError('FORMAT_NEWER', message);
}
