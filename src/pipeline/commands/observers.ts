import type { Transaction } from '../../core/event.ts';
import type { Observer } from '../../core/task.ts';
import type { Transform } from '../../core/transform.ts';

/**
 * How many transaction ids are remembered. A transaction can be in the source's log before a query sees it, but each
 * such one holds a connection open, so there are never many.
 */
const REMEMBERED_IDS = 4096;

/** Shows the events that go by to whoever watches, on both sides of the mapping. */
export class Observers {
  readonly #observers = new Set<Observer>();
  /** A ring of the latest transactions' ids. */
  readonly #recentIds: string[] = [];
  #transactions = 0;

  readonly beforeMapping: Transform = {
    open: (_, emit) => {
      let transaction: Transaction | undefined;
      return (event) => {
        if ('after' in event && event.transaction !== transaction) {
          transaction = event.transaction;
          if (transaction.id !== undefined) this.#recentIds[this.#transactions++ % REMEMBERED_IDS] = transaction.id;
        }
        if (this.#observers.size > 0) for (const observer of this.#observers) observer.read(event);
        emit(event);
      };
    },
  };

  readonly afterMapping: Transform = {
    open: (_, emit) => (event) => {
      if (this.#observers.size > 0 && event.kind !== 'commit')
        for (const observer of this.#observers) observer.mapped(event);
      emit(event);
    },
  };

  /** Returns the ids of the transactions that came last before. */
  add(observer: Observer): string[] {
    this.#observers.add(observer);
    return [...this.#recentIds];
  }

  remove(observer: Observer): void {
    this.#observers.delete(observer);
  }
}
