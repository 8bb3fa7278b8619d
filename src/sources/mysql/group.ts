import type { Change, SourceEvent, Transaction } from '../../core/event.ts';
import type { Table } from '../../core/table.ts';
import { EventSpool } from '../database/event-spool.ts';
import type { GtidEvent } from './binlog/events.ts';
import { type Name, sqlName } from './names.ts';
import type { Point } from './position.ts';
import type { Replica } from './replica.ts';
import type { Roster } from './roster.ts';

/** At least so many of a transaction's latest savepoints are remembered. The log does not show their release. */
const SAVEPOINTS = 100_000;

/** What a replica was when a group's rows for it were read. */
interface Visit {
  readonly name: Name;
  readonly replica: Replica | undefined;
  /** Absent if its rows were passed over. */
  readonly table: Table | undefined;
  readonly holding: EventSpool | undefined;
  /** Where in `holding` the group's rows begin. */
  readonly from: number;
  /** Why its rows could not all be read. */
  fault?: string;
}

/**
 * The events of one transaction in the log. Its rows go straight on, until a savepoint or XA leaves their fate open.
 * From then they are held, in flat memory.
 */
export class Group {
  readonly start: GtidEvent;
  readonly transaction: Transaction;
  /** It is in the target already, and is read only in case it prepares a transaction that is still undecided. */
  readonly isApplied: boolean;
  /** It ends with a commit of its own, not with its first statement. */
  isExplicit: boolean;
  /** For an XA transaction: the point before it. */
  before: Point | undefined;
  readonly #folder: string;
  readonly #visits = new Map<string, Visit>();
  #savepoints = new Map<string, number>();
  #olderSavepoints: Map<string, number> | undefined;
  #held: EventSpool | undefined;

  constructor(start: GtidEvent, isApplied: boolean, isExplicit: boolean, folder: string) {
    const id = start.gtid ?? `${start.file}:${start.offset}`;
    this.start = start;
    this.transaction = { time: start.committed ?? start.seconds * 1e6, id, csn: id };
    this.isApplied = isApplied;
    this.isExplicit = isExplicit;
    this.#folder = folder;
  }

  get isHolding(): boolean {
    return this.#held !== undefined;
  }

  hold(): EventSpool {
    this.#held ??= new EventSpool(`${this.#folder}/${crypto.randomUUID()}`);
    return this.#held;
  }

  /** Where a table's rows go, if they are to be read. `id` is its `sqlName`. */
  sink(
    id: string,
    name: Name,
    replica: Replica | undefined,
    events: SourceEvent[],
  ): { push(change: Change): unknown } | undefined {
    let visit = this.#visits.get(id);
    if (!visit) {
      const [table, holding] = [replica?.stale ? undefined : replica?.table, replica?.holding];
      visit = { name, replica, table, holding, from: holding?.count ?? 0 };
      this.#visits.set(id, visit);
    }
    return visit.table && !visit.fault && !replica?.stale ? (this.#held ?? visit.holding ?? events) : undefined;
  }

  fail(id: string, reason: string): void {
    (this.#visits.get(id) as Visit).fault ??= reason;
  }

  save(name: string): void {
    if (this.#savepoints.size >= SAVEPOINTS) [this.#olderSavepoints, this.#savepoints] = [this.#savepoints, new Map()];
    this.#savepoints.set(name, this.hold().count);
  }

  /** Returns false if there is no such savepoint. */
  rollBackTo(name: string): boolean {
    const count = this.#savepoints.get(name) ?? this.#olderSavepoints?.get(name);
    if (count === undefined && !this.#olderSavepoints) return false;
    // The held rows of a table that is to be copied again are of no use.
    if (count === undefined)
      for (const id of this.#visits.keys()) this.fail(id, 'a rollback went too far back to follow');
    this.hold().withdraw(count ?? 0);
    this.#doubtLasting();
    return true;
  }

  rollBack(events: SourceEvent[]): void {
    this.#held?.discard();
    this.#held = undefined;
    this.#doubtLasting();
    for (const { holding, from } of this.#visits.values()) holding?.withdraw(from);
    events.push({ kind: 'abort' });
  }

  discard(): void {
    this.#held?.discard();
  }

  /** Yields the held rows, as rows of `transaction`. */
  async *release(roster: Roster, transaction: Transaction): AsyncGenerator<SourceEvent[]> {
    const replicas = new Map<Table, Replica>();
    for (const visit of this.#visits.values()) {
      const replica = roster.get(visit.name);
      if (!replica || replica.stale) continue;
      if (replica.table === visit.table) replicas.set(replica.table, replica);
      else visit.fault ??= 'it changed while an XA transaction that wrote to it was prepared';
    }
    for await (const held of this.#held?.drain() ?? []) {
      const events: SourceEvent[] = [];
      for (const change of held) replicas.get(change.table)?.send({ ...change, transaction } as Change, events);
      yield events;
    }
  }

  /** Freezes the tables that the group has left incomplete. */
  settle(roster: Roster): void {
    for (const { name, fault } of this.#visits.values()) if (fault) roster.get(name)?.freeze(fault);
  }

  /** No rollback undoes a change to a table with no transactions. Servers log those apart, but not by promise. */
  #doubtLasting(): void {
    for (const { replica, name } of this.#visits.values()) {
      if (replica?.definition.transactional === false) this.fail(sqlName(name), 'a rollback may have left rows in it');
    }
  }
}
