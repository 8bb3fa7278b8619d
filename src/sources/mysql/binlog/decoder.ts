import { basename } from 'node:path';
import { crc32 } from 'node:zlib';
import { loadZstd } from '../../../core/zstd.ts';
import { EVENT_HEADER, inflateEvent, Payload } from './compression.ts';
import { Cursor } from './cursor.ts';
import type { BinlogEvent, Flavour, Header, RowsEvent } from './events.ts';
import { decodingError, unknownInput } from './failure.ts';
import { GtidSet } from './gtid.ts';
import { LoggedTable } from './table-map.ts';
import { mariadbGtid, mariadbGtidList, mysqlGtid, query, taggedGtid, xaPrepare } from './transactions.ts';

const EVENT = {
  query: 2,
  rotate: 4,
  format: 15,
  commit: 16,
  load: 18,
  tableMap: 19,
  incident: 26,
  heartbeat: 27,
  gtid: 33,
  anonymousGtid: 34,
  previousGtids: 35,
  xaPrepare: 38,
  partialUpdate: 39,
  payload: 40,
  taggedGtid: 42,
  mariadbGtid: 162,
  mariadbGtidList: 163,
  compressedQuery: 165,
};

/**
 * A stop; the variables and files of a statement, which itself follows; the statement behind rows; group replication's
 * bookkeeping; and MariaDB's checkpoint and start of encryption, which the server undoes before it sends.
 */
const HARMLESS = new Set([3, 5, 9, 11, 13, 14, 17, 28, 29, 160, 36, 37, 161, 164]);

interface RowsFormat {
  readonly change: RowsEvent['change'];
  readonly hasExtra?: boolean;
  readonly compressed?: boolean;
}

const rowsFrom = (first: number, format: Omit<RowsFormat, 'change'>) =>
  (['insert', 'update', 'delete'] as const).map((change, index): [number, RowsFormat] => [
    first + index,
    { change, ...format },
  ]);

const ROWS = new Map<number, RowsFormat>([
  ...rowsFrom(23, {}),
  ...rowsFrom(30, { hasExtra: true }),
  ...rowsFrom(166, { compressed: true }),
  ...rowsFrom(169, { hasExtra: true, compressed: true }),
  [EVENT.partialUpdate, { change: 'update', hasExtra: true }],
]);

const FLAG = { inUse: 1, artificial: 0x20, ignorable: 0x80 };
const CHECKSUM = 4;
/** Tables get new numbers as the server reopens them, so old maps are let go past this many. */
const MAPS_KEPT = 4096;

/**
 * Turns the events of a binary log into records.
 *
 * `@vlasky/zongji` cannot serve: it refuses compressed transactions and partial JSON updates, and it makes an object
 * of every row and a JavaScript value of every cell.
 */
export class Decoder {
  #flavour: Flavour = 'mysql';
  #file: string;
  #position = 0;
  /** A dump's first event comes before any description of the format, with the checksum that firn asked for. */
  #checksummed = true;
  readonly #maps = new Map<number, LoggedTable>();
  #payload: { readonly events: Payload; readonly offset: number } | undefined;

  private constructor(file: string) {
    this.#file = file;
  }

  static async open(file = ''): Promise<Decoder> {
    await loadZstd();
    return new Decoder(file);
  }

