import { BatchBuilder } from '../batch/builder.ts';
import type { Batch, Reject } from '../core/batch.ts';
import { systemOrdinal } from '../core/conventions.ts';
import type { CopyBlock } from '../core/copy-block.ts';
import { FirnError } from '../core/error.ts';
import {
  type Abort,
  type BadRecord,
  type Change,
  type Commit,
  type Fill,
  placeOf,
  type SourceEvent,
  type StateEntry,
  type TableEvent,
} from '../core/event.ts';
import { sourceIdIn } from '../core/kept-shadow.ts';
import { qualifiedName } from '../core/table.ts';
import { displayName, rawOrdinalOf, type TargetTable } from '../core/target-table.ts';
import type { Binding } from '../schema/binding.ts';
import { Catalog, type CatalogHooks } from '../schema/catalog.ts';
import { startsLogAfresh } from '../schema/key-doubts.ts';
import { ColumnOutgrown } from '../schema/room.ts';
import { LEFT_OUT } from '../schema/takeover.ts';
import { CopyFolder } from './copy-folder.ts';
import { encodingOf, type PipelineOptions } from './options.ts';
import type { SchemaGate } from './schema-gate.ts';
import { checkExistingRows, type StartPoint } from './start.ts';
import { TableFolder } from './table-folder.ts';
import { VersionClock } from './version-clock.ts';

export type ContentEvent = Exclude<SourceEvent, Commit | Abort>;
type TableBoundEvent = Change | CopyBlock | TableEvent | Fill;

/** Turns events into the content of one batch after another. It knows nothing of when a batch rolls. */
export class Aggregator {
  batch: BatchBuilder;
  changes = 0;
  /** Whole transactions in the batch, and the version being folded. */
  readonly moment = { transactions: 0, version: 0 };
  readonly #options: PipelineOptions;
  readonly #start: StartPoint;
  readonly #scratch: string;
  readonly #catalog: Catalog;
  readonly #versions: VersionClock;
  readonly #folders = new WeakMap<Binding, TableFolder>();
  readonly #copies: CopyFolder;
  /** Columns whose bad values have been logged in this batch. */
  readonly #warned = new Set<string>();
  #state: Map<string, string | null>;
  #place: string | null = null;
  #current: TableFolder | undefined;

  constructor(options: PipelineOptions, start: StartPoint, scratch: string, gate: SchemaGate) {
    this.#options = options;
    this.#start = start;
    this.#scratch = scratch;
    this.#state = new Map(start.newState);
    this.#versions = new VersionClock(start.state, options.clock);
    this.#copies = new CopyFolder(options, start.state, scratch, this.#versions);
    const hooks: CatalogHooks = {
      onBadValue: (reject) => this.#badValue(reject),
      onChange: (table, changes) => gate.pass(table, changes),
      onDoubt: (table, doubts) => gate.doubt(table, doubts),
      onRekey: (id, demands) =>
        this.batch.table(id).act({ kind: 'rekey', ...demands, sound: this.moment.transactions }, false),
    };
    const policy = { ...options, keepsCurrentState: options.views !== undefined };
    this.#catalog = new Catalog(start.state, options.target, policy, hooks, options.log);
    this.batch = this.#newBatch();
  }

  /** Returns a promise only when it has to ask the target about a table. */
  take(event: ContentEvent): Promise<void> | undefined {
    if (event.kind === 'state') this.#takeEntry(event);
    else if (event.kind === 'badRecord') this.#badRecord(event);
    else if (event.kind === 'ddl') this.#options.log.debug({ place: event.place }, 'DDL at the source');
    else if (event.kind === 'drop') {
      this.#catalog.drop(event.table);
      this.#options.live?.journal?.hold();
    } else {
      if (event.kind === 'define' && event.requested) this.#catalog.invalidate(event.table);
      const binding = event.kind === 'copyStart' ? undefined : this.#catalog.bound(event.table);
      if (!binding) return this.#bindAndApply(event);
      this.#apply(event, binding);
    }
    return undefined;
  }

  commit(): void {
    this.#versions.commit();
  }

