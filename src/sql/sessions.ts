import { setTimeout as sleep } from 'node:timers/promises';
import type { Clock } from '../core/clock.ts';
import type { Connection, OnPage } from '../core/connection.ts';
import type { Engine } from './engine.ts';

/** Long enough for the next of several calls to find the session open, short enough that a reader hardly waits. */
const LINGER_MS = 25;
/** Under steady work an exclusive engine is held for one turn, then released for a gap in which another process can open it. */
const TURN_MS = 3000;
const GAP_MS = 60;

export interface Session extends Connection {
  /** How many statements it has run. */
  readonly statements: number;
  /** The temporary tables it has. */
  readonly scratch: Set<string>;
}

/** Gives one piece of work at a time the target's one session. A failure ends the session, and its transaction with it. */
export class Sessions {
  lastStatement = { running: false, at: 0 };
  readonly #engine: Engine;
  readonly #clock: Clock;
  #open: { readonly session: Session; readonly access: 'read' | 'write'; readonly since: number } | null = null;
  #queue: Promise<unknown> = Promise.resolve();
  #linger: NodeJS.Timeout | undefined;

  constructor(engine: Engine, clock: Clock) {
    this.#clock = clock;
    this.#engine = engine;
  }

  use<T>(access: 'read' | 'write', work: (session: Session) => Promise<T>): Promise<T> {
    return this.#enqueue(async () => {
      try {
        return await work(await this.#session(access));
      } catch (error) {
        await this.#end();
        throw error;
      } finally {
        if (this.#engine.exclusive) this.#linger = setTimeout(() => void this.close(), LINGER_MS);
      }
    });
  }

  /** Waits for the work in hand. The next `use` opens a new session. */
  close(): Promise<void> {
    return this.#enqueue(() => this.#end());
  }

  #enqueue<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#queue.then(() => {
      clearTimeout(this.#linger);
      return work();
    });
    this.#queue = result.catch(() => {});
    return result;
  }

  async #session(access: 'read' | 'write'): Promise<Session> {
    if (this.#engine.exclusive && this.#open) {
      const isOverdue = this.#clock.now() - this.#open.since > TURN_MS;
      if (isOverdue || (access === 'write' && this.#open.access === 'read')) await this.#end();
      if (isOverdue) await sleep(GAP_MS);
    }
    if (!this.#open) {
      const session = this.#sessionOn(await this.#engine.connect(access));
      this.#open = { session, access, since: this.#clock.now() };
    }
    return this.#open.session;
  }

  #sessionOn(connection: Connection): Session {
    const setRunning = (running: boolean) => {
      this.lastStatement = { running, at: this.#clock.now() };
    };
    const session = {
      statements: 0,
      scratch: new Set<string>(),
      run(sql: string, onPage?: OnPage) {
        session.statements++;
        setRunning(true);
        return connection.run(sql, onPage).finally(() => setRunning(false));
      },
      close: () => connection.close(),
    };
    return session;
  }

  async #end(): Promise<void> {
    const open = this.#open;
    this.#open = null;
    await open?.session.close();
  }
}
