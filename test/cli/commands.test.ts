import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Readable } from 'node:stream';
import { describe, expect, test } from 'vitest';
import { startStandin } from '../standin/index.ts';
import { eventually, FirnProcess, firn, rowsOf } from '../support/firn.ts';
import { Folder } from '../support/folder.ts';

const insert = (id: number) =>
  `${JSON.stringify({ table: 'shop.items', op_type: 'I', op_ts: '2024-05-01 10:00:00.000000', pos: String(id).padStart(20, '0'), primary_keys: ['id'], after: { id } })}\n`;

function pipeline(folder: Folder, ...lines: string[]): string {
  folder.write('trail.json', insert(1) + insert(2));
  const base = ['firn.source=trail', 'firn.source.path=trail.json', 'gg.handler.snowflake.fileRollInterval=100ms'];
  return folder.write('shop.properties', [...base, ...lines].join('\n'));
}

const snowflakeAt = (url: string, password: string) => [
  `gg.eventhandler.snowflake.connectionURL=${url}`,
  'gg.eventhandler.snowflake.UserName=ann',
  `gg.eventhandler.snowflake.Password=${password}`,
];

describe('the shell', () => {
  test('prints the version', async () => {
    const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
    expect(await firn(['--version'])).toMatchObject({ exit: 0, stdout: `${version}\n` });
  });

  test.each([
    [['stauts'], 'USAGE'],
    [['status', '--jsno'], 'USAGE'],
    [['sql', '-c', 'absent.properties', 'SELECT 1'], 'CONFIG_UNREADABLE'],
  ])('ends %j with exit 2 and one line that has a code and a fix', async (args, code) => {
    const outcome = await firn(args);
    expect(outcome).toMatchObject({ exit: 2, stdout: '', logs: [{ level: 'error', code, fix: expect.any(String) }] });
  });
});

describe('firn init', () => {
  test('writes a file that runs as it is, and never overwrites it', async () => {
    using folder = new Folder();
    const here = { cwd: folder.root };
    folder.write('dirdat/trail.json', insert(1));
    expect((await firn(['init'], here)).exit).toBe(0);
    expect((await firn(['run', '--once'], here)).exit).toBe(0);
    expect(await firn(['init', '--target', 'snowflake'], here)).toMatchObject({ exit: 2 });
    expect(await rowsOf(folder.path('firn.properties'), 'SELECT id FROM shop.items')).toEqual([{ id: '1' }]);
  });

  test('leaves placeholders that firn check names', async () => {
    using folder = new Folder();
    await firn(['init', '--source', 'postgres', '--target', 'snowflake'], { cwd: folder.root });
    const { exit, stdout } = await firn(['check'], { cwd: folder.root });
    expect(exit).toBe(2);
    expect(stdout).toMatch(/source.url still holds.*account still holds.*user still holds.*database still holds/s);
  });
});

describe('firn check', () => {
  test('passes a sound pipeline, and creates nothing', async () => {
    using folder = new Folder();
    const { exit, stdout } = await firn(['check', '-c', pipeline(folder)]);
    expect([exit, stdout]).toEqual([0, expect.stringContaining('0 errors')]);
    expect(readdirSync(folder.root).sort()).toEqual(['shop.properties', 'trail.json']);
  });

  test('reports the target and the source together, after one login, with no secret even at debug', async () => {
    using folder = new Folder();
    await using standin = await startStandin({ password: 'right-password' });
    const lines = [...snowflakeAt(standin.jdbcUrl, 'Zq9-wrong'), 'firn.source.path=absent/tr', 'firn.log.level=debug'];
    const { exit, stdout, stderr } = await firn(['check', '-c', pipeline(folder, ...lines)], { cwd: folder.root });
    expect(exit).toBe(2);
    expect(stdout).toMatch(/error +target: .*Incorrect username or password.*fix: .*error +source: .*fix: /s);
    expect(stdout + stderr).not.toContain('Zq9');
    expect(standin.logins).toHaveLength(1);
    expect(readdirSync(folder.root)).not.toContain('snowflake.log');
  });
});

