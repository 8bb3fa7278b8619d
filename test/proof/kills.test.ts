import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { sourceIdIn } from '../../src/core/kept-shadow.ts';
import { statesOf, storedOf } from '../sources/database/replica.ts';
import { startStandin } from '../standin/index.ts';
import { eventually, type FirnProcess, rowsOf } from '../support/firn.ts';
import { IS_LONG_RUN, inLongRun } from '../support/long.ts';
import { Bank, TABLES } from './bank.ts';
import { Dice } from './dice.ts';
import { SERVERS, type Server } from './servers.ts';
import { Trial } from './trial.ts';

/** How many kills each pair of a source and a target gets. */
const KILLS = Number(process.env.FIRN_KILLS ?? (IS_LONG_RUN ? 24 : 12));
const SEED = Number(process.env.FIRN_SEED ?? 1);
/** After this many kills a new pipeline begins, so that first starts and initial copies are killed too. */
const KILLS_PER_PIPELINE = 12;
const NO_LIMIT = 1_000_000;

/** A kill comes some time after one of these lines of the log, so that it lands in the work however slow the machine. */
const CUES = {
  start: /checkpoint"/,
  copy: /"copying |goes on after|batch committed/,
  ddl: /following a schema change|batch committed[\s\S]*batch committed/,
  stream: /batch committed/,
};

