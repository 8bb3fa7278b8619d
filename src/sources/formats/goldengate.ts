import { isAscii } from 'node:buffer';
import { reshapedTables } from '../../core/ddl.ts';
import type { Transaction } from '../../core/event.ts';
import { qualifiedName, type SourceName } from '../../core/table.ts';
import { CommitTimes } from './commit-time.ts';
import type { RowSchema } from './connect-schema.ts';
import { ddlEvent } from './ddl/statement.ts';
import { digest } from './digest.ts';
import { RecordFault } from './fault.ts';
import { type JsonIndex, type JsonToken, NULL, OBJECT, STRING } from './json-index.ts';
import { KnownTable } from './known-table.ts';
import { ByteCache, type Members } from './members.ts';
import { type DecodedRecord, type DecoderSettings, ENVELOPE, placeOfRecord, type RecordContext } from './record.ts';
import { RowWriter, rowTokensOf } from './row.ts';
import { parseTableName } from './table-name.ts';

const OPERATIONS = spellings<'insert' | 'update' | 'delete' | 'truncate' | 'ddl'>({
  insert: ['I', 'INSERT'],
  update: ['U', 'UPDATE'],
  delete: ['D', 'DELETE'],
  truncate: ['T', 'TRUNCATE'],
  ddl: ['DDL'],
});

export const BOUNDARIES = spellings<NonNullable<DecodedRecord['boundary']>>({
  first: ['0', 'B', 'BEGIN', 'FIRST'],
  middle: ['1', 'M', 'MIDDLE'],
  last: ['2', 'E', 'END', 'LAST'],
  only: ['3', 'W', 'WHOLE', 'ONLY'],
});

/** The names under which GoldenGate lists a transaction's id and its CSN among a record's tokens. */
const XID_TOKEN = '6';
const CSN_TOKEN = 'L';

/** Decodes the records of GoldenGate's JSON formatter. */
export class GoldenGateJson {
  readonly #settings: DecoderSettings;
  readonly #times: CommitTimes;
  readonly #writer = new RowWriter();
  readonly #tables = new Map<string, KnownTable>();
  readonly #storedAsKeyless = new Set<KnownTable>();
  readonly #tableNames = new ByteCache(65_536, (json, token) => this.#table(parseTableName(json.text(token))));
  readonly #operations = new ByteCache(64, (json, token) => lookUp(OPERATIONS, 'op_type', json.text(token)));
  readonly #boundaries = new ByteCache(64, (json, token) => lookUp(BOUNDARIES, 'txind', json.text(token)));
  readonly #keys = new ByteCache(65_536, keysOf);
  #warnedOfTime = false;

  constructor(settings: DecoderSettings) {
    this.#settings = settings;
    this.#times = new CommitTimes(settings.timeZone);
  }

