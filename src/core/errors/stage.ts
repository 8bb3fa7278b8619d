import type { ErrorEntries } from './entry.ts';

export const STAGE_ERRORS = {
  STAGE_ACCESS_DENIED: {
    exit: 2,
    cause: 'firn found no cloud credentials, or the storage service refused them.',
    fix: "Give firn credentials that may write, list and delete under the stage's path. See docs/stages.md.",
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
  ICEBERG_MISMATCH: {
    exit: 2,
    cause: "A target table is not an Iceberg table, or is stored elsewhere than the settings say. A table can't move.",
    fix: 'Restore the earlier setting. Or drop the table and copy it again with firn resync.',
  },
  FAILED_OVER: {
    exit: 1,
    cause: 'Another account has become the primary of the failover group.',
    fix: 'firn reconnects by itself, and replays from the checkpoint that it finds there.',
  },
  SNOWFLAKE_READ_ONLY: {
    exit: 1,
    cause: 'The database is a secondary, or a primary that was made read-only for a failover.',
    fix: 'firn waits, however long it takes. Promote the failover group, or point the connection at the primary.',
  },
} as const satisfies ErrorEntries;
