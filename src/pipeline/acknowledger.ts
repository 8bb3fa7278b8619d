import type { Position, StateEntry } from '../core/event.ts';
import type { ReadRequest, Source } from '../core/source.ts';

/** Decides when the source is told that it may forget its log up to a position. */
export interface Acknowledger {
  /** A read begins. Returns any state entries of its own, which are to commit with the read's first transaction. */
  begin(request: ReadRequest): Promise<readonly StateEntry[]>;
  /** The target has committed up to here. */
  committed(position: Position): Promise<void>;
}

/** Tells the source as soon as the target has committed. */
export function immediateAcknowledger(source: Source): Acknowledger {
  return { begin: async () => [], committed: (position) => source.acknowledge(position) };
}
