import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { loadSettings } from '../../../../src/config/settings.ts';
import { scrub } from '../../../../src/core/secrets.ts';
import { eventually, FirnProcess } from '../../../support/firn.ts';
import { Folder } from '../../../support/folder.ts';
import { Shop } from './shop.ts';

const basic = (login: string) => `Basic ${Buffer.from(login).toString('base64')}`;
const LOGIN = { code: 'DATASTREAM_LOGIN', exit: 2 };

test('a login in the URL is sent as Basic, and hidden in every spelling', async () => {
  await using shop = await Shop.open({ authorization: basic('ogg:p@ss wörd') });
  shop.sell(1);
  await expect(shop.read()).rejects.toMatchObject(LOGIN);
  shop.configure(`firn.source.url=${shop.server.url.replace('//', '//ogg:p%40ss%20w%C3%B6rd@')}`);
  expect(await shop.read()).toEqual([[1]]);
  expect(scrub(`${basic('ogg:p@ss wörd')} p@ss wörd`)).toBe('Basic *** ***');
});

test('a token file is read at each connect', async () => {
  await using shop = await Shop.open({ authorization: 'Bearer second-token' }, 'firn.datastream.tokenFile=token');
  shop.sell(1);
  await expect(shop.read()).rejects.toMatchObject({ ...LOGIN, place: 'firn.datastream.tokenFile' });
  shop.folder.write('token', 'first-token\n');
  await expect(shop.read()).rejects.toMatchObject(LOGIN);
  shop.folder.write('token', 'second-token\n');
  expect(await shop.read()).toEqual([[1]]);
});

test('TLS needs a trusted server, and gives a client certificate', async () => {
  using folder = new Folder();
  const [server, client] = ['server', 'client'].map((name) => {
    const [cert, key] = [folder.path(`${name}.crt`), folder.path(`${name}.key`)];
    const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -days 2 -passout pass:key-phrase -subj /CN=${name}`;
    const rest = ['-addext', 'subjectAltName=IP:127.0.0.1', '-out', cert, '-keyout', key];
    execFileSync('openssl', [...request.split(' '), ...rest], { stdio: 'ignore' });
    return { cert, key };
  }) as [{ cert: string; key: string }, { cert: string; key: string }];
  const pems = { cert: readFileSync(server.cert), key: readFileSync(server.key), ca: readFileSync(client.cert) };
  await using shop = await Shop.open({ tls: { ...pems, passphrase: 'key-phrase', requestCert: true } });
  shop.sell(1);
  const ca = `firn.datastream.caFile=${server.cert}\n`;
  const identity = `${ca}firn.datastream.certFile=${client.cert}\nfirn.datastream.keyFile=${client.key}\n`;
  await expect(shop.read()).rejects.toMatchObject({ code: 'DATASTREAM_TLS' });
  await expect(shop.configure(ca).read()).rejects.toMatchObject(LOGIN);
  await expect(shop.configure(identity).read()).rejects.toMatchObject(LOGIN);
  expect(await shop.configure(`${identity}firn.datastream.keyPassword=key-phrase`).read()).toEqual([[1]]);
});

test.for([
  ['firn.source.url=https://127.0.0.1/x', /not a WebSocket URL/],
  ['firn.datastream.user=ogg', /password is required/],
  ['firn.datastream.token=abcdefgh\nfirn.datastream.tokenFile=t', /second login/],
  ['firn.datastream.caFile=ca.pem', /needs TLS/],
] as const)('%j is refused', ([line, message]) => {
  using folder = new Folder();
  const file = folder.write('a.properties', `firn.source=datastream\nfirn.source.url=ws://127.0.0.1/x\n${line}`);
  expect(() => loadSettings(file)).toThrow(message);
});

test('check finds missing markers, a purged checkpoint and a wrong name', async () => {
  await using shop = await Shop.open();
  const check = async () => {
    const findings = await (await shop.source()).check({ position: shop.position, state: new Map() });
    return findings.map(({ level, message }) => `${level}: ${message}`).join('\n');
  };
  shop.sell(1, 2);
  expect(await check()).toMatch(/^ok: .*Loopback 1, there are changes to read\nwarning: .*no transaction markers/);
  await shop.read();
  expect(await check()).toMatch(/^ok: .*holds the checkpoint's record, no new changes yet$/);
  shop.sell(3);
  shop.server.first = 2;
  expect(await check()).toMatch(/^error: .*is gone/);
  shop.configure(`firn.source.url=${shop.server.url}S`);
  expect(await check()).toMatch(/^error: .*404/);
});

test('the daemon takes a new password at SIGHUP, connects again, and logs neither', async () => {
  const login = (password: string) =>
    `firn.datastream.user=ogg\nfirn.datastream.password=${password}\ngg.handler.snowflake.fileRollInterval=50ms`;
  await using shop = await Shop.open({ authorization: basic('ogg:old-secret') }, login('old-secret'));
  shop.sell(1);
  await using daemon = new FirnProcess(['run', '-c', shop.settings.file]);
  const logged = (text: string, times: number) =>
    eventually(() => expect(daemon.stderr.split(text)).toHaveLength(times + 1));
  await logged('batch committed', 1);
  shop.configure(login('new-secret'));
  daemon.child.kill('SIGHUP');
  await logged('"replaced":["datastream"]', 1);
  shop.server.behaviour.authorization = basic('ogg:new-secret');
  for (const { socket } of shop.server.consumers) socket.terminate();
  shop.sell(2);
  await logged('batch committed', 2);
  const { exit, stderr } = await daemon.stop();
  expect([exit, await shop.rows('SELECT ID FROM APP.ITEMS')]).toEqual([0, [['1', '2']]]);
  expect(stderr).not.toMatch(/old-secret|new-secret/);
});
