import type { Position, SourceEvent } from '../../core/event.ts';
import type { BinlogEvent, GtidEvent, QueryEvent, RowsEvent, TableMap } from './binlog/events.ts';
import { actionOf } from './cascades/graph.ts';
import type { CascadeResolver } from './cascades/resolver.ts';
import type { MysqlContext } from './context.ts';
import { LogCursor, type StreamStart } from './cursor.ts';
import { mysqlError } from './errors.ts';
import { EventGroup } from './event-group.ts';
import { DdlTracker } from './evolution.ts';
import { type Name, sqlName } from './names.ts';
import type { Point } from './position.ts';
import { needsNewCopy, RowDecoder } from './row-decoder.ts';
import type { MysqlSnapshotDriver } from './snapshot-driver.ts';
import { parseStatement } from './sql/statement.ts';
import { StatementGuard } from './statement-guard.ts';
import type { MysqlTable } from './table.ts';
import type { MysqlTables } from './tables.ts';

const CHUNK = 4000;
/** Of the log. A chunk of large rows ends sooner. */
const CHUNK_BYTES = 2 ** 20;
const XA = /^XA (START|END|COMMIT|ROLLBACK) (X'\w*',X'\w*',-?\d+)/;

/** What a table map meant at this `TableRegistry.revision`. */
interface Route {
  readonly id: string;
  readonly name: Name;
  readonly revision: number;
  readonly tracked: MysqlTable | undefined;
  decoder: RowDecoder | undefined;
}

/** Asynchronous work that must be done before the next event. It may yield rows that come after `#events`. */
type FollowUp = AsyncIterable<SourceEvent[]> | Promise<void> | undefined;

const misplaced = ({ kind, file, offset }: BinlogEvent, what = `a ${kind} event`) =>
  mysqlError('BINLOG_UNKNOWN', `the log has ${what} where firn expected none`, {
    place: `${file}, offset ${offset}`,
  });

/** Turns the events of the log into transactions. */
export class TransactionDecoder {
  readonly cursor: LogCursor;
  open: EventGroup | undefined;
  /**
   * A first start stores no position until a table is in the target. If the target refused the first table, a stored
   * position would make the next start a resumption, and the user could no longer give it another start option.
   */
  isResumable = true;
  readonly #context: MysqlContext;
  readonly #tables: MysqlTables;
  readonly #snapshots: MysqlSnapshotDriver;
  readonly #cascades: CascadeResolver;
  readonly #ddl: DdlTracker;
  readonly #guard: StatementGuard;
  readonly #routes = new WeakMap<TableMap, Route | null>();
  /** Undecided XA transactions, oldest first. Those from before the checkpoint have no group until it is read again. */
  readonly #prepared = new Map<string, { readonly from: Point; group?: EventGroup }>();
  #events: SourceEvent[] = [];
  /** Some of the open group's events have gone out. */
  #isPartlyYielded = false;

  constructor(
    context: MysqlContext,
    tables: MysqlTables,
    snapshots: MysqlSnapshotDriver,
    cascades: CascadeResolver,
    opening: StreamStart,
  ) {
    this.cursor = new LogCursor(opening, context.catalog.facts);
    this.#context = context;
    this.#tables = tables;
    this.#snapshots = snapshots;
    this.#cascades = cascades;
    this.#ddl = new DdlTracker(tables, context.catalog);
    this.#guard = new StatementGuard(context, tables);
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
        const followUp = this.#take(event);
        if (followUp instanceof Promise) await followUp;
        else if (followUp) for await (const events of followUp) yield [...this.#flush(), ...events];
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
    if (events.length > 0) this.#isPartlyYielded = events.at(-1)?.kind !== 'commit';
    this.#events = [];
    return events;
  }

  #take(event: BinlogEvent): FollowUp {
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
    this.#snapshots.transactionBegins(this.cursor);
    const isExplicit = this.#context.catalog.facts.flavour === 'mariadb' && !event.standalone;
    this.open = new EventGroup(event, this.cursor.isApplied(event.gtid), isExplicit, this.#context);
    if (event.xa?.phase === 'prepare') this.#beginXa(this.open);
  }

  #beginXa(group: EventGroup): void {
    group.isExplicit = true;
    group.before = this.cursor.point;
    group.spool();
  }

