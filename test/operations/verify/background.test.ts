import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { storedChecks } from '../../../src/core/table-check.ts';
import { Budget } from '../../../src/operations/verify/background/budget.ts';
import { checkpointOf } from '../../../src/operations/verify/recheck.ts';
import { Pipeline, sharedServer } from '../../sources/postgres/pipeline.ts';
import { startStandin } from '../../standin/index.ts';
import { eventually, firn } from '../../support/firn.ts';
import { longTest } from '../../support/long.ts';
import { keepWriting, tamper, verify } from './reports.ts';
import { Running } from './running.ts';

const server = sharedServer(15);
const MINUTE = 60_000;
const SMALL_SLICES = { summed: 100, read: 100 };
const TABLES = `
  CREATE TABLE beat (id serial PRIMARY KEY);
  CREATE TABLE ranged (id int PRIMARY KEY, v text); INSERT INTO ranged SELECT n, 'v' FROM generate_series(1, 250) n;
  CREATE TABLE hashed (id text PRIMARY KEY, v text); INSERT INTO hashed SELECT n, 'v' FROM generate_series(1, 1500) n`;

/** Writes, and lets a minute pass for the checks, until the tables are as expected. */
function writeUntil(pipeline: Pipeline, running: Running, assert: (tables: Record<string, string>) => void) {
  return eventually(async () => {
    running.letTimePass(MINUTE);
    await pipeline.sql.run('INSERT INTO beat DEFAULT VALUES');
    await running.catchUp();
    const { tables } = running.pipeline.status();
    assert(
      Object.fromEntries(
        tables.map(({ table, state, equalAt }) => [table, `${state}${equalAt ? ', found equal' : ''}`]),
      ),
    );
  }, 100_000);
}

test('a difference makes a table drifted, through a restart, and `repair` mends it', async () => {
  await using pipeline = await Pipeline.on(server());
  await pipeline.sql.run(TABLES);
  const damage = ["UPDATE public.ranged SET v = 'x' WHERE id = 240", "DELETE FROM public.hashed WHERE id = '77'"];
  {
    await using running = await Running.start(pipeline.config, SMALL_SLICES);
    await running.target(...damage, "INSERT INTO public.ranged VALUES (NULL, 'no key')");
    await writeUntil(pipeline, running, (tables) =>
      expect(tables).toEqual({
        'public.beat': 'following, found equal',
        'public.hashed': 'drifted',
        'public.ranged': 'drifted',
      }),
    );
    expect(running.warnings).toContain(
      'public.hashed is drifted: a background check of public.hashed found: 1 missing',
    );
    expect(await running.target('SELECT v FROM public.ranged WHERE id = 240')).toEqual([['x']]);
  }
  const { tables } = JSON.parse((await firn(['status', '-c', pipeline.config, '--json'])).stdout);
  expect(tables).toMatchObject([
    { equalAt: expect.stringMatching(/^20/) },
    { state: 'drifted', equalAt: null },
    { state: 'drifted' },
  ]);

  pipeline.set({ 'firn.verify.background': 'repair' });
  await using running = await Running.start(pipeline.config, SMALL_SLICES);
  await writeUntil(pipeline, running, (now) =>
    expect(new Set(Object.values(now))).toEqual(new Set(['following, found equal'])),
  );
  await running.catchUp();
  for (const table of ['ranged', 'hashed'])
    expect(await running.target(`SELECT COUNT(*), MAX(v) FROM public.${table}`)).toEqual([
      [table === 'ranged' ? '250' : '1500', 'v'],
    ]);
}, 300_000);

test('checks keep to the rules that the pipeline runs by, when the parameter file is edited', async () => {
  await using pipeline = await Pipeline.on(server());
  await pipeline.sql.run(TABLES);
  const params = join(dirname(pipeline.config), 'edited.prm');
  const map = (ranged: string) =>
    writeFileSync(params, `MAP public.beat, TARGET public.beat;\nMAP public.ranged, TARGET public.ranged${ranged};\n`);
  map('');
  pipeline.set({ 'firn.params': params, 'firn.verify.background': 'repair' });
  await using running = await Running.start(pipeline.config);
  map(', FILTER (id < 10)');
  await writeUntil(pipeline, running, (tables) => expect(tables['public.ranged']).toBe('following, found equal'));
  expect(await running.target('SELECT COUNT(*) FROM public.ranged')).toEqual([['250']]);
});

