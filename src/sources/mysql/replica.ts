import type { SourceEvent } from '../../core/event.ts';
import type { Selection } from '../../core/source.ts';
import type { Table } from '../../core/table.ts';
import type { EventSpool, TableBound } from '../database/event-spool.ts';
import { type Definition, type Noted, STATE_PREFIX, tableOf } from './definition.ts';

/** One table on its way to the target. */
export class Replica {
  definition: Definition;
  table: Table;
  /** Why it has stopped following the stream. */
  stale: string | undefined;
  /** While it is being copied: where its events wait. */
  holding: EventSpool | undefined;
  /** The requests for a copy that the latest one answers. See `CopyRequests.now`. */
  answered = 0;
  readonly #selection: Selection;
  readonly #onChange: (replica: Replica) => void;
  #note: string | undefined;

  /** `onChange` is called whenever `save` may have something to add. */
  constructor(definition: Definition, selection: Selection, onChange: (replica: Replica) => void) {
    this.definition = definition;
    this.table = tableOf(definition, selection);
    this.#selection = selection;
    this.#onChange = onChange;
  }

  /** Freezes it if the rules have changed since the note was made. */
  restore(noted: Noted): void {
    this.stale = noted.stale;
    this.#note = this.#noteNow();
    if (noted.mapping !== this.#selection.fingerprint?.(this.table)) this.freeze('its mapping changed');
    this.#requireRead(noted.unread);
  }

  /** Returns whether the later stages would see a change. They cache by identity, so otherwise `table` is kept. */
  set(definition: Definition): boolean {
    const [before, table] = [this.table, tableOf(definition, this.#selection)];
    this.definition = definition;
    this.#onChange(this);
    if (JSON.stringify(table) === JSON.stringify(before)) return false;
    this.table = table;
    this.#requireRead(before.unread?.map(({ id }) => id) ?? []);
    return true;
  }

  /** Stops following, and gives up any copy under way. */
  freeze(reason: string): void {
    this.stale ??= reason;
    this.holding?.discard();
    if (this.holding) this.answered = 0;
    this.holding = undefined;
    this.#onChange(this);
  }

  /** Follows the stream from a snapshot: into `spool` while the copy is read, and then with none. */
  hold(spool: EventSpool | undefined): void {
    this.stale = undefined;
    this.holding = spool;
    this.#onChange(this);
  }

  send(event: TableBound, events: SourceEvent[]): void {
    (this.holding ?? events).push(event);
  }

  /** The note must commit with the first change that the target misses, so that a crash cannot hide the hole. */
  save(events: SourceEvent[]): void {
    const value = this.#noteNow();
    if (value !== this.#note) events.push({ kind: 'state', key: STATE_PREFIX + this.definition.id, value });
    this.#note = value;
  }

  #noteNow(): string {
    const noted: Noted = {
      ...this.definition,
      stale: this.holding ? 'its copy has not been finished' : this.stale,
      mapping: this.#selection.fingerprint?.(this.table),
      unread: this.table.unread?.map(({ id }) => id) ?? [],
    };
    return JSON.stringify(noted);
  }

  #requireRead(unread: readonly string[]): void {
    const column = this.table.columns.find(({ id = '' }) => unread.includes(id));
    if (column) this.freeze(`its column ${column.name} is no longer left out`);
  }
}
