import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { mysql, SERVERS, type Server } from '../../proof/servers.ts';
import { type Standin, startStandin } from '../../standin/index.ts';
import { eventually, firn } from '../../support/firn.ts';
import { Folder } from '../../support/folder.ts';
import { IS_LONG_RUN } from '../../support/long.ts';
import { Run } from '../mysql/pipeline.ts';
import { Replica, statesOf } from './replica.ts';

const ROWS = 250;
const INTO_SHADOW = /^(COPY|INSERT) INTO \S*COPY_/;
const NOT_ALLOWED = { action: 'fail', code: '003001', times: Number.POSITIVE_INFINITY } as const;
const REVISION = /^DELETE FROM \S*COPY_/;

/** Neither the order of these texts' bytes nor that of `n` is their order in a collation. */
const textOf = (n: number) => `'${['a', 'B', 'é', "o''", 'Z z', '_'][n % 6]}${(n * 37) % 1000}'`;
const hexOf = (n: number) => ((n * 2654435761) % 2 ** 32).toString(16).padStart(8, '0');

/** By table: its key's columns, and their values in row `n`. */
function keysOf(isMysql: boolean): Record<string, { columns: string[]; values(n: number): string }> {
  const text = isMysql ? 'varchar(20)' : 'text COLLATE "und-x-icu"';
  return {
    uuids: {
      columns: [`k ${isMysql ? 'binary(16)' : 'uuid'}`],
      values: (n) => `${isMysql ? 'X' : ''}'${hexOf(n).repeat(4)}'`,
    },
    soft: { columns: [`k ${text}`], values: textOf },
    past: {
      columns: [`at ${isMysql ? 'timestamp(3)' : 'timestamptz'}`, `k ${text}`],
      values: (n) => `'2020-01-0${1 + (n % 3)} 10:00:00.25', ${textOf(n)}`,
    },
    logged: { columns: ['k decimal(9,2)'], values: (n) => `${n - 100}.5` },
    mapped: { columns: ['k int'], values: String },
  };
}

const servers = { ...SERVERS, ...(IS_LONG_RUN && { MariaDB: () => mysql('mariadb') }) };

