import { setMaxListeners } from 'node:events';
import type { FirnError } from '../../core/error.ts';
import type { SourceEvent } from '../../core/event.ts';
import type { Log } from '../../core/log.ts';
import type { ReadRequest, Selection, SourceStatus } from '../../core/source.ts';
import { Bell } from '../database/bell.ts';
import type { CopyRequests } from '../database/requests.ts';
import { store } from '../database/rounds.ts';
import { Catalog } from './catalog.ts';
import { Copies } from './copies.ts';
import { Decoder } from './decoder.ts';
import { notedTables } from './definition.ts';
import { postgresError } from './errors.ts';
import { stateOf } from './failure.ts';
import { type History, type Lsn, lsnOf, positionOf } from './position.ts';
import { readFacts, requireNone, serverFindings, unsupported } from './preflight.ts';
import { Replication } from './replication.ts';
import { Roster } from './roster.ts';
import type { Scope } from './scope.ts';
import { type Server, Session } from './session.ts';
import { identify, readSlot, requireSlot } from './slot.ts';
import { begin, resume } from './start.ts';
import { Surveyor } from './surveyor.ts';

export interface ReaderOptions {
  readonly server: Server;
  readonly selection: Selection;
  readonly scratch: string;
  readonly log: Log;
}

/** The parts of a read that has begun. */
interface Running {
  readonly scope: Scope;
  readonly history: History;
  readonly decoder: Decoder;
  readonly copies: Copies;
  readonly surveyor: Surveyor;
  readonly cursor: { readonly received: Lsn };
}

/** How the server says, in mid-stream, that the slot, its log or the publication is gone. */
const LOST = ['55000', '58P01', '42704'];

/** One read: the stream, and between its transactions the copies and the surveys of the catalog. */
export class Reader {
  readonly #options: ReaderOptions;
  readonly #request: ReadRequest;
  readonly #requests: CopyRequests;
  readonly #bell = new Bell();
  readonly #ending = new AbortController();
  /** Ends the replication session, which outlives the others so as to deliver the last acknowledgement. */
  readonly #hangUp = new AbortController();
  #replication: Replication | undefined;
  #running: Running | undefined;
  #closed: Promise<void> | undefined;
  /** The last position that went out between transactions, and the last that the target has or was urged to store. */
  #offered: Lsn = 0n;
  #secured: Lsn = 0n;

