import type { DdlStep, StateChanges } from '../core/batch.ts';
import type { State } from '../core/event.ts';

/** State keys: the steps that may not have run yet, and the session that runs them. */
const STEPS_KEY = 'ddl';
const SESSION_KEY = 'ddl:session';

/** What the journal needs of a target. */
export interface DdlRunner {
  /** Commits state entries with the checkpoint. It fails if another process has claimed the pipeline. */
  commit(changes: StateChanges): Promise<void>;
  /** Does what is left of a step, which a crash may have cut short. */
  run(step: DdlStep): Promise<void>;
  /** Whether the step only adds something, so that it is safe to repeat after other such steps. */
  isAdditive(step: DdlStep): boolean;
  /** Absent where a statement cannot outlive the process that sent it. */
  readonly session?: {
    id(): Promise<string>;
    abort(id: string): Promise<void>;
  };
}

/**
 * Runs DDL so that the next claim can finish it after a crash. DDL commits at once, outside the checkpoint's fence, so
 * the steps are first stored with the checkpoint, and then taken off that list as they are done.
 *
 * A statement that its sender gave up on can still run later, when its column's name may belong to another column. So
 * the journal also stores the session that runs the steps, and whoever takes them over aborts that session first.
 */
export class DdlJournal {
  readonly #runner: DdlRunner;

  constructor(runner: DdlRunner) {
    this.#runner = runner;
  }

  /** Stores the steps together with `intent`, the state entries that describe their outcome, and then runs them. */
  async storeAndRun(steps: readonly DdlStep[], intent: StateChanges): Promise<void> {
    if (steps.length === 0) return;
    await this.#runner.commit(new Map([...withPendingDdl(intent, steps), ...(await this.#sessionEntry())]));
    await this.#runAll(steps);
  }

  /** Runs steps that are stored already. See `withPendingDdl`. */
  async runStored(steps: readonly DdlStep[]): Promise<void> {
    if (steps.length === 0) return;
    const sessionEntry = await this.#sessionEntry();
    if (sessionEntry.size > 0) await this.#runner.commit(sessionEntry);
    await this.#runAll(steps);
  }

  /** After a claim: finishes the steps that an earlier writer left in `state`. */
  async resume(state: State): Promise<void> {
    const earlierSession = state.get(SESSION_KEY);
    if (earlierSession !== undefined) await this.#runner.session?.abort(earlierSession);
    await this.runStored(JSON.parse(state.get(STEPS_KEY) ?? '[]'));
  }

  /** A step is safe to repeat only while no later one has run, unless both are additive. So a commit goes between them. */
  async #runAll(steps: readonly DdlStep[]): Promise<void> {
    const runner = this.#runner;
    for (const [index, step] of steps.entries()) {
      await runner.run(step);
      const next = steps[index + 1];
      if (!next) await runner.commit(new Map([STEPS_KEY, SESSION_KEY].map((key) => [key, null])));
      else if (!runner.isAdditive(step) || !runner.isAdditive(next))
        await runner.commit(withPendingDdl(new Map(), steps.slice(index + 1)));
    }
  }

  async #sessionEntry(): Promise<StateChanges> {
    const id = await this.#runner.session?.id();
    return new Map(id === undefined ? [] : [[SESSION_KEY, id]]);
  }
}

/** Adds steps to the state changes of a commit, to be run once that commit has succeeded. */
export function withPendingDdl(changes: StateChanges, steps: readonly DdlStep[]): StateChanges {
  return steps.length === 0 ? changes : new Map([...changes, [STEPS_KEY, JSON.stringify(steps)]]);
}

export function hasPendingDdl(state: State): boolean {
  return state.has(STEPS_KEY);
}