  decode(
    json: JsonIndex,
    record: Members,
    schema: RowSchema | undefined,
    context: RecordContext,
    into: DecodedRecord,
  ): void {
    const tokens = tokensOf(json, record.get(ENVELOPE.tokens));
    const transaction = this.#readHeader(json, record, tokens, context, into);

    const name = record.get(ENVELOPE.table);
    const known = json.isString(name) ? this.#tableNames.get(json, name) : context.table && this.#table(context.table);
    into.table = known?.name;
    let kind = this.#operations.get(json, record.get(ENVELOPE.op_type));
    if (kind === 'ddl') {
      const statement = json.optional(record.get(ENVELOPE.ddl)) ?? '';
      const ddl = ddlEvent({ statement, object: known?.name ?? null, place: placeOfRecord(context), transaction });
      for (const table of reshapedTables(ddl.actions).map((name) => this.#table(name)))
        table.forgetColumns(this.#storedAsKeyless.has(table));
      // A truncate stays a change, as a topic orders and deduplicates changes only.
      if (!known?.wanted || !ddl.actions?.some((action) => action.kind === 'truncate' && action.table === known.name)) {
        into.event = ddl;
        return;
      }
      kind = 'truncate';
    }
    if (!known) throw new RecordFault('The record has no member "table" that names its table');
    into.operation = kind;
    if (!known.wanted) return;

    const keyList = record.get(ENVELOPE.primary_keys);
    const keys = json.kind(keyList) > NULL ? this.#keys.get(json, keyList) : context.keys;
    const rows = rowTokensOf(json, kind, record.get(ENVELOPE.before), record.get(ENVELOPE.after), keys);
    const binding = known.binder(schema).load(json, rows);
    const { table } = binding;
    const before = this.#writer.before(json, binding, rows);
    const after = this.#writer.after(json, binding, rows);
    const { file, offset } = context;
    into.event = {
      kind,
      table,
      before,
      after,
      transaction,
      file,
      offset,
      invalidValues: this.#writer.invalidValues,
      invalidBefore: this.#writer.invalidBefore,
      tokens,
    };
    // Store that the table has no real key. After a restart the first record may be a delete, which cannot show that.
    if (table.key?.length === 0 && keys?.length && !this.#storedAsKeyless.has(known)) {
      this.#storedAsKeyless.add(known);
      into.stateEntry = { kind: 'state', key: keylessStateKey(known.name), value: 'true' };
    }
    // A table that was all key has gained a column outside the key, so the key is real.
    if (table.key?.length && table.key.length < table.columns.length && this.#storedAsKeyless.delete(known)) {
      into.stateEntry = { kind: 'state', key: keylessStateKey(known.name), value: null };
    }
  }

  /** Whether the record names a table that is not replicated. A name outside ASCII may be misread, so it does not count. */
  isLeftOut(json: JsonIndex, record: Members): boolean {
    const name = record.get(ENVELOPE.table);
    if (!json.isString(name) || !isAscii(json.bytes.subarray(json.start(name), json.end(name)))) return false;
    return !this.#tableNames.get(json, name).wanted;
  }

  /** Sets the record's transaction, its place in that transaction, and what identifies a duplicate of it. */
  #readHeader(
    json: JsonIndex,
    record: Members,
    tokens: Map<string, string> | undefined,
    context: RecordContext,
    into: DecodedRecord,
  ): Transaction {
    const xid = json.optional(record.get(ENVELOPE.xid)) || undefined;
    const csn = json.optional(record.get(ENVELOPE.csn)) || undefined;
    const time = this.#time(json, record.get(ENVELOPE.op_ts), context);
    const transaction = { time, id: xid ?? tokens?.get(XID_TOKEN), csn: csn ?? tokens?.get(CSN_TOKEN) };
    into.transaction = transaction;
    into.group = xid ?? csn;
    const boundary = record.get(ENVELOPE.txind) || record.get(ENVELOPE.transInd);
    if (json.kind(boundary) > NULL) into.boundary = this.#boundaries.get(json, boundary);
    into.pos = posOf(json, record.get(ENVELOPE.pos));
    if (into.pos > 0) into.digest = digestOfRecord(json, record, time);
    return transaction;
  }

  resendStateEntries(): void {
    this.#storedAsKeyless.clear();
  }

  #table(name: SourceName): KnownTable {
    const key = JSON.stringify([name.catalog, name.schema, name.name]);
    const traits = { wholeRows: false, keyless: this.#settings.state?.has(keylessStateKey(name)) };
    const known = this.#tables.get(key) ?? new KnownTable(name, this.#settings, traits);
    if (traits.keyless && !this.#tables.has(key)) this.#storedAsKeyless.add(known);
    this.#tables.set(key, known);
    return known;
  }

  #time(json: JsonIndex, token: JsonToken, context: RecordContext): number | null {
    if (json.kind(token) <= NULL) return null;
    const time = this.#times.read(json, token);
    if (time === null && !this.#warnedOfTime) {
      this.#warnedOfTime = true;
      const message = 'op_ts is not written as YYYY-MM-DD HH:MM:SS, so commit times and lag are unknown';
      this.#settings.log.warn({ place: placeOfRecord(context) }, message);
    }
    return time;
  }
}

function keylessStateKey(table: SourceName): string {
  return `goldengate:keyless:${qualifiedName(table)}`;
}

export function spellings<T extends string>(lists: Record<T, string[]>): Map<string, T> {
  return new Map(Object.entries<string[]>(lists).flatMap(([value, list]) => list.map((text) => [text, value as T])));
}

export function lookUp<T>(values: Map<string, T>, member: string, text: string): T {
  const value = values.get(text.toUpperCase());
  if (value !== undefined) return value;
  throw new RecordFault(
    `${member} is ${JSON.stringify(text.slice(0, 40))}, not one of ${[...values.keys()].join(', ')}`,
  );
}

export function keysOf(json: JsonIndex, token: JsonToken): readonly string[] {
  const keys: unknown = json.isString(token) ? undefined : JSON.parse(json.text(token));
  if (Array.isArray(keys) && keys.every((key) => typeof key === 'string')) return [...new Set(keys)];
  throw new RecordFault('primary_keys is not a list of column names');
}

export function tokensOf(json: JsonIndex, object: JsonToken): Map<string, string> | undefined {
  if (json.kind(object) !== OBJECT) return undefined;
  const tokens = new Map<string, string>();
  for (let member = json.first(object); member < json.next(object); member = json.next(member)) {
    if (json.kind(member) !== NULL) tokens.set(json.name(member), json.text(member));
  }
  return tokens;
}

/** Ten digits of file sequence and ten of offset. Rounding keeps their order, and the digest tells equal ones apart. */
function posOf(json: JsonIndex, token: JsonToken): number {
  if (json.kind(token) !== STRING || json.end(token) - json.start(token) !== 20) return 0;
  let pos = 0;
  for (let at = json.start(token), end = at + 20; at < end; at++) {
    const digit = (json.bytes[at] as number) - 0x30;
    if (digit < 0 || digit > 9) return 0;
    pos = pos * 10 + digit;
  }
  return pos;
}

/** `current_ts` is left out: it is the time of writing, which differs in a repeat. */
function digestOfRecord(json: JsonIndex, record: Members, time: number | null): number {
  let sum = (time ?? 0) ^ (json.bytes[json.start(record.get(ENVELOPE.op_type))] as number);
  sum = digestOfValue(json, record.get(ENVELOPE.table), sum);
  sum = digestOfValue(json, record.get(ENVELOPE.before), sum);
  return digestOfValue(json, record.get(ENVELOPE.after), sum);
}

function digestOfValue(json: JsonIndex, token: JsonToken, seed: number): number {
  return digest(json.view, json.start(token), json.end(token), seed);
}
