import type { SourceEvent, State } from '../../core/event.ts';
import { qualifiedName } from '../../core/table.ts';
import type { LiveTable } from './catalog.ts';
import { type Definition, define, notedTables, STATE_PREFIX } from './definition.ts';
import { type Name, sqlName } from './names.ts';
import { Replica } from './replica.ts';
import type { Scope } from './scope.ts';

/** The replicated tables, by the names that they have at the stream's position. */
export class Roster {
  /** Something has happened that only a new survey can settle. */
  unsettled = true;
  /** Counts the statements that have changed tables. */
  statements = 0;
  /** Rises whenever a name may have come to mean another replica, or a replica has changed. */
  version = 0;
  /** Selected tables with no replica whose rows the log has shown. */
  readonly strangers = new Map<string, Name>();
  readonly #replicas = new Map<string, Replica>();
  /** The last statement that named a table, or a whole database, since `forgetTouches`. */
  readonly #touched = new Map<string, number>();
  readonly #unsaved = new Set<Replica>();
  readonly #scope: Scope;

  constructor(scope: Scope, state: State) {
    this.#scope = scope;
    for (const noted of notedTables(state)) {
      const { stale, mapping, unread, ...definition } = noted;
      const replica = this.#add(definition);
      replica.restore(noted);
      if (!scope.catalog.selects(noted)) replica.freeze('it was left out for a while');
      // A resync that is asked for before a read goes ahead of the backlog, which may be what cannot be applied.
      if (scope.requests.has(sqlName(noted))) replica.freeze('a resync was asked for');
    }
  }

  get all(): Replica[] {
    return [...this.#replicas.values()];
  }

  get(name: Name): Replica | undefined {
    return this.#replicas.get(sqlName(name));
  }

  /** Why a table should be copied now. */
  need(name: Name): string | undefined {
    const replica = this.get(name);
    if (replica?.holding) return undefined;
    if (this.#scope.requests.isNewer(sqlName(name), replica?.answered ?? 0)) return 'a resync was asked for';
    return replica ? replica.stale : 'it is new';
  }

  /** Takes the catalog's word for a table as of the stream's position. Its replica keeps its target table. */
  adopt(live: LiveTable): Replica {
    const known = this.get(live);
    // The same history must give the same id, as the target may have been told of it by a read that was cut short.
    let id = known?.definition.id ?? qualifiedName(live);
    while (!known && this.all.some(({ definition }) => definition.id === id)) id += '+';
    const definition = define(live, id, known?.definition);
    const replica = known ?? this.#add(definition);
    replica.set(definition);
    return replica;
  }

  /** Files replicas under the names of their definitions, once each has been given its new one. */
  refile(): void {
    const { all } = this;
    this.#replicas.clear();
    for (const replica of all) this.#replicas.set(sqlName(replica.definition), replica);
    this.version++;
  }

  remove(replica: Replica, events: SourceEvent[]): void {
    replica.freeze('it is gone');
    this.#replicas.delete(sqlName(replica.definition));
    this.#unsaved.delete(replica);
    events.push({ kind: 'state', key: STATE_PREFIX + replica.definition.id, value: null });
  }

  /** Call it at the end of every transaction. */
  save(events: SourceEvent[]): void {
    if (this.#unsaved.size === 0) return;
    for (const replica of this.#unsaved) replica.save(events);
    this.#unsaved.clear();
  }

  /** A statement has named a table. One with no name stands for its whole database. */
  touch(name: Name): void {
    this.#touched.set(sqlName(name), ++this.statements);
    this.strangers.delete(sqlName(name));
    this.unsettled = true;
  }

  isTouchedSince(name: Name, statements: number): boolean {
    return [name, { ...name, name: '' }].some((each) => (this.#touched.get(sqlName(each)) ?? 0) > statements);
  }

  forgetTouches(): void {
    this.#touched.clear();
  }

  #add(definition: Definition): Replica {
    const replica = new Replica(definition, this.#scope.catalog.selection, (changed) => {
      this.#unsaved.add(changed);
      this.version++;
      if (changed.stale) this.unsettled = true;
    });
    this.#replicas.set(sqlName(definition), replica);
    this.version++;
    return replica;
  }
}
