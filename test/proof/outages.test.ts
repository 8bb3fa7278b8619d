import { execFileSync } from 'node:child_process';
import { rmSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Spool } from '../../src/sources/database/spool.ts';
import { ending } from '../sources/postgres/pipeline.ts';
import { startStandin } from '../standin/index.ts';
import type { FirnProcess } from '../support/firn.ts';
import { Folder } from '../support/folder.ts';
import { inLongRun } from '../support/long.ts';
import { Bank } from './bank.ts';
import { SERVERS, type Server } from './servers.ts';
import { TcpRelay } from './tcp-relay.ts';
import { Trial } from './trial.ts';

const SLOW = { timeout: 900_000 };
const COMMITTED = 'batch committed';

let postgres: Server;
beforeAll(async () => {
  postgres = await SERVERS.PostgreSQL();
});
afterAll(() => postgres?.[Symbol.asyncDispose]());

async function openBank(server: Server): Promise<Bank> {
  const bank = await Bank.create(await server.createDatabase(), 20);
  bank.open(100);
  return bank;
}

async function running(trial: Trial): Promise<FirnProcess> {
  const daemon = trial.start();
  await trial.watch(daemon, () => trial.checks > 0);
  return daemon;
}

/** Injects a fault, repairs it once the daemon has logged a retry, and waits for a commit. Returns the retry's code. */
async function recoverFrom(
  trial: Trial,
  daemon: FirnProcess,
  inject: () => unknown,
  repair = () => {},
): Promise<unknown> {
  const retries = () => daemon.logs.filter(({ attempt }) => attempt !== undefined);
  const before = retries().length;
  await inject();
  await trial.watch(daemon, () => retries().length > before);
  repair();
  await trial.untilLogged(daemon, COMMITTED);
  return retries()[before]?.code;
}

test.for(['PostgreSQL', ...inLongRun('MySQL')] as const)(
  'one process rides out a cut connection, a black hole and a crash of %s, while money moves',
  SLOW,
  async (source) => {
    await using own = source === 'MySQL' ? await SERVERS.MySQL() : undefined;
    const server = own ?? postgres;
    using relay = await TcpRelay.to(server.port);
    await using bank = await openBank(server);
    await using trial = new Trial(bank, undefined, {
      'firn.source.url': bank.database.url(relay.port),
      [`firn.${bank.database.kind}.timeout`]: '2s',
    });
    const daemon = await running(trial);
    await recoverFrom(trial, daemon, () => relay.cut());
    await recoverFrom(trial, daemon, () => relay.silence());
    await recoverFrom(trial, daemon, () => server.crash().then(() => relay.cut()));
    await trial.expectEqual(daemon);
  },
);

test('one process rides out a deleted scratch folder, and a disk that takes no more', SLOW, async () => {
  await using bank = await openBank(postgres);
  await using trial = new Trial(bank);
  const daemon = await running(trial);
  const remove = () => {
    try {
      rmSync(trial.folder.path('firn-tmp'), { recursive: true, force: true });
    } catch (error) {
      // firn wrote a new file meanwhile, which the next call removes.
      if ((error as NodeJS.ErrnoException).code !== 'ENOTEMPTY') throw error;
    }
  };
  // With the folder gone between two batches firn just makes it again, so it is removed until a batch loses its files.
  using removing = { timer: setInterval(remove, 3), [Symbol.dispose]: () => clearInterval(removing.timer) };
  expect(await recoverFrom(trial, daemon, remove, removing[Symbol.dispose])).toMatch(
    /SCRATCH_FAILED|DUCKDB_UNAVAILABLE/,
  );

  // A write past the limit is cut short and the next one refused, as on a full disk.
  const limit = (bytes: number | 'unlimited') => () =>
    void execFileSync('prlimit', ['--pid', String(daemon.child.pid), `--fsize=${bytes}:unlimited`]);
  const codes = () => daemon.logs.map(({ code }) => code);
  for (const [code, bytes] of Object.entries({ SCRATCH_FAILED: 100, DUCKDB_UNAVAILABLE: 8192 })) {
    // Either write may be the next one.
    for (let tries = 0; tries === 0 || (tries < 10 && !codes().includes(code)); tries++)
      await recoverFrom(trial, daemon, limit(bytes), limit('unlimited'));
    expect(codes()).toContain(code);
  }
  await trial.expectEqual(daemon);
});

test("the loss of a copy's spool is an outage, so the copy begins again", async () => {
  using folder = new Folder();
  const spool = new Spool(folder.path('spool/1'));
  const fill = () => spool.append(Buffer.alloc(2 ** 20));
  const lost = expect.objectContaining({ code: 'SCRATCH_FAILED', retry: true });
  fill();
  rmSync(folder.path('spool/1'));
  await expect(spool.read().next()).rejects.toEqual(lost);
  fill();
  await expect(spool.read().next()).rejects.toEqual(lost);
  rmSync(folder.path('spool'), { recursive: true });
  expect(fill).toThrow(lost);
});

test(
  'on Snowflake, money stays right through an expired login, a suspended warehouse and a second daemon',
  SLOW,
  async () => {
    await using standin = await startStandin();
    await using bank = await openBank(postgres);
    await using trial = new Trial(bank, standin);
    const first = await running(trial);
    const match = /^MERGE INTO .*"BRANCHES" AS/;
    const failing = (code: string) => () => standin.faults.add({ match, action: 'fail', code });

    expect(await recoverFrom(trial, first, () => standin.expireTokens('master'))).toBe('SNOWFLAKE_SESSION_LOST');
    // 090073: a resource monitor has suspended the warehouse.
    expect(await recoverFrom(trial, first, failing('090073'))).toBe('SNOWFLAKE_INTERRUPTED');

    // The first daemon is stopped in the middle of a transaction, and continued when the second has done its work.
    // Any sooner the two could deadlock, which Snowflake detects and the stand-in does not.
    await standin.faults.add({ match, action: 'delay', ms: 100 }).struck;
    first.child.kill('SIGSTOP');
    const second = trial.start({ 'firn.dir': 'another-machine' });
    await trial.expectEqual(second);
    first.child.kill('SIGCONT');
    await trial.watch(second, () => first.child.exitCode !== null);
    expect(ending(await first.exited)).toEqual([3, 'REPLACED']);

    // 000606: the warehouse is suspended and does not resume by itself, so a person must act.
    failing('000606')();
    bank.open(100);
    expect(ending(await second.exited)).toEqual([2, 'SNOWFLAKE_NOT_ALLOWED']);
    await trial.checkTotal();
    await trial.expectEqual(trial.start());
  },
);

test.for(inLongRun('hang', 'down'))(
  'one process rides out a Snowflake that is silent or cut off: %s',
  SLOW,
  async (how) => {
    await using standin = await startStandin();
    await using bank = await openBank(postgres);
    await using trial = new Trial(bank, standin, { 'firn.snowflake.statementTimeout': '8s' });
    const daemon = await running(trial);
    const inject = async () => {
      if (how === 'hang')
        return void standin.faults.add({ match: /^UPDATE .*SET "SOURCE_POSITION"/, action: 'hang', when: 'after' });
      await standin.faults.add({ match: /^MERGE INTO .*"BRANCHES" AS/, action: 'delay', ms: 100 }).struck;
      standin.faults.down = true;
    };
    expect(await recoverFrom(trial, daemon, inject, () => standin.faults.clear())).toMatch(/^SNOWFLAKE_/);
    await trial.expectEqual(daemon);
  },
);
