import type { Activity, PipelineStatus } from '../core/status.ts';

/** The milliseconds for which work may stand still before the pipeline counts as stuck. */
export interface StuckLimits {
  readonly stuckAfter: number;
  /** Added to that while a statement is running. */
  readonly statement: number;
}

/** Why the pipeline is not live, and why it is not ready. Null if it is. */
export interface Health {
  readonly stuck: string | null;
  readonly unready: string | null;
}

const WAITS: Record<Activity['step'], string> = {
  read: 'the source has more to read, and has given nothing',
  fold: 'folding changes has made no progress',
  target: 'the target has run no statement of the work in hand',
  statement: 'a statement has been running',
};

/** Tells a loop that hangs from one that is idle, is retrying, or waits for a long statement. */
export class Watchdog {
  readonly #limits: StuckLimits;
  /** The backlog as it was when the source was first seen to have fallen quiet. */
  #quiet = { since: Number.NaN, backlog: 0 };

  constructor(limits: StuckLimits) {
    this.#limits = limits;
  }

  judge(status: PipelineStatus, now: number): Health {
    const stuck = this.#stuck(status, now);
    return { stuck, unready: stuck ?? (status.state === 'running' ? null : status.state) };
  }

  #stuck({ state, activity: { step, ...activity }, source }: PipelineStatus, now: number): string | null {
    const { stuckAfter, statement } = this.#limits;
    const since = step === 'read' ? Math.max(activity.since, source.lastHeardAt ?? 0) : activity.since;
    if (step === 'read') {
      // A backlog alone proves nothing: it may be half a record, whose writer has died.
      const backlog = source.backlogBytes ?? 0;
      if (this.#quiet.since !== since) this.#quiet = { since, backlog };
      if (state !== 'running' || source.copies?.length || backlog <= this.#quiet.backlog) return null;
    }
    const limit = stuckAfter + (step === 'statement' ? statement : 0);
    return now - since > limit ? `${WAITS[step]} for ${Math.round((now - since) / 1000)} s` : null;
  }
}
