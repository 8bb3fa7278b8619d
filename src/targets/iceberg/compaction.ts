import type { Catalog } from './catalog.ts';
import { bytesIn, rowsIn, type TableFile } from './manifest.ts';
import { Scan } from './scan.ts';
import type { ScratchSession } from './scratch.ts';
import type { Files, IcebergTable } from './table.ts';
import { Uploads } from './uploads.ts';
import { FILE_BYTES, FILE_ROWS, writeData, writeDeletes } from './writer.ts';

/** A table may have this many small data files, and as many delete files. */
const MAX_SMALL_FILES = 8;
/** A data file is written again once this share of its rows is deleted. */
const MAX_DELETED_SHARE = 0.25;

/** How many rows one delete file removes from one data file. */
interface DeleteCount {
  /** The delete file's index in `Files.deletes`. */
  readonly origin: number;
  /** The data file's URI. */
  readonly path: string;
  readonly count: number;
}

/**
 * Chooses files to merge, if there are too many: the smallest ones, and each further file that is no larger than all
 * before it together. So a row is written again only when its file would roughly double.
 */
function toMerge(files: readonly TableFile[]): TableFile[] {
  if (files.length <= MAX_SMALL_FILES) return [];
  const sorted = files.toSorted((a, b) => a.record_count - b.record_count);
  let count = sorted.length - MAX_SMALL_FILES / 2;
  while ((sorted[count]?.record_count ?? Number.POSITIVE_INFINITY) <= rowsIn(sorted.slice(0, count))) count++;
  return sorted.slice(0, count);
}

/**
 * Merges small files, and folds deletes into the data files that have many. It changes no row, so it needs no fence,
 * and gives way to any other writer. Returns the table as it is afterwards. `key` names the order of new files.
 */
export async function compact(
  catalog: Catalog,
  db: ScratchSession,
  table: IcebergTable,
  key: readonly string[],
  now: () => number,
): Promise<IcebergTable> {
  const scan = await Scan.of(db, table);
  const { deletes } = scan.files;
  const counts = await countDeletes(db, scan);
  const groups = dataFilesToRewrite(scan.files, counts);
  const rewritten = new Set(groups.flat());
  if (rewritten.size === 0 && deletes.length <= MAX_SMALL_FILES) return table;
  const staying = scan.files.data.filter((file) => !rewritten.has(file));
  const folded = deleteFilesToMerge(deletes, staying, counts);

  const order = key.flatMap((name) => table.columns.filter((column) => column.name === name));
  return Uploads.during(db.cache, async (uploads) => {
    const adds: TableFile[] = [];
    for (const group of groups) {
      await db.cache.trim([...group, ...deletes]);
      const rows = await db.materialize(`SELECT * FROM ${await scan.live(group)}`);
      const share = (await db.count(rows)) / rowsIn(group);
      const written = await writeData(db, table, rows, order, bytesIn(group) * share);
      await db.drop(rows);
      await uploads.add(table, written);
      adds.push(...written);
    }
    if (folded.length > 0 && staying.length > 0) {
      const positions = `(SELECT file_path, pos FROM ${await scan.positions(folded)} AS d SEMI JOIN ${scan.paths(staying)} AS f USING (file_path))`;
      const file = await writeDeletes(db, table, positions);
      if (file) adds.push(file);
    }

    const removes = [...rewritten, ...folded];
    const proposal = await uploads.propose(table, { adds, removes, replaces: true }, now());
    const next = await uploads.send(proposal.uris, () => catalog.commit(table, proposal));
    if (next) await db.cache.forget(removes);
    return next ?? table;
  });
}

/** Groups of data files. Each group is written again as one, without its deleted rows. */
function dataFilesToRewrite({ data, deletes }: Files, counts: readonly DeleteCount[]): TableFile[][] {
  const deleted = new Map<string, number>();
  for (const { path, count } of counts) deleted.set(path, (deleted.get(path) ?? 0) + count);
  const isSmall = (file: TableFile) => file.record_count < FILE_ROWS / 2 && file.file_size_in_bytes < FILE_BYTES / 2;
  const hasManyDeletes = (file: TableFile) =>
    (deleted.get(file.file_path) ?? 0) >= file.record_count * MAX_DELETED_SHARE;
  const small = data.filter(isSmall);
  const merged = small.length > MAX_SMALL_FILES ? toMerge(small) : [];
  // Deletes in a small file wait until there are too many files. Otherwise a small table would be written twice in
  // every batch.
  const hasTooManyFiles = small.length > MAX_SMALL_FILES || deletes.length > MAX_SMALL_FILES;
  const smallGroup = new Set([...merged, ...(hasTooManyFiles ? small.filter(hasManyDeletes) : [])]);
  // Large files go one by one, since two files with narrow ranges of keys would make one with a wide range.
  const largeGroups = data.filter((file) => !isSmall(file) && hasManyDeletes(file)).map((file) => [file]);
  return smallGroup.size > 0 ? [[...smallGroup], ...largeGroups] : largeGroups;
}

/**
 * The delete files of which at most half still applies to the `staying` data files, and the smallest ones if there are
 * too many.
 */
function deleteFilesToMerge(
  deletes: readonly TableFile[],
  staying: readonly TableFile[],
  counts: readonly DeleteCount[],
): TableFile[] {
  const paths = new Set(staying.map((file) => file.file_path));
  const needed = deletes.map(() => 0);
  for (const { origin, path, count } of counts) if (paths.has(path)) needed[origin] = (needed[origin] ?? 0) + count;
  const stale = deletes.filter((file, at) => (needed[at] ?? 0) <= file.record_count / 2);
  return [...new Set([...stale, ...toMerge(deletes)])];
}

async function countDeletes(db: ScratchSession, scan: Scan): Promise<DeleteCount[]> {
  if (scan.files.deletes.length === 0) return [];
  const positions = await scan.positions(scan.files.deletes);
  const { rows } = await db.run(`SELECT origin, file_path, COUNT(*) FROM ${positions} GROUP BY ALL`);
  return rows.map(([origin, path, count]) => ({ origin: Number(origin), path: path ?? '', count: Number(count) }));
}
