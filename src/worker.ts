import { move, transferableSymbol, valueSymbol } from 'piscina';
import type { Job } from './core/workers.ts';
import { predecodeBinaryJob } from './sources/goldengate/trail/binary/predecoded.ts';
import { predecodeDebeziumJob } from './sources/goldengate/trail/debezium-predecoded.ts';
import { predecodeJob } from './sources/goldengate/trail/predecoder.ts';
import { encodeRowsJob } from './sources/mysql/binlog/copy-job.ts';
import { encodeCopyJob } from './sources/postgres/copy-job.ts';

// What each thread of the worker pool runs. A job's file must import no driver, as every thread loads them all.

const JOBS: readonly Job<never, unknown>[] = [
  encodeCopyJob,
  encodeRowsJob,
  predecodeJob,
  predecodeDebeziumJob,
  predecodeBinaryJob,
];

export default async function run({ name, input }: { readonly name: string; readonly input: never }): Promise<unknown> {
  const job = JOBS.find((each) => each.name === name);
  if (!job) throw new Error(`there is no job ${name}`);
  const output = await job.run(input);
  return move({ [transferableSymbol]: job.moved?.(output) ?? [], [valueSymbol]: output as object });
}
