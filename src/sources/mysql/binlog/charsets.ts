import { isUtf8 } from 'node:buffer';
import { mysqlError } from '../errors.ts';
import type { TextRow } from './connection.ts';
import { bigEndian } from './digit-buffer.ts';
import type { QueryEvent } from './events.ts';
import { type Converter, lengthLimited, verbatim } from './row-writer.ts';

export interface Charset {
  readonly converter: Converter;
  /** Undefined if some bytes stand for no character, unless `lenient`, which gives U+FFFD for them. */
  decode(bytes: Buffer, lenient?: boolean): string | undefined;
}

/** The code point of a character whose bytes, read as one big-endian number, are `code`. */
type Lookup = (code: number) => number | undefined;

const REPLACEMENT = 0xfffd;
const HEX = `(${Array.from({ length: 16 }, (_, digit) => `SELECT ${digit} n`).join(' UNION ALL ')})`;
const BYTE = `(SELECT a.n * 16 + b.n n FROM ${HEX} a, ${HEX} b)`;
const PAIRS = `FROM ${BYTE} x, ${BYTE} y`;

/** Queries for every code that may be a character, by its length. */
const SINGLES = `SELECT n FROM ${BYTE} x`;
const DOUBLES = `SELECT x.n * 256 + y.n n ${PAIRS} WHERE x.n > 128 AND y.n >= 64`;
const EUC_TRIPLES = `SELECT ${0x8f0000} + x.n * 256 + y.n n ${PAIRS} WHERE x.n > 160 AND y.n > 160`;
const GB_QUADS = `SELECT ${0x81300030} + x.n DIV 10 * ${2 ** 24} + x.n MOD 10 * 65536 + y.n * 256 + z.n n
  ${PAIRS}, ${HEX} z WHERE x.n < 40 AND y.n > 128 AND z.n < 10`;

/**
 * A server's character sets. Their conversion tables differ in places from those of every library, so each is read
 * from the server when first needed. Text then arrives exactly as a client of the server would see it.
 */
export class Charsets {
  readonly #query: (sql: string) => Promise<TextRow[]>;
  readonly #charsets = new Map<string, Charset>();
  readonly #names = new Map<number, string>([[63, 'binary']]);

  constructor(query: (sql: string) => Promise<TextRow[]>) {
    this.#query = query;
  }

  /** The text of a logged statement, decoded from its client's character set. */
  async statement({ bytes, sql, clientCollation }: QueryEvent): Promise<string> {
    if (clientCollation === undefined || bytes.every((byte) => byte < 0x80)) return sql;
    return (await this.named(await this.nameOf(clientCollation))).decode(bytes, true) ?? sql;
  }

  /** The character set of a collation. */
  async nameOf(collation: number): Promise<string> {
    // MariaDB lists the collations that several sets share only in the second table.
    for (const table of ['COLLATIONS', 'COLLATION_CHARACTER_SET_APPLICABILITY']) {
      if (this.#names.has(collation)) break;
      for (const row of await this.#query(`SELECT * FROM information_schema.${table}`)) {
        if (row.ID && row.CHARACTER_SET_NAME) this.#names.set(Number(row.ID), canonicalName(row.CHARACTER_SET_NAME));
      }
    }
    const name = this.#names.get(collation);
    if (!name) throw mysqlError('BINLOG_TYPE', `the server has no collation ${collation}`);
    return name;
  }

  async named(name: string): Promise<Charset> {
    if (/^(utf8(mb[34])?|binary)$/.test(name)) return UTF8;
    const charset = this.#charsets.get(name) ?? wideCharset(name) ?? (await this.#loadFromServer(name));
    this.#charsets.set(name, charset);
    return charset;
  }

  async #loadFromServer(name: string): Promise<Charset> {
    const known = await this.#query(
      'SELECT CHARACTER_SET_NAME name, MAXLEN size FROM information_schema.CHARACTER_SETS',
    );
    const longest = Number(known.find((row) => row.name === name)?.size);
    const longer = { ujis: [EUC_TRIPLES], eucjpms: [EUC_TRIPLES], gb18030: [GB_QUADS] }[name];
    if (!(longest <= 2 || (longer && longest))) throw mysqlError('BINLOG_TYPE', `firn cannot read text in ${name}`);
    const table = new Map<number, number>();
    for (const codes of [SINGLES, ...(longest > 1 ? [DOUBLES] : []), ...(longer ?? [])]) {
      const text = `HEX(CONVERT(CONVERT(UNHEX(HEX(n)) USING ${name}) USING utf32))`;
      for (const row of await this.#query(`SELECT n, ${text} point FROM (${codes}) codes`)) {
        const [code, point] = [Number(row.n), Number(`0x${row.point}`)];
        // The server gives either of these for a code that it cannot convert.
        const isLost = point === 0x3f ? code !== 0x3f : point === REPLACEMENT && name !== 'gb18030';
        if (row.point?.length === 8 && !isLost) table.set(code, point);
      }
    }
    const lookup: Lookup =
      name === 'gb18030' ? (code) => table.get(code) ?? beyondBmp(code) : (code) => table.get(code);
    const keepsAscii = Array.from({ length: 128 }).every((_, code) => table.get(code) === code);
    return charsetOf(name, keepsAscii, (bytes, lenient) => lookUp(bytes, lookup, longest, lenient));
  }
}

