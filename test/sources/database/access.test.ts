import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { trustedKeys } from '../../../src/sources/database/access/known-hosts.ts';
import { tokenFor } from '../../../src/sources/database/access/tokens.ts';
import { eventually, firn } from '../../support/firn.ts';
import { MysqlServer } from '../../support/mysql.ts';
import { startSshd } from '../../support/sshd.ts';
import { Pipeline as MysqlPipeline } from '../mysql/pipeline.ts';
import { ending, Pipeline, sharedServer, succeeded } from '../postgres/pipeline.ts';

const server = sharedServer(15);
const TABLE = 'CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 5000)';

function certifyLocalhost(key: string, certificate: string): void {
  const kind = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-subj', '/CN=localhost'];
  execFileSync('openssl', ['req', '-x509', ...kind, '-keyout', key, '-out', certificate], { stdio: 'ignore' });
}

test('through an SSH tunnel, TLS is verified against the database, the host key is checked, and a cut loses nothing', async () => {
  await using sshd = await startSshd();
  await using pipeline = await Pipeline.on(server());
  const [key, certificate] = ['server.key', 'server.crt'].map((name) => join(server().data, name)) as [string, string];
  certifyLocalhost(key, certificate);
  chmodSync(key, 0o600);
  for (const file of [key, certificate]) server().own(file);
  await pipeline.sql.run(TABLE, 'ALTER SYSTEM SET ssl = on', 'SELECT pg_reload_conf()');
  const url = `${server().url(pipeline.database)}?sslmode=verify-full&sslrootcert=${certificate}`;
  const refusal = async (properties: Record<string, string>) => {
    pipeline.set({ ...sshd.properties, 'firn.source.url': url, ...properties });
    return ending(await pipeline.firn('run', '--once'));
  };
  expect(await refusal({ 'firn.ssh.knownHosts': sshd.folder.path('wrong_hosts') })).toEqual([2, 'SSH_HOST_KEY']);
  expect(await refusal({ 'firn.ssh.keyFile': sshd.folder.path('stranger') })).toEqual([2, 'SSH_REFUSED']);
  expect(await refusal({})).toEqual([2, 'POSTGRES_TLS']);
  const saveAgain = (name: string, save: (text: string) => string | Buffer) =>
    sshd.folder.write(`${name}.saved`, save(readFileSync(sshd.folder.path(name), 'utf8')));
  // As `ssh-keyscan > known_hosts` writes it in Windows PowerShell.
  pipeline.set({ 'firn.ssh.knownHosts': saveAgain('known_hosts', (text) => Buffer.from(`\uFEFF${text}`, 'utf16le')) });
  expect((await pipeline.firn('run', '--once')).stderr).toContain('save it as UTF-8');
  const pasted = saveAgain('client', (text) => `\uFEFF${text.replaceAll('\n', ' \r\n')}`);
  expect(await refusal({ 'firn.ssh.keyFile': pasted })).toEqual([2, 'POSTGRES_TLS']);

  pipeline.set({ 'firn.source.url': url.replace('127.0.0.1', 'localhost') });
  await using daemon = pipeline.start();
  await pipeline.becomesEqual('t');
  expect(sshd.cutSessions()).toBeGreaterThan(0);
  await pipeline.sql.run('DELETE FROM t WHERE id > 10');
  await pipeline.becomesEqual('t');
  await eventually(() => expect(daemon.stderr).toContain('trying again'));
  succeeded(await daemon.stop());
});

