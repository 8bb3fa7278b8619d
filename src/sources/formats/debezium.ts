import type { Change, Transaction } from '../../core/event.ts';
import { cellsOf, type Image, imageOf } from '../../core/image.ts';
import { qualifiedName, type SourceName, type Table } from '../../core/table.ts';
import type { RowSchema } from './connect-schema.ts';
import { digest } from './digest.ts';
import { RecordFault } from './fault.ts';
import { ABSENT, INTEGER, type JsonIndex, type JsonToken, NULL } from './json-index.ts';
import { KnownTable } from './known-table.ts';
import { idsOf, MemberNames, Members } from './members.ts';
import { Placeholder } from './placeholder.ts';
import { type DecodedRecord, type DecoderSettings, ENVELOPE, placeOfRecord, type RecordContext } from './record.ts';
import { type RowTokens, RowWriter, rowTokensOf } from './row.ts';

const OPERATIONS = new Map<string, Change['kind']>([
  ['r', 'read'],
  ['c', 'insert'],
  ['u', 'update'],
  ['d', 'delete'],
  ['t', 'truncate'],
]);

// biome-ignore format: names, then times, then places in the log
const SOURCE_NAMES = [
  'connector', 'db', 'schema', 'table',
  'ts_ms', 'ts_us',
  'txId', 'gtid', 'lsn', 'scn', 'commit_scn', 'commit_lsn', 'change_lsn', 'event_serial_no', 'file', 'pos', 'row', 'rs_id', 'ssn',
] as const;
const SOURCE = idsOf(SOURCE_NAMES);
/** The members that identify a change, and stay the same when it is sent again. PostgreSQL's `sequence` does not. */
const IDENTITY = (['table', ...SOURCE_NAMES.slice(SOURCE.txId)] as const).map((name) => SOURCE[name]);

/** What Debezium puts in a NOT NULL column that PostgreSQL left out of an old row. */
const DUMMY = /^(|0|0\.0+|false|AA==|\[\]|\{\}|1970-01-01T00:00:00(\.0+)?Z|00:00:00Z|0{8}(-0{4}){3}-0{12})$/;

/** Decodes Debezium's change and schema-change records. */
export class DebeziumJson {
  readonly #settings: DecoderSettings;
  readonly #placeholder: Placeholder;
  readonly #writer = new RowWriter();
  readonly #source = new Members(new MemberNames(SOURCE_NAMES));
  readonly #block = new Members(new MemberNames(['id', 'total_order']));
  readonly #tables = new Map<string, KnownTable>();
  readonly #warned = new Set<KnownTable>();

  constructor(settings: DecoderSettings) {
    this.#settings = settings;
    this.#placeholder = new Placeholder(settings.placeholder);
  }

  change(
    json: JsonIndex,
    record: Members,
    schema: RowSchema | undefined,
    context: RecordContext,
    into: DecodedRecord,
  ): void {
    const op = json.text(record.get(ENVELOPE.op));
    const source = this.#source.load(json, record.get(ENVELOPE.source));
    const transaction = this.#transaction(json, record);
    into.transaction = transaction;
    // A whole snapshot shares one transaction id, and need not be applied in one piece.
    if (op !== 'r') into.group = transaction.id;
    // A message that an application wrote to PostgreSQL's log belongs to no table.
    if (op === 'm') return;
    const name = this.#name(json) ?? context.table ?? nameOfSchema(schema);
    if (!name) throw new RecordFault('The record has no member "source.table" that names its table');
    const known = this.#table(name);
    into.table = known.name;
    let kind = OPERATIONS.get(op);
    if (!kind) throw new RecordFault(`op is ${JSON.stringify(op.slice(0, 40))}, not one of r, c, u, d, t`);
    into.operation = kind;
    if (!known.wanted) return;

    const [beforeRow, afterRow] = [record.get(ENVELOPE.before), record.get(ENVELOPE.after)];
    this.#placeholder.mark(json, beforeRow);
    const incomplete = this.#placeholder.mark(json, afterRow);
    const connector = json.optional(source.get(SOURCE.connector));
    const pairing = () => `${qualifiedName(name)} ${json.text(source.get(SOURCE.lsn) || source.get(SOURCE.scn))}`;
    // A key change arrives as a delete and a create. No real insert holds a placeholder, so this create needs the
    // deleted row's values.
    const held = context.heldDelete;
    const joins = kind === 'insert' && incomplete && held?.pairing === pairing() && held.group === into.group;
    if (joins) kind = 'update';

    const rows = rowTokensOf(json, kind, beforeRow, afterRow, known.keys ? undefined : context.keys);
    if (rows.before && connector === 'postgresql') this.#hideDummies(json, rows, known, context);
    const binding = known.binder(schema).load(json, rows);
    const { table } = binding;
    const before = joins ? beforeAs(table, held.event as Change) : this.#writer.before(json, binding, rows);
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
      tokens: undefined,
    };
    into.joined = joins;
    into.orphaned = kind === 'insert' && incomplete;
    if (this.#settings.stamps && op !== 'r') this.#setIdentity(json, record, into);
    // COPY logs a page of rows at one LSN. Any other change has its own.
    into.alone = connector === 'postgresql' && op !== 'c';
    if (kind === 'delete' && connector !== 'mysql' && connector !== 'mariadb') into.pairing = pairing();
  }

