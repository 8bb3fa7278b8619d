import { createReadStream } from 'node:fs';
import { Agent as HttpAgent } from 'node:http';
import { Agent as HttpsAgent } from 'node:https';
import type { Readable } from 'node:stream';
import { DeleteObjectCommand, GetObjectCommand, S3Client, S3ServiceException } from '@aws-sdk/client-s3';
import { Upload } from '@aws-sdk/lib-storage';
import type { CatalogProperties } from './settings.ts';
import type { Store } from './storage.ts';

const KEPT_CLIENTS = 64;
/** A catalog may give new credentials with every answer. Their clients share connections. */
const requestHandler = {
  httpAgent: new HttpAgent({ keepAlive: true }),
  httpsAgent: new HttpsAgent({ keepAlive: true }),
};
const clients = new Map<string, S3Client>();

function clientOf(properties: CatalogProperties): S3Client {
  const { 's3.endpoint': endpoint, 's3.access-key-id': accessKeyId, 's3.secret-access-key': secret } = properties;
  const { AWS_REGION, AWS_DEFAULT_REGION } = process.env;
  const options = {
    region: properties['s3.region'] ?? properties['client.region'] ?? AWS_REGION ?? AWS_DEFAULT_REGION ?? 'us-east-1',
    endpoint,
    forcePathStyle: (properties['s3.path-style-access'] ?? String(!!endpoint)).toLowerCase() === 'true',
    credentials:
      accessKeyId && secret
        ? { accessKeyId, secretAccessKey: secret, sessionToken: properties['s3.session-token'] }
        : undefined,
  };
  const name = JSON.stringify(options);
  // The SDK would print its notice about Node versions into the JSON log.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
  const client = clients.get(name) ?? new S3Client({ ...options, followRegionRedirects: true, requestHandler });
  if (clients.size >= KEPT_CLIENTS) clients.clear();
  clients.set(name, client);
  return client;
}

function objectOf(uri: string): { Bucket: string; Key: string } {
  const [, , Bucket = '', ...key] = uri.split('/');
  return { Bucket, Key: key.join('/') };
}

export function s3Store(properties: CatalogProperties): Store {
  const client = clientOf(properties);
  return {
    async get(uri, abortSignal) {
      return (await client.send(new GetObjectCommand(objectOf(uri)), { abortSignal })).Body as Readable;
    },
    async put(uri, content, signal) {
      const stream = typeof content === 'string' ? createReadStream(content) : undefined;
      const params = { ...objectOf(uri), Body: stream ?? content, ChecksumAlgorithm: 'CRC32' as const };
      const upload = new Upload({ client, params, partSize: 8 * 2 ** 20, queueSize: 2 });
      const abort = () => void upload.abort();
      signal.addEventListener('abort', abort);
      await upload.done().finally(() => {
        signal.removeEventListener('abort', abort);
        stream?.destroy();
      });
    },
    remove: (uri, abortSignal) => client.send(new DeleteObjectCommand(objectOf(uri)), { abortSignal }),
    statusOf(error) {
      const { name } = error as Error;
      if (/^(CredentialsProviderError|ExpiredToken|InvalidToken)$/.test(name)) return 401;
      // S3 answers 400 to an upload that was slow, or damaged on its way.
      const passes = /Digest|Mismatch|^IncompleteBody$|^RequestTimeout$/.test(name);
      return error instanceof S3ServiceException && !passes ? (error.$metadata.httpStatusCode ?? 0) : 0;
    },
  };
}
