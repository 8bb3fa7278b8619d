import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { type Standin, startStandin } from '../standin/index.ts';
import type { FirnProcess } from '../support/firn.ts';
import { IS_LONG_RUN } from '../support/long.ts';
import { Bank } from './bank.ts';
import { SERVERS } from './servers.ts';
import { Trial } from './trial.ts';

const MINUTES = Number(process.env.FIRN_SOAK_MINUTES ?? 4);
const SAMPLES = 180;
/** By how much the median of the last third may pass that of the middle one. The first is the warm-up. */
const SLACK = { 'memory, MiB': 20, handles: 3, threads: 2, 'scratch files': 12, 'staged files': 4 };
type Sample = Record<keyof typeof SLACK, number>;

function filesIn(folder: string): number {
  try {
    return readdirSync(folder, { recursive: true }).length;
  } catch {
    // A batch's folder was removed while it was being listed.
    return filesIn(folder);
  }
}

function sample({ child }: FirnProcess, trial: Trial, standin?: Standin): Sample {
  const status = readFileSync(`/proc/${child.pid}/status`, 'utf8');
  const field = (name: string) => Number(new RegExp(`${name}:\\s*(\\d+)`).exec(status)?.[1]);
  return {
    'memory, MiB': Math.round(field('VmRSS') / 1024),
    handles: readdirSync(`/proc/${child.pid}/fd`).length,
    threads: field('Threads'),
    'scratch files': filesIn(trial.folder.root),
    'staged files': standin?.stagedFiles().length ?? 0,
  };
}

const median = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1] as number;

test.runIf(IS_LONG_RUN)(
  'with one-second batches, memory, handles, scratch files and staged files stay level',
  { timeout: (MINUTES + 15) * 60_000 },
  async () => {
    await using server = await SERVERS.PostgreSQL();
    await using standin = await startStandin();
    await using bank = await Bank.create(await server.createDatabase(), 100);
    const everySecond = { 'gg.handler.snowflake.fileRollInterval': '1s' };
    await using onDuckDb = new Trial(bank, undefined, everySecond);
    await using onStandin = new Trial(bank, standin, everySecond);
    const runs = [
      { target: 'DuckDB', trial: onDuckDb, stage: undefined },
      { target: 'the stand-in', trial: onStandin, stage: standin },
    ].map((run) => ({ ...run, daemon: run.trial.start(), samples: [] as Sample[] }));
    bank.open(200);
    for (const { trial, daemon } of runs) await trial.watch(daemon, () => trial.checks > 0);

    for (let [taken, began] = [1, Date.now()]; taken <= SAMPLES; taken++) {
      await sleep(began + (taken * MINUTES * 60_000) / SAMPLES - Date.now());
      for (const { trial, daemon, samples, stage } of runs) {
        expect(daemon.child.exitCode, daemon.stderr.slice(-2000)).toBeNull();
        samples.push(sample(daemon, trial, stage));
        await trial.checkTotal();
      }
    }

    for (const { target, trial, daemon, samples } of runs) {
      await trial.expectEqual(daemon);
      const batches = daemon.logs.filter(({ msg }) => msg === 'batch committed').length;
      console.log(`${target}: ${MINUTES} minutes, ${bank.commits} transactions, ${batches} batches`);
      for (const [name, slack] of Object.entries(SLACK)) {
        const values = samples.map((each) => each[name as keyof Sample]);
        const thirds = [0, 1, 2].map((at) => median(values.slice((at * SAMPLES) / 3, ((at + 1) * SAMPLES) / 3)));
        console.log(`  ${name}: median by thirds ${thirds.join(', ')}; at most ${Math.max(...values)}`);
        expect.soft(thirds[2], `${name} on ${target}`).toBeLessThanOrEqual((thirds[1] as number) + slack);
      }
    }
    await expect.poll(() => standin.stagedFiles()).toEqual([]);
  },
);
