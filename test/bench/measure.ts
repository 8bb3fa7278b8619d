import { FirnProcess, type Launch, type Outcome } from '../support/firn.ts';

export const CHANGES = Number(process.env.FIRN_BENCH_CHANGES ?? 1_000_000);
export const RUNS = Number(process.env.FIRN_BENCH_RUNS ?? 3);

/** Runs inside the measured process, and reports what it used as it exits. */
const REPORT = `process.on('exit', () => process.stderr.write(JSON.stringify(process.resourceUsage()) + "\\n"))`;

export const REPORTING: Launch = {
  env: {
    NODE_OPTIONS: `${process.env.NODE_OPTIONS ?? ''} --import data:text/javascript,${encodeURIComponent(REPORT)}`,
  },
};

export interface Measured {
  readonly seconds: number;
  /** Summed over all threads of the process. */
  readonly cpuSeconds: number;
  readonly peakMb: number;
  readonly logs: Record<string, unknown>[];
}

/** Times the built binary from its start to its exit. */
export async function measureFirn(args: readonly string[]): Promise<Measured> {
  const started = performance.now();
  return measuredOf(await new FirnProcess(args, REPORTING).exited, started);
}

/** What a process used. It must have been launched with `REPORTING` at `started`, and have just ended. */
export function measuredOf({ exit, stderr, logs }: Outcome, started: number): Measured {
  if (exit !== 0) throw new Error(`firn exited with ${exit}:\n${stderr}`);
  if (process.env.FIRN_BENCH_VERBOSE) console.log(stderr);
  const { userCPUTime, systemCPUTime, maxRSS } = logs.at(-1) as unknown as NodeJS.ResourceUsage;
  const seconds = (performance.now() - started) / 1000;
  return { seconds, cpuSeconds: (userCPUTime + systemCPUTime) / 1e6, peakMb: maxRSS / 1024, logs };
}

export async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const started = performance.now();
  await work();
  return (performance.now() - started) / 1000;
}

/** Runs the contenders in turns, so that a machine which slows down slows them all, and gives each one's median seconds. */
export async function race<Name extends string>(
  contenders: Record<Name, () => Promise<number | Measured>>,
  turns = RUNS,
): Promise<Record<Name, number>> {
  const entries = Object.entries<() => Promise<number | Measured>>(contenders);
  const results = entries.map((): (number | Measured)[] => []);
  for (let run = 0; run < turns; run++) {
    for (const [index, [, contend]] of entries.entries()) results[index]?.push(await contend());
  }
  const medians = entries.map(([name], index) => {
    const runs = results[index] ?? [];
    const times = runs.map((run) => (typeof run === 'number' ? run : run.seconds));
    const own = runs.filter((run) => typeof run !== 'number');
    const cpu = median(own.map((run) => run.cpuSeconds)).toFixed(1);
    const usage = own.length ? `; ${cpu} s of CPU, peak ${whole(Math.max(...own.map((run) => run.peakMb)))} MB` : '';
    console.log(
      `  ${name}: ${median(times).toFixed(1)} s (${times.map((time) => time.toFixed(1)).join(', ')})${usage}`,
    );
    return [name, median(times)];
  });
  return Object.fromEntries(medians);
}

export function printRatio<Name extends string>(seconds: Record<Name, number>, name: Name, peer: Name): void {
  console.log(`  ${name} / ${peer}: ${(seconds[name] / seconds[peer]).toFixed(2)}`);
}

export const median = (numbers: readonly number[]): number =>
  numbers.toSorted((a, b) => a - b)[numbers.length >> 1] ?? Number.NaN;

export const whole = (number: number): string => Math.round(number).toLocaleString('en-US');
