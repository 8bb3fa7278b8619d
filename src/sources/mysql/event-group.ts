import { join } from 'node:path';
import type { Change, SourceEvent, Transaction } from '../../core/event.ts';
import type { Table } from '../../core/table.ts';
import type { ReadContext } from '../database/context.ts';
import { EventSpool } from '../database/event-spool.ts';
import type { GtidEvent } from './binlog/events.ts';
import type { ParentWrite } from './cascades/resolver.ts';
import { type Name, sqlName } from './names.ts';
import type { Point } from './position.ts';
import type { MysqlTable } from './table.ts';
import type { MysqlTables } from './tables.ts';

/** At least so many of a transaction's latest savepoints are remembered. The log does not show their release. */
const SAVEPOINTS = 100_000;

/** A table that the group wrote to, as it was at the group's first row for it. */
interface WrittenTable {
  readonly name: Name;
  readonly tracked: MysqlTable | undefined;
  /** Absent if its rows were passed over. */
  readonly table: Table | undefined;
  readonly copySpool: EventSpool | undefined;
  /** Where in `copySpool` the group's rows begin. */
  readonly from: number;
  /** Why its rows could not all be read. */
  fault?: string;
}

/**
 * The events of one transaction in the log. Its rows go straight on, until a savepoint or XA leaves their fate open.
 * From then on they wait in a spool.
 */
export class EventGroup {
  readonly start: GtidEvent;
  readonly transaction: Transaction;
  /** It is in the target already, and is read only in case it prepares a transaction that is still undecided. */
  readonly isApplied: boolean;
  /** It ends with a commit of its own, not with its first statement. */
  isExplicit: boolean;
  /** For an XA transaction: the point before it. */
  before: Point | undefined;
  /** Each kind of write once. */
  readonly parentWrites: ParentWrite[] = [];
  readonly #context: ReadContext;
  readonly #writtenTables = new Map<string, WrittenTable>();
  #savepoints = new Map<string, number>();
  #olderSavepoints: Map<string, number> | undefined;
  #spool: EventSpool | undefined;

  constructor(start: GtidEvent, isApplied: boolean, isExplicit: boolean, context: ReadContext) {
    const id = start.gtid ?? `${start.file}:${start.offset}`;
    this.start = start;
    this.transaction = { time: start.committed ?? start.seconds * 1e6, id, csn: id };
    this.isApplied = isApplied;
    this.isExplicit = isExplicit;
    this.#context = context;
  }

  get isSpooling(): boolean {
    return this.#spool !== undefined;
  }

  spool(): EventSpool {
    this.#spool ??= new EventSpool(join(this.#context.spoolFolder, this.#context.clock.uniqueId()));
    return this.#spool;
  }

  /** Where a table's rows go, if they are to be read. `id` is its `sqlName`. */
  sink(
    id: string,
    name: Name,
    tracked: MysqlTable | undefined,
    events: SourceEvent[],
  ): { push(change: Change): unknown } | undefined {
    let written = this.#writtenTables.get(id);
    if (!written) {
      const [table, copySpool] = [tracked?.needsSnapshot ? undefined : tracked?.table, tracked?.spool];
      written = { name, tracked, table, copySpool, from: copySpool?.count ?? 0 };
      this.#writtenTables.set(id, written);
    }
    return written.table && !written.fault && !tracked?.needsSnapshot
      ? (this.#spool ?? written.copySpool ?? events)
      : undefined;
  }

  noteParentWrite(write: ParentWrite): void {
    const isSame = ({ id, trigger, isChecked }: ParentWrite) =>
      id === write.id && trigger === write.trigger && isChecked === write.isChecked;
    if (!this.parentWrites.some(isSame)) this.parentWrites.push(write);
  }

  fail(id: string, reason: string): void {
    (this.#writtenTables.get(id) as WrittenTable).fault ??= reason;
  }

  save(name: string): void {
    if (this.#savepoints.size >= SAVEPOINTS) [this.#olderSavepoints, this.#savepoints] = [this.#savepoints, new Map()];
    this.#savepoints.set(name, this.spool().count);
  }

  /** Returns false if there is no such savepoint. */
  rollBackTo(name: string): boolean {
    const count = this.#savepoints.get(name) ?? this.#olderSavepoints?.get(name);
    if (count === undefined && !this.#olderSavepoints) return false;
    // The savepoint is forgotten, so all spooled rows are dropped, and their tables are copied again.
    if (count === undefined)
      for (const id of this.#writtenTables.keys()) this.fail(id, 'a rollback went too far back to follow');
    this.spool().withdraw(count ?? 0);
    this.#failNonTransactional();
    return true;
  }

  rollBack(events: SourceEvent[]): void {
    this.#spool?.discard();
    this.#spool = undefined;
    this.#failNonTransactional();
    for (const { copySpool, from } of this.#writtenTables.values()) copySpool?.withdraw(from);
    events.push({ kind: 'abort' });
  }

  discard(): void {
    this.#spool?.discard();
  }

  /** Yields the spooled rows, as rows of `transaction`. */
  async *release(tables: MysqlTables, transaction: Transaction): AsyncGenerator<SourceEvent[]> {
    const unchanged = new Map<Table, MysqlTable>();
    for (const written of this.#writtenTables.values()) {
      const tracked = tables.named(written.name);
      if (!tracked || tracked.needsSnapshot) continue;
      if (tracked.table === written.table) unchanged.set(tracked.table, tracked);
      else written.fault ??= 'it changed while an XA transaction that wrote to it was prepared';
    }
    for await (const spooled of this.#spool?.drain() ?? []) {
      const events: SourceEvent[] = [];
      for (const change of spooled) unchanged.get(change.table)?.send({ ...change, transaction } as Change, events);
      yield events;
    }
  }

  /** Requires a snapshot of each table whose rows could not all be read. */
  markFailedTables(tables: MysqlTables): void {
    for (const { name, fault } of this.#writtenTables.values()) if (fault) tables.named(name)?.requireSnapshot(fault);
  }

  /** No rollback undoes a change to a table with no transactions. Servers log such changes apart, but do not promise to. */
  #failNonTransactional(): void {
    for (const { tracked, name } of this.#writtenTables.values()) {
      if (tracked?.definition.transactional === false) this.fail(sqlName(name), 'a rollback may have left rows in it');
    }
  }
}
