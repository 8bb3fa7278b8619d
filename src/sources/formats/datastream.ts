import { isUtf8 } from 'node:buffer';
import type { FirnError } from '../../core/error.ts';
import type { Micros, SourceEvent, Transaction } from '../../core/event.ts';
import { dataStreamError } from '../goldengate/datastream/errors.ts';
import { CommitTimes } from './commit-time.ts';
import { isObject, StreamTable } from './datastream-table.ts';
import { effectOf, ROWS_MOVED } from './ddl-effect.ts';
import { digest } from './digest.ts';
import { JsonSyntaxFault, RecordFault } from './fault.ts';
import { BOUNDARIES, keysOf, lookUp, spellings, tokensOf } from './goldengate.ts';
import { badRecordOf } from './json-decoder.ts';
import { refusingCuts } from './lob-cut.ts';
import { ByteCache, idsOf, Members, Names } from './members.ts';
import type { Decoded, DecoderSettings } from './record.ts';
import { type Convert, RowWriter } from './row.ts';
import { parseTableName } from './table-name.ts';
import { NULL, OBJECT, ROOT, Tape, type Token } from './tape.ts';

// biome-ignore format: a line for each kind of record, and one for the spellings of the optional fields
const NAMES = [
  'qual_table', 'op_type', 'op_ts', 'pos', 'xid', 'before', 'after', 'ddl', 'table', 'tokens',
  'csn', 'transInd', 'trans_ind', 'txind', 'tx_ind', 'primaryKeys', 'primary_keys',
  'columns', 'producer', '$schema', 'properties', 'specversion', 'data',
] as const;
const FIELD = idsOf(NAMES);

const OPERATIONS = spellings<'insert' | 'update' | 'delete' | 'upsert' | 'truncate' | 'ddl'>({
  insert: ['INSERT', 'I'],
  update: ['UPDATE', 'U'],
  delete: ['DELETE', 'D'],
  upsert: ['UPSERT'],
  truncate: ['TRUNCATE', 'T'],
  ddl: ['DDL'],
});
const [OPEN, CLOSE, COMMA] = Buffer.from('[],');

/** What tells one record from every other. `pos` is opaque: it is compared for equality, and nothing else. */
export interface Stamp {
  readonly pos: string;
  readonly time: Micros;
  readonly xid?: string;
  readonly csn?: string;
  readonly digest: number;
}

/** A record that may change something. Only DDL may come without a stamp. */
export interface Head {
  readonly stamp: Stamp | undefined;
  readonly boundary: Decoded['boundary'];
}

export interface StreamDecoderSettings extends DecoderSettings {
  /** For messages. */
  readonly stream: string;
  readonly maxLobSize: number;
}

/** The server sent an object that is no record where a message was due: its way to report a failure. */
export class ServerComplaint extends Error {}

/**
 * Decodes the messages of a GoldenGate Data Stream in two steps, so that a repeat can be dropped on its head alone and
 * leaves no trace in a table's types.
 */
export class DataStreamJson {
  /** As the stream's metadata names it. */
  producer: string | undefined;
  readonly #settings: StreamDecoderSettings;
  readonly #tape = new Tape();
  readonly #record = new Members(new Names(NAMES));
  readonly #times = new CommitTimes();
  readonly #writer = new RowWriter();
  readonly #refuseCut: Convert;
  readonly #tables = new Map<string, StreamTable>();
  readonly #tableNames = new ByteCache(65_536, (tape, token) => this.#named(tape.text(token)));
  readonly #types = new ByteCache(64, (tape, token) => tape.text(token).toUpperCase());
  readonly #boundaries = new ByteCache(64, (tape, token) => lookUp(BOUNDARIES, 'transInd', tape.text(token)));
  readonly #keys = new ByteCache(65_536, keysOf);
  #message: Buffer = Buffer.alloc(0);
  #at = 0;
  #inArray = false;
  #lastPos: string | undefined;

  constructor(settings: StreamDecoderSettings) {
    this.#settings = settings;
    this.#refuseCut = refusingCuts(settings.maxLobSize);
  }

