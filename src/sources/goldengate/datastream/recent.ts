import type { Micros } from '../../../core/event.ts';
import type { Stamp } from '../../formats/datastream.ts';

const GENERATION = 25_000;

/** The positions of the latest records, in bounded memory, for a server that steps back within a connection. */
export class Recent {
  #young = new Map<string, number>();
  #old = new Map<string, number>();
  #horizon: Micros | undefined;
  #nextHorizon: Micros | undefined;

  add({ pos, digest, time }: Stamp): void {
    this.#horizon ??= time;
    this.#young.set(pos, digest);
    if (this.#young.size < GENERATION) return;
    [this.#old, this.#young] = [this.#young, new Map()];
    [this.#horizon, this.#nextHorizon] = [this.#nextHorizon ?? this.#horizon, time];
  }

  digestAt(pos: string): number | undefined {
    return this.#young.get(pos) ?? this.#old.get(pos);
  }

  /** Whether a record of this time would be remembered, had it been read. */
  covers(time: Micros): boolean {
    return this.#horizon !== undefined && time > this.#horizon;
  }
}
