/** Faults that can be injected before the statement runs (the default), or after it has taken effect. */
type Timed = { when?: 'before' | 'after' } & (
  | { action: 'fail'; code: string; message?: string }
  | { action: 'delay'; ms: number }
  /** Waits for a promise, even if the statement is cancelled meanwhile. */
  | { action: 'hold'; until: Promise<unknown> }
  /** Never answers, however often the driver asks. */
  | { action: 'hang' }
  /** Cuts the connection once. The driver sends the request again by itself. */
  | { action: 'drop' }
  /** Ends the session, rolling back its transaction, and says so. */
  | { action: 'kill-session' }
  /** Rolls back the session's transaction, as another session can, and says nothing. */
  | { action: 'abort-transaction' }
);

export type Effect = Timed | { action: 'short-copy'; rows: number } | { action: 'lose-upload' };

export type FaultRule = Effect & {
  match: RegExp;
  /** How many matching statements pass first. By default, none. */
  skip?: number;
  /** How many matching statements then get the fault. By default, one. */
  times?: number;
};

export interface Fault {
  /** How many statements have had the fault. */
  readonly hits: number;
  /** Resolves when the first statement gets the fault. */
  readonly struck: Promise<void>;
  remove(): void;
}

interface ActiveRule {
  rule: FaultRule;
  seen: number;
  hits: number;
  onHit(): void;
}

export class Faults {
  /** While true, every request has its connection cut. Sessions and their locks live on. */
  down = false;
  /** How many requests have had their connection cut because of `down`. */
  refused = 0;
  readonly #rules = new Set<ActiveRule>();

  add(rule: FaultRule): Fault {
    const active: ActiveRule = { rule, seen: 0, hits: 0, onHit() {} };
    this.#rules.add(active);
    return {
      get hits() {
        return active.hits;
      },
      struck: new Promise((resolve) => {
        active.onHit = resolve;
      }),
      remove: () => void this.#rules.delete(active),
    };
  }

  clear(): void {
    this.#rules.clear();
    this.down = false;
  }

  /** The effect of the first rule that is due for this statement. */
  take(sql: string): Effect | undefined {
    for (const active of this.#rules) {
      const { match, skip = 0, times = 1 } = active.rule;
      if (active.hits >= times || sql.search(match) < 0 || ++active.seen <= skip) continue;
      active.hits++;
      active.onHit();
      return active.rule;
    }
    return undefined;
  }
}
