import type { Change } from '../../../src/core/event.ts';
import { type Cell, cellsOf, type Image } from '../../../src/core/image.ts';
import { type Log, silentLog } from '../../../src/core/log.ts';
import type { Selection } from '../../../src/core/source.ts';
import { JsonDecoder } from '../../../src/sources/formats/json-decoder.ts';
import type { DecodedRecord, DecoderSettings, RecordContext } from '../../../src/sources/formats/record.ts';

export const EVERYTHING: Selection = { table: () => true, column: () => true };

export const KEYED_BY_ID: Selection = { ...EVERYTHING, keys: () => ['id'] };

export function warningsInto(warnings: string[]): Log {
  return { ...silentLog, warn: (_, message) => warnings.push(message) };
}

/** A row by column name, without its missing cells. */
function rowOf(change: Change, image: Image | null): Record<string, Cell> | null {
  if (!image) return null;
  const cells = cellsOf(image);
  const entries = change.table.columns.map(({ name }, index) => [name, cells[index]] as const);
  return Object.fromEntries(entries.filter(([, cell]) => cell !== undefined));
}

/** A decoder that takes records as objects, text or bytes. */
export class Records {
  readonly warnings: string[] = [];
  readonly #decoder: JsonDecoder;

  constructor(settings: Partial<DecoderSettings> = {}) {
    this.#decoder = new JsonDecoder({ selection: EVERYTHING, log: warningsInto(this.warnings), ...settings });
  }

  decode(record: unknown, context: Partial<RecordContext> = {}): DecodedRecord {
    const text = typeof record === 'string' || Buffer.isBuffer(record) ? record : JSON.stringify(record);
    return this.#decoder.decode(Buffer.from(text), { file: 'topic', offset: 7, ...context });
  }

  change(record: unknown, context?: Partial<RecordContext>) {
    const { event } = this.decode(record, context);
    if (event?.kind === 'badRecord') throw event.error;
    if (!event || event.kind === 'ddl') throw new Error('The record is not a change');
    const types = Object.fromEntries(event.table.columns.map(({ name, type }) => [name, type]));
    return { ...event, before: rowOf(event, event.before), after: rowOf(event, event.after), types };
  }

  /** Why the record is a bad one. */
  refusal(record: unknown): string | undefined {
    const { event } = this.decode(record);
    return event?.kind === 'badRecord' ? event.error.message : undefined;
  }
}

export function goldenGate(op: string, members: object = {}): object {
  return { table: 'APP.T', op_type: op, op_ts: '2024-01-01 00:00:00.000000', primary_keys: ['ID'], ...members };
}

export function debezium(op: string, before: object | null, after: object | null, source: object = {}): object {
  const origin = { connector: 'postgresql', db: 'shop', schema: 'public', table: 't', ts_ms: 1_700_000_000_000 };
  return { before, after, source: { ...origin, ...source }, op };
}

export function withSchema(fields: object[], payload: object): object {
  const rows = ['before', 'after'].map((field) => ({ type: 'struct', fields, optional: true, field }));
  return { schema: { type: 'struct', fields: rows, name: 'server.public.t.Envelope' }, payload };
}

export function lines(...records: unknown[]): string {
  return records.map((record) => `${JSON.stringify(record)}\n`).join('');
}
