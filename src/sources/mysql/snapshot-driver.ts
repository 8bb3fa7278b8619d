import { join } from 'node:path';
import { concerning } from '../../core/error.ts';
import { qualifiedName } from '../../core/table.ts';
import type { SnapshotDriver, TableCopy } from '../database/driver.ts';
import { EventSpool } from '../database/event-spool.ts';
import { Notifier } from '../database/notifier.ts';
import type { TableKey } from '../database/table-state.ts';
import type { Connection } from './binlog/connection.ts';
import { errnoOf } from './binlog/failure.ts';
import type { CascadeResolver } from './cascades/resolver.ts';
import type { Listed } from './catalog.ts';
import type { MysqlContext } from './context.ts';
import { NO_PAUSE } from './lock-free.ts';
import { sqlName } from './names.ts';
import { isAtOrPast, type Place } from './position.ts';
import { slicingOf } from './slice-driver.ts';
import { type MysqlSnapshot, SnapshotReader } from './snapshot.ts';
import { type MysqlTable, refOf } from './table.ts';
import type { MysqlTables } from './tables.ts';

/** A table as it was when the stream reached its snapshot. */
interface SpooledTable extends Pick<TableCopy<Place>, 'table' | 'recopyReason'> {
  readonly tracked: MysqlTable;
  readonly spool: EventSpool;
}

/** A snapshot that the stream has yet to reach. */
interface AwaitedSnapshot {
  readonly snapshot: MysqlSnapshot;
  readonly resyncSerial: number;
  readonly reached: Notifier;
  /** Set once the stream has reached it. */
  spooled?: SpooledTable;
}

/** Copies of one table that may come in quick succession with no back-off. */
const FREE_COPIES = 3;
const TABLESPACE_DISCARDED = 1814;
const LOCKED = {
  reason: 'another session holds a lock on it, so its copy cannot begin',
  fix: 'End the transaction that has written to it, or raise firn.mysql.lockTimeout.',
};

/**
 * Copies the queued tables one at a time, each from a snapshot of its own. A table keeps its state until the stream
 * reaches that snapshot. From there its decoded events go to a spool.
 */
export class MysqlSnapshotDriver implements SnapshotDriver<Place> {
  readonly #context: MysqlContext;
  readonly #tables: MysqlTables;
  readonly #cascades: CascadeResolver;
  /** The queued tables, as the catalog last listed them. */
  readonly #listed = new Map<TableKey, Listed>();
  /** Tables with no snapshots whose last copy gave way. They are sliced however small, as the next would give way too. */
  readonly #interrupted = new Set<TableKey>();
  #lastTransactionAt: Place | undefined;
  readonly #awaited = new Set<AwaitedSnapshot>();