/** What the log shows the process to have been in the middle of. */
function phaseOf({ stderr }: FirnProcess): 'copy' | 'ddl' | 'other' {
  if (stderr.lastIndexOf('following a schema change') > stderr.lastIndexOf('batch committed')) return 'ddl';
  return stderr.split(/"copying |goes on after/).length > stderr.split(' is copied').length ? 'copy' : 'other';
}

/** How many rows each unfinished copy has in the checkpoint. */
async function copiedRows(trial: Trial): Promise<number[]> {
  const { state = [] } = (await storedOf(trial.writeConfig()))?.checkpoint ?? {};
  return [...state].flatMap(([key, value]) => (sourceIdIn(key) ? JSON.parse(value).rows : [])).sort();
}

/** Kills a process in the middle of its copies. The next must go on with each from its last committed row. */
async function expectCopiesResume(trial: Trial, copyRate: string): Promise<void> {
  const copying = trial.start();
  await eventually(async () => expect(Math.max(...(await copiedRows(trial)))).toBeGreaterThan(0), 180_000);
  await copying.stop('SIGKILL');
  const stored = await copiedRows(trial);

  const next = trial.start({ [copyRate]: NO_LIMIT });
  const resumed = () => next.logs.filter(({ msg }) => /goes on after/.test(String(msg))).map(({ rows }) => rows);
  await trial.watch(next, () => resumed().length === stored.length || /is copied/.test(next.stderr));
  await next.stop('SIGKILL');
  expect(resumed().sort(), next.stderr).toEqual(stored);
}

async function round(server: Server, target: string, kills: number, seed: number): Promise<string> {
  const dice = new Dice('kills', target, seed);
  await using standin = target === 'DuckDB' ? undefined : await startStandin();
  await using database = await server.createDatabase();
  await using bank = await Bank.create(database, 600, seed);
  // MySQL's estimate of the rows decides whether a table is sliced.
  if (database.kind === 'mysql') await bank.run('ANALYZE TABLE checking, savings');
  const copyRate = `firn.${database.kind}.copyRate`;
  // A table's copy takes more than one batch, and several slices. None can end before the rate is raised.
  await using trial = new Trial(bank, standin, {
    'firn.batch.maxSize': '64k',
    [`firn.${database.kind}.sliceRows`]: '150',
    [copyRate]: 2,
  });
  const phases = { copy: 0, ddl: 0, other: 0 };
  // How long a batch takes on this machine, from the last one that was logged.
  let batchMs = 200;

  for (let kill = 0; kill < kills; kill++) {
    if (kill === 1) await expectCopiesResume(trial, copyRate);
    const early = kill < kills / 3;
    const cue = early ? dice.pick(['start', 'copy', 'copy']) : dice.pick(['start', 'ddl', 'ddl', 'stream']);
    if (cue === 'ddl') await bank.migrate();
    const daemon = trial.start();
    if (kill === 0) bank.open(100);
    await trial.watch(daemon, () => CUES[cue].test(daemon.stderr) && (early || cue === 'start' || trial.checks > 0));
    for (const { ms } of daemon.logs) if (ms) batchMs = Object.values(ms).reduce((sum, each) => sum + each, 100);
    await sleep((dice.below(100) * batchMs) / 100);
    expect((await daemon.stop('SIGKILL')).exit, daemon.stderr).toBeNull();
    phases[phaseOf(daemon)]++;
    await trial.checkTotal();
  }

  const last = trial.start({ [copyRate]: NO_LIMIT });
  await trial.untilLogged(last, 'batch committed');
  await trial.expectEqual(last);
  expect((await last.stop()).exit).toBe(0);
  expect(standin?.stagedFiles() ?? []).toEqual([]);
  expect(bank.commits).toBeGreaterThan(kills);
  return `${kills} kills (${phases.copy} in a copy, ${phases.ddl} in DDL), ${trial.checks} looks, ${bank.commits} transactions`;
}

/** Each process meets a row that the target refuses, or finds it mended, and is killed around the time that it acts. */
async function blockAndRecover(server: Server, kills: number): Promise<void> {
  const dice = new Dice('blocked', SEED);
  await using database = await server.createDatabase();
  await using bank = await Bank.create(database, 100, SEED);
  await using trial = new Trial(bank);
  const config = trial.writeConfig();
  await rowsOf(config, `CREATE SCHEMA ${database.schema}`);
  await rowsOf(config, `CREATE TABLE ${database.schema}.branches (id integer, visits integer CHECK (visits >= 0))`);
  bank.open(100);

  for (let kill = 0; kill < kills; kill++) {
    const isRefused = kill % 2 === 0;
    await bank.run(isRefused ? 'INSERT INTO branches VALUES (9, -1)' : 'DELETE FROM branches WHERE id = 9');
    const daemon = trial.start();
    const cue = isRefused ? /going on without \w+.branches/ : /"copying |going on without|batch committed/;
    await trial.watch(daemon, () => cue.test(daemon.stderr));
    // Every other refusal is seen through to the checkpoint, so that the next process finds the table blocked.
    const isStored = () => daemon.logs.some(({ state }) => state === 'blocked');
    if (kill % 4 === 0) await trial.watch(daemon, isStored);
    else await sleep(dice.below(600));
    expect((await daemon.stop('SIGKILL')).exit, daemon.stderr).toBeNull();
    await trial.checkTotal();
    if (kill % 4 === 0) expect((await statesOf(config)).branches?.state).toBe('blocked');
  }

  const last = trial.start();
  await trial.untilLogged(last, 'batch committed');
  await trial.expectEqual(last);
  expect((await last.stop()).exit).toBe(0);
  expect(Object.values(await statesOf(config)).map(({ state }) => state)).toEqual(TABLES.map(() => 'following'));
}

describe.for(Object.entries(SERVERS))('while money moves in %s and firn is killed at random', ([source, start]) => {
  let server: Server;
  beforeAll(async () => {
    server = await start();
  });
  afterAll(() => server?.[Symbol.asyncDispose]());

  test.runIf(source === 'PostgreSQL' || IS_LONG_RUN)(
    'a table that is blocked and mended in turns holds up no other, and ends equal',
    { timeout: (KILLS + 5) * 60_000 },
    () => blockAndRecover(server, 2 * Math.ceil(KILLS / 6)),
  );

  test.for(['DuckDB', ...(source === 'PostgreSQL' ? ['the stand-in'] : inLongRun('the stand-in'))])(
    'the total on %s is right at every look, and the end is equal',
    { timeout: (KILLS + 5) * 60_000 },
    async (target) => {
      for (let done = 0; done < KILLS; done += KILLS_PER_PIPELINE) {
        const report = await round(
          server,
          target,
          Math.min(KILLS_PER_PIPELINE, KILLS - done),
          SEED + done / KILLS_PER_PIPELINE,
        );
        if (process.env.FIRN_KILLS) console.log(`${source} to ${target}: ${report}`);
      }
    },
  );
});
