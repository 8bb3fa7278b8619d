import type { State } from '../core/event.ts';
import type { Mapping, Selection } from '../core/source.ts';
import type { Emit } from '../core/transform.ts';

/** A mapping that can give way to another between two reads, as when SIGHUP brings a new list of tables. */
export class ReplaceableMapping implements Mapping {
  /** The source keeps this one object, so it takes on each mapping's functions. */
  readonly selection: Selection;
  #current: Mapping;
  #next: Mapping | undefined;

  constructor(first: Mapping) {
    this.#current = first;
    this.selection = { ...first.selection };
  }

  /** That of the mapping which the next read will use. */
  get protection(): Mapping['protection'] {
    return (this.#next ?? this.#current).protection;
  }

  /** Takes effect when the next read begins. */
  replace(next: Mapping): void {
    this.#next = next;
  }

  open(state: State, emit: Emit): Emit {
    this.#current = this.#next ?? this.#current;
    Object.assign(this.selection, this.#current.selection);
    return this.#current.open(state, emit);
  }
}
