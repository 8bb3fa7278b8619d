import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { mysql, SERVERS, type Server } from '../../proof/servers.ts';
import { type Standin, startStandin } from '../../standin/index.ts';
import { IS_LONG_RUN, longTest } from '../../support/long.ts';
import { Replica, storedOf } from './replica.ts';

/** One row in each of three partitions. That with `id` 1 is in a partition that no upkeep touches. */
const ROWS = "(1, '2020-01-15', 'eu', 1), (11, '2020-02-15', 'it''s', 1), (21, '2021-03-15', 'US', 1)";
const table = (partitioning: string) =>
  `CREATE TABLE # (id int, day date, region varchar(9), v int, PRIMARY KEY (id, day, region)) PARTITION BY ${partitioning}`;

/** By table. `isWhole`: its bounds are of no use, so all of it is compared. */
type Cases = Record<string, { setup: string[]; upkeep: string[]; replaced: number; isWhole?: true }>;

const pg = (partitioning: string, ...bounds: string[]) => [
  table(partitioning),
  ...bounds.map((bound, at) => `CREATE TABLE #_${at} PARTITION OF # ${bound.replace(/^(?!DEFAULT)/, 'FOR VALUES ')}`),
];
const byId = pg('RANGE (id)', 'FROM (MINVALUE) TO (10)', 'FROM (10) TO (20)', 'FROM (20) TO (30)');
const byRegion = pg('LIST (region)', "IN ('eu', NULL)", "IN ('it''s')", 'DEFAULT');
const months = ["FROM ('2020-01-01') TO ('2020-02-01')", "FROM ('2020-02-01') TO (MAXVALUE)"];
const halves = (parent: string) =>
  [0, 1].map((n) => `CREATE TABLE ${parent}_${n} PARTITION OF ${parent} FOR VALUES WITH (MODULUS 2, REMAINDER ${n})`);
const keyless = ([create = '', ...rest]: string[]) => [create.replace(', PRIMARY KEY (id, day, region)', ''), ...rest];
const pgKeyless = (setup: string[]) =>
  keyless(setup).map((sql) => `${sql}; ALTER TABLE ${sql.split(' ')[2]} REPLICA IDENTITY FULL`);
const byTime = (partitioning: string, ...bounds: string[]) =>
  pgKeyless(pg(partitioning, ...bounds)).map((sql) =>
    sql.replace('day date', partitioning.includes('UTC') ? 'day timestamptz' : 'day timestamp'),
  );
const byText = (collation: string) =>
  pg('RANGE (region)', "FROM ('e') TO ('f')", "FROM ('f') TO ('j')", 'DEFAULT').map((sql) =>
    sql.replace('varchar(9)', `varchar(9) COLLATE "${collation}"`),
  );
