import { createHash } from 'node:crypto';
import { open } from 'node:fs/promises';
import { ContainerClient, StorageSharedKeyCredential } from '@azure/storage-blob';
import { mapConcurrent } from '../core/concurrency.ts';
import { messageOf } from '../core/error.ts';
import type { AzureSettings, StoredFile } from '../targets/snowflake/stage/stage.ts';
import { PART_BYTES, PARTS_AT_ONCE, type Storage } from './transfer.ts';

const PASSING = /MD5|InvalidBlockList|InvalidBlobOrBlock/i;
const REMOVALS_AT_ONCE = 16;

/**
 * Blob Storage and ADLS Gen2 alike, through the Blob service, which is also how Snowflake reads both. Azure discards
 * the blocks of an unfinished upload by itself.
 */
export async function azureStorage(settings: AzureSettings): Promise<Storage> {
  const { account, bucket, endpoint, encryptionScope } = settings;
  const container = await containerOf(settings);
  const { hostname } = new URL(endpoint);

  return {
    url: `azure://${/^\w+\.blob\.core\./.test(hostname) ? hostname : `${account}.blob.core.windows.net`}/${bucket}/`,

    // The SDK's own uploadFile sends no checksums.
    async put(key, file, abortSignal) {
      const blob = container.getBlockBlobClient(key);
      const options = { abortSignal, encryptionScope };
      const handle = await open(file);
      try {
        const { size } = await handle.stat();
        const parts = Array.from({ length: Math.ceil(size / PART_BYTES) }, (_, index) => ({
          id: Buffer.from(String(index).padStart(6, '0')).toString('base64'),
          start: index * PART_BYTES,
        }));
        await mapConcurrent(parts, PARTS_AT_ONCE, async ({ id, start }) => {
          const bytes = Buffer.allocUnsafe(Math.min(PART_BYTES, size - start));
          const { bytesRead } = await handle.read(bytes, 0, bytes.length, start);
          if (bytesRead !== bytes.length) throw new Error(`${file} ended early`);
          const transactionalContentMD5 = createHash('md5').update(bytes).digest();
          await blob.stageBlock(id, bytes, bytes.length, { ...options, transactionalContentMD5 });
        });
        await blob.commitBlockList(
          parts.map(({ id }) => id),
          options,
        );
      } finally {
        await handle.close();
      }
    },

    async list(prefix, abortSignal) {
      const files: StoredFile[] = [];
      for await (const blob of container.listBlobsFlat({ prefix, includeMetadata: true, abortSignal })) {
        if (blob.metadata?.hdi_isfolder !== 'true')
          files.push({ key: blob.name, modifiedAt: Number(blob.properties.lastModified) });
      }
      return files;
    },

    async remove(keys, abortSignal) {
      const remove = (key: string) => container.getBlobClient(key).deleteIfExists({ abortSignal });
      await mapConcurrent(keys, REMOVALS_AT_ONCE, remove);
      // With a hierarchical namespace, a folder is an object of its own, and outlives its files.
      const folders = new Set(keys.flatMap((key) => /^(.+)\/[^/]*$/.exec(key)?.[1] ?? []));
      // Azure refuses to remove a folder that still holds a file.
      await mapConcurrent([...folders], REMOVALS_AT_ONCE, (folder) =>
        remove(folder).catch((error) => (error.statusCode === 409 ? undefined : Promise.reject(error))),
      );
    },

    statusOf(error) {
      const { name, code = '', statusCode } = error as Error & { code?: string; statusCode?: number };
      if (/Authentication|CredentialUnavailable/.test(name)) return 401;
      return PASSING.test(`${code} ${messageOf(error)}`) ? undefined : statusCode;
    },
  };
}

async function containerOf({ account, bucket, endpoint, credential }: AzureSettings): Promise<ContainerClient> {
  const url = `${endpoint}/${bucket}`;
  // The loop retries too, so the SDK's own four tries over minutes would only hide an outage.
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
