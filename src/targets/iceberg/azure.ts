import type { Readable } from 'node:stream';
import { BlockBlobClient } from '@azure/storage-blob';
import type { CatalogProperties } from './settings.ts';
import type { Store } from './storage.ts';

/** Through the Blob service, which also serves ADLS Gen2, with the signature that the catalog has handed out. */
export function azureStore(properties: CatalogProperties): Store {
  function blobOf(uri: string): BlockBlobClient {
    const [, container = '', host = '', key = ''] = /^\w+:\/\/([^@/]+)@([^/]+)\/(.*)$/.exec(uri) ?? [];
    // Catalogs name the account in either way.
    const setting = (name: string) => properties[`${name}.${host}`] ?? properties[`${name}.${host.split('.')[0]}`];
    const signature = setting('adls.sas-token');
    if (!signature) throw Object.assign(new Error('the catalog gave no credentials for it'), { statusCode: 401 });
    const endpoint = setting('adls.connection-string') ?? `https://${host.replace('.dfs.', '.blob.')}`;
    const path = [container, ...key.split('/')].map(encodeURIComponent).join('/');
    const options = { retryOptions: { maxTries: 3, retryDelayInMs: 500 } };
    return new BlockBlobClient(`${endpoint.replace(/\/$/, '')}/${path}?${signature}`, undefined, options);
  }

  return {
    get: async (uri, abortSignal) =>
      (await blobOf(uri).download(0, undefined, { abortSignal })).readableStreamBody as Readable,
    put: async (uri, content, abortSignal) =>
      typeof content === 'string'
        ? blobOf(uri).uploadFile(content, { abortSignal })
        : blobOf(uri).uploadData(content, { abortSignal }),
    remove: async (uri, abortSignal) => blobOf(uri).deleteIfExists({ abortSignal }),
    statusOf: (error) => (error as { statusCode?: number }).statusCode ?? 0,
  };
}