  schemaChange(json: JsonIndex, record: Members, context: RecordContext, into: DecodedRecord): void {
    this.#source.load(json, record.get(ENVELOPE.source));
    into.transaction = this.#transaction(json, record);
    const statement = json.optional(record.get(ENVELOPE.ddl)) ?? '';
    into.event = { kind: 'ddl', statement, object: this.#name(json) ?? null, place: placeOfRecord(context) };
  }

  /** `transaction.id` comes last: PostgreSQL's ends in an LSN, which differs from one record to the next. */
  #transaction(json: JsonIndex, record: Members): Transaction {
    const text = (id: number) => json.optional(this.#source.get(id)) || undefined;
    const count = (token: JsonToken) => (json.kind(token) === INTEGER ? Number(json.text(token)) : 0);
    const millis = () => count(this.#source.get(SOURCE.ts_ms)) || count(record.get(ENVELOPE.ts_ms));
    const time = count(this.#source.get(SOURCE.ts_us)) || millis() * 1000;
    const csn = text(SOURCE.commit_scn) ?? text(SOURCE.commit_lsn) ?? text(SOURCE.gtid);
    const block = this.#block.load(json, record.get(ENVELOPE.transaction));
    const id = text(SOURCE.txId) ?? csn ?? json.optional(block.get(0));
    return { time: time > 0 && Number.isSafeInteger(time) ? time : null, id, csn };
  }

  /** Sets the log position and the digest by which a duplicate of the record is recognised. */
  #setIdentity(json: JsonIndex, record: Members, into: DecodedRecord): void {
    const source = this.#source;
    const text = (id: number) => json.optional(source.get(id));
    const place = text(SOURCE.lsn) ?? text(SOURCE.pos) ?? text(SOURCE.scn) ?? text(SOURCE.change_lsn);
    if (place === undefined) return;
    const file = Number(/\d+$/.exec(text(SOURCE.file) ?? '')?.[0] ?? 0);
    into.sequence = /^\d{1,20}$/.test(place) ? file * 2 ** 32 + Number(place) : 0;
    const add = (sum: number, token: JsonToken) => digest(json.view, json.start(token), json.end(token), sum);
    const members = [
      record.get(ENVELOPE.op),
      record.get(ENVELOPE.before),
      record.get(ENVELOPE.after),
      this.#block.get(1),
    ];
    into.digest = IDENTITY.reduce((sum, id) => add(sum, source.get(id)), members.reduce(add, 0));
  }

  #name(json: JsonIndex): SourceName | undefined {
    const text = (id: number) => json.optional(this.#source.get(id)) || undefined;
    const [database, schema, name] = [text(SOURCE.db), text(SOURCE.schema), text(SOURCE.table)];
    if (name === undefined) return undefined;
    if (schema && database) return { catalog: database, schema, name };
    return schema || database ? { schema: schema ?? database, name } : { name };
  }

  #table(name: SourceName): KnownTable {
    const key = `${name.catalog}\0${name.schema}\0${name.name}`;
    let known = this.#tables.get(key);
    if (!known) {
      known = new KnownTable(name, this.#settings, { wholeRows: true });
      this.#tables.set(key, known);
    }
    return known;
  }

  /**
   * Under the default replica identity PostgreSQL logs only the key of an old row, and Debezium pads the rest with
   * nulls, zeros and empty strings. They are missing values, which only the key can tell from real ones.
   */
  #hideDummies(json: JsonIndex, { before, keys: given }: RowTokens, known: KnownTable, context: RecordContext): void {
    const keys = (known.keys ?? given)?.map((key) => key.toLowerCase());
    if (keys ? keys.length === 0 : this.#warned.has(known)) return;
    const others: JsonToken[] = [];
    for (let member = json.first(before); member < json.next(before); member = json.next(member)) {
      if (!keys?.includes(json.name(member).toLowerCase())) others.push(member);
    }
    const isDummy = (token: JsonToken) =>
      json.kind(token) === NULL || (json.end(token) - json.start(token) < 40 && DUMMY.test(json.text(token)));
    if (keys) {
      if (others.every(isDummy)) for (const token of others) json.setKind(token, ABSENT);
    } else if (others.some(isDummy)) {
      this.#warned.add(known);
      const { schema, name } = known.name;
      this.#settings.log.warn(
        { place: placeOfRecord(context), fix: `Set firn.table.${schema}.${name}.keys.` },
        `No key is declared for ${qualifiedName(known.name)}, and without REPLICA IDENTITY FULL its old rows hold only the key`,
      );
    }
  }
}

/** A schema is named after its topic: `prefix.schema.table.Envelope`. */
function nameOfSchema(schema: RowSchema | undefined): SourceName | undefined {
  const [, owner, name] = /^.+\.([^.]+)\.([^.]+)\.Envelope$/.exec(schema?.name?.slice(0, 1024) ?? '') ?? [];
  return name === undefined ? undefined : { schema: owner, name };
}

/** A delete's image, in the columns of a definition that may be newer. */
function beforeAs(table: Table, deleted: Change): Image | null {
  if (table === deleted.table || !deleted.before) return deleted.before;
  const cells = cellsOf(deleted.before);
  return imageOf(table.columns.map(({ name }) => cells[deleted.table.columns.findIndex((old) => old.name === name)]));
}
