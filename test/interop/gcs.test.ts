import { buffer } from 'node:stream/consumers';
import { afterAll, afterEach, beforeAll, expect, test, vi } from 'vitest';
import { PART_BYTES } from '../../src/storage/object-store.ts';
import { openObjectStore } from '../../src/storage/open.ts';
import { expectRoundTrip } from '../storage/contract.ts';
import { GCS_TOKEN, startGcs } from '../support/gcs.ts';
import { relayed, stageContract } from '../targets/snowflake/stage/contract.ts';

let gcs: Awaited<ReturnType<typeof startGcs>>;
beforeAll(async () => {
  gcs = await startGcs();
});
afterAll(() => gcs[Symbol.asyncDispose]());
afterEach(() => vi.unstubAllEnvs());

stageContract(() => gcs);

test('with no credentials in the file, the application default ones sign the requests', async () => {
  vi.stubEnv('GOOGLE_APPLICATION_CREDENTIALS', gcs.credentialsFile);
  await using it = await relayed(gcs, (properties) => properties.replace(/.*credentialsFile.*/, ''));
  await it.put('a/1.avro', 'rows');
  expect(String(await it.bucket.read('a/1.avro'))).toBe('rows');
  expect(it.relay.seen).toMatchObject([{ headers: { authorization: `Bearer ${GCS_TOKEN}` } }]);
});

test('a credentials file that is not there is a fault of the configuration', async () => {
  await using it = await relayed(gcs, (properties) => properties.replace('credentials.json', 'absent.json'));
  await expect(it.client.list('a/')).rejects.toMatchObject({ code: 'STAGE_ACCESS_DENIED', exit: 2 });
});

test('a given access token signs the requests, and its refusal is a 401', async () => {
  await using it = await relayed(gcs);
  const { bucket } = it.settings;
  const store = await openObjectStore({ kind: 'gcs', bucket, endpoint: it.relay.url, accessToken: 'given' });
  await expectRoundTrip(store);
  expect(new Set(it.relay.seen.map(({ headers }) => headers.authorization))).toEqual(new Set(['Bearer given']));

  it.relay.handle = async () => ({ status: 401 });
  const { signal } = new AbortController();
  const statusOf = (request: Promise<unknown>) => request.catch((error) => store.statusOf(error));
  expect(await statusOf(store.get('a', signal).then(buffer))).toBe(401);
  for (const size of [1, PART_BYTES + 1]) expect(await statusOf(store.put('a', Buffer.alloc(size), signal))).toBe(401);
});

test('an upload in parts to a custom endpoint is signed', async () => {
  await using it = await relayed(gcs);
  await it.put('a/1.avro', Buffer.alloc(PART_BYTES + 1));
  expect(it.relay.seen.map(({ headers }) => headers.authorization)).toEqual(Array(3).fill(`Bearer ${GCS_TOKEN}`));
});

test('a KMS key is named on the upload', async () => {
  const key = 'projects/p/locations/l/keyRings/r/cryptoKeys/k';
  await using it = await relayed(gcs, (properties) => `${properties}gg.eventhandler.gcs.kmsKey=${key}`);
  await it.put('a/1.avro', 'rows');
  expect(new URL(it.relay.seen[0]?.path ?? '', it.relay.url).searchParams.get('kmsKeyName')).toBe(key);
});
