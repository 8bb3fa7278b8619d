import type { SourceEvent, State } from './event.ts';

export type Emit = (event: SourceEvent) => void;

/** One step that events take between the source and a batch. */
export interface Transform {
  /** Begins one read. The function that it returns emits any number of events for each one that it is given. */
  open(state: State, emit: Emit): Emit;
}

/** The steps as one, the first of them first. */
export function chain(transforms: readonly Transform[]): Transform {
  return { open: (state, emit) => transforms.reduceRight((next, transform) => transform.open(state, next), emit) };
}
