import type { Catalog } from './catalog.ts';
import { bytesIn, rowsIn, type TableFile } from './manifest.ts';
import { Scan } from './scan.ts';
import type { IcebergTable } from './table.ts';
import { Uploads } from './uploads.ts';
import type { Bench } from './workshop.ts';
import { FILE_BYTES, FILE_ROWS, writeData, writeDeletes } from './writer.ts';

/** A table may have this many small data files, and as many delete files. */
export const LOOSE_FILES = 8;
/** A data file is written again once this share of its rows is deleted. */
const DEAD_SHARE = 0.25;

/**
 * If there are too many, the smallest half, and each further file that is no larger than all before it together. So a
 * row is written again only when its file would double, or nearly so.
 */
export function toMerge(files: readonly TableFile[]): TableFile[] {
  if (files.length <= LOOSE_FILES) return [];
  const sorted = files.toSorted((a, b) => a.record_count - b.record_count);
  let count = sorted.length - LOOSE_FILES / 2;
  while ((sorted[count]?.record_count ?? Number.POSITIVE_INFINITY) <= rowsIn(sorted.slice(0, count))) count++;
  return sorted.slice(0, count);
}

/**
 * Merges small files, and folds deletes into the data files that have many. It changes no row, so it needs no fence,
 * and gives way to any other writer. Returns the table as it is afterwards. `key` names the order of new files.
 */
export async function compact(
  catalog: Catalog,
  bench: Bench,
  table: IcebergTable,
  key: readonly string[],
  now: () => number,
): Promise<IcebergTable> {
  const scan = await Scan.of(bench, table);
  const { data, deletes } = scan.files;
  const marks = await marksOf(bench, scan);
  const dead = new Map<string, number>();
  for (const { path, count } of marks) dead.set(path, (dead.get(path) ?? 0) + count);
  const isSmall = (file: TableFile) => file.record_count < FILE_ROWS / 2 && file.file_size_in_bytes < FILE_BYTES / 2;
  const isWorn = (file: TableFile) => (dead.get(file.file_path) ?? 0) >= file.record_count * DEAD_SHARE;
  const small = data.filter(isSmall);
  // Deletes in a small file wait for its merge, or a small table would be written twice in every batch.
  const merged = small.length > LOOSE_FILES ? [...new Set([...toMerge(small), ...small.filter(isWorn)])] : [];
  const worn = data.filter((file) => isWorn(file) && (!isSmall(file) || deletes.length > LOOSE_FILES));
  const groups = [
    [...new Set([...merged, ...worn.filter(isSmall)])],
    // One by one, since two files with narrow ranges of keys would make one with a wide range.
    ...worn.filter((file) => !isSmall(file)).map((file) => [file]),
  ].filter((group) => group.length > 0);

  const gone = new Set(groups.flat());
  const staying = data.filter((file) => !gone.has(file));
  const paths = new Set(staying.map((file) => file.file_path));
  const needed = deletes.map(() => 0);
  for (const { origin, path, count } of marks) if (paths.has(path)) needed[origin] = (needed[origin] ?? 0) + count;
  const stale = deletes.filter((file, at) => (needed[at] ?? 0) <= file.record_count / 2);
  const folded = [...new Set([...stale, ...toMerge(deletes)])];
  if (gone.size === 0 && deletes.length <= LOOSE_FILES) return table;

  const order = key.flatMap((name) => table.columns.filter((column) => column.name === name));
  return Uploads.during(bench.cache, async (uploads) => {
    const adds: TableFile[] = [];
    for (const group of groups) {
      await bench.cache.trim([...group, ...deletes]);
      const rows = await bench.keep(`SELECT * FROM ${await scan.live(group)}`);
      const share = (await bench.count(rows)) / rowsIn(group);
      const written = await writeData(bench, table, rows, order, bytesIn(group) * share);
      await bench.drop(rows);
      await uploads.add(table, written);
      adds.push(...written);
    }
    if (folded.length > 0 && staying.length > 0) {
      const positions = `(SELECT file_path, pos FROM ${await scan.positions(folded)} AS d SEMI JOIN ${scan.paths(staying)} AS f USING (file_path))`;
      const file = await writeDeletes(bench, table, positions);
      if (file) adds.push(file);
    }

    const removes = [...gone, ...folded];
    const proposal = await uploads.propose(table, { adds, removes, replaces: true }, now());
    const next = await uploads.send(proposal.uris, () => catalog.commit(table, proposal));
    if (next) await bench.cache.forget(removes);
    return next ?? table;
  });
}

/** How many rows each delete file takes from each data file. */
async function marksOf(bench: Bench, scan: Scan): Promise<{ origin: number; path: string; count: number }[]> {
  if (scan.files.deletes.length === 0) return [];
  const positions = await scan.positions(scan.files.deletes);
  const { rows } = await bench.run(`SELECT origin, file_path, COUNT(*) FROM ${positions} GROUP BY ALL`);
  return rows.map(([origin, path, count]) => ({ origin: Number(origin), path: path ?? '', count: Number(count) }));
}