  /** Ends the batch, and begins the next. */
  async finish(): Promise<Omit<Batch, 'position' | 'sourceTime'>> {
    const rows = await this.batch.finish();
    const { schema, state } = this.#catalog.endBatch();
    this.#versions.store(state);
    this.#copies.store(state);
    const content = {
      ...rows,
      schema,
      state: new Map([...this.#state, ...state]),
      changes: this.changes,
      place: this.#place,
    };
    this.reset();
    this.#state = new Map();
    return content;
  }

  /** Forgets the rows of the batch. What was planned for the schema stays, as it does no harm. */
  reset(): void {
    this.batch = this.#newBatch();
    this.changes = 0;
    this.moment.transactions = 0;
    this.#place = null;
    this.#warned.clear();
  }

  /** A source that removes the progress of a copy has given that copy up. */
  #takeEntry({ key, value }: StateEntry): void {
    this.#state.set(key, value);
    const source = value === null ? sourceIdIn(key) : undefined;
    if (source !== undefined) this.#copies.discard(source, this.batch);
  }

  #newBatch(): BatchBuilder {
    const options = this.#options;
    return new BatchBuilder(options.clock.uniqueId(), this.#scratch, encodingOf(options), (id) =>
      this.#catalog.targetTables.duringBatch(id),
    );
  }

