import { execFileSync } from 'node:child_process';
import { FirnProcess, type Launch, type Outcome } from '../support/firn.ts';

export const CHANGES = Number(process.env.FIRN_BENCH_CHANGES ?? 1_000_000);
export const RUNS = Number(process.env.FIRN_BENCH_RUNS ?? 3);

/** Makes a process report what it used as it exits. */
export const REPORTING: Launch = {
  env: { NODE_OPTIONS: `${process.env.NODE_OPTIONS ?? ''} --import ${new URL('support/usage.mjs', import.meta.url)}` },
};

export interface Measured {
  readonly seconds: number;
  /** Summed over all threads of the process. */
  readonly cpuSeconds: number;
  /** The part of that which no further core can take over. */
  readonly mainThreadSeconds: number;
  readonly peakMb: number;
  readonly logs: Record<string, unknown>[];
}

/** Times the built binary from its start to its exit. */
export async function measureFirn(args: readonly string[], binary?: string): Promise<Measured> {
  const started = performance.now();
  return measuredOf(await new FirnProcess(args, { ...REPORTING, binary }).exited, started);
}

/** What a process used. It must have been launched with `REPORTING` at `started`, and have just ended. */
export function measuredOf({ exit, stderr, logs }: Outcome, started: number): Measured {
  if (exit !== 0) throw new Error(`firn exited with ${exit}:\n${stderr}`);
  if (process.env.FIRN_BENCH_VERBOSE) console.log(stderr);
  const usage = logs.at(-1) as Pick<Measured, 'cpuSeconds' | 'mainThreadSeconds' | 'peakMb'>;
  return { ...usage, seconds: (performance.now() - started) / 1000, logs };
}

export async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const started = performance.now();
  await work();
  return (performance.now() - started) / 1000;
}

/** A contender's medians. Only firn reports its CPU. */
export interface Result {
  readonly seconds: number;
  readonly cpuSeconds: number;
}

/** Runs the contenders in turns, so that a machine which slows down slows them all. */
export async function race<Name extends string>(
  contenders: Record<Name, () => Promise<number | Measured>>,
  turns = RUNS,
): Promise<Record<Name, Result>> {
  const entries = Object.entries<() => Promise<number | Measured>>(contenders);
  const results = entries.map((): (number | Measured)[] => []);
  for (let run = 0; run < turns; run++) {
    for (const [index, [, contend]] of entries.entries()) {
      // Otherwise a contender that waits for the disk would wait for what was written before its turn, too.
      execFileSync('sync');
      results[index]?.push(await contend());
    }
  }
  const medians = entries.map(([name], index) => [name, summarize(name, results[index] ?? [])]);
  return Object.fromEntries(medians);
}

function summarize(name: string, runs: readonly (number | Measured)[]): Result {
  const times = runs.map((run) => (typeof run === 'number' ? run : run.seconds));
  const own = runs.filter((run) => typeof run !== 'number');
  const cpuSeconds = median(own.map((run) => run.cpuSeconds));
  const share = whole(100 * median(own.map((run) => run.mainThreadSeconds / run.cpuSeconds)));
  const peak = whole(Math.max(...own.map((run) => run.peakMb)));
  const usage = own.length ? `; ${cpuSeconds.toFixed(1)} s of CPU, ${share}% on the main thread; peak ${peak} MB` : '';
  console.log(`  ${name}: ${median(times).toFixed(1)} s (${times.map((time) => time.toFixed(1)).join(', ')})${usage}`);
  return { seconds: median(times), cpuSeconds };
}

export function printRatio<Name extends string>(
  results: Record<Name, Result>,
  name: Name,
  peer: Name,
  of: keyof Result = 'seconds',
): void {
  const ratio = (results[name][of] / results[peer][of]).toFixed(2);
  console.log(`  ${name} / ${peer}${of === 'cpuSeconds' ? ', in CPU' : ''}: ${ratio}`);
}

export const median = (numbers: readonly number[]): number =>
  numbers.toSorted((a, b) => a - b)[numbers.length >> 1] ?? Number.NaN;

export const whole = (number: number): string => Math.round(number).toLocaleString('en-US');
