import type { SourceEvent } from '../../core/event.ts';
import type { ReadContext } from './context.ts';
import type { CatalogPoll, DatabaseDriver, OpenDatabase } from './driver.ts';

/**
 * The log does not show every new table or every DDL statement, so the catalog is read on a timer, and on request. A
 * poll takes effect only once the stream has delivered all that was committed before it.
 */
export class CatalogPoller<Pos> {
  readonly #context: ReadContext;
  readonly #driver: DatabaseDriver<Pos>;
  readonly #database: OpenDatabase<Pos>;
  readonly #interval: number;
  #nextPollAt = 0;
  /** The poll that the stream has yet to reach. */
  #pending: CatalogPoll<Pos> | undefined;

  constructor(context: ReadContext, driver: DatabaseDriver<Pos>, database: OpenDatabase<Pos>, interval: number) {
    this.#context = context;
    this.#driver = driver;
    this.#database = database;
    this.#interval = interval;
  }

  get isIdle(): boolean {
    return !this.#pending && !this.#database.tables.isPollRequested;
  }

  /** Call it between transactions. */
  async advance(events: SourceEvent[]): Promise<void> {
    await this.#pollIfDue();
    const poll = this.#pending;
    if (!poll || !this.#driver.reached(this.#database.stream.at, poll.at)) return;
    this.#pending = undefined;
    await poll.apply(events);
    this.#context.notifier.notify();
  }

  async #pollIfDue(): Promise<void> {
    const { clock } = this.#context;
    const { tables, catalog } = this.#database;
    const isTime = clock.now() >= this.#nextPollAt;
    const isRequested = tables.isPollRequested;
    if (!this.#pending && (isTime || isRequested)) {
      tables.clearPollRequest();
      this.#pending = await catalog.poll(isRequested);
    } else if (isTime && catalog.refresh) {
      await catalog.refresh();
    } else return;
    this.#nextPollAt = clock.now() + this.#interval;
  }
}
