import type { Clock } from '../../../core/clock.ts';
import type { Micros, SourceEvent } from '../../../core/event.ts';
import type { Log } from '../../../core/log.ts';
import type { DataStreamJson, Head, Stamp } from '../../formats/datastream.ts';
import { type Bookmark, positionOf } from './bookmark.ts';

/** While only unwanted tables change, the position is stored this often, so that a purge does not overtake it. */
const IDLE_STORE_MS = 3_600_000;

/** Gathers the events of accepted records, and ends transactions. A position names a record, so any end can resume. */
export class Transactions {
  /** `marked`: a record will say that it is the last. `grouped`: only what follows can show that. */
  open: 'marked' | 'grouped' | undefined;
  /** Of the last record taken, committed or not. */
  bookmark: Bookmark | undefined;
  committedTime: Micros | undefined;
  readonly #decoder: DataStreamJson;
  readonly #clock: Clock;
  readonly #log: Log;
  #events: SourceEvent[] = [];
  #hasEvents = false;
  #endedByQuiet = false;
  #storedAt: number;

  constructor({ decoder, clock, log }: { decoder: DataStreamJson; clock: Clock; log: Log }) {
    this.#decoder = decoder;
    this.#clock = clock;
    this.#log = log;
    this.#storedAt = clock.now();
  }

  drain(): SourceEvent[] {
    const events = this.#events;
    this.#events = [];
    return events;
  }

  add(head: Head): void {
    const { stamp, boundary } = head;
    const { last, latest = 0 } = this.bookmark ?? {};
    if (stamp && last) {
      const continues = boundary !== 'first' && boundary !== 'only' && together(last, stamp);
      if (this.open && !continues) this.#commit();
      if (this.#endedByQuiet && continues && (stamp.xid ?? stamp.csn)) {
        const fix = "Add transInd to the stream's metaFields, or raise firn.datastream.quietTime.";
        this.#log.warn({ xid: stamp.xid, fix }, 'a transaction went on after a silence, and is applied in parts');
      }
    }
    const count = this.#events.length;
    this.#decoder.decode(head, this.#events);
    this.#hasEvents ||= this.#events.length > count;
    if (!stamp) {
      this.open ??= 'grouped';
      return;
    }
    this.#endedByQuiet = false;
    this.bookmark = { last: stamp, previous: last?.pos, latest: Math.max(latest, stamp.time) };
    if (boundary === 'last' || boundary === 'only') this.#commit();
    else if (boundary) this.open = 'marked';
    else this.open ??= 'grouped';
  }

  /** The server has gone quiet. */
  settle(): void {
    if (this.open !== 'grouped') return;
    this.#commit();
    this.#endedByQuiet = true;
  }

  #commit(): void {
    const { bookmark } = this;
    const now = this.#clock.now();
    const urgent = !this.#hasEvents && now - this.#storedAt >= IDLE_STORE_MS;
    if (this.#hasEvents || urgent) this.#storedAt = now;
    this.committedTime = bookmark?.last.time;
    const position = bookmark ? positionOf(bookmark) : null;
    this.#events.push({ kind: 'commit', position, time: this.committedTime ?? null, urgent });
    this.open = undefined;
    this.#hasEvents = false;
  }
}

/** All records of a transaction share one time, which is the test left when they carry no identifier. */
function together(a: Stamp, b: Stamp): boolean {
  if (a.xid && b.xid) return a.xid === b.xid;
  return a.csn && b.csn ? a.csn === b.csn : a.time === b.time;
}
