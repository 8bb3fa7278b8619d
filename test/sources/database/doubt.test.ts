import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { SERVERS, type Server } from '../../proof/servers.ts';
import { startStandin } from '../../standin/index.ts';
import { eventually } from '../../support/firn.ts';
import { longTest } from '../../support/long.ts';
import type { Run } from '../mysql/pipeline.ts';
import { Replica, statesOf } from './replica.ts';

const ROWS = '(1, 1), (2, 2), (11, 11), (12, 12)';
const plain = (name: string) => [
  `CREATE TABLE ${name} (id int PRIMARY KEY, v int)`,
  `INSERT INTO ${name} VALUES ${ROWS}`,
];

/** By table: how it is made, what happens to it, and how many rows that should have replaced. */
type Cases = Record<string, { setup: string[]; change: string[]; costs: number | 'a copy' }>;

const DECLARED_KEY = { 'firn.table.*.declared.keys': 'v' };

const pgPartitioned = [
  'CREATE TABLE # (id int PRIMARY KEY, v int) PARTITION BY RANGE (id)',
  'CREATE TABLE #_1 PARTITION OF # FOR VALUES FROM (0) TO (10)',
  'CREATE TABLE #_2 PARTITION OF # FOR VALUES FROM (10) TO (20)',
  `INSERT INTO # VALUES ${ROWS}`,
];
const POSTGRES: Cases = {
  widened: { setup: plain('#'), change: ['ALTER TABLE # ALTER id TYPE bigint'], costs: 0 },
  converted: {
    setup: plain('#'),
    change: ['ALTER TABLE # ALTER v TYPE bigint USING nullif(v, 2)', 'INSERT INTO # VALUES (3, 5000000000)'],
    costs: 2,
  },
  trimmed: { setup: pgPartitioned, change: ['DROP TABLE #_1', 'UPDATE # SET v = 0 WHERE id = 11'], costs: 2 },
  vacuumed: { setup: pgPartitioned, change: ['VACUUM FULL #_1'], costs: 0 },
  retyped: { setup: plain('#'), change: ['ALTER TABLE # ALTER v TYPE text'], costs: 'a copy' },
  declared: {
    setup: [...plain('#'), 'ALTER TABLE # REPLICA IDENTITY FULL'],
    change: ['ALTER TABLE # ALTER id TYPE bigint USING id + id / 12'],
    costs: 1,
  },
  keyless: {
    setup: ['CREATE TABLE # (id int, v int); ALTER TABLE # REPLICA IDENTITY FULL', `INSERT INTO # VALUES ${ROWS}`],
    change: ['ALTER TABLE # ALTER v TYPE bigint USING nullif(v, 2)'],
    costs: 2,
  },
};

const myPartitioned = [
  ...plain('#'),
  'ALTER TABLE # PARTITION BY RANGE (id) (PARTITION p VALUES LESS THAN (10), PARTITION q VALUES LESS THAN (20))',
];
const MYSQL: Cases = {
  narrowed: {
    setup: ['CREATE TABLE # (id int PRIMARY KEY, v decimal(5,2))', 'INSERT INTO # VALUES (1, 1), (2, 2.26)'],
    change: ['ALTER TABLE # MODIFY v decimal(5,1)', 'ALTER TABLE # MODIFY v decimal(5,2)'],
    costs: 1,
  },
  swapped: {
    setup: plain('#'),
    change: [
      'CREATE TABLE _#_gho (id bigint PRIMARY KEY, v int); INSERT INTO _#_gho SELECT * FROM # WHERE id <> 2',
      'RENAME TABLE # TO _#_del, _#_gho TO #; DROP TABLE _#_del',
      'INSERT INTO # VALUES (5000000000, 3)',
    ],
    costs: 2,
  },
  trimmed: { setup: myPartitioned, change: ['ALTER TABLE # DROP PARTITION p'], costs: 2 },
  parent: {
    setup: plain('#'),
    change: ['ALTER TABLE # MODIFY v smallint'],
    costs: 0,
  },
  child: {
    setup: [...plain('#'), 'ALTER TABLE # ADD FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE'],
    change: ['ALTER TABLE # MODIFY v smallint'],
    costs: 0,
  },
  rekeyed: { setup: plain('#'), change: ['ALTER TABLE # DROP PRIMARY KEY, ADD PRIMARY KEY (v)'], costs: 'a copy' },
};

const named = (name: string, statements: string[]) => statements.map((sql) => sql.replaceAll('#', name));

/** By table: how many rows a comparison replaced, or that it was copied. */
function costsOf({ messages }: Run): Record<string, number | string> {
  const costs = messages.flatMap((message) => {
    const [, name, rows] = /^\w+\.(\w+) is (?:copied|compared; rows replaced: (\d+))$/.exec(message) ?? [];
    return name ? [[name, rows ? Number(rows) : 'a copy']] : [];
  });
  return Object.fromEntries(costs);
}

