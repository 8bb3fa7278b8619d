import { isDeepStrictEqual } from 'node:util';
import type { SourceEvent } from '../../core/event.ts';
import { qualifiedName } from '../../core/table.ts';
import { syntheticTransaction } from '../database/context.ts';
import type { CatalogDriver, CatalogPoll } from '../database/driver.ts';
import { inRenameOrder } from '../database/renames.ts';
import { type CatalogSnapshot, type LiveTable, sameName } from './catalog.ts';
import { unpublishedChild } from './children.ts';
import { namesObjects, prepareComparison } from './comparison.ts';
import type { PostgresContext } from './context.ts';
import { define, type PostgresDefinition, tableOf } from './definition.ts';
import { untouchedLeaves } from './drift.ts';
import { postgresError } from './errors.ts';
import { stepToCatalog } from './evolution.ts';
import { FLUSHED_END, markLog } from './log-end.ts';
import { CurrentNames } from './names.ts';
import { partsInDoubt } from './partitions.ts';
import { type Lsn, lsnOf, lsnText } from './position.ts';
import { prune, publishNewChildren, requirePublication } from './publication.ts';
import type { SchemaTracker } from './schema-tracker.ts';
import { readSlot, type Slot } from './slot.ts';
import { type PostgresTable, refOf } from './table.ts';
import { issuesOf, skips, stopsStream, type TableIssue } from './table-issues.ts';

/** Finds new tables, and DDL that no write has followed: PostgreSQL sends neither down the stream. */
export class PostgresCatalogDriver implements CatalogDriver<Lsn> {
  /** As of the last poll. */
  slot: Slot | undefined;
  readonly #context: PostgresContext;
  readonly #schema: SchemaTracker;
  /** The content of the last poll, if every table and the publication were brought up to it. */
  #applied: string | undefined;

  constructor(context: PostgresContext, schema: SchemaTracker) {
    this.#context = context;
    this.#schema = schema;
  }

  async poll(isRequested: boolean): Promise<CatalogPoll<Lsn> | undefined> {
    const { catalog, dryRun } = this.#context;
    await this.refresh();
    const { latest } = this.#schema;
    const content = JSON.stringify([latest.publication, [...latest.tables.values()], latest.types]);
    if (!isRequested && content === this.#applied && !(await this.#hasUnconfirmedNames())) return undefined;
    return {
      at: await this.#markLog(),
      apply: async (events) => {
        await this.#confirmNames(events);
        const isComplete = await this.#reconcile(latest, events);
        const isPruned = dryRun || (await prune(catalog, latest, true));
        this.#applied = isComplete && isPruned ? content : undefined;
      },
    };
  }

  /** Does what cannot wait for the stream: a published table with no replica identity fails the application's updates. */
  async refresh(): Promise<void> {
    const { catalog, server, dryRun } = this.#context;
    const latest = await catalog.readAll(this.#schema.tables.all.map(({ id }) => id));
    this.#schema.latest = latest;
    this.slot = await readSlot(catalog.session, server.slot);
    if (dryRun) return;
    requirePublication(server.publication, latest);
    await prune(catalog, latest, false);
    if (await publishNewChildren(catalog, latest)) this.#schema.latest = await catalog.readAll(latest.tables.keys());
  }

  prepareComparison({ definition }: PostgresTable): Promise<boolean> {
    return prepareComparison(this.#context, definition as PostgresDefinition);
  }

  /** Each following table whose rows hold labels or object names, with those as the catalog now has them. */
  async #checkNames() {
    const tables = this.#schema.tables.all.flatMap((tracked) => {
      const names = tracked.definition?.names ?? {};
      return tracked.isFollowing && Object.keys(names).length > 0 ? { tracked, names } : [];
    });
    if (tables.length === 0) return [];
    const current = await CurrentNames.read(
      this.#context.catalog.session,
      tables.map(({ names }) => names),
    );
    return tables.map((each) => ({ ...each, confirmed: current.confirm(each.names) }));
  }

  async #hasUnconfirmedNames(): Promise<boolean> {
    return (await this.#checkNames()).some(({ names, confirmed }) => !isDeepStrictEqual(names, confirmed));
  }

