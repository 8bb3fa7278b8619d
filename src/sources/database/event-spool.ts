import type { Change, SourceEvent, Transaction } from '../../core/event.ts';
import type { Table } from '../../core/table.ts';
import { Spool } from './spool.ts';

/** Events with a table. Changes go to the disk; the others are few, and stay in memory. */
export type TableBound = Extract<SourceEvent, { readonly table: Table }>;

const KINDS = ['insert', 'read', 'update', 'delete', 'truncate', 'copy'] as const;
/** The lengths of the two images and of the details, the kind, and the offset. */
const HEADER = 21;
const [ABSENT, KEPT] = [-1, 255];

/** What a change does not share with the one before it. */
interface Details {
  readonly context?: { readonly table: number; readonly transaction: Transaction; readonly file: string };
  readonly invalid?: Pick<Change, 'invalidValues' | 'invalidBefore'>;
}

/** Holds decoded events, in bounded memory, until they can be passed on. The newest can be taken back. */
export class EventSpool {
  /** Events so far, including any that were taken back. */
  count = 0;
  readonly #spool: Spool;
  readonly #header = Buffer.alloc(HEADER);
  readonly #tables: Table[] = [];
  readonly #kept: TableBound[] = [];
  readonly #withdrawn: { readonly from: number; readonly to: number }[] = [];
  #last: Pick<Change, 'table' | 'transaction' | 'file'> | undefined;

  constructor(path: string) {
    this.#spool = new Spool(path);
  }

  push(event: TableBound): void {
    this.count++;
    if ('after' in event) this.#write(KINDS.indexOf(event.kind), event, this.#details(event));
    else {
      this.#kept.push(event);
      this.#write(KEPT, { before: null, after: null, offset: null }, null);
    }
  }

  /** Takes back every event since `count` had this value. */
  withdraw(from: number): void {
    while ((this.#withdrawn.at(-1)?.from ?? -1) >= from) this.#withdrawn.pop();
    if (from < this.count) this.#withdrawn.push({ from, to: this.count });
  }

  /** Yields the events in order, in chunks of bounded size, and then discards them. It begins at the count `from`. */
  async *drain(from = 0): AsyncGenerator<TableBound[]> {
    let [index, gap] = [0, 0];
    let context: Details['context'];
    for await (const records of this.#records()) {
      const events: TableBound[] = [];
      for (const { kind, before, after, offset, details } of records) {
        const { context: next, invalid }: Details = details ? JSON.parse(details.toString()) : {};
        context = next ?? context;
        const { table = 0, transaction, file } = context ?? {};
        const change = { kind: KINDS[kind], table: this.#tables[table], before, after, transaction, file, offset };
        const event = kind === KEPT ? this.#kept.shift() : invalid ? { ...change, ...invalid } : change;
        while ((this.#withdrawn[gap]?.to ?? Number.POSITIVE_INFINITY) <= index) gap++;
        const isWithdrawn = index >= (this.#withdrawn[gap]?.from ?? Number.POSITIVE_INFINITY);
        if (index++ >= from && !isWithdrawn) events.push(event as TableBound);
      }
      if (events.length > 0) yield events;
    }
    this.discard();
  }

  discard(): void {
    this.#spool.discard();
  }

  #details({ table, transaction, file, invalidValues, invalidBefore }: Change): Buffer | null {
    const invalid = (invalidValues || invalidBefore) && { invalidValues, invalidBefore };
    const last = this.#last;
    if (last?.table === table && last.transaction === transaction && last.file === file) {
      return invalid ? Buffer.from(JSON.stringify({ invalid })) : null;
    }
    this.#last = { table, transaction, file };
    if (!this.#tables.includes(table)) this.#tables.push(table);
    return Buffer.from(JSON.stringify({ context: { table: this.#tables.indexOf(table), transaction, file }, invalid }));
  }

  #write(kind: number, change: Pick<Change, 'before' | 'after' | 'offset'>, details: Buffer | null): void {
    const parts = [change.before, change.after, details];
    for (const [index, part] of parts.entries()) this.#header.writeInt32LE(part?.length ?? ABSENT, 4 * index);
    this.#header[12] = kind;
    this.#header.writeDoubleLE(change.offset ?? ABSENT, 13);
    this.#spool.append(this.#header);
    for (const part of parts) if (part) this.#spool.append(part);
  }

  async *#records() {
    let pieces: Buffer[] = [];
    let [held, needed] = [0, HEADER];
    for await (const piece of this.#spool.read()) {
      pieces.push(piece);
      held += piece.length;
      if (held < needed) continue;
      const data = Buffer.concat(pieces);
      const records = [];
      let at = 0;
      for (needed = HEADER; at + HEADER <= data.length; at += needed, needed = HEADER) {
        const [before = null, after = null, details = null] = [0, 4, 8].map((field) => {
          const length = data.readInt32LE(at + field);
          if (length === ABSENT) return null;
          needed += length;
          return data.subarray(at + needed - length, at + needed);
        });
        if (at + needed > data.length) break;
        const offset = data.readDoubleLE(at + 13);
        records.push({ kind: data[at + 12] as number, before, after, details, offset: offset < 0 ? null : offset });
      }
      pieces = [data.subarray(at)];
      held = data.length - at;
      yield records;
    }
  }
}
