import { FirnError } from '../../core/error.ts';
import type { Change, SourceEvent, Transaction } from '../../core/event.ts';
import { postgresError } from './errors.ts';
import { unknownInput } from './failure.ts';
import { frameEnd, HEADER, int32 } from './frames.ts';
import { parseRelation, type Relation, type RowLayout, TupleReader } from './pgoutput.ts';
import { type History, type Lsn, lsnText, positionOf } from './position.ts';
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

type TableLookup = Pick<ReadonlyMap<number, PostgresTable>, 'get'>;

/** Turns frames of pgoutput, from the socket or from a spool, into events. */
export class PgoutputDecoder {
  open: OpenTransaction | undefined;
  readonly #schema: SchemaTracker;
  readonly #tables: TableLookup;
  readonly #history: History;
  readonly #progress: StreamProgress;
  readonly #relations = new Map<number, Announced>();
  readonly #rows = new TupleReader();
  /** The Relation messages since the last change. For a row of a partition, its root's comes and then its own. */
  #announced: Announced[] = [];

  constructor(schema: SchemaTracker, tables: TableLookup, history: History, progress: StreamProgress) {
    this.#schema = schema;
    this.#tables = tables;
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
        if (events.length >= CHUNK || (!hasPaused && !this.open && events.length > 0)) {
          hasPaused = !this.open;
          yield events;
          events = [];
        }
      }
    } catch (error) {
      yield events;
      if (!(error instanceof FirnError) || error.code !== 'POSTGRES_PROTOCOL') throw error;
      throw new FirnError(error.kind, error.message, { place: `after LSN ${lsnText(this.#progress.received)}` });
    }
    yield events;
  }

  /** Handles a frame, or returns a table that must first be compared with its Relation message. */
  #frame(data: Buffer, at: number, end: number, events: SourceEvent[]): PostgresTable | undefined {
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

  #row(data: Buffer, at: number, end: number, events: SourceEvent[]): PostgresTable | undefined {
    const open = this.#transaction();
    const tracked = this.#tables.get(int32(data, at + MESSAGE + 1) >>> 0);
    if (tracked?.spool) this.#spool(tracked, data.subarray(at, end), this.#announced[1]);
    else if (tracked?.isFollowing && tracked.layout && open.lsn >= tracked.since) {
      if (tracked.relation !== this.#announcement(tracked).relation) return tracked;
      const { layout } = tracked;
      const rows = this.#rows;
      rows.read(layout, data, at + MESSAGE + 5, end);
      const type = data[at + MESSAGE];
      const kind = type === INSERT ? 'insert' : type === UPDATE ? 'update' : 'delete';
      if (!(kind === 'delete' ? rows.before : rows.after)) throw unknownInput('a change without its row');
      const change = changeOf(kind, layout, rows, open);
      events.push(
        layout.invalidValues.length > 0 ? { ...change, invalidValues: layout.invalidValues.splice(0) } : change,
      );
      if (tracked.hasNewLabels) this.#schema.saveLabels(tracked, events);
    }
    if (this.#announced.length > 0) this.#announced = [];
    return undefined;
  }

  #truncate(frame: Buffer, events: SourceEvent[]): PostgresTable | undefined {
    const open = this.#transaction();
    const count = int32(frame, MESSAGE + 1);
    if (frame.length !== MESSAGE + 6 + 4 * count) throw unknownInput('a Truncate message of the wrong length');
    const ids = Array.from({ length: count }, (_, index) => frame.readUInt32BE(MESSAGE + 6 + 4 * index));
    const truncated = ids.flatMap((id) => this.#tables.get(id) ?? []);
    const following = truncated.filter((tracked) => tracked.isFollowing && open.lsn >= tracked.since);
    const unchecked = following.find((tracked) => tracked.relation !== this.#announcement(tracked).relation);
    if (unchecked) return unchecked;
    for (const tracked of truncated) if (tracked.spool) this.#spool(tracked, frame, undefined);
    for (const { layout } of following) {
      if (layout) events.push(changeOf('truncate', layout, { before: null, after: null }, open));
    }
    this.#announced = [];
    return undefined;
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
      const announced = { relation: parseRelation(frame.subarray(MESSAGE + 1)), frame: Buffer.from(frame) };
      this.#relations.set(announced.relation.id, announced);
      this.#announced.push(announced);
    } else if (!HARMLESS.includes(type)) {
      throw unknownInput(`an unknown or malformed message of type ${JSON.stringify(String.fromCharCode(type))}`);
    }
  }

  #follow(tracked: PostgresTable, isRow: boolean, events: SourceEvent[]): Promise<void> {
    const { xid, transaction } = this.#transaction();
    const leaf = isRow ? this.#announced[1]?.relation : undefined;
    return this.#schema.follow(
      tracked,
      { relation: this.#announcement(tracked).relation, leaf, xid, transaction },
      events,
    );
  }

  /** Spools a change, after whatever a decoder of the spool will need to make sense of it. */
  #spool(tracked: PostgresTable, frame: Buffer, leaf: Announced | undefined): void {
    const { spool } = tracked;
    if (!spool) return;
    const [open, announced] = [this.#transaction(), this.#announcement(tracked)];
    if (spool.lastTransaction !== open.transaction) spool.append(open.frame);
    if (spool.lastRelation !== announced.relation) spool.append(announced.frame);
    if (leaf) spool.append(leaf.frame);
    spool.append(frame);
    spool.lastTransaction = open.transaction;
    spool.lastRelation = announced.relation;
  }

  #transaction(): OpenTransaction {
    if (!this.open) throw unknownInput('a change or a commit outside any transaction');
    return this.open;
  }

  #announcement(tracked: PostgresTable): Announced {
    const announced = this.#relations.get(tracked.id);
    if (!announced) throw unknownInput('a change to a table that it had not described');
    return announced;
  }
}

function changeOf(
  kind: Change['kind'],
  { table }: RowLayout,
  { before, after }: Pick<Change, 'before' | 'after'>,
  { transaction, place }: OpenTransaction,
): Change {
  return { kind, table, before, after, transaction, file: place, offset: null };
}