  async #confirmNames(events: SourceEvent[]): Promise<void> {
    for (const { tracked, confirmed } of await this.#checkNames()) {
      if (confirmed) tracked.setNames(confirmed, events);
      else tracked.markDoubtful('an enum label or an object that its rows name was renamed or dropped');
    }
  }

  /** A dry run that is no probe writes nothing, and does with a point that may miss the last commits. */
  async #markLog(): Promise<Lsn> {
    const { dryRun, isProbe, catalog } = this.#context;
    return lsnOf(
      dryRun && !isProbe
        ? (await catalog.session.row(`SELECT ${FLUSHED_END} AS lsn`)).lsn
        : await markLog(catalog.session),
    );
  }

  /** Brings the tables up to the catalog, and queues the copies that are needed. False if it had to pass over a table. */
  async #reconcile(catalogSnapshot: CatalogSnapshot, events: SourceEvent[]): Promise<boolean> {
    const { catalog } = this.#context;
    const { tables } = this.#schema;
    const isComparable = (tracked: PostgresTable) =>
      !tracked.spool && tracked.minCatalogSerial <= catalogSnapshot.serial;
    const isComplete = tables.all.every(isComparable);
    const selected = new Map([...catalogSnapshot.tables].filter(([, table]) => catalog.selection.table(table)));
    tables.keepOnly([...selected.values()].map(refOf));
    // Removals come first, as a rename may take a removed table's name.
    for (const tracked of tables.all.filter(isComparable)) {
      if (!selected.has(tracked.id)) this.#remove(tracked, catalogSnapshot.tables.get(tracked.id), events);
    }
    this.#rename(tables.all.filter(isComparable), catalogSnapshot, events);

    for (const table of selected.values()) {
      const tracked = this.#schema.track(table.id);
      const issues = issuesOf(table, catalogSnapshot, catalog);
      if (isComparable(tracked)) {
        await this.#compare(tracked, table, catalogSnapshot, issues, events);
        if (tracked.mayCompare) this.#resumeInDoubt(tracked, table, catalogSnapshot, issues, events);
      }
      this.#decide(tracked, table, issues);
    }
    return isComplete;
  }

  async #compare(
    tracked: PostgresTable,
    table: LiveTable,
    catalogSnapshot: CatalogSnapshot,
    issues: readonly TableIssue[],
    events: SourceEvent[],
  ): Promise<void> {
    const { definition } = tracked;
    if (!definition || !tracked.isFollowing) return;
    const view = { table, catalogSnapshot, selection: this.#context.catalog.selection };
    tracked.markCompared(catalogSnapshot);
    const reason = issues.find(stopsStream)?.message ?? unpublishedChild(table);
    const drift = reason ? undefined : await this.#schema.findDrift(definition, view);
    if (drift) {
      const untouched = !namesObjects(definition) && untouchedLeaves(definition, view);
      if (!untouched) return tracked.requireComparison(drift);
      const parts = await partsInDoubt(this.#context.catalog.session, definition, table, untouched);
      for (const part of parts) tracked.doubtPart(drift, part);
    }
    const step = reason
      ? { reason }
      : stepToCatalog({ ...definition, doubt: undefined, doubtedLeaves: undefined }, view);
    tracked.applyStep(step, syntheticTransaction(this.#context.clock), events);
  }

  /** Has a table follow from here with the catalog's definition. A comparison makes up for all that it has missed. */
  #resumeInDoubt(
    tracked: PostgresTable,
    table: LiveTable,
    catalogSnapshot: CatalogSnapshot,
    issues: readonly TableIssue[],
    events: SourceEvent[],
  ): void {
    const { catalog, clock } = this.#context;
    const next = define(table, catalogSnapshot, catalog.selection, lsnText(tracked.since));
    const isPublished = [table, ...table.children].every(({ member }) => member !== null);
    const canFollow = issues.length === 0 && isPublished && !namesObjects(next);
    if (!this.#schema.tables.resumeInDoubt(tracked, canFollow ? tableOf(next) : undefined)) return;
    tracked.relations.clear();
    tracked.markCompared(catalogSnapshot);
    tracked.applyStep({ next, fills: [] }, syntheticTransaction(clock), events);
  }

  /** Blocks or skips a table that has an issue, and queues any other if it needs a copy. */
  #decide(tracked: PostgresTable, table: LiveTable, issues: readonly TableIssue[]): void {
    const { catalog, resyncs } = this.#context;
    const { tables } = this.#schema;
    const [issue] = issues;
    if (!issue) {
      const reason = tables.admit(refOf(table), table);
      if (reason) tables.snapshotQueue.add(tracked.id, reason);
      else tables.snapshotQueue.delete(tracked.id);
      return;
    }
    const error = postgresError('POSTGRES_SETUP', issue.message, { fix: issue.fix });
    tables.snapshotQueue.delete(tracked.id);
    if (tracked.spool) return;
    // A table that firn was replicating, and that still has a log, must not go stale with no alarm.
    const isLost = tracked.definition !== undefined && table.leaves.every(({ logged }) => logged);
    if (tracked.isFollowing) resyncs.refuse(tracked.id, error);
    else if (!isLost && skips(issue, table, catalog.selection)) tables.skip(refOf(table), error);
    else tables.block(refOf(table), error);
  }

  #rename(candidates: readonly PostgresTable[], catalogSnapshot: CatalogSnapshot, events: SourceEvent[]): void {
    const renames = candidates.flatMap((tracked) => {
      const [from, to] = [tracked.definition, catalogSnapshot.tables.get(tracked.id)];
      return from && to && !sameName(from, to) ? [{ tracked, from, to }] : [];
    });
    for (const { tracked, from, to } of inRenameOrder(renames, (rename, other) => sameName(rename.to, other.from))) {
      const next = { ...from, schema: to.schema, name: to.name };
      tracked.applyStep({ next, fills: [] }, syntheticTransaction(this.#context.clock), events);
    }
  }

  /** `live` is the table under a name that is not selected, or undefined if it was dropped. */
  #remove(tracked: PostgresTable, live: LiveTable | undefined, events: SourceEvent[]): void {
    const { catalog, resyncs, clock } = this.#context;
    const { tables } = this.#schema;
    tables.remove(tracked, events);
    tables.snapshotQueue.delete(tracked.id);
    resyncs.refuse(tracked.id, postgresError('POSTGRES_NO_TABLE', 'the table was dropped or renamed'));
    const { table } = tracked;
    if (!table) return;
    const ref = { ...table, key: tracked.id };
    if (!live) {
      tables.markDropped(ref);
      events.push({ kind: 'drop', table, transaction: syntheticTransaction(clock) });
      return;
    }
    const message = `${qualifiedName(live)} is not selected, so ${qualifiedName(table)} is no longer replicated`;
    tables.warnOnce({ message, fix: 'To replicate it, select it in firn.source.tables.' });
    if (catalog.selection.table(table)) tables.markDropped(ref, `it was renamed to ${qualifiedName(live)}`);
  }
}
