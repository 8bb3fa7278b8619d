import { generateKeyPairSync } from 'node:crypto';
import { expect } from 'vitest';
import { Client } from './client.ts';
import { test } from './fixture.ts';
import { startStandin } from './index.ts';

const CREATE = 'CREATE TABLE t (k INT)';
const INSERT = 'INSERT INTO t VALUES (1)';
const COUNT = 'SELECT COUNT(*) n FROM t';

test('a login must prove the password, key or token that was set', async () => {
  const [right, wrong] = [1, 2].map(() => generateKeyPairSync('rsa', { modulusLength: 2048 }));
  await using standin = await startStandin({ password: 'secret', token: 'token', publicKey: right?.publicKey });
  const attempts = [
    ...['secret', 'wrong'].map((password) => ({ password })),
    ...[right, wrong].map((pair) => ({
      authenticator: 'SNOWFLAKE_JWT',
      privateKey: pair?.privateKey.export({ type: 'pkcs8', format: 'pem' }).toString(),
    })),
    ...['OAUTH', 'PROGRAMMATIC_ACCESS_TOKEN'].flatMap((authenticator) =>
      ['token', 'wrong'].map((token) => ({ authenticator, token })),
    ),
  ];
  const outcomes = [];
  for (const options of attempts)
    outcomes.push(
      await Client.connect(standin, options).then(
        () => 'ok',
        (error) => error.code,
      ),
    );
  expect(outcomes).toEqual(['ok', '390100', 'ok', '390144', 'ok', '390303', 'ok', '394400']);
});

test('a wrong warehouse or database still logs in', async ({ standin }) => {
  await standin.query(CREATE);
  await using client = await Client.connect(standin, { warehouse: 'nope', database: 'nope' });
  expect(await client.run('SELECT CURRENT_WAREHOUSE(), CURRENT_DATABASE()')).toEqual([
    { 'CURRENT_WAREHOUSE()': null, 'CURRENT_DATABASE()': null },
  ]);
  expect(await client.outcome('SELECT * FROM db.public.t')).toBe('000606');
  expect(await client.run('USE WAREHOUSE wh', 'SELECT * FROM db.public.t')).toEqual([]);
});

test('the logs show keep-alive, heartbeats, renewals and query tags', async ({ standin }) => {
  await using client = await Client.connect(standin, { clientSessionKeepAlive: true });
  await client.connection.isValidAsync();
  standin.expireTokens('session');
  const [row] = await client.run("ALTER SESSION SET QUERY_TAG = 'it\\'s'", 'SELECT CURRENT_SESSION() s');
  expect(standin.logins).toMatchObject([
    { parameters: { CLIENT_SESSION_KEEP_ALIVE: true }, heartbeats: 1, renewals: 1 },
  ]);
  expect(standin.statements.at(-1)).toMatchObject({ queryTag: "it's", session: Number(row?.S), outcome: 'ok' });
  standin.expireTokens('master');
  expect(await client.outcome('SELECT 1')).toBe('390114');
});

test.for(['before', 'after'] as const)(
  'a request dropped %s it runs is sent again and runs once',
  async (when, { standin, a }) => {
    standin.faults.add({ match: /^INSERT/, action: 'drop', when });
    expect(await a.run(CREATE, INSERT, COUNT)).toEqual([{ N: 1 }]);
    expect(standin.statements[1]?.requests).toBe(2);
  },
);

test.for([
  ['before', '0'],
  ['after', '1'],
] as const)('a session killed %s its COMMIT leaves %s rows', async ([when, N], { standin, a }) => {
  standin.faults.add({ match: /^COMMIT/, action: 'kill-session', when });
  await a.run(CREATE, 'BEGIN', INSERT);
  expect(await a.outcome('COMMIT')).toBe('407002');
  expect(await standin.query(COUNT)).toEqual([{ N }]);
});

test('a rule skips, strikes so many times, then rests', async ({ standin, a }) => {
  standin.faults.add({ match: /SELECT/, action: 'fail', code: '090073', skip: 1, times: 2 });
  const outcomes = [];
  for (let count = 0; count < 4; count++) outcomes.push(await a.outcome('SELECT 1'));
  expect(outcomes).toEqual(['ok', '090073', '090073', 'ok']);
});

test('a delayed statement can be cancelled', async ({ standin, a }) => {
  const fault = standin.faults.add({ match: /SELECT/, action: 'delay', ms: 60_000 });
  const statement = a.connection.execute({ sqlText: 'SELECT 1' });
  await fault.struck;
  statement.cancel();
  await expect.poll(() => standin.statements[0]?.outcome).toBe('000604');
});

test('the driver rides out an outage', async ({ standin, a }) => {
  standin.faults.down = true;
  await expect(fetch(standin.url)).rejects.toThrow();
  const rows = a.run('SELECT 1 n');
  await expect.poll(() => standin.faults.refused, { message: "the driver's request" }).toBeGreaterThan(1);
  standin.faults.clear();
  expect(await rows).toEqual([{ N: 1 }]);
});

test('a hung COMMIT can take effect and never answer', async ({ standin, a }) => {
  await a.run(CREATE, 'BEGIN', INSERT);
  standin.faults.add({ match: /^COMMIT/, action: 'hang', when: 'after' });
  let answered = false;
  void a.outcome('COMMIT').then(() => {
    answered = true;
  });
  await expect.poll(() => standin.query(COUNT)).toEqual([{ N: '1' }]);
  expect(answered).toBe(false);
});
