import { rowsIn } from '../../../core/copy-block.ts';
import type { Change } from '../../../core/event.ts';
import { qualifiedName } from '../../../core/table.ts';
import type { SliceSnapshot } from './driver.ts';
import { type RowKey, spellingOf } from './keys.ts';
import type { SlicedCopy } from './sliced-copy.ts';

/**
 * The changes that give a shadow table the snapshot's rows for some keys: a delete for each key that has no row, and
 * then an update for each row that the copy has passed. The deletes come first, since the target may take two spellings
 * for one key, such as 1.0 and 1.00. That takes two queries, as the rows may be too large to hold.
 */
export async function* revisionOf(
  { table, keys, progress }: SlicedCopy,
  snapshot: SliceSnapshot<unknown>,
  changed: readonly RowKey[],
): AsyncGenerator<Change[]> {
  const { key: columns, last } = progress;
  const found = new Map<string, RowKey>();
  for await (const rows of snapshot.rows({ kind: 'among', columns, keys: changed })) {
    for (const [, key] of rowsIn(rows).map((row) => keys.of(row))) found.set(spellingOf(key), key);
  }
  const transaction = { ...snapshot.transaction, revisesCopy: true } as const;
  const place = { table, transaction, file: `the copy of ${qualifiedName(table)}`, offset: null };
  const gone = changed.filter((key) => !found.has(spellingOf(key)));
  yield gone.map((key) => ({ ...place, kind: 'delete', before: keys.imageOf(key), after: null }));
  if (found.size === 0 || !last) return;
  for await (const rows of snapshot.rows({ kind: 'among', columns, keys: [...found.values()], upTo: last })) {
    // With only its key before it, an update that takes the row out of a filter becomes a delete.
    yield rowsIn(rows).map((row) => ({ ...row, ...place, kind: 'update', before: keys.imageOf(keys.of(row)[1]) }));
  }
}
