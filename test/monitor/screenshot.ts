// Takes docs/images/status.png of a real pipeline from PostgreSQL to DuckDB. Run it after npm run build.
import { setTimeout as sleep } from 'node:timers/promises';
import { Daemon } from '../cli/service/daemon.ts';
import { eventually } from '../support/firn.ts';
import { Folder } from '../support/folder.ts';
import { PostgresServer, Sql } from '../support/postgres.ts';
import { openBrowser } from './browser.ts';

const SECONDS = 80;

await using server = await PostgresServer.start(18);
const url = server.url(await server.createDatabase());
await using sql = await Sql.open(url);
await sql.run(
  'CREATE TABLE customers (id serial PRIMARY KEY, visits int DEFAULT 0)',
  "CREATE TABLE orders (id serial PRIMARY KEY, status text DEFAULT 'new', total numeric(12, 2))",
  'CREATE TABLE stock (id serial PRIMARY KEY, units int DEFAULT 500)',
  'CREATE SCHEMA later CREATE TABLE page_views (id int PRIMARY KEY, path text)',
  'INSERT INTO later.page_views SELECT n, md5(n::text) FROM generate_series(1, 300000) n',
  'ANALYZE later.page_views',
  'INSERT INTO customers SELECT FROM generate_series(1, 2400)',
  'INSERT INTO stock SELECT FROM generate_series(1, 180)',
);

using folder = new Folder();
const properties = `firn.source=postgres
firn.source.url=${url}
firn.source.tables=public.*
firn.postgres.schemaInterval=2s
firn.onBadValue=record
firn.http.port=0
gg.handler.snowflake.fileRollInterval=2s`;
await using daemon = new Daemon(folder.write('shop.properties', properties));
await daemon.logged(/^batch committed/);

const started = Date.now();
const elapsed = () => (Date.now() - started) / 1000;
async function trade(): Promise<void> {
  const orders = Math.round(60 + 25 * Math.sin(elapsed() / 9));
  await sql.run(
    `INSERT INTO orders (total) SELECT random() * 200 FROM generate_series(1, ${orders})`,
    `UPDATE orders SET status = 'paid' WHERE id > currval('orders_id_seq') - ${orders}`,
    "DELETE FROM orders WHERE id = currval('orders_id_seq') - 7",
    `UPDATE stock SET units = units - 1 WHERE id <= ${orders * 2}`,
    'UPDATE customers SET visits = visits + 1 WHERE random() < 0.005',
  );
  await sleep(150);
}
while (elapsed() < SECONDS / 2) await trade();
// Something for the list of errors, and for the column of rejects.
await sql.run('SELECT pg_terminate_backend(pid) FROM pg_stat_replication', "INSERT INTO orders (total) VALUES ('NaN')");
// A table with no key, which is blocked.
await sql.run('CREATE TABLE coupons (code text)');
while (elapsed() < SECONDS) await trade();

await sql.run('ALTER TABLE later.page_views SET SCHEMA public');
// A copy is soon over, so the page is caught first and drawn afterwards.
const caught = await eventually(async () => {
  await trade();
  const [, text] = await daemon.get('');
  if (!/<progress value="0\.[2-8]/.test(text)) throw new Error('no copy is under way');
  return text;
});
await daemon.stop();

await using browser = await openBrowser();
const page = await browser.newPage({
  viewport: { width: 1240, height: 800 },
  deviceScaleFactor: 1.5,
  javaScriptEnabled: false,
});
await page.setContent(caught);
await page.screenshot({ path: 'docs/images/status.png', fullPage: true });
