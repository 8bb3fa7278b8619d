import { basename } from 'node:path';
import { crc32 } from 'node:zlib';
import { loadZstd } from '../../../core/zstd.ts';
import { ByteReader } from './byte-reader.ts';
import { CompressedTransaction, EVENT_HEADER, inflateEvent } from './compression.ts';
import type { BinlogEvent, EventHeader, Flavour, RowsEvent } from './events.ts';
import { decodingError, unknownInput } from './failure.ts';
import { GtidSet } from './gtid.ts';
import { RowWriter } from './row-writer.ts';
import { LazyTableMap } from './table-map.ts';
import { mariadbGtid, mariadbGtidList, mysqlGtid, queryEvent, taggedGtid, xaPrepare } from './transactions.ts';

// Written by hand because `@vlasky/zongji` 0.9.0 fails firn's specimens on MySQL 9. It gives no rows for a compressed
// transaction, a partial JSON update or a table with a VECTOR column. It also changes values: the year 0000 becomes
// 1900, a geometry loses its SRID, a decimal inside JSON becomes a string, and some latin1 and sjis characters differ
// from the server's. Reading 100,000 rows took it about twice the CPU time.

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
 * Event types that change no row: STOP; the variables and files of a statement, which itself follows; the SQL text
 * behind rows; group replication's bookkeeping; MariaDB's checkpoint; and its start of encryption, since the server
 * decrypts before it sends.
 */
const IGNORED = new Set([3, 5, 9, 11, 13, 14, 17, 28, 29, 160, 36, 37, 161, 164]);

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

/** Where the fields of an event's header begin. */
const AT = { type: 4, serverId: 5, size: 9, end: 13, flags: 17 };
const FLAG = { inUse: 1, artificial: 0x20, ignorable: 0x80 };
/** Among the flags of a rows event. */
const NO_FOREIGN_KEY_CHECKS = 2;
const CHECKSUM = 4;
/** A table gets a new number whenever the server reopens it, so the maps are dropped when there are more than this. */
const MAPS_KEPT = 4096;

/** Decodes the events of one binary log stream, in order. Rows stay as bytes until a `RowReader` reads them. */
export class BinlogDecoder {
  #flavour: Flavour = 'mysql';
  #file: string;
  #position = 0;
  /** A dump's first event comes before any description of the format, with the checksum that firn asked for. */
  #checksummed = true;
  readonly #maps = new Map<number, LazyTableMap>();
  readonly #writer = new RowWriter();
  #payload: { readonly events: CompressedTransaction; readonly offset: number } | undefined;

  private constructor(file: string) {
    this.#file = file;
  }

  static async open(file = ''): Promise<BinlogDecoder> {
    await loadZstd();
    return new BinlogDecoder(file);
  }

