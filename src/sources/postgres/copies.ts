import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { SourceEvent } from '../../core/event.ts';
import { qualifiedName } from '../../core/table.ts';
import type { CopyJob } from '../database/copier.ts';
import { Rounds } from '../database/rounds.ts';
import { Spool } from '../database/spool.ts';
import type { LiveTable, Survey } from './catalog.ts';
import { Decoder } from './decoder.ts';
import { type Definition, define, layoutOf, storageOf } from './definition.ts';
import { Frames } from './frames.ts';
import { obstaclesOf, stopsCopy } from './obstacles.ts';
import { type History, type Lsn, lsnOf, lsnText, positionOf } from './position.ts';
import { publish, unless } from './publication.ts';
import type { Replica } from './replica.ts';
import type { Roster } from './roster.ts';
import type { Scope } from './scope.ts';
import { Session } from './session.ts';
import { Snapshot } from './snapshot.ts';

interface Job extends CopyJob {
  readonly replica: Replica;
  readonly definition: Definition;
  /** Taken after the snapshot. */
  readonly survey: Survey;
}

/**
 * Copies the queued tables while the others go on replicating. From before its snapshot is taken, a table's changes go
 * to a spool. Once its rows are in and the stream has passed the snapshot, one transaction publishes the rows and
 * applies the later part of the spool, so the table joins the others at the stream's position.
 */
export class Copies extends Rounds<Job> {
  readonly #scope: Scope;
  readonly #roster: Roster;
  readonly #history: History;
  /** Copies in a row that could not begin. A table that never stands still must not cost a snapshot without pause. */
  #setbacks = 0;

  constructor(scope: Scope, roster: Roster, history: History) {
    super(scope, join(scope.scratch, `spool-${scope.server.slot}`));
    this.#scope = scope;
    this.#roster = roster;
    this.#history = history;
  }

  /** Begins on every queued table, unless copies are under way. Call it between transactions. */
  start(events: SourceEvent[], snapshot?: Snapshot): void {
    if (this.running) return;
    const replicas = [...this.#roster.replicas.values()].filter(({ queued }) => queued);
    if (replicas.length === 0) {
      snapshot?.close();
      return;
    }
    const reasons = new Map(replicas.map((replica) => [replica, replica.queued as string]));
    for (const [replica, reason] of reasons) {
      replica.freeze(reason, events);
      replica.queued = undefined;
      replica.holding = { spool: new Spool(join(this.folder, String(replica.id))) };
      replica.answered = this.#scope.requests.now;
    }
    this.run(this.#jobs(reasons, snapshot));
  }

  /** Yields whole transactions: some copied rows, and each publish that the stream, now at `reached`, allows. */
  advance(reached: Lsn): AsyncGenerator<readonly SourceEvent[]> {
    return this.handOver(
      (job) => lsnOf(job.definition.since) <= reached,
      (job) => this.#publish(job, reached),
    );
  }

  async *#publish({ replica, definition, table, survey, start }: Job, reached: Lsn): AsyncGenerator<SourceEvent[]> {
    const spool = replica.holding?.spool as Spool;
    const events = [{ ...start, kind: 'publish' } as SourceEvent];
    Object.assign(replica, { holding: undefined, relation: undefined, survey, freshness: survey.serial });
    replica.set(definition, events, table);
    yield events;

    const cursor = { received: reached, report() {} };
    const decoder = new Decoder(this.#roster, new Map([[replica.id, replica]]), this.#history, cursor);
    const frames = new Frames();
    for await (const piece of spool.read()) {
      frames.push(piece);
      const data = frames.take();
      if (data) yield* decoder.decode(data);
    }
    spool.discard();

    const [id, { answered }] = [String(replica.id), replica];
    if (this.#scope.requests.isNewer(id, answered)) this.#roster.unsettled = true;
    yield [this.ending(table, id, answered, positionOf(reached, this.#history))];
  }

  async *#jobs(reasons: ReadonlyMap<Replica, string>, given?: Snapshot): AsyncGenerator<Job> {
    const { catalog, requests, log, signal } = this.#scope;
    const ids = [...reasons.keys()].map(({ id }) => id);
    if (this.#setbacks > 1) await sleep(Math.min(100 * 2 ** this.#setbacks, 30_000), undefined, { signal });
    const snapshot = given ?? (await this.#snapshot(ids));
    try {
      const then = await catalog.survey(ids, snapshot.holder);
      for (const [replica, reason] of reasons) {
        const live = then.tables.get(replica.id);
        const held = live && this.#isFit(live, then) ? await this.#lock(snapshot, live) : undefined;
        if (!live || !held) {
          this.#giveUp(replica);
          if (live)
            log.info({ table: qualifiedName(live) }, `${qualifiedName(live)} changed before its copy could begin`);
          continue;
        }
        this.#setbacks = 0;
        const definition = define(live, then, catalog.selection, lsnText(snapshot.lsn));
        const table = replica.tableFor(definition);
        const requested = requests.has(String(replica.id));
        this.announce(table, replica.definition && reason);
        const start = { kind: 'copyStart', table, transaction: snapshot.transaction, requested } as const;
        const reading = await snapshot.readers(
          held.session,
          live,
          definition,
          layoutOf(definition, table, then.anyBytes),
        );
        yield { ...reading, table, start, replica, definition, survey: held.survey };
      }
    } finally {
      snapshot.close();
    }
  }

  /** The publication must be committed first, or a write between the two would be in neither copy nor stream. */
  async #snapshot(ids: readonly number[]): Promise<Snapshot> {
    const { server, signal, catalog, dryRun } = this.#scope;
    if (dryRun) return Snapshot.hold(server, signal);
    const survey = await catalog.survey(ids);
    const fit = [...survey.tables.values()].filter((table) => !obstaclesOf(table, survey, catalog).some(stopsCopy));
    const session = await Session.open(server, signal);
    await publish(
      session,
      server.publication,
      survey,
      fit.map(({ id }) => id),
    ).finally(session.close);
    return Snapshot.take(server, signal);
  }

  #isFit(table: LiveTable, survey: Survey): boolean {
    const { catalog, dryRun } = this.#scope;
    if (!catalog.selection.table(table) || obstaclesOf(table, survey, catalog).some(stopsCopy)) return false;
    return dryRun || table.member !== null;
  }

  /** A query reads by today's catalog, and a table rewritten since the snapshot looks empty in it. Neither will do. */
  async #lock(snapshot: Snapshot, then: LiveTable): Promise<{ session: Session; survey: Survey } | undefined> {
    const session = await snapshot.lock(then).catch(unless('42P01', '3F000'));
    const survey = await this.#scope.catalog.survey([then.id]);
    const now = survey.tables.get(then.id);
    const outline = ({ schema, name, columns, leaves }: LiveTable) =>
      JSON.stringify([schema, name, columns.map((each) => [each.name, each.type]), leaves.map(storageOf)]);
    if (session && now && outline(now) === outline(then)) return { session, survey };
    await snapshot.unlock();
    return undefined;
  }

  #giveUp(replica: Replica): void {
    replica.holding?.spool.discard();
    Object.assign(replica, { holding: undefined, answered: 0 });
    this.#roster.unsettled = true;
    this.#setbacks++;
  }
}
