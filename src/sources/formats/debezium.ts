import { reshapedTables } from '../../core/ddl.ts';
import type { Change } from '../../core/event.ts';
import { cellsOf, type Image, imageOf } from '../../core/image.ts';
import { qualifiedName, type SourceName, type Table } from '../../core/table.ts';
import type { RowSchema } from './connect-schema.ts';
import type { DdlDialect } from './ddl/dialect.ts';
import { ddlEvent } from './ddl/statement.ts';
import { DebeziumSource } from './debezium-source.ts';
import { digestOf } from './digest.ts';
import { RecordFault } from './fault.ts';
import type { SettledTable } from './inferred-columns.ts';
import type { JsonIndex } from './json-index.ts';
import { KnownTable } from './known-table.ts';
import type { Members } from './members.ts';
import { hidePadding } from './padding.ts';
import { Placeholder } from './placeholder.ts';
import { type DecodedRecord, type DecoderSettings, ENVELOPE, placeOfRecord, type RecordContext } from './record.ts';
import { RowWriter, rowTokensOf } from './row.ts';
import { SchemalessCheck } from './schemaless.ts';
import { isSameName } from './table-name.ts';

const OPERATIONS = new Map<string, Change['kind']>([
  ['r', 'read'],
  ['c', 'insert'],
  ['u', 'update'],
  ['d', 'delete'],
  ['t', 'truncate'],
]);

/** The connectors whose schema-change records hold a statement. */
const DIALECTS = new Map<string | undefined, DdlDialect>([
  ['mysql', 'mysql'],
  ['mariadb', 'mysql'],
  ['oracle', 'oracle'],
]);

export type DebeziumTable = Pick<KnownTable, 'name' | 'wanted' | 'keys' | 'binder' | 'forgetColumns' | 'settled'>;

/** Gives a table in place of one that the decoder would gather from its records. */
export type FixedTables = (name: SourceName) => DebeziumTable | undefined;

/** All that another thread needs to decode a table's changes as this one would, as plain data. */
export interface SettledDebeziumTable {
  readonly columns: SettledTable;
  readonly schemaText: string | undefined;
  readonly declaredKeys: readonly string[] | undefined;
  /** See `SchemalessCheck.entry`. */
  readonly textColumns: SchemalessCheck['entry'] | undefined;
}

export interface DescribedTable {
  readonly settled: SettledDebeziumTable;
  readonly schema: RowSchema | undefined;
}

/** Decodes Debezium's change and schema-change records. */
export class DebeziumJson {
  readonly #settings: DecoderSettings;
  readonly #placeholder: Placeholder;
  readonly #writer = new RowWriter();
  readonly #source = new DebeziumSource();
  readonly #tables = new Map<string, DebeziumTable>();
  readonly #schemalessChecks = new Map<DebeziumTable, SchemalessCheck>();
  readonly #fixedTables: FixedTables | undefined;
  #lastTable: DebeziumTable | undefined;

  constructor(settings: DecoderSettings, fixedTables?: FixedTables) {
    this.#fixedTables = fixedTables;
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
    const source = this.#source.load(json, record);
    const transaction = source.transaction();
    into.transaction = transaction;
    // A whole snapshot shares one transaction id, and need not be applied in one piece.
    if (op !== 'r') into.group = transaction.id;
    // A message that an application wrote to PostgreSQL's log belongs to no table.
    if (op === 'm') return;
    const name = source.tableName() ?? context.table ?? nameOfSchema(schema);
    if (!name) throw new RecordFault('The record has no member "source.table" that names its table');
    const known = this.#table(name);
    into.table = known.name;
    let kind = OPERATIONS.get(op);
    if (!kind) throw new RecordFault(`op is ${JSON.stringify(op.slice(0, 40))}, not one of r, c, u, d, t`);
    into.operation = kind;
    into.connectorName = source.text('name') ?? '';
    into.madeAt = source.madeAt();
    if (op === 'r') into.snapshot = source.snapshotRow();
    if (!known.wanted) return;

    const [beforeRow, afterRow] = [record.get(ENVELOPE.before), record.get(ENVELOPE.after)];
    this.#placeholder.mark(json, beforeRow);
    const incomplete = this.#placeholder.mark(json, afterRow);
    const connector = source.text('connector');
    const pairing = () => `${qualifiedName(name)} ${source.text('lsn') ?? source.text('scn')}`;
    // A key change arrives as a delete and a create. No real insert holds a placeholder, so this create needs the
    // deleted row's values.
    const held = context.heldDelete;
    const joins = kind === 'insert' && incomplete && held?.pairing === pairing() && held.group === into.group;
    if (joins) kind = 'update';

    const rows = rowTokensOf(json, kind, beforeRow, afterRow, known.keys ? undefined : context.keys);
    if (rows.before && connector === 'postgresql')
      hidePadding(json, rows, { schema, declaredKeys: known.keys, messageKeys: context.keys });
    if (op === 'r' && source.text('snapshot') === 'incremental' && !known.keys && !context.keys) throw needsKey(name);
    const binding = known.binder(schema).load(json, rows);
    if (!schema && this.#settings.schemaless !== 'plain')
      into.stateEntry = this.#schemalessCheck(known).check(json, binding);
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
      invalidBefore: joins ? invalidBeforeAs(table, held.event as Change) : this.#writer.invalidBefore,
      tokens: undefined,
    };
    into.joined = joins;
    into.orphaned = kind === 'insert' && incomplete;
    into.hasMessageKey = rows.keys !== undefined;
    into.schema = schema;
    if (schema) into.replacesNulls = source.replacesNulls();
    if (op !== 'r') this.#setIdentity(op, connector, into);
    if (kind === 'delete' && connector !== 'mysql' && connector !== 'mariadb') into.pairing = pairing();
  }