test('a source can have a slice mended, and is told when only a copy will do', async () => {
  await using pipeline = await Pipeline.on(server());
  pipeline.set({ 'firn.table.public.hashed.mode': 'append', 'firn.verify.background': 'off' });
  await pipeline.sql.run(TABLES);
  await using running = await Running.start(pipeline.config);
  await running.target(
    "UPDATE public.ranged SET v = 'x' WHERE id IN (9, 10, 19, 20)",
    "UPDATE public.hashed SET v = 'x' WHERE id = '1'",
  );
  const mend = running.pipeline.checks?.mend;
  const wrong = async () => (await running.target("SELECT id FROM public.ranged WHERE v = 'x' ORDER BY id")).flat();
  const table = { schema: 'public', name: 'ranged' };
  const range = { kind: 'range', column: 'id', from: '10', to: '20' } as const;
  expect(await mend?.({ table, where: [range] })).toEqual({ kind: 'mended', repaired: 2, busy: 0 });
  expect(await wrong()).toEqual(['9', '20']);
  await mend?.({
    table,
    where: [
      {
        kind: 'values',
        columns: ['id', 'v'],
        values: [
          ['9', 'v'],
          ['x', 'v'],
        ],
      },
    ],
  });
  expect(await wrong()).toEqual(['20']);
  expect(await mend?.({ table: { ...table, name: 'hashed' }, where: [] })).toMatchObject({ kind: 'needsCopy' });
});

test('checks take a fiftieth of the time, however slow a slice is', () => {
  for (const sliceMs of [5, 700, 90_000]) {
    const budget = new Budget(0);
    let [now, spent] = [0, 0];
    for (; now < 1000 * MINUTE; now += 30_000) {
      for (let isOn = budget.allowsRound(now); isOn; isOn = !budget.isSpent) {
        budget.spend(sliceMs, sliceMs);
        spent += sliceMs;
      }
    }
    expect(spent / now).toBeCloseTo(0.02, 2);
  }
});

longTest(
  'on Snowflake a pass goes on where it stopped, and no statement follows once the source is quiet',
  async () => {
    await using pipeline = await Pipeline.on(server());
    await using standin = await startStandin();
    pipeline.writeTo(standin);
    await pipeline.sql.run(`CREATE TABLE beat (id serial PRIMARY KEY);
    CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 100000)`);
    const reached = async ({ pipeline: { target } }: Running) =>
      [...storedChecks((await checkpointOf(target)).state).values()].flatMap(({ pass }) =>
        pass?.next.kind === 'range' ? Number(pass.next.from) : [],
      )[0];
    let stoppedAt = 0;
    {
      await using running = await Running.start(pipeline.config, SMALL_SLICES);
      await eventually(async () => {
        await writeUntil(pipeline, running, () => {});
        stoppedAt = (await reached(running)) ?? 0;
        expect(stoppedAt).toBeGreaterThan(300);
      }, 100_000);
    }
    await using running = await Running.start(pipeline.config, SMALL_SLICES);
    const restarted = standin.statements.length;
    const bounds = () =>
      standin.statements.slice(restarted).flatMap(({ sql }) => /"T" AS t WHERE "ID" >= (\d+)/.exec(sql)?.[1] ?? []);
    await writeUntil(pipeline, running, () => expect(bounds()).not.toEqual([]));
    expect(Number(bounds()[0])).toBeGreaterThanOrEqual(stoppedAt);

    // The batches that a command forces hold no changes, so they begin no round however much time has been saved up.
    await running.catchUp();
    await running.pipeline.checks?.idle();
    const before = bounds().length;
    for (let turn = 0; turn < 3; turn++) {
      running.letTimePass(10 * MINUTE);
      await running.catchUp();
      await running.pipeline.checks?.idle();
    }
    expect(bounds().length).toBe(before);
  },
);

