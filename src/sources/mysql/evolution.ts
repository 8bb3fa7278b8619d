import type { SourceEvent, Transaction } from '../../core/event.ts';
import { qualifiedName } from '../../core/table.ts';
import { staysComparable } from '../database/comparable.ts';
import { inRenameOrder } from '../database/renames.ts';
import type { QueryEvent } from './binlog/events.ts';
import { ForeignKeyTracker } from './cascades/key-tracker.ts';
import type { MysqlCatalog } from './catalog.ts';
import type { MysqlDefinition } from './definition.ts';
import { type Name, sqlName, workedOn } from './names.ts';
import { afterAlter, rowsIn, without } from './partitions.ts';
import { alter } from './sql/alter.ts';
import type { TableRename, TableStatement } from './sql/statement.ts';
import { type MysqlTable, refOf } from './table.ts';
import type { MysqlTables } from './tables.ts';

const PARTITION_UPKEEP = 'a partition was dropped, truncated, exchanged or converted';

/** A statement at its place in the log. */
export interface LoggedStatement {
  readonly query: QueryEvent;
  readonly sql: string;
  readonly transaction: Transaction;
  readonly events: SourceEvent[];
}

/** The tables that a statement is about. One with no name stands for its whole database. */
export function namesIn(statement: TableStatement): readonly Name[] {
  if (statement.kind === 'dropDatabase') return [{ schema: statement.schema, name: '' }];
  if (statement.kind === 'rename') return statement.moves.flat();
  if (statement.kind === 'partitionUpkeep' && statement.other) return [statement.table, statement.other];
  if ('tables' in statement) return statement.tables;
  return 'renamed' in statement && statement.renamed ? [statement.table, statement.renamed] : [statement.table];
}

/** Follows the log's DDL. Where it cannot be sure what became of a table, it is compared or copied. */
export class DdlTracker {
  readonly #tables: MysqlTables;
  readonly #catalog: MysqlCatalog;
  readonly #foreignKeys: ForeignKeyTracker;

  constructor(tables: MysqlTables, catalog: MysqlCatalog) {
    this.#tables = tables;
    this.#catalog = catalog;
    this.#foreignKeys = new ForeignKeyTracker(tables, catalog);
  }

