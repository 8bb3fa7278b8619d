import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { type AddressInfo, connect } from 'node:net';
import { pipeline } from 'node:stream';
import { CreateMultipartUploadCommand, ListMultipartUploadsCommand } from '@aws-sdk/client-s3';
import { afterAll, afterEach, beforeAll, expect, test, vi } from 'vitest';
import { systemClock } from '../../../../src/core/clock.ts';
import { INT, insert, ROLL } from '../../../support/events.ts';
import { Rig } from '../../../support/rig.ts';
import { S3_KEYS, startS3 } from '../../../support/seaweedfs.ts';
import { WHOLE_GROUP } from '../failover/pair.ts';
import { relayed, stageContract, staged } from './contract.ts';

let s3: Awaited<ReturnType<typeof startS3>>;
beforeAll(async () => {
  s3 = await startS3();
});
afterAll(() => s3[Symbol.asyncDispose]());
afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

stageContract(() => s3, true);

test('with no keys in the file, the default chain supplies them', async () => {
  vi.stubEnv('AWS_PROFILE', undefined);
  vi.stubEnv('AWS_ACCESS_KEY_ID', S3_KEYS.accessKeyId);
  vi.stubEnv('AWS_SECRET_ACCESS_KEY', S3_KEYS.secretAccessKey);
  await using it = await relayed(s3, (properties) => properties.replace(/.*(accessKeyId|secretKey).*/g, ''));
  await it.put('a/1.avro', 'rows');
  expect(String(await it.bucket.read('a/1.avro'))).toBe('rows');
});

test('requests go through the proxy, with its password', async () => {
  const tunnels: (string | undefined)[] = [];
  const proxy = createServer().on('connect', ({ url = '', headers }, socket) => {
    tunnels.push(headers['proxy-authorization']);
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    pipeline(socket, connect(Number(url.split(':')[1]), '127.0.0.1'), socket, () => {});
  });
  await once(proxy.listen(0, '127.0.0.1').unref(), 'listening');
  const lines = [
    'Server=127.0.0.1',
    `Port=${(proxy.address() as AddressInfo).port}`,
    'Username=me',
    'Password=p@ss:word',
  ];
  await using it = await relayed(
    s3,
    (rest) => rest + lines.map((line) => `gg.eventhandler.s3.proxy${line}\n`).join(''),
  );
  await it.put('a/1.avro', 'rows');
  proxy.close();
  expect(String(await it.bucket.read('a/1.avro'))).toBe('rows');
  expect(tunnels).toEqual([`Basic ${btoa('me:p@ss:word')}`]);
});

test('a wrong secret key is refused', async () => {
  await using it = await relayed(s3, (properties) => properties.replace(S3_KEYS.secretAccessKey, 'another-secret'));
  await expect(it.put('a/1.avro', 'rows')).rejects.toMatchObject({ code: 'STAGE_ACCESS_DENIED' });
});

test.each([
  ['enableSSE=true', { 'x-amz-server-side-encryption': 'AES256' }],
  [
    'AWSKmsKeyId=alias/cdc',
    { 'x-amz-server-side-encryption': 'aws:kms', 'x-amz-server-side-encryption-aws-kms-key-id': 'alias/cdc' },
  ],
])('%s asks for encryption, on small and on multipart uploads', async (line, headers) => {
  await using it = await relayed(s3, (properties) => `${properties}gg.eventhandler.s3.${line}`);
  // The emulator has no key service.
  it.relay.handle = async () => ({ status: 400 });
  for (const size of [10, 9 * 2 ** 20])
    await expect(it.put('a/1.avro', randomBytes(size))).rejects.toMatchObject({ code: 'STAGE_REQUEST_REFUSED' });
  expect(it.relay.seen).toMatchObject([
    { method: 'PUT', headers },
    { method: 'POST', headers },
  ]);
});

test("a start aborts this pipeline's unfinished multipart uploads only", async () => {
  await using it = await staged(s3);
  await using rig = new Rig(it.properties);
  const Bucket = new URL(it.bucket.url).host;
  const [own, other] = [rig.name, 'other'].map((name) => `cdc/DB/${name}/0000000001-ab/1.avro`);
  for (const Key of [own, other]) await s3.client.send(new CreateMultipartUploadCommand({ Bucket, Key }));
  await rig.run([]);
  expect((await s3.client.send(new ListMultipartUploadsCommand({ Bucket }))).Uploads).toMatchObject([{ Key: other }]);
});

