import type { Clock } from '../../core/clock.ts';
import { FirnError } from '../../core/error.ts';
import { type Commit, type Position, storedNow } from '../../core/event.ts';
import type { Task } from '../../core/task.ts';
import type { Emit, Transform } from '../../core/transform.ts';

interface WaitingTask {
  readonly task: Task;
  /** Its events are in a batch, so it can no longer be withdrawn. */
  isInBatch: boolean;
  end(error?: FirnError): void;
}

/** What commands want committed between two of the source's transactions. */
export class Tasks {
  /** Called when a task is added, so that a loop which waits on a quiet source wakes up. */
  onAdded = () => {};
  readonly #clock: Clock;
  readonly #waiting = new Set<WaitingTask>();
  #wantsCommit = false;
  #isClosed = false;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Resolves once the target has committed the task's events. Rejects if it is not yet due after `waitMs`. */
  add(task: Task, waitMs: number): Promise<void> {
    if (this.#isClosed) return Promise.reject(interrupted());
    const timer = new AbortController();
    return new Promise<void>((resolve, reject) => {
      const end = (error?: FirnError) => {
        this.#waiting.delete(waiting);
        timer.abort();
        if (error) reject(error);
        else resolve();
      };
      const waiting: WaitingTask = { task, isInBatch: false, end };
      this.#waiting.add(waiting);
      void this.#clock.sleep(waitMs, timer.signal).then(() => {
        if (!timer.signal.aborted && !waiting.isInBatch)
          end(new FirnError('REPLICA_BEHIND', `the replica did not catch up within ${waitMs / 1000} s`));
      });
      this.#wantsCommit = true;
      this.onAdded();
    });
  }

  /** Whether a task has come since the last call. The caller then supplies a commit, as a quiet source sends none. */
  takeCommitRequest(): boolean {
    const wanted = this.#wantsCommit;
    this.#wantsCommit = false;
    return wanted;
  }

  /** Adds the tasks that are due to the end of a transaction, where they see every change before and none after. */
  atCommits(start: Position | null): Transform {
    return {
      open: (_, emit) => {
        // A batch of the read before this one may or may not have committed.
        for (const waiting of this.#waiting) if (waiting.isInBatch) waiting.end(interrupted());
        this.#wantsCommit = this.#waiting.size > 0;
        let position = start;
        return (event) => {
          if (event.kind !== 'commit') return emit(event);
          position = event.position ?? position;
          emit(this.#waiting.size === 0 ? event : this.#emitDue(event, position, emit));
        };
      },
    };
  }

  close(): void {
    this.#isClosed = true;
    for (const waiting of this.#waiting) waiting.end(interrupted());
  }

  /** Emits the events of the tasks that are due, and returns the commit that is to follow them. */
  #emitDue(commit: Commit, position: Position | null, emit: Emit): Commit {
    const due = [...this.#waiting].filter(({ task, isInBatch }) => !isInBatch && (task.isDue?.(position) ?? true));
    if (due.length === 0) return commit;
    for (const waiting of due) {
      waiting.isInBatch = true;
      for (const event of waiting.task.events?.() ?? []) emit(event);
    }
    return storedNow(commit, () => {
      for (const waiting of due) waiting.end();
    });
  }
}

const interrupted = () => new FirnError('REQUEST_INTERRUPTED', 'the pipeline was interrupted before it confirmed this');
