import { systemClock } from '../../core/clock.ts';
import { FirnError } from '../../core/error.ts';
import { qualifiedName, type SourceName } from '../../core/table.ts';

const LOOK_INTERVAL_MS = 250;
const AFTER_FAILURE_MS = 5000;

/** For a copy that has given way. */
export const GIVING_WAY_FIX =
  'If this keeps happening, pause the statements that wait for the table until it is copied. For a MySQL table that is not InnoDB, you can also set firn.mysql.blockWrites=true.';

/** The error of a comparison whose read gave way. */
export const gaveWay = (table: SourceName): FirnError =>
  new FirnError(
    'VERIFY_INCOMPLETE',
    `the read of ${qualifiedName(table)} gave way to a session that waited for its lock`,
  );

interface HeldLocks {
  /** Whether another session is waiting for one of them. */
  areAwaited(): Promise<boolean>;
  /** Closes the connections that hold them, so that whatever is reading there fails. */
  release(): void;
}

/**
 * A read keeps DDL off its table, and the application's statements queue behind DDL that waits. So this releases the
 * read's locks as soon as another session waits for them. It watches a real server, and runs on the system's time.
 */
export class LockWatch {
  readonly #stopped = new AbortController();
  #gaveWay = false;

  constructor(locks: HeldLocks, signal: AbortSignal) {
    void this.#watch(locks, AbortSignal.any([signal, this.#stopped.signal]));
  }

  /** Once it is true, the rows that were read may be incomplete, and a failure of the read means nothing. */
  get gaveWay(): boolean {
    return this.#gaveWay;
  }

  /** Resolves with undefined if `step` fails after the locks were released. */
  unlessGivenWay<T>(step: Promise<T>): Promise<T | undefined> {
    return step.catch((error) => (this.#gaveWay ? undefined : Promise.reject(error)));
  }

  stop(): void {
    this.#stopped.abort();
  }

  async #watch(locks: HeldLocks, signal: AbortSignal): Promise<void> {
    for (let waitMs = LOOK_INTERVAL_MS; !this.#gaveWay; ) {
      await systemClock.sleep(waitMs, signal);
      // A look that fails must not fail the read. If the server is gone, the read finds that out itself.
      const areAwaited = !signal.aborted && (await locks.areAwaited().catch(() => undefined));
      if (signal.aborted) return;
      this.#gaveWay = areAwaited === true;
      waitMs = areAwaited === undefined ? AFTER_FAILURE_MS : LOOK_INTERVAL_MS;
    }
    locks.release();
  }
}
