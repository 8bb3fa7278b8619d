import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, existsSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { expect, test } from 'vitest';
import { changeEntries, readEntries } from '../../../src/config/secret-store.ts';
import { loadSettings } from '../../../src/config/settings.ts';
import { scrub } from '../../../src/core/secrets.ts';
import { routesTo } from '../../../src/sources/postgres/address.ts';
import { eventually, firn } from '../../support/firn.ts';
import { requirePrograms } from '../../support/tools.ts';
import { HANDLER, keep, Shop } from './daemon.ts';

const AWKWARD = ` p@ss/w&rd#=%41+é $\{env:HOME} "'`;
const URL_KEY = `${HANDLER}.connectionURL=jdbc:snowflake://127.0.0.1:1/?db=d`;
const codeOf = (code: string) => expect.objectContaining({ code });
const warningsOf = (shop: Shop) => loadSettings(shop.config).notices.map(({ message }) => message);

test('firn secret sets, lists and deletes, although the configuration names an entry that is not there yet', async () => {
  using shop = new Shop(
    URL_KEY,
    `${HANDLER}.UserName=ORACLEWALLETUSERNAME[sf prod]`,
    `${HANDLER}.Password=ORACLEWALLETPASSWORD[SF prod]`,
  );
  const secret = (args: string[], input?: string) => firn(['secret', ...args, '-c', shop.config], { input });
  expect(() => loadSettings(shop.config)).toThrow(/Run firn secret set sf --domain prod/);

  expect((await secret(['set', 'sf', '--domain', 'prod', '--user', 'loader'], 'first\n')).exit).toBe(0);
  expect((await secret(['set', 'sf', '--domain', 'prod'], `${AWKWARD}\r\n`)).exit).toBe(0);
  expect(loadSettings(shop.config).settings.snowflake?.connection).toMatchObject({
    user: 'loader',
    credential: { password: AWKWARD },
  });
  expect(warningsOf(shop)).toEqual([]);
  expect(scrub(`refused ${AWKWARD}`)).toBe('refused ***');
  expect(readFileSync(shop.secrets.store, 'utf8')).not.toMatch(/loader|"prod"|p@ss/);
  expect(Object.values(shop.secrets).map((path) => statSync(path).mode & 0o777)).toEqual([0o600, 0o600]);
  expect((await secret(['list', '--json'])).stdout).toBe('{"alias":"sf","domain":"prod","user":"loader"}\n');

  expect((await secret(['delete', 'sf'])).logs).toEqual([codeOf('SECRET_NOT_FOUND')]);
  expect((await secret(['delete', 'sf', '--domain', 'prod'])).exit).toBe(0);
  expect(readEntries(shop.secrets)).toEqual([]);
});

test.each([
  [['hunter22'], 'x'],
  [['--password=hunter22'], 'x'],
  [[], '\n'],
])('firn secret set a %j with the input %j stores nothing and repeats nothing', async (rest, input) => {
  using shop = new Shop();
  const { exit, stderr } = await firn(['secret', 'set', 'a', ...rest, '-c', shop.config], { input });
  expect([exit, stderr.includes('hunter22'), existsSync(shop.secrets.store)]).toEqual([2, false, false]);
});

test('on a terminal the password is asked for twice, and never shown', async () => {
  requirePrograms('script');
  using shop = new Shop();
  const command = `"${process.execPath}" "${process.env.FIRN_TEST_BINARY}" secret set a -c "${shop.config}"`;
  const terminal = spawn('script', ['--quiet', '--return', '--command', `stty cols 100; ${command}`, '/dev/null']);
  const exited = once(terminal, 'close');
  let screen = '';
  terminal.stdout.on('data', (text) => {
    screen += text;
  });
  try {
    for (const prompt of ['Password for a:', 'Again:']) {
      await eventually(() => expect(screen).toContain(prompt));
      terminal.stdin.write('typed-secret\r');
    }
    expect((await exited)[0]).toBe(0);
  } finally {
    terminal.kill();
  }
  expect(screen).not.toContain('typed-secret');
  expect(readEntries(shop.secrets)).toMatchObject([{ alias: 'a', password: 'typed-secret' }]);
});

