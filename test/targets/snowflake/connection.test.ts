import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { loadSettings } from '../../../src/config/settings.ts';
import type { DdlStep } from '../../../src/core/batch.ts';
import type { Connection } from '../../../src/core/connection.ts';
import { silentLog } from '../../../src/core/log.ts';
import { explainDdl } from '../../../src/sql/ddl.ts';
import { connectSnowflake } from '../../../src/targets/snowflake/connection.ts';
import { snowflakeDialect } from '../../../src/targets/snowflake/dialect.ts';
import { type SnowflakeEngineOptions, snowflakeEngine } from '../../../src/targets/snowflake/engine.ts';
import { icebergDialect } from '../../../src/targets/snowflake/iceberg-tables/dialect.ts';
import { type IcebergSettings, SNOWFLAKE_STORAGE } from '../../../src/targets/snowflake/iceberg-tables/settings.ts';
import type { SnowflakeOptions } from '../../../src/targets/snowflake/settings.ts';
import { TRAIL } from '../../config/load.ts';
import { type Standin, startStandin } from '../../standin/index.ts';
import type { Context } from '../../standin/statements/context.ts';
import { show } from '../../standin/statements/show.ts';
import { Cursor } from '../../standin/tokens.ts';
import { Folder } from '../../support/folder.ts';

const newKeys = () => generateKeyPairSync('rsa', { modulusLength: 2048 });
const { publicKey, privateKey } = newKeys();
const LOCKED = { type: 'pkcs8', cipher: 'aes-256-cbc', passphrase: 'open sesame' } as const;
const PASSWORD = 'password=right-password';

const folder = new Folder();
let standin: Standin;
beforeAll(async () => {
  standin = await startStandin({ user: 'ann', password: 'right-password', token: 'right-token', publicKey });
  folder.write('plain.p8', privateKey.export({ type: 'pkcs8', format: 'pem' }));
  folder.write('locked.p8', privateKey.export({ ...LOCKED, format: 'pem' }));
  folder.write('other.p8', newKeys().privateKey.export({ type: 'pkcs8', format: 'pem' }));
  folder.write('public.pem', publicKey.export({ type: 'spki', format: 'pem' }));
});
afterEach(() => standin.faults.clear());
afterAll(async () => {
  await standin.close();
  folder[Symbol.dispose]();
});

function optionsOf(query: string): SnowflakeOptions {
  const url = `gg.eventhandler.snowflake.connectionURL=${standin.jdbcUrl}&user=ann&${query}`;
  const { snowflake } = loadSettings(folder.write('shop.properties', [...TRAIL, url].join('\n'))).settings;
  return snowflake?.connection as SnowflakeOptions;
}

async function connect(query = PASSWORD, changes: Partial<SnowflakeOptions> = {}) {
  const connection = await connectSnowflake({ ...optionsOf(query), ...changes }, silentLog);
  onTestFinished(() => connection.close());
  return connection;
}

describe('logging in', () => {
  const lockedDer = privateKey.export({ ...LOCKED, format: 'der' }).toString('base64');
  test.each([
    ['a password', PASSWORD],
    ['a key', 'private_key_file=plain.p8'],
    ['an encrypted key', 'private_key_file=locked.p8&private_key_file_pwd=open%20sesame'],
    ['an encrypted key in base64', `private_key_base64=${lockedDer}&private_key_pwd=open%20sesame`],
    ['an access token', 'token=right-token'],
    ['OAuth', 'authenticator=oauth&token=right-token'],
  ])('works with %s', async (_, query) => {
    const session = await connect(query);
    expect((await session.run('SELECT CURRENT_DATABASE(), CURRENT_WAREHOUSE()')).rows).toEqual([['DB', 'WH']]);
  });

  test.each(['password=wrong-password', 'private_key_file=other.p8', 'token=wrong-token'])(
    'with %s is tried once, and is exit 2',
    async (query) => {
      const before = standin.logins.length;
      await expect(connect(query)).rejects.toMatchObject({ code: 'SNOWFLAKE_LOGIN_REFUSED', exit: 2, retry: false });
      expect(standin.logins.length).toBe(before + 1);
    },
  );

  test.each([
    ['private_key_file=locked.p8', /is encrypted/],
    [`private_key_base64=${lockedDer}`, /is encrypted/],
    ['private_key_file=locked.p8&private_key_file_pwd=wrong-phrase', /passphrase does not open/],
    ['private_key_file=public.pem', /not a private key/],
    ['private_key_file=absent.p8', /Cannot read/],
  ])('names what is wrong with a key (%#)', async (query, message) => {
    await expect(connect(query)).rejects.toMatchObject({ exit: 2, message: expect.stringMatching(message) });
  });

  test('reads a token file anew each time', async () => {
    folder.write('token', 'stale-token\n');
    const options = optionsOf('token_file_path=token');
    await expect(connectSnowflake(options, silentLog)).rejects.toMatchObject({ code: 'SNOWFLAKE_LOGIN_REFUSED' });
    folder.write('token', 'right-token\n');
    await (await connectSnowflake(options, silentLog)).close();
  });

  test("applies the URL's session parameters, and names one that Snowflake refuses", async () => {
    const session = await connect(`${PASSWORD}&date_output_format=DD.MM.YYYY`);
    expect((await session.run("SELECT TO_VARCHAR('2024-03-01'::DATE)")).rows).toEqual([['01.03.2024']]);
    await expect(connect(`${PASSWORD}&no_such_thing=1`)).rejects.toMatchObject({
      code: 'SNOWFLAKE_URL_REFUSED',
      message: expect.stringContaining('NO_SUCH_THING'),
    });
  });

  test("opts out of a table's error logging, under which a MERGE leaves out refused rows and succeeds", async () => {
    const { rows } = await (await connect()).run("SHOW PARAMETERS LIKE 'OPT_OUT_ERROR_LOGGING'");
    expect(rows).toEqual([['OPT_OUT_ERROR_LOGGING', 'true']]);
  });

  test('asks a proxy for a tunnel, with its credentials', async () => {
    const seen: unknown[] = [];
    const proxy = createServer().on('connect', (asked, socket) => {
      seen.push(asked.url, asked.headers['proxy-authorization']);
      socket.end('HTTP/1.1 502 Bad Gateway\r\n\r\n');
    });
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    const { port } = proxy.address() as AddressInfo;
    const query = `${PASSWORD}&ssl=on&proxyHost=127.0.0.1&proxyPort=${port}&proxyUser=bob&proxyPassword=gate-word`;
    await expect(connect(query)).rejects.toMatchObject({ code: 'SNOWFLAKE_UNREACHABLE' });
    proxy.close();
    expect(seen).toEqual([`127.0.0.1:${standin.port}`, `Basic ${btoa('bob:gate-word')}`]);
  });

  test('during an outage may be retried', async () => {
    standin.faults.down = true;
    await expect(connect()).rejects.toMatchObject({ code: 'SNOWFLAKE_UNREACHABLE', retry: true });
  });
});

