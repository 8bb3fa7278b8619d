import { BEFORE_FIRST_BATCH, type CommitPoint } from '../../checkpoint/checkpoint.ts';
import { assertReadable, FORMAT_VERSION, logMigration } from '../../checkpoint/format.ts';
import { withChanges } from '../../checkpoint/state.ts';
import { checkpointMovedError, Takeover } from '../../checkpoint/takeover.ts';
import type { StateChanges } from '../../core/batch.ts';
import { FirnError } from '../../core/error.ts';
import type { Checkpoint, TableStatus } from '../../core/target.ts';
import { displayName, type TableName, type TargetColumn } from '../../core/target-table.ts';
import { quote } from '../../sql/engine.ts';
import type { OwnTables } from '../../sql/own-tables.ts';
import { list } from '../../sql/plan/table-sql.ts';
import { recordsOf } from '../../sql/script.ts';
import type { Catalog } from './catalog.ts';
import type { Change } from './change.ts';
import { CommitConflict, retryOnConflict } from './commit-retry.ts';
import { createTable } from './evolution.ts';
import type { IcebergOptions } from './options.ts';
import { Scan } from './scan.ts';
import type { ScratchSession } from './scratch.ts';
import type { Proposal } from './snapshot.ts';
import type { IcebergTable } from './table.ts';
import { catalogName, identifierOf } from './types.ts';
import { Uploads } from './uploads.ts';
import { writeData } from './writer.ts';

/** A property of the checkpoint's table: the id of the last batch that is known to be in all of its tables. */
const SETTLED = 'firn.settled';
/** Followed by a table's former name: the location that it took with it. */
const TAKEN = 'firn.taken.';
const JSON_COLUMNS = ['NOTES', 'TABLES', 'PENDING'];

/** A batch that is committed, but that its tables may not all have yet. */
export interface PendingBatch {
  readonly batch: string;
  readonly changes: readonly Change<string>[];
}

export interface StoredCheckpoint extends Checkpoint {
  readonly format: number;
  readonly owner: string;
  /** Rises with every commit. */
  readonly revision: number;
  readonly tables: readonly TableStatus[];
  readonly pending: PendingBatch | null;
}

export type CheckpointUpdate = Partial<CommitPoint & Pick<StoredCheckpoint, 'tables' | 'pending'>> & {
  readonly state?: StateChanges;
};

type CheckpointProposal = Proposal & { readonly row: StoredCheckpoint };

const UNCLAIMED: StoredCheckpoint = {
  ...BEFORE_FIRST_BATCH,
  format: FORMAT_VERSION,
  epoch: 0,
  state: new Map(),
  owner: '',
  revision: 0,
  tables: [],
  pending: null,
};

/** The checkpoint, as the one row of an Iceberg table. Each commit names the snapshot that it follows, which fences out other writers. */
export class IcebergCheckpoint {
  readonly name: TableName;
  readonly #catalog: Catalog;
  readonly #own: OwnTables;
  readonly #options: IcebergOptions;
  readonly #owner: string;
  /** As this process last left them. */
  #held: { readonly row: StoredCheckpoint; readonly table: IcebergTable } | undefined;

  constructor(catalog: Catalog, own: OwnTables, options: IcebergOptions) {
    this.name = own.name('CHECKPOINT');
    this.#catalog = catalog;
    this.#own = own;
    this.#options = options;
    this.#owner = options.clock.uniqueId();
  }

  get current(): StoredCheckpoint {
    return this.#held?.row ?? UNCLAIMED;
  }