test('an entry arrives whole from inside a JDBC URL and a PostgreSQL URL', () => {
  const [user, password] = ['ORACLEWALLETUSERNAME[a]', 'ORACLEWALLETPASSWORD[a OracleGoldenGate]'];
  using shop = new Shop();
  const source = `firn.source=postgres\nfirn.source.url=postgres://${user}:${password}@127.0.0.1/shop`;
  shop.folder.write(
    'shop.properties',
    `firn.secrets.keyFile=secret.key\n${source}\n${URL_KEY}&user=${user}&password=${password}`,
  );
  keep(shop.secrets, 'a', 'me@corp', AWKWARD);
  const { snowflake, postgres } = loadSettings(shop.config).settings;
  expect(snowflake?.connection).toMatchObject({ user: 'me@corp', credential: { password: AWKWARD } });
  expect(routesTo(postgres?.url ?? '', '.')[0]).toMatchObject({ user: 'me@corp', password: AWKWARD });
  expect(warningsOf(shop)).toEqual([]);
});

test.each(['[]', '[a b c]', '[a'])('ORACLEWALLETPASSWORD%s is an error, and is never sent as a password', (entry) => {
  using shop = new Shop(`${URL_KEY}&user=u`, `${HANDLER}.Password=ORACLEWALLETPASSWORD${entry}`);
  expect(() => loadSettings(shop.config)).toThrow(/names no wallet entry/);
});

test('a password in plain text, and a key that others can read, are warned of', () => {
  using shop = new Shop(
    `${URL_KEY}&user=u&private_key_file=firn.p8&private_key_file_pwd=open-sesame`,
    `${HANDLER}.Password=hunter22`,
  );
  const key = shop.folder.write('firn.p8', 'key');
  chmodSync(key, 0o644);
  expect(warningsOf(shop)).toEqual([
    `${HANDLER}.connectionURL holds a secret in plain text`,
    `${HANDLER}.connectionURL uses ${key}, which every user of this machine may read`,
    `${HANDLER}.Password holds a secret in plain text`,
  ]);
  chmodSync(key, 0o640);
  shop.configure(`${URL_KEY}&user=me@corp&private_key_file=firn.p8&private_key_file_pwd=\${file:firn.p8}`);
  expect(warningsOf(shop)).toEqual([]);
});

test('a store of format 1 opens', () => {
  const fixture = {
    store: 'test/cli/service/fixtures/format-1.secrets',
    keyFile: 'test/cli/service/fixtures/format-1.txt',
  };
  expect(readEntries(fixture)).toEqual([
    { alias: 'snowflake', domain: 'OracleGoldenGate', user: 'FIRN', password: 'not a real pässword' },
    { alias: 'token', domain: 'prod', password: 'nor is this' },
  ]);
});

test('a store that is altered, newer or under another key is refused, and is left as it is', () => {
  using shop = new Shop();
  keep(shop.secrets, 'a', 'u', 'password');
  const text = readFileSync(shop.secrets.store, 'utf8');
  const sound = JSON.parse(text);
  const refused = (content: string, code: string) => {
    shop.folder.write('firn.secrets', content);
    expect(() => changeEntries(shop.secrets, () => [])).toThrow(codeOf(code));
    expect(readFileSync(shop.secrets.store, 'utf8')).toBe(content);
  };
  for (const part of ['salt', 'nonce', 'tag', 'entries']) {
    const flipped = Buffer.from(sound[part], 'base64').map((byte, at, all) =>
      at === all.length - 5 ? byte ^ 1 : byte,
    );
    refused(JSON.stringify({ ...sound, [part]: Buffer.from(flipped).toString('base64') }), 'SECRET_STORE_UNREADABLE');
  }
  refused(text.slice(0, 60), 'SECRET_STORE_UNREADABLE');
  refused(JSON.stringify({ format: sound.format, version: 2 }), 'SECRET_STORE_NEWER');
  shop.folder.write('secret.key', 'some other key, long enough');
  refused(text, 'SECRET_STORE_UNREADABLE');
  rmSync(shop.secrets.keyFile);
  refused(text, 'SECRET_KEY_UNUSABLE');
  expect(readdirSync(shop.folder.root).sort()).toEqual(['dirdat', 'firn.secrets', 'shop.properties']);
});

test('of two changes at once the second is refused, so that no entry is lost', () => {
  using shop = new Shop();
  changeEntries(shop.secrets, () => {
    expect(() => keep(shop.secrets, 'b', 'u', 'second')).toThrow(codeOf('SECRET_STORE_NOT_WRITTEN'));
    return [{ alias: 'a', domain: 'd', password: 'first' }];
  });
  expect(readEntries(shop.secrets)).toMatchObject([{ password: 'first' }]);
});
