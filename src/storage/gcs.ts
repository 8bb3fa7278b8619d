import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { addAbortSignal, Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { Storage as Client, type File, type StorageOptions } from '@google-cloud/storage';
import type { GcsSettings } from './bucket-settings.ts';
import { type ObjectStore, PART_BYTES } from './object-store.ts';

const NO_CREDENTIALS =
  /default credentials|invalid_grant|invalid_client|GOOGLE_APPLICATION_CREDENTIALS|DECODER routines/;
const DAMAGED = /doesn't match calculated|did not match/;

/** Google Cloud Storage. It discards an unfinished upload by itself. */
export function gcsStore(settings: GcsSettings): ObjectStore {
  const { serviceAccount, credentialsFile, accessToken } = settings;
  const client = new Client({
    apiEndpoint: settings.endpoint,
    useAuthWithCustomEndpoint: true,
    // Calls on objects need no project, but without one the SDK goes looking for it.
    projectId: settings.project ?? 'unused',
    authClient: accessToken === undefined ? undefined : tokenClient(accessToken),
    keyFilename: credentialsFile,
    credentials: serviceAccount && { client_email: serviceAccount.email, private_key: serviceAccount.privateKey },
  });
  const bucket = client.bucket(settings.bucket);

  /**
   * The SDK ignores `useAuthWithCustomEndpoint` in a resumable upload, and would send it unsigned. Without credentials
   * it stays unsigned, as the SDK's other requests do, and the service decides.
   */
  async function signRequests(file: File): Promise<void> {
    const signed = await client.authClient.getRequestHeaders().catch(() => ({}));
    file.interceptors.push({
      request: (options) => ({ uri: '', ...options, headers: { ...options.headers, ...signed } }),
    });
  }

  return {
    url: `gcs://${settings.bucket}/`,

    get: async (key, signal) => addAbortSignal(signal, bucket.file(key).createReadStream()),

    async put(key, content, signal) {
      const isFile = typeof content === 'string';
      const inParts = (isFile ? (await stat(content)).size : content.length) > PART_BYTES;
      const file = bucket.file(key, { kmsKeyName: settings.kmsKey });
      if (inParts && settings.endpoint) await signRequests(file);
      const upload = file.createWriteStream({
        resumable: inParts,
        chunkSize: inParts ? PART_BYTES : undefined,
        validation: 'crc32c',
        contentType: key.endsWith('.avro') ? 'application/avro' : 'application/octet-stream',
      });
      await pipeline(isFile ? createReadStream(content) : Readable.from(content), upload, { signal });
    },

    async list(prefix) {
      const [files] = await bucket.getFiles({ prefix });
      return files.map(({ name, metadata }) => ({ key: name, modifiedAt: Date.parse(metadata.updated ?? '') }));
    },

    async remove(key) {
      await bucket.file(key).delete({ ignoreNotFound: true });
    },

    statusOf(error) {
      const { message, code, status, path } = error as Error & { code?: unknown; status?: number; path?: string };
      if (NO_CREDENTIALS.test(message) || (path !== undefined && path === credentialsFile)) return 401;
      if (DAMAGED.test(message)) return undefined;
      return typeof code === 'number' ? code : status;
    },
  };
}

/**
 * Signs requests with a given token, so that the SDK looks for no credentials of its own. The class must come from the
 * SDK's own copy of google-auth-library: the SDK does not work with the newer one that other packages install.
 */
function tokenClient(accessToken: string): StorageOptions['authClient'] {
  const sdk = createRequire(import.meta.url).resolve('@google-cloud/storage');
  const { OAuth2Client }: { OAuth2Client: new (options: object) => StorageOptions['authClient'] } =
    createRequire(sdk)('google-auth-library');
  return new OAuth2Client({ credentials: { access_token: accessToken } });
}
