import { join } from 'node:path';
import type { Position, SourceEvent } from '../../core/event.ts';
import { qualifiedName, type Table } from '../../core/table.ts';
import { Bell } from '../database/bell.ts';
import type { CopyJob } from '../database/copier.ts';
import { EventSpool } from '../database/event-spool.ts';
import { Rounds } from '../database/rounds.ts';
import type { Listed } from './catalog.ts';
import { sqlName } from './names.ts';
import { isAtOrPast, type Place } from './position.ts';
import type { Replica } from './replica.ts';
import type { Roster } from './roster.ts';
import type { Scope } from './scope.ts';
import { type Snapshot, Snapshots } from './snapshot.ts';

/** A replica from the point at which the stream met its snapshot. */
interface Held {
  readonly replica: Replica;
  readonly table: Table;
  readonly spool: EventSpool;
  /** Why it is copied again, if it is. */
  readonly reason: string | undefined;
}

interface Job extends CopyJob, Held {}

const FREE_COPIES = 3;
const LONGEST_DELAY = 60_000;

/**
 * Copies the queued tables while the others go on replicating. A table follows the stream as before until that reaches
 * its snapshot. From there its events go to a spool. Once its rows are in, one transaction publishes them and applies
 * the spool, so the table joins the others at the stream's position.
 */
export class Copies extends Rounds<Job> {
  readonly #scope: Scope;
  readonly #roster: Roster;
  readonly #queue = new Map<string, Listed>();
  /** By table: how many attempts have come in quick succession, and when the next may. */
  readonly #setbacks = new Map<string, { readonly count: number; readonly until: number }>();
  readonly #holders = new WeakMap<Table, Held>();
  readonly #arrival = new Bell();
  /** The snapshot that the stream has yet to reach. */
  #awaited: { readonly snapshot: Snapshot; readonly answered: number; held?: Held } | undefined;

  constructor(scope: Scope, roster: Roster, parent: string) {
    super(scope, parent);
    this.#scope = scope;
    this.#roster = roster;
  }

  override get idle(): boolean {
    return super.idle && this.#queue.size === 0;
  }

  enqueue(table: Listed): void {
    this.#queue.set(sqlName(table), table);
  }

  /** Call it before each transaction, and between them. */
  arrive(reached: Place): void {
    const awaited = this.#awaited;
    if (!awaited || awaited.held || !isAtOrPast(reached, awaited.snapshot.place)) return;
    const { live } = awaited.snapshot;
    const reason = this.#roster.get(live) && this.#roster.need(live);
    const replica = this.#roster.adopt(live);
    const spool = new EventSpool(join(this.folder, crypto.randomUUID()));
    replica.hold(spool);
    replica.answered = awaited.answered;
    // An object of its own, by which the rows of this copy can be told from those of one that was given up.
    awaited.held = { replica, table: { ...replica.table }, spool, reason };
    this.#holders.set(awaited.held.table, awaited.held);
    this.#arrival.ring();
  }

  /** Yields whole transactions: some copied rows, and each finished copy's publish. `position` is the stream's. */
  async *advance(reached: Place, position: () => Position): AsyncGenerator<readonly SourceEvent[]> {
    this.arrive(reached);
    if (!this.running && this.#queue.size > 0 && this.#due().length > 0) this.run(this.#jobs());
    for await (const events of this.handOver(
      () => true,
      (job) => this.#publish(job, position),
    )) {
      const [first] = events;
      const held = first && (first.kind === 'copy' || first.kind === 'copyStart') && this.#holders.get(first.table);
      if (!held || held.replica.holding === held.spool) yield events;
    }
  }

  override close(): void {
    super.close();
    this.#arrival.ring();
  }

  async *#publish({ replica, spool, table, start }: Job, position: () => Position): AsyncGenerator<SourceEvent[]> {
    if (replica.holding !== spool) return;
    const id = sqlName(replica.definition);
    yield [{ ...start, kind: 'publish' } as SourceEvent];
    yield* spool.drain();
    replica.hold(undefined);
    const events: SourceEvent[] = [];
    this.#roster.save(events);
    if (this.#scope.requests.isNewer(id, replica.answered)) this.#roster.unsettled = true;
    yield [...events, this.ending(table, id, replica.answered, position())];
  }

  #due(): Listed[] {
    return [...this.#queue].flatMap(([id, table]) => ((this.#setbacks.get(id)?.until ?? 0) <= Date.now() ? table : []));
  }

  async *#jobs(): AsyncGenerator<Job> {
    const { server, catalog, charsets, signal, requests, dryRun, bell } = this.#scope;
    const snapshots = new Snapshots(server, catalog, charsets, signal);
    try {
      for (const listed of this.#due()) {
        const [id, answered] = [sqlName(listed), requests.now];
        this.#queue.delete(id);
        if (!this.#roster.need(listed)) continue;
        const snapshot = await snapshots.take(listed, !dryRun, (taken) => {
          this.#awaited = { snapshot: taken, answered };
        });
        if (!snapshot) {
          await this.#giveUp(listed);
          continue;
        }
        // A table that needs one copy after another must not be locked without pause.
        if (!requests.has(id)) this.#delay(id, FREE_COPIES);
        bell.ring();
        while (!this.#awaited?.held && !signal.aborted) await this.#arrival.wait(1000);
        signal.throwIfAborted();
        const held = this.#awaited?.held as Held;
        const { table } = held;
        this.announce(table, held.reason);
        const start = {
          kind: 'copyStart',
          table,
          transaction: snapshot.transaction,
          requested: requests.has(id),
        } as const;
        yield { ...held, start, estimate: snapshot.estimate, readers: await snapshots.readers(snapshot, table) };
      }
    } finally {
      snapshots.close();
    }
  }

  #delay(id: string, free: number): void {
    const last = this.#setbacks.get(id);
    const count = last && Date.now() - last.until < LONGEST_DELAY ? last.count + 1 : 1;
    const delay = count > free ? Math.min(1000 * 2 ** (count - free), LONGEST_DELAY) : 0;
    this.#setbacks.set(id, { count, until: Date.now() + delay });
  }

  /** Each attempt holds up the table's writers, so they come ever more rarely. The next survey queues it again. */
  async #giveUp(table: Listed): Promise<void> {
    const [id, name] = [sqlName(table), qualifiedName(table)];
    this.#roster.unsettled = true;
    if (!(await this.#scope.catalog.find(table))) return;
    this.#delay(id, 0);
    const fix = 'End the transaction that has written to it, or raise firn.mysql.lockTimeout.';
    this.#scope.log.warn({ table: name, fix }, `${name} could not be locked for its copy; firn will try again`);
  }
}
