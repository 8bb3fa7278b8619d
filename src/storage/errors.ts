import { errorFactory } from '../core/error.ts';
import type { ErrorEntries } from '../core/errors/entry.ts';

export const STORAGE_ERRORS = {
  STAGE_ACCESS_DENIED: {
    exit: 2,
    cause: 'firn found no cloud credentials, or the storage service refused them.',
    fix: "Give firn credentials that may write, list and delete under the stage's path. See docs/targets/stages.md.",
  },
  STAGE_NOT_FOUND: {
    exit: 2,
    cause: 'The bucket or container does not exist. firn does not create one.',
    fix: 'Create it, or correct bucketMappingTemplate.',
  },
  STAGE_REQUEST_REFUSED: {
    exit: 2,
    cause: 'The storage service refused a request, and would refuse it again.',
    fix: "Check the stage's region, endpoint and encryption key against the message.",
  },
  STAGE_UNREACHABLE: {
    exit: 1,
    cause: 'The storage service cannot be reached, is overloaded, or received a damaged file. Nothing was lost.',
    fix: 'Check the network, any proxy, and the endpoint. On a slow link, raise firn.stage.timeout.',
  },
} as const satisfies ErrorEntries;

export type StorageErrorCode = keyof typeof STORAGE_ERRORS;
export const storageError = errorFactory(STORAGE_ERRORS);
