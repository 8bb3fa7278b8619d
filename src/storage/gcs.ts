import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';
import { Storage as Client } from '@google-cloud/storage';
import { mapConcurrent } from '../core/concurrency.ts';
import type { GcsSettings } from '../targets/snowflake/stage/stage.ts';
import { PART_BYTES, type Storage } from './transfer.ts';

const NO_CREDENTIALS =
  /default credentials|invalid_grant|invalid_client|GOOGLE_APPLICATION_CREDENTIALS|DECODER routines/;
const DAMAGED = /doesn't match calculated|did not match/;
const REMOVALS_AT_ONCE = 16;

/** Google Cloud Storage. It discards an unfinished upload by itself. */
export function gcsStorage(settings: GcsSettings): Storage {
  const { serviceAccount, credentialsFile } = settings;
  const bucket = new Client({
    apiEndpoint: settings.endpoint,
    useAuthWithCustomEndpoint: true,
    // Calls on objects need no project, but without one the SDK goes looking for it.
    projectId: settings.project ?? 'unused',
    keyFilename: credentialsFile,
    credentials: serviceAccount && { client_email: serviceAccount.email, private_key: serviceAccount.privateKey },
  }).bucket(settings.bucket);

  return {
    url: `gcs://${settings.bucket}/`,

    async put(key, file, signal) {
      const inParts = (await stat(file)).size > PART_BYTES;
      const upload = bucket.file(key, { kmsKeyName: settings.kmsKey }).createWriteStream({
        resumable: inParts,
        chunkSize: inParts ? PART_BYTES : undefined,
        validation: 'crc32c',
        contentType: 'application/avro',
      });
      await pipeline(createReadStream(file), upload, { signal });
    },

    async list(prefix) {
      const [files] = await bucket.getFiles({ prefix });
      return files.map(({ name, metadata }) => ({ key: name, modifiedAt: Date.parse(metadata.updated ?? '') }));
    },

    async remove(keys) {
      await mapConcurrent(keys, REMOVALS_AT_ONCE, (key) => bucket.file(key).delete({ ignoreNotFound: true }));
    },

    statusOf(error) {
      const { message, code, status, path } = error as Error & { code?: unknown; status?: number; path?: string };
      if (NO_CREDENTIALS.test(message) || (path !== undefined && path === credentialsFile)) return 401;
      if (DAMAGED.test(message)) return undefined;
      return typeof code === 'number' ? code : status;
    },
  };
}
