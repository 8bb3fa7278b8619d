import type { SourceEvent } from '../../core/event.ts';
import type { Survey } from './catalog.ts';
import { type Lsn, lsnOf } from './position.ts';
import { prune, requirePublication } from './publication.ts';
import type { Roster } from './roster.ts';
import type { Scope } from './scope.ts';
import { readSlot, type Slot } from './slot.ts';

/**
 * DDL that no write follows sends nothing down the stream, so the catalog is compared on a timer. A survey takes effect
 * only once the stream has delivered all that was committed before it.
 */
export class Surveyor {
  /** As of the last survey. */
  slot: Slot | undefined;
  readonly #scope: Scope;
  readonly #roster: Roster;
  readonly #interval: number;
  #nextAt = 0;
  #pending: { readonly survey: Survey; readonly outline: string; readonly mark: Lsn } | undefined;
  /** Of the last survey that settled everything. */
  #settled: string | undefined;

  constructor(scope: Scope, roster: Roster, interval: number) {
    this.#scope = scope;
    this.#roster = roster;
    this.#interval = interval;
  }

  get idle(): boolean {
    return !this.#pending && !this.#roster.unsettled;
  }

  /** Call it between transactions, with the stream at `reached`. */
  async advance(reached: Lsn, events: SourceEvent[]): Promise<void> {
    if (Date.now() >= this.#nextAt || (this.#roster.unsettled && !this.#pending)) await this.#survey();
    if (!this.#pending || this.#pending.mark > reached) return;
    const { survey, outline } = this.#pending;
    this.#pending = undefined;
    const whole = await this.#roster.settle(survey, events);
    const pruned = this.#scope.dryRun || (await prune(this.#scope.catalog, survey, true));
    this.#settled = whole && pruned ? outline : undefined;
    this.#scope.bell.ring();
  }

  async #survey(): Promise<void> {
    const { catalog, server, dryRun } = this.#scope;
    const roster = this.#roster;
    const isNeeded = roster.unsettled && !this.#pending;
    if (isNeeded) roster.unsettled = false;
    const survey = await catalog.surveyAll(roster.replicas.keys());
    roster.latest = survey;
    this.slot = await readSlot(catalog.session, server.slot);
    this.#nextAt = Date.now() + this.#interval;
    if (!dryRun) {
      requirePublication(server.publication, survey);
      await prune(catalog, survey, false);
    }
    const outline = JSON.stringify([survey.publication, [...survey.tables.values()], survey.types]);
    if (this.#pending || (!isNeeded && outline === this.#settled)) return;
    this.#pending = { survey, outline, mark: await this.#mark() };
  }

  /** A commit of firn's own comes after every earlier one, and flushes them: the flush LSN misses asynchronous ones. */
  async #mark(): Promise<Lsn> {
    const mark = this.#scope.dryRun ? 'pg_current_wal_flush_lsn()' : "pg_logical_emit_message(true, 'firn', '')";
    return lsnOf((await this.#scope.catalog.session.row(`SELECT ${mark} AS lsn`)).lsn);
  }
}
