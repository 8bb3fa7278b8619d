import type { Transaction } from '../../../core/event.ts';
import { asBuffer, type Job } from '../../../core/workers.ts';
import type { DescribedTable, SettledDebeziumTable } from '../../formats/debezium.ts';
import { DecodedRecord, type RecordContext, type RecordSettings } from '../../formats/record.ts';
import { ImageCursor, type PackedImages } from './packed-images.ts';
import type { Predecoded } from './predecoded.ts';

export interface DebeziumInput extends Pick<RecordSettings, 'placeholder' | 'schemaless'> {
  /** Any part of a file. It may begin and end in the middle of a record. */
  readonly bytes: Uint8Array;
  readonly tables: readonly SettledDebeziumTable[];
}

export interface PredecodedChange {
  /** Of its record, in bytes. */
  readonly length: number;
  readonly tailDigest: number;
  /** An index into the input's tables. */
  readonly table: number;
  readonly envelope: Omit<DecodedRecord, 'event' | 'table' | 'schema' | 'stateEntry'>;
}

export interface DebeziumChanges {
  readonly changes: readonly PredecodedChange[];
  readonly images: PackedImages;
}

export const predecodeDebeziumJob: Job<DebeziumInput, DebeziumChanges> = {
  name: 'trail.predecodeDebezium',
  // The decoder is many modules, which a thread that only encodes copies has no use for.
  run: async (input) => (await import('./debezium-predecoder.ts')).predecodeDebezium(asBuffer(input.bytes), input),
};

export class PredecodedDebezium implements Predecoded {
  readonly #tables: readonly DescribedTable[];
  readonly #changes: readonly PredecodedChange[];
  readonly #cursor: ImageCursor;

  constructor(tables: readonly DescribedTable[], { changes, images }: DebeziumChanges) {
    this.#tables = tables;
    this.#changes = changes;
    this.#cursor = new ImageCursor(images);
  }

  seek(start: number): boolean {
    return this.#cursor.seek(start) && this.#table.settled.columns.isCurrent;
  }

  get length(): number {
    return this.#change.length;
  }

  get tailDigest(): number {
    return this.#change.tailDigest;
  }

  record({ file, offset }: RecordContext): DecodedRecord {
    const { kind, before, after } = this.#cursor.images();
    const { envelope } = this.#change;
    const { settled, schema } = this.#table;
    const record = Object.assign(new DecodedRecord(), envelope);
    record.table = settled.columns.name;
    record.schema = schema;
    record.event = {
      kind,
      table: settled.columns.table,
      before,
      after,
      transaction: envelope.transaction as Transaction,
      file,
      offset,
      invalidValues: undefined,
      invalidBefore: undefined,
      tokens: undefined,
    };
    return record;
  }

  get #change(): PredecodedChange {
    return this.#changes[this.#cursor.index] as PredecodedChange;
  }

  get #table(): DescribedTable {
    return this.#tables[this.#change.table] as DescribedTable;
  }
}
