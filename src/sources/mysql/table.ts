import type { SourceEvent } from '../../core/event.ts';
import type { Selection } from '../../core/source.ts';
import type { Table } from '../../core/table.ts';
import type { EventSpool, TableBound } from '../database/event-spool.ts';
import {
  SNAPSHOT_REASONS,
  type TableEntry,
  type TableListener,
  type TableRef,
  TrackedTable,
} from '../database/table-state.ts';
import { type MysqlDefinition, STATE_PREFIX, type StoredDefinition, tableOf } from './definition.ts';
import { type Name, sqlName } from './names.ts';

export function refOf({ schema, name }: Name): TableRef {
  return { key: sqlName({ schema, name }), schema, name };
}

/** A replicated table, with its definition at the stream's position. */
export class MysqlTable extends TrackedTable<EventSpool> {
  definition: MysqlDefinition;
  table: Table;
  readonly #selection: Selection;

  constructor(definition: MysqlDefinition, listener: TableListener, selection: Selection, snapshotReason?: string) {
    super(listener, snapshotReason);
    this.definition = definition;
    this.table = tableOf(definition, selection);
    this.#selection = selection;
  }

  /** It needs a snapshot if the mapping or the selection of columns has changed since it was stored. */
  static restore(stored: StoredDefinition, listener: TableListener, selection: Selection): MysqlTable {
    const { stale, mapping, unread, cascades, hasFollowed, mayCompare, unconfirmed, unconfirmedParts, ...definition } =
      stored;
    const tracked = new MysqlTable(definition, listener, selection, stale);
    tracked.restoreDoubt({ hasFollowed, mayCompare, unconfirmed, unconfirmedParts });
    tracked.markSaved();
    if (mapping !== selection.fingerprint?.(tracked.table)) tracked.requireSnapshot(SNAPSHOT_REASONS.remapped);
    if (cascades) tracked.requireSnapshot('its rows lack what foreign keys have done to them');
    tracked.#checkStillUnread(unread);
    return tracked;
  }

  get key(): string {
    return sqlName(this.definition);
  }

  entry(): TableEntry {
    const stored: StoredDefinition = {
      ...this.definition,
      stale: this.reason,
      ...this.storedDoubt,
      mapping: this.#selection.fingerprint?.(this.table),
      unread: unreadIds(this.table),
    };
    return { key: STATE_PREFIX + this.definition.id, value: JSON.stringify(stored) };
  }

  /** Returns whether the later stages would see a change. They cache by identity, so otherwise `table` is kept. */
  redefine(definition: MysqlDefinition): boolean {
    const before = this.table;
    const table: Table = { ...tableOf(definition, this.#selection), ...(this.doubt && { doubted: true }) };
    this.definition = definition;
    this.definitionChanged();
    if (JSON.stringify(table) === JSON.stringify(before)) return false;
    this.table = table;
    this.#checkStillUnread(unreadIds(before));
    return true;
  }

  /** Adds an event to `events`, or to the spool while the table is being copied. */
  send(event: TableBound, events: SourceEvent[]): void {
    (this.spool ?? events).push(event);
  }

  protected doubtChanged(): void {
    this.redefine(this.definition);
  }

  /** The target's rows lack the columns with these ids, so only a copy can bring one of them in. */
  #checkStillUnread(unread: readonly string[]): void {
    const column = this.table.columns.find(({ id = '' }) => unread.includes(id));
    if (column) this.requireSnapshot(`its column ${column.name} is no longer left out`);
  }
}

function unreadIds(table: Table): string[] {
  return table.unread?.map(({ id }) => id) ?? [];
}
