import type { Clock } from '../../core/clock.ts';
import type { FirnError } from '../../core/error.ts';
import type { Position } from '../../core/event.ts';
import type { KeptLog } from '../../core/kept-log.ts';
import type { Log } from '../../core/log.ts';
import type { PipelineStatus } from '../../core/status.ts';
import type { Alert } from './alert.ts';
import type { Announcer } from './announcer.ts';
import { type AlertRules, failureAlert, STOPPED } from './rules.ts';

const EVERY_MS = { status: 1000, keptLog: 30_000 };
/** How long a process that is ending waits for the hook. */
const LAST_WORD_MS = 5000;

export interface AlerterOptions {
  readonly announcer: Announcer;
  readonly rules: AlertRules;
  readonly clock: Clock;
  readonly log: Log;
  status(): PipelineStatus;
  keptLog(position: Position | null, signal: AbortSignal): Promise<KeptLog | undefined>;
}

/** How a run ended. `finished`: `--once` applied all that it could. `replaced`: another process carries on. */
export type Ending = 'finished' | 'stopped' | 'replaced' | FirnError;

/** Watches the pipeline's status from beside the loop, which never waits for it. */
export class Alerter {
  readonly #options: AlerterOptions;
  readonly #ending = new AbortController();
  /** Cuts short the message that is on its way. */
  readonly #givingUp = new AbortController();
  #watching: Promise<void> = Promise.resolve();
  #keptLog: KeptLog | undefined;

  constructor(options: AlerterOptions) {
    this.#options = options;
  }

  start(): void {
    this.#watching = this.#watchStatus();
    void this.#watchKeptLog();
  }

  /** Sends the last messages. It never rejects, and takes a few seconds at most. */
  async end(ending: Ending): Promise<void> {
    this.#ending.abort();
    // A short run may end before the source has answered, and only now has the checkpoint to ask about.
    if (ending === 'finished') await this.#readKeptLog(LAST_WORD_MS);
    const deadline = setTimeout(() => this.#givingUp.abort(), LAST_WORD_MS);
    await this.#watching;
    if (ending !== 'replaced') await this.#announce(() => this.#holdingAfter(ending));
    clearTimeout(deadline);
  }

  async #watchStatus(): Promise<void> {
    const { signal } = this.#ending;
    while (!signal.aborted) {
      await this.#announce(() => this.#holding());
      await this.#options.clock.sleep(EVERY_MS.status, signal);
    }
  }

  /** On a connection of its own: the log grows fastest while the target is down, when the pipeline is not reading. */
  async #watchKeptLog(): Promise<void> {
    const { clock } = this.#options;
    const { signal } = this.#ending;
    while (!signal.aborted) {
      await this.#readKeptLog(EVERY_MS.keptLog);
      await clock.sleep(this.#keptLog ? EVERY_MS.keptLog : EVERY_MS.keptLog / 6, signal);
    }
  }

  async #readKeptLog(limitMs: number): Promise<void> {
    const { log, status, keptLog } = this.#options;
    try {
      this.#keptLog = await keptLog(status().checkpoint?.position ?? null, AbortSignal.timeout(limitMs));
    } catch (error) {
      log.debug({ error }, 'the source could not be asked how much log it keeps');
    }
  }

  #holding(): Alert[] {
    const { rules, announcer, status, clock } = this.#options;
    return rules.holding(announcer.open, status(), this.#keptLog, clock.now());
  }

  #holdingAfter(ending: Exclude<Ending, 'replaced'>): Alert[] {
    const holding = this.#holding();
    if (ending === 'finished') return holding.filter(({ kind }) => kind !== 'failed' && kind !== 'behind');
    if (ending === 'stopped') return [...holding, STOPPED];
    // A start that fails at once has not put an end to an earlier stop.
    const earlier = this.#options.announcer.open.filter(({ kind }) => kind === 'stopped' || kind === 'failed');
    return [...holding, ...earlier, failureAlert(ending)];
  }

  async #announce(holding: () => Alert[]): Promise<void> {
    try {
      await this.#options.announcer.announce(holding(), this.#givingUp.signal);
    } catch (error) {
      const cause = this.#givingUp.signal.aborted ? undefined : error;
      this.#options.log.warn({ place: 'firn.alert.webhook', error: cause }, 'an alert has not been sent');
    }
  }
}
