import { type Cloud, startServer, type TestBucket } from './cloud.ts';
import { Folder } from './folder.ts';
import { freePort } from './postgres.ts';
import { installPython, PYTHON } from './python.ts';
import { Relay } from './relay.ts';

export const GCS_TOKEN = 'firn-test-access-token';

/**
 * Google Cloud Storage on gcp-storage-emulator, on loopback. `credentialsFile` is an external account, the only
 * kind that names its token service, so that the SDK asks loopback for a token and not Google.
 */
export async function startGcs(): Promise<Cloud & { credentialsFile: string }> {
  const packages = await installPython(['gcp-storage-emulator==2026.7.19']);
  const [folder, port] = [new Folder(), await freePort()];
  const endpoint = `http://127.0.0.1:${port}`;
  const tokens = await Relay.start(endpoint);
  tokens.handle = async () => ({
    status: 200,
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({ access_token: GCS_TOKEN, token_type: 'Bearer', expires_in: 3600 }),
  });
  const credentialsFile = folder.write(
    'credentials.json',
    JSON.stringify({
      type: 'external_account',
      audience: 'firn-test',
      subject_token_type: 'urn:ietf:params:oauth:token-type:jwt',
      token_url: `${tokens.url}/token`,
      credential_source: { file: folder.write('subject', 'dummy') },
    }),
  );
  let buckets = 0;

  async function ask(path: string, body?: string, type = 'text/plain'): Promise<Response> {
    const response = await fetch(
      endpoint + path,
      body === undefined ? {} : { method: 'POST', body, headers: { 'content-type': type } },
    );
    if (!response.ok) throw new Error(`${path}: HTTP ${response.status}`);
    return response;
  }

  async function bucket(): Promise<TestBucket> {
    const name = `bucket${++buckets}`;
    await ask('/storage/v1/b?project=test', JSON.stringify({ name }), 'application/json');
    const settings = { url: endpoint, bucketMappingTemplate: name, projectId: 'test', credentialsFile };
    const lines = Object.entries(settings).map(([key, value]) => `gg.eventhandler.gcs.${key}=${value}\n`);
    return {
      url: `gcs://${name}/`,
      properties: `gg.stage=gcs\n${lines.join('')}`,
      async keys(prefix) {
        const listing = await (await ask(`/storage/v1/b/${name}/o?prefix=${encodeURIComponent(prefix)}`)).json();
        return ((listing as { items?: { name: string }[] }).items ?? []).map((item) => item.name).sort();
      },
      read: async (key) =>
        Buffer.from(await (await ask(`/storage/v1/b/${name}/o/${encodeURIComponent(key)}?alt=media`)).arrayBuffer()),
      write: async (key, content) =>
        void (await ask(`/upload/storage/v1/b/${name}/o?uploadType=media&name=${encodeURIComponent(key)}`, content)),
    };
  }

  const stop = await startServer(
    PYTHON,
    [
      '-S',
      '-m',
      'gcp_storage_emulator',
      'start',
      '--host',
      '127.0.0.1',
      '--port',
      String(port),
      '--in-memory',
      '--quiet',
    ],
    { cwd: folder.root, env: { ...process.env, PYTHONPATH: packages } },
    bucket,
  );
  return {
    kind: 'gcs',
    endpoint,
    credentialsFile,
    bucket,
    async [Symbol.asyncDispose]() {
      await stop();
      await tokens[Symbol.asyncDispose]();
      folder[Symbol.dispose]();
    },
  };
}
