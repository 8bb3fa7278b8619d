import { appendFileSync, rmSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { mysql, SERVERS, type Server } from '../../proof/servers.ts';
import { type Standin, startStandin } from '../../standin/index.ts';
import { Folder } from '../../support/folder.ts';
import { IS_LONG_RUN, longTest } from '../../support/long.ts';
import { Run } from '../mysql/pipeline.ts';
import { Replica } from './replica.ts';

const ROWS = 1500;
const INTO_SHADOW = /^COPY INTO \S*COPY_/;
const total = (rows: Record<string, number>) => Object.values(rows).reduce((sum, each) => sum + each, 0);
const FROM_SHADOW = /^SELECT COUNT\(\*\) FROM \S*COPY_/;

describe.for(Object.entries(SERVERS))('%s', ([source, start]) => {
  const isMysql = source === 'MySQL';
  let server: Server;
  beforeAll(async () => {
    server = await start();
  }, 600_000);
  afterAll(() => server?.[Symbol.asyncDispose]());

  function replicaOn(standin: Standin | undefined, properties = {}): Promise<Replica> {
    const slices = { [`firn.${isMysql ? 'mysql' : 'postgres'}.sliceRows`]: 100, 'firn.retries': 0 };
    return Replica.on(server, { ...slices, ...properties }, standin);
  }

  /** The ids are even. Every tenth `doc` is stored out of line, so PostgreSQL leaves it out of an update. */
  async function createLarge({ sql }: Replica, name: string, key = 'id'): Promise<void> {
    const row = (n: number) => `(${2 * n}, ${n % 3}, 0, repeat('d${n}', ${n % 10 ? 1 : 900}))`;
    await sql.run(
      `CREATE TABLE ${name} (id int, part smallint, v int, doc text, PRIMARY KEY (${key}))`,
      ...(isMysql ? [] : [`ALTER TABLE ${name} ALTER doc SET STORAGE EXTERNAL`]),
      `INSERT INTO ${name} VALUES ${Array.from({ length: ROWS }, (_, n) => row(n))}`,
      ...(isMysql ? [`ANALYZE TABLE ${name}`] : []),
    );
  }

  /** Runs firn until the target ends its session, after this many segments have gone into shadow tables. */
  async function interrupt(replica: Replica, standin: Standin, segments: number): Promise<string[]> {
    standin.faults.add({ action: 'kill-session', match: INTO_SHADOW, skip: segments });
    const run = replica.start({ once: true });
    expect((await run.ended)?.retry).toBe(true);
    return run.messages;
  }

  async function finish(replica: Replica): Promise<string[]> {
    const run = replica.start({ once: true });
    expect(await run.ended).toBeUndefined();
    return run.messages;
  }

  /** The tables whose copies went on, each with the rows that it had by then. */
  function resumed(messages: string[]): Record<string, number> {
    const found = messages.flatMap((message) => [...message.matchAll(/^the copy of \w+\.(\w+) goes on after (\d+)/g)]);
    return Object.fromEntries(found.map(([, table, rows]) => [table, Number(rows)]));
  }

  async function leftovers(replica: Replica): Promise<unknown[]> {
    const tables = await replica.target('SHOW TABLES IN SCHEMA _FIRN');
    return tables.map(({ name }) => name).filter((name) => String(name).includes('_COPY_'));
  }

  /** Updates, deletes, inserts and moves rows all over the tables, until it is disposed of. */
  async function churn(replica: Replica, tables: string[]): Promise<AsyncDisposable> {
    const sql = await replica.database.connect();
    let isStopped = false;
    const writing = (async () => {
      for (let n = 1; !isStopped; n++) {
        const at = (step: number) => 2 * ((n * step) % ROWS);
        const vacant = n < ROWS ? at(617) + 1 : 2 * (ROWS + n) + 1;
        for (const table of tables) {
          await sql.run(
            'BEGIN',
            `UPDATE ${table} SET v = v + 1 WHERE id IN (${at(7)}, ${at(131) + 1}, 2, ${2 * ROWS - 2})`,
            n % 2
              ? `UPDATE ${table} SET id = ${vacant} WHERE id = ${at(370)}`
              : `INSERT INTO ${table} VALUES (${vacant}, ${n % 3}, ${n}, 'new')`,
            ...(n % 16 ? [] : [`DELETE FROM ${table} WHERE id = ${at(53) + 2}`]),
            'COMMIT',
            isMysql ? 'DO SLEEP(0.005)' : 'SELECT pg_sleep(0.005)',
          );
        }
      }
    })();
    return {
      async [Symbol.asyncDispose]() {
        isStopped = true;
        await writing.finally(() => sql[Symbol.asyncDispose]());
      },
    };
  }

  test('a copy goes on after an outage and the loss of firn.dir, while its rows change and move', async () => {
    using folder = new Folder();
    await using standin = await startStandin();
    await using replica = await replicaOn(standin, { 'firn.dir': folder.path('dir') });
    await createLarge(replica, 'large');
    await createLarge(replica, 'paired', 'part, id');
    await replica.createTables('small');
    {
      await using _ = await churn(replica, ['large', 'paired']);
      await interrupt(replica, standin, 2);
      expect(await replica.states()).toEqual({ large: 'copying', paired: 'copying', small: 'following' });
      expect(await replica.target('SELECT id FROM @.large')).toEqual([]);
      await replica.expectEqual('small');
      rmSync(folder.path('dir'), { recursive: true });
      const first = resumed(await interrupt(replica, standin, 2));
      const second = resumed(await finish(replica));
      expect(total(first)).toBeGreaterThan(0);
      expect(total(second)).toBeGreaterThan(total(first));
    }
    expect(await finish(replica)).not.toContainEqual(expect.stringMatching(/^copying/));
    await replica.expectEqual('large', 'paired');
    expect(await replica.states()).toEqual({ large: 'following', paired: 'following', small: 'following' });
    expect(await leftovers(replica)).toEqual([]);
  });

  const OLD_ROWS = { 'firn.table.*.soft.mode': 'softDelete', 'firn.table.*.past.mode': 'history' };
  const onBoth = (...statements: string[]) =>
    ['soft', 'past'].flatMap((table) => statements.map((sql) => sql.replace('#', table)));
  const valuesOf = async (replica: Replica, query: string) =>
    (await replica.target(query)).map((row) => Object.values(row).join(' '));

  test.runIf(!isMysql || IS_LONG_RUN)(
    'a first copy begins softDelete and history with the rows at its end',
    async () => {
      await using standin = await startStandin();
      await using replica = await replicaOn(standin, OLD_ROWS);
      for (const table of ['soft', 'past']) await createLarge(replica, table);
      await interrupt(replica, standin, 2);
      const before = new Date().toJSON();
      await replica.sql.run(...onBoth('DELETE FROM # WHERE id = 2', 'UPDATE # SET v = 1 WHERE id = 4'));
      expect(resumed(await finish(replica))).toEqual({ soft: 100, past: 100 });

      await replica.expectEqual('soft', 'past');
      const early = `SELECT id FROM @.past WHERE id < 5 AND _firn_valid_from < '${before}'`;
      expect(await valuesOf(replica, early)).toEqual(['0']);
    },
  );

  test.runIf(!isMysql || IS_LONG_RUN)(
    'a later copy loses no deleted row and no version, though it is interrupted',
    async () => {
      await using standin = await startStandin();
      await using replica = await replicaOn(standin, OLD_ROWS);
      await replica.createTables('soft', 'past');
      await replica.sync(...onBoth(`INSERT INTO # VALUES ${Array.from({ length: 250 }, (_, n) => `(${n + 3}, 0)`)}`));
      // Round n updates one row, and adds another that it then updates and deletes.
      let rounds = 0;
      const write = () => {
        const n = 1000 + rounds++;
        const passing = [`INSERT INTO # VALUES (${n}, 0)`, `UPDATE # SET v = 1 WHERE id = ${n}`];
        return replica.sql.run(
          ...onBoth(`UPDATE # SET v = ${n} WHERE id = 1`, ...passing, `DELETE FROM # WHERE id = ${n}`),
          isMysql ? 'DO SLEEP(0.01)' : 'SELECT pg_sleep(0.01)',
        );
      };
      await write();
      let isCopied = false;
      const writing = (async () => {
        while (!isCopied) await write();
      })();
      try {
        standin.faults.add({ action: 'kill-session', match: INTO_SHADOW, skip: 2 });
        expect((await new Run(replica.config, { once: true }, ['soft', 'past']).ended)?.retry).toBe(true);
        expect(resumed(await finish(replica))).toEqual({ soft: 100, past: 100 });
      } finally {
        isCopied = true;
        await writing;
      }
      await finish(replica);

      const ids = Array.from({ length: rounds }, (_, n) => 1000 + n);
      const deleted = await valuesOf(replica, 'SELECT id, v FROM @.soft WHERE _firn_deleted ORDER BY id');
      expect(deleted).toEqual(ids.map((id) => `${id} 1`));
      const past = (where: string) =>
        valuesOf(replica, `SELECT id, v FROM @.past WHERE ${where} ORDER BY _firn_valid_from`);
      // The publish repeats the version that is current then, and no other.
      const changed = (versions: string[]) => versions.filter((version, at) => version !== versions[at - 1]);
      expect(changed(await past('id = 1'))).toEqual([1, ...ids].map((v) => `1 ${v}`));
      expect(changed(await past('id >= 1000'))).toEqual(ids.flatMap((id) => [`${id} 0`, `${id} 1`]));
      expect(await past('_firn_valid_to IS NULL')).toHaveLength(252);
      expect(await past('_firn_valid_to <= _firn_valid_from')).toEqual([]);
    },
  );

  test.runIf(!isMysql || IS_LONG_RUN)(
    'a publish that always fails ends the retries, and the copied rows are kept',
    async () => {
      await using standin = await startStandin();
      await using replica = await replicaOn(standin, { 'firn.retries': 1 });
      await createLarge(replica, 'large');
      const fault = standin.faults.add({ action: 'kill-session', match: FROM_SHADOW, times: Number.POSITIVE_INFINITY });
      expect((await replica.start().ended)?.retry).toBe(true);
      expect(fault.hits).toBe(2);

      fault.remove();
      await replica.sql.run('UPDATE large SET id = 1 WHERE id = 20', 'DELETE FROM large WHERE id = 4');
      expect(resumed(await finish(replica))).toEqual({ large: ROWS });
      await replica.expectEqual('large');
    },
  );

  test.runIf(!isMysql || IS_LONG_RUN)(
    'a copy begins again if its table, its rules or its shadow table change while it is unfinished',
    async () => {
      await using standin = await startStandin();
      await using replica = await replicaOn(standin);
      const tables = ['altered', 'emptied', 'masked', 'rewritten'];
      for (const table of tables) await createLarge(replica, table);
      await interrupt(replica, standin, tables.length);
      expect(await leftovers(replica)).toHaveLength(tables.length);

      appendFileSync(replica.config, 'firn.source.excludeColumns=*.masked.doc\n');
      await replica.sql.run(
        'ALTER TABLE altered ADD w int DEFAULT 5',
        'TRUNCATE TABLE emptied',
        "INSERT INTO emptied VALUES (1, 1, 1, 'one')",
        isMysql ? 'ALTER TABLE rewritten MODIFY v bigint' : 'ALTER TABLE rewritten ALTER v TYPE int USING v + 1',
      );
      expect(resumed(await finish(replica))).not.toHaveProperty('masked');
      await replica.expectEqual('altered', 'emptied', 'rewritten');
      const masked = await replica.target('SELECT * FROM @.masked');
      expect(masked).toHaveLength(ROWS);
      expect(JSON.stringify(masked)).not.toMatch(/d\d/);
      expect(await leftovers(replica)).toEqual([]);

      await createLarge(replica, 'robbed');
      await interrupt(replica, standin, 1);
      await replica.target(`DROP TABLE _FIRN."${await leftovers(replica)}"`);
      expect(resumed(await finish(replica))).toEqual({});
      await replica.expectEqual('robbed');
    },
  );

  test.runIf(!isMysql)('a raw column that one read adds to a copy is there for the next', async () => {
    await using standin = await startStandin();
    await using replica = await replicaOn(standin);
    await replica.sql.run(
      'CREATE TABLE days (id int PRIMARY KEY, day date)',
      "INSERT INTO days SELECT n, date '2020-01-01' FROM generate_series(1, 400) n",
      "UPDATE days SET day = 'infinity' WHERE id IN (150, 350)",
    );
    await interrupt(replica, standin, 1);
    expect(resumed(await interrupt(replica, standin, 1))).toEqual({ days: 100 });
    await replica.sql.run("UPDATE days SET day = '-infinity' WHERE id = 50");
    expect(resumed(await finish(replica))).toEqual({ days: 200 });
    const odd = await replica.target('SELECT id, day_firn_raw FROM @.days WHERE day_firn_raw IS NOT NULL ORDER BY id');
    expect(odd.map((row) => Object.values(row).join())).toEqual(['50,-infinity', '150,infinity', '350,infinity']);
    expect(await replica.target("SELECT id FROM @.days WHERE day = '2020-01-01'")).toHaveLength(397);
  });

  test.runIf(!isMysql)('the copy that a resync puts in the place of an unfinished one can resume too', async () => {
    await using standin = await startStandin();
    await using replica = await replicaOn(standin);
    await createLarge(replica, 'large');
    await interrupt(replica, standin, 2);
    standin.faults.add({ action: 'kill-session', match: INTO_SHADOW, skip: 1 });
    expect((await new Run(replica.config, { once: true }, ['large']).ended)?.retry).toBe(true);
    expect(resumed(await finish(replica))).toEqual({ large: 100 });
    await replica.expectEqual('large');
  });

  test.runIf(!isMysql)("the copy of a shard's part resumes, though its first slices have no row for it", async () => {
    await using standin = await startStandin();
    await using replica = await replicaOn(standin, { 'firn.shard': '2/2', 'firn.table.public.large.splitAt': ROWS });
    await createLarge(replica, 'large');
    await interrupt(replica, standin, 0);
    expect(resumed(await finish(replica))).toEqual({ large: 700 });
    expect(await replica.target('SELECT id FROM @.large')).toHaveLength(ROWS / 2);
  });

  test.runIf(isMysql)(
    'no cascade is worked out from an unfinished copy, and a large parent is copied once',
    async () => {
      // Unlike the newest MySQL, it leaves cascades out of its log.
      await using mariadb = await mysql('mariadb');
      await using standin = await startStandin();
      await using replica = await Replica.on(mariadb, { 'firn.mysql.sliceRows': 100, 'firn.retries': 0 }, standin);
      const cascade = (child: string, parent: string) =>
        `ALTER TABLE ${child} ADD FOREIGN KEY (v) REFERENCES ${parent} (id) ON DELETE CASCADE`;
      await createLarge(replica, 'middle');
      await replica.createTables('root', 'leaf');
      await replica.sql.run('UPDATE middle SET v = part % 2 + 1', 'UPDATE leaf SET v = 2 * id');
      await interrupt(replica, standin, 1);
      expect(await replica.states()).toEqual({ root: 'following', middle: 'copying', leaf: 'following' });
      await replica.sql.run(cascade('middle', 'root'), cascade('leaf', 'middle'), 'DELETE FROM root WHERE id = 2');
      await finish(replica);
      await replica.expectEqual('root', 'middle', 'leaf');

      await createLarge(replica, 'parent');
      await replica.createTables('child');
      await replica.sql.run('UPDATE child SET v = 2', cascade('child', 'parent'));
      const copies = (await finish(replica)).filter((message) => /^copying \w+\.\w+( again|$)/.test(message));
      expect(copies.map((message) => message.replace(/^copying \w+\./, ''))).toEqual(['parent', 'child']);
      await replica.expectEqual('parent', 'child');
    },
  );

  longTest('a daemon copies a table again in slices, into DuckDB, while its rows change', async () => {
    await using replica = await replicaOn(undefined);
    await createLarge(replica, 'large');
    {
      await using _ = await churn(replica, ['large']);
      await using run = replica.start();
      await run.logs(/large is copied/);
      for (let round = 0; round < 3; round++) await (await (await run.source()).resync(['large'])).copied;
    }
    await finish(replica);
    await replica.expectEqual('large');
  });
});
