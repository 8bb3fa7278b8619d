import { FirnError } from '../../core/error.ts';
import type { Change, SourceEvent, Transaction } from '../../core/event.ts';
import { groupBy } from '../../core/group-by.ts';
import type { PostgresContext } from './context.ts';
import { postgresError } from './errors.ts';
import { unknownInput } from './failure.ts';
import { frameEnd, HEADER, int32 } from './frames.ts';
import { HeldChanges } from './held-changes.ts';
import { parseRelation, type Relation, type RowLayout, TupleReader } from './pgoutput.ts';
import { type History, type Lsn, lsnText, positionOf } from './position.ts';
import { splitRows } from './raw-row.ts';
import { EPOCH } from './replication.ts';
import type { SchemaTracker } from './schema-tracker.ts';
import type { PostgresTable } from './table.ts';
import { COPY_DATA, endsCommand } from './wire.ts';

const CHUNK = 4000;
/** From a frame's start to its pgoutput message: past the tag, two LSNs and a clock. */
const MESSAGE = HEADER + 25;
const [XLOG_DATA, KEEPALIVE] = [0x77, 0x6b];
const [BEGIN, COMMIT, INSERT, UPDATE, DELETE, TRUNCATE, RELATION] = Buffer.from('BCIUDTR');
/** Origin and Type, which change no row. */
const HARMLESS = Buffer.from('OY');

interface OpenTransaction {
  readonly transaction: Transaction;
  /** Where its commit starts. */
  readonly lsn: Lsn;
  readonly xid: number;
  readonly place: string;
  readonly frame: Buffer;
}

interface Announced {
  readonly relation: Relation;
  readonly frame: Buffer;
}

/** Where the live stream has got to. */
export interface StreamProgress {
  received: Lsn;
  /** Tells the server so. */
  report(): void;
}

/** A table that takes the changes of the relation `id`, which is itself or one of its inheritance children. */
interface Route {
  readonly tracked: PostgresTable;
  readonly id: number;
}

/** Turns frames of pgoutput, from the socket or from a spool, into events. */
export class PgoutputDecoder {
  open: OpenTransaction | undefined;
  readonly #schema: SchemaTracker;
  readonly #only: PostgresTable | undefined;
  readonly #held: HeldChanges;
  readonly #history: History;
  readonly #progress: StreamProgress;
  readonly #relations = new Map<number, Announced>();
  readonly #rows = new TupleReader();
  /** The Relation messages since the last change. For a row of a partition, its root's comes and then its own. */
  #announced: Announced[] = [];

  /** With `only`, the changes of all other tables are passed over. */
  constructor(
    context: PostgresContext,
    schema: SchemaTracker,
    history: History,
    progress: StreamProgress,
    only?: PostgresTable,
  ) {
    this.#schema = schema;
    this.#only = only;
    this.#held = new HeldChanges(context, schema.tables);
    this.#history = history;
    this.#progress = progress;
  }