const dropSecond = { upkeep: ['DROP TABLE #_1'], replaced: 1 };
const POSTGRES: Cases = {
  keyless: { setup: pgKeyless(byId), ...dropSecond },
  keyless_listed: { setup: pgKeyless(byRegion), ...dropSecond },
  keyless_attached: {
    setup: pgKeyless(byId),
    upkeep: [
      "CREATE TABLE #_3 (LIKE #); ALTER TABLE #_3 REPLICA IDENTITY FULL; INSERT INTO #_3 VALUES (31, '2022-01-01', 'eu', 1)",
      'ALTER TABLE # ATTACH PARTITION #_3 FOR VALUES FROM (30) TO (40)',
      "INSERT INTO # VALUES (32, '2022-01-01', 'eu', 1)",
    ],
    replaced: 1,
  },
  bytewise: { setup: byText('C'), ...dropSecond },
  collated: { setup: byText('en-x-icu'), ...dropSecond, replaced: 2, isWhole: true },
  monthly: {
    setup: byTime("RANGE (date_trunc('month', day))", ...months),
    upkeep: ['TRUNCATE #_1'],
    replaced: 2,
  },
  daily: {
    setup: byTime("LIST (((day AT TIME ZONE 'UTC')::date))", "IN ('2020-01-15')", "IN ('2020-02-15')", 'DEFAULT'),
    ...dropSecond,
  },
  yearly: {
    setup: pgKeyless(pg('LIST (extract(year FROM day))', 'IN (2020)', 'IN (2021)')),
    ...dropSecond,
  },
  // The row of 15 February is in the default partition, as its month begins before the bound.
  unaligned: {
    setup: byTime("RANGE (date_trunc('month', day))", "FROM ('2020-02-10') TO (MAXVALUE)", 'DEFAULT'),
    upkeep: ['DROP TABLE #_0'],
    replaced: 3,
    isWhole: true,
  },
  dropped: { setup: byId, upkeep: ['DROP TABLE #_1', 'UPDATE # SET v = 2 WHERE id = 21'], replaced: 1 },
  detached: { setup: byId, upkeep: ['ALTER TABLE # DETACH PARTITION #_1', 'DROP TABLE #_1, #_2'], replaced: 2 },
  vacuumed: { setup: byId, upkeep: ['VACUUM FULL #_1'], replaced: 0 },
  attached: {
    setup: byId,
    upkeep: [
      "CREATE TABLE #_3 (LIKE #); INSERT INTO #_3 VALUES (31, '2022-01-01', 'eu', 1)",
      'ALTER TABLE # ATTACH PARTITION #_3 FOR VALUES FROM (30) TO (40)',
    ],
    replaced: 1,
  },
  remade: {
    setup: byId,
    upkeep: ['DROP TABLE #_1', 'CREATE TABLE #_1 PARTITION OF # FOR VALUES FROM (10) TO (20)'],
    replaced: 1,
  },
  listed: { setup: byRegion, upkeep: ['DROP TABLE #_1'], replaced: 1 },
  defaulted: { setup: byRegion, upkeep: ['TRUNCATE #_2'], replaced: 1 },
  paired: {
    setup: pg(
      'RANGE (id, day)',
      "FROM (0, '2020-01-01') TO (11, '2020-01-01')",
      "FROM (11, '2020-01-01') TO (30, MAXVALUE)",
    ),
    upkeep: ['TRUNCATE #_1'],
    replaced: 2,
  },
  nested: {
    setup: [
      ...pg('RANGE (day)', ...months.map((bound) => `${bound} PARTITION BY HASH (id)`)),
      ...halves('#_0'),
      ...halves('#_1'),
    ],
    upkeep: ['TRUNCATE #_1'],
    replaced: 2,
  },
  hashed: { setup: [table('HASH (id)'), ...halves('#')], upkeep: ['VACUUM FULL #_0'], replaced: 1, isWhole: true },
};

const my = (partitioning: string, ...bounds: string[]) => [
  `${table(partitioning)} (${bounds.map((bound, at) => `PARTITION p${at} VALUES ${bound}`)})`,
];
const below = (...limits: string[]) => [...limits, 'MAXVALUE'].map((limit) => `LESS THAN (${limit})`);
const myById = my('RANGE (id)', ...below('10', '20'));
const dropP1 = { upkeep: ['ALTER TABLE # DROP PARTITION p1'], replaced: 1 };
const MYSQL: Cases = {
  bytewise: {
    setup: my('RANGE COLUMNS (region)', ...below("'f'", "'j'")).map((sql) =>
      sql.replace('(9)', '(9) COLLATE NOPAD_BIN'),
    ),
    ...dropP1,
  },
  keyless: { setup: keyless(myById), ...dropP1 },
  keyless_listed: {
    setup: keyless(my('LIST COLUMNS (region)', "IN ('EU', 'it''s')", "IN ('us')")),
    ...dropP1,
    replaced: 3,
    isWhole: true,
  },
  collated: { setup: my('RANGE COLUMNS (region)', ...below("'f'", "'j'")), ...dropP1, replaced: 2, isWhole: true },
  dropped: { setup: myById, upkeep: ['ALTER TABLE # DROP PARTITION p1'], replaced: 1 },
  rotated: {
    setup: my('RANGE (TO_DAYS(day))', ...below("TO_DAYS('2020-02-01')", "TO_DAYS('2020-02-16')")),
    upkeep: [
      'ALTER TABLE # REORGANIZE PARTITION p2 INTO (PARTITION p3 VALUES LESS THAN (800000), PARTITION p2 VALUES LESS THAN MAXVALUE)',
      'ALTER TABLE # TRUNCATE PARTITION p1, p3',
    ],
    replaced: 2,
  },
  yearly: {
    setup: my('RANGE (YEAR(day))', ...below('2021')),
    upkeep: ['ALTER TABLE # DROP PARTITION p1'],
    replaced: 1,
  },
  dated: {
    setup: my('RANGE COLUMNS (day)', ...below("'2020-02-15'")),
    upkeep: ['ALTER TABLE # TRUNCATE PARTITION p1'],
    replaced: 2,
  },
  // The server puts 'US' into the partition for 'us'.
  listed: {
    setup: my('LIST COLUMNS (region)', "IN ('eu', 'it''s')", "IN ('us')"),
    upkeep: ['ALTER TABLE # DROP PARTITION p1'],
    replaced: 1,
  },
  exchanged: {
    setup: myById,
    upkeep: [
      "CREATE TABLE #_new LIKE #; ALTER TABLE #_new REMOVE PARTITIONING; INSERT INTO #_new VALUES (12, '2022-01-01', 'eu', 1)",
      'ALTER TABLE # EXCHANGE PARTITION p1 WITH TABLE #_new; DROP TABLE #_new',
    ],
    replaced: 2,
  },
  repartitioned: {
    setup: myById,
    upkeep: [
      'ALTER TABLE # PARTITION BY RANGE (id) (PARTITION p0 VALUES LESS THAN (20), PARTITION p1 VALUES LESS THAN (30))',
      'ALTER TABLE # DROP PARTITION p1',
    ],
    replaced: 2,
    isWhole: true,
  },
};

