import { generateKeyPairSync } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { startStandin } from '../../standin/index.ts';
import { eventually, rowsOf } from '../../support/firn.ts';
import { PostgresServer, Sql } from '../../support/postgres.ts';
import { Daemon, HANDLER, keep, Shop } from './daemon.ts';

function keyPair(passphrase: string) {
  return generateKeyPairSync('rsa', {
    modulusLength: 2048,
    publicKeyEncoding: { type: 'spki', format: 'pem' },
    privateKeyEncoding: { type: 'pkcs8', format: 'pem', cipher: 'aes-256-cbc', passphrase },
  });
}

test('a Snowflake key, then its passphrase and the log level, change under one process', async () => {
  const [first, second, third] = [keyPair('old phrase'), keyPair('old phrase'), keyPair('new phrase')];
  const account = { publicKey: first.publicKey };
  await using standin = await startStandin(account);
  const login = `&user=firn&private_key_file=firn.p8&private_key_file_pwd=ORACLEWALLETPASSWORD[key]`;
  const url = `${HANDLER}.connectionURL=${standin.jdbcUrl}${login}`;
  using shop = new Shop(url);
  shop.folder.write('firn.p8', first.privateKey);
  keep(shop.secrets, 'key', 'firn', 'old phrase');
  await using daemon = new Daemon(shop.config);
  let rows = 0;
  const rotate = async ({ publicKey, privateKey }: typeof first) => {
    shop.folder.write('firn.p8', privateKey);
    account.publicKey = publicKey;
    await standin.killSessions();
    shop.write('I', [++rows]);
    await daemon.committed(rows);
  };
  shop.write('I', [++rows]);
  await daemon.committed(rows);
  await rotate(second);

  shop.configure(url, 'firn.log.levle=debug');
  daemon.child.kill('SIGHUP');
  expect(await daemon.logged(/^not reloaded/)).toMatchObject({ code: 'CONFIG_INVALID' });

  shop.configure(url, 'firn.log.level=debug');
  keep(shop.secrets, 'key', 'firn', 'new phrase');
  expect(daemon.logs.filter(({ level }) => level === 'debug')).toEqual([]);
  daemon.child.kill('SIGHUP');
  expect(await daemon.logged(/^reloaded/)).toMatchObject({ replaced: ['snowflake'] });

  shop.configure(
    `${HANDLER}.connectionURL=jdbc:snowflake://127.0.0.1:1/?db=d&user=u&password=meant-for-another`,
    'firn.log.level=debug',
  );
  daemon.child.kill('SIGHUP');
  await daemon.logged(/another address/);
  await rotate(third);

  expect(await standin.query('SELECT COUNT(*) n FROM shop.orders')).toEqual([{ N: '3' }]);
  expect(standin.logins.map(({ error }) => error)).toEqual([undefined, undefined, undefined]);
  await daemon.logged(/^Snowflake statement/);
  const { exit, stderr } = await daemon.stop();
  expect([exit, /(old|new) phrase|meant-for-another/.test(stderr)]).toEqual([0, false]);
});

test('after SIGHUP firn reconnects to PostgreSQL with the new password', async () => {
  await using server = await PostgresServer.start(15);
  const url = server.url(await server.createDatabase());
  await using sql = await Sql.open(url);
  await sql.run(
    "CREATE ROLE firn SUPERUSER LOGIN PASSWORD 'first-password'",
    'CREATE TABLE t (id int PRIMARY KEY)',
    'INSERT INTO t VALUES (1)',
  );
  writeFileSync(`${server.data}/pg_hba.conf`, 'host all firn all scram-sha-256\nhost all all all trust\n');
  await sql.run('SELECT pg_reload_conf()');

  using shop = new Shop();
  const address = url.replace(/\/\/[^@]*@/, '//firn:ORACLEWALLETPASSWORD[db]@');
  const properties = ['firn.source=postgres', `firn.source.url=${address}`, 'firn.secrets.keyFile=secret.key'];
  const pace = [
    'gg.handler.snowflake.fileRollInterval=200ms',
    `${HANDLER}.connectionRetryIntervalSeconds=1`,
    'gg.target=duckdb',
  ];
  shop.folder.write('shop.properties', [...properties, ...pace].join('\n'));
  keep(shop.secrets, 'db', 'firn', 'first-password');
  await using daemon = new Daemon(shop.config);
  await daemon.logged(/^batch committed/);

  keep(shop.secrets, 'db', 'firn', 'second-password');
  daemon.child.kill('SIGHUP');
  expect(await daemon.logged(/^reloaded/)).toMatchObject({ replaced: ['postgres'] });
  await sql.run(
    "ALTER ROLE firn PASSWORD 'second-password'",
    "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE usename = 'firn'",
    'INSERT INTO t VALUES (2)',
  );
  await daemon.logged(/trying again/);
  await eventually(async () =>
    expect(await rowsOf(shop.config, 'SELECT id FROM public.t ORDER BY id')).toEqual([{ id: '1' }, { id: '2' }]),
  );
});
