import assert from 'node:assert/strict';
import { generateKeyPairSync } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { startStandin } from '../standin/index.ts';
import { eventually, FirnProcess } from '../support/firn.ts';
import { Sql } from '../support/postgres.ts';
import { measureFirn, whole } from './measure.ts';
import { Site } from './support/backlog.ts';

const SECONDS = Number(process.env.FIRN_BENCH_SECONDS ?? 30);
const TRANSACTIONS_A_SECOND = 50;
const CHANGES_EACH = 100;

/**
 * firn's own share of a live view's delay: from just before each source transaction is sent, until the streaming service
 * has the commit row after it. The stand-in loads none of the rows, as its speed says nothing about Snowflake's.
 */
export default async function (): Promise<void> {
  const { publicKey, privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  await using standin = await startStandin({ user: 'firn', publicKey });
  const key = encodeURIComponent(privateKey.export({ type: 'pkcs8', format: 'der' }).toString('base64'));
  const handler = 'gg.eventhandler.snowflake';
  await using site = await Site.open(
    `firn.live=true\n${handler}.connectionURL=${standin.jdbcUrl}&private_key_base64=${key}\n${handler}.UserName=firn\n`,
  );
  await using sql = await Sql.open(site.url);
  await sql.run('CREATE TABLE orders (id bigint PRIMARY KEY, total numeric(12,2), placed timestamptz, note text)');
  await measureFirn(site.once);

  const arrivals: { at: number; changes: number }[] = [];
  let changes = 0;
  standin.streaming.holds = (channel) => {
    for (const { lines, token } of channel.buffered.splice(0)) {
      for (const line of lines) {
        if (line.includes('"OP":"c"')) arrivals.push({ at: Date.now(), changes });
        else changes++;
      }
      channel.token = token;
    }
    return true;
  };
  await using daemon = new FirnProcess(['run', '-c', site.config]);
  await eventually(() => assert.match(daemon.stderr, /resuming from the checkpoint/));

  const sent: number[] = [];
  const started = Date.now();
  while (sent.length < SECONDS * TRANSACTIONS_A_SECOND) {
    const first = sent.length * CHANGES_EACH;
    await sleep(Math.max(0, started + (sent.length * 1000) / TRANSACTIONS_A_SECOND - Date.now()));
    sent.push(Date.now());
    await sql.run(`INSERT INTO orders SELECT k, k / 7.0, now(), repeat(md5(k::text), 4)
      FROM generate_series(${first + 1}, ${first + CHANGES_EACH}) k`);
  }
  const rate = (sent.length * CHANGES_EACH * 1000) / (Date.now() - started);
  await eventually(() => assert.equal(arrivals.at(-1)?.changes, sent.length * CHANGES_EACH));

  const arrivalOf = (index: number) => arrivals.find(({ changes }) => changes > index * CHANGES_EACH)?.at as number;
  const delays = sent.map((at, index) => arrivalOf(index) - at).sort((a, b) => a - b);
  const within = (share: number) => ((delays[Math.ceil(delays.length * share) - 1] as number) / 1000).toFixed(2);
  console.log(`  ${whole(rate)} changes a second for ${SECONDS} s`);
  console.log(`  half within ${within(0.5)} s, 99% within ${within(0.99)} s, all within ${within(1)} s`);
}
