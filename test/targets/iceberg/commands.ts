import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { keepWriting } from '../../operations/verify/reports.ts';
import { Pipeline, succeeded } from '../../sources/postgres/pipeline.ts';
import { eventually, FirnProcess, type Outcome } from '../../support/firn.ts';
import { IS_LONG_RUN } from '../../support/long.ts';
import { PostgresServer } from '../../support/postgres.ts';
import { Rig } from '../../support/rig.ts';
import { S3_KEYS } from '../../support/seaweedfs.ts';
import { CLIENT, commitsTo, Front } from './front.ts';
import type { Lake } from './lake.ts';

const KILLS = IS_LONG_RUN ? 12 : 3;

const transactionOf = (n: number) =>
  [
    `INSERT INTO orders VALUES (${1000 + n}, ${n}.25, repeat(md5('${n}'), 400))`,
    `UPDATE orders SET total = total + 1 WHERE id = ${1 + ((n * 37) % 500)}`,
    `UPDATE orders SET id = -id WHERE id = ${1000 + n - 7} AND id % 3 = 0`,
    `DELETE FROM orders WHERE id = ${1000 + n - 20}`,
    `INSERT INTO events VALUES (${n % 5})`,
    `DELETE FROM events WHERE ctid = (SELECT min(ctid) FROM events WHERE kind = ${n % 7})`,
  ].join('; ');

export function commandTests(lake: () => Lake): void {
  test('PostgreSQL under load, with kills, ends up equal as pyiceberg reads it, and every command works', {
    timeout: 600_000,
  }, async () => {
    await using server = await PostgresServer.start(15);
    await using front = await Front.start(lake());
    await using pipeline = await Pipeline.on(server);
    const lines = front.properties().trim().split('\n');
    pipeline.set(Object.fromEntries(lines.map((line) => line.split('='))));
    pipeline.set({ 'firn.onBadValue': 'record' });
    await pipeline.sql.run(
      'CREATE TABLE orders (id int PRIMARY KEY, total numeric(12,2), note text)',
      'ALTER TABLE orders ALTER note SET STORAGE EXTERNAL',
      'CREATE TABLE events (kind int)',
      'ALTER TABLE events REPLICA IDENTITY FULL',
      'INSERT INTO orders SELECT n, n, md5(n::text) FROM generate_series(1, 500) n',
    );
    const outcomes: Outcome[] = [];
    const firn = async (...args: string[]) => {
      outcomes.push(succeeded(await new FirnProcess([...args, '-c', pipeline.config]).exited));
      return outcomes.at(-1)?.stdout ?? '';
    };
    expect(await firn('check')).toMatch(/postgres to iceberg[\s\S]*lists its namespaces[\s\S]*0 errors/);
    await firn('run', '--once');

    await using writer = await keepWriting(server.url(pipeline.database), transactionOf, 20);
    for (let kill = 0; kill < KILLS; kill++) {
      await using daemon = pipeline.start();
      const table = ['orders', `${pipeline.database}_checkpoint`, 'events'][kill % 3] as string;
      let commits = 0;
      // In turn just before and just after a commit is made, and in the long run also at any moment.
      const isHit = front.once(
        (call) => commitsTo(call, table) && ++commits === 2,
        async (_, pass) => {
          if (kill >= 6) void sleep((kill - 5) * 70).then(() => daemon.child.kill('SIGKILL'));
          const reply = kill % 2 === 1 || kill >= 6 ? await pass() : null;
          if (kill < 6) await daemon.stop('SIGKILL');
          return reply;
        },
      );
      outcomes.push(await daemon.exited);
      expect([isHit(), outcomes.at(-1)?.exit], daemon.stderr).toEqual([true, null]);
      if (kill === 0) await pipeline.sql.run("ALTER TABLE orders ADD COLUMN state text DEFAULT 'open'");
    }
    await writer.stop();
    await pipeline.sql.run("UPDATE orders SET total = 'NaN' WHERE id = 1");
    await firn('run', '--once');
    const spelled = (rows: readonly (readonly (string | null)[])[]) => rows.map((row) => JSON.stringify(row)).sort();
    for (const [table, columns] of [
      ['orders', "id, NULLIF(total, 'NaN'), note, state"],
      ['events', 'kind'],
    ]) {
      const source = (await pipeline.sql.run(`SELECT ${columns} FROM ${table}`)).map((row) => Object.values(row));
      expect(spelled(await lake().read(`public.${table}`))).toEqual(spelled(source));
    }

    expect(await firn('status')).toMatch(/public\.orders/);
    expect(await firn('rejects', 'list')).toMatch(/NaN/);
    await pipeline.sql.run('UPDATE orders SET total = 1 WHERE id = 1');
    expect(await firn('run', '--dry-run')).toMatch(/-- commit a snapshot of public\.orders/);
    await firn('rejects', 'replay');
    await firn('sql', "UPDATE public.orders SET note = 'tampered' WHERE id = 2");
    expect((await pipeline.firn('verify')).exit).toBe(4);
    await firn('verify', '--repair');
    expect(await lake().read('public.orders', 'id < 3 and id > 0')).toEqual(
      expect.arrayContaining((await pipeline.sql.run('SELECT * FROM orders WHERE id IN (1, 2)')).map(Object.values)),
    );
    expect(await lake().read(`firn.${pipeline.database}_rejects`)).toEqual([]);
    await eventually(async () => expect(await pipeline.slotValue('active')).toBe('f'));
    expect(await firn('teardown')).toContain(`dropped firn.${pipeline.database}_checkpoint`);

    const printed = outcomes.map(({ stdout, stderr }) => stdout + stderr).join('');
    expect([CLIENT.secret, S3_KEYS.secretAccessKey, ...front.issued].filter((each) => printed.includes(each))).toEqual(
      [],
    );
  });

  test('firn check names what is wrong with the way to the catalog, and repeats no secret', async () => {
    await using front = await Front.start(lake());
    const cases: [string, RegExp][] = [
      [front.properties({ credential: `${CLIENT.id}:wrong/horse` }), /HTTP 401 invalid_client.*secret=\*\*\*/],
      [front.properties({ warehouse: 'other' }), /Unable to find warehouse/],
      [lake().properties({ token: 'a-stale-token' }, front.uri), /The token \*\*\* is not valid/],
      [lake().properties({}, `${front.uri}/x`), /HTTP 404 with an answer that is not JSON/],
    ];
    for (const [properties, message] of cases) {
      await using rig = new Rig(properties);
      const target = await rig.open();
      const findings = await target.check().finally(() => target.close());
      expect(findings).toMatchObject([{ level: 'error', message: expect.stringMatching(message) }]);
    }
  });
}