  constructor(options: ReaderOptions, request: ReadRequest, requests: CopyRequests) {
    this.#options = options;
    this.#request = request;
    this.#requests = requests;
    setMaxListeners(0, this.#ending.signal);
  }

  async *read(): AsyncGenerator<readonly SourceEvent[]> {
    const { signal } = this.#request;
    signal.addEventListener('abort', this.close);
    try {
      if (!signal.aborted) yield* this.#follow(yield* this.#open());
    } catch (error) {
      if (this.#ending.signal.aborted) return;
      if (!this.#replication || !LOST.includes(stateOf(error) ?? '')) throw error;
      throw postgresError('POSTGRES_SLOT_LOST', (error as FirnError).message, { cause: error });
    } finally {
      // After a failure the target may still commit what came before it, and acknowledge that.
      this.#ending.abort();
      this.#running?.copies.close();
      if (!this.#replication) this.#hangUp.abort();
    }
  }

  stored(lsn: Lsn): void {
    if (lsn > this.#secured) this.#secured = lsn;
  }

  acknowledge(lsn: Lsn): void {
    this.stored(lsn);
    if (!this.#request.dryRun) this.#replication?.acknowledge(lsn);
  }

  status(): SourceStatus {
    const slot = this.#running?.surveyor.slot;
    const received = this.#replication?.received;
    return {
      lastHeardAt: this.#replication?.wire.heardAt,
      backlogBytes: slot && received !== undefined ? Math.max(Number(lsnOf(slot.head) - received), 0) : undefined,
      heldBytes: slot?.heldBytes,
      copies: this.#running?.copies.progress,
    };
  }

  readonly close = (): Promise<void> => {
    this.#request.signal.removeEventListener('abort', this.close);
    this.#ending.abort();
    this.#bell.ring();
    this.#running?.copies.close();
    this.#closed ??= Promise.resolve(this.#replication?.close()).then(() => this.#hangUp.abort());
    return this.#closed;
  };

  async *#open(): AsyncGenerator<SourceEvent[], Running> {
    const { server, selection, scratch, log } = this.#options;
    const [request, requests, bell, { signal }] = [this.#request, this.#requests, this.#bell, this.#ending];
    const catalog = new Catalog(await Session.open(server, signal), server.publication, selection);
    const facts = await readFacts(catalog.session);
    // In a failover the address may lead to a standby for a moment.
    if (facts.standby && request.position) throw postgresError('POSTGRES_UNREACHABLE', 'the server is a standby');
    requireNone([...unsupported(facts), ...serverFindings(facts)]);
    const replication = await Session.open(server, this.#hangUp.signal, 'replication');
    const history = await identify(replication);
    const scope = { server, catalog, requests, log, scratch, dryRun: request.dryRun, signal, bell };
    const roster = new Roster(catalog, await catalog.surveyAll(notedTables(request.state)), requests, log);
    const threshold = { scope, request, facts, roster, history, replication };
    const { from, snapshot } = yield* request.position ? resume(threshold, request.position) : begin(threshold);
    signal.throwIfAborted();

    if (request.position || !request.dryRun) {
      this.#replication = new Replication(replication, server, from, facts.senderTimeout, bell.ring);
    }
    // A dry run of a first start has no slot to read, and so nothing to wait for.
    const cursor = this.#replication ?? { received: 2n ** 63n, report() {} };
    const interval = request.once ? Number.POSITIVE_INFINITY : server.schemaInterval;
    const [copies, surveyor] = [new Copies(scope, roster, history), new Surveyor(scope, roster, interval)];
    const decoder = new Decoder(roster, roster.replicas, history, cursor);
    this.#offered = this.#secured = from;
    this.#running = { scope, history, decoder, copies, surveyor, cursor };
    requests.onRequest = () => {
      roster.unsettled = true;
      bell.ring();
    };
    const events: SourceEvent[] = [];
    if (request.position) roster.queueRequested();
    copies.start(events, snapshot);
    if (events.length > 0) yield [...events, { kind: 'commit', position: null, time: null }];
    return this.#running;
  }

  async *#follow(running: Running): AsyncGenerator<readonly SourceEvent[]> {
    const { scope, decoder, copies, surveyor, cursor } = running;
    const { server, signal } = scope;
    const isOver = () => (this.#request.once || scope.dryRun) && !decoder.open && copies.idle && surveyor.idle;
    let isVerified = false;
    while (!signal.aborted && !isOver()) {
      const data = this.#replication?.wire.take();
      if (data && !isVerified) {
        // Only now that the slot is firn's can nobody else move it.
        requireSlot(await readSlot(scope.catalog.session, server.slot), server.slot, cursor.received);
        isVerified = true;
      }
      for await (const events of data ? decoder.decode(data) : [[]]) {
        if (events.length > 0) yield events;
        if (!decoder.open && (isVerified || !this.#replication)) yield* this.#between(running);
        if (signal.aborted || isOver()) break;
      }
      if (!data && !isOver()) await this.#bell.wait(Math.min(server.schemaInterval, 500));
    }
    if (!signal.aborted) yield* store(scope, [], positionOf(cursor.received, running.history));
  }

  async *#between({ scope, history, copies, surveyor, cursor }: Running): AsyncGenerator<readonly SourceEvent[]> {
    const reached = cursor.received;
    yield* copies.advance(reached);
    const events: SourceEvent[] = [];
    await surveyor.advance(reached, events);
    copies.start(events);
    if (events.length > 0) yield [...events, { kind: 'commit', position: positionOf(reached, history), time: null }];
    if (reached <= this.#offered || !this.#replication) return;

    // Even after a change no batch need be due, as the mapping may have dropped it.
    const urgent = reached - this.#secured > scope.server.idleLogLimit;
    if (urgent) this.#secured = reached;
    this.#offered = reached;
    yield [{ kind: 'commit', position: positionOf(reached, history), time: null, urgent }];
  }
}