/** Older servers call utf8mb3 `utf8`. */
export const canonicalName = (name: string): string => (name === 'utf8' ? 'utf8mb3' : name);

/** UTF-8 is passed on unchecked. It is validated later, in the same place as the text of every other source. */
const UTF8: Charset = {
  converter: verbatim,
  decode: (bytes, lenient) => (lenient || isUtf8(bytes) ? bytes.toString() : undefined),
};

function charsetOf(name: string, keepsAscii: boolean, decode: Charset['decode']): Charset {
  const converter: Converter = (row, data, start, end) => {
    let seen = keepsAscii ? 0 : 0x80;
    for (let at = start; at < end && seen < 0x80; at++) seen |= data[at] as number;
    if (seen < 0x80) return row.bytes(data, start, end);
    const text = decode(data.subarray(start, end));
    if (text === undefined)
      row.invalidValue(`has bytes that are no character in ${name}`, data.toString('hex', start, end));
    else row.text(text);
  };
  return { converter: lengthLimited(converter), decode };
}

function wideCharset(name: string): Charset | undefined {
  if (name === 'utf32') {
    const isScalar = (code: number) => code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
    return charsetOf(name, false, (bytes) => lookUp(bytes, (code) => (isScalar(code) ? code : undefined), 4, false, 4));
  }
  if (!/^(ucs2|utf16|utf16le)$/.test(name)) return undefined;
  return charsetOf(name, false, (bytes) => {
    if (bytes.length % 2 !== 0) return undefined;
    const text = (name === 'utf16le' ? bytes : Buffer.from(bytes).swap16()).toString('utf16le');
    return text.isWellFormed() ? text : undefined;
  });
}

/** No character is the start of another, so the shortest match is the right one. */
function lookUp(bytes: Buffer, lookup: Lookup, longest: number, lenient = false, shortest = 1): string | undefined {
  const units = Buffer.allocUnsafe(bytes.length * 2);
  let length = 0;
  for (let at = 0; at < bytes.length; ) {
    let point: number | undefined;
    let size = shortest - 1;
    while (point === undefined && size < longest && at + size < bytes.length) {
      point = lookup(bigEndian(bytes, at, at + ++size));
    }
    if (point === undefined && !lenient) return undefined;
    at += point === undefined ? 1 : size;
    point ??= REPLACEMENT;
    if (point > 0xffff) length += units.write(String.fromCodePoint(point), length, 'utf16le');
    else length = units.writeUInt16LE(point, length);
  }
  return units.toString('utf16le', 0, length);
}

/** GB 18030 numbers the characters from U+10000 on in order, with bytes that count to 126 and to 10 in turn. */
function beyondBmp(code: number): number | undefined {
  const [a, b, c, d] = [
    (code >>> 24) - 0x90,
    ((code >> 16) & 255) - 0x30,
    ((code >> 8) & 255) - 0x81,
    (code & 255) - 0x30,
  ];
  if (Math.min(a, b, c, d) < 0 || b > 9 || c > 125 || d > 9) return undefined;
  const point = 0x10000 + ((a * 10 + b) * 126 + c) * 10 + d;
  return point <= 0x10ffff ? point : undefined;
}
