import { isAscii } from 'node:buffer';
import { reshapedTables } from '../../core/ddl.ts';
import type { Transaction } from '../../core/event.ts';
import { qualifiedName, type SourceName } from '../../core/table.ts';
import { CommitTimes } from './commit-time.ts';
import type { RowSchema } from './connect-schema.ts';
import { ddlEvent } from './ddl/statement.ts';
import { RecordFault } from './fault.ts';
import {
  BOUNDARIES,
  digestOfRecord,
  keysOf,
  lookUp,
  OPERATIONS,
  posOf,
  tokensOf,
  transactionOf,
} from './goldengate-members.ts';
import type { SettledTable } from './inferred-columns.ts';
import { type JsonIndex, type JsonToken, NULL } from './json-index.ts';
import { KnownTable } from './known-table.ts';
import { ByteCache, type Members } from './members.ts';
import { type DecodedRecord, type DecoderSettings, ENVELOPE, placeOfRecord, type RecordContext } from './record.ts';
import { RowWriter, rowTokensOf } from './row.ts';
import { parseTableName } from './table-name.ts';

/** Decodes the records of GoldenGate's JSON formatter. `Predecoder` must give the same for those that it takes. */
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

  /** Undefined if the table's next record may have to be decoded here, as when a state entry must go with it. */
  settled(name: SourceName): SettledTable | undefined {
    const known = this.#table(name);
    const { columns: settled, schema } = known.settled() ?? {};
    if (schema) return undefined;
    const isKeyless = settled?.table.key?.length === 0 && Boolean(settled.keys?.length);
    return isKeyless === this.#storedAsKeyless.has(known) ? settled : undefined;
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
    const transaction = transactionOf(time, xid, csn, tokens);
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