test("MySQL's copy and log go through a tunnel too, with TLS verified against the database and across a cut and a new passphrase", async () => {
  await using sshd = await startSshd();
  const [ssl_key, ssl_cert] = [sshd.folder.path('server.key'), sshd.folder.path('server.crt')];
  certifyLocalhost(ssl_key, ssl_cert);
  await using mariadb = await MysqlServer.start('mariadb', { ssl_key, ssl_cert });
  await using pipeline = await MysqlPipeline.on(mariadb, sshd.properties);
  const url = `${mariadb.url(pipeline.database)}?ssl-mode=VERIFY_IDENTITY&ssl-ca=${ssl_cert}`;
  await pipeline.sql.run(
    'CREATE TABLE t (id int PRIMARY KEY, v text)',
    "INSERT INTO t SELECT seq, repeat('x', 500) FROM seq_1_to_5000",
  );
  pipeline.set({ 'firn.source.url': url });
  await expect(pipeline.once()).rejects.toMatchObject({ code: 'MYSQL_TLS' });

  pipeline.folder.write('passphrase', 'not needed yet');
  pipeline.set({
    'firn.source.url': url.replace('127.0.0.1', 'localhost'),
    'firn.ssh.keyPassphrase': `\${file:passphrase}`,
  });
  await using run = pipeline.start();
  await pipeline.becomesEqual('t');
  await pipeline.sql.run("UPDATE t SET v = repeat('y', 500)");
  await pipeline.becomesEqual('t');
  pipeline.folder.write('passphrase', 'a new passphrase');
  sshd.protectKey('a new passphrase');
  expect(sshd.cutSessions()).toBeGreaterThan(0);
  await pipeline.sql.run('DELETE FROM t WHERE id > 10');
  await pipeline.becomesEqual('t');
  await run.logs(/trying again/);
});

test('known hosts match by pattern and port, and a revoked key never does', () => {
  const file =
    '*.example.com,!old.example.com ssh-ed25519 A\r\n[b.example.com]:2222 ssh-rsa B\n* ssh-rsa C\n@revoked * ssh-rsa C';
  const keys = (host: string, port: number) => trustedKeys(file, host, port).map(({ key }) => key);
  expect([keys('B.example.com', 22), keys('b.example.com', 2222), keys('old.example.com', 22)]).toEqual([
    ['A'],
    ['B'],
    [],
  ]);
});

test.for(['gcp-iam', 'azure-entra'])('with %s, the login sends a token from the SDK', async (auth) => {
  await using pipeline = await Pipeline.on(server());
  const user = pipeline.database;
  writeFileSync(`${server().data}/pg_hba.conf`, 'host all postgres all trust\nhost all all all password\n');
  await pipeline.sql.run(TABLE, `CREATE ROLE ${user} LOGIN SUPERUSER PASSWORD 'a-token'`, 'SELECT pg_reload_conf()');
  let tokens = 0;
  const service = createServer((_, response) => {
    tokens++;
    const expires_on = String(Math.floor(Date.now() / 1000) + 3600);
    response.setHeader('content-type', 'application/json');
    response.end(JSON.stringify({ access_token: 'a-token', token_type: 'Bearer', expires_in: 3600, expires_on }));
  });
  await once(service.listen(0, '127.0.0.1'), 'listening');
  const endpoint = `http://127.0.0.1:${(service.address() as AddressInfo).port}/token`;
  const identity = {
    type: 'external_account',
    audience: 'firn',
    subject_token_type: 'urn:ietf:params:oauth:token-type:jwt',
    token_url: endpoint,
    credential_source: { file: pipeline.folder.write('subject', 'a-subject') },
  };
  const env = {
    GOOGLE_APPLICATION_CREDENTIALS: pipeline.folder.write('identity.json', JSON.stringify(identity)),
    GOOGLE_CLOUD_PROJECT: 'firn',
    AZURE_TOKEN_CREDENTIALS: 'ManagedIdentityCredential',
    IDENTITY_ENDPOINT: endpoint,
    IDENTITY_HEADER: 'a-header',
  };
  pipeline.set({ 'firn.source.url': server().url(pipeline.database, user), 'firn.source.auth': auth });
  succeeded(await firn(['run', '--once', '-c', pipeline.config], { env }).finally(() => service.close()));
  await pipeline.expectEqual('t');
  expect(tokens).toBeGreaterThan(0);
});

test("an AWS token is signed for the database's own region, host and user", async () => {
  vi.stubEnv('AWS_ACCESS_KEY_ID', 'AKIDEXAMPLE');
  vi.stubEnv('AWS_SECRET_ACCESS_KEY', 'a-secret');
  vi.stubEnv('AWS_REGION', 'us-east-1');
  // Signing is done locally: nothing is sent to this host.
  const host = 'shop.abc.eu-west-1.rds.amazonaws.com';
  const token = new URL(`https://${await tokenFor('aws-iam', { host, port: 5432, user: 'firn' })}`);
  expect([token.host, token.searchParams.get('DBUser')]).toEqual([`${host}:5432`, 'firn']);
  expect(token.searchParams.get('X-Amz-Credential')).toMatch(/^AKIDEXAMPLE\/\d+\/eu-west-1\/rds-db\//);
});
