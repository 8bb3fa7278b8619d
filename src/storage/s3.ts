import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import type { Agent as HttpAgent } from 'node:http';
import type { Agent as HttpsAgent } from 'node:https';
import type { Readable } from 'node:stream';
import {
  AbortMultipartUploadCommand,
  DeleteObjectCommand,
  GetObjectCommand,
  ListMultipartUploadsCommand,
  type ListMultipartUploadsCommandInput,
  type ListMultipartUploadsCommandOutput,
  paginateListObjectsV2,
  S3Client,
  S3ServiceException,
} from '@aws-sdk/client-s3';
import { Upload } from '@aws-sdk/lib-storage';
import { HttpsProxyAgent } from 'https-proxy-agent';
import type { S3Settings } from './bucket-settings.ts';
import { type ObjectStore, PART_BYTES, PARTS_AT_ONCE, type StoredFile } from './object-store.ts';

/** An upload was slow, or damaged on its way. S3 gives these errors a status that otherwise means "do not retry". */
const TRANSIENT = /Digest|Mismatch|^(IncompleteBody|RequestTimeout|NoSuchUpload|InvalidPart)$/;
const BAD_CREDENTIALS = /^(CredentialsProviderError|ExpiredToken|InvalidToken)$/;

export interface HttpAgents {
  readonly httpAgent: HttpAgent;
  readonly httpsAgent: HttpsAgent;
}

/** S3, or a service like it. Unless there is a proxy, it uses the connections of `shared` if that is given. */
export function s3Store(settings: S3Settings, shared?: HttpAgents): ObjectStore {
  const { bucket: Bucket, region, endpoint, keys, proxy } = settings;
  // The SDK would print its notice about Node versions into the JSON log.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
  const agent = proxy === undefined ? undefined : new HttpsProxyAgent(proxy, { keepAlive: true });
  const client = new S3Client({
    // Any region leads to the bucket's own, by a redirect.
    region: region ?? process.env.AWS_REGION ?? process.env.AWS_DEFAULT_REGION ?? 'us-east-1',
    followRegionRedirects: true,
    endpoint,
    forcePathStyle: settings.pathStyle,
    credentials: keys && { ...keys },
    requestHandler: agent ? { httpAgent: agent, httpsAgent: agent } : { ...shared },
  });
  // Some S3-compatible services store a part without looking at its CRC, but all of them check an MD5.
  client.middlewareStack.add(
    (next) => (args) => {
      const { body, headers } = args.request as { body: unknown; headers: Record<string, string> };
      if (body instanceof Uint8Array) headers['content-md5'] = createHash('md5').update(body).digest('base64');
      return next(args);
    },
    { step: 'build' },
  );

  return {
    url: `${schemeOf(region)}://${Bucket}/`,

    async get(Key, abortSignal) {
      return (await client.send(new GetObjectCommand({ Bucket, Key }), { abortSignal })).Body as Readable;
    },

    async put(Key, content, signal) {
      const file = typeof content === 'string' ? createReadStream(content) : undefined;
      const encryption = { ServerSideEncryption: settings.encryption, SSEKMSKeyId: settings.kmsKey };
      const upload = new Upload({
        client,
        params: { Bucket, Key, Body: file ?? content, ChecksumAlgorithm: 'CRC32', ...encryption },
        partSize: PART_BYTES,
        queueSize: PARTS_AT_ONCE,
      });
      signal.addEventListener('abort', () => void upload.abort());
      await upload.done().finally(() => file?.destroy());
    },

    async list(Prefix, abortSignal) {
      const files: StoredFile[] = [];
      for await (const page of paginateListObjectsV2({ client }, { Bucket, Prefix }, { abortSignal })) {
        for (const { Key = '', LastModified } of page.Contents ?? [])
          files.push({ key: Key, modifiedAt: Number(LastModified) });
      }
      return files;
    },

    // There is no bulk removal, since S3-compatible services disagree on the checksum that it needs.
    async remove(Key, abortSignal) {
      await client.send(new DeleteObjectCommand({ Bucket, Key }), { abortSignal });
    },

    async abandonUploads(Prefix, test, abortSignal) {
      let request: ListMultipartUploadsCommandInput | undefined = { Bucket, Prefix };
      while (request) {
        const page: ListMultipartUploadsCommandOutput = await client.send(new ListMultipartUploadsCommand(request), {
          abortSignal,
        });
        for (const { Key = '', UploadId } of page.Uploads ?? []) {
          if (!test(Key)) continue;
          await client
            .send(new AbortMultipartUploadCommand({ Bucket, Key, UploadId }), { abortSignal })
            .catch((error) => (error.name === 'NoSuchUpload' ? undefined : Promise.reject(error)));
        }
        const next = { KeyMarker: page.NextKeyMarker, UploadIdMarker: page.NextUploadIdMarker };
        request = page.IsTruncated ? { Bucket, Prefix, ...next } : undefined;
      }
    },

    statusOf(error) {
      const { name } = error as Error;
      if (BAD_CREDENTIALS.test(name)) return 401;
      return error instanceof S3ServiceException && !TRANSIENT.test(name) ? error.$metadata.httpStatusCode : undefined;
    },

    close: () => client.destroy(),
  };
}

function schemeOf(region = ''): string {
  if (region.startsWith('us-gov-')) return 's3gov';
  return region.startsWith('cn-') ? 's3china' : 's3';
}
