import type { Change, Transaction } from '../../../core/event.ts';
import { asBuffer, type Job } from '../../../core/workers.ts';
import type { DescribedTable, SettledDebeziumTable } from '../../formats/debezium.ts';
import { DecodedRecord, type RecordContext, type RecordSettings } from '../../formats/record.ts';
import type { Predecoded } from './predecoded.ts';

export interface DebeziumInput extends Pick<RecordSettings, 'placeholder' | 'schemaless'> {
  /** Any part of a file. It may begin and end in the middle of a record. */
  readonly bytes: Uint8Array;
  readonly tables: readonly SettledDebeziumTable[];
}

export interface PredecodedChange {
  /** Offsets in the chunk. */
  readonly start: number;
  readonly end: number;
  readonly tailDigest: number;
  /** An index into the input's tables. */
  readonly table: number;
  readonly kind: Change['kind'];
  /** The sizes of its images. One that it does not have is empty. */
  readonly beforeBytes: number;
  readonly afterBytes: number;
  readonly envelope: Omit<DecodedRecord, 'event' | 'table' | 'schema' | 'stateEntry'>;
}

export interface DebeziumChanges {
  readonly changes: readonly PredecodedChange[];
  /** Those of all the changes, one after another. */
  readonly images: Uint8Array;
}

export const predecodeDebeziumJob: Job<DebeziumInput, DebeziumChanges> = {
  name: 'trail.predecodeDebezium',
  // The decoder is many modules, which a thread that only encodes copies has no use for.
  run: async (input) => (await import('./debezium-predecoder.ts')).predecodeDebezium(asBuffer(input.bytes), input),
};

export class PredecodedDebezium implements Predecoded {
  readonly #tables: readonly DescribedTable[];
  readonly #changes: readonly PredecodedChange[];
  readonly #images: Buffer;
  #index = 0;
  /** Where the current change's images begin. */
  #imageStart = 0;

  constructor(tables: readonly DescribedTable[], { changes, images }: DebeziumChanges) {
    this.#tables = tables;
    this.#changes = changes;
    this.#images = asBuffer(images);
  }

  seek(start: number): boolean {
    for (; this.#index < this.#changes.length && this.#change.start < start; this.#index++)
      this.#imageStart += this.#change.beforeBytes + this.#change.afterBytes;
    return this.#changes[this.#index]?.start === start && this.#table.settled.columns.isCurrent;
  }

  get length(): number {
    return this.#change.end - this.#change.start;
  }

  get tailDigest(): number {
    return this.#change.tailDigest;
  }

  record({ file, offset }: RecordContext): DecodedRecord {
    const { kind, beforeBytes, afterBytes, envelope } = this.#change;
    const { settled, schema } = this.#table;
    const record = Object.assign(new DecodedRecord(), envelope);
    record.table = settled.columns.name;
    record.schema = schema;
    record.event = {
      kind,
      table: settled.columns.table,
      before: this.#image(this.#imageStart, beforeBytes),
      after: this.#image(this.#imageStart + beforeBytes, afterBytes),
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
    return this.#changes[this.#index] as PredecodedChange;
  }

  get #table(): DescribedTable {
    return this.#tables[this.#change.table] as DescribedTable;
  }

  #image(start: number, bytes: number): Buffer | null {
    return bytes > 0 ? this.#images.subarray(start, start + bytes) : null;
  }
}