  /** Begins a message, and drops the rest of the one before. False if it is plain text, which holds no record. */
  open(message: Buffer): boolean {
    this.#message = message;
    this.#at = message[0] === 0xef && message[1] === 0xbb && message[2] === 0xbf ? 3 : 0;
    const first = this.#peek();
    this.#inArray = first === OPEN;
    if (this.#inArray) this.#at++;
    else if (first !== 0x7b && first !== undefined) {
      this.#at = message.length;
      // The rest of a record that came in pieces, or another encoding, must not pass for a greeting.
      if (isUtf8(message) && !message.includes(0) && !message.includes('op_type')) return false;
      throw this.#broken('A message is not JSON');
    }
    return true;
  }

  /** Moves to the message's next change or DDL, and takes in the metadata on the way. */
  next(): Head | undefined {
    try {
      while (this.#parse()) {
        const head = this.#head();
        if (head) return head;
      }
      return undefined;
    } catch (fault) {
      throw fault instanceof RecordFault ? this.#broken(fault.message) : fault;
    }
  }

  /** Adds the events of the record that `next` has just returned. */
  decode({ stamp }: Head, into: SourceEvent[]): void {
    const [tape, record] = [this.#tape, this.#record];
    const file = stamp ? `${this.#settings.stream}, pos ${stamp.pos}` : this.#place();
    const transaction: Transaction = { time: stamp?.time ?? null, id: stamp?.xid, csn: stamp?.csn };
    let known: StreamTable | undefined;
    try {
      known = this.#table();
      let operation = lookUp(OPERATIONS, 'op_type', this.#types.get(tape, record.get(FIELD.op_type)));
      if (operation === 'ddl') {
        const statement = this.#statement();
        into.push({ kind: 'ddl', statement, object: known?.name ?? null, place: file });
        const effect = effectOf(statement);
        if (!effect || known?.wanted === false) return;
        if (effect === 'partition') throw new RecordFault(ROWS_MOVED);
        if (!stamp) throw new RecordFault('A TRUNCATE with no "pos" cannot be told from a repeat of itself');
        operation = 'truncate';
      }
      if (!known) throw new RecordFault('The record has no member "qual_table" that names its table');
      if (!known.wanted) return;
      if (tape.wide && !isUtf8(this.#raw())) throw new RecordFault('The record is not UTF-8');

      const keyList = record.get(FIELD.primaryKeys) || record.get(FIELD.primary_keys);
      const keys = tape.kind(keyList) > NULL ? this.#keys.get(tape, keyList) : undefined;
      const loaded = known.load(tape, operation, record.get(FIELD.before), record.get(FIELD.after), keys);
      const { rows, table } = loaded;
      let { layout } = loaded;
      if (tape.end(ROOT) - tape.start(ROOT) >= this.#settings.maxLobSize) {
        layout = { ...layout, converts: layout.ids.map(() => this.#refuseCut) };
      }
      const before = this.#writer.before(tape, layout, rows);
      const after = this.#writer.after(tape, layout, rows);
      const { invalidValues } = this.#writer;
      const tokens = tokensOf(tape, record.get(FIELD.tokens));
      const note = known.takeNote();
      if (note) into.push(note);
      into.push({ kind: rows.kind, table, before, after, transaction, file, offset: null, invalidValues, tokens });
    } catch (fault) {
      if (!(fault instanceof RecordFault)) throw fault;
      into.push({ ...badRecordOf(fault, this.#raw(), { file, offset: null }), table: known?.name });
    }
  }

  /** Puts the next record on the tape. The tape gives an array's elements no tokens, so the array is walked here. */
  #parse(): boolean {
    if (this.#inArray && this.#peek() === CLOSE) {
      this.#inArray = false;
      this.#at++;
      if (this.#peek() !== undefined) throw new JsonSyntaxFault('more follows its end', this.#at, false);
    }
    if (!this.#inArray && this.#peek() === undefined) return false;
    this.#at = this.#tape.parse(this.#message, this.#at, this.#message.length);
    if (this.#inArray && this.#peek() === COMMA) this.#at++;
    return true;
  }

  #peek(): number | undefined {
    let byte = this.#message[this.#at];
    while (byte === 0x20 || byte === 0x0a || byte === 0x0d || byte === 0x09) byte = this.#message[++this.#at];
    return byte;
  }

  #head(): Head | undefined {
    const tape = this.#tape;
    const record = this.#record.load(tape, ROOT);
    const wrapped = record.get(FIELD.specversion);
    if (wrapped) record.load(tape, record.get(FIELD.data));
    if (!record.get(FIELD.op_type)) {
      if (record.get(FIELD.$schema) && record.get(FIELD.properties)) return undefined;
      const isChange = wrapped || record.get(FIELD.pos) || record.get(FIELD.qual_table);
      if (!this.#inArray && !isChange) throw new ServerComplaint(this.#raw().toString('utf8', 0, 2000));
      throw new RecordFault('A record has no "op_type", and is not a JSON Schema');
    }
    const type = this.#types.get(tape, record.get(FIELD.op_type));
    if (type === 'STREAM_METADATA') {
      const producer = this.#parsed(record.get(FIELD.producer));
      if (isObject(producer)) this.producer = [producer.name, producer.version].join(' ').trim();
      return undefined;
    }
    if (type === 'OBJECT_METADATA') {
      const known = this.#table();
      if (known?.wanted) known.describe(this.#parsed(record.get(FIELD.columns)));
      return undefined;
    }
    const stamp = this.#stamp();
    if (!stamp && type !== 'DDL') throw new RecordFault('A record lacks "pos", or an "op_ts" that is a time');
    const marker =
      record.get(FIELD.transInd) || record.get(FIELD.trans_ind) || record.get(FIELD.txind) || record.get(FIELD.tx_ind);
    return { stamp, boundary: tape.kind(marker) > NULL ? this.#boundaries.get(tape, marker) : undefined };
  }

  #stamp(): Stamp | undefined {
    const [tape, record] = [this.#tape, this.#record];
    const pos = tape.optional(record.get(FIELD.pos));
    const time = this.#times.read(tape, record.get(FIELD.op_ts));
    if (!pos || time === null) return undefined;
    this.#lastPos = pos;
    const add = (seed: number, token: Token) => digest(tape.view, tape.start(token), tape.end(token), seed);
    const table = add(0, record.get(FIELD.qual_table) || record.get(FIELD.table));
    const sum = add(add(table, record.get(FIELD.before)), record.get(FIELD.after));
    const xid = tape.optional(record.get(FIELD.xid)) || undefined;
    return { pos, time, xid, csn: tape.optional(record.get(FIELD.csn)) || undefined, digest: sum };
  }

  #table(): StreamTable | undefined {
    const name = this.#record.get(FIELD.qual_table) || this.#record.get(FIELD.table);
    const named = this.#tape.isString(name) && this.#tape.end(name) > this.#tape.start(name);
    return named ? this.#tableNames.get(this.#tape, name) : undefined;
  }

  #named(text: string): StreamTable {
    const name = parseTableName(text);
    const key = JSON.stringify([name.catalog, name.schema, name.name]);
    const known = this.#tables.get(key) ?? new StreamTable(name, this.#settings);
    this.#tables.set(key, known);
    return known;
  }

  /** The members of `ddl` are not published, so the statement is the one that reads as DDL. */
  #statement(): string {
    const token = this.#record.get(FIELD.ddl);
    const ddl = this.#parsed(token);
    const texts = isObject(ddl) ? Object.values(ddl).filter((value) => typeof value === 'string') : [];
    const statements = texts.filter((text) => /^\s*(create|alter|drop|truncate|rename|comment)\s/i.test(text));
    return statements.sort((a, b) => b.length - a.length)[0] ?? this.#tape.optional(token) ?? '';
  }

  #parsed(token: Token): unknown {
    return this.#tape.kind(token) === OBJECT ? JSON.parse(this.#tape.text(token)) : undefined;
  }

  #raw(): Buffer {
    return this.#message.subarray(this.#tape.start(ROOT), this.#tape.end(ROOT));
  }

  #place(): string {
    return this.#lastPos ? `${this.#settings.stream}, after pos ${this.#lastPos}` : this.#settings.stream;
  }

  #broken(message: string): FirnError {
    return dataStreamError('DATASTREAM_PROTOCOL', message, { place: this.#place() });
  }
}
