/** Faults that can strike before the statement runs (the default), or after it has taken effect. */
type Timed = { when?: 'before' | 'after' } & (
  | { action: 'fail'; code: string; message?: string }
  | { action: 'delay'; ms: number }
  /** Never answers, however often the driver asks. */
  | { action: 'hang' }
  /** Cuts the connection once. The driver sends the request again by itself. */
  | { action: 'drop' }
  /** Ends the session, rolling back its transaction, and says so. */
  | { action: 'kill-session' }
);

export type Effect = Timed | { action: 'short-copy'; rows: number } | { action: 'lose-upload' };

export type FaultRule = Effect & {
  match: RegExp;
  /** How many matching statements pass first. By default, none. */
  skip?: number;
  /** How many it then strikes. By default, one. */
  times?: number;
};

export interface Fault {
  /** How many statements it has struck. */
  readonly hits: number;
  /** Settles at the first of them. */
  readonly struck: Promise<void>;
  remove(): void;
}

interface Armed {
  rule: FaultRule;
  seen: number;
  hits: number;
  announce(): void;
}

export class Faults {
  /** While true, every request has its connection cut. Sessions and their locks live on. */
  down = false;
  /** How many requests have had their connection cut because of `down`. */
  refused = 0;
  readonly #armed = new Set<Armed>();

  add(rule: FaultRule): Fault {
    const armed: Armed = { rule, seen: 0, hits: 0, announce() {} };
    this.#armed.add(armed);
    return {
      get hits() {
        return armed.hits;
      },
      struck: new Promise((resolve) => {
        armed.announce = resolve;
      }),
      remove: () => void this.#armed.delete(armed),
    };
  }

  clear(): void {
    this.#armed.clear();
    this.down = false;
  }

  /** The effect of the first rule that is due for this statement. */
  take(sql: string): Effect | undefined {
    for (const armed of this.#armed) {
      const { match, skip = 0, times = 1 } = armed.rule;
      if (armed.hits >= times || sql.search(match) < 0 || ++armed.seen <= skip) continue;
      armed.hits++;
      armed.announce();
      return armed.rule;
    }
    return undefined;
  }
}