longTest(
  'by default a daemon under steady writes finds an edit in the target, and verify --repair ends the drift',
  async () => {
    await using pipeline = await Pipeline.on(server());
    await pipeline.sync(TABLES);
    await tamper(pipeline.config, "UPDATE public.ranged SET v = 'x' WHERE id = 7");
    await using daemon = pipeline.start();
    await using _ = await keepWriting(server().url(pipeline.database), () => 'INSERT INTO beat DEFAULT VALUES', 100);
    await eventually(() => expect(daemon.stderr).toContain('public.ranged is drifted'), 200_000);
    expect((await pipeline.firn('status', '--check')).exit).toBe(3);
    expect((await verify(pipeline.config, '--repair')).found).toEqual(['ranged differing 7 v']);
    expect((await pipeline.firn('status', '--check')).exit).toBe(0);
  },
);

longTest('neither the background nor verify raises a false alarm under hot keys, DDL and odd values', async () => {
  await using pipeline = await Pipeline.on(server());
  await pipeline.sql.run(`
    CREATE TABLE t (id int PRIMARY KEY, n int, amount numeric, at timestamptz, f float8, note text);
    INSERT INTO t SELECT n, 0, n, now(), n / 7.0, 'x' FROM generate_series(1, 3000) n;
    CREATE TABLE beat (id serial PRIMARY KEY);
    CREATE TABLE odd (at timestamp PRIMARY KEY, price numeric(9,2));
    CREATE TABLE bag (n int, price numeric(9,2), day date); ALTER TABLE bag REPLICA IDENTITY FULL`);
  const pick = <T>(n: number, ...values: T[]) => values[n % values.length] as T;
  const ddl = (n: number) =>
    pick(
      n,
      'ADD COLUMN extra int DEFAULT 7',
      'ALTER COLUMN extra TYPE bigint',
      'RENAME COLUMN extra TO more',
      'DROP COLUMN more',
    );
  const write = (n: number) => {
    const [stamp, day] = [
      pick(n, 'infinity', '0044-03-15 BC', '2024-01-01', '-infinity', '12000-01-01'),
      pick(n, 'infinity', '0044-03-15 BC', '2024-01-01'),
    ];
    const price = pick(n, 'NaN', '1.5');
    if (n % 150 === 149) return `ALTER TABLE t ${ddl(Math.floor(n / 150))}`;
    if (n % 410 === 409) return 'TRUNCATE bag';
    return `UPDATE t SET n = ${n % 2} WHERE id = 1;
      UPDATE t SET amount = '${pick(n, 'NaN', '1e-20', '1.50', '250e18', '-Infinity')}', at = '${stamp}', f = '${pick(n, 'NaN', '-0', '1e-310')}',
        note = U&'\\FEFF${n}' WHERE id = ${2 + ((n * 7919) % 1500)};
      UPDATE t SET id = -id WHERE abs(id) = ${2000 + (n % 100)};
      ${n % 3 ? `INSERT INTO odd VALUES ('${stamp}', '${price}') ON CONFLICT (at) DO UPDATE SET price = excluded.price` : `DELETE FROM odd WHERE at = '${stamp}'`};
      INSERT INTO bag VALUES (${n % 20}, '${price}', '${day}'); DELETE FROM bag WHERE n = ${(n * 7) % 23}`;
  };
  await using running = await Running.start(pipeline.config, { summed: 1000, read: 1000 });
  await using writer = await keepWriting(server().url(pipeline.database), write, 10);
  const statuses = new Set<string>();
  for (const until = Number(process.env.FIRN_SOAK_WRITES ?? 2000); writer.written() < until; ) {
    running.letTimePass(MINUTE);
    for (const report of await running.verify()) {
      expect(report.differences).toEqual([]);
      statuses.add(report.status);
    }
  }
  await writer.stop();
  await running.settled();
  await writeUntil(pipeline, running, (tables) =>
    expect(Object.values(tables)).toEqual(Array(4).fill('following, found equal')),
  );
  expect(statuses).toContain('partial');
  expect(running.warnings.filter((message) => /drifted|blocked|given up/.test(message))).toEqual([]);
  expect((await running.verify()).map(({ status }) => status)).toEqual(Array(4).fill('equal'));
});
