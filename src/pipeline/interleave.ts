import type { Clock } from '../core/clock.ts';
import type { Chunk } from '../core/event.ts';
import { Alarm } from './alarm.ts';
import type { CommandQueue } from './commands/command-queue.ts';

const NOTHING: Chunk = [];
const EMPTY_TRANSACTION: Chunk = [{ kind: 'commit', position: null, time: null }];

export interface Inputs {
  readonly commands: CommandQueue;
  /** Aborts when another account has become the primary. Its reason is then thrown. */
  readonly failover: AbortSignal | undefined;
  /** When the open batch should roll. */
  rollsAt(): number;
  /** The chunks end as soon as one of these aborts. */
  readonly until: readonly AbortSignal[];
  readonly clock: Clock;
}

/**
 * Passes on the source's chunks, and does not let a quiet source hold up the loop. It adds an empty chunk when the open
 * batch is due, and an empty transaction when a command needs a commit. It never closes the source.
 */
export async function* interleave(source: AsyncIterator<Chunk>, inputs: Inputs): AsyncGenerator<Chunk, void> {
  const { commands, failover, rollsAt, until, clock } = inputs;
  // One callback serves every cause. A race with promises that last would keep each chunk alive.
  let resume = () => {};
  const wake = () => resume();
  const alarm = new Alarm(clock, wake);
  const signals = failover ? [...until, failover] : until;
  for (const signal of signals) signal.addEventListener('abort', wake);
  commands.tasks.onAdded = wake;

  let next: Promise<IteratorResult<Chunk>> | undefined;
  let hasArrived = false;
  let isBetweenTransactions = true;
  const arrive = () => {
    hasArrived = true;
    wake();
  };
  try {
    while (!until.some((signal) => signal.aborted)) {
      failover?.throwIfAborted();
      if (!next && !commands.isHoldingSource) {
        hasArrived = false;
        next = source.next();
        next.then(arrive, arrive);
      }
      if (isBetweenTransactions && commands.tasks.takeCommitRequest()) {
        yield EMPTY_TRANSACTION;
      } else if (next && hasArrived) {
        const { done, value } = await next;
        if (done) return;
        next = undefined;
        const last = value.at(-1)?.kind;
        if (last) isBetweenTransactions = last === 'commit' || last === 'abort';
        yield value;
      } else {
        alarm.set(rollsAt());
        await new Promise<void>((resolve) => {
          resume = resolve;
        });
        if (!(next && hasArrived) && clock.now() >= rollsAt()) yield NOTHING;
      }
    }
  } finally {
    alarm.clear();
    for (const signal of signals) signal.removeEventListener('abort', wake);
  }
}
