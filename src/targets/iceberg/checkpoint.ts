import { assertReadable, FORMAT_VERSION } from '../../checkpoint/format.ts';
import type { StateChanges } from '../../core/batch.ts';
import { FirnError } from '../../core/error.ts';
import type { Checkpoint, TableStatus } from '../../core/target.ts';
import { displayName, type TableName, type TargetColumn } from '../../core/target-table.ts';
import type { Progress } from '../../sql/checkpoint/checkpoint-table.ts';
import { quote } from '../../sql/engine.ts';
import type { OwnTables } from '../../sql/own-tables.ts';
import { list } from '../../sql/plan/table-sql.ts';
import { recordsOf } from '../../sql/script.ts';
import type { Catalog } from './catalog.ts';
import type { Change } from './change.ts';
import { createTable } from './evolution.ts';
import { ATTEMPTS, contended } from './failure.ts';
import type { IcebergOptions } from './options.ts';
import { Scan } from './scan.ts';
import type { Proposal } from './snapshot.ts';
import type { IcebergTable } from './table.ts';
import { catalogName, identifierOf } from './types.ts';
import { Uploads } from './uploads.ts';
import type { Bench } from './workshop.ts';
import { writeData } from './writer.ts';

/** A property of the checkpoint's table: the id of the last batch that is known to be in all of its tables. */
const SETTLED = 'firn.settled';
/** Followed by a table's former name: the location that it took with it. */
const TAKEN = 'firn.taken.';
const JSON_COLUMNS = ['NOTES', 'TABLES', 'PENDING'];

/** A batch that is committed, but that its tables may not all have yet. */
export interface Pending {
  readonly batch: string;
  readonly changes: readonly Change<string>[];
}

export interface State extends Checkpoint {
  readonly owner: string;
  /** Rises with every commit. */
  readonly revision: number;
  readonly tables: readonly TableStatus[];
  readonly pending: Pending | null;
}

export type Advance = Partial<Progress & Pick<State, 'tables' | 'pending'>> & { readonly state?: StateChanges };

const FIRST: State = {
  ...{ position: null, sourceTime: null, committedAt: null, batches: 0, epoch: 0, state: new Map() },
  ...{ owner: '', revision: 0, tables: [], pending: null },
};

/** The checkpoint, as the one row of an Iceberg table. That each commit names the snapshot before it is the fence. */
export class CheckpointTable {
  readonly name: TableName;
  readonly #catalog: Catalog;
  readonly #own: OwnTables;
  readonly #options: IcebergOptions;
  readonly #owner: string;
  /** As this process last left them. */
  #held: { readonly state: State; readonly table: IcebergTable } | undefined;

  constructor(catalog: Catalog, own: OwnTables, options: IcebergOptions) {
    this.name = own.name('CHECKPOINT');
    this.#catalog = catalog;
    this.#own = own;
    this.#options = options;
    this.#owner = options.clock.uniqueId();
  }

  get state(): State {
    return this.#held?.state ?? FIRST;
  }

