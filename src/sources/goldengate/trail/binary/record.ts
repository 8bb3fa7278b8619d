import type { Micros } from '../../../../core/event.ts';
import { isTrailer } from './file-header.ts';
import { BIG, type ByteOrder, damaged, LITTLE, tokensOf } from './tokens.ts';

export const OPERATION = {
  delete: 3,
  insert: 5,
  fullUpdate: 10,
  compressedUpdate: 15,
  truncate: 100,
  keyUpdate: 115,
  lobPiece: 116,
  unifiedUpdate: 134,
  unifiedKeyUpdate: 135,
  upsert: 140,
  restartAbend: 150,
  restartOk: 151,
  ddl: 160,
  metadata: 170,
} as const;

const FIXED_HEADER = 34;
const SHORTEST_RECORD = 12 + FIXED_HEADER;
/** Microseconds from the Julian epoch to 1970. */
const UNIX_EPOCH = 210_866_760_000_000_000n;
const EMPTY = Buffer.alloc(0);

/** The length of the record at `at`, or 0 if it is not yet whole. */
export function recordLength(bytes: Buffer, at: number, end: number): number {
  if (end > at && bytes[at] !== 0x47) throw damaged('it does not begin as a record does');
  if (end - at < 8) return 0;
  if (bytes[at + 4] !== 0x48) throw damaged('it has no header');
  const length = framingOrder(bytes, at).u16(bytes, at + 2);
  if (length < SHORTEST_RECORD) throw damaged('it is too short');
  if (at + length > end) return 0;
  if (!isTrailer(bytes, at, at + length)) throw damaged('it has no trailer');
  return length;
}

/** Where the first whole record from `from` on begins, or -1. For such a place `recordLength` throws nothing. */
export function findRecord(bytes: Buffer, from: number): number {
  for (let at = from; at + 8 <= bytes.length; at++) {
    if (bytes[at] !== 0x47 || bytes[at + 4] !== 0x48) continue;
    const length = framingOrder(bytes, at).u16(bytes, at + 2);
    if (length >= SHORTEST_RECORD && isTrailer(bytes, at, at + length)) return at;
  }
  return -1;
}

/** A header has 34 bytes and at most a table name, so its length is plausible in only one order. */
function framingOrder(bytes: Buffer, at: number): ByteOrder {
  const [big, little] = [BIG.u16(bytes, at + 6), LITTLE.u16(bytes, at + 6)];
  return big < FIXED_HEADER || (little >= FIXED_HEADER && little < big) ? LITTLE : BIG;
}

/** A whole record, split into its tokens. It is valid only until the read buffer moves. */
export class TrailRecord {
  readonly length: number;
  readonly framing: ByteOrder;
  /** The byte order of the numbers in the header. */
  readonly order: ByteOrder;
  readonly data: Buffer = EMPTY;
  /** GoldenGate's own tokens, and the user's. */
  readonly system: Buffer | undefined;
  readonly user: Buffer | undefined;
  /** The id of a token that is not one of those. */
  readonly stranger: number | undefined;
  readonly #bytes: Buffer;
  /** Where the header starts and ends in `#bytes`. */
  readonly #header: number;
  readonly #headerEnd: number;

  constructor(bytes: Buffer, from: number, length: number) {
    this.#bytes = bytes;
    this.length = length;
    this.framing = framingOrder(bytes, from);
    const end = from + length - 4;
    let at = from + 8 + this.framing.u16(bytes, from + 6);
    this.#header = from + 8;
    this.#headerEnd = at;
    while (at < end) {
      const id = bytes[at];
      const start = at + 4;
      at = start + this.framing.u16(bytes, at + 2);
      if (id === 0x44 && this.data === EMPTY) this.data = bytes.subarray(start, at);
      else if (id === 0x54) this.system = bytes.subarray(start, at);
      else if (id === 0x55) this.user = bytes.subarray(start, at);
      else this.stranger = id;
    }
    if (at !== end) throw damaged('its tokens do not add up to its length');
    if (this.#headerEnd - this.#header < FIXED_HEADER || this.#byte(0) !== 0x45) throw damaged('its header is not one');
    this.order = this.#headerOrder();
  }

  get bytes(): Buffer {
    return this.#bytes.subarray(this.#header - 8, this.#header - 8 + this.length);
  }

  get header(): Buffer {
    return this.#bytes.subarray(this.#header, this.#headerEnd);
  }

  get operation(): number {
    return this.#byte(6);
  }

  /** 0 first, 1 middle, 2 last, 3 only. */
  get place(): number {
    return this.#byte(28);
  }

  get isBeforeImage(): boolean {
    return this.#byte(3) === 0x42;
  }

  get time(): Micros | null {
    return this.#time(this.order);
  }

  /** For a change, the index of its table's definition. */
  get tableIndex(): number {
    if (this.#header + FIXED_HEADER + 2 > this.#headerEnd) throw damaged('a field is cut short');
    return this.order.u16(this.#bytes, this.#header + FIXED_HEADER);
  }

  /** For a table definition, the table's name. */
  get name(): Buffer {
    const { header } = this;
    const end = header.indexOf(0, FIXED_HEADER);
    return header.subarray(FIXED_HEADER, end < 0 ? undefined : end);
  }

  /** Only a transaction's first record has them. */
  get identifiers(): { id?: string; csn?: string } {
    const tokens = tokensOf(this.system, this.framing);
    return { id: tokens.get(0x36)?.toString('latin1'), csn: tokens.get(0x4c)?.toString('latin1') };
  }

  /** What the header shows that firn does not know how to apply. */
  get unsupportedFeature(): string | undefined {
    const flags = this.#byte(1);
    if (this.stranger !== undefined) return `a record with the token 0x${this.stranger.toString(16)}`;
    if (flags & ~0x0c) return `a record with the partition flags 0x${flags.toString(16)}`;
    if (this.#byte(2) !== 0) return 'an undo record';
    if (BIG.u32(this.#bytes, this.#header + 30) !== 1) return 'a record that is one of several segments';
    return this.#byte(3) === 0x41 || this.isBeforeImage ? undefined : 'an image that is neither a before nor an after';
  }

  /** Of the header. */
  #byte(at: number): number {
    return this.#bytes[this.#header + at] as number;
  }

  #time(order: ByteOrder): Micros | null {
    const micros = Number(order.u64(this.#bytes, this.#header + 8) - UNIX_EPOCH);
    return micros >= 0 && micros <= Number.MAX_SAFE_INTEGER ? micros : null;
  }

  /** The header repeats the data's length. Where that reads the same both ways, the time decides. */
  #headerOrder(): ByteOrder {
    const { framing } = this;
    const usual = framing.u16(this.#bytes, this.#header + 4) === this.data.length;
    const other = framing.other.u16(this.#bytes, this.#header + 4) === this.data.length;
    if (!usual && !other) throw damaged('its header gives another length for its data');
    if (usual !== other) return usual ? framing : framing.other;
    return this.#time(framing) === null && this.#time(framing.other) !== null ? framing.other : framing;
  }
}
