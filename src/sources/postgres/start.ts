import type { Position, SourceEvent } from '../../core/event.ts';
import type { ReadRequest, Start } from '../../core/source.ts';
import { outside, store } from '../database/rounds.ts';
import type { Survey } from './catalog.ts';
import { define, STATE_PREFIX } from './definition.ts';
import { postgresError } from './errors.ts';
import { obstaclesOf, stopsCopy } from './obstacles.ts';
import { type History, type Lsn, lsnText, parseLsn, parsePosition, positionOf } from './position.ts';
import { type Facts, requireNone, setupFindings } from './preflight.ts';
import { createPublication, publish, requirePublication } from './publication.ts';
import type { Roster } from './roster.ts';
import type { Scope } from './scope.ts';
import type { Session } from './session.ts';
import { createSlot, dropSlot, readSlot, requireHistory, requireSlot, type Slot, vacate } from './slot.ts';
import { Snapshot } from './snapshot.ts';

/** Names the slot that this pipeline set out to create. Until there is a position, firn may create that one again. */
const CREATING = 'postgres:creating';

/** Where the stream starts, and for a first copy the snapshot that ends there. */
export interface Opening {
  readonly from: Lsn;
  readonly snapshot?: Snapshot;
}

export interface Threshold {
  readonly scope: Scope;
  readonly request: ReadRequest;
  readonly facts: Facts;
  readonly roster: Roster;
  readonly history: History;
  readonly replication: Session;
}

export async function* resume(at: Threshold, position: Position): AsyncGenerator<SourceEvent[], Opening> {
  const { server, catalog, dryRun } = at.scope;
  const stored = parsePosition(position);
  await requireHistory(at.replication, stored);
  requireSlot(await readSlot(catalog.session, server.slot), server.slot, stored.lsn);
  requirePublication(server.publication, at.roster.latest);
  await vacate(catalog.session, server, !dryRun);
  const events: SourceEvent[] = [];
  at.roster.restore(at.request.state, events);
  if (events.length > 0) yield [...events, { kind: 'commit', position: null, time: null }];
  return { from: stored.lsn };
}

export async function* begin(at: Threshold): AsyncGenerator<SourceEvent[], Opening> {
  const { scope, request, facts, roster } = at;
  const { server, catalog, log, signal } = scope;
  const survey = roster.latest;
  const given = givenLsn(request.start);
  const slot = await readSlot(catalog.session, server.slot);
  const isUnfinished = request.state.get(CREATING) === server.slot;
  if (slot && !slot.suits) {
    throw postgresError('POSTGRES_START', `the slot ${server.slot} exists, for another database or plugin`, {
      fix: 'Give this pipeline a slot of its own with firn.postgres.slot.',
    });
  }
  if (slot && !isUnfinished && request.start.kind === 'default') {
    throw postgresError('POSTGRES_START', `the slot ${server.slot} exists, and the target has no checkpoint`);
  }
  const findings = setupFindings(facts, survey, catalog, slot !== undefined);
  requireNone(findings);
  if (survey.tables.size === 0) for (const { message, fix } of findings) log.warn({ fix }, message);
  if (survey.publication) requirePublication(server.publication, survey);
  const ids = [...survey.tables.values()]
    .filter((table) => !obstaclesOf(table, survey, catalog).some(stopsCopy))
    .map(({ id }) => id);
  if (given !== undefined) requireBacklog(at, given, slot, ids);

  // What an earlier start left behind says nothing about this one.
  const outdated = [...request.state.keys()].filter((key) => key.startsWith(STATE_PREFIX));
  const state: SourceEvent[] = outdated.map((key) => ({ kind: 'state', key, value: null }));
  const isReused = slot && !slot.invalid && (!isUnfinished || given !== undefined);
  if (slot && !scope.dryRun) await vacate(catalog.session, server, isUnfinished);
  if (!isReused && !isUnfinished) state.push({ kind: 'state', key: CREATING, value: server.slot });
  if (state.length > 0) yield* store(scope, state, null);

  let snapshot: Snapshot | undefined;
  if (scope.dryRun) snapshot = await Snapshot.hold(server, signal);
  else if (given === undefined) {
    if (!survey.publication) await createPublication(catalog.session, server.publication, facts.version);
    await publish(catalog.session, server.publication, survey, ids);
    if (slot && !isReused) await dropSlot(catalog.session, server.slot);
    log.info({ slot: server.slot }, "taking a snapshot, which waits for the server's open writes to end");
    snapshot = isReused ? await Snapshot.take(server, signal) : await createOwnSlot(at);
  }
  const from = given ?? (snapshot as Snapshot).lsn;
  if (given === undefined && request.start.kind !== 'now') {
    for (const id of ids) roster.add(id).queued = 'it is new';
    return { from, snapshot };
  }
  const then = await catalog.survey(ids, snapshot?.holder);
  snapshot?.close();
  yield* store(scope, adopt(at, then, from), positionOf(from, at.history));
  return { from };
}

async function createOwnSlot({ scope, facts, replication }: Threshold): Promise<Snapshot> {
  const exported = await createSlot(replication, scope.server.slot, facts.version >= 170000 ? 'failover' : 'plain');
  return Snapshot.hold(scope.server, scope.signal, exported);
}

/** Takes tables over as they stand in the target. */
function adopt({ scope, roster }: Threshold, survey: Survey, from: Lsn): SourceEvent[] {
  const events: SourceEvent[] = [];
  for (const table of survey.tables.values()) {
    const replica = roster.add(table.id);
    replica.take({ next: define(table, survey, scope.catalog.selection, lsnText(from)), fills: [] }, outside(), events);
    replica.freshness = survey.serial;
  }
  return events;
}

/** A start in the past needs a slot and a publication that were there before it. */
function requireBacklog({ scope, roster }: Threshold, from: Lsn, slot: Slot | undefined, ids: number[]): void {
  const { server } = scope;
  if (!slot || ids.some((id) => !roster.latest.tables.get(id)?.member) || !roster.latest.publication) {
    const message = `a start at an LSN needs the slot ${server.slot}, and the tables in the publication ${server.publication}`;
    throw postgresError('POSTGRES_START', message);
  }
  if (from > (parseLsn(slot.head) ?? 0n)) {
    throw postgresError('POSTGRES_START', `${lsnText(from)} is beyond the end of the server's log, ${slot.head}`);
  }
  requireSlot(slot, server.slot, from);
}

function givenLsn(start: Start): Lsn | undefined {
  if (start.kind === 'time') throw postgresError('POSTGRES_START', 'a PostgreSQL slot cannot be started at a time');
  if (start.kind !== 'position' && start.kind !== 'atCsn' && start.kind !== 'afterCsn') return undefined;
  const text = start.kind === 'position' ? start.text : start.csn;
  const lsn = /^\d+$/.test(text) ? BigInt(text) : parseLsn(text);
  if (lsn === undefined) throw postgresError('POSTGRES_START', `${text} is not an LSN, such as 16/B374D848`);
  return start.kind === 'afterCsn' ? lsn + 1n : lsn;
}