  schemaChange(json: JsonIndex, record: Members, context: RecordContext, into: DecodedRecord): void {
    const source = this.#source.load(json, record);
    const transaction = source.transaction();
    const statement = json.optional(record.get(ENVELOPE.ddl)) ?? '';
    const named = source.tableName();
    // A rename lists the new name and the old one.
    const object = named ? { ...named, name: named.name.replace(/,.*/s, '') } : null;
    const ddl = { statement, object, place: placeOfRecord(context) };
    const dialect = DIALECTS.get(source.text('connector'));
    into.transaction = transaction;
    into.connectorName = source.text('name') ?? '';
    // A snapshot describes each table with a DROP and a CREATE that the source never ran.
    if (!dialect || source.snapshotRow()) {
      into.event = { kind: 'ddl', ...ddl };
      return;
    }
    into.event = ddlEvent({ ...ddl, transaction, dialect });
    for (const table of reshapedTables(into.event.actions)) this.#table(table).forgetColumns();
    // Only the statement is compared, as it may come once for each table that it names.
    into.sequence = source.sequence();
    into.digest = digestOf(Buffer.from(statement));
  }

  tableOf(json: JsonIndex, record: Members): SourceName | undefined {
    return this.#source.load(json, record).tableName();
  }

  /** Undefined if the table's next record may have to be decoded here, as when a state entry must go with it. */
  describe(name: SourceName): DescribedTable | undefined {
    const known = this.#table(name);
    const [last, check] = [known.settled(), this.#schemalessChecks.get(known)];
    if (!last || check?.isStored === false) return undefined;
    const { columns, schema } = last;
    const settled = { columns, schemaText: schema?.text, declaredKeys: known.keys, textColumns: check?.entry };
    return { settled, schema };
  }

  resendStateEntries(): void {
    for (const check of this.#schemalessChecks.values()) check.resendStateEntry();
  }

  #schemalessCheck(table: DebeziumTable): SchemalessCheck {
    if (!this.#schemalessChecks.has(table))
      this.#schemalessChecks.set(table, new SchemalessCheck(table.name, this.#settings));
    return this.#schemalessChecks.get(table) as SchemalessCheck;
  }

  /** Sets what a repeat of the record is recognised by. */
  #setIdentity(op: string, connector: string | undefined, into: DecodedRecord): void {
    into.sequence = this.#source.sequence();
    if (into.sequence === undefined) return;
    into.digest = this.#source.digest();
    // COPY logs a page of rows at one LSN. Any other change of PostgreSQL's has its own.
    if (connector === 'postgresql') into.sharesPlace = op === 'c' ? 'often' : 'never';
  }

  #table(name: SourceName): DebeziumTable {
    if (this.#lastTable && isSameName(this.#lastTable.name, name)) return this.#lastTable;
    const key = `${name.catalog}\0${name.schema}\0${name.name}`;
    let known = this.#tables.get(key);
    if (!known) {
      known = this.#fixedTables?.(name) ?? new KnownTable(name, this.#settings, { wholeRows: true });
      this.#tables.set(key, known);
    }
    this.#lastTable = known;
    return known;
  }
}

function needsKey(table: SourceName): RecordFault {
  const message = `A row of an incremental snapshot must replace the one with its key, and no key of ${qualifiedName(table)} is known`;
  return new RecordFault(message, undefined, `Set firn.table.${table.schema}.${table.name}.keys.`);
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

function invalidBeforeAs(table: Table, deleted: Change): Change['invalidBefore'] {
  return deleted.invalidBefore?.flatMap((invalid) => {
    const column = table.columns.findIndex(({ name }) => name === deleted.table.columns[invalid.column]?.name);
    return column < 0 ? [] : [{ ...invalid, column }];
  });
}
