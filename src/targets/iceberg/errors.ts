import { errorFactory } from '../../core/error.ts';
import type { ErrorEntries } from '../../core/errors/entry.ts';

export const ICEBERG_ERRORS = {
  CATALOG_UNAVAILABLE: {
    exit: 1,
    cause: 'The Iceberg catalog or its storage cannot be reached, or has failed. Nothing was lost.',
    fix: 'Check the network and the message. On a slow link, raise firn.iceberg.timeout.',
  },
  CATALOG_CONTENDED: {
    exit: 1,
    cause: 'Another writer changed an Iceberg table each time that firn was about to.',
    fix: 'firn tries again. If it keeps happening, run the other writer less often.',
  },
  CATALOG_ACCESS_DENIED: {
    exit: 2,
    blocksTable: true,
    cause: "The Iceberg catalog or its storage refused firn's credentials, or the action.",
    fix: 'Check credential and scope in the catalog properties, and the privileges in docs/targets/iceberg.md.',
  },
  CATALOG_REFUSED: {
    exit: 2,
    blocksTable: true,
    cause: 'The Iceberg catalog or its storage refused a request, and would refuse it again.',
    fix: 'Check restCatalogUri, and warehouse in the catalog properties, against the message.',
  },
  CATALOG_TABLE_UNFIT: {
    exit: 3,
    blocksTable: true,
    cause: 'An Iceberg table uses a feature that firn does not read or write.',
    fix: 'Drop the table and copy it again with firn resync, or map the source table to another.',
  },
  CATALOG_TABLE_DAMAGED: {
    exit: 3,
    blocksTable: true,
    cause: 'A file of an Iceberg table is missing or cannot be read.',
    fix: 'Restore the file. Or drop the table and copy it again with firn resync.',
  },
  CATALOG_TABLE_ROLLED_BACK: {
    exit: 3,
    blocksTable: true,
    cause: 'An Iceberg table was set back to an older snapshot, and so lacks changes that firn has applied.',
    fix: 'Make the snapshot with that sequence number current again. Or drop the table and copy it again with firn resync.',
  },
} as const satisfies ErrorEntries;

export const icebergError = errorFactory(ICEBERG_ERRORS);