test('every value comes back as exact text, and NULL as null', async () => {
  const cases: [sql: string, text: string | null][] = [
    ['12345678901234567890.123456789012345678::NUMBER(38,18)', '12345678901234567890.123456789012345678'],
    ['9007199254740993', '9007199254740993'],
    ["'NULL'", 'NULL'],
    ["''", ''],
    ['NULL::VARCHAR', null],
    ['NULL::DATE', null],
    ['FALSE', 'false'],
    ["'-inf'::FLOAT", '-Infinity'],
    ["TO_BINARY('00FF', 'HEX')", '00ff'],
    ["'0001-01-01'::DATE", '0001-01-01'],
    ["'23:59:50.000100'::TIME", '23:59:50.0001'],
    ["'1969-12-31 23:59:59.999999'::TIMESTAMP_NTZ", '1969-12-31 23:59:59.999999'],
    ["'2024-02-29 10:00:00.123456789'::TIMESTAMP_NTZ", '2024-02-29 10:00:00.123456789'],
    ["'9999-12-31 23:59:50'::TIMESTAMP_NTZ", '9999-12-31 23:59:50'],
    ["'2024-01-01 00:10:00.5 -03:30'::TIMESTAMP_TZ", '2024-01-01 00:10:00.5-03:30'],
    ["'2024-01-01 00:10:00'::TIMESTAMP_LTZ", '2024-01-01 00:10:00+00:00'],
    [`PARSE_JSON('{"n": 9007199254740993}')`, '{"n":9007199254740993}'],
  ];
  const { rows } = await (await connect()).run(`SELECT ${cases.map(([sql]) => sql).join(', ')}`);
  expect(rows).toEqual([cases.map(([, text]) => text)]);
});

test('DML says how many rows it changed, and lasts only once committed', async () => {
  const session = await connect();
  const changed = async (sql: string) => (await session.run(sql)).changed;
  expect(await changed('CREATE TABLE DB.PUBLIC.T (ID INT, N INT)')).toBe(0);
  expect(await changed('INSERT INTO DB.PUBLIC.T VALUES (1, 0), (2, 0)')).toBe(2);
  expect(await changed('UPDATE DB.PUBLIC.T SET N = 1 WHERE ID = 9')).toBe(0);
  expect(
    await changed(`MERGE INTO DB.PUBLIC.T t USING (SELECT 2 AS ID UNION ALL SELECT 3) s ON t.ID = s.ID
      WHEN MATCHED THEN UPDATE SET N = 1 WHEN NOT MATCHED THEN INSERT (ID) VALUES (s.ID)`),
  ).toBe(2);
  expect(await standin.query('SELECT ID FROM DB.PUBLIC.T')).toHaveLength(0);
  await session.run('COMMIT');
  expect(await standin.query('SELECT ID FROM DB.PUBLIC.T')).toHaveLength(3);
});

