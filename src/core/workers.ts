/**
 * A function that can run on another thread. Its input and its result are plain data, since all but shared
 * memory is copied between threads. `worker.ts` lists every job.
 */
export interface Job<Input, Output> {
  readonly name: string;
  run(input: Input): Output | Promise<Output>;
  /** The memory of a result that is handed over and not copied. That slows a thread's loops over bytes by a tenth. */
  moved?(output: Output): ArrayBuffer[];
}

/** Runs jobs beside the main thread, so that a pipeline can use more than one core. */
export interface Workers {
  /** How many jobs can run at once. With none, a job runs on the caller's thread. */
  readonly threads: number;
  /**
   * A buffer in the input, or in the result, arrives as a plain `Uint8Array`: see `asBuffer`. The memory in `moved` is
   * handed over and not copied, so the caller must not touch it again.
   */
  run<Input, Output>(job: Job<Input, Output>, input: Input, moved?: readonly ArrayBuffer[]): Promise<Output>;
}

export const noWorkers: Workers = { threads: 0, run: async (job, input) => job.run(input) };

export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}
