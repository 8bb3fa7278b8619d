import type { Clock } from '../core/clock.ts';
import { FirnError } from '../core/error.ts';
import type { Commit, Position, SourceEvent, State } from '../core/event.ts';
import type { Mapping, ReadRequest, Source } from '../core/source.ts';
import type { Observer, Task } from '../core/task.ts';
import { Skip, type Skipped } from '../operations/skip/skip.ts';
import { recordSkipped } from '../operations/skip/skipped.ts';
import { Pauses } from '../transform/pauses.ts';

type Emit = (event: SourceEvent) => void;
type Chunk = readonly SourceEvent[];

interface Waiting {
  readonly task: Task;
  /** Its events are in a batch, so it can no longer be withdrawn. */
  taken: boolean;
  end(error?: FirnError): void;
}

/** How many transaction ids are remembered. Each one that is logged but not yet visible holds a connection open. */
const RECENT = 4096;

/**
 * Where commands reach into a running pipeline. It stands between the source, the mapping and the loop, so that what
 * it adds or leaves out takes effect at a source position and commits with the checkpoint.
 */
export class CommandQueue {
  /** Give these two to the loop in place of the real ones. */
  readonly source: Source;
  readonly mapping: Mapping;
  /** While true, the source is not read. A command that runs the pipeline by itself then changes nothing else. */
  holdsSource = false;
  readonly #source: Source;
  readonly #clock: Clock;
  readonly #waiting = new Set<Waiting>();
  readonly #observers = new Set<Observer>();
  readonly #recent: string[] = [];
  #transactions = 0;
  #position: Position | null = null;
  #pauses = new Pauses(new Map());
  #skip: Skip | undefined;
  #nudge = false;
  #wake = () => {};

  constructor(source: Source, mapping: Mapping, clock: Clock) {
    this.#source = source;
    this.#clock = clock;
    this.mapping = { selection: mapping.selection, open: (state, emit) => this.#open(mapping, state, emit) };
    this.source = new Proxy(source, {
      get: (_, name) => {
        const member = name === 'read' ? (request: ReadRequest) => this.#read(request) : Reflect.get(source, name);
        return typeof member === 'function' ? member.bind(source) : member;
      },
    });
  }

  get pauses(): Pauses {
    return this.#pauses;
  }

  /** Shows an observer every later event. Returns the ids of the transactions that came last before. */
  watch(observer: Observer): string[] {
    this.#observers.add(observer);
    return [...this.#recent];
  }

  unwatch(observer: Observer): void {
    this.#observers.delete(observer);
  }

  /** Resolves once the target has committed the task's events, and all that came before them. */
  async commit(task: Task, waitMs: number): Promise<void> {
    const timer = new AbortController();
    await new Promise<void>((resolve, reject) => {
      const end = (error?: FirnError) => {
        this.#waiting.delete(waiting);
        timer.abort();
        if (error) reject(error);
        else resolve();
      };
      const waiting: Waiting = { task, taken: false, end };
      this.#waiting.add(waiting);
      void this.#clock.sleep(waitMs, timer.signal).then(() => {
        if (!timer.signal.aborted && !waiting.taken)
          end(new FirnError('REPLICA_BEHIND', `the replica did not catch up within ${waitMs / 1000} s`));
      });
      this.#nudge = true;
      this.#wake();
    });
  }

  /** `thenHold`: read no further than the skipped transaction. */
  async skip(position: string, waitMs: number, thenHold = false): Promise<Skipped> {
    if (this.#skip) throw new FirnError('USAGE', 'another skip is waiting for its transaction');
    const skip = new Skip(position, thenHold);
    const timer = new AbortController();
    this.#skip = skip;
    void this.#clock.sleep(waitMs, timer.signal).then(() => skip.withdraw());
    try {
      return await skip.stored;
    } finally {
      timer.abort();
      this.#skip = undefined;
    }
  }

  /** The pipeline has ended, so nothing that waits will be done. */
  close(): void {
    for (const waiting of this.#waiting) waiting.end(interrupted());
    this.#skip?.close();
  }

  #open(mapping: Mapping, state: State, emit: Emit): Emit {
    const pauses = new Pauses(state);
    this.#pauses = pauses;
    let skipping = false;
    let transaction: unknown;
    const map = mapping.open(state, (event) => {
      if (event.kind === 'commit') return emit(this.#withTasks(event, emit));
      if (skipping) return emit(recordSkipped(event));
      if (this.#observers.size > 0) for (const observer of this.#observers) observer.mapped(event);
      emit(event);
    });
    return (event) => {
      if ('after' in event && event.transaction !== transaction) {
        transaction = event.transaction;
        if (event.transaction.id !== undefined) this.#recent[this.#transactions++ % RECENT] = event.transaction.id;
      }
      if (this.#observers.size > 0) for (const observer of this.#observers) observer.read(event);
      if (!pauses.admits(event, emit)) return;
      skipping = Skip.covers(event);
      if (!skipping) return map(event);
      try {
        map(event);
      } catch (error) {
        // The mapping's refusal may be the very reason for the skip.
        if (!(error instanceof FirnError)) throw error;
        emit(recordSkipped(event, error));
      }
    };
  }

  /** Tasks join the end of the transaction in hand, where they see every change before theirs and none after. */
  #withTasks(commit: Commit, emit: Emit): Commit {
    this.#position = commit.position ?? this.#position;
    if (this.#waiting.size === 0) return commit;
    const due = [...this.#waiting].filter(({ task, taken }) => !taken && (task.isDue?.(this.#position) ?? true));
    if (due.length === 0) return commit;
    for (const waiting of due) {
      waiting.taken = true;
      for (const event of waiting.task.events?.() ?? []) emit(event);
    }
    const onStored = () => {
      commit.onStored?.();
      for (const waiting of due) waiting.end();
    };
    return { ...commit, urgent: true, onStored };
  }

  /** The source's chunks, and an empty transaction when a task comes while the source is quiet. */
  async *#read(request: ReadRequest): AsyncGenerator<Chunk> {
    for (const waiting of this.#waiting) if (waiting.taken) waiting.end(interrupted());
    this.#position = request.position;
    this.#nudge = this.#waiting.size > 0;
    const chunks = Skip.over(this.#source, request, () => this.#skip);
    const wake = () => this.#wake();
    request.signal.addEventListener('abort', wake);
    let next: Promise<IteratorResult<Chunk>> | undefined;
    let [arrived, between] = [false, true];
    const arrive = () => {
      arrived = true;
      wake();
    };
    try {
      while (!request.signal.aborted) {
        if (!next && !this.holdsSource) {
          arrived = false;
          next = chunks.next();
          next.then(arrive, arrive);
        }
        if (this.#nudge && between) {
          this.#nudge = false;
          yield [{ kind: 'commit', position: null, time: null }];
        } else if (next && arrived) {
          const { done, value } = await next;
          if (done) return;
          next = undefined;
          const last = value.at(-1)?.kind;
          if (last) between = last === 'commit' || last === 'abort';
          yield value;
        } else {
          await new Promise<void>((resolve) => {
            this.#wake = resolve;
          });
        }
      }
    } finally {
      request.signal.removeEventListener('abort', wake);
      await chunks.return(undefined);
    }
  }
}

const interrupted = () => new FirnError('REQUEST_INTERRUPTED', 'the pipeline was interrupted before it confirmed this');
