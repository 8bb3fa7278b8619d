import { mapConcurrent } from '../../core/concurrency.ts';
import { FirnError } from '../../core/error.ts';
import { displayName } from '../../core/target-table.ts';
import type { Catalog } from './catalog.ts';
import { type Change, changeFrom, editOf, rebase, storedChange } from './change.ts';
import type { CheckpointUpdate, IcebergCheckpoint, StoredCheckpoint } from './checkpoint.ts';
import { CommitConflict, retryOnConflict } from './commit-retry.ts';
import { icebergError } from './errors.ts';
import { contended, REQUESTS_AT_ONCE } from './failure.ts';
import type { IcebergOptions } from './options.ts';
import { Scan } from './scan.ts';
import type { ScratchSession } from './scratch.ts';
import { nextSequence, type Proposal } from './snapshot.ts';
import type { IcebergTable } from './table.ts';
import { Uploads } from './uploads.ts';

/** A change, and its table at the snapshot that the change is based on. */
export interface TableCommit {
  readonly change: Change;
  readonly table: IcebergTable;
}

/**
 * Gets each of a batch's changes into its table exactly once.
 *
 * The batch counts as committed once the checkpoint lists its changes, and whoever holds the pipeline then finishes it.
 * Where the catalog can, the tables commit together with the checkpoint, and are checked afterwards all the same.
 * A property that commits with each table's snapshot, the marker, tells whether that table has the batch.
 */
export class Committer {
  readonly #catalog: Catalog;
  readonly #checkpoint: IcebergCheckpoint;
  readonly #options: IcebergOptions;
  readonly #marker: string;
  #hasLoggedMode = false;

  constructor(catalog: Catalog, checkpoint: IcebergCheckpoint, options: IcebergOptions) {
    this.#catalog = catalog;
    this.#checkpoint = checkpoint;
    this.#options = options;
    this.#marker = `firn.${options.name}.batch`;
  }

  /** Returns the tables as they are afterwards. */
  async commit(
    db: ScratchSession,
    batch: string,
    given: readonly TableCommit[],
    update: CheckpointUpdate,
  ): Promise<IcebergTable[]> {
    const [first] = given;
    if (!first) {
      await this.#checkpoint.advance(db, update);
      return [];
    }
    let parts = given;
    return Uploads.during(db.cache, (uploads) =>
      retryOnConflict(async () => {
        parts = await this.#refresh(db, parts);
        const tables = await this.#attempt(db, uploads, batch, parts, update);
        if (!tables) throw new CommitConflict(first.table.name);
        return tables;
      }),
    );
  }