  follow(statement: TableStatement, at: LoggedStatement): void {
    const names = namesIn(statement).map((name) => this.#catalog.fold(name));
    const affected = [...new Set(names.flatMap((name) => this.#tablesNamed(name)))];
    const selected = names.filter((name) => this.#catalog.selects(name));
    const object = affected[0]?.definition ?? (statement.kind === 'unloggedChange' ? undefined : selected[0]);
    if (object) {
      const place = `${at.query.file}, offset ${at.query.offset}`;
      at.events.push({ kind: 'ddl', statement: at.sql, object: { schema: object.schema, name: object.name }, place });
    }
    if (statement.kind !== 'truncate') {
      for (const name of names) if (!name.name || selected.includes(name)) this.#tables.recordDdl(name);
    }

    if (statement.kind === 'alter') this.#foreignKeys.alter(this.#catalog.fold(statement.table), statement.clauses);
    const uncertainty = whyUncertain(statement, at.query);
    if (!uncertainty) this.#apply(statement, affected, at);
    else if (statement.kind === 'unloggedChange')
      for (const tracked of affected) tracked.requireComparison(uncertainty);
    else for (const tracked of affected) tracked.requireSnapshot(uncertainty);
  }

  /** An empty name stands for every table of its database. */
  #tablesNamed(name: Name): MysqlTable[] {
    if (!name.name) return this.#tables.all.filter(({ definition }) => definition.schema === name.schema);
    const tracked = this.#tables.named(name);
    return tracked ? [tracked] : [];
  }

  #apply(statement: TableStatement, affected: readonly MysqlTable[], at: LoggedStatement): void {
    const { query, transaction, events } = at;
    switch (statement.kind) {
      case 'rename':
        this.#rename(statement.moves, at);
        break;
      case 'alter': {
        const tracked = this.#tables.named(this.#catalog.fold(statement.table));
        if (tracked) this.#alter(tracked, statement, at);
        if (statement.renamed) this.#rename([[statement.table, statement.renamed]], at);
        break;
      }
      case 'partitionUpkeep':
        this.#partitionUpkeep(statement, affected);
        break;
      case 'create':
        if (!statement.ifAbsent) for (const tracked of affected) tracked.requireSnapshot('it was made anew');
        break;
      case 'truncate':
        for (const tracked of affected.filter(({ needsSnapshot }) => !needsSnapshot)) {
          const { table } = tracked;
          const { file, offset } = query;
          tracked.send({ kind: 'truncate', table, before: null, after: null, transaction, file, offset }, events);
        }
        break;
      case 'drop':
      case 'dropDatabase':
        for (const tracked of affected) {
          this.#tables.remove(tracked, events);
          if (this.#catalog.selects(tracked.definition)) this.#tables.markDropped(refOf(tracked.definition));
          events.push({ kind: 'drop', table: tracked.table, transaction });
        }
    }
  }

  #partitionUpkeep(statement: TableStatement & { kind: 'partitionUpkeep' }, affected: readonly MysqlTable[]): void {
    const { table, partitions: names, removesThem } = statement;
    for (const tracked of affected) {
      const { definition } = tracked;
      const isPartitioned = tracked === this.#tables.named(this.#catalog.fold(table));
      if (isPartitioned) tracked.doubtPart(PARTITION_UPKEEP, rowsIn(definition.partitions, names));
      else tracked.requireComparison(PARTITION_UPKEEP);
      if (removesThem) tracked.redefine({ ...definition, partitions: without(definition.partitions, names) });
    }
  }

  #alter(tracked: MysqlTable, statement: TableStatement & { kind: 'alter' }, at: LoggedStatement): void {
    const { definition: known, table: before } = tracked;
    const session = { ...at.query, mariadb: this.#catalog.facts.flavour === 'mariadb' };
    const partitions = afterAlter(known.partitions, statement.clauses);
    const { next, reason } = alter({ ...known, partitions }, statement.clauses, session);
    if (reason) tracked.requireComparison(reason);
    if (statement.lossy) tracked.requireComparison('ALTER IGNORE may have deleted rows');
    // Even a table that awaits a copy takes its new shape here, so whatever stops firn at that shape does so in time.
    const isRedefined = next && this.#redefine(tracked, next, at);
    if (tracked.mayCompare && !staysComparable(before, tracked.table, this.#catalog.selection))
      tracked.requireSnapshot(tracked.reason as string);
    this.#foreignKeys.renameColumns(tracked, known);
    if (!isRedefined || tracked.needsSnapshot) return;
    const { table } = tracked;
    for (const { id, default: value } of next.columns) {
      const column = table.columns.findIndex((each) => each.id === String(id));
      if (id > known.width && column >= 0 && typeof value === 'string') {
        tracked.send({ kind: 'fill', table, column, value }, at.events);
      }
    }
  }

  #redefine(tracked: MysqlTable, next: MysqlDefinition, { transaction, events }: LoggedStatement): boolean {
    if (!tracked.redefine(next) || !this.#catalog.selects(next)) return false;
    tracked.send({ kind: 'define', table: tracked.table, transaction }, events);
    return true;
  }

  /**
   * A table that is renamed to a name that is not replicated stays tracked under its old name, and is compared with
   * whatever table takes that name next. That is how gh-ost and pt-online-schema-change end.
   */
  #rename(moves: readonly TableRename[], at: LoggedStatement): void {
    const tables = this.#tables;
    this.#foreignKeys.renameTables(moves);
    const occupants = new Map<string, MysqlTable | undefined>();
    const destinations = new Map<MysqlTable, Name>();
    const arrivals: Name[] = [];
    for (const move of moves) {
      const [from, to] = move.map((name) => this.#catalog.fold(name)) as [Name, Name];
      const tracked = occupants.has(sqlName(from)) ? occupants.get(sqlName(from)) : tables.named(from);
      occupants.set(sqlName(from), undefined).set(sqlName(to), tracked);
      if (tracked) destinations.set(tracked, to);
      else arrivals.push(to);
    }
    for (const [tracked, to] of destinations) {
      const isWorking = !this.#catalog.selection.isNamed?.(to) && workedOn(to).some((base) => tables.named(base));
      if (sqlName(to) === sqlName(tracked.definition)) destinations.delete(tracked);
      else if (isWorking || !this.#catalog.selects(to)) {
        const reason = `its table was renamed to ${qualifiedName(to)}`;
        const isGone = !occupants.get(tracked.key) && !arrivals.some((name) => sqlName(name) === tracked.key);
        if (isGone) tracked.requireSnapshot(reason);
        else tracked.requireComparison(reason);
        if (isGone && this.#catalog.selects(tracked.definition)) {
          tables.markDropped(refOf(tracked.definition), `it was renamed to ${qualifiedName(to)}`);
        }
        destinations.delete(tracked);
      } else if (tracked.spool) tracked.requireSnapshot('it was renamed while it was being copied');
    }
    for (const to of arrivals)
      if (!occupants.get(sqlName(to))) tables.named(to)?.requireComparison('another table took its name');
    for (const to of destinations.values()) {
      const leftover = tables.named(to);
      if (leftover && !destinations.has(leftover)) tables.remove(leftover, at.events);
    }
    const ordered = inRenameOrder([...destinations], ([, to], [other]) => other.key === sqlName(to));
    for (const [tracked, to] of ordered) this.#redefine(tracked, { ...tracked.definition, ...to }, at);
    tables.reindex();
  }
}

function whyUncertain({ kind }: TableStatement, query: QueryEvent): string | undefined {
  if (kind === 'unloggedChange') return 'a statement repaired it, or moved a partition in or out';
  if (query.errorCode !== 0) return 'a statement on it failed halfway';
  // A session that logs statements logs those on its temporary tables too, and they can have any table's name.
  const mayBeTemporary = query.threadSpecific && (kind === 'alter' || kind === 'truncate' || kind === 'rename');
  return mayBeTemporary ? 'a statement named it, or a temporary table of its name' : undefined;
}
