import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { eventually, FirnProcess, firn } from '../../../support/firn.ts';
import type { JavaSettings, KafkaCluster } from '../../../support/kafka.ts';
import { longTest } from '../../../support/long.ts';
import { PostgresServer } from '../../../support/postgres.ts';
import { database } from '../database.ts';
import { RegistryServer } from '../registry.ts';
import { Shop } from '../shop.ts';
import { committedBy, membersHold, SHORT_SESSION } from './group.ts';
import { hazardCases } from './hazards.ts';

const LARGE = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 400) n)";

/** For each column: its type, a value, and what the target shows of it. */
const VALUES: Record<string, [string, string, string | null]> = {
  whole: ['bigint', '9223372036854775807', '9223372036854775807'],
  money: ['numeric(20,2)', '123456789012345678.91', '123456789012345678.91'],
  free: ['numeric', '-1.5', '-1.500000000000000000'],
  nan: ['float8', "'NaN'", 'nan'],
  infinite: ['float8', "'-Infinity'", '-inf'],
  single: ['float4', '1.1', '1.1'],
  flag: ['boolean', 'true', 'true'],
  words: ['text', "E'é\\n\"😀'", 'é\n"😀'],
  bytes: ['bytea', "'\\x00ff'", '\\x00\\xFF'],
  day: ['date', "'1969-12-31'", '1969-12-31'],
  clock: ['time', "'23:59:59.999999'", '23:59:59.999999'],
  moment: ['timestamp', "'2024-02-29 01:02:03.456789'", '2024-02-29 01:02:03.456789'],
  instant: ['timestamptz', "'2024-02-29 01:02:03.456789+02'", '2024-02-28 23:02:03.456789+00'],
  json_null: ['jsonb', "'null'", 'null'],
  sql_null: ['jsonb', 'NULL', null],
  list: ['int[]', "'{1,NULL}'", '[1,null]'],
  defaulted: ["text DEFAULT 'default'", 'NULL', null],
  endless: ['timestamp', "'-infinity'", '-infinity'],
};

