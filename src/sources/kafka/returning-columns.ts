import { type Change, placeOf, type SourceEvent, type State } from '../../core/event.ts';
import { qualifiedName, type Table } from '../../core/table.ts';
import { kafkaError } from './errors.ts';

interface ColumnHistory {
  readonly present: readonly string[];
  readonly gone: readonly string[];
}

const NO_EVENTS: readonly SourceEvent[] = [];

/**
 * Finds a column that was dropped and added again, in one partition of a topic that has several. The partitions reach
 * the two changes at different times, so there is no moment at which the old values could be cleared.
 */
export class ReturningColumns {
  readonly #partition: string;
  readonly #state: State;
  readonly #histories = new Map<string, ColumnHistory>();
  #lastTable: Table | undefined;

  constructor(partition: string, state: State) {
    this.#partition = partition;
    this.#state = state;
  }

  /** The events to put before a change, in its transaction. */
  eventsBefore(change: Change): readonly SourceEvent[] {
    const { table } = change;
    if (table === this.#lastTable || !table.interleaved || table.shape !== 'declared' || !change.after)
      return NO_EVENTS;
    this.#lastTable = table;
    const name = qualifiedName(table);
    const key = `kafka:columns:${this.#partition}:${name}`;
    const old: ColumnHistory =
      this.#histories.get(key) ?? JSON.parse(this.#state.get(key) ?? '{"present":[],"gone":[]}');
    const present = table.columns.map((column) => column.name);
    const history = { present, gone: [...old.gone, ...old.present].filter((column) => !present.includes(column)) };
    this.#histories.set(key, history);
    if (JSON.stringify(history) === JSON.stringify(old)) return NO_EVENTS;

    const entry = { kind: 'state', key, value: JSON.stringify(history) } as const;
    const returned = present.find((column) => old.gone.includes(column));
    if (returned === undefined) return [entry];
    const message = `The column ${returned} of ${name} is back after it was dropped, and its topic has several partitions`;
    const fix =
      'Go on once with firn.onBadRecord=record, and have the connector take an incremental snapshot of the table.';
    const error = kafkaError('KAFKA_UNORDERED', message, { place: placeOf(change), fix });
    return [entry, { kind: 'badRecord', error, raw: JSON.stringify({ returned }), table }];
  }
}