describe.for(Object.entries(SERVERS))('%s', ([source, start]) => {
  const cases = Object.entries(source === 'MySQL' ? MYSQL : POSTGRES);
  const partitioned = source === 'MySQL' ? myPartitioned : pgPartitioned;
  const dropPartition = source === 'MySQL' ? 'ALTER TABLE # DROP PARTITION p' : 'DROP TABLE #_1';
  let server: Server;
  beforeAll(async () => {
    server = await start();
  }, 600_000);
  afterAll(() => server?.[Symbol.asyncDispose]());

  async function expectCosts(replica: Replica): Promise<void> {
    expect(await replica.sync(...cases.flatMap(([name, { setup }]) => named(name, setup)))).toBeUndefined();
    await replica.sql.run(...cases.flatMap(([name, { change }]) => named(name, change)));
    const run = replica.start({ once: true });
    expect(await run.ended).toBeUndefined();
    const expected = Object.fromEntries(cases.map(([name, { costs }]) => [name, costs]));
    expect(costsOf(run), run.messages.join('\n')).toEqual(expected);
    await replica.expectEqual(...cases.map(([name]) => name));
    expect(new Set(Object.values(await replica.states()))).toEqual(new Set(['following']));
  }

  test('a change that the log does not show costs only the rows that differ', async () => {
    await using replica = await Replica.on(server, DECLARED_KEY);
    await expectCosts(replica);
  });

  longTest('so it does on Snowflake', async () => {
    await using standin = await startStandin();
    await using replica = await Replica.on(server, DECLARED_KEY, standin);
    await expectCosts(replica);
  });

  test('neither a comparison nor a copy loses soft-deleted rows or history', async () => {
    await using replica = await Replica.on(server, {
      'firn.table.*.soft.mode': 'softDelete',
      'firn.table.*.past.mode': 'history',
    });
    const onBoth = (...statements: string[]) => ['soft', 'past'].flatMap((name) => named(name, statements));
    await replica.sync(...onBoth(...partitioned));
    await replica.sync(...onBoth('DELETE FROM # WHERE id = 12', 'UPDATE # SET v = 0 WHERE id = 11'));
    const rowsOf = async (name: string, isLive: string) =>
      (await replica.target(`SELECT id, v, ${isLive} AS live FROM @.${name} ORDER BY 1, 2, 3`)).map((row) =>
        Object.values(row).join(' '),
      );
    const expectKept = async (...versions: string[]) => {
      const dropped = ['1 1 false', '2 2 false'];
      expect(await rowsOf('soft', 'NOT _firn_deleted')).toEqual([...dropped, '11 0 true', '12 12 false']);
      expect(await rowsOf('past', '_firn_valid_to IS NULL')).toEqual([
        ...dropped,
        ...versions,
        '11 11 false',
        '12 12 false',
      ]);
    };

    await replica.sql.run(...onBoth(dropPartition));
    const compared = replica.start({ once: true });
    expect([await compared.ended, costsOf(compared)]).toEqual([undefined, { soft: 2, past: 2 }]);
    await expectKept('11 0 true');

    await using daemon = replica.start();
    await (await daemon.source()).resync(['soft', 'past'].map((name) => `${replica.database.schema}.${name}`));
    await eventually(() => expect(costsOf(daemon)).toEqual({ soft: 'a copy', past: 'a copy' }));
    // A copy begins a new version of each row.
    await expectKept('11 0 false', '11 0 true');
  });

  test.runIf(source !== 'MySQL')('a table in doubt follows the stream, and is compared after a restart', async () => {
    await using replica = await Replica.on(server);
    await replica.sync(...named('t', partitioned));
    await replica.sql.run('DROP TABLE t_1');
    // The comparison waits for this transaction.
    await using writer = await replica.database.connect();
    await writer.run('BEGIN', 'INSERT INTO t VALUES (13, 13)');
    {
      await using _ = replica.start();
      const waiting = { state: 'waiting', reason: expect.stringContaining('being compared') };
      await eventually(async () => expect((await statesOf(replica.config)).t).toMatchObject(waiting));
      await replica.sql.run('INSERT INTO t VALUES (14, 14)');
      await eventually(async () => expect(await replica.target('SELECT id FROM @.t WHERE id = 14')).toHaveLength(1));
    }
    await writer.run('COMMIT');
    const run = replica.start({ once: true });
    expect([await run.ended, costsOf(run)]).toEqual([undefined, { t: 2 }]);
    await replica.expectEqual('t');
    expect(await replica.states()).toEqual({ t: 'following' });
  });
});
