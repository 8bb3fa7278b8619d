import { setTimeout as sleep } from 'node:timers/promises';
import type { SourceEvent, State, Transaction } from '../../core/event.ts';
import type { Log } from '../../core/log.ts';
import { qualifiedName } from '../../core/table.ts';
import type { CopyRequests } from '../database/requests.ts';
import { outside } from '../database/rounds.ts';
import type { Catalog, LiveTable, Survey, TableName } from './catalog.ts';
import { type Definition, define, notedTables, STATE_PREFIX } from './definition.ts';
import { driftOf, isStillReadable, leafDrift, newcomers } from './drift.ts';
import { postgresError } from './errors.ts';
import { looksUnchanged, type Sighting, type Step, stepToCatalog, stepToRelation } from './evolution.ts';
import { obstaclesOf, stopsCopy, stopsStream } from './obstacles.ts';
import type { Relation } from './pgoutput.ts';
import { sees } from './position.ts';
import { Replica } from './replica.ts';

/** A Relation message, and the change that it came with. */
export interface Announcement {
  readonly relation: Relation;
  /** The partition that the change was made in, if the server named one. */
  readonly leaf: Relation | undefined;
  readonly xid: number;
  readonly transaction: Transaction;
}

const sameName = (a: Omit<TableName, 'id'>, b: Omit<TableName, 'id'>) => a.schema === b.schema && a.name === b.name;

/** The replicated tables, kept in step with the stream's Relation messages and with surveys of the catalog. */
export class Roster {
  readonly replicas = new Map<number, Replica>();
  /** The newest survey of all tables. */
  latest: Survey;
  /** Something has happened that only a new survey can settle. */
  unsettled = true;
  readonly #catalog: Catalog;
  readonly #requests: CopyRequests;
  readonly #log: Log;
  readonly #warned = new Set<string>();

  constructor(catalog: Catalog, survey: Survey, requests: CopyRequests, log: Log) {
    this.#catalog = catalog;
    this.latest = survey;
    this.#requests = requests;
    this.#log = log;
  }