  /** Finishes the batch that the checkpoint lists, if it lists one. */
  async recover(db: ScratchSession): Promise<void> {
    const { pending } = this.#checkpoint.current;
    if (!pending) return;
    const parts = await this.#outstanding(db, pending.batch, pending.changes.map(changeFrom));
    for (const { change, table } of parts) {
      // A tool that removes orphan files may have removed the batch's files, so read them first.
      const scan = await Scan.of(db, table);
      for await (const files of scan.groups([...change.adds, ...change.deletes])) await scan.parquet(files);
    }
    await Uploads.during(db.cache, (uploads) => this.#settle(db, uploads, pending.batch, parts));
  }

  /** The checkpoint's table can be rolled back by itself, and the changes since would then be applied twice. */
  async refuseAhead(db: ScratchSession, table: IcebergTable, next: number): Promise<void> {
    const { number } = this.#markerOf(table);
    if (number < next) return;
    await this.#checkpoint.assertHeld(db);
    throw this.#checkpoint.damaged(`is behind ${displayName(table.name)}, which has batch ${number}`);
  }

  /** A data table can be rolled back too. That takes batches out of it, and leaves its properties as they are. */
  refuseRolledBack(table: IcebergTable): void {
    const { number, sequence } = this.#markerOf(table);
    if (!sequence || !table.lacks(sequence)) return;
    const message = `${displayName(table.name)} was rolled back to before batch ${number}, which has sequence number ${sequence}`;
    throw icebergError('CATALOG_TABLE_ROLLED_BACK', message);
  }

  /** Null if the catalog changed nothing. */
  async #attempt(
    db: ScratchSession,
    uploads: Uploads,
    batch: string,
    parts: readonly TableCommit[],
    update: CheckpointUpdate,
  ) {
    const filesOf = ({ change }: TableCommit) => [...change.adds, ...change.deletes, ...change.victims];
    await mapConcurrent(parts, REQUESTS_AT_ONCE, (part) => uploads.add(part.table, filesOf(part)));
    const pending = { batch, changes: parts.map(({ change }) => storedChange(change)) };
    const own = await this.#checkpoint.propose(db, uploads, { ...update, pending });
    const together = this.#catalog.mayTransact;
    const proposals = await mapConcurrent(together ? parts : [], REQUESTS_AT_ONCE, (part) =>
      this.#propose(uploads, part, batch, own.row),
    );
    const listed = parts.flatMap(filesOf).map((file) => file.file_path);
    const outcome = await uploads.send([...listed, ...[own, ...proposals].flatMap(({ uris }) => uris)], () =>
      together
        ? this.#catalog.transact([own, ...proposals])
        : this.#catalog.commit(own.table, own).then((table) => table && [table]),
    );
    if (!outcome) return null;
    const [checkpoint, ...tables] = outcome;
    this.#checkpoint.accept(own, checkpoint as IcebergTable);
    this.#logMode(together);
    if (!together) return this.#settle(db, uploads, batch, parts);

    const done = tables.filter((table, at) => table.has(proposals[at]?.version));
    const isDone = ({ change }: TableCommit) => done.some(({ uuid }) => uuid === change.uuid);
    await mapConcurrent(parts.filter(isDone), REQUESTS_AT_ONCE, (part) => removeVictimFiles(db, part));
    const left = await this.#outstanding(
      db,
      batch,
      parts.flatMap((part) => (isDone(part) ? [] : part.change)),
    );
    return [...done, ...(await this.#settle(db, uploads, batch, left))];
  }

  #logMode(together: boolean): void {
    if (this.#hasLoggedMode) return;
    this.#hasLoggedMode = true;
    const message = together
      ? "a batch's tables commit together"
      : "a batch's tables commit one at a time, so one can be a batch ahead of another";
    this.#options.log.info({ multiTableCommit: together }, message);
  }

  /**
   * Commits each change to its table, after the checkpoint has committed. The tables of `parts` must have been loaded
   * before this process was last seen to hold the checkpoint.
   */
  async #settle(
    db: ScratchSession,
    uploads: Uploads,
    batch: string,
    parts: readonly TableCommit[],
  ): Promise<IcebergTable[]> {
    const done: IcebergTable[] = [];
    let left = parts;
    await retryOnConflict(async () => {
      const refused = await mapConcurrent(left, REQUESTS_AT_ONCE, async (part) => {
        const proposal = await this.#propose(uploads, part, batch, this.#checkpoint.current);
        const table = await uploads.send(proposal.uris, () => this.#catalog.commit(part.table, proposal));
        if (!table) return [part.change];
        done.push(table);
        await removeVictimFiles(db, part);
        return [];
      });
      left = await this.#outstanding(db, batch, refused.flat());
      if (left[0]) throw new CommitConflict(left[0].table.name);
    });
    await this.#checkpoint.settled(batch);
    return done;
  }

  /** Before the commit. If another writer has changed rows that the batch read, the batch has to be made again. */
  async #refresh(db: ScratchSession, parts: readonly TableCommit[]): Promise<TableCommit[]> {
    const tables = await mapConcurrent(parts, REQUESTS_AT_ONCE, ({ table }) => this.#catalog.existing(table.name));
    const fresh = [];
    for (const [at, part] of parts.entries()) {
      const table = tables[at] as IcebergTable;
      if (table.uuid !== part.change.uuid) throw vanished(part.change);
      this.refuseRolledBack(table);
      fresh.push({ ...(await rebase(db, part.change, table)), table });
    }
    const changed = fresh.find(({ isWhole }) => !isWhole);
    // Where that writer has also added one of the keys, the rebased change already deletes its row, and is kept.
    if (changed && !fresh.some(({ displaces }) => displaces)) throw contended(changed.table.name);
    for (const { table, isWhole, displaces } of fresh) if (!isWhole || displaces) this.#warnOverruled(table);
    return fresh;
  }

  /** After the commit: the changes that their tables still lack. */
  async #outstanding(db: ScratchSession, batch: string, changes: readonly Change[]): Promise<TableCommit[]> {
    if (changes.length === 0) return [];
    const tables = await mapConcurrent(changes, REQUESTS_AT_ONCE, (change) => this.#catalog.load(change.table));
    // In this order. A successor's later batch would replace the marker, and make this one look missing.
    await this.#checkpoint.assertHeld(db);
    const parts: TableCommit[] = [];
    for (const [at, given] of changes.entries()) {
      const table = tables[at];
      if (table?.uuid !== given.uuid) throw vanished(given, 'Restore it. Or run firn teardown, and start again.');
      this.refuseRolledBack(table);
      if (this.#markerOf(table).batch === batch) {
        await removeVictimFiles(db, { change: given, table });
        continue;
      }
      await this.refuseAhead(db, table, this.#checkpoint.current.batches);
      const { change, isWhole, displaces } = await rebase(db, given, table);
      if (!isWhole || displaces) this.#warnOverruled(table);
      parts.push({ change, table });
    }
    return parts;
  }

  #warnOverruled({ name }: IcebergTable): void {
    const fields = { table: displayName(name), fix: 'Run firn verify.' };
    this.#options.log.warn(fields, "another writer changed rows of a batch; the batch's values stand");
  }

  #markerOf({ metadata }: IcebergTable): { number: number; batch?: string; sequence?: number } {
    const [checkpoint, number, batch, sequence = 0] = metadata.properties[this.#marker]?.split(' ') ?? [];
    if (checkpoint !== this.#checkpoint.table.uuid) return { number: 0 };
    return { number: Number(number), batch, sequence: Number(sequence) };
  }

  #propose(
    uploads: Uploads,
    { change, table }: TableCommit,
    batch: string,
    checkpoint: StoredCheckpoint,
  ): Promise<Proposal> {
    const summary = {
      'firn.pipeline': this.#options.name,
      'firn.batch': String(checkpoint.batches),
      'firn.epoch': String(checkpoint.epoch),
      ...(checkpoint.position !== null && { 'firn.position': checkpoint.position }),
    };
    const marker = [this.#checkpoint.table.uuid, checkpoint.batches, batch, nextSequence(table)].join(' ');
    const edit = { ...editOf(change), summary, properties: { [this.#marker]: marker } };
    return uploads.propose(table, edit, this.#options.clock.now());
  }
}

/** Removes the files that list the change's old rows, which are not needed once its table has the change. */
async function removeVictimFiles(db: ScratchSession, { change, table }: TableCommit): Promise<void> {
  await table.storage.remove(change.victims.map((file) => file.file_path));
  await db.cache.forget(change.victims);
}

const vanished = ({ table }: Change, fix?: string) =>
  new FirnError('TABLE_VANISHED', `${displayName(table)} was dropped while a batch was on its way to it`, { fix });
