import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Pipeline, sharedServer, sorted, succeeded, TOASTED } from '../../../sources/postgres/pipeline.ts';
import type { CloudBucket } from '../../../standin/external-stage.ts';
import type { FaultRule } from '../../../standin/index.ts';
import { type Cloud, integrationFor } from '../../../support/cloud.ts';
import { startS3 } from '../../../support/seaweedfs.ts';
import { login, propertiesOf, sharedStandin } from './rig.ts';

const buckets: CloudBucket[] = [];
const standin = sharedStandin(buckets);
const server = sharedServer(18);
let cloud: Cloud;
let stage: Record<string, string>;
beforeAll(async () => {
  cloud = await startS3();
  const bucket = await cloud.bucket();
  buckets.push(bucket);
  await standin().query(integrationFor(bucket).sql);
  stage = propertiesOf(bucket.properties + integrationFor(bucket).properties);
});
afterAll(() => cloud?.[Symbol.asyncDispose]());

/** Each is a moment at which the process is killed: in the first copy, and with rows sent that no checkpoint covers. */
const killsAt = (sending: RegExp): FaultRule[] => [
  { match: sending, action: 'hang', when: 'after' },
  { match: sending, action: 'hang', when: 'after', skip: 6 },
  { match: sending, action: 'hang', when: 'after', skip: 2 },
];

test.each([
  ['streaming', 'dynamicTable', /^POST .*\/rows$/],
  ['snowpipe', 'view', /insertFiles$/],
])(
  'PostgreSQL under load, with kills, is equal through %s in a %s',
  { timeout: 600_000 },
  async (delivery, current, sending) => {
    await using pipeline = await Pipeline.on(server());
    const { sql, database: schema } = pipeline;
    pipeline.set({
      ...login(standin()),
      ...(delivery === 'snowpipe' && stage),
      'firn.delivery': delivery,
      'firn.mode': 'append',
      'firn.current': current,
      'firn.current.warehouse': 'wh',
      'firn.targetSchema': schema,
    });
    await sql.run(
      'CREATE TABLE accounts (id int PRIMARY KEY, balance bigint, story text)',
      'CREATE TABLE entries (step int)',
      'ALTER TABLE entries REPLICA IDENTITY FULL',
      `INSERT INTO accounts SELECT k, 9007199254740993, CASE WHEN k % 10 = 0 THEN ${TOASTED} || k END FROM generate_series(1, 200) k`,
    );
    let [busy, steps] = [true, 0];
    const load = (async () => {
      for (; busy; await sleep(50)) {
        const n = ++steps;
        await sql.run(`INSERT INTO accounts VALUES (${10_000 + n}, ${n}, 'new');
        UPDATE accounts SET balance = balance + ${n} WHERE abs(id) = ${(n * 10) % 210};
        UPDATE accounts SET id = -id, balance = 1 WHERE id = ${(n * 5) % 205};
        DELETE FROM accounts WHERE id = ${10_000 + (n % 2 ? n - 4 : 0)};
        INSERT INTO entries VALUES (${n % 7}), (${n % 3});
        DELETE FROM entries WHERE ctid = (SELECT min(ctid) FROM entries WHERE step = ${n % 5})`);
      }
    })();
    try {
      for (const rule of killsAt(sending)) {
        const fault = standin().faults.add(rule);
        await using process = pipeline.start();
        await Promise.race([
          fault.struck.then(() => sleep(300)),
          process.exited.then(({ stderr }) => expect.fail(stderr)),
        ]);
      }
    } finally {
      busy = false;
      await load;
    }
    const expectEqual = async () => {
      for (const [table, columns] of [
        ['accounts', 'id, balance, story'],
        ['entries', 'step'],
      ]) {
        const rows = await standin().query(`SELECT ${columns} FROM ${schema}.${table}_current`);
        expect(sorted(rows), table).toEqual(sorted(await sql.run(`SELECT ${columns} FROM ${table}`)));
      }
    };
    await pipeline.sync();
    await expectEqual();
    const [log] = await standin().query(
      `SELECT COUNT(*) - COUNT(DISTINCT _FIRN_SEQ) AS twice, COUNT(_FIRN_PARTIAL) AS partial FROM ${schema}.accounts`,
    );
    expect(Number(log?.PARTIAL)).toBeGreaterThan(0);
    if (delivery === 'snowpipe') return;
    expect(log?.TWICE).toBe('0');

    standin().streaming.channels.clear();
    await sql.run('DELETE FROM accounts WHERE id < 0');
    expect((await pipeline.firn('run', '--once')).exit).toBe(3);
    succeeded(await pipeline.firn('resync', 'public.accounts'));
    await expectEqual();
  },
);
