import type { Change, SourceEvent } from '../../../core/event.ts';
import type { MysqlContext } from '../context.ts';
import type { MysqlTables } from '../tables.ts';
import type { CascadeGraph } from './graph.ts';
import { bytesOf, type CascadeResolver, WINDOW } from './resolver.ts';

/** Transactions are held for no longer than this, however long the batch interval is. */
const LONGEST_HOLD_MS = 60_000;
/** The interval between rounds of lookups while a copy or a poll waits for the stream. */
const HURRIED_MS = 1000;

/** Whole transactions, in which every one that begins a cascade has the same graph. */
interface Run {
  readonly graph: CascadeGraph;
  readonly events: SourceEvent[];
}

/**
 * Holds the log's transactions back from the first that may begin a cascade, so that one round of lookups serves many.
 * Transactions before that one go straight on.
 */
export class CascadeWindow {
  readonly #context: MysqlContext;
  readonly #tables: MysqlTables;
  readonly #resolver: CascadeResolver;
  readonly #endsWhenCaughtUp: boolean;
  #runs: Run[] = [];
  #heldSince = 0;
  #releasedAt = Number.NEGATIVE_INFINITY;
  #held = { events: 0, bytes: 0 };
  /** The open transaction. It waits, since the target must be able to commit all that came before it. */
  #open: SourceEvent[] = [];
  #openBytes = 0;
  /** The open transaction's latest row change. */
  #lastChange: Change | undefined;
  /** Part of the open transaction has gone on. */
  #isPassing = false;
  /** A transaction that was too large to wait has begun cascades. Its commit is the first event held. */
  #hasLostCascades = false;
  #hasSeenKeys: boolean;

  constructor(context: MysqlContext, tables: MysqlTables, resolver: CascadeResolver, once: boolean) {
    this.#context = context;
    this.#endsWhenCaughtUp = once;
    this.#tables = tables;
    this.#resolver = resolver;
    this.#hasSeenKeys = !tables.cascadeGraph.isEmpty;
  }

  get isHolding(): boolean {
    return this.#runs.length > 0;
  }

  /**
   * Whether to `release` now. A lone cascade goes at once, and those that keep coming once in a batch interval.
   * `hasBacklog`: more of the log is about to arrive.
   */
  isDue(hasBacklog: boolean): boolean {
    if (!this.isHolding) return false;
    const { clock, targetLookup } = this.#context;
    const tables = this.#tables;
    if (clock.now() - this.#heldSince >= LONGEST_HOLD_MS) return true;
    if (hasBacklog) return false;
    const isAwaited =
      this.#endsWhenCaughtUp ||
      tables.isPollRequested ||
      !tables.snapshotQueue.isEmpty ||
      tables.all.some(({ spool }) => spool);
    const interval = Math.min(targetLookup?.batchInterval ?? 0, isAwaited ? HURRIED_MS : LONGEST_HOLD_MS);
    return clock.now() - this.#releasedAt >= interval;
  }

  /** Takes all that the decoder has made so far, so that the tables' states are those at the end of `chunk`. */
  async *take(chunk: SourceEvent[]): AsyncGenerator<SourceEvent[]> {
    this.#hasSeenKeys ||= !this.#tables.cascadeGraph.isEmpty;
    if (!this.#hasSeenKeys) {
      if (chunk.length > 0) this.#isPassing = chunk.at(-1)?.kind !== 'commit';
      return yield chunk;
    }
    const passed: SourceEvent[] = [];
    for (const event of chunk) this.#add(event, passed);
    yield passed;

    const isOpenTooLarge = isFull(this.#open.length, this.#openBytes);
    if (isOpenTooLarge || this.#hasLostCascades || isFull(this.#held.events, this.#held.bytes)) yield* this.release();
    if (!isOpenTooLarge) return;
    yield this.#takeOpen();
    this.#isPassing = true;
  }

  /** Yields the held transactions, with their cascades. */
  async *release(): AsyncGenerator<SourceEvent[]> {
    const runs = this.#runs;
    if (runs.length === 0) return;
    this.#runs = [];
    this.#held = { events: 0, bytes: 0 };
    // A table's new state must commit with the first change that it misses. States are known only as of the last held
    // transaction, so from the first doubt on the transactions become one.
    let isMerging = this.#hasLostCascades;
    this.#hasLostCascades = false;
    for (const { graph, events: logged } of runs) {
      const { events, certainEvents, doubts } = yield* this.#resolver.simulate(graph, logged, !isMerging);
      const kept = isMerging ? 0 : certainEvents;
      isMerging ||= doubts.size > 0;
      yield* inChunks(isMerging ? events.filter(({ kind }, at) => at < kept || kind !== 'commit') : events);
    }
    this.#releasedAt = this.#context.clock.now();
    if (!isMerging) return;
    const entries: SourceEvent[] = [];
    this.#tables.save(entries);
    yield [...entries, runs.at(-1)?.events.at(-1) as SourceEvent];
  }

  #add(event: SourceEvent, passed: SourceEvent[]): void {
    if ('after' in event) this.#lastChange = event;
    if (event.kind === 'commit') this.#commit(event, passed);
    else if (this.#isPassing) passed.push(event);
    else if (event.kind === 'abort') this.#takeOpen();
    else {
      this.#open.push(event);
      this.#openBytes += bytesOf(event);
    }
  }

  #commit(commit: SourceEvent, passed: SourceEvent[]): void {
    const graph = this.#lastChange && this.#resolver.graphOf(this.#lastChange.transaction);
    if (graph && this.#isPassing) {
      this.#resolver.abandon((this.#lastChange as Change).transaction, 'the transaction was too large to follow');
      this.#hasLostCascades = true;
    }
    if (graph && !this.isHolding) this.#heldSince = this.#context.clock.now();
    if (graph && graph !== this.#runs.at(-1)?.graph) this.#runs.push({ graph, events: [] });
    const run = this.#runs.at(-1);
    if (run) this.#held = { events: this.#held.events + this.#open.length, bytes: this.#held.bytes + this.#openBytes };
    const into = run?.events ?? passed;
    for (const event of this.#takeOpen()) into.push(event);
    into.push(commit);
    this.#lastChange = undefined;
    this.#isPassing = false;
  }

  #takeOpen(): SourceEvent[] {
    const events = this.#open;
    this.#open = [];
    this.#openBytes = 0;
    return events;
  }
}

const isFull = (events: number, bytes: number) => events >= WINDOW.events || bytes >= WINDOW.bytes;

function* inChunks(events: readonly SourceEvent[]): Generator<SourceEvent[]> {
  const size = 4000;
  for (let at = 0; at < events.length; at += size) yield events.slice(at, at + size);
}
