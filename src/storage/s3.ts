import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import {
  AbortMultipartUploadCommand,
  DeleteObjectCommand,
  ListMultipartUploadsCommand,
  type ListMultipartUploadsCommandInput,
  type ListMultipartUploadsCommandOutput,
  paginateListObjectsV2,
  S3Client,
  S3ServiceException,
} from '@aws-sdk/client-s3';
import { Upload } from '@aws-sdk/lib-storage';
import { HttpsProxyAgent } from 'https-proxy-agent';
import { mapConcurrent } from '../core/concurrency.ts';
import type { S3Settings, StoredFile } from '../targets/snowflake/stage/stage.ts';
import { PART_BYTES, PARTS_AT_ONCE, type Storage } from './transfer.ts';

/** S3 gives these a status that would otherwise mean "do not try again". */
const PASSING = /^(BadDigest|IncompleteBody|RequestTimeout|NoSuchUpload|InvalidPart|XAmzContentSHA256Mismatch)$/;
const REMOVALS_AT_ONCE = 16;

export function s3Storage(settings: S3Settings): Storage {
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
    requestHandler: { httpAgent: agent, httpsAgent: agent },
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

    async put(Key, file, signal) {
      const Body = createReadStream(file);
      const encryption = { ServerSideEncryption: settings.encryption, SSEKMSKeyId: settings.kmsKey };
      const upload = new Upload({
        client,
        params: { Bucket, Key, Body, ChecksumAlgorithm: 'CRC32', ...encryption },
        partSize: PART_BYTES,
        queueSize: PARTS_AT_ONCE,
      });
      signal.addEventListener('abort', () => void upload.abort());
      await upload.done().finally(() => Body.destroy());
    },

    async list(Prefix, abortSignal) {
      const files: StoredFile[] = [];
      for await (const page of paginateListObjectsV2({ client }, { Bucket, Prefix }, { abortSignal })) {
        for (const { Key = '', LastModified } of page.Contents ?? [])
          files.push({ key: Key, modifiedAt: Number(LastModified) });
      }
      return files;
    },

    // One by one, since S3-compatible services disagree on the checksum that a bulk delete needs.
    async remove(keys, abortSignal) {
      await mapConcurrent(keys, REMOVALS_AT_ONCE, (Key) =>
        client.send(new DeleteObjectCommand({ Bucket, Key }), { abortSignal }),
      );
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
      if (name === 'CredentialsProviderError' || name === 'ExpiredToken') return 401;
      return error instanceof S3ServiceException && !PASSING.test(name) ? error.$metadata.httpStatusCode : undefined;
    },

    close: () => client.destroy(),
  };
}

function schemeOf(region = ''): string {
  if (region.startsWith('us-gov-')) return 's3gov';
  return region.startsWith('cn-') ? 's3china' : 's3';
}
