import type { TableName } from '../../core/target-table.ts';
import { all, list } from '../../sql/plan/table-sql.ts';
import { fileFromText, fileToText, type TableFile } from './manifest.ts';
import { Scan } from './scan.ts';
import { aliases, type ScratchSession } from './scratch.ts';
import type { Edit } from './snapshot.ts';
import type { Column, IcebergTable } from './table.ts';
import { writeDeletes } from './writer.ts';

/**
 * What a batch does to one table's rows. It can still be applied after another writer's commit: see `rebase`. It is
 * stored in the checkpoint while its batch is pending, so the names of its members are part of the stored format.
 */
export interface Change<File = TableFile> {
  readonly table: TableName;
  readonly uuid: string;
  /** The `IcebergTable.version` to which the positions in `deletes` refer. */
  readonly base: string;
  /** The change first removes every row of the table. */
  readonly clears: boolean;
  readonly adds: readonly File[];
  /** Position delete files for the removed rows. A compaction makes the positions stale. */
  readonly deletes: readonly File[];
  /** Data files with the values of the removed rows, by which they are found again once the positions are stale. */
  readonly victims: readonly File[];
  /** The ids of the columns that identify a row, if any do. */
  readonly key: readonly number[];
  /** No two rows may be equal in `key`. */
  readonly isUnique?: boolean;
}

function mapFiles<A, B>(change: Change<A>, map: (file: A) => B): Change<B> {
  const { adds, deletes, victims } = change;
  return { ...change, adds: adds.map(map), deletes: deletes.map(map), victims: victims.map(map) };
}

export const storedChange = (change: Change): Change<string> => mapFiles(change, fileToText);
export const changeFrom = (stored: Change<string>): Change => mapFiles(stored, fileFromText);

export const editOf = ({ clears, adds, deletes }: Change): Edit => ({
  adds: [...adds, ...deletes],
  removes: clears ? 'all' : [],
});

/**
 * A query that matches `rows` one to one with the rows of `others` that are equal in `columns`. It selects the rows
 * `with` a match, or those `without`.
 */
export function paired(rows: string, others: string, columns: readonly Column[], which: 'with' | 'without'): string {
  // As numbers, 0 and -0 would be equal.
  const values = (from: string) =>
    columns.map(({ alias, type }) =>
      type.kind === 'float' ? `CAST(${from}.${alias} AS VARCHAR)` : `${from}.${alias}`,
    );
  const counted = `(SELECT ${list(values('o').map((value, at) => `${value} AS g${at}`))}, COUNT(*) AS n FROM ${others} AS o GROUP BY ALL)`;
  const on = all(values('r').map((value, at) => `${value} IS NOT DISTINCT FROM g.g${at}`));
  const rank = `ROW_NUMBER() OVER (PARTITION BY ${list(values('r'))})`;
  return `SELECT r.* FROM ${rows} AS r LEFT JOIN ${counted} AS g ON ${on} QUALIFY ${rank} ${which === 'with' ? '<=' : '>'} COALESCE(g.n, 0)`;
}

/** Writes a local position delete file for some rows of a scan. */
export async function deletesOf(db: ScratchSession, scan: Scan, rows: string): Promise<TableFile[]> {
  if (scan.files.data.length === 0) return [];
  const positions = `(SELECT f.file_path, r.pos FROM ${rows} AS r JOIN ${scan.paths()} AS f USING (file))`;
  const file = await writeDeletes(db, scan.table, positions);
  return file ? [file] : [];
}

/**
 * Adapts a change to the table as it is after another writer's commit, by finding the removed rows again.
 *
 * `isWhole` is false if that writer has changed or deleted some of them. Those are then found by their key, so that no
 * key ends up with two rows. For the same reason the change also removes rows that the other writer inserted with a key
 * that the change adds. `displaces` says that there are such rows.
 */
export async function rebase(
  db: ScratchSession,
  change: Change,
  table: IcebergTable,
): Promise<{ change: Change; isWhole: boolean; displaces: boolean }> {
  const moved = { ...change, base: table.version };
  const key = table.columns.filter(({ id }) => change.key.includes(id));
  const hasKey = key.length > 0 && key.length === change.key.length;
  const adds = hasKey && change.isUnique && !change.clears ? change.adds : [];
  if (change.base === table.version || change.victims.length + adds.length === 0)
    return { change: moved, isWhole: true, displaces: false };
  const scan = await Scan.of(db, table);
  const identity = hasKey ? key : table.columns;
  const keep = async (files: readonly TableFile[], columns: readonly Column[]) =>
    db.materialize(`SELECT ${aliases(columns)} FROM ${files.length > 0 ? await scan.parquet(files) : scan.none}`);
  const [victims, added] = [await keep(change.victims, table.columns), await keep(adds, identity)];
  const keys = await db.materialize(`SELECT ${aliases(identity)} FROM ${victims} UNION ALL SELECT * FROM ${added}`);
  const candidates = await db.materialize(`SELECT * FROM ${scan.none}`);
  await scan.gather(candidates, { keys, columns: identity });
  let found = await db.materialize(paired(candidates, victims, table.columns, 'with'));
  const isWhole = (await db.count(found)) === (await db.count(victims));
  if (!isWhole) found = await db.materialize(paired(candidates, victims, identity, 'with'));

  const on = all(identity.map(({ alias }) => `r.${alias} IS NOT DISTINCT FROM k.${alias}`));
  const colliding = await db.materialize(
    `SELECT r.* FROM ${candidates} AS r SEMI JOIN ${added} AS k ON ${on} ANTI JOIN ${found} AS f ON r.file = f.file AND r.pos = f.pos`,
  );
  const deletes = await deletesOf(db, scan, `(SELECT * FROM ${found} UNION ALL SELECT * FROM ${colliding})`);
  return { change: { ...moved, deletes }, isWhole, displaces: (await db.count(colliding)) > 0 };
}
