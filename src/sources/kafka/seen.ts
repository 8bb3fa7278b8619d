import { qualifiedName, type SourceName } from '../../core/table.ts';
import { digestOf } from '../formats/digest.ts';
import type { Decoded } from '../formats/record.ts';
import { Repeats, type Verdict } from './repeats.ts';

/** A history's number is its table's times this, plus the digest of a key, or `ANY_ROW`. */
const TABLE = 2 ** 31;
const ANY_ROW = 2 ** 30;

/** GoldenGate's `pos`, or Debezium's place in the log. */
export function sequenceOf(record: Decoded): number | undefined {
  return record.pos > 0 ? record.pos : record.sequence;
}

/** The records that a partition has brought lately. It decides which history each belongs to. */
export class Seen {
  readonly #repeats: Repeats;
  readonly #tables = new Map<string, number>();
  #last: { readonly name: SourceName; readonly first: number } | undefined;

  constructor(capacity: number) {
    this.#repeats = new Repeats(capacity);
  }

  judge(key: Buffer | null, record: Decoded, producer: string | undefined): Verdict {
    const { event, table } = record;
    if (!event || event.kind === 'ddl' || !table) return 'new';
    const [first, sequence, isGoldenGate] = [this.#firstOf(table), sequenceOf(record), record.pos > 0];
    // Debezium's message key is a row's. GoldenGate's may be anything, so its records have one history for each table.
    const row = key?.length && !isGoldenGate ? digestOf(key) : ANY_ROW;
    if (record.operation === 'truncate') this.#repeats.forgetRange(first, first + TABLE);
    else if (sequence === undefined) for (const each of [row, ANY_ROW]) this.#repeats.forget(first + each);
    else {
      const isLoose = row === ANY_ROW && !isGoldenGate;
      const mayHaveTwin = !record.alone && !('after' in event && event.table.key?.length);
      const time = record.transaction?.time ?? 0;
      return this.#repeats.judge(first + row, {
        time,
        sequence,
        digest: record.digest,
        isLoose,
        mayHaveTwin,
        producer,
      });
    }
    return 'new';
  }

  #firstOf(name: SourceName): number {
    if (this.#last?.name !== name) {
      const text = qualifiedName(name);
      const first = this.#tables.get(text) ?? this.#tables.size * TABLE;
      this.#tables.set(text, first);
      this.#last = { name, first };
    }
    return this.#last.first;
  }
}
