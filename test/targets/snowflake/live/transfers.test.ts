import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { Pipeline, sharedServer, sorted, succeeded, TOASTED } from '../../../sources/postgres/pipeline.ts';
import type { Channel } from '../../../standin/ingestion/streaming.ts';
import { eventually } from '../../../support/firn.ts';
import { inLongRun } from '../../../support/long.ts';
import { login, sharedStandin } from '../ingest/rig.ts';

const standin = sharedStandin();
const server = sharedServer(18);

type Request = Channel['buffered'][number];

/** Changes the next request with several rows before the stand-in commits it. Gives its second row's number. */
function tamper(change: (request: Request, channel: Channel) => void): Promise<number> {
  return new Promise((resolve) => {
    standin().streaming.holds = (channel) => {
      const [request] = channel.buffered;
      if (!request || request.lines.length < 3) return false;
      standin().streaming.holds = () => false;
      resolve(JSON.parse(request.lines[1] ?? '').SEQ);
      change(request, channel);
      return false;
    };
  });
}

test('transfers between tables are never torn, through faults of the journal, merges, kills and DDL', {
  timeout: 600_000,
}, async () => {
  await using pipeline = await Pipeline.on(server());
  const { sql, database: schema } = pipeline;
  pipeline.set({
    ...login(standin(), true),
    'firn.live': 'true',
    'firn.targetSchema': schema,
    'gg.handler.snowflake.fileRollInterval': '1h',
  });
  await pipeline.sync(
    'CREATE TABLE checking (id int PRIMARY KEY, balance int, story text)',
    'CREATE TABLE savings (id int PRIMARY KEY, balance int)',
    'CREATE TABLE ledger (amount int)',
    'ALTER TABLE ledger REPLICA IDENTITY FULL',
    `INSERT INTO checking SELECT k, 100, CASE WHEN k = 1 THEN ${TOASTED} END FROM generate_series(1, 10) k`,
    'INSERT INTO savings SELECT k, 0 FROM generate_series(1, 10) k',
  );

  let [isBusy, transfers] = [true, 0];
  const transferring = (async () => {
    for (; isBusy; await sleep(100)) {
      const [id, amount] = [(++transfers % 10) + 1, (transfers % 7) + 1];
      await sql.run(`UPDATE checking SET balance = balance - ${amount} WHERE abs(id) = ${id};
        INSERT INTO ledger VALUES (${amount}), (0);
        DELETE FROM ledger WHERE amount = 0;
        UPDATE savings SET balance = balance + ${amount}, id = -id WHERE abs(id) = ${id}`);
    }
  })();

  const torn: unknown[] = [];
  let overlaid = 0;
  let isRewritten = false;
  /** Reads all three views in one statement, and returns how many transfers they show. */
  const read = async () => {
    const of = (value: string, table: string) => `(SELECT COALESCE(${value}, 0) FROM ${schema}.${table})`;
    const [row] = await standin().query(`SELECT ${of('SUM(balance)', 'checking_live')} AS checking,
      ${of('SUM(balance)', 'savings_live')} AS savings, ${of('SUM(amount)', 'ledger_live')} AS moved,
      ${of('COUNT(*)', 'ledger_live')} AS shown, ${of('COUNT(*)', 'ledger')} AS merged,
      (SELECT CONTENT FROM _FIRN.${schema}_STATE WHERE NAME = 'table:public.checking') AS state`);
    // After its rewrite, that table may lack transfers until it has been compared. Its state must say so meanwhile.
    const isInDoubt = isRewritten && JSON.parse(row?.STATE ?? '').state === 'waiting';
    const addsUp = isInDoubt || Number(row?.CHECKING) + Number(row?.SAVINGS) === 1000;
    if (!addsUp || row?.SAVINGS !== row?.MOVED) torn.push(row);
    if (row?.SHOWN !== row?.MERGED) overlaid++;
    return Number(row?.SHOWN);
  };
  const readUntil = (wanted: number) => eventually(async () => expect(await read()).toBeGreaterThanOrEqual(wanted));
  const catchUp = () => readUntil(transfers + 1);
  /** Waits until the journal has rows well past a missing one, which the views must not get to. */
  const staysBefore = async (missing: number) => {
    const numberOf = async (query: string) => Number((await standin().query(query))[0]?.N);
    const lastRow = `SELECT MAX(SEQ) AS n FROM _FIRN.${schema}_JOURNAL`;
    await eventually(async () => expect(await numberOf(lastRow)).toBeGreaterThan(missing + 60));
    expect(await numberOf(`SELECT EDGE AS n FROM _FIRN.${schema}_EDGE`)).toBeLessThan(missing);
    await read();
  };

  let firn = pipeline.start();
  const kill = async () => {
    await firn[Symbol.asyncDispose]();
    await read();
    firn = pipeline.start();
  };
  const faults: (() => Promise<unknown>)[] = [
    async function lateRow() {
      let deliver = () => {};
      const missing = await tamper(({ lines }, channel) => {
        const late = lines.splice(1, 1);
        deliver = () => channel.buffered.push({ lines: [...late, ...lines], token: null });
      });
      await staysBefore(missing);
      deliver();
    },
    async function rowLostInSilenceThenNewColumn() {
      await staysBefore(await tamper(({ lines }) => lines.splice(1, 1)));
      await sql.run('ALTER TABLE savings ADD COLUMN rate int DEFAULT 3');
    },
    // This comes after those two, as taking out one of the rows that firn then sends again would leave no gap.
    function rowThatSnowflakeDrops() {
      return tamper(({ lines }) => lines.splice(1, 1, '{"SEQ":"no number"}'));
    },
    async function killInMerge() {
      const { struck } = standin().faults.add({ match: /^MERGE INTO \S*"SAVINGS"/, action: 'hang', when: 'after' });
      await sql.run('UPDATE checking SET id = -id WHERE abs(id) = 1');
      await struck;
      await kill();
    },
    ...inLongRun<() => Promise<unknown>>(
      kill,
      async function killBeforeViewIsReplaced() {
        const { struck } = standin().faults.add({
          match: /^CREATE OR REPLACE VIEW \S*"CHECKING_LIVE"/,
          action: 'hang',
        });
        await sql.run('ALTER TABLE checking ADD COLUMN note text');
        await struck;
        await kill();
      },
      () => sql.run('ALTER TABLE checking RENAME COLUMN story TO tale'),
      async function rewrite() {
        isRewritten = true;
        await sql.run('ALTER TABLE checking ALTER COLUMN balance TYPE bigint');
        await eventually(async () => {
          await read();
          expect(firn.stderr).toContain('public.checking is compared');
        });
      },
      () => standin().faults.add({ match: /^POST .*\/rows$/, action: 'fail', code: '409', times: 2 }).struck,
    ),
  ];
  try {
    await catchUp();
    for (const fault of faults) {
      await fault();
      await catchUp();
    }
    isBusy = false;
    await transferring;
    await readUntil(transfers);
    const expectEqual = async (suffix: string) => {
      for (const table of ['checking', 'savings', 'ledger']) {
        const select = `SELECT ${await pipeline.columnsOf(table)} FROM`;
        const rows = await standin().query(`${select} ${schema}.${table}${suffix}`);
        expect(sorted(rows), table + suffix).toEqual(sorted(await sql.run(`${select} ${table}`)));
      }
    };
    await expectEqual('_live');
    succeeded(await firn.stop());
    await expectEqual('');
  } finally {
    isBusy = false;
    await transferring;
    await firn[Symbol.asyncDispose]();
  }
  expect(torn).toEqual([]);
  expect(overlaid).toBeGreaterThan(0);
});