  #rows(event: RowsEvent, group: EventGroup): FollowUp {
    if (group.isApplied && !group.before) return undefined;
    const route = this.#route(event.map);
    if (event.change !== 'insert') this.#noteParentWrite(event.map, event.change, event.checksForeignKeys, group);
    const sink = route && group.sink(route.id, route.name, route.tracked, this.#events);
    if (!sink || !route.tracked) return undefined;
    const { definition, table } = route.tracked;
    const fail = (error: unknown) => {
      if (!needsNewCopy(error)) throw error;
      group.fail(route.id, error.message);
    };
    if (route.decoder?.definition !== definition) {
      return RowDecoder.open(event.map, definition, table, this.#context.charsets)
        .then((decoder) => {
          route.decoder = decoder;
          decoder.read(event, group.transaction, sink);
        })
        .catch(fail);
    }
    try {
      route.decoder.read(event, group.transaction, sink);
    } catch (error) {
      fail(error);
    }
    return undefined;
  }

  #noteParentWrite(table: Name, trigger: 'delete' | 'update', isChecked: boolean, group: EventGroup): void {
    const graph = this.#tables.cascadeGraph;
    // An XA transaction commits later, when the graph may be another.
    if (graph.isEmpty && !group.before) return;
    const id = sqlName(this.#context.catalog.fold(table));
    const mayCascade = group.before || graph.named(id)?.toChildren.some((edge) => actionOf(edge, trigger));
    if (mayCascade) group.noteParentWrite({ id, trigger, isChecked });
  }

  /** Null for a table that is not selected. */
  #route(map: TableMap): Route | null {
    const [known, { revision }] = [this.#routes.get(map), this.#tables];
    if (known === null || known?.revision === revision) return known;
    const name = this.#context.catalog.fold(map);
    const [id, tracked] = [sqlName(name), this.#tables.named(name)];
    const route = this.#context.catalog.selects(name) ? { id, name, revision, tracked, decoder: known?.decoder } : null;
    if (route && !tracked) this.#tables.noteUntracked(name);
    this.#routes.set(map, route);
    return route;
  }

  #query(event: QueryEvent, group: EventGroup): FollowUp {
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

  async #statement(query: QueryEvent, group: EventGroup): Promise<void> {
    const { charsets, catalog } = this.#context;
    const sql = await charsets.statement(query);
    const statement = parseStatement(sql, query.database, { ...query, mariadb: catalog.facts.flavour === 'mariadb' });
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
        for (const table of statement.kind === 'change' ? statement.targets : [])
          for (const trigger of ['delete', 'update'] as const) this.#noteParentWrite(table, trigger, true, group);
        break;
      default:
        if (counts) this.#ddl.follow(statement, at);
    }
    if (!group.isExplicit) this.#end(query, group);
  }

  #prepare(event: BinlogEvent, xid: string, group: EventGroup): undefined {
    const known = this.#prepared.get(xid);
    if (!group.before) throw misplaced(event);
    known?.group?.discard();
    if (!group.isApplied) this.#prepared.set(xid, { from: group.before, group });
    else if (known) known.group = group;
    else group.discard();
    this.#end(event, group);
  }

  #decide(event: QueryEvent, xid: string, commits: boolean, group: EventGroup): FollowUp {
    const prepared = this.#prepared.get(xid)?.group;
    if (group.isApplied) return this.#end(event, group);
    this.#prepared.delete(xid);
    if (prepared && commits) return this.#commit(event, group, prepared);
    prepared?.discard();
    if (commits) {
      for (const tracked of this.#tables.all)
        tracked.requireSnapshot('an XA transaction from before the start committed');
    }
    return this.#end(event, group);
  }

  /** Ends `group`. `withRows` is the same group, or for XA the one that prepared the transaction. */
  #commit(event: BinlogEvent, group: EventGroup, withRows: EventGroup): FollowUp {
    if (group.isApplied) withRows.discard();
    else if (withRows.isSpooling) return this.#release(event, group, withRows);
    else this.#settle(withRows, group);
    return this.#end(event, group);
  }

  async *#release(event: BinlogEvent, group: EventGroup, withRows: EventGroup): AsyncGenerator<SourceEvent[]> {
    for await (const events of withRows.release(this.#tables, group.transaction)) {
      if (events.length === 0) continue;
      yield events;
      this.#isPartlyYielded = true;
    }
    this.#settle(withRows, group);
    this.#end(event, group);
  }

  /** Deals with the rows that `group` commits and the log does not show. */
  #settle(withRows: EventGroup, group: EventGroup): void {
    withRows.markFailedTables(this.#tables);
    if (withRows.parentWrites.length > 0) this.#cascades.committed(group.transaction, withRows.parentWrites);
  }

  #abandon(group: EventGroup): void {
    group.rollBack(this.#events);
    group.markFailedTables(this.#tables);
    this.#events.push({ kind: 'commit', position: null, time: null });
    this.open = undefined;
  }

  #end(event: BinlogEvent, group: EventGroup): undefined {
    const events = this.#events;
    this.open = undefined;
    this.cursor.commit(event, group.start.gtid, group.isApplied);
    this.#tables.save(events);
    if (events.length === 0 ? !this.#isPartlyYielded : events.at(-1)?.kind === 'commit') return;
    const position = this.isResumable && this.cursor.isPlaced ? this.position : null;
    events.push({ kind: 'commit', position, time: group.transaction.time });
  }
}