  /** As of this process's last commit. */
  get table(): IcebergTable {
    if (!this.#held) throw new Error('the pipeline has not been claimed');
    return this.#held.table;
  }

  /** Null before the first claim. */
  async peek(bench: Bench): Promise<State | null> {
    const table = await this.#catalog.load(this.name);
    return table && this.#read(bench, table);
  }

  async claim(bench: Bench): Promise<State> {
    const text = this.#own.dialect.rules.typeFor({ kind: 'json' });
    const columns = [...this.columnsOf('CHECKPOINT'), ...JSON_COLUMNS.map((name) => ({ name, type: text }))];
    for (let attempt = 1; attempt <= ATTEMPTS; attempt++) {
      const table = await createTable(this.#catalog, this.name, columns);
      const found = (await this.#read(bench, table)) ?? FIRST;
      // Only now, as a later format is refused before anything is written.
      await createTable(this.#catalog, this.#own.name('REJECTS'), this.columnsOf('REJECTS'));
      const { epoch } = this.state;
      // An older owner with a lower epoch is no successor: the catalog has been rewound.
      if (this.#held && found.owner !== this.#owner && found.epoch >= epoch)
        throw new FirnError('REPLACED', 'another process has claimed this pipeline', { place: displayName(this.name) });
      const state = { ...found, owner: this.#owner, epoch: Math.max(found.epoch, epoch) + 1 };
      if (await this.#commit(bench, (uploads) => this.#propose(bench, uploads, table, state))) return this.state;
    }
    throw contended(this.name);
  }

  /** The table as it is now. Throws unless its row is as this process left it. */
  async assertHeld(bench: Bench): Promise<IcebergTable> {
    const table = await this.#catalog.load(this.name);
    if (table && table.version === this.table.version) return table;
    // A compactor makes a new snapshot of the same row.
    const found = table && (await this.#read(bench, table));
    const { owner, epoch, revision, position } = this.state;
    if (table && found?.owner === owner && found.epoch === epoch)
      if (found.revision === revision && found.position === position) return table;
    throw new FirnError('CHECKPOINT_MOVED', 'the checkpoint is not as this process left it');
  }

  /** Any batch that was pending must have been settled. */
  async advance(bench: Bench, advance: Advance): Promise<void> {
    for (let attempt = 1; attempt <= ATTEMPTS; attempt++)
      if (await this.#commit(bench, (uploads) => this.propose(bench, uploads, advance))) return;
    throw contended(this.name);
  }

  /** For a commit that the caller makes. `accept` must follow if that succeeds. */
  async propose(
    bench: Bench,
    uploads: Uploads,
    { state: changes = new Map(), ...rest }: Advance,
  ): Promise<Proposal & { state: State }> {
    const state = new Map(this.state.state);
    for (const [name, value] of changes) {
      if (value === null) state.delete(name);
      else state.set(name, value);
    }
    return this.#propose(bench, uploads, await this.assertHeld(bench), {
      ...this.state,
      pending: null,
      ...rest,
      state,
    });
  }

  /** `table` may have been loaded after a successor's commit, so the snapshot that is held is the proposal's own. */
  accept({ state, version, table: before }: Proposal & { state: State }, table: IcebergTable): void {
    this.#held = { state, table: table.version === version ? table : before };
  }

  /** Spares the next claim a look at the batch's tables, which people are free to drop from now on. */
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

  #commit(bench: Bench, make: (uploads: Uploads) => Promise<Proposal & { state: State }>): Promise<boolean> {
    return Uploads.during(bench.cache, async (uploads) => {
      const proposal = await make(uploads);
      const table = await uploads.send(proposal.uris, () => this.#catalog.commit(proposal.table, proposal));
      if (table) this.accept(proposal, table);
      return table !== null;
    });
  }

  async #propose(
    bench: Bench,
    uploads: Uploads,
    table: IcebergTable,
    given: State,
  ): Promise<Proposal & { state: State }> {
    const [own, state] = [this.#own, { ...given, revision: given.revision + 1 }];
    const values: Record<string, string | number> = {
      FORMAT_VERSION,
      EPOCH: state.epoch,
      OWNER_ID: own.text(state.owner),
      BATCHES: state.batches,
      REVISION: state.revision,
      SOURCE_POSITION: own.text(state.position),
      SOURCE_TIME: own.instant(state.sourceTime),
      COMMITTED_AT: own.instant(state.committedAt),
      NOTES: own.text(JSON.stringify(Object.fromEntries(state.state))),
      TABLES: own.text(JSON.stringify(state.tables)),
      PENDING: own.text(JSON.stringify(state.pending)),
    };
    const row = table.columns.map(
      ({ name, type, alias }) => `CAST(${values[name] ?? 'NULL'} AS ${type.sql}) AS ${alias}`,
    );
    const adds = await writeData(bench, table, await bench.keep(`SELECT ${list(row)}`), []);
    const proposal = await uploads.propose(table, { adds, removes: 'all' }, this.#options.clock.now());
    await bench.cache.forget(adds);
    return { ...proposal, state };
  }

  async #read(bench: Bench, table: IcebergTable): Promise<State | null> {
    if (!table.snapshot) return null;
    const scan = await Scan.of(bench, table);
    const values = table.columns.map(
      ({ name, type, alias }) => `${type.kind === 'timestamptz' ? `epoch_us(${alias})` : alias} AS ${quote(name)}`,
    );
    const [row, ...others] = recordsOf(await bench.run(`SELECT ${list(values)} FROM ${await scan.live()}`));
    await bench.cache.forget(scan.files.data);
    if (row) assertReadable(Number(row.format_version));
    if (!row || others.length > 0) throw this.damaged(`has ${others.length + (row ? 1 : 0)} rows`);
    const time = (text: string | null | undefined) => (text ? Number(text) : null);
    try {
      const pending: Pending | null = JSON.parse(row.pending ?? '');
      return {
        ...{ epoch: Number(row.epoch), batches: Number(row.batches), revision: Number(row.revision) },
        ...{ owner: row.owner_id ?? '', position: row.source_position ?? null },
        ...{ sourceTime: time(row.source_time), committedAt: time(row.committed_at) },
        state: new Map(Object.entries(JSON.parse(row.state ?? ''))),
        tables: JSON.parse(row.tables ?? ''),
        pending: pending?.batch === table.metadata.properties[SETTLED] ? null : pending,
      };
    } catch {
      throw this.damaged('cannot be read');
    }
  }
}