  /** Finds or plans the target table for a table that is new or has changed. */
  async #bindAndApply(event: TableBoundEvent): Promise<void> {
    const copying = event.kind === 'copyStart';
    const binding = await this.#catalog.bind(event.table, copying).catch((error) => {
      if (!(error instanceof FirnError && !error.place && 'file' in event)) throw error;
      throw error.with({ place: placeOf(event) });
    });
    if (!binding) return;
    const expectsRows =
      this.#start.start.kind !== 'default' ||
      (copying && (event.requested || event.slices === 'resume')) ||
      this.#options.initialLoad?.sharesTables;
    if (!expectsRows && (await this.#catalog.hasForeignRows(binding.targetTable)))
      checkExistingRows(binding, copying, this.#start, this.#options.log);
    if (this.#start.position === null) await this.#followVersions(binding.targetTable);
    this.#apply(event, binding);
  }

  /** A first start may read changes that a history which it takes over has already. No two versions must overlap. */
  async #followVersions(table: TargetTable): Promise<void> {
    const isTakenOver = table.mappedColumns[systemOrdinal(table, 'validFrom') ?? -1]?.owned === false;
    if (table.mode !== 'history' || !isTakenOver) return;
    const last = await this.#options.target.lastVersionTime?.(table);
    if (last) this.#versions.pass(last);
  }

  /**
   * A value that its column cannot hold may change the table's definition, and then the event is tried again. Returns
   * the binding as it is afterwards.
   */
  #apply(event: TableBoundEvent, bound: Binding): Binding {
    if (event.kind === 'copyBlock') return this.#copyBlock(event, bound);
    let binding = bound;
    for (;;) {
      try {
        this.#applyOnce(event, binding);
        break;
      } catch (error) {
        if (!(error instanceof ColumnOutgrown)) throw error;
        binding = this.#catalog.makeRoom(binding, error);
      }
    }
    this.#options.live?.journal?.took(event.kind, this.#catalog.targetTables.get(binding.targetTable.id));
    if ('file' in event) {
      this.changes++;
      this.#place ??= placeOf(event);
    }
    return binding;
  }

  #applyOnce(event: Change | TableEvent | Fill, binding: Binding): void {
    const folder = this.#folderOf(binding);
    const { id, mode } = binding.targetTable;
    const versions = this.#versions;
    const isCopied = event.kind === 'copy' || ('after' in event && event.transaction.revisesCopy);
    if (mode === 'history' && event.kind !== 'fill' && !isCopied && event.kind !== 'define')
      versions.enter(event.transaction);
    this.moment.version = mode === 'history' ? versions.version : this.changes;
    if (mode === 'append' && event.kind !== 'fill') this.#admitToLog(event, binding);
    const erases = mode === 'merge' || mode === 'append';

    switch (event.kind) {
      case 'insert':
      case 'read':
      case 'update':
      case 'delete':
        if (isCopied) this.#copies.revise(event, binding, this.batch);
        else folder.fold(event, this.batch, versions.text);
        break;
      case 'truncate':
        requireSoleSource(event, binding);
        this.batch.table(id).counts.truncates++;
        this.batch.table(id).act({ kind: 'truncate', time: versions.time }, erases);
        break;
      case 'fill':
        this.#fill(event, binding);
        break;
      case 'copy':
        this.#copies.addRow(event, binding, this.batch);
        break;
      case 'copyStart':
      case 'publish':
        this.#copies.startOrPublish(event, binding, this.batch);
        break;
    }
  }

  #admitToLog(event: Change | TableEvent, { targetTable }: Binding): void {
    if (targetTable.mixesKeys && startsLogAfresh(event)) this.#catalog.forgetFormerKey(targetTable.id);
    const entry = 'after' in event ? this.#options.views?.admit(event, targetTable) : undefined;
    if (entry && !this.#state.has(entry.key)) this.#takeEntry(entry);
  }

  #folderOf(binding: Binding): TableFolder {
    if (this.#current?.binding === binding) return this.#current;
    this.#current =
      this.#folders.get(binding) ?? new TableFolder(binding, { options: this.#options, moment: this.moment });
    this.#folders.set(binding, this.#current);
    return this.#current;
  }

  /** Takes what a worker made of the block if it can, and otherwise the block's rows one by one. */
  #copyBlock(block: CopyBlock, bound: Binding): Binding {
    if (!this.#copies.addEncoded(block, bound, this.batch))
      return block.rows(block.table).reduce((binding, row) => this.#apply(row, binding), bound);
    this.changes += block.count;
    return bound;
  }

  #fill({ column, value }: Fill, binding: Binding): void {
    const ordinal = binding.ordinalOf[column] as number;
    if (ordinal === LEFT_OUT) return;
    const { text, reason, raw } = binding.coerce(column, value);
    const { id, name, mappedColumns, sources } = binding.targetTable;
    if (sources.length > 1) {
      this.#sharedFill(binding, mappedColumns[ordinal]?.name);
      return;
    }
    if (reason) {
      const place = 'the default of a new column';
      this.#badValue({
        kind: 'value',
        table: displayName(name),
        key: null,
        column: mappedColumns[ordinal]?.name ?? null,
        reason,
        original: value,
        place,
      });
    }
    if (text !== null) this.batch.table(id).act({ kind: 'fill', ordinal, value: text }, false);
    const rawOrdinal = rawOrdinalOf(binding.targetTable, ordinal);
    if (raw !== undefined && rawOrdinal !== undefined)
      this.batch.table(id).act({ kind: 'fill', ordinal: rawOrdinal, value: raw }, false);
  }

  /** The target does not record which source table each row came from, so it cannot tell which rows get the default. */
  #sharedFill({ table, targetTable }: Binding, column: string | undefined): void {
    const [source, target] = [qualifiedName(table), displayName(targetTable.name)];
    const message = `${column} was added to ${source} with a default, and firn cannot tell its rows in ${target} from those of other tables`;
    const fix = `Go on with firn.onBadRecord=record. Then run firn resync ${source}, or set the default in its old rows by hand.`;
    const error = new FirnError('CHANGE_UNMAPPABLE', message, { fix });
    if (this.#options.onBadRecord === 'stop') throw error;
    this.#badRecord({ kind: 'badRecord', error, raw: JSON.stringify({ added: `${source}.${column}` }), table });
  }

  #badValue(reject: Reject): void {
    const { table, column, reason, place } = reject;
    if (this.#options.onBadValue === 'stop') {
      throw new FirnError('BAD_VALUE', `a value of ${table}.${column} is bad: ${reason}`, {
        place: place ?? undefined,
      });
    }
    this.batch.reject(reject);
    if (this.#current) this.batch.table(this.#current.binding.targetTable.id).counts.rejects++;
    if (this.#warned.has(`${table}.${column}`)) return;
    this.#warned.add(`${table}.${column}`);
    this.#options.log.warn({ table, column, reason, place }, 'a bad value goes to the rejects table');
  }

  #badRecord({ error, raw, table, ordered }: BadRecord): void {
    const place = error.place ?? null;
    this.batch.reject({
      kind: ordered ?? 'record',
      table: table ? qualifiedName(table) : null,
      key: null,
      column: null,
      reason: error.message,
      original: raw,
      place,
    });
    if (ordered) return;
    this.#options.log.warn({ code: error.code, place }, `${error.message}; the record goes to the rejects table`);
  }
}

function requireSoleSource(truncate: Change, { targetTable }: Binding): void {
  if (targetTable.sources.length === 1) return;
  const message = `${qualifiedName(truncate.table)} was truncated, and ${displayName(targetTable.name)} holds other tables' rows too`;
  throw new FirnError('SHARED_TRUNCATE', message, { place: placeOf(truncate) });
}
