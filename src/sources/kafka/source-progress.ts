import type { Micros } from '../../core/event.ts';
import { sequenceOf } from '../formats/deduplicator.ts';
import type { DecodedRecord } from '../formats/record.ts';

/** `ahead`: it is later than every change before it, so it is no repeat. `behind`: it committed before one of them. */
export type Recency = 'ahead' | 'level' | 'behind';

/** Follows how far a partition has come in the source's log, which a connector that restarts goes back in. */
export class SourceProgress {
  /** The latest commit time so far, or 0. */
  latestTime: Micros;
  /** The place in the log of the last change, if that was ahead. */
  #sequence: number | bigint | undefined;

  constructor(latestTime: Micros) {
    this.latestTime = latestTime;
  }

  advance(record: DecodedRecord): Recency {
    const time = record.transaction?.time ?? 0;
    const { latestTime } = this;
    this.latestTime = Math.max(latestTime, time);
    const sequence = sequenceOf(record);
    if (sequence === undefined) return 'level';
    const continues = time === latestTime && this.#sequence !== undefined && sequence >= this.#sequence;
    const isAhead = time > latestTime || continues;
    this.#sequence = isAhead ? sequence : undefined;
    if (isAhead) return 'ahead';
    return time < latestTime ? 'behind' : 'level';
  }
}
