import type { Position, SourceEvent } from '../../core/event.ts';
import type { BinlogEvent, GtidEvent, QueryEvent, RowsEvent, TableMap } from './binlog/events.ts';
import type { Copies } from './copies.ts';
import { Cursor, type Opening } from './cursor.ts';
import { mysqlError } from './errors.ts';
import { Evolution } from './evolution.ts';
import { Group } from './group.ts';
import { isMendable, Layout } from './layout.ts';
import { type Name, sqlName } from './names.ts';
import type { Point } from './position.ts';
import type { Replica } from './replica.ts';
import type { Roster } from './roster.ts';
import type { Scope } from './scope.ts';
import { statementOf } from './sql/statement.ts';
import { StatementGuard } from './statement-guard.ts';

const CHUNK = 4000;
/** Of the log. A chunk of large rows ends sooner. */
const CHUNK_BYTES = 2 ** 20;
const XA = /^XA (START|END|COMMIT|ROLLBACK) (X'\w*',X'\w*',-?\d+)/;

/** What a table map meant when the roster had this version. */
interface Route {
  readonly id: string;
  readonly name: Name;
  readonly version: number;
  readonly replica: Replica | undefined;
  layout: Layout | undefined;
}

/** What an event leaves to be done before the next. It yields rows that come after `#events`. */
type Sequel = AsyncIterable<SourceEvent[]> | Promise<void> | undefined;

const misplaced = ({ kind, file, offset }: BinlogEvent, what = `a ${kind} event`) =>
  mysqlError('BINLOG_UNKNOWN', `the log has ${what} where firn expected none`, {
    place: `${file}, offset ${offset}`,
  });

/** Turns the events of the log into transactions. */
export class Decoder {
  readonly cursor: Cursor;
  open: Group | undefined;
  /**
   * A first start has no position until a table is in the target. Were it refused there, one would make the next start
   * a resumption, which takes no start option.
   */
  isBegun = true;
  readonly #scope: Scope;
  readonly #roster: Roster;
  readonly #copies: Copies;
  readonly #evolution: Evolution;
  readonly #guard: StatementGuard;
  readonly #routes = new WeakMap<TableMap, Route | null>();
  /** Undecided XA transactions, oldest first. Those from before the checkpoint have no group until it is read again. */
  readonly #prepared = new Map<string, { readonly from: Point; group?: Group }>();
  #events: SourceEvent[] = [];
  /** Some of the open group's events have gone out. */
  #isShown = false;

  constructor(scope: Scope, roster: Roster, copies: Copies, opening: Opening) {
    this.cursor = new Cursor(opening, scope.catalog.facts);
    this.#scope = scope;
    this.#roster = roster;
    this.#copies = copies;
    this.#evolution = new Evolution(roster, scope.catalog);
    this.#guard = new StatementGuard(scope, roster);
    const { prepared } = opening.checkpoint;
    if (prepared) for (const xid of prepared.xids) this.#prepared.set(xid, { from: prepared.from });
  }

