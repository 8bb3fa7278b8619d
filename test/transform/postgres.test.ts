import { createHmac } from 'node:crypto';
import { expect, test } from 'vitest';
import { ending, Pipeline, recopies, sharedServer } from '../sources/postgres/pipeline.ts';
import { rowsOf } from '../support/firn.ts';

const server = sharedServer(15);

const lines = async (p: Pipeline, sql: string) =>
  (await rowsOf(p.config, sql)).map((row) => Object.values(row).map(String).join(' '));

test('filters, excluded columns, logs and DDL stops work on PostgreSQL, from the copy on', async () => {
  await using p = await Pipeline.on(server());
  p.folder.write(
    'r.prm',
    "DDL INCLUDE MAPPED EVENTACTIONS (STOP)\nMAP public.people, TARGET dw.eu, WHERE (region = 'EU');\nMAP public.prices, TARGET dw.*;",
  );
  p.set({
    'firn.params': 'r.prm',
    'firn.source.excludeColumns': 'public.people.ssn, public.prices.cost',
    'firn.table.public.prices.mode': 'append',
  });
  await p.sync(
    "CREATE TABLE people (id int PRIMARY KEY, region text, ssn text); INSERT INTO people VALUES (1, 'EU', 'a'), (2, 'US', 'b'), (3, 'EU', 'c'), (4, 'US', 'd')",
    'CREATE TABLE prices (id int PRIMARY KEY, price int, cost int); INSERT INTO prices VALUES (1, 10, 5)',
  );
  await p.sync(
    "UPDATE people SET region = 'US' WHERE id = 1",
    "UPDATE people SET region = 'EU' WHERE id = 2",
    'UPDATE prices SET price = 11',
  );

  await p.sql.run("ALTER TABLE people ADD tier text DEFAULT 'low'", "INSERT INTO people VALUES (5, 'EU', 'e', 'top')");
  expect(await p.firn('run', '--once')).toMatchObject({ exit: 3, stderr: expect.stringMatching(/DDL_STOP.*ADD tier/) });
  expect(await p.firn('run', '--once', '--accept-schema-change')).toMatchObject({ exit: 0 });
  expect(await p.firn('resync', 'public.prices')).toMatchObject({ exit: 0 });

  expect(await lines(p, 'SELECT * FROM dw.eu ORDER BY id')).toEqual(['2 EU low', '3 EU low', '5 EU top']);
  expect(await lines(p, 'SELECT * EXCLUDE (_firn_seq, _firn_committed_at) FROM dw.prices ORDER BY _firn_seq')).toEqual([
    '1 10 r',
    '1 11 u',
    'null null t',
    '1 11 r',
  ]);
});

test('an excluded column stays out through a rename of it or its table, and may be dropped', async () => {
  await using p = await Pipeline.on(server());
  const exclude = (more = '') => p.set({ 'firn.source.excludeColumns': `one.ssn, two.ssn, gone.ssn${more}` });
  const refusal = async () => {
    const outcome = await p.firn('run', '--once');
    expect(ending(outcome)).toEqual([2, 'MAPPING_MISMATCH']);
    return outcome.stderr;
  };
  exclude();
  await p.sync(
    ...['one', 'two', 'gone'].map(
      (name) => `CREATE TABLE ${name} (id int PRIMARY KEY, ssn text); INSERT INTO ${name} VALUES (1, 'secret')`,
    ),
  );
  await p.sql.run(
    'ALTER TABLE gone DROP ssn; INSERT INTO gone VALUES (2)',
    "ALTER TABLE one RENAME ssn TO tax_id; INSERT INTO one VALUES (2, 'secret')",
    'ALTER TABLE two RENAME TO three',
  );
  expect(await refusal()).toContain('public.one.ssn is now public.one.tax_id');
  exclude(', one.tax_id');
  expect(await refusal()).toContain('public.two.ssn is now public.three.ssn');
  exclude(', one.tax_id, three.ssn');
  const run = await p.sync('INSERT INTO gone VALUES (3)', "INSERT INTO one VALUES (3, 'secret')");

  expect(run.stderr).toContain('gone.ssn, which has since been dropped or renamed');
  expect(recopies(run)).toEqual([]);
  for (const name of ['one', 'three', 'gone']) {
    expect(await p.target(`SELECT * FROM public.${name} ORDER BY id`)).toEqual(
      await p.sql.run(`SELECT id FROM ${name} ORDER BY id`),
    );
  }
});

test('a changed mapping has its tables copied again, and no others', async () => {
  await using p = await Pipeline.on(server());
  const same = 'MAP public.same*, TARGET public.*, FILTER (v > 0);';
  const others = 'MAP public.moved, TARGET *.*;\nMAP public.hashed, TARGET *.*;\nMAP public.rehashed, TARGET *.*;';
  p.folder.write('r.prm', `${same}\n${others}\nMAP public.filtered, TARGET *.*, FILTER (v = 1);`);
  p.set({ 'firn.params': 'r.prm', 'firn.hash.columns': 'rehashed.id', 'firn.hash.key': 'a'.repeat(32) });
  await p.sync(
    ...['same', 'moved', 'hashed', 'rehashed', 'filtered'].map(
      (name) => `CREATE TABLE ${name} (id text PRIMARY KEY, v int); INSERT INTO ${name} VALUES ('a', 1), ('b', 2)`,
    ),
  );
  const key = 'b'.repeat(32);
  p.folder.write('r.prm', `-- A comment\nMAP public.filtered, TARGET *.*, FILTER (v = 2);\n${others}\n${same}`);
  p.set({
    'firn.hash.columns': 'rehashed.id, hashed.id',
    'firn.hash.key': key,
    'firn.table.public.moved.targetTable': 'elsewhere',
  });
  const run = await p.sync("DELETE FROM hashed WHERE id = 'b'", 'ALTER TABLE same RENAME TO same_still');
  const later = await p.sync("DELETE FROM rehashed WHERE id = 'b'");

  expect(recopies(run).sort()).toEqual(
    ['filtered', 'hashed', 'moved', 'rehashed'].map((name) => `public.${name} again: its mapping changed`),
  );
  expect(recopies(later)).toEqual([]);
  const ids = async (name: string) => (await p.target(`SELECT id FROM public.${name} ORDER BY v`)).map(({ id }) => id);
  for (const name of ['same_still', 'elsewhere']) expect(await ids(name)).toEqual(['a', 'b']);
  for (const name of ['hashed', 'rehashed'])
    expect(await ids(name)).toEqual([createHmac('sha256', key).update('a').digest('hex')]);
  expect(await ids('filtered')).toEqual(['b']);
});
