import { Bucket } from './bucket.ts';
import type { ObjectStore } from './object-store.ts';

export type Storage = ObjectStore;

export const guarded = (store: ObjectStore, timeout: number): Bucket => new Bucket(store, timeout);