  get position(): Position {
    if (this.#prepared.size === 0) return this.cursor.position(undefined);
    const [oldest] = this.#prepared.values();
    return this.cursor.position(oldest && { from: oldest.from, xids: [...this.#prepared.keys()] });
  }

  /** Decodes until the stream runs dry, or a transaction ends a chunk. Returns whether there may be more at once. */
  async *decode(next: () => BinlogEvent | undefined): AsyncGenerator<SourceEvent[], boolean> {
    let [bytes, count] = [0, 0];
    try {
      for (let event = next(); event; event = next()) {
        const sequel = this.#take(event);
        if (sequel instanceof Promise) await sequel;
        else if (sequel) for await (const events of sequel) yield [...this.#flush(), ...events];
        if (event.kind === 'rows') bytes += event.to - event.from;
        if (this.#events.length >= CHUNK || bytes >= CHUNK_BYTES) {
          [bytes, count] = [0, CHUNK];
          yield this.#flush();
        }
        if (++count < CHUNK || this.open) continue;
        yield this.#flush();
        return true;
      }
    } catch (error) {
      yield this.#flush();
      throw error;
    }
    yield this.#flush();
    return false;
  }

  #flush(): SourceEvent[] {
    const events = this.#events;
    if (events.length > 0) this.#isShown = events.at(-1)?.kind !== 'commit';
    this.#events = [];
    return events;
  }

  #take(event: BinlogEvent): Sequel {
    const group = this.open;
    switch (event.kind) {
      case 'gtid':
        return this.#begin(event);
      case 'incident':
        throw mysqlError('BINLOG_GAP', `the server admits that changes are missing from its log: ${event.message}`, {
          place: `${event.file}, offset ${event.offset}`,
        });
      case 'rows':
      case 'query':
      case 'commit':
      case 'xaPrepare':
        if (!group) throw misplaced(event);
        if (event.kind === 'rows') return this.#rows(event, group);
        if (event.kind === 'query') return this.#query(event, group);
        if (event.kind === 'commit' || event.onePhase) return this.#commit(event, group, group);
        return this.#prepare(event, event.xid, group);
      default:
        // A server that crashed in mid-transaction goes on in a new file, and has rolled that transaction back.
        if (group && event.file !== group.start.file) this.#abandon(group);
        if (!this.open) this.cursor.pass(event);
        return undefined;
    }
  }

  #begin(event: GtidEvent): undefined {
    if (this.open) throw misplaced(event);
    this.cursor.pass({ ...event, end: event.offset });
    this.#copies.arrive(this.cursor);
    const isExplicit = this.#scope.catalog.facts.flavour === 'mariadb' && !event.standalone;
    this.open = new Group(event, this.cursor.isApplied(event.gtid), isExplicit, this.#copies.folder);
    if (event.xa?.phase === 'prepare') this.#beginXa(this.open);
  }

  #beginXa(group: Group): void {
    group.isExplicit = true;
    group.before = this.cursor.point;
    group.hold();
  }

  #rows(event: RowsEvent, group: Group): Sequel {
    if (group.isApplied && !group.before) return undefined;
    const route = this.#route(event.map);
    const sink = route && group.sink(route.id, route.name, route.replica, this.#events);
    if (!sink || !route.replica) return undefined;
    const { definition, table } = route.replica;
    const fail = (error: unknown) => {
      if (!isMendable(error)) throw error;
      group.fail(route.id, error.message);
    };
    if (route.layout?.definition !== definition) {
      return Layout.open(event.map, definition, table, this.#scope.charsets)
        .then((layout) => {
          route.layout = layout;
          layout.read(event, group.transaction, sink);
        })
        .catch(fail);
    }
    try {
      route.layout.read(event, group.transaction, sink);
    } catch (error) {
      fail(error);
    }
    return undefined;
  }

  /** Null for a table that is not selected. */
  #route(map: TableMap): Route | null {
    const [known, { version, strangers }] = [this.#routes.get(map), this.#roster];
    if (known === null || known?.version === version) return known;
    const name = this.#scope.catalog.fold(map);
    const [id, replica] = [sqlName(name), this.#roster.get(name)];
    const route = this.#scope.catalog.selects(name) ? { id, name, version, replica, layout: known?.layout } : null;
    if (route && !replica) strangers.set(id, name);
    this.#routes.set(map, route);
    return route;
  }

  #query(event: QueryEvent, group: Group): Sequel {
    const { sql } = event;
    const [, step, xid = ''] = XA.exec(sql) ?? [];
    if (sql === 'BEGIN') group.isExplicit = true;
    else if (sql === 'COMMIT') return this.#commit(event, group, group);
    else if (sql === 'ROLLBACK') {
      group.rollBack(this.#events);
      return this.#commit(event, group, group);
    } else if (step === 'START') this.#beginXa(group);
    else if (step === 'COMMIT' || step === 'ROLLBACK') return this.#decide(event, xid, step === 'COMMIT', group);
    else if (step !== 'END') return this.#statement(event, group);
    return undefined;
  }

  async #statement(query: QueryEvent, group: Group): Promise<void> {
    const { charsets, catalog } = this.#scope;
    const sql = await charsets.statement(query);
    const statement = statementOf(sql, query.database, { ...query, mariadb: catalog.facts.flavour === 'mariadb' });
    const at = { query, sql, transaction: group.transaction, events: this.#events };
    const counts = !group.isApplied && (group.start.alter ?? 'commit') === 'commit';
    switch (statement.kind) {
      case 'savepoint':
        group.save(statement.name);
        break;
      case 'rollbackTo':
        if (!group.rollBackTo(statement.name)) throw misplaced(query, 'a rollback to an unknown savepoint');
        break;
      case 'harmless':
        break;
      case 'change':
      case 'unknown':
        if (counts) await this.#guard.examine(statement, at);
        break;
      default:
        if (counts) this.#evolution.follow(statement, at);
    }
    if (!group.isExplicit) this.#end(query, group);
  }

  #prepare(event: BinlogEvent, xid: string, group: Group): undefined {
    const known = this.#prepared.get(xid);
    if (!group.before) throw misplaced(event);
    known?.group?.discard();
    if (!group.isApplied) this.#prepared.set(xid, { from: group.before, group });
    else if (known) known.group = group;
    else group.discard();
    this.#end(event, group);
  }

  #decide(event: QueryEvent, xid: string, commits: boolean, group: Group): Sequel {
    const prepared = this.#prepared.get(xid)?.group;
    if (group.isApplied) return this.#end(event, group);
    this.#prepared.delete(xid);
    if (prepared && commits) return this.#commit(event, group, prepared);
    prepared?.discard();
    if (commits) {
      for (const replica of this.#roster.all) replica.freeze('an XA transaction from before the start committed');
    }
    return this.#end(event, group);
  }

  /** Ends `group` with the rows of `written`, which is another for XA. */
  #commit(event: BinlogEvent, group: Group, written: Group): Sequel {
    if (group.isApplied) written.discard();
    else if (written.isHolding) return this.#release(event, group, written);
    else written.settle(this.#roster);
    return this.#end(event, group);
  }

  async *#release(event: BinlogEvent, group: Group, written: Group): AsyncGenerator<SourceEvent[]> {
    for await (const events of written.release(this.#roster, group.transaction)) {
      if (events.length === 0) continue;
      yield events;
      this.#isShown = true;
    }
    written.settle(this.#roster);
    this.#end(event, group);
  }

  #abandon(group: Group): void {
    group.rollBack(this.#events);
    group.settle(this.#roster);
    this.#events.push({ kind: 'commit', position: null, time: null });
    this.open = undefined;
  }

  #end(event: BinlogEvent, group: Group): undefined {
    const events = this.#events;
    this.open = undefined;
    this.cursor.commit(event, group.start.gtid, group.isApplied);
    this.#roster.save(events);
    if (events.length === 0 ? !this.#isShown : events.at(-1)?.kind === 'commit') return;
    const position = this.isBegun && this.cursor.isPlaced ? this.position : null;
    events.push({ kind: 'commit', position, time: group.transaction.time });
  }
}
