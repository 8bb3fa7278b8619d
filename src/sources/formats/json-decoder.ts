import { isUtf8 } from 'node:buffer';
import { FirnError } from '../../core/error.ts';
import type { BadRecord } from '../../core/event.ts';
import { ConnectSchemas } from './connect-schema.ts';
import { DebeziumJson } from './debezium.ts';
import { JsonSyntaxFault, RecordFault, SAVE_AS_UTF8 } from './fault.ts';
import { GoldenGateJson } from './goldengate.ts';
import { MemberNames, Members } from './members.ts';
import {
  Decoded,
  type DecoderSettings,
  ENVELOPE,
  ENVELOPE_NAMES,
  placeOfRecord,
  type RecordContext,
} from './record.ts';
import { NONE, NULL, OBJECT, ROOT, Tape, type Token } from './tape.ts';

/** The `status` of Debezium's transaction records. */
const MARKERS = new Map<string, Decoded['boundary']>([
  ['BEGIN', 'first'],
  ['END', 'last'],
]);

/** Decodes GoldenGate and Debezium JSON, telling them apart record by record. It keeps each table's definition. */
export class JsonDecoder {
  readonly tape = new Tape();
  /** The formats met so far. */
  readonly formats = new Set<'GoldenGate JSON' | 'Debezium JSON'>();
  readonly #record = new Members(new MemberNames(ENVELOPE_NAMES));
  readonly #schemas = new ConnectSchemas();
  readonly #goldenGate: GoldenGateJson;
  readonly #debezium: DebeziumJson;

  constructor(settings: DecoderSettings) {
    this.#goldenGate = new GoldenGateJson(settings);
    this.#debezium = new DebeziumJson(settings);
  }

  /** Decodes a message that holds one record. An empty message is a tombstone. */
  decode(message: Buffer, context: RecordContext): Decoded {
    if (message.length === 0) return new Decoded();
    try {
      const end = this.tape.space(this.tape.parse(message, 0, message.length));
      if (end < message.length) throw new JsonSyntaxFault('more follows its end', end, false);
    } catch (fault) {
      if (!(fault instanceof RecordFault)) throw fault;
      return refused(new Decoded(), fault, message, context);
    }
    return this.decodeTape(context);
  }

  /** Decodes the record that `tape` has just parsed. A file reader parses first, to find where the record ends. */
  decodeTape(context: RecordContext): Decoded {
    const decoded = new Decoded();
    try {
      this.#dispatch(context, decoded);
      return decoded;
    } catch (fault) {
      if (!(fault instanceof RecordFault)) throw fault;
      return refused(decoded, fault, this.#raw(), context);
    }
  }

  /** Makes the decoder give its state entries again. Call it after discarding decoded records. */
  resendStateEntries(): void {
    this.#goldenGate.resendStateEntries();
  }

  #raw(): Buffer {
    return this.tape.bytes.subarray(this.tape.start(ROOT), this.tape.end(ROOT));
  }

  #dispatch(context: RecordContext, into: Decoded): void {
    const { tape } = this;
    if (tape.wide && !isUtf8(this.#raw())) throw new RecordFault('The record is not UTF-8', undefined, SAVE_AS_UTF8);
    const record = this.#record.load(tape, ROOT);
    let body = ROOT;
    let schema = NONE;
    if (record.get(ENVELOPE.payload) && !record.get(ENVELOPE.op) && !record.get(ENVELOPE.op_type)) {
      body = record.get(ENVELOPE.payload);
      schema = record.get(ENVELOPE.schema);
      record.load(tape, body);
    }
    if (tape.kind(body) === NULL) return;

    if (record.get(ENVELOPE.op_type)) {
      this.formats.add('GoldenGate JSON');
      this.#goldenGate.decode(tape, record, context.schema ?? this.#schemas.get(tape, schema), context, into);
    } else if (record.get(ENVELOPE.op)) {
      this.formats.add('Debezium JSON');
      this.#debezium.change(tape, record, context.schema ?? this.#schemas.get(tape, schema), context, into);
    } else if (record.get(ENVELOPE.id) && MARKERS.has(tape.text(record.get(ENVELOPE.status)))) {
      into.boundary = MARKERS.get(tape.text(record.get(ENVELOPE.status)));
    } else if (record.get(ENVELOPE.source) && (record.get(ENVELOPE.ddl) || record.get(ENVELOPE.tableChanges))) {
      this.#debezium.schemaChange(tape, record, context, into);
    } else if (!this.#isHeartbeat(body)) {
      throw new RecordFault(
        'The record is not a change: it has neither "op_type", as GoldenGate writes, nor "op", as Debezium does',
        undefined,
        'Write whole change records. A row that a transform such as ExtractNewRecordState has flattened is not one.',
      );
    }
  }

  #isHeartbeat(body: Token): boolean {
    const { tape } = this;
    const time = this.#record.get(ENVELOPE.ts_ms);
    return tape.kind(body) === OBJECT && time === tape.first(body) && tape.next(time) === tape.next(body);
  }
}

export function badRecordOf(fault: RecordFault, raw: Buffer, context: RecordContext): BadRecord {
  const error = new FirnError(fault.kind, fault.message, { place: placeOfRecord(context), fix: fault.fix });
  return { kind: 'badRecord', error, raw: raw.toString(isUtf8(raw) ? 'utf8' : 'hex') };
}

function refused(decoded: Decoded, fault: RecordFault, raw: Buffer, context: RecordContext): Decoded {
  decoded.event = { ...badRecordOf(fault, raw, context), table: decoded.table };
  return decoded;
}