  /** Reads the event `data[start, end)`. A table map gives nothing, and a compressed transaction gives to `unpacked`. */
  decode(data: Buffer, start: number, end: number): BinlogEvent | undefined {
    let offset = this.#position;
    try {
      const size = end - start;
      if (size < EVENT_HEADER || data.readUInt32LE(start + 9) !== size) throw new RangeError('it has the wrong length');
      const type = data[start + 4];
      if (type === EVENT.format) this.#describe(data.subarray(start, end));
      else if (this.#checksummed) checkSum(data.subarray(start, end));
      const stated = data.readUInt32LE(start + 13);
      const last = this.#checksummed ? end - CHECKSUM : end;
      if (type === EVENT.heartbeat) {
        // Between a rotation and the new file, MariaDB's heartbeats still give the end of the old one.
        const isHere = basename(data.toString('utf8', start + EVENT_HEADER, last)) === this.#file;
        if (isHere) offset = this.#position = this.#widened(stated);
      } else if (stated !== 0 && !((data[start + 17] as number) & FLAG.artificial)) {
        // Any other event was made up for this stream, and has no place in the file.
        this.#position = this.#widened(stated);
        offset = this.#position - size;
      }
      return this.#record(data, start, last, offset);
    } catch (error) {
      throw decodingError(error, this.#file, offset);
    }
  }

  /** The next event of the compressed transaction that was decoded last. All must be taken before `decode` goes on. */
  unpacked(): BinlogEvent | undefined {
    if (!this.#payload) return undefined;
    const { events, offset } = this.#payload;
    try {
      for (let bytes = events.next(); bytes; bytes = events.next()) {
        if (bytes[4] === EVENT.payload) throw new RangeError('a compressed transaction holds another');
        const event = this.#record(bytes, 0, bytes.length, offset);
        if (event) return event;
      }
    } catch (error) {
      throw decodingError(error, this.#file, offset);
    }
    this.#payload = undefined;
    return undefined;
  }

  close(): void {
    this.#payload?.events.close();
    this.#payload = undefined;
  }

  /** An event states only the low 32 bits of its end, and one transaction can take a file past them. */
  #widened(stated: number): number {
    if (stated === 0) return this.#position;
    return stated + Math.max(0, Math.ceil((this.#position - stated - 2 ** 31) / 2 ** 32)) * 2 ** 32;
  }

  #describe(event: Buffer): void {
    const body = new Cursor(event, EVENT_HEADER);
    const version = body.uint(2);
    this.#flavour = /mariadb/i.test(body.text(50)) ? 'mariadb' : 'mysql';
    body.skip(4);
    if (version !== 4 || body.uint(1) !== EVENT_HEADER) throw unknownInput(`a format of version ${version}`);
    const algorithm = event[event.length - CHECKSUM - 1];
    if (algorithm !== 0 && algorithm !== 1) throw unknownInput(`checksums of type ${algorithm}`);
    this.#checksummed = algorithm === 1;
    // The server clears this flag when it closes the file, so the sum was made without it.
    const closed = Buffer.from(event);
    closed[17] = (event[17] as number) & ~FLAG.inUse;
    if (this.#checksummed) checkSum(closed);
  }

  #record(data: Buffer, start: number, end: number, offset: number): BinlogEvent | undefined {
    const type = data[start + 4] as number;
    const body = new Cursor(data, start + EVENT_HEADER, end);
    if (type === EVENT.tableMap) return this.#map(body, offset);
    const seconds = data.readUInt32LE(start);
    const header = { seconds, serverId: data.readUInt32LE(start + 5), file: this.#file, offset, end: this.#position };
    const rows = ROWS.get(type);
    if (rows) return this.#rows(header, body, rows, type === EVENT.partialUpdate);
    const flags = data.readUInt16LE(start + 17);
    switch (type) {
      case EVENT.commit:
        if (this.#maps.size > MAPS_KEPT) this.#maps.clear();
        return { kind: 'commit', ...header };
      case EVENT.query:
        return query(header, flags, body);
      case EVENT.load:
        return query(header, flags, body, 'load');
      case EVENT.compressedQuery:
        return query(header, flags, body, 'compressed');
      case EVENT.gtid:
      case EVENT.anonymousGtid:
        return mysqlGtid(header, body, type === EVENT.anonymousGtid);
      case EVENT.taggedGtid:
        return taggedGtid(header, body);
      case EVENT.mariadbGtid:
        return mariadbGtid(header, body);
      case EVENT.xaPrepare:
        return xaPrepare(header, body);
      case EVENT.payload:
        this.#payload = { events: new Payload(body), offset };
        return undefined;
      case EVENT.rotate:
        this.#position = body.uint(8);
        this.#file = body.text(body.left);
        return { ...header, kind: 'rotate', file: this.#file, offset: this.#position, end: this.#position };
      case EVENT.format:
        this.#maps.clear();
        return { kind: 'format', ...header };
      case EVENT.heartbeat:
        return { kind: 'heartbeat', ...header };
      case EVENT.previousGtids:
        return { kind: 'previousGtids', gtids: GtidSet.decode(body).toString(), ...header };
      case EVENT.mariadbGtidList:
        if (flags & FLAG.artificial) return { kind: 'other', ...header };
        return { kind: 'previousGtids', gtids: mariadbGtidList(body), ...header };
      case EVENT.incident:
        body.skip(2);
        return { kind: 'incident', message: body.left > 0 ? body.text(body.uint(1)) : '', ...header };
      default:
        if (HARMLESS.has(type) || flags & FLAG.ignorable) return { kind: 'other', ...header };
        throw unknownInput(`an event of type ${type}`);
    }
  }

  #map(body: Cursor, offset: number): undefined {
    const number = body.uint(6);
    body.skip(2);
    const known = this.#maps.get(number)?.bytes;
    if (known && known.compare(body.data, body.at, body.end) === 0) return;
    this.#maps.set(number, new LoggedTable(body.bytes(body.left), this.#flavour, this.#file, offset));
  }

  #rows(header: Header, body: Cursor, { change, hasExtra, compressed }: RowsFormat, partial: boolean): RowsEvent {
    const map = this.#maps.get(body.uint(6));
    if (!map) throw new RangeError('rows come with no table map');
    body.skip(2);
    if (hasExtra) body.skip(body.uint(2) - 2);
    let { data, at: from, end: to } = body;
    const width = body.packed();
    let whole = true;
    for (let images = change === 'update' ? 2 : 1; images > 0; images--) {
      const bitmap = body.skip(Math.ceil(width / 8));
      for (let bit = 0; bit < width && whole; bit++)
        whole = ((data[bitmap + (bit >> 3)] as number) & (1 << (bit & 7))) > 0;
    }
    if (compressed) {
      data = Buffer.concat([data.subarray(from, body.at), inflateEvent(body)]);
      [from, to] = [0, data.length];
    }
    const { seconds, serverId, file, offset, end } = header;
    return { kind: 'rows', change, map, partial, whole, data, from, to, seconds, serverId, file, offset, end };
  }
}

/** What CRC-32 gives for any bytes followed by their own sum. */
const RESIDUE = 0x2144df1c;

function checkSum(event: Buffer): void {
  if (event.length < EVENT_HEADER + CHECKSUM || crc32(event) !== RESIDUE) throw new RangeError('it fails its checksum');
}
