import type { FirnError } from '../../core/error.ts';
import type { SourceEvent } from '../../core/event.ts';
import type { ReadContext } from './context.ts';
import { SnapshotQueue } from './snapshot-queue.ts';
import { SNAPSHOT_REASONS, type TableKey, type TableListener, type TrackedTable } from './table-state.ts';

/** Something about a table or a server that a person should change. */
export interface PreflightIssue {
  readonly message: string;
  readonly fix: string;
}

/** The replicated tables of one read, as they stand at the stream's position. */
export class TableRegistry<T extends TrackedTable = TrackedTable> implements TableListener {
  readonly snapshotQueue: SnapshotQueue;
  readonly #context: ReadContext;
  readonly #tables = new Map<TableKey, T>();
  readonly #unsaved = new Set<TrackedTable>();
  readonly #warnings = new Set<string>();
  #revision = 0;
  #isPollRequested = true;

  constructor(context: ReadContext) {
    this.#context = context;
    this.snapshotQueue = new SnapshotQueue(context.clock);
  }

  get all(): T[] {
    return [...this.#tables.values()];
  }

  /** Rises whenever a table changes, or a key may have come to mean another table. A decoder can cache by it. */
  get revision(): number {
    return this.#revision;
  }

  get(key: TableKey): T | undefined {
    return this.#tables.get(key);
  }

  add(table: T): T {
    this.#tables.set(table.key, table);
    this.#revision++;
    return table;
  }

  /** Forgets a table, abandons its copy, and deletes its state entry. */
  remove(table: T, events: SourceEvent[]): void {
    table.requireSnapshot('it is gone');
    this.#tables.delete(table.key);
    this.#unsaved.delete(table);
    const entry = table.entry();
    if (entry) events.push({ kind: 'state', key: entry.key, value: null });
  }

  /** Call it after renames, if tables are keyed by name. */
  reindex(): void {
    const { all } = this;
    this.#tables.clear();
    for (const table of all) this.#tables.set(table.key, table);
    this.#revision++;
  }

  tableChanged(table: TrackedTable): void {
    this.#unsaved.add(table);
    this.#revision++;
    // It is the poll that finds out whether the table can be copied, and queues it.
    if (table.needsSnapshot) this.requestPoll();
  }

  /**
   * Adds the entries of the tables that have changed. Call it before the transaction that changed them ends: an entry
   * must commit with the first change that the target misses, or a crash could hide the gap.
   */
  save(events: SourceEvent[]): void {
    if (this.#unsaved.size === 0) return;
    for (const table of this.#unsaved) table.save(events);
    this.#unsaved.clear();
  }

  /** Why a selected table should be copied now. Undefined if it needs no copy, or has one under way. */
  snapshotReason(key: TableKey): string | undefined {
    const table = this.get(key);
    if (table?.state.kind === 'copying') return undefined;
    if (this.#context.resyncs.hasNewer(key, table?.lastResyncServed ?? 0)) return SNAPSHOT_REASONS.resync;
    return table ? table.reason : SNAPSHOT_REASONS.new;
  }

  /** A table cannot be copied until someone acts. Warns of that, and fails its resync requests with `error`. */
  refuseSnapshot(key: TableKey, warning: PreflightIssue, error: FirnError): void {
    this.warnOnce(warning);
    this.#context.resyncs.refuse(key, error);
  }

  warnOnce({ message, fix }: PreflightIssue): void {
    if (!this.#warnings.has(message)) this.#context.log.warn({ fix }, message);
    this.#warnings.add(message);
  }

  get isPollRequested(): boolean {
    return this.#isPollRequested;
  }

  /** Has the catalog read soon, without waiting for the poll interval. */
  requestPoll(): void {
    this.#isPollRequested = true;
  }

  /** A poll begins, and serves the requests so far. */
  clearPollRequest(): void {
    this.#isPollRequested = false;
  }
}