  /** One chunk ends at the first commit, so that copies and catalog polls get a turn however busy the stream is. */
  async *decode(data: Buffer): AsyncGenerator<SourceEvent[]> {
    let events: SourceEvent[] = [];
    let hasPaused = false;
    try {
      for (let at = 0; at < data.length; ) {
        const end = frameEnd(data, at);
        const unchecked = this.#frame(data, at, end, events);
        if (unchecked) await this.#follow(unchecked, data[at + MESSAGE] !== TRUNCATE, events);
        else at = end;
        const count = events.length + this.#held.count;
        if (count >= CHUNK || (!hasPaused && !this.open && count > 0)) {
          hasPaused = !this.open;
          if (this.#held.count > 0) await this.#held.release(events);
          yield events;
          events = [];
        }
      }
      if (this.#held.count > 0) await this.#held.release(events);
    } catch (error) {
      yield this.#held.before(events);
      if (!(error instanceof FirnError) || error.code !== 'POSTGRES_PROTOCOL') throw error;
      throw new FirnError(error.kind, error.message, { place: `after LSN ${lsnText(this.#progress.received)}` });
    }
    yield events;
  }

  /** Handles a frame, or returns a table that must first be compared with its Relation message. */
  #frame(data: Buffer, at: number, end: number, events: SourceEvent[]): Route | undefined {
    if (data[at] !== COPY_DATA) {
      if (endsCommand(data, at)) throw postgresError('POSTGRES_UNREACHABLE', 'PostgreSQL ended the stream');
    } else if (data[at + HEADER] === XLOG_DATA && end - at > MESSAGE + 4) {
      const type = data[at + MESSAGE];
      if (type === INSERT || type === UPDATE || type === DELETE) return this.#row(data, at, end, events);
      if (type === TRUNCATE) return this.#truncate(data.subarray(at, end), events);
      this.#other(data.subarray(at, end), events);
    } else if (data[at + HEADER] === KEEPALIVE && end - at === HEADER + 18) {
      const sent = data.readBigUInt64BE(at + HEADER + 1);
      if (!this.open && sent > this.#progress.received) this.#progress.received = sent;
      if (data[end - 1]) this.#progress.report();
    } else throw unknownInput('an unknown kind of replication message');
    return undefined;
  }

  #row(data: Buffer, at: number, end: number, events: SourceEvent[]): Route | undefined {
    const open = this.#transaction();
    const id = int32(data, at + MESSAGE + 1) >>> 0;
    const tables = this.#tablesOf(id);
    for (const tracked of tables) if (this.#isUnchecked(tracked, id, open)) return { tracked, id };
    const type = data[at + MESSAGE];
    const kind = type === INSERT ? 'insert' : type === UPDATE ? 'update' : 'delete';
    for (const tracked of tables) {
      if (tracked.spool) this.#spool(tracked, [id], data.subarray(at, end), this.#announced[1]);
      else if (!takes(tracked, open)) continue;
      else if (!tracked.needsRearranging) this.#emit(tracked, kind, data, at + MESSAGE + 5, end, open, events);
      else {
        const order = tracked.orderIn(this.#announcement(id).relation);
        const rows = splitRows(data.subarray(at + MESSAGE + 5, end), order);
        const emit = (body: Buffer, to: SourceEvent[]) => this.#emit(tracked, kind, body, 0, body.length, open, to);
        this.#held.add({ ...rows, kind, tracked, madeIn: id, xid: open.xid, index: events.length, emit });
      }
    }
    if (this.#announced.length > 0) this.#announced = [];
    return undefined;
  }

  /** Adds the change whose rows are `data[start, end)`. */
  #emit(
    tracked: PostgresTable,
    kind: 'insert' | 'update' | 'delete',
    data: Buffer,
    start: number,
    end: number,
    open: OpenTransaction,
    events: SourceEvent[],
  ): void {
    const layout = tracked.layout as RowLayout;
    const rows = this.#rows;
    rows.read(layout, data, start, end);
    if (!(kind === 'delete' ? rows.before : rows.after)) throw unknownInput('a change without its row');
    const change = changeOf(kind, layout, rows, open);
    const { invalidBefore } = rows;
    const invalidValues = layout.invalidValues.length > 0 ? layout.invalidValues.splice(0) : undefined;
    events.push(invalidValues || invalidBefore ? { ...change, invalidValues, invalidBefore } : change);
    tracked.saveNewNames(open.xid, events);
  }

  #truncate(frame: Buffer, events: SourceEvent[]): Route | undefined {
    const open = this.#transaction();
    const count = int32(frame, MESSAGE + 1);
    if (frame.length !== MESSAGE + 6 + 4 * count) throw unknownInput('a Truncate message of the wrong length');
    const ids = Array.from({ length: count }, (_, index) => frame.readUInt32BE(MESSAGE + 6 + 4 * index));
    const routes = ids.flatMap((id) => this.#tablesOf(id).map((tracked) => ({ tracked, id })));
    const unchecked = routes.find(({ tracked, id }) => this.#isUnchecked(tracked, id, open));
    if (unchecked) return unchecked;
    for (const [tracked, own] of groupBy(routes, (route) => route.tracked)) {
      if (tracked.spool)
        this.#spool(
          tracked,
          own.map(({ id }) => id),
          frame,
          undefined,
        );
      else if (!takes(tracked, open)) continue;
      else if (own.length > tracked.children.length) {
        events.push(changeOf('truncate', tracked.layout as RowLayout, { before: null, after: null }, open));
      } else {
        tracked.markDoubtful('a part of its inheritance tree was truncated');
        tracked.save(events);
        this.#schema.tables.requestPoll();
      }
    }
    this.#announced = [];
    return undefined;
  }

  #tablesOf(id: number): readonly PostgresTable[] {
    const tables = this.#schema.tablesOf(id);
    return this.#only ? tables.filter((tracked) => tracked === this.#only) : tables;
  }

  #isUnchecked(tracked: PostgresTable, id: number, open: OpenTransaction): boolean {
    return takes(tracked, open) && tracked.relations.get(id) !== this.#announcement(id).relation;
  }

  #other(frame: Buffer, events: SourceEvent[]): void {
    const type = frame[MESSAGE] as number;
    if (type === BEGIN && frame.length === MESSAGE + 21) {
      const lsn = frame.readBigUInt64BE(MESSAGE + 1);
      const [time, xid] = [Number(frame.readBigInt64BE(MESSAGE + 9)) + EPOCH, frame.readUInt32BE(MESSAGE + 17)];
      const csn = lsnText(lsn);
      this.open = { transaction: { time, id: String(xid), csn }, lsn, xid, place: `LSN ${csn}`, frame };
    } else if (type === COMMIT && frame.length === MESSAGE + 26) {
      const { time } = this.#transaction().transaction;
      this.#progress.received = frame.readBigUInt64BE(MESSAGE + 10);
      this.open = undefined;
      events.push({ kind: 'commit', position: positionOf(this.#progress.received, this.#history), time });
    } else if (type === RELATION) {
      const relation = parseRelation(frame.subarray(MESSAGE + 1), this.#schema.latest.charset);
      const announced = { relation, frame: Buffer.from(frame) };
      this.#relations.set(announced.relation.id, announced);
      this.#announced.push(announced);
    } else if (!HARMLESS.includes(type)) {
      throw unknownInput(`an unknown or malformed message of type ${JSON.stringify(String.fromCharCode(type))}`);
    }
  }

  async #follow({ tracked, id }: Route, isRow: boolean, events: SourceEvent[]): Promise<void> {
    if (this.#held.count > 0) await this.#held.release(events);
    if (!tracked.isFollowing) return;
    const { xid, transaction } = this.#transaction();
    const leaf = isRow ? this.#announced[1]?.relation : undefined;
    await this.#schema.follow(tracked, { relation: this.#announcement(id).relation, leaf, xid, transaction }, events);
  }

  /** Spools a change to the relations `ids`, after whatever a decoder of the spool will need to make sense of it. */
  #spool({ spool }: PostgresTable, ids: readonly number[], frame: Buffer, leaf: Announced | undefined): void {
    if (!spool) return;
    const open = this.#transaction();
    if (spool.lastTransaction !== open.transaction) spool.append(open.frame);
    spool.lastTransaction = open.transaction;
    for (const id of ids) {
      const announced = this.#announcement(id);
      if (spool.relations.get(id) !== announced.relation) spool.append(announced.frame);
      spool.relations.set(id, announced.relation);
    }
    if (leaf) spool.append(leaf.frame);
    spool.append(frame);
  }

  #transaction(): OpenTransaction {
    if (!this.open) throw unknownInput('a change or a commit outside any transaction');
    return this.open;
  }

  #announcement(id: number): Announced {
    const announced = this.#relations.get(id);
    if (!announced) throw unknownInput('a change to a table that it had not described');
    return announced;
  }
}

/** Whether the table's changes in this transaction go to the target. */
function takes(tracked: PostgresTable, open: OpenTransaction): boolean {
  return tracked.isFollowing && tracked.layout !== undefined && open.lsn >= tracked.since;
}

function changeOf(
  kind: Change['kind'],
  { table }: RowLayout,
  { before, after }: Pick<Change, 'before' | 'after'>,
  { transaction, place }: OpenTransaction,
): Change {
  return { kind, table, before, after, transaction, file: place, offset: null };
}
