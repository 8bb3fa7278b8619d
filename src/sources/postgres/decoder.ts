import { FirnError } from '../../core/error.ts';
import type { Change, SourceEvent, Transaction } from '../../core/event.ts';
import { postgresError } from './errors.ts';
import { unknownInput } from './failure.ts';
import { frameEnd, HEADER, int32 } from './frames.ts';
import { parseRelation, type Relation, type RowLayout, RowReader } from './pgoutput.ts';
import { type History, type Lsn, lsnText, positionOf } from './position.ts';
import type { Replica } from './replica.ts';
import { EPOCH } from './replication.ts';
import type { Roster } from './roster.ts';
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
export interface Cursor {
  received: Lsn;
  report(): void;
}

/** Turns frames of pgoutput, from the socket or from a spool, into events. */
export class Decoder {
  open: OpenTransaction | undefined;
  readonly #roster: Roster;
  readonly #replicas: ReadonlyMap<number, Replica>;
  readonly #history: History;
  readonly #cursor: Cursor;
  readonly #relations = new Map<number, Announced>();
  readonly #rows = new RowReader();
  /** The Relation messages since the last change. For a row of a partition, its root's comes and then its own. */
  #announced: Announced[] = [];

  constructor(roster: Roster, replicas: ReadonlyMap<number, Replica>, history: History, cursor: Cursor) {
    this.#roster = roster;
    this.#replicas = replicas;
    this.#history = history;
    this.#cursor = cursor;
  }

  /** One chunk ends at the first commit, so that even a stream which never rests leaves room between transactions. */
  async *decode(data: Buffer): AsyncGenerator<SourceEvent[]> {
    let events: SourceEvent[] = [];
    let hasPaused = false;
    try {
      for (let at = 0; at < data.length; ) {
        const end = frameEnd(data, at);
        const unfit = this.#frame(data, at, end, events);
        if (unfit) await this.#follow(unfit, data[at + MESSAGE] !== TRUNCATE, events);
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
      throw new FirnError(error.kind, error.message, { place: `after LSN ${lsnText(this.#cursor.received)}` });
    }
    yield events;
  }

  /** Handles a frame, or returns a replica that must first be compared with its Relation message. */
  #frame(data: Buffer, at: number, end: number, events: SourceEvent[]): Replica | undefined {
    if (data[at] !== COPY_DATA) {
      if (endsCommand(data, at)) throw postgresError('POSTGRES_UNREACHABLE', 'PostgreSQL ended the stream');
    } else if (data[at + HEADER] === XLOG_DATA && end - at > MESSAGE + 4) {
      const type = data[at + MESSAGE];
      if (type === INSERT || type === UPDATE || type === DELETE) return this.#row(data, at, end, events);
      if (type === TRUNCATE) return this.#truncate(data.subarray(at, end), events);
      this.#other(data.subarray(at, end), events);
    } else if (data[at + HEADER] === KEEPALIVE && end - at === HEADER + 18) {
      const sent = data.readBigUInt64BE(at + HEADER + 1);
      if (!this.open && sent > this.#cursor.received) this.#cursor.received = sent;
      if (data[end - 1]) this.#cursor.report();
    } else throw unknownInput('an unknown kind of replication message');
    return undefined;
  }

  #row(data: Buffer, at: number, end: number, events: SourceEvent[]): Replica | undefined {
    const open = this.#transaction();
    const replica = this.#replicas.get(int32(data, at + MESSAGE + 1) >>> 0);
    if (replica?.holding) this.#hold(replica, data.subarray(at, end), this.#announced[1]);
    else if (replica?.layout && open.lsn >= replica.since) {
      if (replica.relation !== this.#announcement(replica).relation) return replica;
      const { layout } = replica;
      const rows = this.#rows;
      rows.read(layout, data, at + MESSAGE + 5, end);
      const type = data[at + MESSAGE];
      const kind = type === INSERT ? 'insert' : type === UPDATE ? 'update' : 'delete';
      if (!(kind === 'delete' ? rows.before : rows.after)) throw unknownInput('a change without its row');
      const change = changeOf(kind, layout, rows, open);
      events.push(
        layout.invalidValues.length > 0 ? { ...change, invalidValues: layout.invalidValues.splice(0) } : change,
      );
      if (replica.hasNewLabels) this.#roster.noteLabels(replica, events);
    }
    if (this.#announced.length > 0) this.#announced = [];
    return undefined;
  }

  #truncate(frame: Buffer, events: SourceEvent[]): Replica | undefined {
    const open = this.#transaction();
    const count = int32(frame, MESSAGE + 1);
    if (frame.length !== MESSAGE + 6 + 4 * count) throw unknownInput('a Truncate message of the wrong length');
    const ids = Array.from({ length: count }, (_, index) => frame.readUInt32BE(MESSAGE + 6 + 4 * index));
    const replicas = ids.flatMap((id) => this.#replicas.get(id) ?? []);
    const following = replicas.filter((replica) => replica.layout && open.lsn >= replica.since);
    const unfit = following.find((replica) => replica.relation !== this.#announcement(replica).relation);
    if (unfit) return unfit;
    for (const replica of replicas) if (replica.holding) this.#hold(replica, frame, undefined);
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
      this.#cursor.received = frame.readBigUInt64BE(MESSAGE + 10);
      this.open = undefined;
      events.push({ kind: 'commit', position: positionOf(this.#cursor.received, this.#history), time });
    } else if (type === RELATION) {
      const announced = { relation: parseRelation(frame.subarray(MESSAGE + 1)), frame: Buffer.from(frame) };
      this.#relations.set(announced.relation.id, announced);
      this.#announced.push(announced);
    } else if (!HARMLESS.includes(type)) {
      throw unknownInput(`an unknown or malformed message of type ${JSON.stringify(String.fromCharCode(type))}`);
    }
  }

  #follow(replica: Replica, isRow: boolean, events: SourceEvent[]): Promise<void> {
    const { xid, transaction } = this.#transaction();
    const leaf = isRow ? this.#announced[1]?.relation : undefined;
    return this.#roster.follow(
      replica,
      { relation: this.#announcement(replica).relation, leaf, xid, transaction },
      events,
    );
  }

  /** Spools a change, after whatever a decoder of the spool will need to make sense of it. */
  #hold(replica: Replica, frame: Buffer, leaf: Announced | undefined): void {
    const { holding } = replica;
    if (!holding) return;
    const [open, announced] = [this.#transaction(), this.#announcement(replica)];
    if (holding.transaction !== open.transaction) holding.spool.append(open.frame);
    if (holding.relation !== announced.relation) holding.spool.append(announced.frame);
    if (leaf) holding.spool.append(leaf.frame);
    holding.spool.append(frame);
    holding.transaction = open.transaction;
    holding.relation = announced.relation;
  }

  #transaction(): OpenTransaction {
    if (!this.open) throw unknownInput('a change or a commit outside any transaction');
    return this.open;
  }

  #announcement(replica: Replica): Announced {
    const announced = this.#relations.get(replica.id);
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
