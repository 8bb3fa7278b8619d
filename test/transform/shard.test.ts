import { expect, test } from 'vitest';
import { ending, Pipeline, sharedServer, succeeded, TOASTED } from '../sources/postgres/pipeline.ts';
import type { Outcome } from '../support/firn.ts';
import { FirnProcess } from '../support/firn.ts';

const server = sharedServer(15);

const SHARDS = ['1/2', '2/2'];

function as(shard: string, pipeline: Pipeline, ...args: string[]): Promise<Outcome> {
  return new FirnProcess([...args, '-c', pipeline.config], { env: { SHARD: shard } }).exited;
}

/** Runs a command as both shards at once, from one properties file. */
function both(pipeline: Pipeline, ...args: string[]): Promise<Outcome[]> {
  return Promise.all(SHARDS.map((shard) => as(shard, pipeline, ...args)));
}

async function sync(pipeline: Pipeline, ...statements: string[]): Promise<void> {
  await pipeline.sql.run(...statements);
  (await both(pipeline, 'run', '--once')).forEach(succeeded);
}

// biome-ignore lint/suspicious/noTemplateCurlyInString: a reference in a properties file
const SHARD = { 'firn.shard': '${env:SHARD}' };

test('two shards divide the tables and two key ranges, and follow moves, a new column and a truncate', async () => {
  await using pipeline = await Pipeline.on(server());
  const small = ['t1', 't2', 't3', 't4', 't5'];
  pipeline.set({
    ...SHARD,
    'firn.postgres.publication': 'named',
    'firn.table.public.big.splitAt': 500,
    'firn.table.public.words.splitAt': 'm',
  });
  await sync(
    pipeline,
    ...small.map((name) => `CREATE TABLE ${name} (id int PRIMARY KEY); INSERT INTO ${name} VALUES (1)`),
    'CREATE TABLE big (id int PRIMARY KEY, v text); INSERT INTO big SELECT n, n FROM generate_series(1, 1000) n',
    "CREATE TABLE words (w text PRIMARY KEY); INSERT INTO words VALUES ('Z'), ('a'), ('m'), ('é')",
  );
  await sync(
    pipeline,
    ...small.map((name) => `INSERT INTO ${name} VALUES (2)`),
    'UPDATE big SET id = id + 1000 WHERE id < 10; UPDATE big SET id = -id WHERE id BETWEEN 990 AND 1003',
    "ALTER TABLE big ADD added int DEFAULT 7; UPDATE big SET added = 8, v = 'u' WHERE id IN (499, 500)",
    "TRUNCATE words; INSERT INTO words VALUES ('b'), ('y'); DELETE FROM big WHERE id IN (20, 700)",
  );
  for (const table of [...small, 'big', 'words']) await pipeline.expectEqual(table);

  const counts = (shard: number) =>
    pipeline.target(`SELECT table_name, copied FROM _FIRN.${pipeline.database}_${shard}of2_TABLES ORDER BY 1`);
  const [first = [], second = []] = [await counts(1), await counts(2)].map((rows) => rows.map(Object.values));
  expect([first[0], second[0]]).toEqual([
    ['public.big', '499'],
    ['public.big', '501'],
  ]);
  const [mine = [], theirs = []] = [first, second].map((rows) => rows.slice(1, -1).map(([name]) => name));
  expect([...mine, ...theirs].sort()).toEqual(small.map((name) => `public.${name}`));
  expect(Math.min(mine.length, theirs.length)).toBeGreaterThan(0);
  (await both(pipeline, 'verify')).forEach(succeeded);

  await pipeline.sql.run('ALTER TABLE big RENAME v TO w; UPDATE big SET w = 0 WHERE id IN (30, 800)');
  expect((await both(pipeline, 'run', '--once')).map(ending)).toEqual([
    [3, 'SHARD_UNFIT'],
    [3, 'SHARD_UNFIT'],
  ]);
  succeeded(await as('1/2', pipeline, 'sql', 'ALTER TABLE public.big RENAME v TO w'));
  await sync(pipeline, 'UPDATE big SET w = 1 WHERE id IN (32, 802)');
  await pipeline.sql.run("ALTER TABLE big ADD v text; UPDATE big SET v = 'again' WHERE id IN (31, 801)");
  for (const shard of SHARDS) succeeded(await as(shard, pipeline, 'run', '--once'));
  expect(await pipeline.sql.value('SELECT string_agg(pubname, $$ $$ ORDER BY pubname) FROM pg_publication')).toBe(
    'named_1of2 named_2of2',
  );
  await pipeline.expectEqual('big');

  // One shard gives the old name to a new column before the other has passed the rename.
  await pipeline.sql.run('ALTER TABLE big RENAME w TO x', 'ALTER TABLE big ADD w text', "UPDATE big SET w = 'new'");
  succeeded(await as('1/2', pipeline, 'sql', 'ALTER TABLE public.big RENAME w TO x'));
  succeeded(await as('1/2', pipeline, 'run', '--once'));
  const late = await as('2/2', pipeline, 'run', '--once');
  expect(ending(late)).toEqual([3, 'SHARD_UNFIT']);
  expect(late.stderr).toMatch(/load it again.*column w needs the name of x/);
});

test('a row that arrives from another shard without its LOB blocks its table there, and other split values stop both', async () => {
  await using pipeline = await Pipeline.on(server());
  pipeline.set({ ...SHARD, 'firn.table.public.big.splitAt': 500 });
  await sync(
    pipeline,
    `CREATE TABLE big (id int PRIMARY KEY, v text); INSERT INTO big VALUES (1, ${TOASTED}), (900, '')`,
  );
  await pipeline.sql.run("UPDATE big SET v = 'u' WHERE id = 900", 'UPDATE big SET id = 600 WHERE id = 1');
  expect((await both(pipeline, 'run', '--once')).map(ending)).toEqual([
    [0, undefined],
    [3, 'TABLES_BLOCKED'],
  ]);
  pipeline.set({ 'firn.table.public.big.splitAt': 700 });
  await pipeline.sql.run("INSERT INTO big VALUES (2, '')");
  const [first] = await both(pipeline, 'run', '--once');
  expect(first && ending(first)).toEqual([3, 'SHARD_UNFIT']);
  expect(await pipeline.target('SELECT id, v FROM public.big')).toEqual([{ id: '900', v: 'u' }]);
});
