import type { Clock } from '../../core/clock.ts';
import type { Observer, Task } from '../../core/task.ts';
import { PauseFilter, type Pauses } from '../../transform/pauses.ts';
import { CatchUps } from './catch-ups.ts';
import { Observers } from './observers.ts';
import { type Skipped, Skips } from './skip.ts';
import { Tasks } from './tasks.ts';

/**
 * Where commands such as verify, skip and pause reach a running pipeline. Each part is one of the pipeline's
 * transforms, so what a command adds or leaves out takes effect at a source position and commits with the checkpoint.
 */
export class CommandQueue {
  /** While true, the source is not read. A command that runs the pipeline by itself then changes nothing else. */
  holdsSource = false;
  readonly observers = new Observers();
  readonly pauseFilter = new PauseFilter();
  readonly catchUps = new CatchUps();
  readonly skips: Skips;
  readonly tasks: Tasks;

  constructor(clock: Clock) {
    this.skips = new Skips(clock);
    this.tasks = new Tasks(clock);
  }

  get pauses(): Pauses {
    return this.pauseFilter.pauses;
  }

  get isHoldingSource(): boolean {
    return this.holdsSource || this.skips.isHoldingSource;
  }

  /** Shows an observer every later event. Returns the ids of the transactions that came last before. */
  watch(observer: Observer): string[] {
    return this.observers.add(observer);
  }

  unwatch(observer: Observer): void {
    this.observers.remove(observer);
  }

  /** Resolves once the target has committed the task's events, and all that came before them. */
  commit(task: Task, waitMs: number): Promise<void> {
    return this.tasks.add(task, waitMs);
  }

  /** Resolves once the transaction at `place` is in the rejects table. `thenHold`: read nothing after it. */
  skip(place: string, waitMs: number, thenHold = false): Promise<Skipped> {
    return this.skips.request(place, waitMs, thenHold);
  }

  /** The pipeline has ended, so nothing that waits will be done. */
  close(): void {
    this.tasks.close();
    this.skips.close();
    this.catchUps.close();
  }
}
