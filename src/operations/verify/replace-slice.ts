import type { Change, SourceEvent } from '../../core/event.ts';
import type { Condition, Upkeep } from '../../core/slice.ts';
import type { Table } from '../../core/table.ts';
import type { ComparedTable } from './compared-table.ts';
import { catchUp, comparedNow, type Examiner } from './recheck.ts';
import { SliceWatcher } from './slice-watcher.ts';
import type { SqlSides } from './sql-sides.ts';

/** Roughly the memory that a row takes beside its image. */
const ROW_BYTES = 400;

interface Replacement {
  readonly examiner: Examiner;
  readonly compared: ComparedTable;
  readonly sql: SqlSides;
  readonly upkeep: Upkeep;
  /** The longest wait for the stream. */
  readonly waitMs: number;
}

/**
 * Gives the target the source's rows of a slice in place of its own, in one transaction. Both sides must pick out the
 * same rows. If the stream changes the slice meanwhile, it tries once more with the rows below those changes, as a log
 * grows at its end. Returns whether it has replaced anything. The slice must be compared afterwards.
 */
export async function replaceSlice(replacement: Replacement, where: readonly Condition[]): Promise<boolean> {
  const first = await replaceIfQuiet(replacement, where);
  if (!first.isTouched) return true;
  const below = first.belowChanges;
  if (!below || !replacement.sql.canEvaluate(below)) return false;
  return !(await replaceIfQuiet(replacement, [...where, below])).isTouched;
}

/**
 * The rows go to a shadow table, as in a copy. The order is that of `recheck`: if the stream has not touched the slice
 * from before the source was read until the publish, the rows as read are still the newest.
 */
async function replaceIfQuiet(
  { examiner, compared: { subject, sources }, sql, upkeep, waitMs }: Replacement,
  where: readonly Condition[],
): Promise<{ readonly isTouched: boolean; readonly belowChanges?: Condition }> {
  const { stream, pieceBytes } = examiner;
  const watcher = new SliceWatcher(sources[0] as Table, where);
  const after = stream.watch(watcher);
  try {
    // This throws if a copy of the whole table began before the watch. One that begins later touches the slice.
    await catchUp(examiner, waitMs);
    const compared = await comparedNow(examiner, subject);
    const [table] = [...compared.sourceRows.keys()] as [Table];
    const transaction = { time: examiner.now() * 1000 };

    let pending: SourceEvent[] = [{ kind: 'copyStart', table, transaction }];
    let bytes = 0;
    let isSent = false;
    const send = async () => {
      const events = () => {
        isSent = !watcher.isTouched;
        return isSent ? pending : [];
      };
      await stream.commit({ events }, waitMs);
      [pending, bytes] = [[], 0];
    };
    for await (const chunk of compared.expected({ where, after })) {
      await upkeep.admit(chunk.length);
      if (watcher.isTouched) return watcher;
      for (const { change } of chunk) {
        pending.push({ ...change, transaction } satisfies Change);
        bytes += ROW_BYTES + (change.after?.length ?? 0);
      }
      if (bytes >= pieceBytes) await send();
    }
    await catchUp(examiner, waitMs);
    pending.push({ kind: 'publish', table, transaction, partial: true, clears: sql.targetConditions(where) });
    await send();
    return isSent ? { isTouched: false } : watcher;
  } finally {
    stream.unwatch(watcher);
  }
}
