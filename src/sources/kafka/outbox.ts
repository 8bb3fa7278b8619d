import type { Clock } from '../../core/clock.ts';
import type { Micros, SourceEvent, StateEntry } from '../../core/event.ts';
import type { Mark, PositionWriter } from './position.ts';

/**
 * Offsets that pass only heartbeats, or changes that the mapping drops, would otherwise wait until retention overtook
 * them. A source cannot tell which those are, so any offset that has moved is stored after this long.
 */
const UNSTORED_MS = 6 * 3_600_000;

/** The events that a read will yield next, from all its partitions. */
export class Outbox {
  readonly #positions: PositionWriter;
  readonly #state: StateEntry[];
  readonly #clock: Clock;
  #events: SourceEvent[] = [];
  #unstoredSince: number | undefined;

  constructor(positions: PositionWriter, state: StateEntry[], clock: Clock) {
    this.#positions = positions;
    this.#state = state;
    this.#clock = clock;
  }

  add(events: readonly SourceEvent[]): void {
    for (const event of events) this.#events.push(event);
  }

  commit(partition: string, mark: Mark, time: Micros | null): void {
    if (this.#state.length > 0) this.add(this.#state.splice(0));
    this.#unstoredSince ??= this.#clock.now();
    this.#events.push({ kind: 'commit', position: this.#positions.move(partition, mark), time });
  }

  /** `atRest`: no transaction has been begun in what was taken so far. */
  take(atRest: boolean): SourceEvent[] {
    if (atRest && this.#unstoredSince !== undefined && this.#clock.now() - this.#unstoredSince > UNSTORED_MS) {
      this.#unstoredSince = undefined;
      this.#events.push({ kind: 'commit', position: this.#positions.position, time: null, urgent: true });
    }
    const events = this.#events;
    this.#events = [];
    return events;
  }
}