  /**
   * Reads the event `data[start, end)`. It returns nothing for a table map, or for a compressed transaction, whose
   * events come from `unpacked`.
   */
  decode(data: Buffer, start: number, end: number): BinlogEvent | undefined {
    let offset = this.#position;
    try {
      const size = end - start;
      if (size < EVENT_HEADER || data.readUInt32LE(start + AT.size) !== size)
        throw new RangeError('it has the wrong length');
      const type = data[start + AT.type];
      if (type === EVENT.format) this.#readFormat(data.subarray(start, end));
      else if (this.#checksummed) verifyChecksum(data.subarray(start, end));
      const statedEnd = data.readUInt32LE(start + AT.end);
      const bodyEnd = this.#checksummed ? end - CHECKSUM : end;
      // An artificial event was made up for this stream, and has no place in the file.
      const isInFile = statedEnd !== 0 && !((data[start + AT.flags] as number) & FLAG.artificial);
      if (type === EVENT.heartbeat) {
        // Between a rotation and the new file, MariaDB's heartbeats still give the end of the old one.
        const isThisFile = basename(data.toString('utf8', start + EVENT_HEADER, bodyEnd)) === this.#file;
        if (isThisFile) offset = this.#position = this.#fullOffset(statedEnd);
      } else if (isInFile) {
        this.#position = this.#fullOffset(statedEnd);
        offset = this.#position - size;
      }
      return this.#readEvent(data, start, bodyEnd, offset);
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
        if (bytes[AT.type] === EVENT.payload) throw new RangeError('a compressed transaction holds another');
        const event = this.#readEvent(bytes, 0, bytes.length, offset);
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
  #fullOffset(stated: number): number {
    if (stated === 0) return this.#position;
    return stated + Math.max(0, Math.ceil((this.#position - stated - 2 ** 31) / 2 ** 32)) * 2 ** 32;
  }

  #readFormat(event: Buffer): void {
    const body = new ByteReader(event, EVENT_HEADER);
    const version = body.uint(2);
    this.#flavour = /mariadb/i.test(body.text(50)) ? 'mariadb' : 'mysql';
    body.skip(4);
    if (version !== 4 || body.uint(1) !== EVENT_HEADER) throw unknownInput(`a format of version ${version}`);
    const algorithm = event[event.length - CHECKSUM - 1];
    if (algorithm !== 0 && algorithm !== 1) throw unknownInput(`checksums of type ${algorithm}`);
    this.#checksummed = algorithm === 1;
    // The server clears this flag when it closes the file, so the sum was made without it.
    const closed = Buffer.from(event);
    closed[AT.flags] = (event[AT.flags] as number) & ~FLAG.inUse;
    if (this.#checksummed) verifyChecksum(closed);
  }

  #readEvent(data: Buffer, start: number, end: number, offset: number): BinlogEvent | undefined {
    const type = data[start + AT.type] as number;
    const body = new ByteReader(data, start + EVENT_HEADER, end);
    if (type === EVENT.tableMap) return this.#readTableMap(body, offset);
    const seconds = data.readUInt32LE(start);
    const header = {
      seconds,
      serverId: data.readUInt32LE(start + AT.serverId),
      file: this.#file,
      offset,
      end: this.#position,
    };
    const rows = ROWS.get(type);
    if (rows) return this.#readRows(header, body, rows, type === EVENT.partialUpdate);
    const flags = data.readUInt16LE(start + AT.flags);
    switch (type) {
      case EVENT.commit:
        if (this.#maps.size > MAPS_KEPT) this.#maps.clear();
        return { kind: 'commit', ...header };
      case EVENT.query:
        return queryEvent(header, flags, body);
      case EVENT.load:
        return queryEvent(header, flags, body, 'load');
      case EVENT.compressedQuery:
        return queryEvent(header, flags, body, 'compressed');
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
        this.#payload = { events: new CompressedTransaction(body), offset };
        return undefined;
      case EVENT.rotate:
        this.#position = body.uint(8);
        this.#file = body.text(body.remaining);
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
        return { kind: 'incident', message: body.remaining > 0 ? body.text(body.uint(1)) : '', ...header };
      default:
        if (IGNORED.has(type) || flags & FLAG.ignorable) return { kind: 'other', ...header };
        throw unknownInput(`an event of type ${type}`);
    }
  }

  #readTableMap(body: ByteReader, offset: number): undefined {
    const number = body.uint(6);
    body.skip(2);
    const known = this.#maps.get(number)?.bytes;
    if (known && known.compare(body.data, body.at, body.end) === 0) return;
    this.#maps.set(
      number,
      new LazyTableMap(body.bytes(body.remaining), this.#flavour, this.#file, offset, this.#writer),
    );
  }

  #readRows(
    header: EventHeader,
    body: ByteReader,
    { change, hasExtra, compressed }: RowsFormat,
    partial: boolean,
  ): RowsEvent {
    const map = this.#maps.get(body.uint(6));
    if (!map) throw new RangeError('rows come with no table map');
    const checksForeignKeys = !(body.uint(2) & NO_FOREIGN_KEY_CHECKS);
    if (hasExtra) body.skip(body.uint(2) - 2);
    let { data, at: from, end: to } = body;
    const width = body.lengthEncoded();
    const isFirstWhole = hasAllColumns(body, width);
    const isSecondWhole = change !== 'update' || hasAllColumns(body, width);
    const whole = isFirstWhole && isSecondWhole;
    if (compressed) {
      data = Buffer.concat([data.subarray(from, body.at), inflateEvent(body)]);
      [from, to] = [0, data.length];
    }
    const { seconds, serverId, file, offset, end } = header;
    return {
      kind: 'rows',
      change,
      map,
      partial,
      whole,
      checksForeignKeys,
      data,
      from,
      to,
      seconds,
      serverId,
      file,
      offset,
      end,
    };
  }
}

/** Reads the bitmap of the columns that an image has. */
function hasAllColumns(body: ByteReader, width: number): boolean {
  const bitmap = body.skip(Math.ceil(width / 8));
  for (let bit = 0; bit < width; bit++) {
    if (!((body.data[bitmap + (bit >> 3)] as number) & (1 << (bit & 7)))) return false;
  }
  return true;
}

/** What CRC-32 gives for any bytes followed by their own sum. */
const RESIDUE = 0x2144df1c;

function verifyChecksum(event: Buffer): void {
  if (event.length < EVENT_HEADER + CHECKSUM || crc32(event) !== RESIDUE) throw new RangeError('it fails its checksum');
}
