import type { FirnError } from '../../../core/error.ts';
import { mysqlError } from '../errors.ts';
import type { ByteReader } from './byte-reader.ts';
import type { Flavour } from './events.ts';

/** From its first number to its last. */
type Interval = readonly [bigint, bigint];

const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;
const TAG = /^[a-z_][a-z0-9_]{0,31}$/;
const TAGGED = 1;

/** The transactions that a server has logged or firn has read. MariaDB names only the last of each domain. */
export class GtidSet {
  readonly flavour: Flavour;
  /** MySQL: by `uuid[:tag]`, in order, with gaps between them. */
  readonly #intervals = new Map<string, readonly Interval[]>();
  /** MariaDB: by domain. */
  readonly #last = new Map<number, { readonly server: number; readonly number: bigint }>();

  private constructor(flavour: Flavour) {
    this.flavour = flavour;
  }

  static parse(flavour: Flavour, text: string): GtidSet {
    const set = new GtidSet(flavour);
    for (const part of text.toLowerCase().replace(/\s/g, '').split(',')) if (part) set.add(part);
    return set;
  }

  get empty(): boolean {
    return this.#intervals.size + this.#last.size === 0;
  }

  add(gtid: string): void {
    if (this.flavour === 'mariadb') {
      const [, domain, server, number] = /^(\d{1,10})-(\d{1,10})-(\d{1,20})$/.exec(gtid) ?? [];
      if (!number) throw malformed(gtid);
      this.#last.set(Number(domain), { server: Number(server), number: BigInt(number) });
      return;
    }
    const [uuid = '', ...parts] = gtid.split(':');
    if (!UUID.test(uuid)) throw malformed(gtid);
    let source = uuid;
    for (const part of parts) {
      const [, first, last = first] = /^(\d{1,19})(?:-(\d{1,19}))?$/.exec(part) ?? [];
      if (first && last && BigInt(first) <= BigInt(last)) this.#include(source, [BigInt(first), BigInt(last)]);
      else if (TAG.test(part)) source = `${uuid}:${part}`;
      else throw malformed(gtid);
    }
  }

  has(gtid: string): boolean {
    return this.contains(GtidSet.parse(this.flavour, gtid));
  }

  contains(other: GtidSet): boolean {
    for (const [domain, theirs] of other.#last) {
      const ours = this.#last.get(domain);
      if (!ours || ours.number < theirs.number) return false;
      if (ours.number === theirs.number && ours.server !== theirs.server) return false;
    }
    for (const [source, theirs] of other.#intervals) {
      const ours = this.#intervals.get(source) ?? [];
      if (!theirs.every(([first, last]) => ours.some(([from, to]) => from <= first && last <= to))) return false;
    }
    return true;
  }

  merge(other: GtidSet): void {
    for (const [domain, theirs] of other.#last) {
      if (theirs.number > (this.#last.get(domain)?.number ?? -1n)) this.#last.set(domain, theirs);
    }
    for (const [source, intervals] of other.#intervals) for (const each of intervals) this.#include(source, each);
  }

  clone(): GtidSet {
    const copy = new GtidSet(this.flavour);
    copy.merge(this);
    return copy;
  }

  /** The server's text for the set, without its line breaks. */
  toString(): string {
    const domains = [...this.#last].sort(([a], [b]) => a - b);
    let text = domains.map(([domain, { server, number }]) => `${domain}-${server}-${number}`).join(',');
    let previous = '';
    for (const [source, intervals] of this.#sources()) {
      const uuid = source.slice(0, 36);
      text += uuid === previous ? source.slice(36) : `${text && ','}${source}`;
      for (const [first, last] of intervals) text += first === last ? `:${first}` : `:${first}-${last}`;
      previous = uuid;
    }
    return text;
  }

  /** As MySQL's dump command takes it. Servers before 8.3 know only the form with no tags. */
  encode(): Buffer {
    const sources = this.#sources();
    const tagged = sources.some(([source]) => source.length > 36);
    const count = BigInt(sources.length);
    const parts = [int64(tagged ? (BigInt(TAGGED) << 56n) | (count << 8n) | BigInt(TAGGED) : count)];
    for (const [source, intervals] of sources) {
      const tag = source.slice(37);
      parts.push(Buffer.from(source.slice(0, 36).replaceAll('-', ''), 'hex'));
      if (tagged) parts.push(Buffer.from([tag.length << 1]), Buffer.from(tag));
      parts.push(int64(BigInt(intervals.length)));
      for (const [first, last] of intervals) parts.push(int64(first), int64(last + 1n));
    }
    return Buffer.concat(parts);
  }

  static decode(body: ByteReader): GtidSet {
    const set = new GtidSet('mysql');
    const head = body.bigint();
    const tagged = head >> 56n === BigInt(TAGGED);
    for (let sources = tagged ? BigInt.asUintN(48, head >> 8n) : head; sources > 0; sources--) {
      const uuid = uuidOf(body.text(16, 'hex'));
      const source = tagged ? withTag(uuid, body) : uuid;
      for (let count = body.uint(8); count > 0; count--) set.add(`${source}:${body.bigint()}-${body.bigint() - 1n}`);
    }
    return set;
  }

  #sources(): [string, readonly Interval[]][] {
    return [...this.#intervals].sort(([a], [b]) => (a < b ? -1 : 1));
  }

  #include(source: string, [first, last]: Interval): void {
    const intervals = this.#intervals.get(source) ?? [];
    const before = intervals.filter(([, to]) => to + 1n < first);
    const after = intervals.filter(([from]) => from > last + 1n);
    const touched = intervals.slice(before.length, intervals.length - after.length);
    const [from, to] = [touched[0]?.[0] ?? first, touched.at(-1)?.[1] ?? last];
    this.#intervals.set(source, [...before, [from < first ? from : first, to > last ? to : last], ...after]);
  }
}

export function uuidOf(hex: string): string {
  return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-${hex.slice(12, 16)}-${hex.slice(16, 20)}-${hex.slice(20)}`;
}

/** Reads a tag, which may be empty. */
export function withTag(uuid: string, body: ByteReader): string {
  const tag = body.text(Number(body.varLength()));
  if (tag && !TAG.test(tag)) throw new RangeError("a GTID's tag is not a name");
  return tag ? `${uuid}:${tag}` : uuid;
}

function int64(value: bigint): Buffer {
  const bytes = Buffer.alloc(8);
  bytes.writeBigUInt64LE(value);
  return bytes;
}

function malformed(text: string): FirnError {
  return mysqlError('BINLOG_CORRUPT', `${JSON.stringify(text.slice(0, 100))} is not a GTID`);
}
