import { qualifiedName } from '../../core/table.ts';
import type { Catalog, Listing, LiveTable } from './catalog.ts';
import type { Copies } from './copies.ts';
import { driftOf } from './definition.ts';
import { mysqlError } from './errors.ts';
import { type Name, sqlName } from './names.ts';
import { filteredLog, type Obstacle, obstacleOf, workingTable } from './obstacles.ts';
import { isAtOrPast, type Place } from './position.ts';
import { requireFit } from './preflight.ts';
import type { Roster } from './roster.ts';
import type { Scope } from './scope.ts';
import { type Head, readFacts, readFiles, readHead } from './server.ts';

/** Milliseconds between looks at the size of the log. */
const MEASURE_INTERVAL = 10_000;

export interface Survey extends Listing {
  /** By `sqlName`. */
  readonly live: ReadonlyMap<string, LiveTable>;
  readonly obstacles: ReadonlyMap<string, Obstacle>;
  /** The end of the log just after it. */
  readonly head: Head;
}

export async function survey(catalog: Catalog, isReplicated?: (name: Name) => boolean): Promise<Survey> {
  const listing = await catalog.list(isReplicated);
  const live = await catalog.describe(listing.tables);
  const head = await readHead(catalog.connection);
  const tables = listing.tables.filter((table) => live.has(sqlName(table)));
  const obstacles = tables.flatMap((table) => {
    const obstacle = obstacleOf(table, live.get(sqlName(table)) as LiveTable, head, catalog);
    return obstacle ? [[sqlName(table), obstacle] as const] : [];
  });
  return { ...listing, tables, live, head, obstacles: new Map(obstacles) };
}

/**
 * Finds the tables to copy, and checks what firn has made of the log's DDL against the catalog. A survey takes effect
 * only once the stream has delivered all that was logged before it.
 */
export class Surveyor {
  /** The end of each file of the log, as of a moment ago. */
  files: readonly Place[] = [];
  readonly #scope: Scope;
  readonly #roster: Roster;
  readonly #copies: Copies;
  readonly #interval: number;
  readonly #warned = new Set<string>();
  #nextAt = 0;
  #measureAt = 0;
  /** With `Roster.statements` and `CopyRequests.now` as it began. */
  #pending: { readonly found: Survey; readonly statements: number; readonly requests: number } | undefined;

  constructor(scope: Scope, roster: Roster, copies: Copies, interval: number) {
    this.#scope = scope;
    this.#roster = roster;
    this.#copies = copies;
    this.#interval = interval;
  }

  get idle(): boolean {
    return !this.#pending && !this.#roster.unsettled;
  }

  /** Call it between transactions, with the stream at `reached`. */
  async advance(reached: Place): Promise<void> {
    const [roster, { catalog, requests, bell }] = [this.#roster, this.#scope];
    if (Date.now() >= this.#measureAt) {
      this.files = await readFiles(catalog.connection);
      this.#measureAt = Date.now() + MEASURE_INTERVAL;
    }
    if (!this.#pending && (roster.unsettled || Date.now() >= this.#nextAt)) {
      roster.unsettled = false;
      roster.forgetTouches();
      // A primary that has become a replica may go on sending heartbeats, and log nothing else.
      await requireFit(catalog.connection, await readFacts(catalog.connection));
      const before = { statements: roster.statements, requests: requests.now };
      this.#pending = { ...before, found: await survey(catalog, (name) => roster.get(name) !== undefined) };
      this.#nextAt = Date.now() + this.#interval;
    }
    if (!this.#pending || !isAtOrPast(reached, this.#pending.found.head)) return;
    const { found, statements, requests: asked } = this.#pending;
    this.#pending = undefined;
    // The survey may be from before such a statement or after it. Either way another survey follows.
    const isSettled = (name: Name) => !roster.isTouchedSince(name, statements) && !roster.get(name)?.holding;
    this.#compare(found, isSettled);
    this.#notice(found, isSettled);
    const filter = filteredLog(found.head);
    if (filter) this.#warn(filter);
    for (const id of requests.ids) {
      const obstacle = found.obstacles.get(id);
      if (obstacle) requests.refuse(id, mysqlError('MYSQL_SETUP', obstacle.message, { fix: obstacle.fix }));
      else if (!found.live.has(id) && !requests.isNewer(id, asked) && roster.statements === statements) {
        requests.refuse(id, mysqlError('MYSQL_NO_TABLE', 'the table was dropped or renamed'));
      }
    }
    bell.ring();
  }

  #compare({ tables, live, obstacles }: Survey, isSettled: (name: Name) => boolean): void {
    for (const table of tables.filter(isSettled)) {
      const [id, replica] = [sqlName(table), this.#roster.get(table)];
      const obstacle = obstacles.get(id);
      if (replica && !replica.stale) {
        const drift = obstacle?.message ?? driftOf(replica.definition, live.get(id) as LiveTable);
        if (drift) replica.freeze(drift);
      }
      if (obstacle) this.#warn({ ...obstacle, message: `${obstacle.message}, so the table is NOT replicated` });
      else if (this.#roster.need(table)) this.#copies.enqueue(table);
    }
  }

  /** Warns of tables that are not in the survey. */
  #notice({ live, working }: Survey, isSettled: (name: Name) => boolean): void {
    const isMissing = (name: Name) => !live.has(sqlName(name)) && this.#scope.catalog.selects(name) && isSettled(name);
    for (const table of working) this.#warn(workingTable(table));
    for (const replica of this.#roster.all.filter(({ definition }) => isMissing(definition))) {
      if (!replica.stale) replica.freeze('it was missing from the catalog');
      const message = `${qualifiedName(replica.table)} is no longer replicated: ${replica.stale}`;
      this.#warn({ message, fix: 'See that firn.source.tables selects it, and that the user may SELECT from it.' });
    }
    for (const [id, name] of this.#roster.strangers) {
      if (!isMissing(name) || working.some((table) => sqlName(table) === id)) continue;
      const message = `${qualifiedName(name)} is in the log and not in the catalog, so it is NOT replicated`;
      this.#warn({ message, fix: `Unless it is a sequence, grant the user SELECT and LOCK TABLES on it.` });
    }
    this.#roster.strangers.clear();
  }

  #warn({ message, fix }: Obstacle): void {
    if (!this.#warned.has(message)) this.#scope.log.warn({ fix }, message);
    this.#warned.add(message);
  }
}
