import type { Clock } from '../../core/clock.ts';
import type { Micros, SourceEvent, StateEntry } from '../../core/event.ts';
import type { PartitionPosition, PositionWriter } from './position.ts';

/**
 * The target stores a position only along with changes. If a partition brings only heartbeats, or changes that the
 * mapping drops, its stored offset would fall behind until retention deleted the records there. So an offset that has
 * moved is stored after this long in any case.
 */
const FORCE_COMMIT_MS = 6 * 3_600_000;

/** The events that a read will yield next, from all its partitions. */
export class EventQueue {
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

  commit(partition: string, progress: PartitionPosition, time: Micros | null): void {
    if (this.#state.length > 0) this.add(this.#state.splice(0));
    this.#unstoredSince ??= this.#clock.now();
    this.#events.push({ kind: 'commit', position: this.#positions.move(partition, progress), time });
  }

  /** Empties the queue. `betweenTransactions` says that no transaction is partly sent, so a commit may be added. */
  take(betweenTransactions: boolean): SourceEvent[] {
    if (
      betweenTransactions &&
      this.#unstoredSince !== undefined &&
      this.#clock.now() - this.#unstoredSince > FORCE_COMMIT_MS
    ) {
      this.#unstoredSince = undefined;
      this.#events.push({ kind: 'commit', position: this.#positions.position, time: null, urgent: true });
    }
    const events = this.#events;
    this.#events = [];
    return events;
  }
}
