import { expect } from 'vitest';
import { eventually } from '../../../support/firn.ts';
import type { KafkaCluster } from '../../../support/kafka.ts';
import { longTest } from '../../../support/long.ts';
import type { PostgresServer } from '../../../support/postgres.ts';
import { database } from '../database.ts';
import { Shop } from '../shop.ts';

const LARGE = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 400) n)";

/** What the real connector writes that could leave a wrong row. */
export function hazardCases(kafka: () => KafkaCluster, server: () => PostgresServer): void {
  /** A pipeline whose tables each have a topic of one partition. */
  async function open(...tables: string[]): Promise<Shop> {
    const shop = await Shop.open(kafka(), 0);
    for (const table of tables) await kafka().createTopic(`${shop.name}.app.${table}`);
    return shop;
  }

  const arrived = (shop: Shop, count: number) =>
    eventually(async () => expect((await shop.check()).at(-1)?.message).toContain(` ${count} offsets`));

  longTest('padding, a column that returns and a new snapshot all leave the rows of the source', async () => {
    await using shop = await open('orders', 'visits');
    shop.configure(
      `firn.params=${shop.folder.write('shop.prm', "MAP app.orders, TARGET app.orders, WHERE (region = 'EU');\nMAP app.visits, TARGET app.visits;")}`,
    );
    await using db = await database(
      server(),
      shop,
      `CREATE TABLE app.orders (id int PRIMARY KEY, status text NOT NULL DEFAULT 'new', total numeric NOT NULL,
         price numeric(9,2) NOT NULL DEFAULT 1.5, made timestamptz NOT NULL DEFAULT now(), day date NOT NULL, span interval NOT NULL,
         token uuid NOT NULL, tags int[] NOT NULL, doc jsonb NOT NULL, bytes bytea NOT NULL, clock timetz NOT NULL, spot point NOT NULL,
         region text NOT NULL, body text, note text)`,
      `INSERT INTO app.orders SELECT n, 'paid', 1, 2, now(), now(), '1 day', gen_random_uuid(), '{1}', '[1]', 'x', now(), '(1,2)', 'EU', ${LARGE}, 'old'
         FROM generate_series(1, 5) n`,
      'CREATE TABLE app.visits (page int)',
      'INSERT INTO app.visits VALUES (1), (1)',
    );
    const queries = [
      'SELECT id, md5(body) AS digest, note FROM app.orders ORDER BY id',
      'SELECT page FROM app.visits ORDER BY page',
    ];
    await db.start();
    for (const statement of [
      'DELETE FROM app.orders WHERE id = 1',
      'ALTER TABLE app.orders DROP COLUMN note',
      'UPDATE app.orders SET id = 9 WHERE id = 2',
      'ALTER TABLE app.orders ADD COLUMN note text',
      "UPDATE app.orders SET note = 'new', body = 'small' WHERE id = 3",
    ])
      await db.sql.run(statement);
    await arrived(shop, 13);
    await shop.run();
    await db.expectEqual(...queries);

    await db.stop();
    await eventually(() => db.sql.run(`SELECT pg_drop_replication_slot('${shop.name}')`));
    await db.sql.run('DELETE FROM app.orders WHERE id = 4');
    await db.start();
    await arrived(shop, 18);
    await shop.run();
    await db.expectEqual(...queries);
  });

  longTest('message.key.columns that are not unique stop firn', async () => {
    await using shop = await open('items');
    await using db = await database(
      server(),
      shop,
      'CREATE TABLE app.items (id int PRIMARY KEY, name text)',
      "INSERT INTO app.items VALUES (1, 'a')",
    );
    await db.start({ 'message.key.columns': 'app.items:name' });
    await db.sql.run("INSERT INTO app.items VALUES (2, 'a')");
    await arrived(shop, 2);
    await expect(shop.run()).rejects.toMatchObject({ code: 'KEY_COLLISION' });
    expect(await shop.rows()).toEqual(['1|a']);
  });

  longTest('a decimal with no schema is refused', async () => {
    await using shop = await open('items');
    await using db = await database(
      server(),
      shop,
      'CREATE TABLE app.items (id int PRIMARY KEY, price numeric(9,2))',
      'INSERT INTO app.items VALUES (1, 12.34), (2, 1)',
    );
    await db.start({ 'schemas.enable': false });
    await arrived(shop, 2);
    await expect(shop.run()).rejects.toMatchObject({ code: 'DEBEZIUM_SCHEMALESS' });
  });
}
