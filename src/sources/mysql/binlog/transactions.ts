import type { ByteReader } from './byte-reader.ts';
import { inflateEvent } from './compression.ts';
import type { BinlogEvent, EventHeader, GtidEvent, QueryEvent } from './events.ts';
import { uuidOf, withTag } from './gtid.ts';

/** Set in a 7-byte commit time if the time on the first server follows it. */
const HAS_ORIGINAL = 0x80;

export function mysqlGtid(header: EventHeader, body: ByteReader, anonymous: boolean): GtidEvent {
  body.skip(1);
  const gtid = `${uuidOf(body.text(16, 'hex'))}:${body.bigint()}`;
  let committed = null;
  // The logical clock comes first, and servers before 8.0 stop after it.
  if (body.remaining >= 17 + 7) {
    body.skip(17);
    committed = body.uint(7);
    if ((body.data[body.at - 1] as number) & HAS_ORIGINAL) committed = body.uint(7);
  }
  return { kind: 'gtid', gtid: anonymous ? null : gtid, committed: committed || null, standalone: false, ...header };
}

/** A GTID event with a tag. Its fields are numbered, and one that has its default value may be left out. */
export function taggedGtid(header: EventHeader, body: ByteReader): GtidEvent {
  // The format's version, the size, and the last field that a reader must know.
  for (let index = 0; index < 3; index++) body.varLength();
  let [source, number, committed] = ['', 0n, 0];
  while (body.remaining > 0) {
    const field = Number(body.varLength());
    if (field > 7) break;
    if (field === 1)
      source = uuidOf(Buffer.from(Array.from({ length: 16 }, () => Number(body.varLength()))).toString('hex'));
    else if (field === 2) number = body.varLength() >> 1n;
    else if (field === 3) source = withTag(source, body);
    else if (field >= 6) committed = Number(body.varLength());
    else body.varLength();
  }
  if (source.length < 36 || number === 0n) throw new RangeError('a GTID has no source or no number');
  return { kind: 'gtid', gtid: `${source}:${number}`, committed: committed || null, standalone: false, ...header };
}

const MARIADB = { standalone: 1, groupCommit: 2, preparesXa: 64, completesXa: 128 };
const ALTER_PHASES = { 2: 'start', 4: 'commit', 8: 'rollback' } as const;

export function mariadbGtid(header: EventHeader, body: ByteReader): GtidEvent {
  const number = body.bigint();
  const gtid = `${body.uint(4)}-${header.serverId}-${number}`;
  const flags = body.uint(1);
  if (flags & MARIADB.groupCommit) body.skip(8);
  let xa: GtidEvent['xa'];
  if (flags & (MARIADB.preparesXa | MARIADB.completesXa)) {
    xa = { phase: flags & MARIADB.preparesXa ? 'prepare' : 'complete', xid: xidOf(body, 1) };
  }
  const alter = ALTER_PHASES[(body.remaining > 0 ? body.uint(1) & 14 : 0) as keyof typeof ALTER_PHASES];
  return { kind: 'gtid', gtid, committed: null, standalone: (flags & MARIADB.standalone) !== 0, xa, alter, ...header };
}

/** A domain has an entry for each server that wrote to it, and the latest comes last. */
export function mariadbGtidList(body: ByteReader): string {
  const latest = new Map<number, string>();
  for (let count = body.uint(4) & 0xfffffff; count > 0; count--) {
    const domain = body.uint(4);
    latest.set(domain, `${domain}-${body.uint(4)}-${body.bigint()}`);
  }
  return [...latest.values()].join(',');
}

export function xaPrepare(header: EventHeader, body: ByteReader): BinlogEvent {
  return { kind: 'xaPrepare', onePhase: body.uint(1) !== 0, xid: xidOf(body, 4), ...header };
}

function xidOf(body: ByteReader, lengthBytes: number): string {
  const [format, global, branch] = [body.uint(4), body.uint(lengthBytes), body.uint(lengthBytes)];
  return `X'${body.text(global, 'hex')}',X'${body.text(branch, 'hex')}',${format}`;
}

const STATUS = { flags: 0, sqlMode: 1, autoIncrement: 3, collations: 4, catalog: 6 };
const SQL_MODE = { realAsFloat: 1, ansiQuotes: 4, oracle: 1 << 9, noBackslashEscapes: 1 << 20, strict: 3 << 21 };
/** In the upper half of `sql_mode`. */
const EMPTY_STRING_IS_NULL = 1;
const THREAD_SPECIFIC = 4;

export function queryEvent(
  header: EventHeader,
  flags: number,
  body: ByteReader,
  form?: 'load' | 'compressed',
): QueryEvent {
  const threadId = body.uint(4);
  body.skip(4);
  const [databaseLength, errorCode, statusLength] = [body.uint(1), body.uint(2), body.uint(2)];
  if (form === 'load') body.skip(13);
  let [mode, highMode] = [0, 0];
  let collations: number[] = [];
  // Variables do not state their length, but those that firn needs come before any that it may not know.
  for (const status = body.slice(statusLength); status.remaining > 0; ) {
    const code = status.uint(1);
    if (code === STATUS.flags || code === STATUS.autoIncrement) status.skip(4);
    else if (code === STATUS.sqlMode) [mode, highMode] = [status.uint(4), status.uint(4)];
    else if (code === STATUS.catalog) status.skip(status.uint(1));
    else if (code === STATUS.collations) collations = [status.uint(2), status.uint(2), status.uint(2)];
    else break;
  }
  const database = body.text(databaseLength);
  body.skip(1);
  const bytes = form === 'compressed' ? inflateEvent(body) : body.bytes(body.remaining);
  return {
    kind: 'query',
    database,
    // No statement that firn reads is this long, and a JavaScript string cannot hold the longest.
    sql: bytes.toString('utf8', 0, 2 ** 28),
    bytes,
    clientCollation: collations[0],
    serverCollation: collations[2],
    ansiQuotes: (mode & SQL_MODE.ansiQuotes) !== 0,
    noBackslashEscapes: (mode & SQL_MODE.noBackslashEscapes) !== 0,
    realAsFloat: (mode & SQL_MODE.realAsFloat) !== 0,
    strict: (mode & SQL_MODE.strict) !== 0,
    oracle: (mode & SQL_MODE.oracle) !== 0,
    emptyStringIsNull: (highMode & EMPTY_STRING_IS_NULL) !== 0,
    errorCode,
    threadId,
    threadSpecific: (flags & THREAD_SPECIFIC) !== 0,
    ...header,
  };
}
