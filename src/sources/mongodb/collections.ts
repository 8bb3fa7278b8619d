import type { SourceEvent, State } from '../../core/event.ts';
import type { Selection } from '../../core/source.ts';
import type { Table } from '../../core/table.ts';
import type { EventSpool, TableBound } from '../database/event-spool.ts';
import { TableRegistry } from '../database/table-registry.ts';
import { SNAPSHOT_REASONS, type TableEntry, type TableRef, TrackedTable } from '../database/table-state.ts';
import { type Listed, type Name, namespaceOf } from './catalog.ts';
import type { MongoContext } from './context.ts';
import {
  type Definition,
  define,
  STATE_PREFIX,
  type StoredDefinition,
  storedDefinitions,
  tableOf,
} from './definition.ts';
import { Renames } from './renames.ts';
import { RowEncoder, Writers } from './row-encoder.ts';

export function refOf({ schema, name }: Name): TableRef {
  return { key: namespaceOf({ schema, name }), schema, name };
}

/** A replicated collection, with its definition at the stream's position. */
export class MongoCollection extends TrackedTable<EventSpool> {
  definition: Definition;
  table: Table;
  encoder: RowEncoder;
  readonly #registry: MongoCollections;

  constructor(definition: Definition, registry: MongoCollections, snapshotReason?: string) {
    super(registry, snapshotReason);
    this.definition = definition;
    this.table = tableOf(definition);
    this.encoder = new RowEncoder(definition, registry.selection, registry.writers);
    this.#registry = registry;
  }

  /** It needs a snapshot if the mapping has changed since it was stored. */
  static restore(stored: StoredDefinition, registry: MongoCollections): MongoCollection {
    const { needsCopy, mapping, fields, hasFollowed, mayCompare, unconfirmed, ...definition } = stored;
    const tracked = new MongoCollection(definition, registry, needsCopy);
    tracked.restoreDoubt({ hasFollowed, mayCompare, unconfirmed });
    tracked.markSaved();
    if (mapping !== registry.selection.fingerprint?.(tracked.table) || fields !== tracked.encoder.rules?.digest)
      tracked.requireSnapshot(SNAPSHOT_REASONS.remapped);
    return tracked;
  }

  get key(): string {
    return namespaceOf(this.definition);
  }

  entry(): TableEntry {
    const stored: StoredDefinition = {
      ...this.definition,
      needsCopy: this.reason,
      ...this.storedDoubt,
      mapping: this.#registry.selection.fingerprint?.(this.table),
      fields: this.encoder.rules?.digest,
    };
    return { key: STATE_PREFIX + this.definition.id, value: JSON.stringify(stored) };
  }

  /** The later stages cache by identity, so `table` is kept unless they would see a change. */
  redefine(definition: Definition): void {
    const table: Table = { ...tableOf(definition), ...(this.doubt && { doubted: true }) };
    if (JSON.stringify(table) !== JSON.stringify(this.table)) this.table = table;
    this.definition = definition;
    this.encoder = new RowEncoder(definition, this.#registry.selection, this.#registry.writers);
    this.definitionChanged();
  }

  /** Adds an event to `events`, or to the spool while the collection is being copied. */
  send(event: TableBound, events: SourceEvent[]): void {
    if (!this.needsSnapshot) (this.spool ?? events).push(event);
  }

  protected doubtChanged(): void {
    this.redefine(this.definition);
  }
}

/** The replicated collections, keyed by the namespace that each has at the stream's position. */
export class MongoCollections extends TableRegistry<MongoCollection> {
  declare readonly selection: Selection;
  readonly writers = new Writers();
  readonly renames: Renames;
  /** The namespaces that the stream has shown DDL for since the last poll began. That poll may be wrong about them. */
  readonly altered = new Set<string>();

  constructor(context: MongoContext, state: State) {
    super(context, context.catalog.selection);
    this.renames = new Renames(context.catalog, context.watched, state);
    for (const stored of storedDefinitions(state)) {
      const tracked = this.add(MongoCollection.restore(stored, this));
      if (!context.catalog.selects(stored)) {
        tracked.requireSnapshot(SNAPSHOT_REASONS.deselected);
        this.markUnselected(refOf(stored));
      }
      // A collection that keeps old rows needs its backlog, and takes it during the copy.
      if (context.resyncs.has(tracked.key) && !this.selection.keepsOldRows?.(tracked.table))
        tracked.requireSnapshot(SNAPSHOT_REASONS.resync);
    }
  }

  named(name: Name): MongoCollection | undefined {
    return this.get(namespaceOf(name));
  }

  /** Takes the catalog's definition as that at the stream's position. A known name keeps its id, and so its target. */
  adopt(listed: Listed): MongoCollection {
    const known = this.named(listed);
    const definition = define(listed, known?.definition.id ?? this.newId(listed), this.renames.formerNamesOf(listed));
    const tracked = known ?? this.add(new MongoCollection(definition, this));
    tracked.redefine(definition);
    return tracked;
  }

  noteDdl(name: Name): void {
    this.altered.add(namespaceOf(name));
    this.snapshotQueue.delete(namespaceOf(name));
    this.requestPoll();
  }
}
