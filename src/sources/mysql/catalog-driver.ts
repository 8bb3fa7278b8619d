import { isDeepStrictEqual } from 'node:util';
import type { SourceEvent } from '../../core/event.ts';
import { qualifiedName } from '../../core/table.ts';
import { syntheticTransaction } from '../database/context.ts';
import type { CatalogDriver, CatalogPoll } from '../database/driver.ts';
import type { PreflightIssue } from '../database/table-registry.ts';
import { ForeignKeyTracker } from './cascades/key-tracker.ts';
import type { Listed, LiveTable } from './catalog.ts';
import { type CatalogSnapshot, readCatalogSnapshot } from './catalog-snapshot.ts';
import type { MysqlContext } from './context.ts';
import { define, driftOf, tableOf } from './definition.ts';
import { mysqlError } from './errors.ts';
import { type Name, sqlName } from './names.ts';
import type { Place } from './position.ts';
import { requireUsableServer } from './preflight.ts';
import { readFacts } from './server.ts';
import { SnapshotReader } from './snapshot.ts';
import type { MysqlSnapshotDriver } from './snapshot-driver.ts';
import { type MysqlTable, refOf } from './table.ts';
import { hiddenTable, sequenceIssue, workingTable } from './table-issues.ts';
import type { MysqlTables } from './tables.ts';

/** `MysqlTables.ddlSerial` and `ResyncRequests.serial` as a poll began. */
interface Serials {
  readonly ddl: number;
  readonly resync: number;
}

const setupError = ({ message, fix }: PreflightIssue) => mysqlError('MYSQL_SETUP', message, { fix });

/** A cascade can be followed only from a table that has been copied. A child has more keys above it than its parent. */
function parentsFirst({ tables, live }: CatalogSnapshot): Listed[] {
  const rank = (key: string) => live.get(key)?.foreignKeys?.length ?? 0;
  return tables.toSorted((a, b) => rank(sqlName(a)) - rank(sqlName(b)));
}

function cascadeParentsOf({ live }: CatalogSnapshot): Set<string> {
  return new Set([...live.values()].flatMap(({ foreignKeys = [] }) => foreignKeys.map(({ parent }) => parent)));
}

/** A cascade through a table is worked out from its rows in the target, so such a table must not follow in doubt. */
function passesCascadesOn(key: string, live: CatalogSnapshot['live']): boolean {
  const isParent = () =>
    [...live.values()].some(({ foreignKeys }) => foreignKeys?.some(({ parent }) => parent === key));
  return !!live.get(key)?.foreignKeys?.length && isParent();
}

/** Finds the tables to copy, and checks what firn has made of the log's DDL against the catalog. */
export class MysqlCatalogDriver implements CatalogDriver<Place> {
  readonly #context: MysqlContext;
  readonly #tables: MysqlTables;
  readonly #snapshots: MysqlSnapshotDriver;
  readonly #foreignKeys: ForeignKeyTracker;

  constructor(context: MysqlContext, tables: MysqlTables, snapshots: MysqlSnapshotDriver) {
    this.#context = context;
    this.#tables = tables;
    this.#snapshots = snapshots;
    this.#foreignKeys = new ForeignKeyTracker(tables, context.catalog);
  }

  async poll(): Promise<CatalogPoll<Place>> {
    const { catalog, resyncs } = this.#context;
    const tables = this.#tables;
    tables.forgetDdl();
    // A primary that has become a replica may go on sending heartbeats, and log nothing else.
    await requireUsableServer(catalog.connection, await readFacts(catalog.connection));
    const serials = { ddl: tables.ddlSerial, resync: resyncs.serial };
    const found = await readCatalogSnapshot(catalog, (name) => tables.named(name) !== undefined);
    return { at: found.head, apply: (events) => this.#reconcile(found, serials, events) };
  }

  /** The lock that a snapshot takes for a moment is granted only once the table's logged commits are visible. */
  async prepareComparison({ definition }: MysqlTable): Promise<boolean> {
    const { server, catalog, charsets, signal, clock } = this.#context;
    const listed = await catalog.find(definition);
    if (!listed) return false;
    const reader = new SnapshotReader(server, catalog, charsets, signal, clock);
    return (await reader.take(listed, true).finally(reader.close)) !== undefined;
  }

  #reconcile(found: CatalogSnapshot, serials: Serials, events: SourceEvent[]): void {
    const tables = this.#tables;
    // The poll may be from before or after DDL that the stream has shown since. That DDL has requested another poll.
    const isComparable = (name: Name) => !tables.hasDdlSince(name, serials.ddl) && !tables.named(name)?.spool;
    tables.keepOnly([...found.tables, ...found.working, ...tables.untracked.values()].map(refOf));
    tables.cascadeParents = cascadeParentsOf(found);
    if (tables.ddlSerial === serials.ddl) this.#compareForeignKeys(found);
    for (const table of parentsFirst(found).filter(isComparable)) this.#compare(table, found, events);
    this.#blockMissing(found, isComparable);
    this.#refuseResyncs(found, serials);
  }

