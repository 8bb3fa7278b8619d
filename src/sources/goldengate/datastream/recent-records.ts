import type { Micros } from '../../../core/event.ts';
import type { RecordIdentity } from './decoder.ts';

const GENERATION = 25_000;

/**
 * Remembers the latest records, to detect a server that sends some again. To bound memory it keeps two generations, and
 * drops the older one when the newer is full.
 */
export class RecentRecords {
  #newer = new Map<string, number>();
  #older = new Map<string, number>();
  #horizon: Micros | undefined;
  #nextHorizon: Micros | undefined;

  add({ pos, digest, time }: RecordIdentity): void {
    this.#horizon ??= time;
    this.#newer.set(pos, digest);
    if (this.#newer.size < GENERATION) return;
    [this.#older, this.#newer] = [this.#newer, new Map()];
    [this.#horizon, this.#nextHorizon] = [this.#nextHorizon ?? this.#horizon, time];
  }

  digestAt(pos: string): number | undefined {
    return this.#newer.get(pos) ?? this.#older.get(pos);
  }

  /** Whether a record of this time would be remembered, had it been read. */
  covers(time: Micros): boolean {
    return this.#horizon !== undefined && time > this.#horizon;
  }
}