describe('firn status', () => {
  test('tells the same from the daemon as from the target after a kill', async () => {
    using folder = new Folder();
    const config = pipeline(folder);
    const status = async () => JSON.parse((await firn(['status', '-c', config, '--json'])).stdout);
    expect(await status()).toMatchObject({ running: false, position: null, tables: [] });
    await using daemon = new FirnProcess(['run', '-c', config]);
    const counted = { tables: [{ table: 'shop.items', inserts: 2 }], sourceTime: '2024-05-01T10:00:00.000Z' };
    const live = await eventually(async () => {
      const report = await status();
      expect(report).toMatchObject({ running: true, state: 'running', ...counted });
      return report;
    });
    await daemon.stop('SIGKILL');
    expect(await status()).toMatchObject({
      running: false,
      position: live.position,
      batches: live.batches,
      ...counted,
    });
    expect((await firn(['status', '-c', config])).stdout).toMatch(/lag +[\d.]+ days.*shop\.items +│ +2 /s);
  });
});

describe('firn sql', () => {
  test('prints exact text, keeps columns of one name, and calls a bad statement bad usage', async () => {
    using folder = new Folder();
    const config = pipeline(folder);
    const query = `SELECT 9007199254740993 AS a, NULL AS a, 'NULL' AS "1"`;
    expect((await firn(['sql', '-c', config, '--json', query])).stdout).toBe(
      '{"a":"9007199254740993","a_2":null,"1":"NULL"}\n',
    );
    expect((await firn(['sql', '-c', config, "SELECT chr(27) || 'x' AS v"])).stdout).toMatch(/│ \\u001bx │.*1 row\n$/s);
    expect(await firn(['sql', '-c', config, 'SELEC'])).toMatchObject({
      exit: 2,
      logs: [{ code: 'STATEMENT_REFUSED' }],
    });
  });

  test('delivers a long result whole, and ends quietly when the reader leaves', async () => {
    using folder = new Folder();
    const [config, query] = [pipeline(folder), 'SELECT * FROM range(50000)'];
    expect(await rowsOf(config, query)).toHaveLength(50_000);
    await using reader = new FirnProcess(['sql', '-c', config, '--json', query]);
    reader.child.stdout?.once('data', () => reader.child.stdout?.destroy());
    expect(await reader.exited).toMatchObject({ exit: 0, stderr: '' });
  });

  test('streams a result that is larger than its heap, and frees the file though nobody reads', async () => {
    using folder = new Folder();
    const config = pipeline(folder);
    await rowsOf(config, "CREATE TABLE t AS SELECT range AS n, chr(65279) || repeat('x', 2000) AS v FROM range(30000)");
    const env = { NODE_OPTIONS: '--max-old-space-size=96' };
    await using reader = new FirnProcess(['sql', '-c', config, '--json', 'SELECT * FROM t'], { env });
    const stdout = reader.child.stdout as Readable;
    await once(stdout, 'data');
    stdout.pause();
    await rowsOf(config, 'CREATE TABLE written (n int)');
    stdout.resume();
    const rows = (await reader.exited).stdout
      .trimEnd()
      .split('\n')
      .map((line) => JSON.parse(line));
    const whole = rows.filter(({ v }) => v === `\ufeff${'x'.repeat(2000)}`);
    expect(new Set(whole.map(({ n }) => n)).size).toBe(30_000);
  });

  test('commits on Snowflake', async () => {
    using folder = new Folder();
    await using standin = await startStandin();
    await standin.query('CREATE TABLE DB.PUBLIC.T (N INT)');
    await rowsOf(
      pipeline(folder, ...snowflakeAt(standin.jdbcUrl, 'any-password')),
      'INSERT INTO DB.PUBLIC.T VALUES (7)',
    );
    expect(await standin.query('SELECT N FROM DB.PUBLIC.T')).toEqual([{ N: '7' }]);
  });

  test('gives up on a server that never answers the login, and exits 1', async () => {
    using folder = new Folder();
    const server = createServer(() => {}).listen(0, '127.0.0.1');
    await once(server, 'listening');
    const url = `jdbc:snowflake://127.0.0.1:${(server.address() as AddressInfo).port}/?ssl=off&db=DB&loginTimeout=1`;
    const outcome = await firn(['sql', '-c', pipeline(folder, ...snowflakeAt(url, 'any-password')), 'SELECT 1']);
    server.close();
    expect([outcome.exit, outcome.logs.at(-1)?.code]).toEqual([1, 'SNOWFLAKE_TIMEOUT']);
  });
});

test('firn demo replicates a shop, checks it, and leaves nothing behind', async () => {
  using folder = new Folder();
  const { exit, stdout, stderr } = await firn(['demo'], { cwd: folder.root, env: { TMPDIR: folder.root } });
  expect([exit, stderr]).toEqual([0, '']);
  expect(stdout).toMatch(/batch 1:.*fold ratio of [\d.]+ to 1.*equals the shop's own: 8 products, 495 customers/s);
  expect(readdirSync(folder.root)).toEqual([]);
});