describe.for(Object.entries(servers))('%s', ([source, start]) => {
  const isMysql = source !== 'PostgreSQL';
  const kind = isMysql ? 'mysql' : 'postgres';
  let server: Server;
  beforeAll(async () => {
    server = await start();
  }, 600_000);
  afterAll(() => server?.[Symbol.asyncDispose]());

  const replicaOn = (standin: Standin | undefined, properties = {}) =>
    Replica.on(server, { [`firn.${kind}.sliceRows`]: 100, 'firn.retries': 0, ...properties }, standin);

  async function create({ sql }: Replica, name: string, definition: string, row = (n: number) => `${n}, ${n}`) {
    await sql.run(
      `CREATE TABLE ${name} ${definition}`,
      `INSERT INTO ${name} VALUES ${Array.from({ length: ROWS }, (_, n) => `(${row(n)})`)}`,
      `ANALYZE ${isMysql ? 'TABLE' : ''} ${name}`,
    );
  }

  /** Runs firn until the target ends its session, after this many segments have gone into shadow tables. */
  async function interrupt(replica: Replica, standin: Standin, segments: number, resync: string[] = []) {
    standin.faults.add({ action: 'kill-session', match: INTO_SHADOW, skip: segments });
    expect((await new Run(replica.config, { once: true }, resync).ended)?.retry).toBe(true);
  }

  /** Runs firn to the end, and returns the tables whose copies went on. No copy may begin again. */
  async function resume(replica: Replica): Promise<string[]> {
    const run = replica.start({ once: true });
    expect(await run.ended).toBeUndefined();
    expect(run.messages).not.toContainEqual(expect.stringMatching(/^copying \S+( again|$)/));
    return run.messages.flatMap((message) => /^the copy of \w+\.(\w+) goes on/.exec(message)?.[1] ?? []).sort();
  }

  const lines = (rows: object[]) => rows.map((row) => Object.values(row).join(' '));

  test('copies resume with any key, mode and mapping, though every copied row changes', async () => {
    using folder = new Folder();
    const maps = 'MAPEXCLUDE *.mapped;\nMAP *.*, TARGET *.*;\n';
    await using standin = await startStandin();
    await using replica = await replicaOn(standin, {
      'firn.params': folder.path('r.prm'),
      'firn.table.*.soft.mode': 'softDelete',
      'firn.table.*.past.mode': 'history',
      'firn.table.*.logged.mode': 'append',
    });
    const { schema } = replica.database;
    const mapping = 'COLMAP (id = k, n = n, v = @COMPUTE (v + 1)), FILTER (v < 0 OR n >= 120)';
    folder.write('r.prm', `${maps}MAP ${schema}.mapped, TARGET ${schema}.mapped, ${mapping};\n`);
    const tables = Object.entries(keysOf(isMysql));
    for (const [name, { columns, values }] of tables) {
      const key = columns.map((column) => column.split(' ')[0]);
      await create(replica, name, `(${columns}, n int, v int, PRIMARY KEY (${key}))`, (n) => `${values(n)}, ${n}, 0`);
    }
    // Each table has had its first slice by then, and no table its last. That of `mapped` has no row for the target.
    await interrupt(replica, standin, tables.length - 1);

    for (const [name, { values }] of tables) {
      await replica.sql.run(
        `UPDATE ${name} SET v = n % 2 - 1`,
        `DELETE FROM ${name} WHERE n % 10 = 3`,
        `INSERT INTO ${name} VALUES (${values(ROWS)}, ${ROWS}, 1), (${values(ROWS + 1)}, ${ROWS + 1}, 1)`,
      );
    }
    await replica.sql.run('UPDATE soft SET k = upper(k) WHERE n < 60', 'UPDATE mapped SET k = -k, n = 0 WHERE n > 240');
    const revisions = standin.faults.add({ action: 'delay', ms: 0, match: REVISION, times: Number.POSITIVE_INFINITY });
    expect(await resume(replica)).toEqual(tables.map(([name]) => name).sort());
    expect(revisions.hits).toBeGreaterThanOrEqual(tables.length - 1);

    const expectRows = async (atSource: string, inTarget: string) =>
      expect(lines(await replica.target(`${inTarget} ORDER BY 1, 2`))).toEqual(
        lines(await replica.sql.run(`${atSource} ORDER BY 1, 2`)),
      );
    await expectRows('SELECT n, v FROM uuids', 'SELECT n, v FROM @.uuids');
    await expectRows('SELECT n, v, k FROM soft', 'SELECT n, v, k FROM @.soft');
    await expectRows('SELECT n, v, k FROM past', 'SELECT n, v, k FROM @.past');
    await expectRows('SELECT k, v + 1 AS w FROM mapped WHERE v < 0 OR n >= 120', 'SELECT id, v FROM @.mapped');
    const latest = 'SELECT * FROM @.logged QUALIFY row_number() OVER (PARTITION BY k ORDER BY _firn_seq DESC) = 1';
    await expectRows('SELECT n, v FROM logged', `SELECT n, v FROM (${latest}) WHERE _firn_op <> 'd'`);
    expect(await replica.target("SELECT k FROM @.logged WHERE _firn_op IN ('d', 't')")).toHaveLength(ROWS / 10);
    expect(await replica.target('SELECT n FROM @.soft WHERE _firn_deleted')).toEqual([]);
    expect(await replica.target('SELECT n FROM @.past WHERE _firn_valid_to IS NOT NULL')).toEqual([]);
  });

  test('no large copy holds up a small table or a blocked one, and one that cannot resume says so', async () => {
    // At this rate neither large copy ends during the test.
    await using replica = await replicaOn(undefined, { [`firn.${kind}.sliceRows`]: 2, [`firn.${kind}.copyRate`]: 3 });
    await create(replica, 'sliced', '(id int PRIMARY KEY, v int)');
    await replica.createTables('refused');
    await replica.target('CREATE SCHEMA @');
    await replica.target('CREATE TABLE @.refused (id integer, v integer CHECK (v <> 2))');
    await using run = replica.start();
    await run.logs(/going on without \w+.refused/);
    await replica.sql.run('UPDATE refused SET v = 0');
    await replica.reaches({ sliced: 'copying', refused: 'following' });

    await replica.sql.run(
      'CREATE TABLE heap (id int, v int)',
      ...(isMysql ? [] : ['ALTER TABLE heap REPLICA IDENTITY FULL']),
    );
    await run.logs(/heap is copied/);
    await replica.sql.run('INSERT INTO heap SELECT * FROM sliced', `ANALYZE ${isMysql ? 'TABLE' : ''} heap`);
    await (await run.source()).resync(['heap']);
    await run.logs(/the copy of \w+.heap cannot resume if it is interrupted: it has no key/);
    await replica.createTables('small');
    await replica.reaches({ sliced: 'copying', refused: 'following', heap: 'copying', small: 'following' });
    expect((await statesOf(replica.config)).heap).toMatchObject({ reason: expect.stringContaining('cannot resume') });
  });

  test.runIf(!isMysql)('slices go on through a long write transaction and the drop of a partition', async () => {
    await using standin = await startStandin();
    await using replica = await replicaOn(standin);
    const partitions = [0, 150].map((n) => `CREATE TABLE t_${n} PARTITION OF t FOR VALUES FROM (${n}) TO (${n + 150})`);
    await create(replica, 't', `(id int PRIMARY KEY, v int) PARTITION BY RANGE (id); ${partitions.join('; ')}`);
    await interrupt(replica, standin, 1);
    await replica.sql.run('DROP TABLE t_0', 'UPDATE t SET v = 0 WHERE id = 200');
    await using writer = await replica.database.connect();
    await writer.run('BEGIN', 'INSERT INTO t VALUES (299, 0)');
    const run = replica.start({ once: true });
    const source = await run.source();
    await eventually(() => expect(source.status().copies?.[0]?.rows).toBeGreaterThan(100));
    await writer.run('COMMIT');
    expect(await run.ended).toBeUndefined();
    expect(run.messages).not.toContainEqual(expect.stringMatching(/^copying \S+ again/));
    await replica.sync();
    await replica.expectEqual('t');
  });

  test.runIf(!isMysql)('the copy of a paused table, and that of a blocked one, resume and end that state', async () => {
    await using standin = await startStandin();
    await using replica = await replicaOn(standin);
    for (const name of ['paused', 'blocked']) await create(replica, name, '(id int PRIMARY KEY, v int)');
    const refusal = standin.faults.add({ ...NOT_ALLOWED, match: /^CREATE TABLE .*"BLOCKED"/ });
    await replica.sync();
    refusal.remove();
    expect((await firn(['pause', 'paused', '--config', replica.config])).exit).toBe(0);
    await replica.sql.run('UPDATE paused SET v = 0');
    await interrupt(replica, standin, 2, ['paused']);
    expect((await replica.states()).blocked).toMatch(/^blocked/);
    await replica.sql.run('DELETE FROM paused WHERE id = 1');
    expect(await resume(replica)).toEqual(['blocked', 'paused']);
    await replica.sync('UPDATE paused SET v = 1 WHERE id = 2');
    await replica.expectEqual('paused', 'blocked');
  });
});
