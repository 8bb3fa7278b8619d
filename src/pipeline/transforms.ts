import type { Position } from '../core/event.ts';
import type { Transform } from '../core/transform.ts';
import type { CommandQueue } from './commands/command-queue.ts';
import type { PipelineOptions } from './options.ts';

/** The steps that each event takes between the source and a batch, in order, for a read that begins at `position`. */
export function transformsOf(
  { source, ddlFollower, mapping, initialLoad }: PipelineOptions,
  commands: CommandQueue,
  position: Position | null,
): Transform[] {
  const { observers, skips, pauseFilter, tasks } = commands;
  return [
    // `firn skip` picks its transaction out before the mapping can refuse it.
    skips.select(position === null ? null : source.describe(position)),
    // The DDL of a trail becomes fills, renames, drops and truncates.
    ddlFollower,
    // An initial load refuses anything but inserts.
    initialLoad?.transform,
    // `firn verify` sees which rows are changing, as the source names them.
    observers.beforeMapping,
    // `firn pause` drops a table's changes.
    pauseFilter,
    // Selection, renaming, filters and hashing; then a shard's key range, and what the delivery can carry.
    mapping,
    // A skipped record becomes a reject only now, so that it holds no excluded or unhashed value.
    skips.toRejects,
    observers.afterMapping,
    // A command's own events join the end of a transaction.
    tasks.atCommits(position),
  ].filter((transform) => transform !== undefined);
}
