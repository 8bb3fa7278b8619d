import type { Position } from '../../core/event.ts';
import type { BinlogEvent, DumpStart } from './binlog/events.ts';
import { GtidSet } from './binlog/gtid.ts';
import { mysqlError } from './errors.ts';
import { type Checkpoint, isAtOrPast, type Place, type Point } from './position.ts';
import type { MysqlFacts } from './server.ts';

/** Where a read begins in the log. */
export interface StreamStart {
  readonly from: DumpStart;
  /** What has been applied. `from` is earlier than this where prepared transactions must be read again. */
  readonly checkpoint: Checkpoint;
  /** The end of the log as the read began. */
  readonly head: Place;
}

/** Where the stream has got to: always between two transactions. */
export class LogCursor implements Place {
  file = '';
  offset = 0;
  #made: number | undefined;
  #gtids: GtidSet | undefined;
  /** Until the stream gets here, this log may hold applied transactions further on. */
  #exactAt: Place | undefined;
  readonly #opening: StreamStart;
  readonly #facts: MysqlFacts;

  constructor(opening: StreamStart, facts: MysqlFacts) {
    const { from, checkpoint, head } = opening;
    this.#opening = opening;
    this.#facts = facts;
    this.#gtids = checkpoint.gtids === undefined ? undefined : GtidSet.parse(facts.flavour, checkpoint.gtids);
    this.#exactAt = 'gtids' in from ? head : checkpoint;
  }

  /** Whether the server has said where it is, and that is not before the checkpoint. */
  get isPlaced(): boolean {
    return this.offset > 0 && ('gtids' in this.#opening.from || this.#isExact());
  }

  get point(): Point {
    const { file, offset } = this;
    const server = this.#isExact() ? this.#facts.identity : undefined;
    return { file, offset, made: this.#made, server, gtids: this.#gtids?.toString() };
  }

  position(prepared: Checkpoint['prepared']): Position {
    return JSON.stringify(prepared ? { ...this.point, prepared } : this.point);
  }

  /** Whether the transaction that begins here is in the target already. */
  isApplied(gtid: string | null): boolean {
    if (this.#isExact()) return false;
    if (!('gtids' in this.#opening.from)) return true;
    return this.#opening.checkpoint.prepared !== undefined && gtid !== null && this.#gtids?.has(gtid) === true;
  }

  /** Passes the end of a transaction. */
  commit(last: BinlogEvent, gtid: string | null, wasApplied: boolean): void {
    if (gtid === null) this.#gtids = undefined;
    else if (!wasApplied) this.#gtids?.add(gtid);
    this.#move(last);
  }

  /** Passes an event between transactions. */
  pass(event: BinlogEvent): void {
    this.#move(event);
    if (event.kind === 'format') this.#requireSameFile(event.seconds);
    // GTIDs were turned on since the checkpoint.
    if (event.kind === 'previousGtids' && !this.#gtids && this.#facts.hasGtids && this.#isExact()) {
      this.#gtids = GtidSet.parse(this.#facts.flavour, event.gtids);
    }
  }

  #requireSameFile(made: number): void {
    const { from, checkpoint } = this.#opening;
    this.#made = made;
    for (const point of 'file' in from ? [checkpoint, checkpoint.prepared?.from] : []) {
      if (point?.file !== this.file || (point.made ?? made) === made) continue;
      throw mysqlError('MYSQL_OTHER_HISTORY', `the server's ${this.file} is not the file that the checkpoint is in`);
    }
  }

  #move({ file, end }: BinlogEvent): void {
    if (file !== this.file) [this.file, this.offset, this.#made] = [file, end, undefined];
    else if (end > this.offset) this.offset = end;
  }

  #isExact(): boolean {
    if (this.#exactAt && this.offset > 0 && isAtOrPast(this, this.#exactAt)) this.#exactAt = undefined;
    return !this.#exactAt;
  }
}
