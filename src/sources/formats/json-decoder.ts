import { isUtf8 } from 'node:buffer';
import { FirnError } from '../../core/error.ts';
import type { BadRecord } from '../../core/event.ts';
import { type Selection, usesColumn } from '../../core/source.ts';
import type { SourceName } from '../../core/table.ts';
import { ConnectSchemas } from './connect-schema.ts';
import { ConnectorTracker } from './connector/tracker.ts';
import { DebeziumJson, type DescribedTable, type FixedTables } from './debezium.ts';
import { JsonSyntaxFault, RecordFault, SAVE_AS_UTF8 } from './fault.ts';
import { GoldenGateJson } from './goldengate.ts';
import type { SettledTable } from './inferred-columns.ts';
import { hideUnusedBytes } from './invalid-bytes.ts';
import { JsonIndex, type JsonToken, NONE, NULL, OBJECT, ROOT } from './json-index.ts';
import { MemberNames, Members } from './members.ts';
import { decodeNotification } from './notification.ts';
import {
  DecodedRecord,
  type DecoderSettings,
  ENVELOPE,
  ENVELOPE_NAMES,
  placeOfRecord,
  type RecordContext,
} from './record.ts';
import { parseTableName } from './table-name.ts';

/** The `status` of Debezium's transaction records. */
const MARKERS = new Map<string, DecodedRecord['boundary']>([
  ['BEGIN', 'first'],
  ['END', 'last'],
]);

/** Decodes GoldenGate and Debezium JSON, telling them apart record by record. It keeps each table's definition. */
export class JsonDecoder {
  readonly json = new JsonIndex();
  /** The formats met so far. */
  readonly formats = new Set<'GoldenGate JSON' | 'Debezium JSON'>();
  readonly tracker: ConnectorTracker;
  readonly #selection: Selection;
  readonly #record = new Members(new MemberNames(ENVELOPE_NAMES));
  readonly #schemas = new ConnectSchemas();
  readonly #goldenGate: GoldenGateJson;
  readonly #debezium: DebeziumJson;

  constructor(settings: DecoderSettings, debeziumTables?: FixedTables) {
    this.tracker = new ConnectorTracker(settings);
    this.#selection = settings.selection;
    this.#goldenGate = new GoldenGateJson(settings);
    this.#debezium = new DebeziumJson(settings, debeziumTables);
  }

  /** Decodes a message that holds one record. An empty message is a tombstone. */
  decode(message: Buffer, context: RecordContext): DecodedRecord {
    if (message.length === 0) return new DecodedRecord();
    try {
      const end = this.json.space(this.json.parse(message, 0, message.length));
      if (end < message.length) throw new JsonSyntaxFault('more follows its end', end, false);
    } catch (fault) {
      if (!(fault instanceof RecordFault)) throw fault;
      return refused(new DecodedRecord(), fault, message, context);
    }
    return this.decodeParsed(context);
  }