  constructor(context: MysqlContext, tables: MysqlTables, cascades: CascadeResolver) {
    this.#context = context;
    this.#tables = tables;
    this.#cascades = cascades;
    context.signal.addEventListener('abort', () => {
      for (const { reached } of this.#awaited) reached.notify();
    });
  }

  enqueue(table: Listed, reason: string): void {
    this.#listed.set(sqlName(table), table);
    this.#tables.snapshotQueue.add(sqlName(table), reason);
  }

  /** The decoder calls it before each transaction, so that spooling begins exactly at the snapshot. */
  transactionBegins(at: Place): void {
    this.#lastTransactionAt = { file: at.file, offset: at.offset };
    this.streamReached(at);
  }

  streamReached(at: Place): void {
    for (const awaited of this.#awaited) if (isAtOrPast(at, awaited.snapshot.place)) this.#beginSpool(awaited);
  }

  #beginSpool(awaited: AwaitedSnapshot): void {
    const { spoolFolder, clock } = this.#context;
    const { live } = awaited.snapshot;
    const recopyReason = this.#tables.named(live) && this.#tables.snapshotReason(sqlName(live));
    const tracked = this.#tables.adopt(live);
    const spool = new EventSpool(join(spoolFolder, clock.uniqueId()));
    tracked.beginCopy(spool, 'its copy has not been finished', awaited.resyncSerial);
    awaited.spooled = { tracked, table: tracked.table, spool, recopyReason };
    this.#awaited.delete(awaited);
    awaited.reached.notify();
  }

  async *copy(due: ReadonlyMap<TableKey, string>): AsyncGenerator<TableCopy<Place>> {
    const { server, catalog, charsets, signal, clock } = this.#context;
    const reader = new SnapshotReader(server, catalog, charsets, signal, clock);
    try {
      for (const listed of [...due.keys()].flatMap((key) => this.#listed.get(key) ?? [])) {
        const key = sqlName(listed);
        this.#listed.delete(key);
        this.#tables.snapshotQueue.delete(key);
        if (!this.#tables.snapshotReason(key)) continue;
        let copy: TableCopy<Place> | undefined;
        try {
          copy = await this.#prepare(listed, reader);
        } catch (error) {
          if (errnoOf(error) !== TABLESPACE_DISCARDED) throw concerning(error, listed);
          // The import is logged, and so brings the poll that queues the table again.
          this.#tables.wait(refOf(listed), 'its tablespace is discarded', `ALTER TABLE ${key} IMPORT TABLESPACE;`);
          continue;
        }
        if (copy) yield copy;
        else await this.#giveUp(listed, reader);
        if (copy?.lockWatch?.gaveWay && listed.engine !== 'InnoDB') this.#interrupted.add(key);
      }
    } finally {
      reader.close();
    }
  }

  /** Undefined if the table is busy or gone. */
  async #prepare(listed: Listed, reader: SnapshotReader): Promise<TableCopy<Place> | undefined> {
    const { resyncs, dryRun, clock } = this.#context;
    const key = sqlName(listed);
    const resyncSerial = resyncs.serial;
    let awaited: AwaitedSnapshot | undefined;
    const onTaken = (snapshot: MysqlSnapshot) => {
      awaited = { snapshot, resyncSerial, reached: new Notifier(clock) };
      this.#awaited.add(awaited);
    };
    // The spool would lack a transaction that the decoder has begun already.
    const isTooLate = (place: Place) =>
      this.#lastTransactionAt !== undefined && isAtOrPast(this.#lastTransactionAt, place);
    const snapshot = await reader.take(listed, !dryRun, onTaken, isTooLate);
    if (!snapshot || !awaited) return undefined;
    const lockWatch = reader.watchLocks(snapshot);
    // A table that needs one copy after another must not be locked without pause.
    if (!resyncs.has(key)) this.#tables.snapshotQueue.backOff(key, FREE_COPIES);
    const shouldSlice = this.#interrupted.delete(key) || snapshot.estimate > this.#context.server.sliceRows;
    // This comes first, as the snapshot may give way while the stream catches up, and a copy in slices does not need it.
    const slicing = shouldSlice
      ? await lockWatch.unlessGivenWay(slicingOf(snapshot.connections[0] as Connection, snapshot.live))
      : undefined;
    const spooled = await this.#awaitStream(awaited);
    return {
      ...spooled,
      at: snapshot.place,
      transaction: snapshot.transaction,
      requested: resyncs.has(key),
      estimate: snapshot.estimate,
      slicing,
      comesAfter: snapshot.live.foreignKeys?.map(({ parent }) => parent),
      lockWatch,
      release: () => lockWatch.unlessGivenWay(reader.release(snapshot)),
      readers: (await lockWatch.unlessGivenWay(reader.readers(snapshot, spooled.table))) ?? [],
      replay: () => this.#cascades.replay(spooled.tracked, spooled.spool),
    };
  }

  async #awaitStream(awaited: AwaitedSnapshot): Promise<SpooledTable> {
    const { notifier, signal } = this.#context;
    notifier.notify();
    for (;;) {
      signal.throwIfAborted();
      if (awaited.spooled) return awaited.spooled;
      await awaited.reached.wait(1000);
    }
  }

  /** Each attempt holds up the table's writers, so they come ever more rarely. The next catalog poll queues it again. */
  async #giveUp(table: Listed, reader: SnapshotReader): Promise<void> {
    const name = qualifiedName(table);
    this.#tables.requestPoll();
    if (!(await this.#context.catalog.find(table))) return;
    this.#tables.snapshotQueue.backOff(sqlName(table), 0);
    const { reason, fix } = reader.lacksLockPrivilege ? NO_PAUSE : LOCKED;
    this.#tables.wait(refOf(table), reason, fix);
    this.#context.log.warn({ table: name, fix }, `${name} could not be locked for its copy; firn will try again`);
  }
}