test('kept files go once their retention has passed', async () => {
  await using it = await staged(s3, 'firn.stage.retention=1d');
  await using rig = new Rig(it.properties);
  await rig.run([[insert(rig.table('t', { id: INT }), '1')]]);
  expect((await it.bucket.keys('')).length).toBe(1);
  vi.spyOn(systemClock, 'now').mockImplementation(() => Date.now() + 25 * 3_600_000);
  await rig.run([]);
  expect(await it.bucket.keys('')).toEqual([]);
});

test('a file that vanishes before COPY is staged again', async () => {
  await using it = await staged(s3);
  await using rig = new Rig(it.properties);
  vi.spyOn(it.bucket, 'keys').mockResolvedValueOnce([]);
  await rig.run([[insert(rig.table('t', { id: INT }), '1')]], { retries: 1 });
  expect(it.standin.statements.filter(({ sql }) => sql.startsWith('COPY')).map(({ outcome }) => outcome)).toEqual([
    '091016',
    'ok',
  ]);
  expect(await rig.sql('SELECT id FROM @.t')).toEqual([['1']]);
});

test('a pipeline can move to another path, and to S3-compatible storage with no integration', async () => {
  await using it = await staged(s3);
  const moved = it.properties.replace('=cdc/', '=moved/');
  const script = [];
  for (const properties of [it.properties, it.properties, moved, moved.replace(/.*storageIntegration.*/, '')]) {
    await using rig = new Rig(`${properties}firn.name=same`);
    script.push([insert(rig.table('t', { id: INT }, { schema: 'app' }), String(script.length)), ROLL]);
    await rig.run(script);
  }
  expect(await it.standin.query('SELECT COUNT(*) n FROM app.t')).toEqual([{ N: '4' }]);
  const urls = it.standin.statements.flatMap(
    ({ sql }) => /^CREATE OR REPLACE STAGE .* URL = '(\w+):..\w+\/(\w+)/.exec(sql)?.slice(1).join() ?? [],
  );
  expect(urls).toEqual(['s3,cdc', 's3,moved', 's3compat,moved']);
});

test.each([
  ["ENABLED = TRUE STORAGE_ALLOWED_LOCATIONS = ('@cdc/')", null],
  ["ENABLED = TRUE STORAGE_ALLOWED_LOCATIONS = ('@other/')", /does not allow s3:/],
  ["ENABLED = TRUE STORAGE_ALLOWED_LOCATIONS = ('*') STORAGE_BLOCKED_LOCATIONS = ('@cdc/')", /blocks s3:/],
  ["ENABLED = FALSE STORAGE_ALLOWED_LOCATIONS = ('*')", /is disabled/],
])('check judges an integration with %s, and leaves nothing behind', async (options, problem) => {
  await using it = await staged(s3);
  await using rig = new Rig(it.properties);
  await it.standin.query(`CREATE OR REPLACE STORAGE INTEGRATION cloud ${options.replace('@', it.bucket.url)}`);
  const target = await rig.open();
  const findings = await target.check().finally(() => target.close());
  expect(findings.filter(({ subject }) => subject === 'stage')).toMatchObject([
    { level: 'ok', message: expect.stringMatching(/can write, list and remove/) },
    problem ? { level: 'error', message: expect.stringMatching(problem) } : { level: 'ok' },
  ]);
  expect(await it.bucket.keys('')).toEqual([]);
});

test.each([
  [WHOLE_GROUP, []],
  [
    WHOLE_GROUP.replace('STORAGE INTEGRATIONS', 'API INTEGRATIONS'),
    ['DR does not replicate the storage integration CLOUD'],
  ],
])('check wants the storage integration in the failover group (%#)', async (group, errors) => {
  await using it = await staged(s3, 'firn.failover.group=dr');
  await it.standin.query(`CREATE FAILOVER GROUP dr ${group}`);
  await using rig = new Rig(it.properties);
  const target = await rig.open();
  const findings = await target.check().finally(() => target.close());
  expect(findings.filter(({ level }) => level === 'error').map(({ message }) => message)).toEqual(errors);
});
