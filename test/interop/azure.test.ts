import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, readFileSync } from 'node:fs';
import { type AddressInfo, connect } from 'node:net';
import { pipeline } from 'node:stream';
import { createServer } from 'node:tls';
import { ContainerSASPermissions } from '@azure/storage-blob';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { AZURE_KEY, addHierarchicalNamespace, startAzure } from '../support/azure.ts';
import { INT, insert, ROLL } from '../support/events.ts';
import { firn } from '../support/firn.ts';
import { Folder } from '../support/folder.ts';
import { Relay } from '../support/relay.ts';
import { Rig } from '../support/rig.ts';
import { relayed, stageContract, staged } from '../targets/snowflake/stage/contract.ts';

let azure: Awaited<ReturnType<typeof startAzure>>;
beforeAll(async () => {
  azure = await startAzure();
});
afterAll(() => azure[Symbol.asyncDispose]());

async function signatureFor(url: string): Promise<string> {
  const container = azure.client.getContainerClient(url.split('/')[3] ?? '');
  const [permissions, expiresOn] = [ContainerSASPermissions.parse('rwdl'), new Date(Date.now() + 3_600_000)];
  return new URL(await container.generateSasUrl({ permissions, expiresOn })).search;
}

stageContract(() => azure);

test("with a hierarchical namespace, a batch's folder goes with its files", async () => {
  await using it = await staged(azure);
  await using relay = await Relay.start(azure.endpoint);
  addHierarchicalNamespace(relay, azure.client);
  await using rig = new Rig(it.properties.replace(azure.endpoint, relay.url));
  const table = rig.table('t', { id: INT });
  await rig.run([[insert(table, '1'), ROLL], [insert(table, '2')]]);
  expect(await rig.sql('SELECT id FROM @.t ORDER BY id')).toEqual([['1'], ['2']]);
  expect(await it.bucket.keys('')).toEqual(['cdc', 'cdc/DB', `cdc/DB/${rig.name}`]);
});

test('a shared access signature serves as the credential', async () => {
  await using it = await staged(azure);
  const search = await signatureFor(it.bucket.url);
  await using rig = new Rig(it.properties.replace(/accountKey=.*/, `sasToken=${search}`));
  await rig.run([[insert(rig.table('t', { id: INT }), '1')]]);
  expect(await rig.sql('SELECT id FROM @.t')).toEqual([['1']]);
});

test('with no credentials in the file, the default chain supplies a token', async () => {
  await using it = await staged(azure);
  using folder = new Folder();
  // Azurite would want a real token, so the relay swaps ours for a signature.
  await using relay = await Relay.start(azure.endpoint);
  const signature = (await signatureFor(it.bucket.url)).slice(1);
  relay.handle = async ({ headers: { authorization, ...headers }, path, ...rest }, pass) =>
    authorization === 'Bearer from-the-cli'
      ? pass({ ...rest, headers, path: `${path}${path.includes('?') ? '&' : '?'}${signature}` })
      : { status: 403 };
  // The SDK sends a token over TLS only.
  const pem = folder.path('tls.pem');
  const certificate = '-x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1'.split(' ');
  execFileSync('openssl', ['req', ...certificate, '-keyout', pem, '-out', pem], { stdio: 'ignore' });
  const front = createServer({ key: readFileSync(pem), cert: readFileSync(pem) }, (socket) => {
    pipeline(socket, connect(relay.port, '127.0.0.1'), socket, () => {});
  });
  await once(front.listen(0, '127.0.0.1').unref(), 'listening');
  const endpoint = `https://127.0.0.1:${(front.address() as AddressInfo).port}`;
  // The chain is narrowed to its one link that asks no server.
  const token = JSON.stringify({ accessToken: 'from-the-cli', expires_on: 4102444800 });
  chmodSync(folder.write('bin/az', `#!/bin/sh\necho '${token}'\n`), 0o755);
  const env = { AZURE_TOKEN_CREDENTIALS: 'AzureCliCredential', PATH: folder.path('bin'), NODE_EXTRA_CA_CERTS: pem };

  const properties = it.properties.replace(azure.endpoint, endpoint).replace(/.*accountKey.*/, '');
  const config = folder.write('a.properties', `firn.source=trail\nfirn.source.path=.\n${properties}`);
  const { stdout } = await firn(['check', '-c', config], { env });
  front.close();
  expect(stdout).toMatch(/^ok +stage: firn can write, list and remove files in azure:/m);
});

test('a wrong account key is refused', async () => {
  await using it = await relayed(azure, (properties) => properties.replace(AZURE_KEY, 'd3Jvbmcga2V5'));
  await expect(it.put('a/1.avro', 'rows')).rejects.toMatchObject({ code: 'STAGE_ACCESS_DENIED' });
});

test('an encryption scope is named on every write', async () => {
  await using it = await relayed(azure, (properties) => `${properties}gg.eventhandler.abs.encryptionScope=cdc`);
  // Azurite has no scopes.
  it.relay.handle = async () => ({ status: 201 });
  await it.put('a/1.avro', 'rows');
  expect(it.relay.seen.map(({ headers }) => headers['x-ms-encryption-scope'])).toEqual(['cdc', 'cdc']);
});
