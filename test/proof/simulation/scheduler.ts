import { setTimeout as sleep, setImmediate as turn } from 'node:timers/promises';

export interface Step {
  /** Names a sequence of steps, such as a process's statements. Steps that are due together run in this order. */
  readonly lane: string;
  /** Virtual milliseconds. */
  due: number;
  /** The process that must be running for it to happen. */
  readonly actor?: object;
  run(): void | Promise<void>;
}

const FILE_WORK = /^(FSReq|CloseReq)/;

/**
 * Virtual time. A step runs only when all the work that the one before started has finished, so that nothing depends on how
 * fast the machine is.
 */
export class Scheduler {
  now = Date.UTC(2026, 0, 1);
  readonly #steps = new Set<Step>();

  post(step: Step): void {
    this.#steps.add(step);
  }

  /** Resolves after `ms`, or as soon as `signal` aborts. */
  wait(lane: string, actor: object, ms: number, signal?: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const run = () => {
        this.#steps.delete(step);
        signal?.removeEventListener('abort', run);
        resolve();
      };
      const step = { lane, actor, due: this.now + ms, run };
      if (signal?.aborted) return resolve();
      signal?.addEventListener('abort', run);
      this.post(step);
    });
  }

  /** Delays every step of the actor by `ms`, which may be infinite. */
  freeze(actor: object, ms: number): void {
    for (const step of this.#steps) if (step.actor === actor) step.due += ms;
  }

  /** Returns false if nothing will ever happen again. */
  async advance(): Promise<boolean> {
    await turn();
    while (process.getActiveResourcesInfo().some((kind) => FILE_WORK.test(kind))) await sleep(1);
    const [next] = [...this.#steps]
      .filter(({ due }) => Number.isFinite(due))
      .sort((a, b) => a.due - b.due || (a.lane < b.lane ? -1 : Number(a.lane > b.lane)));
    if (!next) return false;
    this.#steps.delete(next);
    this.now = Math.max(this.now, next.due);
    await next.run();
    return true;
  }
}
