import { extname } from 'node:path';
import type { Piscina } from 'piscina';
import { type Job, noWorkers, type Workers } from '../core/workers.ts';

/** A thread with nothing to do for this long ends, so that a daemon gets its memory back after a copy. */
const IDLE_MS = 10_000;
/** The extension is `.js` once compiled. */
const WORKER_URL = new URL(`../worker${extname(import.meta.url)}`, import.meta.url);

/** No thread is started before its first job, and an idle one does not keep the process alive. */
export function workerPool(threads: number): Workers {
  if (threads === 0) return noWorkers;
  let pool: Promise<Piscina> | undefined;
  return {
    threads,
    async run<Input, Output>({ name }: Job<Input, Output>, input: Input, moved: readonly ArrayBuffer[] = []) {
      pool ??= startPool(threads);
      return (await pool).run({ name, input }, { transferList: [...moved] });
    },
  };
}

async function startPool(threads: number): Promise<Piscina> {
  const { Piscina } = await import('piscina');
  return new Piscina({
    filename: WORKER_URL.href,
    minThreads: 0,
    maxThreads: threads,
    idleTimeout: IDLE_MS,
    // Callers limit their jobs. Each goes to a thread at once, which then never waits for a busy main thread to hand it over.
    concurrentTasksPerWorker: 128,
    atomics: 'disabled',
    recordTiming: false,
    // Where cores are few, the stream and the batch being applied come before a backlog that is only being read ahead.
    // Only Linux gives each thread a nice value of its own.
    niceIncrement: process.platform === 'linux' ? 10 : 0,
  });
}
