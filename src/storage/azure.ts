import { createHash } from 'node:crypto';
import { open } from 'node:fs/promises';
import type { Readable } from 'node:stream';
import { type BlockBlobClient, ContainerClient, StorageSharedKeyCredential } from '@azure/storage-blob';
import pMap from 'p-map';
import { messageOf } from '../core/error.ts';
import type { AzureSettings } from './bucket-settings.ts';
import { type ObjectStore, PART_BYTES, PARTS_AT_ONCE, type StoredFile } from './object-store.ts';

/** An upload was damaged on its way. Azure gives these errors a status that otherwise means "do not retry". */
const TRANSIENT = /MD5|InvalidBlockList|InvalidBlobOrBlock/i;

interface UploadOptions {
  readonly abortSignal: AbortSignal;
  readonly encryptionScope: string | undefined;
}

/**
 * Blob Storage and ADLS Gen2 alike, through the Blob service, which is also how Snowflake reads both. Azure discards
 * the blocks of an unfinished upload by itself.
 */
export async function azureStore(settings: AzureSettings): Promise<ObjectStore> {
  const { account, bucket, endpoint, encryptionScope } = settings;
  const container = await containerOf(settings);
  const { hostname } = new URL(endpoint);

  return {
    url: `azure://${/^\w+\.blob\.core\./.test(hostname) ? hostname : `${account}.blob.core.windows.net`}/${bucket}/`,

    async get(key, abortSignal) {
      const response = await container.getBlobClient(key).download(0, undefined, { abortSignal });
      return response.readableStreamBody as Readable;
    },

    async put(key, content, abortSignal) {
      const blob = container.getBlockBlobClient(key);
      const options = { abortSignal, encryptionScope };
      await (typeof content === 'string' ? uploadFile(blob, content, options) : blob.uploadData(content, options));
    },

    async list(prefix, abortSignal) {
      const files: StoredFile[] = [];
      for await (const blob of container.listBlobsFlat({ prefix, includeMetadata: true, abortSignal })) {
        if (blob.metadata?.hdi_isfolder !== 'true')
          files.push({ key: blob.name, modifiedAt: Number(blob.properties.lastModified) });
      }
      return files;
    },

    async remove(key, abortSignal) {
      await container.getBlobClient(key).deleteIfExists({ abortSignal });
    },

    // With a hierarchical namespace, a folder is an object of its own. Azure answers 409 while it still holds a file.
    async removeFolder(folder, abortSignal) {
      await container
        .getBlobClient(folder)
        .deleteIfExists({ abortSignal })
        .catch((error) => (error.statusCode === 409 ? undefined : Promise.reject(error)));
    },

    statusOf(error) {
      const { name, code = '', statusCode } = error as Error & { code?: string; statusCode?: number };
      if (/Authentication|CredentialUnavailable/.test(name)) return 401;
      return TRANSIENT.test(`${code} ${messageOf(error)}`) ? undefined : statusCode;
    },
  };
}

/** Uploads a file in blocks, each with its MD5. The SDK's own `uploadFile` sends no checksums. */
async function uploadFile(blob: BlockBlobClient, file: string, options: UploadOptions): Promise<void> {
  const handle = await open(file);
  try {
    const { size } = await handle.stat();
    const stageBlock = async (index: number): Promise<string> => {
      const id = Buffer.from(String(index).padStart(6, '0')).toString('base64');
      const start = index * PART_BYTES;
      const bytes = Buffer.allocUnsafe(Math.min(PART_BYTES, size - start));
      const { bytesRead } = await handle.read(bytes, 0, bytes.length, start);
      if (bytesRead !== bytes.length) throw new Error(`${file} ended early`);
      const transactionalContentMD5 = createHash('md5').update(bytes).digest();
      await blob.stageBlock(id, bytes, bytes.length, { ...options, transactionalContentMD5 });
      return id;
    };
    const indexes = Array(Math.ceil(size / PART_BYTES)).keys();
    await blob.commitBlockList(await pMap(indexes, stageBlock, { concurrency: PARTS_AT_ONCE }), options);
  } finally {
    await handle.close();
  }
}

async function containerOf({ account, bucket, endpoint, credential }: AzureSettings): Promise<ContainerClient> {
  const url = `${endpoint}/${bucket}`;
  // The pipeline retries too, so the SDK's own four tries over minutes would only hide an outage.
  const options = { retryOptions: { maxTries: 3, retryDelayInMs: 500 } };
  if (credential.kind === 'sas') return new ContainerClient(`${url}?${credential.secret}`, undefined, options);
  if (credential.kind === 'key')
    return new ContainerClient(url, new StorageSharedKeyCredential(account, credential.secret), options);
  const { ClientSecretCredential, DefaultAzureCredential } = await import('@azure/identity');
  const identity =
    credential.kind === 'client'
      ? new ClientSecretCredential(credential.tenant, credential.client, credential.secret)
      : new DefaultAzureCredential();
  return new ContainerClient(url, identity, options);
}
