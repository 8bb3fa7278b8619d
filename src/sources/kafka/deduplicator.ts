import { qualifiedName, type SourceName } from '../../core/table.ts';
import { digestOf } from '../formats/digest.ts';
import type { DecodedRecord } from '../formats/record.ts';
import { ChangeHistory, type Classification } from './change-history.ts';

/** A history's key is its table's number times this, plus the digest of the message key or `ANY_ROW`. */
const KEYS_PER_TABLE = 2 ** 31;
const ANY_ROW = 2 ** 30;

/** GoldenGate's `pos`, or Debezium's place in the log. */
export function sequenceOf(record: DecodedRecord): number | undefined {
  return record.pos > 0 ? record.pos : record.sequence;
}

/** Finds the records of one partition that were sent twice. It picks the history that each is compared with. */
export class Deduplicator {
  readonly #history: ChangeHistory;
  readonly #tables = new Map<string, number>();
  #last: { readonly name: SourceName; readonly first: number } | undefined;

  constructor(capacity: number) {
    this.#history = new ChangeHistory(capacity);
  }

  classify(key: Buffer | null, record: DecodedRecord, producer: string | undefined): Classification {
    const { event, table } = record;
    if (!event || event.kind === 'ddl' || !table) return 'new';
    const first = this.#firstOf(table);
    if (record.operation === 'truncate') {
      this.#history.forgetRange(first, first + KEYS_PER_TABLE);
      return 'new';
    }
    // Debezium's message key identifies a row. GoldenGate's may be anything, so its records share a history per table.
    const isGoldenGate = record.pos > 0;
    const row = key?.length && !isGoldenGate ? digestOf(key) : ANY_ROW;
    const sequence = sequenceOf(record);
    if (sequence === undefined) {
      // A snapshot row has no place in the log. Changes that are sent again after it must be applied again.
      this.#history.forget(first + row);
      this.#history.forget(first + ANY_ROW);
      return 'new';
    }
    return this.#history.classify(first + row, {
      time: record.transaction?.time ?? 0,
      sequence,
      digest: record.digest,
      isKeyless: row === ANY_ROW && !isGoldenGate,
      mayHaveEqualRow: !record.alone && !('after' in event && event.table.key?.length),
      producer,
    });
  }

  /** The lowest history key of a table. */
  #firstOf(name: SourceName): number {
    if (this.#last?.name !== name) {
      const text = qualifiedName(name);
      const first = this.#tables.get(text) ?? this.#tables.size * KEYS_PER_TABLE;
      this.#tables.set(text, first);
      this.#last = { name, first };
    }
    return this.#last.first;
  }
}