  #compareForeignKeys({ live }: CatalogSnapshot): void {
    const graph = this.#tables.cascadeGraph;
    for (const tracked of this.#tables.all) {
      const table = live.get(tracked.key);
      if (table && tracked.isFollowing) this.#foreignKeys.compare(tracked, table, graph);
    }
  }

  #compare(table: Listed, { live, issues }: CatalogSnapshot, events: SourceEvent[]): void {
    const tables = this.#tables;
    const key = sqlName(table);
    const tracked = tables.get(key);
    const issue = issues.get(key);
    if (tracked?.isFollowing) {
      const drift = issue?.message ?? driftOf(tracked.definition, live.get(key) as LiveTable);
      const { partitions } = live.get(key) as LiveTable;
      if (drift) tracked.requireSnapshot(drift);
      else if (!isDeepStrictEqual(partitions, tracked.definition.partitions))
        tracked.redefine({ ...tracked.definition, partitions });
    }
    if (issue) {
      tables.block(refOf(table), setupError(issue));
      return;
    }
    if (tracked?.doubt && passesCascadesOn(key, live)) tracked.requireSnapshot(tracked.doubt.reason);
    if (tracked?.mayCompare) this.#resumeInDoubt(tracked, live, events);
    const reason = tables.admit(refOf(table), live.get(key));
    if (reason) this.#snapshots.enqueue(table, reason);
  }

  /** Has a table follow from here with the catalog's definition. A comparison makes up for all that it has missed. */
  #resumeInDoubt(tracked: MysqlTable, live: CatalogSnapshot['live'], events: SourceEvent[]): void {
    const { catalog, clock } = this.#context;
    const next = define(live.get(tracked.key) as LiveTable, tracked.definition.id, tracked.definition);
    const canFollow = next.transactional && !passesCascadesOn(tracked.key, live);
    if (!this.#tables.resumeInDoubt(tracked, canFollow ? tableOf(next, catalog.selection) : undefined)) return;
    if (tracked.redefine(next))
      events.push({ kind: 'define', table: tracked.table, transaction: syntheticTransaction(clock) });
  }

  /** Selected tables that the catalog does not list, or that firn passes over by their names. */
  #blockMissing(found: CatalogSnapshot, isComparable: (name: Name) => boolean): void {
    const { live, working } = found;
    const tables = this.#tables;
    const isMissing = (name: Name) =>
      !live.has(sqlName(name)) && this.#context.catalog.selects(name) && isComparable(name);
    for (const table of working) tables.skip(refOf(table), setupError(workingTable(table)));
    for (const tracked of tables.all.filter(({ definition }) => isMissing(definition))) {
      if (tables.stateOf(tracked.key) === 'dropped') continue;
      const message = `${qualifiedName(tracked.table)} is missing from the catalog`;
      const fix = 'Grant the user SELECT on it. If it is gone, list it in firn.source.excludeTables.';
      tables.block(refOf(tracked.definition), setupError({ message, fix }));
    }
    for (const [key, name] of tables.untracked) {
      if (!isMissing(name) || working.some((table) => sqlName(table) === key)) {
        tables.forgetUntracked(key);
        continue;
      }
      this.#setAsideUnlisted(name, found);
    }
  }

  /**
   * The log has rows of a table that the catalog does not list. Where only a pattern selects it, it is passed over if it
   * is a sequence, or if the user may see nothing of its database: grants are one way to choose databases.
   */
  #setAsideUnlisted(name: Name, { tables, sequences }: CatalogSnapshot): void {
    const isSequence = sequences.some((sequence) => sqlName(sequence) === sqlName(name));
    const isExpected = !isSequence && tables.some(({ schema }) => schema === name.schema);
    const error = setupError(isSequence ? sequenceIssue(name) : hiddenTable(name));
    if (isExpected || this.#context.catalog.selection.isNamed?.(name)) this.#tables.block(refOf(name), error);
    else this.#tables.skip(refOf(name), error);
  }

  /** Fails the requests that no copy can serve. */
  #refuseResyncs({ live, issues }: CatalogSnapshot, serials: Serials): void {
    const { resyncs } = this.#context;
    for (const key of resyncs.keys.map(String)) {
      const issue = issues.get(key);
      const isPollCurrent = !resyncs.hasNewer(key, serials.resync) && this.#tables.ddlSerial === serials.ddl;
      if (issue) resyncs.refuse(key, setupError(issue));
      else if (!live.has(key) && isPollCurrent) {
        resyncs.refuse(key, mysqlError('MYSQL_NO_TABLE', 'the table was dropped or renamed'));
      }
    }
  }
}