  add(id: number): Replica {
    const replica = this.replicas.get(id) ?? new Replica(id, this.latest.anyBytes, this.#catalog.selection, this.#log);
    this.replicas.set(id, replica);
    return replica;
  }

  /** A resync that is asked for before a read goes ahead of the table's backlog, which may be what cannot be applied. */
  queueRequested(): void {
    for (const replica of this.replicas.values()) {
      const table = this.latest.tables.get(replica.id);
      if (!table || !this.#requests.has(String(replica.id))) continue;
      if (!obstaclesOf(table, this.latest, this.#catalog).some(stopsCopy)) replica.queued = 'a resync was asked for';
    }
  }

  restore(state: State, events: SourceEvent[]): void {
    for (const id of notedTables(state)) {
      const replica = this.add(id);
      replica.restore(state.get(`${STATE_PREFIX}${id}`) as string, events);
    }
  }

  /** Makes a replica's layout fit a Relation message, or casts doubt on it, or freezes it. */
  async follow(replica: Replica, sent: Announcement, events: SourceEvent[]): Promise<void> {
    const { relation, leaf, xid, transaction } = sent;
    const known = replica.definition as Definition;
    const survey = await this.#surveySeeing(replica, xid);
    const table = survey.tables.get(replica.id);
    replica.relation = relation;
    if (!table) {
      if (!looksUnchanged(known, relation)) replica.freeze('it was dropped', events);
      this.unsettled = true;
      return;
    }

    const sighting = { table, survey, selection: this.#catalog.selection };
    const { schema, name } = this.#isRenamed(known, relation, table) ? relation : known;
    const drift = leafDrift(known, sighting, leaf, xid) ?? (await this.#drift(known, table, survey));
    if (drift && looksUnchanged(known, relation) && isStillReadable(known, sighting, leaf, xid)) {
      // The backlog still reaches the target, which matters where it keeps a log or a history.
      replica.doubt(drift, events);
    } else {
      const step = drift ? { reason: drift } : stepToRelation({ ...known, schema, name }, relation, xid, sighting);
      const isShown = 'reason' in step && sameName(table, { schema, name });
      replica.take(isShown ? this.#lastStep(known, step.reason, sighting) : step, transaction, events);
    }
    if (drift || !replica.layout) this.unsettled = true;
  }

  /**
   * Freezes a table in the shape that its next copy will have. Whatever stops firn at that shape then does so in the
   * first transaction that the table misses, before the other tables go past it.
   */
  #lastStep(known: Definition, reason: string, { table, survey, selection }: Sighting): Step {
    if (obstaclesOf(table, survey, this.#catalog).some(stopsCopy)) return { reason };
    return { next: { ...define(table, survey, selection, known.since), stale: reason }, fills: [] };
  }

  /** Records the enum labels that a row has just shown. */
  noteLabels(replica: Replica, events: SourceEvent[]): void {
    replica.save(events);
    replica.freshness = this.#catalog.serial + 1;
    this.unsettled = true;
  }

  /**
   * Brings every replica up to a survey that the stream has reached, and queues the copies that are needed. Returns
   * false if it had to pass over a table.
   */
  async settle(survey: Survey, events: SourceEvent[]): Promise<boolean> {
    const { selection } = this.#catalog;
    const isCurrent = (replica: Replica) => !replica.holding && replica.freshness <= survey.serial;
    const whole = [...this.replicas.values()].every(isCurrent);
    const chosen = new Map([...survey.tables].filter(([, table]) => selection.table(table)));
    // Names are given up before they are taken.
    for (const replica of this.replicas.values()) {
      if (isCurrent(replica) && !chosen.has(replica.id)) this.#remove(replica, survey.tables.get(replica.id), events);
    }
    this.#rename([...this.replicas.values()].filter(isCurrent), survey, events);

    for (const table of chosen.values()) {
      const replica = this.add(table.id);
      const obstacles = obstaclesOf(table, survey, this.#catalog);
      if (isCurrent(replica) && replica.definition && replica.layout) {
        this.#compared(replica, survey);
        const reason = obstacles.find(stopsStream)?.message ?? (await this.#drift(replica.definition, table, survey));
        const step = reason ? { reason } : stepToCatalog(replica.definition, { table, survey, selection });
        replica.take(step, outside(), events);
      }
      const isAsked = this.#requests.isNewer(String(table.id), replica.answered);
      const need = isAsked ? 'a resync was asked for' : replica.definition ? replica.definition.stale : 'it is new';
      const blocker = need && !replica.holding ? obstacles.find(stopsCopy) : undefined;
      if (!replica.holding) replica.queued = blocker ? undefined : need;
      if (blocker) {
        this.#warn(`${blocker.message}, so it is ${replica.layout ? 'not copied' : 'NOT replicated'}`, blocker.fix);
        this.#requests.refuse(String(table.id), postgresError('POSTGRES_SETUP', blocker.message, { fix: blocker.fix }));
      }
      for (const { kind, message, fix } of obstacles) if (kind === 'remark') this.#warn(message, fix);
    }
    return whole;
  }

  async #drift(known: Definition, table: LiveTable, survey: Survey): Promise<string | undefined> {
    const drift = known.doubt ?? driftOf(known, table, survey);
    for (const leaf of drift ? [] : newcomers(known, table)) {
      if (!(await this.#catalog.isUntouched(leaf))) return `the partition ${leaf.name} was attached`;
    }
    return drift;
  }

  /** A commit reaches the stream a moment before other sessions can see it, or longer under synchronous replication. */
  async #surveySeeing(replica: Replica, xid: number): Promise<Survey> {
    const own = replica.survey;
    let survey = own && (own.serial > this.latest.serial || !this.latest.tables.has(replica.id)) ? own : this.latest;
    for (let tries = 0; !sees(survey.snapshot, xid) || survey.serial < replica.freshness; tries++) {
      if (tries > 0) await sleep(Math.min(tries * 5, 500));
      survey = await this.#catalog.survey([replica.id]);
    }
    this.#compared(replica, survey);
    return survey;
  }

  #compared(replica: Replica, survey: Survey): void {
    replica.survey = survey;
    replica.freshness = survey.serial;
  }

  /** A name that was only passed through, or that another replica still holds, is left for `settle` to sort out. */
  #isRenamed(known: Definition, relation: Relation, table: LiveTable): boolean {
    if (sameName(relation, known) || sameName(table, known)) return false;
    const isHeld = [...this.replicas.values()].some(({ definition }) => definition && sameName(definition, relation));
    return !isHeld && this.#catalog.selection.table(relation);
  }

  #rename(replicas: Replica[], survey: Survey, events: SourceEvent[]): void {
    const moves = replicas.flatMap((replica) => {
      const [from, to] = [replica.definition, survey.tables.get(replica.id)];
      return from && to && !sameName(from, to) ? [{ replica, from, to }] : [];
    });
    while (moves.length > 0) {
      const free = moves.findIndex(({ to }) => !moves.some(({ from }) => sameName(from, to)));
      for (const { replica, from, to } of moves.splice(Math.max(free, 0), 1)) {
        replica.take({ next: { ...from, schema: to.schema, name: to.name }, fills: [] }, outside(), events);
      }
    }
  }

  #remove(replica: Replica, live: LiveTable | undefined, events: SourceEvent[]): void {
    this.replicas.delete(replica.id);
    this.#requests.refuse(String(replica.id), postgresError('POSTGRES_NO_TABLE', 'the table was dropped or renamed'));
    const { table } = replica;
    if (!table) return;
    events.push({ kind: 'state', key: `${STATE_PREFIX}${replica.id}`, value: null });
    if (!live) events.push({ kind: 'drop', table, transaction: outside() });
    else {
      const fix = 'To replicate it, select it in firn.source.tables.';
      this.#warn(`${qualifiedName(live)} is not selected, so ${qualifiedName(table)} is no longer replicated`, fix);
    }
  }

  #warn(message: string, fix: string): void {
    if (!this.#warned.has(message)) this.#log.warn({ fix }, message);
    this.#warned.add(message);
  }
}
