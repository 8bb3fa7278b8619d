import { Agent as HttpAgent } from 'node:http';
import { Agent as HttpsAgent } from 'node:https';
import type { BucketSettings } from './bucket-settings.ts';
import type { ObjectStore } from './object-store.ts';
import type { HttpAgents } from './s3.ts';

const MAX_POOLED = 64;

/** Loads only the SDK that is needed, since each takes long to load. */
export async function openObjectStore(settings: BucketSettings, agents?: HttpAgents): Promise<ObjectStore> {
  switch (settings.kind) {
    case 's3':
      return (await import('./s3.ts')).s3Store(settings, agents);
    case 'abs':
      return (await import('./azure.ts')).azureStore(settings);
    case 'gcs':
      return (await import('./gcs.ts')).gcsStore(settings);
  }
}

/**
 * Reuses stores for a caller whose credentials keep changing, as those from an Iceberg catalog do. Its S3 stores share
 * their connections, so a store that leaves the pool needs no closing. Idle connections do not keep the process alive.
 */
export class ObjectStorePool {
  readonly #stores = new Map<string, ObjectStore>();
  readonly #agents: HttpAgents = {
    httpAgent: new HttpAgent({ keepAlive: true }),
    httpsAgent: new HttpsAgent({ keepAlive: true }),
  };

  async get(settings: BucketSettings): Promise<ObjectStore> {
    const id = JSON.stringify(settings);
    const store = this.#stores.get(id) ?? (await openObjectStore(settings, this.#agents));
    if (this.#stores.size >= MAX_POOLED) this.#stores.clear();
    this.#stores.set(id, store);
    return store;
  }
}
