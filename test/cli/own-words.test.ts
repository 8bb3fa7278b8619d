import { spawn } from 'node:child_process';
import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { loadSettings } from '../../src/config/settings.ts';
import { Pipeline, sharedServer, succeeded } from '../sources/postgres/pipeline.ts';
import { startStandin } from '../standin/index.ts';
import { eventually, firn, rowsOf } from '../support/firn.ts';
import { Folder } from '../support/folder.ts';
import { requirePrograms } from '../support/tools.ts';

const server = sharedServer(15);
const WAIT = 60_000;
/** It would mean something else if it were read as part of a URL. */
const PASSWORD = 'xK%7bQ9z@/#';
const TABLES = 'CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE u (LIKE t INCLUDING ALL); INSERT INTO t VALUES (1)';

/** A pipeline whose database has a user of the same name, who must give a password. */
async function withPasswordUser(): Promise<Pipeline> {
  const pipeline = await Pipeline.on(server());
  writeFileSync(`${server().data}/pg_hba.conf`, 'host all postgres all trust\nhost all all all scram-sha-256\n');
  const user = `CREATE ROLE ${pipeline.database} LOGIN SUPERUSER PASSWORD '${PASSWORD}'`;
  await pipeline.sql.run(TABLES, user, 'SELECT pg_reload_conf()');
  return pipeline;
}

test('firn init on a terminal asks, tests the connections, and writes a file that replicates to Snowflake', async () => {
  requirePrograms('script');
  await using pipeline = await withPasswordUser();
  const keys = generateKeyPairSync('rsa', { modulusLength: 2048 });
  await using standin = await startStandin({ user: 'firn', publicKey: keys.publicKey });
  using folder = new Folder();
  folder.write('rsa_key.p8', keys.privateKey.export({ type: 'pkcs8', format: 'pem' }));
  const here = { cwd: folder.root, env: { HOME: folder.root } };
  const answers = [
    ['come from', 'postgres'],
    ['do they go', 'snowflake'],
    ['source user', pipeline.database],
    ['source host', '127.0.0.1'],
    ['source port', server().port],
    ['source database', pipeline.database],
    ['source password', PASSWORD],
    ['snowflake account', `http://${new URL(standin.jdbcUrl.replace('jdbc:snowflake', 'http')).host}`],
    ['snowflake user', 'firn'],
    ['snowflake role', 'firn'],
    ['snowflake warehouse', 'wh'],
    ['snowflake database', 'db'],
    ['privateKeyFile', ''],
  ] as const;

  const command = `${process.execPath} ${process.env.FIRN_TEST_BINARY} init`;
  const terminal = spawn('script', ['-qec', command, '/dev/null'], { ...here, env: { ...process.env, ...here.env } });
  const closed = once(terminal, 'close');
  let screen = '';
  terminal.stdout.on('data', (text) => {
    screen += text;
  });
  try {
    for (const [question, answer] of answers) {
      await eventually(() => expect(screen).toContain(question), WAIT);
      terminal.stdin.write(`${answer}\r`);
    }
    await eventually(() => expect(screen).toMatch(/\d errors?, /), WAIT);
    expect(screen).toContain('0 errors');
    expect(await closed).toEqual([0, null]);
  } finally {
    terminal.kill();
  }

  const written = readFileSync(folder.path('firn.properties'), 'utf8');
  expect(written).not.toMatch(/gg\.|jdbc|ORACLEWALLET/);
  expect(written + screen).not.toContain(PASSWORD);
  succeeded(await firn(['run', '--once'], here));
  expect(await standin.query('SELECT id FROM db.public.t')).toEqual([{ ID: '1' }]);
});

test('a password in a file is read again at each login, and SIGHUP takes a new list of tables', async () => {
  await using pipeline = await withPasswordUser();
  pipeline.folder.write('password', `${PASSWORD}\n`);
  pipeline.set({
    'firn.source.url': server().url(pipeline.database, pipeline.database),
    'firn.source.password': `\${file:password}`,
    'firn.source.tables': 'public.t',
  });
  await using daemon = pipeline.start();
  await pipeline.becomesEqual('t');

  pipeline.folder.write('password', 'another one');
  await pipeline.sql.run(
    `ALTER ROLE ${pipeline.database} PASSWORD 'another one'`,
    `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '${pipeline.database}'`,
    'INSERT INTO t VALUES (2); INSERT INTO u VALUES (7)',
  );
  await pipeline.becomesEqual('t');

  pipeline.set({ 'firn.source.tables': 'public.u' });
  daemon.child.kill('SIGHUP');
  await eventually(() => expect(daemon.stderr).toContain('following the new list of tables'), WAIT);
  await pipeline.sync('INSERT INTO t VALUES (3); INSERT INTO u VALUES (8)');
  await pipeline.expectEqual('u');
  expect(await rowsOf(pipeline.config, 'SELECT count(*) AS n FROM public.t')).toEqual([{ n: '2' }]);
  expect(succeeded(await daemon.stop()).stderr).not.toContain('another one');
});

test("a setting may be given in firn's spelling or GoldenGate's, but not differently in both", () => {
  using folder = new Folder();
  const load = (lines: string) =>
    loadSettings(folder.write('a.properties', `firn.source=trail\nfirn.source.path=.\n${lines}`)).settings;
  const both = (other: string) => `firn.batch.interval=2m\ngg.handler.snowflake.fileRollInterval=${other}`;
  expect(load(both('120s')).apply.rollInterval).toBe(120_000);
  expect(() => load(both('3m'))).toThrow('are one setting, with different values');
  expect(() => load('firn.interval=1m')).toThrow(expect.objectContaining({ fix: 'Did you mean firn.batch.interval?' }));
  expect(() => load('firn.zzzzzzzz=1')).toThrow(expect.objectContaining({ fix: expect.stringMatching(/^Remove it/) }));
  expect(() => load('firn.snowflake.account=o-a\nfirn.snowflake.user=u')).toThrow(
    /database is required.*privateKeyFile is required/s,
  );
});
