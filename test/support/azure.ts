import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { BlobServiceClient, StorageSharedKeyCredential } from '@azure/storage-blob';
import { type Cloud, startServer, type TestBucket } from './cloud.ts';
import { Folder } from './folder.ts';
import { freePort } from './postgres.ts';
import type { Relay } from './relay.ts';
import { requirePrograms } from './tools.ts';

const AZURITE = 'azurite@3.35.0';
const HOME = fileURLToPath(new URL(`../../node_modules/.cache/firn-test/${AZURITE}`, import.meta.url));
const INSTALL =
  '[ -e .installed ] || { npm install --prefix . --ignore-scripts --no-audit --no-fund "$1" && touch .installed; }';
export const AZURE_ACCOUNT = 'firntest';
export const AZURE_KEY = Buffer.from('not a real account key').toString('base64');

/** Blob Storage on Azurite, on loopback. It is installed on first use, being too large for a dependency. */
export async function startAzure(): Promise<Cloud & { client: BlobServiceClient }> {
  requirePrograms('npm', 'flock');
  mkdirSync(HOME, { recursive: true });
  execFileSync('flock', ['.', 'sh', '-c', INSTALL, 'install', AZURITE], { cwd: HOME });
  const [folder, port] = [new Folder(), await freePort()];
  const endpoint = `http://127.0.0.1:${port}`;
  const credential = new StorageSharedKeyCredential(AZURE_ACCOUNT, AZURE_KEY);
  const client = new BlobServiceClient(`${endpoint}/${AZURE_ACCOUNT}`, credential, { retryOptions: { maxTries: 1 } });
  let buckets = 0;

  async function bucket(): Promise<TestBucket> {
    const name = `bucket${++buckets}`;
    const { containerClient: container } = await client.createContainer(name);
    const settings = {
      endpoint: client.url,
      bucketMappingTemplate: name,
      accountName: AZURE_ACCOUNT,
      accountKey: AZURE_KEY,
    };
    const lines = Object.entries(settings).map(([key, value]) => `gg.eventhandler.abs.${key}=${value}\n`);
    return {
      url: `azure://${AZURE_ACCOUNT}.blob.core.windows.net/${name}/`,
      properties: `gg.stage=abs\n${lines.join('')}`,
      async keys(prefix) {
        const keys: string[] = [];
        for await (const blob of container.listBlobsFlat({ prefix })) keys.push(blob.name);
        return keys.sort();
      },
      read: (key) => container.getBlobClient(key).downloadToBuffer(),
      write: async (key, content) => void (await container.uploadBlockBlob(key, content, content.length)),
    };
  }

  const stop = await startServer(
    process.execPath,
    [
      join(HOME, 'node_modules/.bin/azurite-blob'),
      ...['--disableTelemetry', '--blobHost', '127.0.0.1', '--blobPort', String(port)],
      ...['--location', folder.root, '--silent', '--skipApiVersionCheck'],
    ],
    { cwd: folder.root, env: { ...process.env, AZURITE_ACCOUNTS: `${AZURE_ACCOUNT}:${AZURE_KEY}` } },
    bucket,
  );
  return {
    kind: 'abs',
    endpoint,
    client,
    bucket,
    async [Symbol.asyncDispose]() {
      await stop();
      folder[Symbol.dispose]();
    },
  };
}

/**
 * Adds what Azurite lacks of ADLS Gen2: a blob's folders come to exist as blobs of their own, marked `hdi_isfolder`,
 * which stay when they are empty and cannot be deleted before.
 */
export function addHierarchicalNamespace(relay: Relay, client: BlobServiceClient): void {
  relay.handle = async (request, pass) => {
    const url = new URL(request.path, relay.url);
    const [, , name = '', ...parts] = decodeURIComponent(url.pathname).split('/');
    const container = client.getContainerClient(name);
    if (request.method === 'DELETE' && !(await container.listBlobsFlat({ prefix: `${parts.join('/')}/` }).next()).done)
      return { status: 409, headers: { 'x-ms-error-code': 'DirectoryIsNotEmpty' } };
    const answer = await pass(request);
    for (let depth = 1; url.searchParams.get('comp') === 'blocklist' && depth < parts.length; depth++)
      await container.uploadBlockBlob(parts.slice(0, depth).join('/'), '', 0, { metadata: { hdi_isfolder: 'true' } });
    return answer;
  };
}