export function debeziumCases(kafka: () => KafkaCluster): void {
  let server: PostgresServer;
  beforeAll(async () => {
    server = await PostgresServer.start(15);
  });
  afterAll(() => server?.[Symbol.asyncDispose]());

  test('PostgreSQL ends equal through two firn processes, one of them killed', async () => {
    await using shop = await Shop.open(kafka(), 0, SHORT_SESSION);
    await using db = await database(
      server,
      shop,
      'CREATE TABLE app.orders (id int PRIMARY KEY, total numeric(12,2), notes text)',
      'CREATE TABLE app.visits (page int)',
      `INSERT INTO app.orders SELECT n, n / 7.0, CASE WHEN n % 10 = 0 THEN ${LARGE} END FROM generate_series(1, 200) n`,
      'INSERT INTO app.visits VALUES (0)',
    );
    await db.start();
    await using victim = new FirnProcess(['run', '-c', shop.config]);
    await using survivor = new FirnProcess(['run', '-c', shop.config]);
    await eventually(async () => expect((await shop.check()).at(-1)?.message, kafka().log).toMatch(/ 201 offsets/));
    await membersHold(shop, 3, 3).catch((cause) =>
      Promise.reject(new Error(victim.stderr + survivor.stderr, { cause })),
    );

    let round = 0;
    const work = async (isEnough: () => boolean) => {
      for (; !isEnough(); await sleep(50)) {
        expect([survivor.child.exitCode, victim.child.exitCode], survivor.stderr + victim.stderr).toEqual([null, null]);
        const base = ++round * 1000;
        await db.sql.run(`
          INSERT INTO app.orders (id, total) SELECT ${base} + n, n FROM generate_series(1, 9) n;
          UPDATE app.orders SET total = total + 0.01 WHERE id % 20 = ${round % 20} AND id <= 200;
          UPDATE app.orders SET id = -id WHERE id = ${base - 999} AND notes IS NULL;
          DELETE FROM app.orders WHERE id = ${base - 998};
          INSERT INTO app.visits VALUES (${round}), (${round})`);
      }
    };
    await work(() => committedBy(victim) > 2 && committedBy(survivor) > 2);
    await db.sql.run(
      'ALTER TABLE app.orders ADD COLUMN later text',
      "UPDATE app.orders SET later = 'set' WHERE id % 3 = 0",
    );
    const altered = round;
    await work(() => round > altered + 10);
    await victim.stop('SIGKILL');
    await work(() => round > altered + 30);

    await membersHold(shop, 6);
    const orders = 'SELECT id, total, md5(notes) AS digest, later FROM app.orders ORDER BY id';
    await eventually(() => db.expectEqual(orders, 'SELECT page FROM app.visits ORDER BY page'));
    expect(await shop.rows(`SELECT count(*) FROM _FIRN.${shop.name}_REJECTS`)).toEqual(['0']);
    expect(await survivor.stop()).toMatchObject({ exit: 0 });
    expect(await firn(['check', '-c', shop.config])).toMatchObject({
      exit: 0,
      stdout: expect.stringMatching(/ 0 offsets to read/),
    });
  }, 240_000);

  async function valuesArrive(values: typeof VALUES, settings: JavaSettings = {}, properties = '') {
    await using shop = await Shop.open(kafka(), 0, properties);
    const columns = Object.entries(values);
    const insert = (id: number) =>
      `INSERT INTO app.kinds VALUES (${id}, ${LARGE}, ${columns.map(([, [, value]]) => value)})`;
    await kafka().createTopic(`${shop.name}.app.kinds`);
    const table = `CREATE TABLE app.kinds (id int PRIMARY KEY, large text, ${columns.map(([name, [type]]) => `${name} ${type}`)})`;
    await using db = await database(server, shop, table, insert(1));
    await db.start(settings);
    await db.sql.run(
      insert(2),
      insert(3),
      'UPDATE app.kinds SET id = 4 WHERE id = 2',
      'UPDATE app.kinds SET flag = flag',
      'DELETE FROM app.kinds WHERE id = 3',
    );
    await eventually(async () => expect((await shop.check()).at(-1)?.message).toMatch(/ 11 offsets/));
    await shop.run();
    await db.expectEqual('SELECT id, md5(large) AS digest FROM app.kinds ORDER BY id');
    const expected = columns.map(([, [, , shown]]) => String(shown)).join('|');
    expect(await shop.rows(`SELECT ${columns.map(([name]) => `"${name}"::text`)} FROM app.kinds`)).toEqual([
      expected,
      expected,
    ]);
    expect(await shop.rows('SELECT count(json_null), count(sql_null) FROM app.kinds')).toEqual(['2|0']);
    expect(await shop.rows(`SELECT DISTINCT COLUMN_NAME FROM _FIRN.${shop.name}_REJECTS`)).toEqual([]);
  }

  test('values are exact in the snapshot and the stream, and a large one follows its key', () => valuesArrive(VALUES));

  hazardCases(kafka, () => server);

  longTest('the same holds in Avro', async () => {
    await using registry = await RegistryServer.start();
    const settings = { 'test.converter': 'RegistryConverter', 'schema.registry.url': registry.url };
    // This converter writes a column's default in the place of NULL, and has no setting against that.
    const { defaulted: _, ...values } = VALUES;
    await valuesArrive(values, settings, `firn.kafka.registry.url=${registry.url}`);
  });

  longTest('a connector that restarts from an older offset leaves no change twice', async () => {
    await using shop = await Shop.open(kafka(), 0, 'firn.table.app.items.mode=append');
    await kafka().createTopic(`${shop.name}.app.visits`);
    await using db = await database(
      server,
      shop,
      'CREATE TABLE app.items (id int PRIMARY KEY, name text)',
      'CREATE TABLE app.visits (page int)',
      'ALTER TABLE app.visits REPLICA IDENTITY FULL',
    );
    const arrived = (count: number) =>
      eventually(async () => expect((await shop.check()).at(-1)?.message).toContain(` ${count} offsets`));
    await db.start({
      'snapshot.mode': 'no_data',
      'test.forget.offsets': true,
      'lsn.flush.mode': 'manual',
      'tombstones.on.delete': false,
    });
    await db.sql.run(
      "INSERT INTO app.items VALUES (1, 'a'), (2, 'a')",
      "UPDATE app.items SET name = 'b'",
      'INSERT INTO app.visits VALUES (1), (1), (2), (2)',
      'DELETE FROM app.visits WHERE ctid = (SELECT min(ctid) FROM app.visits WHERE page = 2)',
      'COPY app.visits FROM PROGRAM \'printf "3\\n3\\n3\\n"\'',
    );
    await arrived(12);
    await shop.run();
    await db.stop();
    await db.start({ 'snapshot.mode': 'no_data', 'tombstones.on.delete': false });
    await db.sql.run('INSERT INTO app.visits VALUES (3)');
    await arrived(25);
    await shop.run();
    await db.expectEqual('SELECT page FROM app.visits ORDER BY page');
    expect(await shop.rows('SELECT id, name FROM app.items ORDER BY id, _FIRN_SEQ')).toEqual([
      '1|a',
      '1|b',
      '2|a',
      '2|b',
    ]);
  });
}