  /** As of this process's last commit. */
  get table(): IcebergTable {
    if (!this.#held) throw new Error('the pipeline has not been claimed');
    return this.#held.table;
  }

  /** Null before the first claim. */
  async peek(db: ScratchSession): Promise<StoredCheckpoint | null> {
    const table = await this.#catalog.load(this.name);
    return table && this.#read(db, table);
  }

  async claim(db: ScratchSession): Promise<StoredCheckpoint> {
    const text = this.#own.dialect.rules.typeFor({ kind: 'json' });
    const columns = [...this.columnsOf('CHECKPOINT'), ...JSON_COLUMNS.map((name) => ({ name, type: text }))];
    const takeover = new Takeover(this.#held?.row.epoch);
    await retryOnConflict(async () => {
      const table = await createTable(this.#catalog, this.name, columns);
      const found = (await this.#read(db, table)) ?? UNCLAIMED;
      // Only now, as a later format is refused before anything is written.
      await createTable(this.#catalog, this.#own.name('REJECTS'), this.columnsOf('REJECTS'));
      takeover.assertAllowed({ isOurs: found.owner === this.#owner, epoch: found.epoch }, displayName(this.name));
      const claimed = { ...found, format: FORMAT_VERSION, owner: this.#owner, epoch: takeover.nextEpoch(found.epoch) };
      await this.#commit(db, (uploads) => this.#propose(db, uploads, table, claimed));
      logMigration(this.#options.log, found.format);
    });
    return this.current;
  }

  /** The table as it is now. Throws unless its row is as this process left it. */
  async assertHeld(db: ScratchSession): Promise<IcebergTable> {
    const table = await this.#catalog.load(this.name);
    if (!table) throw checkpointMovedError();
    if (table.version === this.table.version) return table;
    // A compactor makes a new snapshot of the same row.
    const found = await this.#read(db, table);
    if (found && isSameCommit(found, this.current)) return table;
    throw checkpointMovedError();
  }

  /** Any batch that was pending must have been settled. */
  advance(db: ScratchSession, update: CheckpointUpdate): Promise<void> {
    return retryOnConflict(() => this.#commit(db, (uploads) => this.propose(db, uploads, update)));
  }

  /** For a commit that the caller makes. `accept` must follow if that succeeds. */
  async propose(db: ScratchSession, uploads: Uploads, update: CheckpointUpdate): Promise<CheckpointProposal> {
    const table = await this.assertHeld(db);
    const state = withChanges(this.current.state, update.state ?? new Map());
    return this.#propose(db, uploads, table, { ...this.current, pending: null, ...update, state });
  }

  /** `table` may have been loaded after a successor's commit, so the snapshot that is held is the proposal's own. */
  accept({ row, version, table: before }: CheckpointProposal, table: IcebergTable): void {
    this.#held = { row, table: table.version === version ? table : before };
  }

  /** Records that every table has the batch. The next claim then does not look at those tables, so people may drop them. */
  settled(batch: string): Promise<void> {
    return this.#set(SETTLED, batch);
  }

  /** Records that `table`, which has been renamed, keeps its location. `locationTaken` knows after the next commit. */
  async renamed({ name, metadata }: IcebergTable): Promise<void> {
    // A location that does not go by the name is not the one that a new table would get.
    const location = metadata.location.replace(/\/+$/, '');
    if (location.endsWith(`/${identifierOf(name).name}`)) await this.#set(TAKEN + catalogName(name), location);
  }

  locationTaken(name: TableName): string | undefined {
    return this.table.metadata.properties[TAKEN + catalogName(name)];
  }

  columnsOf(suffix: 'CHECKPOINT' | 'REJECTS' | 'TABLES'): TargetColumn[] {
    const { name } = this.#own.name(suffix);
    return this.#own.definitions().find(({ table }) => table.name === name)?.columns ?? [];
  }

  damaged(how: string): FirnError {
    const fix = 'Restore its newest snapshot, or run firn teardown and start the pipeline again.';
    return new FirnError('CHECKPOINT_DAMAGED', `the checkpoint table ${how}`, { place: displayName(this.name), fix });
  }

  async #set(property: string, value: string): Promise<void> {
    const updates = [{ action: 'set-properties', updates: { [property]: value } }];
    const requirements = [{ type: 'assert-table-uuid', uuid: this.table.uuid }];
    await this.#catalog.commit(this.table, { requirements, updates });
  }

  async #commit(db: ScratchSession, propose: (uploads: Uploads) => Promise<CheckpointProposal>): Promise<void> {
    const isCommitted = await Uploads.during(db.cache, async (uploads) => {
      const proposal = await propose(uploads);
      const table = await uploads.send(proposal.uris, () => this.#catalog.commit(proposal.table, proposal));
      if (table) this.accept(proposal, table);
      return table !== null;
    });
    if (!isCommitted) throw new CommitConflict(this.name);
  }

  async #propose(
    db: ScratchSession,
    uploads: Uploads,
    table: IcebergTable,
    given: StoredCheckpoint,
  ): Promise<CheckpointProposal> {
    const own = this.#own;
    const next = { ...given, revision: given.revision + 1 };
    const values: Record<string, string | number> = {
      FORMAT_VERSION: next.format,
      EPOCH: next.epoch,
      OWNER_ID: own.text(next.owner),
      BATCHES: next.batches,
      REVISION: next.revision,
      SOURCE_POSITION: own.text(next.position),
      SOURCE_TIME: own.instant(next.sourceTime),
      COMMITTED_AT: own.instant(next.committedAt),
      NOTES: own.text(JSON.stringify(Object.fromEntries(next.state))),
      TABLES: own.text(JSON.stringify(next.tables)),
      PENDING: own.text(JSON.stringify(next.pending)),
    };
    const casts = table.columns.map(
      ({ name, type, alias }) => `CAST(${values[name] ?? 'NULL'} AS ${type.sql}) AS ${alias}`,
    );
    const adds = await writeData(db, table, await db.materialize(`SELECT ${list(casts)}`), []);
    const proposal = await uploads.propose(table, { adds, removes: 'all' }, this.#options.clock.now());
    await db.cache.forget(adds);
    return { ...proposal, row: next };
  }

  async #read(db: ScratchSession, table: IcebergTable): Promise<StoredCheckpoint | null> {
    if (!table.snapshot) return null;
    const scan = await Scan.of(db, table);
    const values = table.columns.map(
      ({ name, type, alias }) => `${type.kind === 'timestamptz' ? `epoch_us(${alias})` : alias} AS ${quote(name)}`,
    );
    const [row, ...others] = recordsOf(await db.run(`SELECT ${list(values)} FROM ${await scan.live()}`));
    await db.cache.forget(scan.files.data);
    if (row) assertReadable(Number(row.format_version));
    if (!row || others.length > 0) throw this.damaged(`has ${others.length + (row ? 1 : 0)} rows`);
    const time = (text: string | null | undefined) => (text ? Number(text) : null);
    try {
      const pending: PendingBatch | null = JSON.parse(row.pending ?? '');
      return {
        format: Number(row.format_version),
        epoch: Number(row.epoch),
        batches: Number(row.batches),
        revision: Number(row.revision),
        owner: row.owner_id ?? '',
        position: row.source_position ?? null,
        sourceTime: time(row.source_time),
        committedAt: time(row.committed_at),
        state: new Map(Object.entries(JSON.parse(row.notes ?? ''))),
        tables: JSON.parse(row.tables ?? ''),
        pending: pending?.batch === table.metadata.properties[SETTLED] ? null : pending,
      };
    } catch {
      throw this.damaged('cannot be read');
    }
  }
}

function isSameCommit(a: StoredCheckpoint, b: StoredCheckpoint): boolean {
  return a.owner === b.owner && a.epoch === b.epoch && a.revision === b.revision && a.position === b.position;
}
