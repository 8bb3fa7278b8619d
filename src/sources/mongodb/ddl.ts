import type { SourceEvent, Transaction } from '../../core/event.ts';
import { type MongoCatalog, type Name, namespaceOf } from './catalog.ts';
import { type ChangeEvent, describeDdl } from './change-event.ts';
import { type MongoCollection, type MongoCollections, refOf } from './collections.ts';

/** After these, a poll of the catalog says whether the collection must be copied. */
const POLLED = ['create', 'modify', 'shardCollection', 'reshardCollection', 'refineCollectionShardKey'];

/** An event at its place in the stream. */
export interface LoggedDdl {
  readonly event: ChangeEvent;
  readonly transaction: Transaction;
  readonly place: string;
}

/** Follows what happens to whole collections. Dropping a database drops each of its collections first. */
export class DdlTracker {
  readonly #collections: MongoCollections;
  readonly #catalog: MongoCatalog;

  constructor(collections: MongoCollections, catalog: MongoCatalog) {
    this.#collections = collections;
    this.#catalog = catalog;
  }

  follow({ event, transaction, place }: LoggedDdl, events: SourceEvent[]): void {
    const { operation, uuid, to } = event;
    if (operation !== 'drop' && operation !== 'rename' && !POLLED.includes(operation)) return;
    const newNames = to || operation === 'drop' ? this.#collections.renames.follow(event, events) : [];
    const selected = [event, ...newNames].filter((name) => this.#catalog.selects(name));
    for (const name of selected) this.#collections.noteDdl(name);
    if (!to) for (const name of newNames) this.#applyInheritedRules(name);
    const subject = [event, to].find((name) => name && this.#catalog.selects(name));
    if (subject) {
      const { schema, name } = subject;
      events.push({ kind: 'ddl', statement: describeDdl(event), object: { schema, name }, place });
    }
    const tracked = this.#collections.named(event);
    if (to) this.#rename(tracked, uuid, to, transaction, events);
    else if (tracked && operation === 'drop') this.#drop(tracked, transaction, events);
    else if (operation === 'reshardCollection') tracked?.requireSnapshot('it was resharded');
  }

  #applyInheritedRules(name: Name): void {
    const tracked = this.#collections.named(name);
    if (tracked && tracked.encoder.rules?.digest !== this.#collections.renames.rulesOf(name))
      tracked.requireSnapshot('the rules for fields of a collection that it may have been apply to it');
  }

  #drop(tracked: MongoCollection, transaction: Transaction, events: SourceEvent[]): void {
    this.#collections.remove(tracked, events);
    if (this.#catalog.selects(tracked.definition)) this.#collections.markDropped(refOf(tracked.definition));
    events.push({ kind: 'drop', table: tracked.table, transaction });
  }

  #rename(
    tracked: MongoCollection | undefined,
    uuid: string | undefined,
    to: Name,
    transaction: Transaction,
    events: SourceEvent[],
  ): void {
    const replaced = this.#collections.named(to);
    // Each shard may report the rename.
    if (!tracked && replaced?.isFollowing && replaced.definition.uuid === uuid) return;
    replaced?.requireSnapshot('another collection took its name');
    if (!tracked) return;
    const { definition, encoder } = tracked;
    if (replaced) {
      this.#drop(tracked, transaction, events);
    } else if (!this.#catalog.selects(to)) {
      // It stays tracked, so that no other collection gets its id, and with it its target table.
      tracked.requireSnapshot(`it was renamed to ${namespaceOf(to)}`);
      if (this.#catalog.selects(definition))
        this.#collections.markDropped(refOf(definition), `it was renamed to ${namespaceOf(to)}`);
    } else {
      if (tracked.spool) tracked.requireSnapshot('it was renamed while it was being copied');
      tracked.redefine({ ...definition, ...to, formerNames: this.#collections.renames.formerNamesOf(to) });
      if (tracked.encoder.rules?.digest !== encoder.rules?.digest)
        tracked.requireSnapshot('other rules for fields apply to its new name');
      events.push({ kind: 'define', table: tracked.table, transaction });
      this.#collections.reindex();
    }
  }
}
