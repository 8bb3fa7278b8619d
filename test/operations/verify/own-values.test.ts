import { expect, test } from 'vitest';
import type { Target } from '../../../src/core/target.ts';
import { Pipeline, sharedServer, TOASTED } from '../../sources/postgres/pipeline.ts';
import { startStandin } from '../../standin/index.ts';
import { longTest } from '../../support/long.ts';
import { Running } from './running.ts';

const server = sharedServer(15);

type Reports = Awaited<ReturnType<Running['verify']>>;

const outline = (reports: Reports) =>
  reports.map(({ table, status, differences }) => [
    table,
    status,
    ...differences
      .map(({ kind, columns, unrepairable }) =>
        [kind, ...columns.map(({ column, source, target }) => `${column}: ${target} for ${source}`), unrepairable ?? []]
          .flat()
          .join('; '),
      )
      .sort(),
  ]);

test('a value that `record` made NULL or rounded is a difference, and a repair under `keep` brings it', async () => {
  await using pipeline = await Pipeline.on(server());
  pipeline.set({ 'firn.onBadValue': 'record' });
  await pipeline.sql.run(`
    CREATE TABLE t (id int PRIMARY KEY, n numeric, price numeric(9,2), ends timestamptz);
    INSERT INTO t VALUES (1, 250e18, 1, NULL), (2, 1e-20, 1, NULL), (3, 1, 'NaN', 'infinity'), (4, 1, 1, NULL);
    CREATE TABLE bag (price numeric(9,2), note text); ALTER TABLE bag REPLICA IDENTITY FULL;
    INSERT INTO bag VALUES ('NaN', 'a'), ('NaN', 'a'), (1, U&'\\FEFFid')`);
  const barred = 'it has a bad value, and firn.onBadValue is record';
  {
    await using running = await Running.start(pipeline.config);
    const reports = await running.verify({ repair: true });
    expect(outline(reports)).toEqual([
      ['public.bag', 'different', `extra; ${barred}`, `missing; ${barred}`],
      [
        'public.t',
        'different',
        `differing; n: 0 for 0.00000000000000000001; ${barred}`,
        `differing; n: null for 250000000000000000000; ${barred}`,
        `differing; price: null for NaN; ends: null for infinity; ${barred}`,
      ],
    ]);
    expect(reports.map(({ badValues }) => badValues)).toEqual([1, 3]);
    expect(await running.target('SELECT COUNT(*) FROM public.bag')).toEqual([['3']]);
  }
  pipeline.set({ 'firn.onBadValue': 'keep' });
  await using running = await Running.start(pipeline.config);
  expect((await running.verify({ repair: true })).map(({ status }) => status)).toEqual(['repaired', 'repaired']);
  expect((await running.verify()).map(({ status }) => status)).toEqual(['equal', 'equal']);
  const exact = (column: string) => `COALESCE(${column}_FIRN_RAW, CAST(${column} AS VARCHAR))`;
  expect(await running.target(`SELECT ${exact('price')}, note FROM public.bag ORDER BY 1`)).toEqual([
    ['1.00', '\ufeffid'],
    ['NaN', 'a'],
    ['NaN', 'a'],
  ]);
  expect(await running.target('SELECT id FROM public.t WHERE n > 1e20 OR ends > now() ORDER BY id')).toEqual([
    ['1'],
    ['3'],
  ]);
});

test('a repair adds no row to a table with no key, even if the rows of the target are misread', async () => {
  await using pipeline = await Pipeline.on(server());
  // No checksum covers an oid, so the rows are read.
  await pipeline.sql.run(`CREATE TABLE bag (n oid, v text); ALTER TABLE bag REPLICA IDENTITY FULL;
    INSERT INTO bag VALUES (1, 'right'), (NULL, 'right')`);
  await using running = await Running.start(pipeline.config);
  const { target } = running.examiner;
  const misreading: Pick<Target, 'rules' | 'peek' | 'describe' | 'hasRows' | 'query'> = {
    rules: target.rules,
    peek: () => target.peek(),
    describe: (table) => target.describe(table),
    hasRows: (table) => target.hasRows(table),
    async query(sql) {
      const result = await target.query(sql);
      return { ...result, rows: result.rows.map((row) => row.map((value) => (value === 'right' ? 'ight' : value))) };
    },
  };
  const [report] = await running.verify({ repair: true }, { ...running.examiner, target: misreading as Target });
  expect(report).toMatchObject({ status: 'different', missing: 2, extra: 2, repaired: 0 });
  expect(await running.target('SELECT v FROM public.bag')).toEqual([['right'], ['right']]);
});

