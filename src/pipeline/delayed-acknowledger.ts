import type { Clock } from '../core/clock.ts';
import { asFirnError } from '../core/error.ts';
import type { Position, StateEntry } from '../core/event.ts';
import type { Log } from '../core/log.ts';
import type { ReadRequest, Source } from '../core/source.ts';
import type { Acknowledger } from './acknowledger.ts';

/** Says since when the target's batches follow on from one another. A forced start begins a new history. */
const STATE_KEY = 'failover:history';

/** A position that the target committed, and when: milliseconds since 1970. */
export interface Committed {
  readonly position: Position;
  readonly at: number;
}

export interface Account {
  readonly name: string;
  /** The position in its copy of the checkpoint. */
  position(): Promise<Position | null>;
}

export interface DelayOptions {
  /** Milliseconds, as is `pollInterval`. */
  readonly time?: number;
  /** Those that could be promoted. */
  readonly accounts: readonly Account[];
  readonly pollInterval: number;
  /** The target's latest batches, oldest first. */
  history(): Promise<Committed[]>;
  readonly clock: Clock;
  readonly log: Log;
}

/** One read's positions that the source has not been told about, oldest first. */
interface Hold {
  readonly request: ReadRequest;
  readonly held: Committed[];
  /** The last time that the target is known to have been working. */
  workedAt: number;
  polledAt: number;
  readonly shown: Map<Account, Position | null>;
}

/**
 * Keeps a source from forgetting what a secondary may lack. Only positions of the target's present history are ever
 * acknowledged: after a failover the old primary shows a position that the new one has yet to reach.
 */
export class DelayedAcknowledger implements Acknowledger {
  readonly #source: Source;
  readonly #options: DelayOptions;
  #hold: Hold | undefined;

  constructor(source: Source, options: DelayOptions) {
    this.#source = source;
    this.#options = options;
  }

  async begin(request: ReadRequest): Promise<StateEntry[]> {
    this.#hold = undefined;
    if (request.dryRun) return [];
    const { clock, history, accounts } = this.#options;
    const [start, now] = [JSON.stringify(request.start), clock.now()];
    const stored: { start?: string; since?: number } = JSON.parse(request.state.get(STATE_KEY) ?? '{}');
    const since = request.position !== null && stored.start === start ? stored.since : undefined;
    const held = since === undefined ? [] : (await history()).filter(({ at }) => at >= since);
    if (request.position !== null && held.at(-1)?.position !== request.position)
      held.push({ position: request.position, at: now });
    const never = Number.NEGATIVE_INFINITY;
    const hold: Hold = { request, held, workedAt: never, polledAt: never, shown: new Map() };
    this.#hold = hold;
    if (accounts.length > 0 && !request.once) void this.#watch(hold);
    return since === undefined ? [{ kind: 'state', key: STATE_KEY, value: JSON.stringify({ start, since: now }) }] : [];
  }

  async committed(position: Position): Promise<void> {
    const hold = this.#hold;
    if (!hold) return;
    this.#source.stored?.(position);
    // Time counts only up to a commit. By the clock alone, an outage of the primary would release what it never passed on.
    hold.workedAt = this.#options.clock.now();
    if (hold.held.at(-1)?.position !== position) hold.held.push({ position, at: hold.workedAt });
    // A single run has no time for a timer, and must acknowledge while its read is open.
    if (hold.request.once && hold.workedAt - hold.polledAt >= this.#options.pollInterval) await this.#poll(hold);
    await this.#release(hold);
  }

  async #watch(hold: Hold): Promise<void> {
    const { clock, pollInterval, log } = this.#options;
    const { signal } = hold.request;
    for (;;) {
      await clock.sleep(pollInterval, signal);
      if (signal.aborted) return;
      // With nothing held, no warehouse is woken.
      if (hold.held.length === 0) continue;
      await this.#poll(hold);
      await this.#release(hold).catch((error) => log.warn({}, `cannot acknowledge: ${asFirnError(error).message}`));
    }
  }

  async #poll(hold: Hold): Promise<void> {
    const { accounts, clock, log } = this.#options;
    hold.polledAt = clock.now();
    for (const account of accounts) {
      try {
        hold.shown.set(account, await account.position());
      } catch (error) {
        const { code, message } = asFirnError(error);
        log.warn({ code, account: account.name }, `${message}; the source keeps its log until this account answers`);
      }
    }
  }

  async #release(hold: Hold): Promise<void> {
    const { time, accounts, log } = this.#options;
    const { held, shown, workedAt, request } = hold;
    if (request.signal.aborted) return;
    const limits = accounts.map((account) => held.findIndex(({ position }) => position === shown.get(account)));
    if (time !== undefined) limits.push(held.findLastIndex(({ at }) => at + time <= workedAt));
    const released = held.splice(0, Math.min(...limits) + 1).at(-1);
    if (!released) return;
    log.debug({ position: this.#source.describe(released.position), held: held.length }, 'released to the source');
    await this.#source.acknowledge(released.position);
  }
}