const servers = { ...SERVERS, ...(IS_LONG_RUN && { MariaDB: () => mysql('mariadb') }) };

describe.for(Object.entries(servers))('%s', ([source, start]) => {
  const cases = Object.entries(source === 'PostgreSQL' ? POSTGRES : MYSQL);
  const binary = source === 'MariaDB' ? 'utf8mb4_nopad_bin' : 'utf8mb4_0900_bin';
  const named = (name: string, statements: string[]) =>
    statements.map((sql) => sql.replaceAll('#', name).replace('NOPAD_BIN', binary));
  let server: Server;
  beforeAll(async () => {
    server = await start();
  }, 600_000);
  afterAll(() => server?.[Symbol.asyncDispose]());

  /** PostgreSQL's partitioned tables can do without a key only in an administrator's publication. */
  async function replicaOn(properties: Record<string, string>, standin?: Standin): Promise<Replica> {
    if (source !== 'PostgreSQL') return Replica.on(server, properties, standin);
    const replica = await Replica.on(server, { ...properties, 'firn.postgres.publication': 'theirs' }, standin);
    await replica.sql.run('CREATE PUBLICATION theirs FOR ALL TABLES WITH (publish_via_partition_root)');
    return replica;
  }

  /** A row that is made wrong by hand shows whether its partition was compared. */
  async function expectOnlyTheirRows(replica: Replica): Promise<void> {
    const setup = cases.flatMap(([name, { setup }]) => named(name, [...setup, `INSERT INTO # VALUES ${ROWS}`]));
    expect(await replica.sync(...setup)).toBeUndefined();
    for (const [name] of cases) await replica.target(`UPDATE @.${name} SET v = -1 WHERE id = 1`);
    await replica.sql.run(...cases.flatMap(([name, { upkeep }]) => named(name, upkeep)));
    const run = replica.start({ once: true });
    expect(await run.ended).toBeUndefined();

    for (const [name, { replaced, isWhole }] of cases) {
      expect(run.messages).toContain(`${replica.database.schema}.${name} is compared; rows replaced: ${replaced}`);
      const rows = await replica.sql.run(`SELECT id, v FROM ${name} ORDER BY id`);
      const expected = rows.map(({ id, v }) => `${id} ${Number(id) === 1 && !isWhole ? -1 : v}`);
      const found = await replica.target(`SELECT id, v FROM @.${name} ORDER BY id`);
      expect(
        found.map((row) => Object.values(row).join(' ')),
        name,
      ).toEqual(expected);
    }
  }

  /** Partitions of `size` rows each, from 0. The key is left out where the table's name says so. */
  function createLarge(name: string, size: number): string[] {
    const create = `CREATE TABLE # (id int${name.includes('keyless') ? '' : ' PRIMARY KEY'}, v int) PARTITION BY RANGE (id)`;
    if (source !== 'PostgreSQL')
      return [`${create} (${[0, 1, 2].map((n) => `PARTITION p${n} VALUES LESS THAN (${(n + 1) * size})`)})`];
    const partition = (n: number) =>
      `CREATE TABLE #_${n} PARTITION OF # FOR VALUES FROM (${n * size}) TO (${(n + 1) * size})`;
    return pgKeyless([create, partition(0), partition(1)]);
  }

  /** Drops the first partition, and gives the third the rows of the table `#_2`. */
  function rotate(size: number, rows: string): string[] {
    const create = 'CREATE TABLE #_2';
    const fill = `INSERT INTO #_2 VALUES ${rows}`;
    if (source !== 'PostgreSQL') {
      const exchange = 'ALTER TABLE # EXCHANGE PARTITION p2 WITH TABLE #_2; DROP TABLE #_2';
      return [
        `${create} LIKE #; ALTER TABLE #_2 REMOVE PARTITIONING`,
        fill,
        exchange,
        'ALTER TABLE # DROP PARTITION p0',
      ];
    }
    const attach = `ALTER TABLE # ATTACH PARTITION #_2 FOR VALUES FROM (${2 * size}) TO (${3 * size})`;
    return [`${create} (LIKE #); ALTER TABLE #_2 REPLICA IDENTITY FULL`, fill, `${attach}; DROP TABLE #_0`];
  }

  const rowsFrom = (first: number, count: number) =>
    String(Array.from({ length: count }, (_, n) => `(${first + n}, 0)`));
  const LARGE = {
    'firn.verify.background': 'off',
    'firn.source.excludeTables': '*.*_2',
    'firn.table.*.soft.mode': 'softDelete',
    'firn.table.*.past.mode': 'history',
  };

  async function expectReplacedAtOnce(replica: Replica): Promise<void> {
    const [size, tables] = [1200, ['keyless', 'soft', 'past']];
    const fill = `INSERT INTO # VALUES ${rowsFrom(0, 2 * size)}`;
    await replica.sync(...tables.flatMap((name) => named(name, [...createLarge(name, size), fill])));
    const upkeep = tables.flatMap((name) => named(name, rotate(size, rowsFrom(2 * size, size))));
    expect(await replica.sync(...upkeep)).toBeUndefined();

    await replica.expectEqual('keyless');
    const extent = async (rows: string) =>
      Object.values((await replica.target(`SELECT MIN(id), MAX(id), COUNT(*) FROM @.${rows}`))[0] ?? {}).join(' ');
    for (const gone of ['soft WHERE _firn_deleted', 'past WHERE _firn_valid_to IS NOT NULL'])
      expect(await extent(gone)).toBe('0 1199 1200');
    for (const all of ['soft', 'past']) expect(await extent(all)).toBe('0 3599 3600');
    // Only the new partition was copied, and no row was inserted or deleted by itself.
    const counts = (await storedOf(replica.config))?.tables.map((each) => [each.copied, each.inserts, each.deletes]);
    expect(counts).toEqual(tables.map(() => [3 * size, 0, 0]));
  }

  test('a large partition that goes or comes is replaced at once', async () => {
    await using replica = await replicaOn(LARGE);
    await expectReplacedAtOnce(replica);
  });

  longTest('the limit on the rate of copies holds for such partitions too', async () => {
    const [size, rate, tables] = [1200, 60, ['a', 'b']];
    const copyRate = `firn.${source === 'PostgreSQL' ? 'postgres' : 'mysql'}.copyRate`;
    await using replica = await replicaOn({ ...LARGE, [copyRate]: String(rate) });
    await replica.sync(...tables.flatMap((name) => named(name, createLarge(name, size))));
    const started = performance.now();
    await replica.sync(...tables.flatMap((name) => named(name, rotate(size, rowsFrom(2 * size, size)))));
    // The second partition waits until the first has used up its time.
    expect(performance.now() - started).toBeGreaterThan((1000 * size) / rate);
    for (const name of tables) await replica.expectEqual(name);
  });

  longTest('a large partition is replaced at once on Snowflake too', async () => {
    await using standin = await startStandin();
    await using replica = await replicaOn(LARGE, standin);
    await expectReplacedAtOnce(replica);
  });

  longTest('so is one that a log goes on growing in, in several batches', async () => {
    await using replica = await replicaOn({ ...LARGE, 'firn.memory': '256m' });
    const [size, rows] = [1_000_000, 100_000];
    await replica.sync(...named('keyless', [...createLarge('keyless', size), `INSERT INTO # VALUES (${size}, 0)`]));
    await replica.sql.run(...named('keyless', rotate(size, rowsFrom(2 * size, rows))));
    const run = replica.start({ once: true });
    let isDone = false;
    const ended = run.ended.finally(() => (isDone = true));
    const pause = source === 'PostgreSQL' ? 'SELECT pg_sleep(0.02)' : 'DO SLEEP(0.02)';
    for (let id = 2 * size + rows; !isDone; id++) await replica.sql.run(`INSERT INTO keyless VALUES (${id}, 0)`, pause);
    expect([await ended, await replica.sync()]).toEqual([undefined, undefined]);
    expect(run.messages).not.toContainEqual(expect.stringMatching(/^copying/));
    await replica.expectEqual('keyless');
  });

  const properties = { 'firn.verify.background': 'off' };

  test('upkeep of a partition has only its rows compared', async () => {
    await using replica = await replicaOn(properties);
    await expectOnlyTheirRows(replica);
  });

  longTest('so it does on Snowflake', async () => {
    await using standin = await startStandin();
    await using replica = await replicaOn(properties, standin);
    await expectOnlyTheirRows(replica);
  });
});