  /** Decodes the record that `json` has just parsed. A file reader parses first, to find where the record ends. */
  decodeParsed(context: RecordContext): DecodedRecord {
    const decoded = new DecodedRecord();
    try {
      this.#dispatch(context, decoded);
      return decoded;
    } catch (fault) {
      if (!(fault instanceof RecordFault)) throw fault;
      return refused(decoded, fault, this.#raw(), context);
    }
  }

  /** What a `Predecoder` needs to take the GoldenGate records of this table, if it may. */
  settled(name: SourceName): SettledTable | undefined {
    return this.#goldenGate.settled(name);
  }

  /** The same for Debezium's records. */
  describeDebezium(name: SourceName): DescribedTable | undefined {
    return this.#debezium.describe(name);
  }

  /** Makes the decoder give its state entries again. Call it after discarding decoded records. */
  resendStateEntries(): void {
    this.#goldenGate.resendStateEntries();
    this.#debezium.resendStateEntries();
  }

  /** Makes a bad record of the one that was decoded last. */
  refuse(decoded: DecodedRecord, fault: RecordFault, context: RecordContext): void {
    refused(decoded, fault, this.#raw(), context);
  }

  #raw(): Buffer {
    return this.json.bytes.subarray(this.json.start(ROOT), this.json.end(ROOT));
  }

  #dispatch(context: RecordContext, into: DecodedRecord): void {
    const { json } = this;
    const record = this.#record.load(json, ROOT);
    let body = ROOT;
    let schema = NONE;
    if (record.get(ENVELOPE.payload) && !record.get(ENVELOPE.op) && !record.get(ENVELOPE.op_type)) {
      body = record.get(ENVELOPE.payload);
      schema = record.get(ENVELOPE.schema);
      record.load(json, body);
    }
    if (json.wide && !isUtf8(this.#raw()) && !this.#hidesInvalidBytes())
      throw new RecordFault('The record is not UTF-8', undefined, SAVE_AS_UTF8);
    if (json.kind(body) === NULL) return;

    if (record.get(ENVELOPE.op_type)) {
      this.formats.add('GoldenGate JSON');
      this.#goldenGate.decode(json, record, context.schema ?? this.#schemas.get(json, schema), context, into);
    } else if (record.get(ENVELOPE.op)) {
      this.formats.add('Debezium JSON');
      this.#debezium.change(json, record, context.schema ?? this.#schemas.get(json, schema), context, into);
    } else if (record.get(ENVELOPE.id) && MARKERS.has(json.text(record.get(ENVELOPE.status)))) {
      into.boundary = MARKERS.get(json.text(record.get(ENVELOPE.status)));
    } else if (record.get(ENVELOPE.source) && (record.get(ENVELOPE.ddl) || record.get(ENVELOPE.tableChanges))) {
      this.#debezium.schemaChange(json, record, context, into);
    } else if (record.get(ENVELOPE.aggregate_type) && record.get(ENVELOPE.additional_data)) {
      decodeNotification(json.text(body), into);
    } else if (!this.#isHeartbeat(body)) {
      throw new RecordFault(
        'The record is not a change: it has neither "op_type", as GoldenGate writes, nor "op", as Debezium does',
        undefined,
        'Write whole change records. A row that a transform such as ExtractNewRecordState has flattened is not one.',
      );
    }
  }

  /** Whether all the bytes that are not UTF-8 are in columns or in a table that nothing reads. */
  #hidesInvalidBytes(): boolean {
    const [json, record, selection] = [this.json, this.#record, this.#selection];
    if (this.#goldenGate.isLeftOut(json, record)) return true;
    const stated = record.get(ENVELOPE.table);
    const table = json.isString(stated) ? parseTableName(json.text(stated)) : this.#debezium.tableOf(json, record);
    const isUsed = (column: string) => !table || (selection.table(table) && usesColumn(selection, table, column));
    return hideUnusedBytes(json, [record.get(ENVELOPE.before), record.get(ENVELOPE.after)], isUsed);
  }

  #isHeartbeat(body: JsonToken): boolean {
    const { json } = this;
    const time = this.#record.get(ENVELOPE.ts_ms);
    return json.kind(body) === OBJECT && time === json.first(body) && json.next(time) === json.next(body);
  }
}

export function badRecordOf(fault: RecordFault, raw: Buffer, context: RecordContext): BadRecord {
  const error = new FirnError(fault.kind, fault.message, { place: placeOfRecord(context), fix: fault.fix });
  return { kind: 'badRecord', error, raw: raw.toString(isUtf8(raw) ? 'utf8' : 'hex') };
}

function refused(decoded: DecodedRecord, fault: RecordFault, raw: Buffer, context: RecordContext): DecodedRecord {
  decoded.event = { ...badRecordOf(fault, raw, context), table: decoded.table };
  decoded.pairing = undefined;
  decoded.joined = false;
  return decoded;
}