test('it reads through partial entries of a log, checks the current state, and passes no table in trouble', async () => {
  await using pipeline = await Pipeline.on(server());
  pipeline.set({ 'firn.table.public.log.mode': 'append', 'firn.current': 'view' });
  pipeline.set({ 'firn.table.public.stamped.commitTimeColumn': 'at' });
  await pipeline.sql.run(`
    CREATE TABLE log (id int PRIMARY KEY, small text, large text);
    INSERT INTO log SELECT n, 'a', ${TOASTED} FROM generate_series(1, 3) n;
    CREATE TABLE stamped (id int PRIMARY KEY); CREATE TABLE unkeyed (id int)`);
  await using running = await Running.start(pipeline.config);
  await pipeline.sql.run("UPDATE log SET small = 'b'");
  await running.catchUp();
  const statuses = async () =>
    (await running.verify()).map(({ table, status, state, differences }) =>
      [
        table,
        status,
        state,
        ...differences.map(({ key, columns }) => `${key.id}:${columns.map(({ column }) => column)}`).sort(),
      ].join(' '),
    );
  const others = ['public.stamped partial following', 'public.unkeyed unchecked blocked'];
  expect(await statuses()).toEqual(['public.log equal following', 'public.log_current equal following', ...others]);

  await running.target(
    "UPDATE public.log SET small = NULL WHERE id = 1 AND _FIRN_OP = 'u'",
    "UPDATE public.log SET large = 'x' WHERE id = 2 AND _FIRN_OP = 'r'",
    'CREATE TABLE public.frozen AS SELECT * FROM public.log_current WHERE id <> 3',
    'CREATE OR REPLACE VIEW public.log_current AS SELECT * FROM public.frozen',
  );
  expect(await statuses()).toEqual([
    'public.log different following 1:small 2:large',
    'public.log_current different following 1:small 2:large 3:',
    ...others,
  ]);
});

longTest(
  'a current state that Snowflake refreshes is in flight while it lags, and different where it is wrong',
  async () => {
    await using pipeline = await Pipeline.on(server());
    await using standin = await startStandin();
    pipeline.writeTo(standin);
    pipeline.set({ 'firn.mode': 'append', 'firn.current': 'task' });
    await pipeline.sql.run(`CREATE TABLE t (id int PRIMARY KEY, v text, large text);
    INSERT INTO t SELECT n, 'a', ${TOASTED} FROM generate_series(1, 3) n`);
    await using running = await Running.start(pipeline.config);
    const current = async () =>
      (await running.verify()).map(({ status, inFlight, differing }) => [status, inFlight, differing]);
    // The first partial entry adds a column to the log, and so has the table made again.
    await pipeline.sql.run("UPDATE t SET v = 'c' WHERE id = 3");
    await running.catchUp();
    await pipeline.sql.run("UPDATE t SET v = 'b' WHERE id = 1; DELETE FROM t WHERE id = 2");
    await running.catchUp();
    expect(await current()).toEqual([
      ['equal', 0, 0],
      ['partial', 2, 0],
    ]);
    await standin.runTasks();
    expect(await current()).toEqual([
      ['equal', 0, 0],
      ['equal', 0, 0],
    ]);
    await standin.query("UPDATE public.t_current SET v = 'x' WHERE id = 3");
    expect(await current()).toEqual([
      ['equal', 0, 0],
      ['different', 0, 1],
    ]);
  },
);

longTest('on Snowflake a table takes as many statements, and gives as few rows, whatever its size', async () => {
  await using pipeline = await Pipeline.on(server());
  await using standin = await startStandin();
  pipeline.writeTo(standin);
  pipeline.set({ 'firn.memory': '16m' });
  for (const [table, rows] of [
    ['small', 6000],
    ['large', 120_000],
  ])
    await pipeline.sql.run(`CREATE TABLE ${table} (id int PRIMARY KEY, v text);
      INSERT INTO ${table} SELECT n, md5(n::text) FROM generate_series(1, ${rows}) n`);
  await using running = await Running.start(pipeline.config);
  const costs = [];
  for (const table of ['small', 'large']) {
    await standin.query(`UPDATE public.${table} SET v = 'x' WHERE id = 4711`);
    const rows: number[] = [];
    const before = standin.statements.length;
    const [report] = await running.verify({
      names: [table],
      onProgress: (now) => rows.push(now.rows),
    });
    expect(report?.differences).toMatchObject([{ key: { ID: '4711' } }]);
    expect(Math.max(...rows)).toBeLessThan(600);
    costs.push(standin.statements.slice(before).filter(({ sql }) => sql.includes(`"${table.toUpperCase()}"`)).length);
  }
  expect(costs[1]).toBe(costs[0]);
});

test('a repair of a table with no key removes and restores rows of documents and odd values', async () => {
  await using pipeline = await Pipeline.on(server());
  await pipeline.sql.run(`
    CREATE TABLE bag (n int, doc jsonb, price numeric(9,2), day date, f float8); ALTER TABLE bag REPLICA IDENTITY FULL;
    INSERT INTO bag VALUES (1, '{"a": 1.50}', 'NaN', '0044-03-15 BC', '-0'), (2, '[1, 2]', 1, 'infinity', 'Infinity')`);
  await using running = await Running.start(pipeline.config);
  const rows = () => running.target('SELECT * FROM public.bag ORDER BY n');
  const right = await rows();
  await running.target('UPDATE public.bag SET n = n + 10');
  expect(await running.verify({ repair: true })).toMatchObject([{ status: 'repaired', missing: 2, extra: 2 }]);
  expect(await rows()).toEqual(right);
});
