import type { SourceEvent, Transaction } from '../../core/event.ts';
import { qualifiedName } from '../../core/table.ts';
import type { QueryEvent } from './binlog/events.ts';
import type { Catalog } from './catalog.ts';
import type { Definition } from './definition.ts';
import { type Name, sqlName, workedOn } from './names.ts';
import type { Replica } from './replica.ts';
import type { Roster } from './roster.ts';
import { alter } from './sql/alter.ts';
import type { Move, TableStatement } from './sql/statement.ts';

/** A statement at its place in the log. */
export interface Occasion {
  readonly query: QueryEvent;
  readonly sql: string;
  readonly transaction: Transaction;
  readonly events: SourceEvent[];
}

/** The tables that a statement is about. One with no name stands for its whole database. */
export function namesIn(statement: TableStatement): readonly Name[] {
  if (statement.kind === 'dropDatabase') return [{ schema: statement.schema, name: '' }];
  if (statement.kind === 'rename') return statement.moves.flat();
  if ('tables' in statement) return statement.tables;
  return 'renamed' in statement && statement.renamed ? [statement.table, statement.renamed] : [statement.table];
}

/** Follows the log's DDL. Where it cannot be sure what became of a table, that table is copied again. */
export class Evolution {
  readonly #roster: Roster;
  readonly #catalog: Catalog;

  constructor(roster: Roster, catalog: Catalog) {
    this.#roster = roster;
    this.#catalog = catalog;
  }

  follow(statement: TableStatement, at: Occasion): void {
    const { query, transaction, events } = at;
    const names = namesIn(statement).map((name) => this.#catalog.fold(name));
    const named = (name: Name) =>
      name.name
        ? (this.#roster.get(name) ?? [])
        : this.#roster.all.filter((each) => each.definition.schema === name.schema);
    const replicas = [...new Set(names.flatMap(named))];
    const selected = names.filter((name) => this.#catalog.selects(name));
    const object = replicas[0]?.definition ?? (statement.kind === 'disturb' ? undefined : selected[0]);
    if (object) {
      const place = `${query.file}, offset ${query.offset}`;
      events.push({ kind: 'ddl', statement: at.sql, object: { schema: object.schema, name: object.name }, place });
    }
    if (statement.kind !== 'truncate')
      for (const name of names) if (!name.name || selected.includes(name)) this.#roster.touch(name);

    const doubt = doubtOf(statement, query);
    if (doubt) for (const replica of replicas) replica.freeze(doubt);
    else if (statement.kind === 'rename') this.#rename(statement.moves, at);
    else if (statement.kind === 'alter') {
      const replica = this.#roster.get(names[0] as Name);
      if (replica) this.#alter(replica, statement, at);
      if (statement.renamed) this.#rename([[statement.table, statement.renamed]], at);
    }
    for (const replica of doubt ? [] : replicas) {
      const { table } = replica;
      if (statement.kind === 'create' && !statement.ifAbsent) replica.freeze('it was made anew');
      else if (statement.kind === 'truncate' && !replica.stale) {
        const { file, offset } = query;
        replica.send({ kind: 'truncate', table, before: null, after: null, transaction, file, offset }, events);
      } else if (statement.kind === 'drop' || statement.kind === 'dropDatabase') {
        this.#roster.remove(replica, events);
        events.push({ kind: 'drop', table, transaction });
      }
    }
  }

  #alter(replica: Replica, statement: TableStatement & { kind: 'alter' }, at: Occasion): void {
    const known = replica.definition;
    const { facts, logsCascades } = this.#catalog;
    const session = { ...at.query, mariadb: facts.flavour === 'mariadb', logsCascades };
    const { next, reason } = alter(known, statement.clauses, session);
    if (reason) replica.freeze(reason);
    if (statement.lossy) replica.freeze('ALTER IGNORE may have deleted rows');
    // Even a table that awaits a copy takes its new shape here, so whatever stops firn at that shape does so in time.
    if (!next || !this.#redefine(replica, next, at) || replica.stale) return;
    const { table } = replica;
    for (const { id, default: value } of next.columns) {
      const column = table.columns.findIndex((each) => each.id === String(id));
      if (id > known.width && column >= 0 && typeof value === 'string') {
        replica.send({ kind: 'fill', table, column, value }, at.events);
      }
    }
  }

  #redefine(replica: Replica, next: Definition, { transaction, events }: Occasion): boolean {
    if (!replica.set(next) || !this.#catalog.selects(next)) return false;
    replica.send({ kind: 'define', table: replica.table, transaction }, events);
    return true;
  }

  /**
   * A replica whose table goes to a name that is not replicated stays under its old name, and is copied from whatever
   * table takes that next. That is how gh-ost and pt-online-schema-change end.
   */
  #rename(moves: readonly Move[], at: Occasion): void {
    const roster = this.#roster;
    const occupants = new Map<string, Replica | undefined>();
    const destinations = new Map<Replica, Name>();
    const arrivals: Name[] = [];
    for (const move of moves) {
      const [from, to] = move.map((name) => this.#catalog.fold(name)) as [Name, Name];
      const replica = occupants.has(sqlName(from)) ? occupants.get(sqlName(from)) : roster.get(from);
      occupants.set(sqlName(from), undefined).set(sqlName(to), replica);
      if (replica) destinations.set(replica, to);
      else arrivals.push(to);
    }
    for (const [replica, to] of destinations) {
      const isWorking = workedOn(to).some((base) => roster.get(base));
      if (sqlName(to) === sqlName(replica.definition)) destinations.delete(replica);
      else if (isWorking || !this.#catalog.selects(to)) {
        replica.freeze(`its table was renamed to ${qualifiedName(to)}`);
        destinations.delete(replica);
      } else if (replica.holding) replica.freeze('it was renamed while it was being copied');
    }
    for (const to of arrivals) if (!occupants.get(sqlName(to))) roster.get(to)?.freeze('another table took its name');
    for (const to of destinations.values()) {
      const leftover = roster.get(to);
      if (leftover && !destinations.has(leftover)) roster.remove(leftover, at.events);
    }
    // Names are given up before they are taken.
    const waiting = [...destinations];
    while (waiting.length > 0) {
      const free = waiting.findIndex(([, to]) => !waiting.some(([other]) => sqlName(other.definition) === sqlName(to)));
      for (const [replica, to] of waiting.splice(Math.max(free, 0), 1)) {
        this.#redefine(replica, { ...replica.definition, ...to }, at);
      }
    }
    roster.refile();
  }
}

function doubtOf({ kind }: TableStatement, query: QueryEvent): string | undefined {
  if (kind === 'disturb') return 'a statement repaired it, or moved a partition in or out';
  if (query.errorCode !== 0) return 'a statement on it failed halfway';
  // A session that logs statements logs those on its temporary tables too, and they can have any table's name.
  const mayBeTemporary = query.threadSpecific && (kind === 'alter' || kind === 'truncate' || kind === 'rename');
  return mayBeTemporary ? 'a statement named it, or a temporary table of its name' : undefined;
}