test.each([
  ['002003', 'SNOWFLAKE_NOT_FOUND', 2],
  ['000606', 'SNOWFLAKE_NOT_ALLOWED', 2],
  ['003001', 'SNOWFLAKE_NOT_ALLOWED', 2],
  ['000625', 'SNOWFLAKE_INTERRUPTED', 1],
  ['090073', 'SNOWFLAKE_INTERRUPTED', 1],
  ['001003', 'SNOWFLAKE_SQL_FAILED', 3],
  ['100090', 'SNOWFLAKE_SQL_FAILED', 3],
])('error %s is %s, exit %i, and names its query', async (number, code, exit) => {
  const session = await connect();
  standin.faults.add({ match: /SELECT 1/, action: 'fail', code: number });
  await expect(session.run('SELECT 1')).rejects.toMatchObject({
    code,
    exit,
    place: expect.stringMatching(/^query [\da-f-]{36}$/),
  });
});

test('a cut connection and an expired session token pass unnoticed', async () => {
  const session = await connect();
  standin.faults.add({ match: /SELECT 1/, action: 'drop' });
  standin.expireTokens('session');
  expect((await session.run('SELECT 1')).rows).toEqual([['1']]);
});

test.each([
  ['an ended session', 'SNOWFLAKE_SESSION_LOST', () => standin.killSessions()],
  ['an expired master token', 'SNOWFLAKE_SESSION_LOST', () => standin.expireTokens('master')],
  ['an outage', 'SNOWFLAKE_UNREACHABLE', () => Object.assign(standin.faults, { down: true })],
])('%s fails the statement with %s, to be retried', async (_, code, strike) => {
  const session = await connect();
  await strike();
  await expect(session.run('SELECT 1')).rejects.toMatchObject({ code, retry: true });
});

test('a statement past its deadline ends the session, and so frees its locks', async () => {
  await standin.query('CREATE TABLE DB.PUBLIC.LOCKED AS SELECT 0 AS N');
  const session = await connect(PASSWORD, { statementTimeout: 3000 });
  await session.run('UPDATE DB.PUBLIC.LOCKED SET N = N + 10');
  standin.faults.add({ match: /SELECT 1/, action: 'hang' });
  await expect(session.run('SELECT 1')).rejects.toMatchObject({ code: 'SNOWFLAKE_TIMEOUT', retry: true });
  await expect(session.run('COMMIT')).rejects.toMatchObject({ code: 'SNOWFLAKE_SESSION_LOST' });
  await standin.query('UPDATE DB.PUBLIC.LOCKED SET N = N + 1');
  expect(await standin.query('SELECT N FROM DB.PUBLIC.LOCKED')).toEqual([{ N: '1' }]);
});

describe('the catalog', () => {
  const native = snowflakeDialect({ database: 'DB' }, { precision: 38, scale: 18 });
  const engine = snowflakeEngine({ dialect: native } as SnowflakeEngineOptions);

  test('lists a schema of more tables than one SHOW returns', async () => {
    const names = Array.from({ length: 10_002 }, (_, index) => `T'${String(index).padStart(5, '0')}`);
    const showTables = show(['name'], () => names.map((name) => [name]));
    const context = { account: { catalog: { schema: () => null } } } as unknown as Context;
    const run = async (sql: string) => {
      const { rows } = await showTables(context, new Cursor(sql.replace('SHOW TABLES', '')));
      return { columns: ['name'], rows, changed: 0 };
    };
    expect(await engine.listTables({ run } as unknown as Connection, { schema: 'S' })).toEqual(names);
  });

  test("keeps a default collation, which would make 'a' and 'A' one key, off an Iceberg table's text", async () => {
    const session = await connect(`${PASSWORD}&iceberg_default_ddl_collation=en-ci`);
    const dialect = icebergDialect(native, { volume: SNOWFLAKE_STORAGE, version: 2 } as IcebergSettings, 'shop');
    const [text, date] = [dialect.rules.typeFor({ kind: 'text' }), dialect.rules.typeFor({ kind: 'date' })];
    const table = { schema: 'PUBLIC', name: 'ICE' };
    const columns = [
      { name: 'MADE', type: text },
      { name: 'RETYPED', type: date },
    ];
    const steps: DdlStep[] = [
      { kind: 'createTable', table, columns },
      { kind: 'addColumn', table, column: { name: 'ADDED', type: text } },
      { kind: 'retypeColumn', table, column: 'RETYPED', from: date, to: text, empty: true },
    ];
    for (const sql of explainDdl(dialect, steps)) await session.run(sql);
    expect((await engine.describe(session, table))?.columns.map(({ type }) => type)).toEqual([text, text, text]);
  });
});

test('a PUT reports its status and leaves the umask as it was', async () => {
  const session = await connect();
  const umask = process.umask();
  await session.run('CREATE STAGE DB.PUBLIC.S');
  const put = (file: string) => session.run(`PUT 'file://${file}' @DB.PUBLIC.S AUTO_COMPRESS = FALSE`);
  const { columns, rows } = await put(folder.write('a.txt', 'abc'));
  expect(rows[0]?.[columns.indexOf('status')]).toBe('UPLOADED');
  expect(process.umask()).toBe(umask);
  await expect(put(folder.path('absent.txt'))).rejects.toMatchObject({ code: 'SNOWFLAKE_TRANSFER_FAILED' });
});
